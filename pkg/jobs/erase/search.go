package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/pipeline"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/rewrite"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/record"
)

// segment is one that has matching records.
type segment struct {
	base    record.Offset
	size    int64
	chunks  []chunk
	offsets Ranges
	// exact has the same offsets, never joined, for the log to note.
	exact  store.ErasedOffsets
	hidden int64
	// legacy is set if a batch of the formats v0 and v1 changes. It cannot keep its last offset without that record.
	legacy bool
	stamps stamps
}

// chunk is a run of whole batches.
type chunk struct {
	start record.Position
	size  int
	// changes lists the batches that have matches. A bit stands for each record of those, in turn.
	changes, erased rewrite.Bitmap
}

// search finds the matching records, in one log after another.
type search struct {
	Options
	view      *view.View
	selectors []*records.Selector // one for each worker
	progress  *ui.Progress
	// rangesLeft is what remains of maxRangesOnNode.
	rangesLeft int
	// waitedInVain is set once a replica's high watermark has stood still.
	waitedInVain bool
}

func newSearch(ctx context.Context, p *Plan) *search {
	s := &search{Options: p.options, view: p.view, rangesLeft: maxRangesOnNode}
	for range s.Workers {
		s.selectors = append(s.selectors, records.NewSelector(ctx, s.Query, p.view.Limits))
	}
	return s
}

// err says why the whole search must end.
func (s *search) err() error { return s.selectors[0].Err() }

// inDirectory plans the work on one directory, or says why kdir cannot do it.
func (s *search) inDirectory(ctx context.Context, dir *store.Partition) (*Copy, error) {
	log, err := dir.Log()
	if err != nil {
		return nil, err
	}
	c := &Copy{TopicPartition: dir.TopicPartition, Path: dir.Path, Role: dir.Role, dir: dir, log: log}
	keys := s.newKeySet(dir.Topic)
	if dir.Role != store.Current {
		keys = nil // nobody reads it
	}
	if err := cmp.Or(s.inSegments(ctx, c, keys), s.inOtherFiles(c)); err != nil {
		return nil, err
	}
	if active := log.Active(); active != nil && log.State() == store.Killed {
		c.TornBytes = active.Log.Size() - active.Size
	}
	c.unfinished = log.Unfinished() && log.State() != store.Running
	if log.State() != store.Running {
		start, _ := emptiedStart(log, s.view.Policy) // damage outside the search is no reason to skip the log
		c.joinsStart = len(start.group) > 0
	}
	c.expiring = s.expiring(c)
	if duplicate := s.view.Node().Duplicate(dir); dir.Role == store.Current && duplicate != nil {
		return nil, fmt.Errorf("it is in both %s and %s; run kdir log-dirs check", dir.Path, duplicate.Path)
	}
	if !c.writes() {
		return c, nil
	}
	if err := cmp.Or(log.CheckEditable(), s.checkLinks(c), s.checkAppend(c), s.checkSpace(c)); err != nil {
		return nil, err
	}
	if !keys.isEmpty() {
		c.Uncovered, err = s.uncoveredIn(ctx, log, keys)
	}
	return c, err
}

// finding is what a worker has found in one chunk.
type finding struct {
	chunk
	in       *store.Segment
	orderErr error

	offsets, unexamined []record.Offset
	epochs              []int32 // of offsets
	keys                []keyHash
	legacy              bool
	stamps              stamps
}

func (s *search) inSegments(ctx context.Context, c *Copy, keys *keySet) error {
	start, err := c.log.LocalStartOffset()
	if err != nil {
		return err
	}
	rest := slices.DeleteFunc(slices.Clone(c.log.Segments), func(in *store.Segment) bool {
		return in.Size == 0 || in.Base > s.Query.ToOffset || in.Next() != nil && in.Next().Base <= s.Query.FromOffset
	})
	var at record.Position
	var next record.Offset
	current := &segment{}
	return pipeline.Run(ctx, s.Workers, make([]finding, 4*s.Workers), pipeline.Stages[finding]{
		Fill: func(_ context.Context, worker int, f *finding) (bool, error) {
			if len(rest) == 0 {
				return false, nil
			}
			w, in := s.selectors[worker], rest[0]
			if err := w.ReadNext(in, at, s.chunkBytes); err != nil {
				return false, err
			}
			*f = finding{
				chunk: chunk{start: at, size: len(w.Raw)}, in: in,
				offsets: f.offsets[:0], epochs: f.epochs[:0], unexamined: f.unexamined[:0], keys: f.keys[:0],
			}
			next, f.orderErr = w.CheckOrder(in, max(next, in.Base))
			if at += record.Position(f.size); int64(at) >= in.Size {
				rest, at = rest[1:], 0
			}
			return true, nil
		},
		Work: func(worker int, f *finding) error {
			// A bad CRC explains more than a bad order does.
			err := f.examine(s.selectors[worker], c.TopicPartition, keys != nil)
			return store.InFile(f.in.Log.Path(), cmp.Or(err, f.orderErr))
		},
		Drain: func(f *finding) error {
			s.progress.Add(int64(f.size))
			current.take(f, start, s.rangesLeft)
			keys.add(f.keys...)
			for _, offset := range f.unexamined {
				c.Unexamined.add(offset)
			}
			if int64(f.start)+int64(f.size) >= f.in.Size {
				s.rangesLeft -= len(current.offsets)
				c.include(current)
				current = &segment{}
			}
			return nil
		},
	})
}

func (f *finding) examine(w *records.Selector, tp store.TopicPartition, wantsKeys bool) error {
	first := 0
	for number := range w.Batches {
		b := &w.Batches[number]
		if err := b.CheckCRC(); err != nil {
			return err
		}
		all, err := w.Records(b)
		if err != nil {
			return err
		}
		before, newestLeft := len(f.offsets), record.NoTimestamp
		for i := range all {
			r := &all[i]
			verdict := w.Examine(tp, r)
			if verdict != records.Selected {
				newestLeft = max(newestLeft, r.Timestamp)
			}
			switch verdict {
			case records.Unexamined:
				f.unexamined = append(f.unexamined, r.Offset)
			case records.Selected:
				f.erased.Set(first+i, 0)
				f.offsets, f.epochs = append(f.offsets, r.Offset), append(f.epochs, b.LeaderEpoch)
				if wantsKeys && r.Key != nil {
					f.keys = append(f.keys, hashOf(r.Key))
				}
			}
		}
		f.stamps.add(stampsOf(b, len(all), len(f.offsets)-before, newestLeft))
		if len(f.offsets) > before {
			f.changes.Set(number, len(w.Batches))
			first, f.legacy = first+len(all), f.legacy || b.Magic < 2
		}
	}
	return w.Err()
}

func (s *segment) take(f *finding, logStart record.Offset, maxRanges int) {
	s.base, s.size, s.legacy = f.in.Base, f.in.Size, s.legacy || f.legacy
	s.chunks = append(s.chunks, f.chunk)
	s.stamps.add(f.stamps)
	for i, offset := range f.offsets {
		s.exact.Add(f.epochs[i], offset, offset+1)
		s.offsets.add(offset, maxRanges)
		if offset < logStart {
			s.hidden++
		}
	}
}

// include adds a segment to the copy's work, if it has matches.
func (c *Copy) include(s *segment) {
	if len(s.offsets) == 0 {
		return
	}
	c.segments = append(c.segments, s)
	c.Segments, c.SegmentBytes = c.Segments+1, c.SegmentBytes+s.size
	c.Erased, c.Hidden = c.Erased+s.offsets.records(), c.Hidden+s.hidden
	c.Offsets.join(s.offsets)
}

func (s *search) checkLinks(c *Copy) error {
	for _, f := range c.log.Files {
		goes := slices.Contains(c.leftovers, f) ||
			f.Kind == store.LogFile && slices.ContainsFunc(c.segments, func(s *segment) bool { return s.base == f.Base })
		if f.IsLink() && goes {
			return fmt.Errorf("%s is a link, and its target would keep the records; move the file into its place", f.Path())
		}
	}
	return nil
}

var errInterruptedAppend = errors.New("an append to the topic was interrupted, and would write the erased records again; " +
	"first run it again, or delete its journal, kdir-append-*.json in the log dir")

// checkAppend refuses to leave a gap in what an interrupted append has written, as it would resume from there.
func (s *search) checkAppend(c *Copy) error {
	id, err := c.log.TopicID()
	if err != nil || c.Role != store.Current || c.Erased == 0 {
		return err
	}
	journal, err := s.view.Node().InterruptedAppend(id)
	if journal == nil {
		return err
	}
	if start, listed := journal.Partitions[c.Partition]; listed && c.Offsets[len(c.Offsets)-1].Last >= start.Offset {
		return errInterruptedAppend
	}
	return nil
}

func (s *search) checkSpace(c *Copy) error {
	var largest int64
	for _, segment := range c.segments {
		largest = max(largest, segment.size)
	}
	space, err := c.dir.Dir.Space()
	needed, free := rewrite.DiskBytes(largest, s.view.Policy.LogConfig(c.Topic)), space.Free+store.DiskBytes(c.leftovers)
	if err == nil && space.Total > 0 && needed > free {
		err = fmt.Errorf("erasing needs %s of spare disk for one new segment, and %s has %s; free some with kdir retention run",
			units.FormatSize(needed), c.dir.Dir.Path, units.FormatSize(free))
	}
	return err
}
