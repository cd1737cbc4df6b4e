package backup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/repository"
)

// A topic at a point in time is its copy in the last snapshot before, which has the values that
// compaction has dropped since, and then the next copy's records up to the first one stamped later.

// timeline is one partition up to a point in time. Its head or its tail may be nil.
type timeline struct {
	// head is the copy from before that time. All of it is restored.
	head *repository.Partition
	// tail is the next copy. Of it, the offsets in the range from to cut are restored.
	tail      *repository.Partition
	from, cut record.Offset
	// known is when the last snapshot before read the topic. Transactions that ended earlier are in it whole.
	known record.Timestamp

	endings []*ending
	// promised are the producers whose open transaction the head commits, until a scan meets its marker.
	promised map[int64]bool
	// committed are the producers whose transaction is open at the cut, and is to be committed.
	committed []int64
}

type topicTimeline struct {
	*savedTopic
	partitions []*timeline
}

func (s *Source) openAtTime(ctx context.Context) error {
	at := record.TimestampOf(s.ToTime)
	before, later, err := s.snapshotsAround(ctx, at)
	if err != nil {
		return err
	}
	var held []string
	if before != nil {
		held, s.acls = slices.Clone(before.Names), before.ACLs
	}
	for _, summary := range later {
		held = append(held, summary.Names...)
		slices.Sort(held)
		held = slices.Compact(held)
	}
	names, err := s.choose(held)
	if err != nil {
		return err
	}
	readAfter := at
	if len(later) > 0 {
		readAfter = min(at, later[0].Time-1)
	}
	next, err := s.nextCopies(ctx, names, later, readAfter)
	if err != nil {
		return err
	}
	behind := s.findBehind(ctx, before, names, next)
	if behind.whole == nil || before.Time.Time().Sub(behind.whole.Time.Time()) > maxAborted {
		s.warnOfBehind(behind)
		behind.whole = nil
	}
	var topics []topicTimeline
	for _, name := range names {
		t, err := s.topicAt(ctx, behind.whole.Topic(name), before.Topic(name), next[name], at)
		switch {
		case err != nil:
			return err
		case t.savedTopic != nil:
			topics = append(topics, t)
		case s.Filter.NamesLiterally(name):
			return s.errNothingBefore(name)
		}
	}
	if len(topics) == 0 {
		return s.errNothingBefore("these topics")
	}
	s.keepTransactionsWhole(topics)
	for _, t := range topics {
		if err := s.addTimeline(ctx, t); err != nil {
			return err
		}
	}
	if before != nil {
		s.noteUnproved(cmp.Or(behind.whole, before))
	}
	if len(later) == 0 && before != nil {
		s.snapshot = before.ID
		s.note("The last snapshot is from %s, so later records are not restored.", units.FormatTimestamp(int64(before.Time)))
	}
	return nil
}

func (s *Source) errNothingBefore(what string) error {
	return fmt.Errorf("%s holds no record of %s from before %s; kdir backups list shows its snapshots", s.Path, what,
		units.FormatTime(s.ToTime))
}

// snapshotsAround returns the last snapshot up to a time, which may be nil, and those that follow. If the user named a snapshot, no other is considered.
func (s *Source) snapshotsAround(
	ctx context.Context,
	at record.Timestamp,
) (before *repository.Snapshot, later []repository.Summary, _ error) {
	listed, err := s.repository.List(ctx)
	if err == nil && s.Snapshot != "" {
		var named *repository.Snapshot
		if named, err = s.repository.Load(ctx, s.Snapshot); err == nil {
			listed = []repository.Listed{{Summary: named.Summary}}
		}
	}
	if err != nil {
		return nil, nil, err
	}
	var unreadable []string
	for _, l := range slices.Backward(listed) {
		if l.Err != nil {
			unreadable = append(unreadable, l.ID)
			continue
		}
		if l.Time <= at {
			snapshot, err := s.repository.Load(ctx, l.ID)
			if err != nil {
				return nil, nil, err
			}
			if reaches, err := s.reaches(ctx, snapshot, at); err != nil {
				return nil, nil, err
			} else if !reaches {
				before = snapshot
				break
			}
		}
		later, unreadable = append(later, l.Summary), nil
	}
	if len(unreadable) > 0 {
		s.risk("The snapshots nearest to that time cannot be read, so records that only they held are missing: %s.",
			ui.List(unreadable, maxNamed))
	}
	slices.Reverse(later)
	return before, later, nil
}

// reaches reports whether a snapshot that began before a time has selected records from after it, or a log that may have been
// cut back after it. Its run may have been slow, or its clock behind. A record that is stamped far ahead says
// nothing on when it was written.
func (s *Source) reaches(ctx context.Context, snapshot *repository.Snapshot, at record.Timestamp) (bool, error) {
	isJustAfter := func(e repository.Extent) bool {
		return e.MaxTimestamp >= at && e.MaxTimestamp.Time().Sub(snapshot.Time.Time()) < time.Hour
	}
	for _, t := range snapshot.Topics {
		if !s.Filter.MatchTopic(t.Name) {
			continue
		}
		for _, p := range t.Partitions {
			if p.Branch == p.Run && p.Time > at {
				return true, nil
			}
			if p.Index != nil && p.Index.MaxTimestamp < at {
				continue
			}
			if extents, err := s.repository.Extents(ctx, &p); err != nil || slices.ContainsFunc(extents, isJustAfter) {
				return true, err
			}
		}
	}
	return false, nil
}

// nextCopies returns the topics with the first copy of each partition that was read after a time. Runs on
// different brokers read different partitions. Where there is no such copy, it has the last one.
func (s *Source) nextCopies(
	ctx context.Context,
	names []string,
	later []repository.Summary,
	at record.Timestamp,
) (map[string]*repository.Topic, error) {
	next, pending := map[string]*repository.Topic{}, map[string]bool{}
	for _, name := range names {
		pending[name] = true
	}
	for _, summary := range later {
		if !slices.ContainsFunc(summary.Names, func(name string) bool { return pending[name] }) {
			continue
		}
		snapshot, err := s.repository.Load(ctx, summary.ID)
		if err != nil {
			return nil, err
		}
		if s.acls == nil {
			s.acls = snapshot.ACLs
		}
		maps.DeleteFunc(pending, func(name string, _ bool) bool {
			t, held := snapshot.Topic(name), next[name]
			switch {
			case t == nil:
				return false
			case held == nil || held.Time <= at:
				held, next[name] = t, t
			case held.ID != t.ID:
				return true
			}
			for _, p := range t.Partitions {
				if earlier := held.Partition(p.Number); earlier == nil || earlier.Time <= at {
					held.Put(p)
				}
			}
			return held.Time > at && len(held.Missing()) == 0 &&
				!slices.ContainsFunc(held.Partitions, func(p repository.Partition) bool { return p.Time <= at })
		})
	}
	return next, nil
}

// topicAt returns a zero value for a topic that had no record by then. Any copy may be nil. whole is one
// from before old, and takes its place so that the transactions since can be aborted.
func (s *Source) topicAt(ctx context.Context, whole, old, next *repository.Topic, at record.Timestamp) (topicTimeline, error) {
	if old != nil && next != nil && old.ID != next.ID {
		// The name was used again. That happened earlier if the new topic has a record from in between.
		began, errs := store.TryEach(next.Partitions,
			func(p repository.Partition) (bool, error) { return s.beginsBetween(ctx, &p, old.Time, at) })
		if err := failure.Join(errs...); err != nil {
			return topicTimeline{}, err
		}
		if slices.Contains(began, true) {
			old = nil
		} else {
			next = nil
		}
	}
	if whole != nil && old != nil && whole.SameTopic(old) {
		old, next = whole, cmp.Or(next, old)
	}
	t := topicTimeline{savedTopic: &savedTopic{Topic: *cmp.Or(old, next)}}
	var numbers []int32
	for number := range max(t.Count(), cmp.Or(next, old).Count()) {
		if old.Partition(number) != nil || next.Partition(number) != nil {
			numbers = append(numbers, number)
		}
	}
	timelines, errs := store.TryEach(numbers, func(number int32) (*timeline, error) {
		line, err := s.join(ctx, old.Partition(number), next.Partition(number), at)
		if err != nil || line.tail == nil {
			return line, err
		}
		if old != nil {
			line.known = old.Time
		}
		return line, s.scan(ctx, line, at)
	})
	if err := failure.Join(errs...); err != nil {
		return topicTimeline{}, err
	}
	hasRecords := func(line *timeline) bool { return line.head != nil || line.cut > line.from }
	added, _ := slices.BinarySearch(numbers, t.Count())
	switch {
	case old == nil && !slices.ContainsFunc(timelines, hasRecords):
		return topicTimeline{}, nil
	case slices.ContainsFunc(timelines[added:], hasRecords):
		t.PartitionCount = next.Count()
	default:
		timelines = timelines[:added] // partitions that were added later
	}
	t.partitions = timelines
	return t, nil
}

// beginsBetween reports whether a copy's first record that is stamped after one time is stamped before another.
func (s *Source) beginsBetween(ctx context.Context, p *repository.Partition, after, before record.Timestamp) (bool, error) {
	extents, err := s.repository.Extents(ctx, p)
	at := slices.IndexFunc(extents, func(e repository.Extent) bool { return e.End > p.Start && e.MaxTimestamp > after })
	if err != nil || at < 0 {
		return false, err
	}
	for batch, err := range s.repository.Batches(ctx, p, extents[at].First, p.End) {
		if err != nil {
			return false, err
		}
		if batch.MaxTimestamp <= after {
			continue
		}
		first := batch.BaseTimestamp
		if first <= after || batch.HasDeleteHorizon || batch.LogAppendTime {
			first = batch.MaxTimestamp
		}
		return first < before, nil
	}
	return false, nil
}

// join decides which of two copies of a partition were true at a time.
func (s *Source) join(ctx context.Context, head, tail *repository.Partition, at record.Timestamp) (*timeline, error) {
	switch {
	case head == nil:
		return &timeline{tail: tail, from: tail.Start}, nil
	case tail == nil || tail.Run == head.Run || tail.Branch == head.Branch && tail.End < head.End:
		return &timeline{head: head}, nil
	case tail.Branch == head.Branch && tail.Start <= head.End:
		return &timeline{head: head, tail: tail, from: head.End}, nil
	}
	// The log was cut back, or lost records that no snapshot holds.
	after := record.NoTimestamp
	if tail.Branch != head.Branch {
		after = head.Time // what is older is shared with the head
	}
	switch began, err := s.beginsBetween(ctx, tail, after, at); {
	case !began:
		return &timeline{head: head}, err
	case tail.Branch == head.Branch && len(head.Withdrawn) == 0 && !slices.ContainsFunc(head.Producers, func(p repository.Producer) bool { return p.Open }):
		return &timeline{head: head, tail: tail, from: tail.Start}, nil
	}
	return &timeline{tail: tail, from: tail.Start}, nil
}

// cutIn returns the offset after the last record before a time, given the first batch that reaches
// that time and the offset after the batch before. A transaction's records stay or go together.
func (s *Source) cutIn(batch *record.Batch, next record.Offset, at record.Timestamp) (record.Offset, error) {
	if batch.Magic < 2 || batch.Transactional || batch.Control {
		return next, nil
	}
	records, err := record.NewDecoder(s.Disk.Limits).Records(batch)
	for _, r := range records {
		if r.Timestamp >= at {
			break
		}
		next = max(next, r.Offset+1)
	}
	return next, err
}

func (s *Source) addTimeline(ctx context.Context, t topicTimeline) error {
	logs, errs := store.TryEach(t.partitions, func(line *timeline) (*savedLog, error) {
		if line.tail == nil {
			return s.logOf(ctx, t.savedTopic, committedIn(line.head), stretch{line.head, line.head.Start, line.head.End})
		}
		withdrawn := line.withdrawn()
		stretches := []stretch{{withdrawing(line.tail, append(withdrawn, line.tail.Withdrawn...)), line.from, line.cut}}
		if line.head != nil {
			stretches = slices.Insert(stretches, 0, stretch{withdrawing(line.head, withdrawn), line.head.Start, line.head.End})
		}
		return s.logOf(ctx, t.savedTopic, line.committed, stretches...)
	})
	if err := failure.Join(errs...); err != nil {
		return err
	}
	t.logs, t.Partitions = logs, nil
	for i, line := range t.partitions {
		p := *cmp.Or(line.head, line.tail)
		p.Start, p.End = logs[i].Start, logs[i].End
		if line.tail != nil {
			p.Time = t.Time // it is as new as it was asked to be
		}
		if line.head != nil && line.tail != nil && line.from > line.head.End {
			logs[i].gaps++
		}
		t.Partitions = append(t.Partitions, p)
	}
	s.topics = append(s.topics, t.savedTopic)
	return nil
}
