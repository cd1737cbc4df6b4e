package backup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Restore is what a restore would do or, after Apply, what it did.
type Restore struct {
	From string `json:"from"`
	// Snapshot is empty for what --backup-dir saved, and where ToTime combines several.
	Snapshot string            `json:"snapshot,omitempty"`
	ToTime   *record.Timestamp `json:"to_timestamp,omitempty"`
	// NewNode is the server.properties of a node that is made from nothing.
	NewNode    string              `json:"new_server_properties,omitempty"`
	Created    []NewTopic          `json:"created_topics"`
	Partitions []RestoredPartition `json:"partitions"`
	Commits    []Commit            `json:"commits"`
	// Checked are the topics whose records were read through the cluster, and are the backup's.
	Checked []string    `json:"checked_topics"`
	ACLs    []kraft.ACL `json:"acls_not_restored"`
	advice
	NextSteps []string     `json:"next_steps"`
	Skipped   change.Skips `json:"skipped"`

	source *Source
	view   *view.View
	guard  *removal.Guard
	// broker is nil unless the records go into a running cluster.
	broker *runningBroker
	// unread are the logs that planning had no reason to read.
	unread []*savedLog
	// unfilled are the topics of a cluster whose records are still to be restored, on stopped brokers.
	unfilled []string
}

// NewTopic is a topic that a restore creates.
type NewTopic struct {
	Name              string            `json:"name"`
	Partitions        int32             `json:"partitions"`
	ReplicationFactor int32             `json:"replication_factor"` // 0 for the cluster's default
	Configs           map[string]string `json:"configs"`

	// resumed is set if an interrupted run has created it.
	resumed bool
}

// RestoredPartition is the change to one log.
type RestoredPartition struct {
	store.TopicPartition
	Action store.RestoreKind `json:"action"`
	Start  record.Offset     `json:"log_start_offset"`
	// End is where the backup ends. Markers follow it, one for each transaction that was open there.
	End     record.Offset `json:"end_offset"`
	Markers int           `json:"added_markers"`
	Bytes   int64         `json:"size_bytes"`

	plan   *store.Restoration
	saved  *savedLog
	config store.AppendConfig
	dir    *store.Dir
	staged *store.Staged
}

// advice holds a plan's notes and risks.
type advice struct {
	Notes []string `json:"notes"`

	risks []string
}

func (a *advice) note(format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}

func (a *advice) risk(format string, args ...any) {
	a.risks = append(a.risks, fmt.Sprintf(format, args...))
}

// Changes implements change.Report.
func (r *Restore) Changes() (changes []change.Change) {
	for _, t := range r.Created {
		action := "create_topic"
		if t.resumed {
			action = "finish_topic"
		}
		changes = append(changes, change.Change{Action: action, Topic: t.Name, Detail: ui.Count(t.Partitions, "partition")})
	}
	for _, p := range r.Partitions {
		if p.Action == store.Present {
			continue
		}
		restored := change.Change{
			Action:    "restore_partition",
			Topic:     p.Topic,
			Partition: &p.Partition,
			Bytes:     p.Bytes,
			Detail:    "from " + r.origin(),
		}
		if p.End > p.Start {
			restored.Offsets = &change.Offsets{First: p.Start, Last: p.End - 1}
		}
		changes = append(changes, restored)
	}
	return append(changes, commitChanges(r.Commits)...)
}

func (r *Restore) origin() string {
	switch {
	case r.ToTime != nil:
		return fmt.Sprintf("%s as of %s", r.From, units.FormatTimestamp(int64(*r.ToTime)))
	case r.Snapshot != "":
		return fmt.Sprintf("snapshot %s of %s", r.Snapshot, r.From)
	}
	return r.From
}

func pairs(configs map[string]string) string {
	var texts []string
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		texts = append(texts, policy.Pair(key, configs[key]))
	}
	return strings.Join(texts, ", ")
}

func offsetRange(start, end record.Offset) string {
	if end <= start {
		return fmt.Sprintf("none, next is %d", start)
	}
	return fmt.Sprintf("%d to %d", start, end-1)
}

// Print implements ui.Result.
func (r *Restore) Print(page *ui.Page) {
	if r.NewNode != "" {
		page.Line("%s a single node. A broker starts on it with:", page.Tense("Made", "Would make"))
		page.Verbatim("  " + ui.StartCommand(r.NewNode))
	}
	for _, t := range r.Created {
		verb, shape := page.Tense("Created", "Would create"), ui.Count(t.Partitions, "partition")
		if t.resumed {
			verb = page.Tense("Continued", "Would continue") + " the restore of"
		}
		if t.ReplicationFactor > 1 {
			shape += " of " + ui.Count(t.ReplicationFactor, "replica")
		}
		page.Line("%s %s with %s.", verb, t.Name, shape)
		if len(t.Configs) > 0 && t.Name != store.OffsetsTopic {
			page.Line("  %s", pairs(t.Configs))
		}
	}
	remarks := map[store.RestoreKind]string{
		store.PutBack: "put back",
		store.Finish:  "finishes an earlier run",
		store.Present: "already there",
	}
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("OFFSETS"), ui.Right("SIZE"), ui.Left(""))
	count, bytes := 0, int64(0)
	for _, p := range r.Partitions {
		remark := remarks[p.Action]
		if p.Markers > 0 {
			remark = "ends " + ui.Count(p.Markers, "open transaction")
		}
		table.Row(p.String(), offsetRange(p.Start, p.End), units.FormatSize(p.Bytes), remark)
		if p.Action != store.Present {
			count, bytes = count+1, bytes+p.Bytes
		}
	}
	page.Table(table)
	if count > 0 {
		page.Line("%s %s, %s, from %s.", page.Tense("Restored", "Would restore"), ui.Count(count, "partition"),
			units.FormatSize(bytes), r.origin())
	}
	if len(r.Checked) > 0 {
		page.Line("The cluster serves the backup's records of %s.", ui.List(r.Checked, maxNamed))
	}
	printCommits(page, r.Commits)
	if len(r.Changes())+len(r.Skipped)+len(r.unfilled) == 0 {
		page.Line("Nothing to do.")
	}
	printNotes(page, r.Notes)
	r.Skipped.Print(page)
	if len(r.NextSteps) > 0 {
		page.Heading("Next")
	}
	for i, step := range r.NextSteps {
		text, command, _ := strings.Cut(step, ": kdir ")
		if command == "" {
			page.Line("%d. %s", i+1, text)
			continue
		}
		page.Line("%d. %s:", i+1, text)
		page.Verbatim("     kdir " + command)
	}
}
