package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/rewrite"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/repository"
)

// sourceLog is one listing of a partition's log, on disk or at its leader.
type sourceLog struct {
	// start is the log's first offset, and local the first that can be read here.
	start, local record.Offset
	// end may lie above the high watermark.
	end record.Offset
	// lastEpoch is the newest leader epoch that the log has seen.
	lastEpoch int32
	// authoritative is set if no other replica can have committed records that this one lacks.
	authoritative bool
	// startLags is set if the partition's start may have risen without this log's showing it.
	startLags bool
	compacted bool
	// erased is what a node has noted of its erases, if there was one since the earlier copy.
	erased record.ErasedRanges

	// batches yields the batches from one offset up to, but excluding, another. Unless only
	// their headers are asked for, they have passed their CRC.
	batches func(ctx context.Context, from, to record.Offset, headersOnly bool) iter.Seq2[store.Batch, error]
	// holds reports whether the batches from one offset up to another can have that size. known is false if the log cannot tell.
	holds func(from, to record.Offset, bytes int64) (can, known bool)
	// currentStart looks again, since retention goes on while the log is read.
	currentStart func(context.Context) record.Offset
	// lostOldest reports whether the start has risen by an accident. It may be nil.
	lostOldest func() bool
	// unchanged fails if the files have become another topic's. It may be nil.
	unchanged func() error
}

// copied is the result of a task.
type copied struct {
	repository.Partition
	newBytes int64
	logEnd   record.Offset
	// behind is set if the log has less than the earlier copy, which therefore stays.
	behind bool
	// lost are offsets of the earlier copy among which the log has lost records, by no policy.
	lost lostRange
	// hole is the same for the offsets since the earlier copy, which no snapshot holds.
	hole lostRange
	// damaged are files of the repository that the earlier copy needs, and that are missing or damaged.
	damaged []string
	// erased are offsets of the earlier copy among which records were erased from the log.
	erased lostRange
	// logHasErased is set if the log has records that were erased from the repository.
	logHasErased bool
}

type lostRange struct{ first, end record.Offset }

func (r lostRange) isEmpty() bool { return r.end <= r.first }

func (r *lostRange) add(first, end record.Offset) {
	if r.isEmpty() {
		*r = lostRange{first, end}
	} else {
		*r = lostRange{min(r.first, first), max(r.end, end)}
	}
}

// These errors mean that a log does not continue the earlier copy.
var (
	errBehind   = errors.New("the replica is behind the earlier copy")
	errDiverged = errors.New("the log has other records than the earlier copy")
)

// logCopy is one attempt at a task.
type logCopy struct {
	*run
	*task
	cut      cut
	packer   *repository.Packer
	progress *ui.Progress

	log   *sourceLog
	tally *repository.Tally
	out   copied
	// thinned is set once records are seen to be missing, between batches or within one.
	thinned bool
	// reading is the segment that is being read, and segment is the repository's record of it. Both are nil over the network.
	reading *store.Segment
	segment *repository.Segment
	// erased are the records that were erased from the repository.
	erased       record.ErasedRanges
	logHasErased bool
}

func (c *logCopy) copy(ctx context.Context) (_ copied, err error) {
	if err := cmp.Or(ctx.Err(), c.writer.Err()); err != nil {
		return copied{}, err
	}
	if c.log, err = c.open(ctx); err != nil {
		return copied{}, err
	}
	c.leaveOutErased(ctx)
	c.reset()
	if c.earlier == nil {
		err = c.copyAnew(ctx, nil)
	} else if err = c.continueEarlier(ctx); errors.Is(err, errDiverged) {
		err = c.branch(ctx)
	}
	if c.log.unchanged != nil {
		err = cmp.Or(c.log.unchanged(), err)
	}
	if errors.Is(err, errBehind) {
		return copied{Partition: *c.earlier, logEnd: c.log.end, behind: true}, nil
	}
	p := &c.out.Partition
	c.out.logHasErased = c.logHasErased
	p.RemoteOffsets, p.Producers = c.remoteOffsets(), c.tally.Producers(c.asOf)
	p.Resume.Last, p.Resume.Key = c.tally.Last(p.Resume.Last), c.writer.Key()
	for i, producer := range p.Producers {
		own := c.cut[producer.ID]
		p.Producers[i].Committed = own.commits(c.task) && c.tally.OpenBefore(producer.ID, own.ends[c.number])
	}
	return c.out, err
}

// remoteOffsets counts the offsets before the copy that only remote storage has.
func (c *logCopy) remoteOffsets() int64 {
	start := c.log.start
	if start == c.log.local {
		return 0
	}
	// A node's checkpoint can lag behind the log start that an earlier run saw.
	if c.earlier != nil && c.out.Branch == c.earlier.Branch && (c.log.startLags || !c.isAuthoritative()) {
		start = max(start, c.earlier.Start-record.Offset(c.earlier.RemoteOffsets))
	}
	return int64(max(c.out.Start-start, 0))
}

func (c *logCopy) reset() {
	end := max(min(c.end, c.log.end), c.log.local)
	c.out = copied{
		Partition: repository.Partition{Number: c.Partition, Start: c.log.local, End: end, Time: c.asOf, Run: c.writer.ID()},
		logEnd:    c.log.end,
	}
	c.tally = repository.NewTally(nil, c.writer.Encrypts())
}

// copyAnew copies the log from its start, except for what it shares with the older extents.
func (c *logCopy) copyAnew(ctx context.Context, old []repository.Extent) error {
	var entries []repository.Extent
	next := c.out.Start
	if len(old) > 0 {
		compared, err := c.compare(ctx, old, min(c.out.End, c.earlier.End), true)
		if err != nil {
			return err
		}
		if entries, err = c.rebuild(ctx, compared, false); err != nil {
			return err
		}
		next, c.out.Fork = compared.end, compared.firstDifference()
	}
	tail, err := c.copyTail(ctx, next, nil)
	if err != nil {
		return err
	}
	return c.writer.SetExtents(ctx, &c.out.Partition, append(entries, tail...))
}

// branch copies a log that was cut back, or began again.
func (c *logCopy) branch(ctx context.Context) error {
	c.reset()
	c.out.Branch = c.writer.ID()
	old, err := c.earlierExtents(ctx)
	if err == nil {
		err = c.copyAnew(ctx, old)
	}
	c.out.lost = lostRange{min(max(c.out.Fork, c.earlier.Start), c.earlier.End-1), c.earlier.End}
	// Without a newer record, nothing shows that the log was already cut back when the run began.
	mayChange := c.Node() == nil || c.Node().Running()
	if mayChange && (c.out.Index == nil || c.out.Index.MaxTimestamp <= c.earlier.Time) {
		c.out.Time += record.Timestamp(time.Since(c.began).Milliseconds())
	}
	return err
}

// earlierExtents returns none if the pages that list them are damaged.
func (c *logCopy) earlierExtents(ctx context.Context) ([]repository.Extent, error) {
	old, err := c.writer.Extents(ctx, c.earlier)
	if err != nil {
		old = nil
	}
	return old, c.noteDamage(err)
}

func (c *logCopy) noteDamage(err error) error {
	if damage, is := errors.AsType[*repository.DamageError](err); is {
		c.out.damaged = append(c.out.damaged, damage.File)
		return nil
	}
	return err
}

// continueEarlier copies what the log has gained. It reads the rest only if something shows that it has changed.
func (c *logCopy) continueEarlier(ctx context.Context) (err error) {
	earlier, p := c.earlier, &c.out.Partition
	if p.End < earlier.End {
		if c.log.end < earlier.End &&
			(c.isAuthoritative() || c.log.lastEpoch > earlier.Resume.Last.Epoch && !c.isOutdated(earlier.Time)) {
			return errDiverged
		}
		return errBehind
	}
	if c.out.damaged, err = c.writer.Lacks(ctx, earlier); c.noteDamage(err) != nil {
		return err
	}
	reusable := len(c.out.damaged) == 0 && earlier.Resume.Key == c.writer.Key()
	// The earlier copy may hold what has since moved to remote storage.
	if reusable && earlier.End >= c.log.local {
		p.Start = min(max(c.log.start, earlier.Start), c.log.local)
	}
	if c.log.startLags || !c.isAuthoritative() {
		p.Start = max(p.Start, earlier.Start)
	}
	if p.Start > earlier.Start && earlier.End > earlier.Start && c.log.lostOldest != nil && c.log.lostOldest() {
		c.out.lost.add(earlier.Start, min(p.Start, earlier.End))
	}
	p.Branch, p.Fork, p.Index, p.Resume = earlier.Branch, earlier.Fork, earlier.Index, earlier.Resume
	c.tally = repository.NewTally(earlier.Producers, c.writer.Encrypts())
	if c.isOutdated(earlier.Time) {
		p.Time = earlier.Time // a broker that stopped long ago does not make a later copy older
	}
	var last *repository.Mark
	if earlier.Resume.Last.End > max(c.log.local, p.Start) {
		last = &earlier.Resume.Last
	}
	tail, err := c.copyTail(ctx, max(earlier.End, p.Start), last)
	if err != nil {
		return err
	}
	if reusable && p.Start >= earlier.Start && (!c.thinned || !c.log.compacted) && !c.hasNewErasures(p.Start, earlier.End) {
		if done, err := c.extend(ctx, tail); done || c.noteDamage(err) != nil {
			return err
		}
	}
	return c.followChanges(ctx, tail)
}

func (c *logCopy) isAuthoritative() bool { return c.log.authoritative && !c.isOutdated(c.earlier.Time) }

// extend adds the tail to the earlier extents, and reports whether the log's size agrees with the result.
func (c *logCopy) extend(ctx context.Context, tail []repository.Extent) (bool, error) {
	p := &c.out.Partition
	if len(tail) > 0 || p.Start != c.earlier.Start {
		root, err := c.writer.Root(ctx, c.earlier)
		if err == nil {
			err = c.writer.SetExtents(ctx, p, append(root, tail...))
		}
		if err != nil {
			return false, err
		}
	}
	if p.Resume.From < c.log.local || p.Start >= c.earlier.End {
		return true, nil
	}
	if can, known := c.log.holds(p.Resume.From, p.End, p.Resume.Bytes); known {
		return can, nil
	}
	return !c.thinned && (len(tail) == 0 || !c.log.compacted), nil
}

// followChanges compares the log with each earlier extent, and copies again where they differ.
func (c *logCopy) followChanges(ctx context.Context, tail []repository.Extent) error {
	old, err := c.earlierExtents(ctx)
	if err != nil {
		return err
	}
	compared, err := c.compare(ctx, old, c.earlier.End, false)
	if err != nil {
		return err
	}
	entries, err := c.rebuild(ctx, compared, true)
	if err != nil {
		return err
	}
	start := max(c.log.currentStart(ctx), c.out.Start, c.log.local)
	for _, e := range compared.extents {
		if c.wasErasedFromLog(e) {
			c.out.erased.add(e.First, e.End)
		} else if !c.log.compacted && e.First >= start && e.heldBytes < e.Bytes {
			c.out.lost.add(e.First, e.End)
		}
	}
	return c.writer.SetExtents(ctx, &c.out.Partition, append(entries, tail...))
}

// copyTail copies the log from an offset to its end. If last is set, it first looks for that batch just before.
func (c *logCopy) copyTail(ctx context.Context, from record.Offset, last *repository.Mark) ([]repository.Extent, error) {
	next, first := from, from
	if last != nil {
		first = last.End - 1
	}
	for batch, err := range c.log.batches(ctx, first, c.out.End, c.options.DryRun || from >= c.out.End) {
		if err == nil && last != nil {
			err, last = c.checkLast(*last, batch.Batch), nil
		}
		if err == nil {
			err = c.observe(batch.Batch)
		}
		if err == nil && batch.LastOffset >= from {
			c.noteHole(next, batch.BaseOffset)
			c.thinned = c.thinned || batch.BaseOffset > next ||
				batch.Count >= 0 && record.Offset(batch.Count) <= batch.LastOffset-batch.BaseOffset
			next, err = batch.LastOffset+1, c.store(ctx, batch)
		}
		if err != nil {
			return nil, err
		}
	}
	if last != nil || next < c.out.End {
		c.thinned = true
	}
	if last != nil {
		c.out.Resume.Last = repository.Mark{} // or every later run would look for it
	}
	return c.packer.Take()
}

// noteHole leaves out a first copy, whose gaps may be from a time when the topic was compacted.
func (c *logCopy) noteHole(first, end record.Offset) {
	continues := c.earlier != nil && c.out.Branch == c.earlier.Branch && first >= c.earlier.End
	if continues && !c.log.compacted && c.out.Start < first && first < end && !c.isErased(first, end) {
		c.out.hole.add(first, end)
	}
}

// checkLast compares the earlier copy's last batch with the one that the log has at or after its offset.
func (c *logCopy) checkLast(last repository.Mark, batch *record.Batch) error {
	mark := repository.MarkOf(batch, c.earlier.Resume.Key != "")
	samePlace := mark.First == last.First && mark.End == last.End && mark.Epoch == last.Epoch
	switch {
	case mark == last:
	case mark.First >= last.End,
		samePlace && mark.Count < last.Count,
		samePlace && last.Count >= 0 && record.Offset(last.Count) < last.End-last.First, // another replica may have more of it
		samePlace && c.log.compacted && (batch.HasDeleteHorizon || batch.Magic < 2):
		c.thinned = true
	case !c.isAuthoritative() && (mark.Epoch < last.Epoch || c.isOutdated(c.earlier.Time)):
		return errBehind // it has yet to truncate what the leader never had
	default:
		return errDiverged
	}
	return nil
}

// observe follows the transactions, and withdraws each commit that came after its producer's cut.
func (c *logCopy) observe(batch *record.Batch) error {
	if own := c.cut[batch.ProducerID]; batch.Control && own.ends != nil && batch.BaseOffset >= own.ends[c.number] {
		marker, _, _ := batch.Marker() // the tally reports a bad one
		if marker.Commit && (!own.commits(c.task) || !c.tally.OpenBefore(batch.ProducerID, own.ends[c.number])) {
			c.out.Withdrawn = append(c.out.Withdrawn, batch.BaseOffset)
		}
	}
	return c.tally.Add(batch)
}

// store writes a batch, without its records below the log start.
func (c *logCopy) store(ctx context.Context, b store.Batch) (err error) {
	if c.out.newBytes += b.Size; b.Raw != nil && (b.BaseOffset < c.out.Start || b.Count < 0 && c.out.newBytes == b.Size) {
		size := b.Size
		isDeleted := func(r *record.Record) bool { return r.Offset < c.out.Start }
		if b.Batch, err = rewrite.NewThinner(c.Limits).Without(b.Batch, isDeleted); err != nil {
			return fmt.Errorf("%s, at offset %d: %w", c.TopicPartition, c.out.Start, err)
		}
		if b.Batch == nil { // a legacy batch with only such records
			c.out.newBytes -= size
			return nil
		}
		c.out.newBytes += b.Size - size
	}
	c.progress.Add(b.Size)
	if b.Segment != nil && b.Segment != c.reading {
		c.reading = b.Segment
		c.segment = &repository.Segment{Base: b.Segment.Base, Modified: record.TimestampOf(b.Segment.Log.ModTime())}
	}
	return cmp.Or(c.packer.Add(c.Topic, b.Batch, c.segment), ctx.Err())
}
