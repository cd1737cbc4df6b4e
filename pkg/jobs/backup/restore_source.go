package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/repository"
)

// maxRemovedPartition is far above real use, and below any date that someone may have put in a directory's name.
const maxRemovedPartition = 100_000

// Selection says what is to be restored.
type Selection struct {
	Location
	// Snapshot is an id, or empty for the newest.
	Snapshot string
	// ToTime is zero for all that the snapshot holds.
	ToTime time.Time
	// ToTimeText is the same for two runs of one command, even if it counts back from now.
	ToTimeText string
	Filter     filter.Filter
	// As renames the one selected topic.
	As string
}

// Source is the selected topics of a backup. Their records are read, and checked, only when they are needed.
type Source struct {
	Selection
	advice

	// repository is nil for the segments that --backup-dir saved.
	repository *repository.Repository
	// snapshot is the id that the selection came to. It is empty if ToTime combines several.
	snapshot string
	topics   []*savedTopic
	acls     []kraft.ACL
}

// savedTopic is a topic as it is to be restored.
type savedTopic struct {
	repository.Topic
	logs []*savedLog
	// as is its name once restored.
	as string
}

// savedLog is a partition as it is to be restored.
type savedLog struct {
	*store.SavedLog
	number int32
	// asWritten has every transaction marker as the broker wrote it, for comparing with the log that it came from.
	asWritten *store.SavedLog
	// oldestTime and oldestBytes are the timestamp and size that retention will see in the first segment.
	oldestTime  record.Timestamp
	oldestBytes int64
	// open counts the transactions without a marker, and gaps the places where saved offsets are missing.
	open, gaps int
}

// OpenSource finds the selected topics in a repository, or among the segments that --backup-dir saved.
func OpenSource(ctx context.Context, selection Selection) (_ *Source, err error) {
	s := &Source{Selection: selection}
	switch s.repository, err = Open(ctx, s.Location); {
	case errors.Is(err, repository.ErrNotRepository) && !s.InBucket():
		err = s.openRemoved(ctx)
	case err != nil:
	case s.ToTime.IsZero():
		err = s.openSnapshot(ctx)
	default:
		err = s.openAtTime(ctx)
	}
	if err != nil {
		return nil, err
	}
	if s.As != "" && len(s.topics) != 1 {
		return nil, failure.Invalid("--as renames one topic, but %d are selected; name one with --topic", len(s.topics))
	}
	for _, t := range s.topics {
		t.as = cmp.Or(s.As, t.Name)
	}
	return s, nil
}

// choose returns the selected topics of a backup. An internal topic is selected only by its name, or if the backup has no other.
func (s *Source) choose(held []string) ([]string, error) {
	names := slices.DeleteFunc(slices.Clone(held), func(name string) bool {
		return isInternal(name) && !s.Filter.NamesLiterally(name) && len(held) > 1
	})
	selected, err := s.Filter.SelectTopics(names)
	if err != nil || len(selected) == 0 {
		return nil, failure.Invalid("%s has no such topic; it holds %s", s.Path, cmp.Or(ui.List(names, maxNamed), "none"))
	}
	return selected, nil
}

func (s *Source) openSnapshot(ctx context.Context) error {
	snapshot, err := s.repository.Load(ctx, s.Snapshot)
	if err != nil {
		return err
	}
	names, err := s.choose(snapshot.Names)
	if err != nil {
		return err
	}
	s.snapshot, s.acls = snapshot.ID, snapshot.ACLs
	for _, name := range names {
		t := &savedTopic{Topic: *snapshot.Topic(name)}
		var errs []error
		t.logs, errs = store.TryEach(t.Partitions, func(p repository.Partition) (*savedLog, error) {
			return s.logOf(ctx, t, committedIn(&p), stretch{&p, p.Start, p.End})
		})
		if err := failure.Join(errs...); err != nil {
			return err
		}
		s.topics = append(s.topics, t)
		hasRecords := func(p repository.Partition) bool { return p.Start < p.End }
		hadRecords := func(p repository.Partition) bool { return p.End > 0 }
		if !slices.ContainsFunc(t.Partitions, hasRecords) && slices.ContainsFunc(t.Partitions, hadRecords) {
			tell := s.note
			if s.Snapshot == "" &&
				s.Filter.NamesLiterally(name) { // whoever asks for this topic wants its records, not the accident
				tell = s.risk
			}
			tell(
				"All records of %s were gone when this snapshot was made. For an earlier state, pass --to-time or --snapshot.",
				name,
			)
		}
	}
	if s.Snapshot == "" {
		if err := s.warnOfReusedNames(ctx); err != nil {
			return err
		}
	}
	s.warnOfBehind(s.findBehind(ctx, snapshot, names, nil))
	s.noteUnproved(snapshot)
	return nil
}

// warnOfReusedNames warns a user who wants a deleted topic back, but would get a later topic with the same name.
func (s *Source) warnOfReusedNames(ctx context.Context) error {
	kept := map[string]bool{"": false}
	for _, t := range s.topics {
		if _, known := kept[t.EarlierTopicIn]; !known {
			_, err := s.repository.Load(ctx, t.EarlierTopicIn)
			kept[t.EarlierTopicIn] = err == nil
		}
		if !kept[t.EarlierTopicIn] {
			continue
		}
		if missing := t.Missing(); len(missing) > 0 { // as when the backup ran after an interrupted restore
			return fmt.Errorf(
				"%s was deleted and made again, and the backup lacks %s of the later topic; pass --snapshot %s for the earlier one, or --snapshot %s",
				t.Name,
				ui.List(partitionNames(t.Name, missing), maxNamed),
				t.EarlierTopicIn,
				s.snapshot,
			)
		}
		tell := s.risk
		if slices.ContainsFunc(t.Partitions, func(p repository.Partition) bool { return p.Start < p.End }) {
			tell = s.note
		}
		tell("%s was deleted and made again, and this restores the later topic. For the earlier one, pass --snapshot %s.",
			t.Name, t.EarlierTopicIn)
	}
	return nil
}

func (s *Source) noteUnproved(snapshot *repository.Snapshot) {
	selected := map[string]bool{}
	for _, t := range s.topics {
		for _, log := range t.logs {
			selected[store.TopicPartition{Topic: t.Name, Partition: log.number}.String()] = true
		}
	}
	for _, u := range snapshot.Unproved {
		if slices.ContainsFunc(u.Partitions, func(name string) bool { return selected[name] }) {
			s.note("The snapshot may hold only a part of the last transaction of producer %d, on %s.", u.ProducerID,
				ui.List(u.Partitions, maxNamed))
		}
	}
}

func committedIn(p *repository.Partition) (producers []int64) {
	for _, producer := range p.Producers {
		if producer.Committed {
			producers = append(producers, producer.ID)
		}
	}
	return producers
}

// stretch is a range of offsets in one copy of a partition.
type stretch struct {
	copy     *repository.Partition
	from, to record.Offset
}

// logOf joins stretches of one partition, oldest first.
func (s *Source) logOf(ctx context.Context, t *savedTopic, committed []int64, stretches ...stretch) (*savedLog, error) {
	last := stretches[len(stretches)-1]
	l := &savedLog{number: last.copy.Number, oldestTime: record.NoTimestamp}
	l.SavedLog = &store.SavedLog{Start: stretches[0].from, End: last.to, Committed: committed, Batches: s.batchesOf(stretches)}
	var extents []repository.Extent
	var written []stretch
	for _, part := range stretches {
		all, err := s.repository.Extents(ctx, part.copy)
		if err != nil {
			return nil, err
		}
		extents = append(
			extents,
			slices.DeleteFunc(slices.Clone(all),
				func(e repository.Extent) bool { return e.End <= part.from || e.First >= part.to })...)
		written = append(written, stretch{withdrawing(part.copy, nil), part.from, part.to})
	}
	for _, e := range extents {
		l.Bytes += e.Bytes
		switch at := len(l.Segments) - 1; {
		case e.Segment == nil:
		case at < 0 || l.Segments[at].Base < e.Segment.Base:
			l.Segments = append(l.Segments, store.SavedSegment(*e.Segment))
		default:
			l.Segments[at].Modified = max(l.Segments[at].Modified, e.Segment.Modified)
		}
	}
	for _, producer := range last.copy.Producers {
		if producer.Open && last.to == last.copy.End {
			l.open++
		}
	}
	l.measureOldest(extents, t.InForce)
	l.asWritten = new(*l.SavedLog)
	l.asWritten.Batches = s.batchesOf(written)
	return l, nil
}

// withdrawing returns a copy of p in which the given commit markers, and no others, count as aborts.
func withdrawing(p *repository.Partition, markers []record.Offset) *repository.Partition {
	other := *p
	other.Withdrawn = markers
	return &other
}

// measureOldest finds the first segment from the saved segments or, in a copy from the network, from where the topic's configs would roll.
func (l *savedLog) measureOldest(extents []repository.Extent, configs map[string]string) {
	rolling, _ := policy.AppendConfig(config.Layers{Topic: configs}) // a bad value makes the segment one extent
	for i, e := range extents {
		rolled := l.oldestBytes+e.Bytes > rolling.SegmentBytes ||
			int64(e.MaxTimestamp-extents[0].MaxTimestamp) > rolling.SegmentMillis
		if len(l.Segments) > 0 {
			rolled = len(l.Segments) > 1 && e.First >= l.Segments[1].Base
		}
		if i > 0 && rolled && l.oldestTime != record.ErasedTimestamp { // a segment of emptied batches joins the next
			break
		}
		l.oldestTime, l.oldestBytes = max(l.oldestTime, e.MaxTimestamp), l.oldestBytes+e.Bytes
	}
	if l.oldestTime <= 0 && len(l.Segments) > 0 {
		l.oldestTime = l.Segments[0].Modified
	}
}

func (s *Source) batchesOf(
	stretches []stretch,
) func(context.Context, record.Offset, record.Offset) iter.Seq2[*record.Batch, error] {
	return func(ctx context.Context, from, to record.Offset) iter.Seq2[*record.Batch, error] {
		return func(yield func(*record.Batch, error) bool) {
			for _, part := range stretches {
				first, next := max(from, part.from), min(to, part.to)
				if first >= next {
					continue
				}
				for batch, err := range s.repository.Batches(ctx, part.copy, first, next) {
					if err == nil && batch.LastOffset >= part.to && batch.Magic >= 2 {
						batch, err = s.withoutRecordsFrom(batch, part.to)
					}
					if !yield(batch, err) || err != nil {
						return
					}
				}
			}
		}
	}
}

// withoutRecordsFrom cuts the batch that a point in time falls into.
func (s *Source) withoutRecordsFrom(batch *record.Batch, end record.Offset) (*record.Batch, error) {
	records, err := record.NewDecoder(s.Disk.Limits).Records(batch)
	if err != nil {
		return nil, err
	}
	builder := record.NewBuilder()
	builder.Reset(*batch)
	for _, r := range records {
		if r.Offset < end {
			builder.Add(r)
		}
	}
	rest, err := builder.Finish()
	return &rest, err
}

func (s *Source) openRemoved(ctx context.Context) error {
	s.repository = nil
	removed, err := store.OpenRemovedSegments(s.Path, s.Disk)
	if err != nil {
		return err
	}
	if s.Snapshot != "" || !s.ToTime.IsZero() {
		return failure.Invalid("%s holds what --backup-dir saved, which has no snapshots; drop --snapshot and --to-time", s.Path)
	}
	byName, held := map[string][]*store.RemovedPartition{}, []string{}
	for _, p := range removed.Partitions {
		byName[p.Topic], held = append(byName[p.Topic], p), append(held, p.Topic)
	}
	names, err := s.choose(slices.Compact(held))
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := s.addRemoved(ctx, byName[name]); err != nil {
			return err
		}
	}
	if len(removed.Earlier) > 0 {
		s.note(
			"Left out: the segments of earlier topics whose names were used again. To restore those, pass their directory as --from: %s.",
			ui.List(removed.Earlier, maxNamed),
		)
	}
	return nil
}

func (s *Source) addRemoved(ctx context.Context, partitions []*store.RemovedPartition) error {
	if last := partitions[len(partitions)-1]; last.Partition >= maxRemovedPartition {
		return fmt.Errorf("%s would be partition %d of %s, over the limit of %d; name the directory TOPIC-PARTITION",
			last.Path, last.Partition, last.Topic, maxRemovedPartition)
	}
	logs, errs := store.TryEach(partitions, func(p *store.RemovedPartition) (*store.RemovedLog, error) { return p.Scan(ctx) })
	if err := failure.Join(errs...); err != nil {
		return err
	}
	t := &savedTopic{Topic: repository.Topic{Name: partitions[0].Topic, ID: partitions[0].TopicID}}
	for i, l := range logs {
		if len(l.LeftOut) > 0 {
			s.note(
				"Left out, as damaged or at odds with what a later run saved at the same offsets: %s. To restore those, move them to another directory and drop the suffix.",
				ui.List(l.LeftOut, maxNamed),
			)
		}
		number := partitions[i].Partition
		t.Partitions = append(t.Partitions, repository.Partition{Number: number, Start: l.Start, End: l.End})
		t.logs = append(t.logs, &savedLog{
			SavedLog: &l.SavedLog, asWritten: &l.SavedLog, number: number,
			oldestTime: l.OldestTime, oldestBytes: l.OldestBytes, open: l.OpenTransactions, gaps: l.Gaps,
		})
	}
	s.topics = append(s.topics, t)
	return nil
}

// groups returns the groups with a commit on a selected topic. No other group has to be visible.
func (s *Source) groups() (names view.Selection) {
	for _, t := range s.topics {
		for _, c := range t.Commits {
			names = append(names, c.Group)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isRemovedSegments reports whether the source is what --backup-dir saved.
func (s *Source) isRemovedSegments() bool { return s.repository == nil }

// command returns a line that restores the same records of a topic elsewhere, whatever snapshots are added meanwhile.
func (s *Source) command(t *savedTopic, target ...string) string {
	words := []string{"kdir", "topics", "restore", "--from", s.Path, "--topic", t.Name}
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag, value)
		}
	}
	add("--snapshot", cmp.Or(s.snapshot, s.Snapshot))
	if !s.ToTime.IsZero() {
		add("--to-time", s.ToTime.UTC().Format(time.RFC3339Nano))
	}
	add("--as", s.As)
	add("--s3-endpoint", s.Endpoint)
	for _, path := range s.Identities {
		add("--identity", path)
	}
	return ui.ShellLine(append(words, target...)...)
}
