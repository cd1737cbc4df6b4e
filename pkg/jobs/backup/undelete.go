package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Undelete is what undeleting a topic would do or, after Apply, what it did.
type Undelete struct {
	Topic     string            `json:"topic"`
	ID        kraft.UUID        `json:"id"`
	DeletedAt record.Timestamp  `json:"deleted_at"`
	Configs   map[string]string `json:"configs"`
	// Partitions is empty if the topic is back already.
	Partitions []UndeletedPartition `json:"partitions"`
	Commits    []Commit             `json:"commits"`
	advice

	view *view.View
	was  *kraft.Topic
}

// UndeletedPartition is one partition of an Undelete.
type UndeletedPartition struct {
	Partition int32 `json:"partition"`
	// Path is empty if the broker has removed the directory, and then the partition comes back empty.
	Path  string        `json:"path"`
	Start record.Offset `json:"log_start_offset"`
	End   record.Offset `json:"log_end_offset"`
	Bytes int64         `json:"size_bytes"`

	dir      *store.Partition
	epoch    int32 // the highest in its log
	retained retainedLog
}

// adviseBackupAndRestore extends the reason why a topic cannot be undeleted in place with the commands that recover it anyway.
func adviseBackupAndRestore(why error, topic string, suggest ui.Suggester, as ...string) error {
	if isInternal(topic) {
		return fmt.Errorf("%w; it is Kafka's own topic, so it cannot be restored in another way either", why)
	}
	restore := suggest.Command(slices.Concat([]string{"topics", "restore", "--from", "DIR", "--topic", topic}, as)...)
	return fmt.Errorf(
		"%s\nSave its records now: a running broker removes them about a minute after the deletion, or after its start.\n"+
			"On each broker that had a replica, running or not:\n  %s\nThen restore them, with --bootstrap-server HOST:PORT added if the broker runs:\n  %s",
		why.Error(),
		suggest.Command("topics", "backup", "--deleted", "--topic", topic, "--to", "DIR"),
		restore,
	)
}

// CheckUndeletable refuses a node that is not a whole cluster. It needs no lock, so
// that the way out is also shown beside a running broker, where time is short.
func CheckUndeletable(node *store.Node, topic string, suggest ui.Suggester) error {
	err := node.CheckMetadataWritable()
	if cause, is := errors.AsType[*store.CauseError](err); is && cause.Cause == store.MetadataShared {
		return adviseBackupAndRestore(fmt.Errorf("%s cannot be undeleted in place: %w", topic, err), topic, suggest)
	}
	return err
}

// PlanUndelete finds the topic of that name or id that was deleted last. It writes nothing.
func PlanUndelete(ctx context.Context, v *view.View, name string, suggest ui.Suggester) (*Undelete, error) {
	node := v.Node()
	if err := cmp.Or(CheckUndeletable(node, name, suggest), node.CheckAllDirs(), node.CheckCheckpoints()); err != nil {
		return nil, err
	}
	inv := takeInventory(node, true)
	removed, err := inv.readHistory(node)
	if err != nil {
		return nil, err
	}
	s := inv.lastLeftover(name)
	if s == nil || inv.metadata.TopicByID(s.id) != nil {
		return nothingToUndelete(inv, removed, name)
	}
	if err := inv.checkSource(s, node, suggest); err != nil {
		return nil, err
	}
	u := &Undelete{Topic: s.name, ID: s.id, DeletedAt: s.removed.Time, Configs: s.removed.Configs, view: v, was: s.shape}
	u.Notes = inv.sameNameNotes(s, " while the name is free")
	if err := u.planPartitions(s.longest()); err != nil {
		return nil, err
	}
	if isInternal(u.Topic) {
		return u, nil // no group reads it, and the commits are its own records
	}
	return u, u.planCommits(ctx, s.removed)
}

func nothingToUndelete(inv *inventory, removed []store.RemovedTopic, name string) (*Undelete, error) {
	var names []string
	for _, s := range inv.leftovers {
		names = append(names, s.name)
	}
	for _, r := range slices.Backward(removed) {
		switch {
		case r.Name != name && r.ID.String() != name:
		case inv.metadata.TopicByID(r.ID) != nil:
			return &Undelete{Topic: r.Name, ID: r.ID, DeletedAt: r.Time, Configs: r.Configs}, nil
		default:
			return nil, fmt.Errorf(
				"%s was deleted at %s, and its directories are gone; only a backup can bring it back, with kdir topics restore",
				r.Name,
				units.FormatTimestamp(int64(r.Time)),
			)
		}
	}
	if inv.exists(name) {
		return nil, fmt.Errorf("the topic %s exists, and this node has nothing of a deleted one of that name", name)
	}
	if near := filter.Nearest(name, names); near != "" {
		return nil, failure.Invalid("this node has nothing of a deleted topic %.260q; did you mean %q?", name, near)
	}
	return nil, failure.Invalid(
		"this node has nothing of a deleted topic %.260q; kdir log-dirs describe shows the -delete and -stray directories",
		name,
	)
}

func (inv *inventory) checkSource(s *source, node *store.Node, suggest ui.Suggester) error {
	for name := range inv.metadata.Topics {
		if kraft.MetricName(name) == kraft.MetricName(s.name) {
			return adviseBackupAndRestore(fmt.Errorf("the name %s is in use again, by %s", s.name, name), s.name, suggest,
				"--as", "NAME")
		}
	}
	switch {
	case s.removed == nil:
		return adviseBackupAndRestore(
			fmt.Errorf("the metadata no longer shows the deletion of %s, so its configs and partitions are unknown", s.name),
			s.name,
			suggest,
		)
	case isTiered(s.removed.Configs):
		return adviseBackupAndRestore(fmt.Errorf("%s used tiered storage, whose remote part goes with the topic", s.name),
			s.name, suggest)
	}
	for _, p := range node.Partitions() {
		if p.Topic == s.name && !slices.Contains(s.dirs, p) {
			return fmt.Errorf("%s is left from another topic of that name; run kdir log-dirs repair first", p.Path)
		}
	}
	return nil
}

func (u *Undelete) planPartitions(dirs []*store.Partition) error {
	var errs []error
	u.Partitions, errs = store.TryEach(
		slices.Sorted(maps.Keys(u.was.Partitions)),
		func(number int32) (UndeletedPartition, error) {
			at, found := slices.BinarySearchFunc(dirs, number,
				func(p *store.Partition, n int32) int { return cmp.Compare(p.Partition, n) })
			if !found {
				return UndeletedPartition{Partition: number}, nil
			}
			return readUndeleted(dirs[at])
		},
	)
	var gone []int32
	var logs []retainedLog
	for _, p := range u.Partitions {
		logs = append(logs, p.retained)
		if p.dir == nil {
			gone = append(gone, p.Partition)
		}
	}
	if len(gone) > 0 {
		u.risk("The broker has already removed %s, which will be empty and start at offset 0.",
			ui.List(partitionNames(u.Topic, gone), maxNamed))
	}
	layers := u.view.LayersOf(view.OfTopic(u.Topic))
	layers.Topic = u.Configs
	limits := limitsOf(layers)
	u.warnOfRetention(u.Topic, logs, limits, u.view.Now, "kdir configs alter before the broker starts")
	if hasPolicy(limits[config.CleanupPolicy], "delete") && limits[config.RetentionMs] != "-1" {
		u.note("Retention applies again as the broker starts: %s.", policy.Pair(config.RetentionMs, limits[config.RetentionMs]))
	}
	return failure.Join(errs...)
}

func readUndeleted(dir *store.Partition) (p UndeletedPartition, err error) {
	log, start, err := dir.LeftoverLog()
	if err != nil {
		return p, err
	}
	if err := log.CheckUndelete(); err != nil {
		return p, err
	}
	p = UndeletedPartition{
		Partition: dir.Partition,
		Path:      dir.Path,
		Start:     start,
		Bytes:     log.Size(),
		dir:       dir,
		retained:  retainedFrom(log, start),
	}
	epochs, epochsErr := log.LeaderEpochs()
	if len(epochs) > 0 {
		p.epoch = epochs[len(epochs)-1].Epoch
	}
	p.End, err = log.EndOffset()
	return p, cmp.Or(epochsErr, err)
}

// retainedFrom measures a log without the segments below its start, which hold no readable record.
func retainedFrom(log *store.Log, start record.Offset) (retained retainedLog) {
	for _, s := range log.Segments {
		if next := s.Next(); next != nil && next.Base <= start {
			continue
		}
		if retained.bytes == 0 && s.Size > 0 {
			retained.oldestBytes = s.Size
			retained.oldestTime, _, _ = policy.NewestIn(s) // damage is no reason to leave a topic deleted
		}
		retained.bytes += s.Size
	}
	return retained
}

func (u *Undelete) planCommits(ctx context.Context, removed *store.RemovedTopic) error {
	commits, unseen := commitsBefore(ctx, u.view, removed)
	if unseen = slices.DeleteFunc(unseen, store.IsNotLocal); len(unseen) > 0 {
		return fmt.Errorf("the groups' commits cannot be read: %w", view.Gaps(unseen).Err())
	}
	current, err := readPositions(ctx, u.view, nil)
	if err != nil {
		return err
	}
	for _, c := range commits {
		at, found := slices.BinarySearchFunc(u.Partitions, c.Partition,
			func(p UndeletedPartition, n int32) int { return cmp.Compare(p.Partition, n) })
		if !found {
			continue
		}
		tp, offset := store.TopicPartition{Topic: u.Topic, Partition: c.Partition}, min(c.Offset, u.Partitions[at].End)
		if held, has := current.commits[tp][c.Group]; !has || held != offset {
			u.Commits = append(u.Commits, Commit{Group: c.Group, TopicPartition: tp, Offset: offset, metadata: c.Metadata})
		}
	}
	if len(commits) == 0 {
		u.note("No group's commit was found. If groups had read the topic, compaction has removed theirs.")
	}
	return checkCommittable(u.view.Node(), u.Commits)
}

// Loss implements change.Plan.
func (u *Undelete) Loss() change.Loss { return change.Risky(u.risks...) }

// Verdict implements change.Plan.
func (u *Undelete) Verdict() error { return nil }

// Apply implements change.Plan.
func (u *Undelete) Apply(_ context.Context, env change.Env) (change.Report, error) {
	if err := u.undelete(env.Writer, env.Now); err != nil {
		return nil, fmt.Errorf("%w; run this again before the broker starts", err)
	}
	return u, nil
}

// undelete writes the metadata last, which commits the change.
func (u *Undelete) undelete(w *store.Writer, now time.Time) error {
	if len(u.Partitions) == 0 {
		return nil
	}
	var dirs []*store.Partition
	var partitions []store.TopicPartition
	for _, p := range u.Partitions {
		partitions = append(partitions, store.TopicPartition{Topic: u.Topic, Partition: p.Partition})
		if p.dir != nil {
			dirs = append(dirs, p.dir)
		}
	}
	records, err := u.records(w.Node)
	if err != nil {
		return err
	}
	layers := u.view.LayersOf(view.OfTopic(u.Topic))
	layers.Topic = u.Configs
	if err := w.Undelete(u.Topic, dirs, u.view.Policy.Supposing(layers).LogConfig(u.Topic)); err != nil {
		return err
	}
	if err := commitOnDisk(w, u.Commits, now); err != nil {
		return err
	}
	if err := w.AppendMetadata(now, records); err != nil {
		return err
	}
	return groups.MakeOffsetsTopic(w, partitions)
}

// records returns the metadata records that re-create the topic with its old id, with epochs above any that a client has seen.
func (u *Undelete) records(node *store.Node) ([]kraft.Encodable, error) {
	var partitions []kraft.Partition
	for _, p := range u.Partitions {
		old, dir := u.was.Partitions[p.Partition], kraft.DirUnassigned
		if p.dir != nil {
			dir = cmp.Or(p.dir.Dir.ID(), dir)
		}
		partitions = append(partitions, kraft.Partition{
			Index:          p.Partition,
			Directories:    []kraft.UUID{dir},
			LeaderEpoch:    max(old.LeaderEpoch, p.epoch) + 1,
			PartitionEpoch: old.PartitionEpoch + 1,
		})
	}
	return topicRecords(node, &kraft.TopicRecord{Name: u.Topic, ID: u.ID}, u.Configs, partitions)
}

// Changes implements change.Report.
func (u *Undelete) Changes() (changes []change.Change) {
	for _, p := range u.Partitions {
		changes = append(
			changes,
			change.Change{Action: "undelete_partition", Topic: u.Topic, Partition: &p.Partition, Path: p.Path, Bytes: p.Bytes},
		)
	}
	return append(changes, commitChanges(u.Commits)...)
}

// Print implements ui.Result.
func (u *Undelete) Print(page *ui.Page) {
	if len(u.Partitions) == 0 {
		page.Line("Nothing to do: %s is back already.", u.Topic)
		return
	}
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("OFFSETS"), ui.Right("SIZE"), ui.Left("FROM"))
	for _, p := range u.Partitions {
		table.Row(fmt.Sprintf("%s-%d", u.Topic, p.Partition), offsetRange(p.Start, p.End), units.FormatSize(p.Bytes),
			cmp.Or(p.Path, "gone"))
	}
	page.Table(table)
	page.Line("%s %s, which was deleted at %s, with its id %s.", page.Tense("Undeleted", "Would undelete"), u.Topic,
		units.FormatTimestamp(int64(u.DeletedAt)), u.ID)
	if len(u.Configs) > 0 {
		page.Line("Its configs: %s.", pairs(u.Configs))
	}
	printCommits(page, u.Commits)
	printNotes(page, u.Notes)
}
