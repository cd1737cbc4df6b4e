package backup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/internal/view"
	"kdir/pkg/change"
	"kdir/pkg/ui"
	"kdir/pkg/units"
	"kdir/store"
	"kdir/store/record"
)

// Restore is what a restore would do or, after Apply, what it did.
type Restore struct {
	From string `json:"from"`
	// NewNode is the server.properties of a node that is made from nothing.
	NewNode    string              `json:"new_server_properties,omitempty"`
	Created    []NewTopic          `json:"created_topics"`
	Partitions []RestoredPartition `json:"partitions"`
	Commits    []Commit            `json:"commits"`
	advice
	NextSteps []string     `json:"next_steps"`
	Skipped   change.Skips `json:"skipped"`

	view *view.View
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

	plan  *store.Restoration
	saved *store.SavedLog
}

// advice is what a plan says beside its changes.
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

// Risks returns the sentences that need confirming before Apply.
func (a *advice) Risks() []string { return a.risks }

// Changes implements change.Report.
func (r *Restore) Changes() (changes []change.Change) {
	for _, t := range r.Created {
		changes = append(changes, change.Change{Action: "create_topic", Topic: t.Name, Detail: ui.Count(t.Partitions, "partition")})
	}
	for _, p := range r.Partitions {
		if p.Action == store.Present {
			continue
		}
		restored := change.Change{Action: "restore_partition", Topic: p.Topic, Partition: &p.Partition, Bytes: p.Bytes, Detail: "from " + r.From}
		if p.End > p.Start {
			restored.Offsets = &change.Offsets{First: p.Start, Last: p.End - 1}
		}
		changes = append(changes, restored)
	}
	return append(changes, commitChanges(r.Commits)...)
}

func pairs(configs map[string]string) string {
	var texts []string
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		texts = append(texts, view.Pair(key, configs[key]))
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
		page.Line("%s %s with %s.", page.Tense("Created", "Would create"), t.Name, ui.Count(t.Partitions, "partition"))
		if len(t.Configs) > 0 && t.Name != store.OffsetsTopic {
			page.Line("  %s", pairs(t.Configs))
		}
	}
	remarks := map[store.RestoreKind]string{store.PutBack: "put back", store.Finish: "finishes an earlier run", store.Present: "already there"}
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
		page.Line("%s %s, %s, from %s.", page.Tense("Restored", "Would restore"), ui.Count(count, "partition"), units.FormatSize(bytes), r.From)
	}
	printCommits(page, r.Commits)
	if len(r.Changes())+len(r.Skipped) == 0 {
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
