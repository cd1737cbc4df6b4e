package backup

import (
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/repository"
)

// Report is what a backup has copied.
type Report struct {
	Path   string `json:"path"`
	DryRun bool   `json:"dry_run"`
	// Snapshot is the id of the new snapshot. It is empty in a dry run.
	Snapshot  string        `json:"snapshot"`
	Encrypted bool          `json:"encrypted"`
	Topics    []*SavedTopic `json:"topics"`
	SizeBytes int64         `json:"size_bytes"`
	NewBytes  int64         `json:"new_bytes"`
	// LinkedBytes is always 0: a repository shares no block with a log dir.
	LinkedBytes int64                 `json:"linked_bytes"`
	Unproved    []repository.Unproved `json:"unproved_transactions"`
	// Shortfalls are the Notes that make the run fail.
	Shortfalls []string     `json:"shortfalls"`
	Notes      []string     `json:"notes"`
	Skipped    change.Skips `json:"skipped"`

	byName map[string]*SavedTopic
	warned bool
}

// SavedTopic is one topic of a Report.
type SavedTopic struct {
	Name string     `json:"name"`
	ID   kraft.UUID `json:"id"`
	// Deleted is set if it came from -delete or -stray directories.
	Deleted         bool             `json:"deleted"`
	ConfigsKnown    bool             `json:"configs_known"`
	Commits         int              `json:"commits"`
	CommitsComplete bool             `json:"commits_complete"`
	Partitions      []SavedPartition `json:"partitions"`
	// Missing are the partitions that the snapshot does not hold, from this run or an earlier one.
	Missing []int32 `json:"missing_partitions"`
	// Stale are the partitions that no run has brought up to date for long, as after they have moved to another broker.
	Stale []int32 `json:"stale_partitions"`
}

// SavedPartition is one partition of a SavedTopic.
type SavedPartition struct {
	Partition int32         `json:"partition"`
	Start     record.Offset `json:"log_start_offset"`
	End       record.Offset `json:"log_end_offset"`
	SizeBytes int64         `json:"size_bytes"`
	NewBytes  int64         `json:"new_bytes"`
	// Unstable offsets lie above the high watermark, and Remote ones only in remote storage. Both are left out.
	Unstable int64 `json:"unstable_offsets"`
	Remote   int64 `json:"remote_offsets"`
	// Dropped offsets were in the snapshot before, and have left the start of the log since.
	Dropped int64 `json:"dropped_offsets"`
	// OpenTransactions have no marker yet, so a restore aborts them.
	OpenTransactions int `json:"open_transactions"`
}

func (r *Report) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

// warn adds a note that --quiet does not hide.
func (r *Report) warn(format string, args ...any) {
	r.warned = true
	r.note(format, args...)
}

// fallShort adds a note that makes the run fail.
func (r *Report) fallShort(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...); !slices.Contains(r.Shortfalls, sentence) {
		r.Shortfalls = append(r.Shortfalls, sentence)
	}
}

// Warns reports whether the report should be shown even under --quiet.
func (r *Report) Warns() bool { return r.warned }

func (r *Report) verdict() error {
	if len(r.Shortfalls) == 0 {
		return nil
	}
	return ui.Recap{Summary: "the backup falls short", Reason: r.Shortfalls[0]}
}

func (r *Report) topic(name string) *SavedTopic { return r.byName[name] }

func (r *Report) add(t *task, deleted bool) {
	topic, done := r.byName[t.Topic], t.result
	if topic == nil {
		topic = &SavedTopic{
			Name: t.Topic, ID: t.topic.ID, Deleted: deleted || t.topic.Deleted, ConfigsKnown: t.topic.Configs != nil,
			Commits: len(t.topic.Commits), CommitsComplete: t.topic.CommitsComplete,
		}
		if r.byName == nil {
			r.byName = map[string]*SavedTopic{}
		}
		r.Topics, r.byName[t.Topic] = append(r.Topics, topic), topic
	}
	p := SavedPartition{
		Partition: done.Number, Start: done.Start, End: done.End, SizeBytes: done.Size(), NewBytes: done.newBytes,
		Unstable: int64(max(done.logEnd-done.End, 0)), Remote: done.RemoteOffsets,
	}
	if t.earlier != nil {
		p.Dropped = int64(max(min(done.Start, t.earlier.End)-t.earlier.Start, 0))
	}
	for _, producer := range done.Producers {
		if producer.Open && !producer.Committed {
			p.OpenTransactions++
		}
	}
	topic.Partitions = append(topic.Partitions, p)
	r.SizeBytes, r.NewBytes = r.SizeBytes+p.SizeBytes, r.NewBytes+p.NewBytes
}

// finish says what the snapshot leaves out by design, after all that is more urgent.
func (r *Report) finish(s *repository.Snapshot) {
	if r.Encrypted, r.Unproved = len(s.Recipients) > 0, s.Unproved; !r.DryRun {
		r.Snapshot = s.ID
	}
	var unconfigured, unstable, open, dropped, unproved []string
	for _, t := range r.Topics {
		if !t.ConfigsKnown {
			unconfigured = append(unconfigured, t.Name)
		}
		for _, p := range t.Partitions {
			if p.Unstable > 0 {
				unstable = append(unstable, fmt.Sprintf("%s-%d from offset %d", t.Name, p.Partition, p.End))
			}
			if p.OpenTransactions > 0 {
				open = append(open, fmt.Sprintf("%s-%d", t.Name, p.Partition))
			}
			if p.Dropped > 0 {
				dropped = append(dropped, fmt.Sprintf("%s-%d below offset %d", t.Name, p.Partition, p.Start))
			}
		}
	}
	for _, u := range s.Unproved {
		unproved = append(unproved, fmt.Sprintf("producer %d on %s", u.ProducerID, ui.List(u.Partitions, 3)))
	}
	sayOfNames(
		r.note,
		unproved,
		"The snapshot may hold only a part of the last transaction of %s. One run that reads all of those partitions, and can ask the coordinators through --bootstrap-server, can rule that out.",
	)
	sayOfNames(r.note, unconfigured, "The configs of %s are unknown, so a restore keeps all records until you set them.")
	sayOfNames(r.note, unstable, "Left out, as it is above the high watermark: %s.")
	sayOfNames(r.note, open, "A transaction is still open on %s. A restore of this snapshot aborts it.")
	sayOfNames(r.note, dropped, "Gone from the log, and now only in earlier snapshots: %s.")
	r.Notes = slices.Concat(r.Shortfalls, r.Notes)
}

func partitionNames(topic string, numbers []int32) (names []string) {
	for _, number := range numbers {
		names = append(names, fmt.Sprintf("%s-%d", topic, number))
	}
	return names
}

// Print implements ui.Result.
func (r *Report) Print(page *ui.Page) {
	table := ui.NewTable(
		ui.Left("TOPIC"),
		ui.Right("PARTITIONS"),
		ui.Right("SIZE"),
		ui.Right("NEW"),
		ui.Right("COMMITS"),
		ui.Left(""),
	)
	for _, t := range r.Topics {
		var size, added int64
		for _, p := range t.Partitions {
			size, added = size+p.SizeBytes, added+p.NewBytes
		}
		origin := ""
		if t.Deleted {
			origin = "deleted"
		}
		table.Row(t.Name, ui.Int(len(t.Partitions)), units.FormatSize(size), units.FormatSize(added), ui.Int(t.Commits), origin)
	}
	page.Table(table)
	verb, as := "Backed up", " as snapshot "+r.Snapshot
	if r.DryRun {
		verb, as = "Would back up", ""
	}
	if r.Encrypted {
		as += ", encrypted"
	}
	page.Line("%s %s to %s%s: %s, of which %s is new.", verb, ui.Count(len(r.Topics), "topic"), r.Path, as,
		units.FormatSize(r.SizeBytes), units.FormatSize(r.NewBytes))
	printNotes(page, r.Notes)
	r.Skipped.Print(page)
}

func printNotes(page *ui.Page, notes []string) {
	page.Break()
	for _, note := range notes {
		page.Styled(ui.Caution, "%s", note)
	}
}
