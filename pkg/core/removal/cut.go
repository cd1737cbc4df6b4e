package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
	"kdir/store/record"
)

// Cut takes the oldest records out of one partition. It is a plan or, from Apply, what was done.
type Cut struct {
	store.TopicPartition
	Start, NewStart record.Offset
	// Segments counts the oldest ones, which go whole.
	Segments int
	// Leftovers are files that an earlier run or the broker had taken out of the log already.
	Leftovers []*store.File
	// FreedBytes are unlinked, and MarkedBytes await a later run.
	FreedBytes, MarkedBytes int64
	// NextUnlink is how long until the first file that stays marked is due, or 0 if none does.
	NextUnlink time.Duration
	// Err says why Apply did not finish the cut. The other fields then say how far it came.
	Err error

	uploaded  bool // the segments stay in remote storage, so the log start does not move
	partition *store.Partition
	// log is kept only if the plan has read it through. A listing of each would be most of a plan's memory.
	log *store.Log
}

// Changes reports whether the cut removes anything.
func (c Cut) Changes() bool { return c.NewStart > c.Start || c.Segments > 0 || len(c.Leftovers) > 0 }

// Plan checks the raising of a log's start, with which its oldest segments go. It writes nothing.
func (g *Guard) Plan(log *store.Log, start, newStart record.Offset, segments int) (Cut, error) {
	cut, err := g.PlanLive(log.TopicPartition, start, newStart)
	cut.Segments, cut.partition = segments, log.Partition
	if err == nil && cut.Changes() {
		err = g.view.Policy.CheckLog(log)
	}
	return g.measure(log, cut, err)
}

// PlanUploaded is Plan for the oldest segments of a tiered log, which lose no record.
func (g *Guard) PlanUploaded(log *store.Log, start record.Offset, segments int) (Cut, error) {
	cut := Cut{
		TopicPartition: log.TopicPartition,
		Start:          start,
		NewStart:       start,
		Segments:       segments,
		uploaded:       true,
		partition:      log.Partition,
	}
	var err error
	if segments > 0 && g.Client != nil {
		err = errors.New(
			"the topic uses tiered storage, and a running broker frees its disk only by local.retention.ms and local.retention.bytes; lower those, or stop it",
		)
	} else if segments > 0 {
		err = g.view.Policy.CheckUploaded(log, segments)
	}
	return g.measure(log, cut, err)
}

func (g *Guard) measure(log *store.Log, cut Cut, err error) (Cut, error) {
	segments := cut.Segments
	if err != nil || g.view.Live() {
		return cut, err // the files are the broker's to remove
	}
	for _, f := range log.Debris {
		if wait := g.wait(log.Topic, f.Renamed()); f.Stage == store.Deleted && wait > 0 {
			cut.NextUnlink = Sooner(cut.NextUnlink, wait)
		} else {
			cut.Leftovers = append(cut.Leftovers, f)
		}
	}
	if !cut.Changes() {
		return cut, nil
	}
	cut.FreedBytes = store.DiskBytes(cut.Leftovers)
	if bytes := store.DiskBytes(log.FilesOfOldest(segments)); g.DelayUnlink && segments > 0 {
		cut.MarkedBytes, cut.NextUnlink = bytes, Sooner(cut.NextUnlink, max(g.wait(log.Topic, g.Now), time.Millisecond))
	} else {
		cut.FreedBytes += bytes
	}
	if len(log.Unrecovered()) > 0 {
		cut.log = log
	}
	return cut, log.CheckEditable()
}

// PlanLive is Plan for a partition of a running cluster, whose files kdir cannot read.
func (g *Guard) PlanLive(tp store.TopicPartition, start, newStart record.Offset) (Cut, error) {
	return Cut{TopicPartition: tp, Start: start, NewStart: newStart}, g.CheckRange(tp, start, newStart)
}

// Apply carries out cuts that were planned under the writer's locks, or has the
// brokers do so. It returns what was done of each, and stops early if ctx ends.
//
// Every deletion comes before any step that needs space, such as rebuilding a
// killed node's indexes or writing a checkpoint, so that a full disk is freed too.
func (g *Guard) Apply(ctx context.Context, w *store.Writer, cuts []Cut) (done []Cut, err error) {
	if g.Client != nil {
		return g.send(ctx, cuts)
	}
	open := make([]*store.Editor, len(cuts))
	for i, cut := range cuts {
		if ctx.Err() != nil {
			break
		}
		editor, did := g.Begin(w, cut)
		done = append(done, did)
		// Only a log that may need space waits, as each one held costs memory.
		if did.Err == nil && (cut.log != nil || did.NewStart < cut.NewStart || editor.Close() != nil) {
			open[i] = editor
		}
	}
	raiseStarts(w, open, cuts, done)
	for i, editor := range open {
		if editor == nil || done[i].Err != nil {
			continue
		}
		if closeErr := editor.Close(); closeErr != nil {
			err = errors.Join(
				err,
				fmt.Errorf("%s is trimmed, but the rest is left to the broker's start: %w", done[i].TopicPartition, closeErr),
			)
		}
	}
	return done, errors.Join(err, w.Flush())
}

// Begin takes a cut's whole segments out, for a job that goes on to edit the log and closes the editor.
func (g *Guard) Begin(w *store.Writer, cut Cut) (*store.Editor, Cut) {
	g.arm(w)
	did, log := Cut{TopicPartition: cut.TopicPartition, Start: cut.Start, NewStart: cut.Start}, cut.log
	if log == nil {
		log, did.Err = cut.partition.Log()
	}
	var editor *store.Editor
	if did.Err == nil {
		editor, did.Err = w.Edit(log, g.view.Policy.LogConfig(cut.Topic))
	}
	if did.Err == nil && cut.NewStart > cut.Start {
		did.Err = editor.BackUpBelow(cut.NewStart)
	}
	if did.Err != nil {
		return nil, did
	}
	mark := editor.MarkOldest
	if cut.uploaded {
		mark = editor.MarkUploaded
	}
	marked, err := mark(cut.Segments)
	did.Segments, did.MarkedBytes = store.SegmentsAmong(marked), store.DiskBytes(marked)
	switch {
	case did.Segments == 0, cut.uploaded:
	case did.Segments == len(log.Segments):
		did.NewStart = cut.NewStart
	default:
		did.NewStart = max(cut.Start, log.Segments[did.Segments].Base)
	}
	if g.DelayUnlink {
		marked = nil
	}
	if err == nil {
		err = editor.Unlink(slices.Concat(cut.Leftovers, marked))
	}
	if err != nil {
		did.fail(err)
		return nil, did
	}
	did.Leftovers = cut.Leftovers
	did.FreedBytes = cut.FreedBytes
	did.MarkedBytes = cut.MarkedBytes
	did.NextUnlink = cut.NextUnlink
	return editor, did
}

// raiseStarts hides the records of a segment that is cut in two. They count as
// gone at once, since even a flush that fails may have saved the new start.
func raiseStarts(w *store.Writer, editors []*store.Editor, cuts, done []Cut) {
	var raised []*Cut
	for i, editor := range editors {
		if editor == nil || done[i].NewStart >= cuts[i].NewStart {
			continue
		}
		if err := editor.RaiseStart(cuts[i].NewStart); err != nil {
			done[i].fail(err)
			continue
		}
		done[i].NewStart, raised = cuts[i].NewStart, append(raised, &done[i])
	}
	if len(raised) == 0 {
		return
	}
	if err := w.Flush(); err != nil {
		for _, cut := range raised {
			cut.fail(err)
		}
	}
}

func (c *Cut) fail(err error) {
	c.Err = err
	if c.Changes() {
		c.Err = fmt.Errorf("stopped part-way, which the next run completes: %w", err)
	}
}

// send has the leaders raise the log starts, on every replica.
func (g *Guard) send(ctx context.Context, cuts []Cut) ([]Cut, error) {
	planned, err := g.view.LiveTopics(ctx)
	if err != nil {
		return nil, err
	}
	starts := map[store.TopicPartition]record.Offset{}
	for _, cut := range cuts {
		starts[cut.TopicPartition] = cut.NewStart
	}
	raised, done := g.Client.DeleteRecords(ctx, planned, starts), slices.Clone(cuts)
	for i, cut := range cuts {
		if err := raised[cut.TopicPartition].Err; err != nil {
			done[i] = Cut{TopicPartition: cut.TopicPartition, Start: cut.Start, NewStart: cut.Start, Err: err}
		}
	}
	return done, nil
}

// PrintMarked says what a delay leaves on disk, if anything.
func PrintMarked(page *ui.Page, bytes int64) {
	if bytes > 0 {
		page.Line("%s %s marked .deleted, for a later run or the broker's start to remove.", units.FormatSize(bytes),
			page.Tense("stay", "would stay"))
	}
}
