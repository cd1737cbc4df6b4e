package records

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"kdir/pkg/core/payload"
	"kdir/pkg/core/view"
	"kdir/store/record"
)

const (
	// jobBytes keeps a job's input and output in a core's cache.
	jobBytes = 128 << 10
	// usualExpansion weighs compressed bytes against jobBytes.
	usualExpansion = 4
	// maxOutputBytes is where a worker leaves the rest of a job to the goroutine
	// that prints, so that memory does not follow how well batches compress.
	maxOutputBytes = 2 << 20
)

// worker is what a goroutine keeps between jobs.
type worker struct {
	decoder *record.Decoder
	records []record.Record // of the batch that it decoded last
	shown   payload.Shown
	line    []byte
	where   *evaluator // made for the first record that needs it
	// whereSteps counts each start and end of Where, so it is odd while that runs.
	whereSteps atomic.Uint64
	_          cpu.CacheLinePad // each record writes to a worker and a job, which lie beside those of other cores
}

// job is a run of batches, and then their matching records.
type job struct {
	raw     []byte
	batches []heldBatch
	// batch and record are the next to format.
	batch, record int

	out      []byte
	matches  []match
	problems []problem
	_        cpu.CacheLinePad
}

// heldBatch is a batch whose bytes lie in its job's raw, or damage in its place.
type heldBatch struct {
	header    record.Batch
	aborted   bool
	undecided bool
	origin    string
	err       error
}

type match struct {
	offset record.Offset
	end    int // in the job's out
}

type problem struct {
	kind   problemKind
	err    error
	offset record.Offset // of a single record
	after  int           // this many of the job's matches
}

func (j *job) fill(ctx context.Context, feed view.Feed, next func() (view.FeedBatch, error, bool), expansion int64) bool {
	j.raw, j.batches, j.batch, j.record = j.raw[:0], j.batches[:0], 0, 0
	for weight := int64(0); weight < jobBytes; {
		batch, err, ok := next()
		if !ok {
			break
		}
		if err != nil {
			j.batches = append(j.batches, heldBatch{err: err})
			break
		}
		j.raw = append(j.raw, batch.Raw...)
		j.batches = append(
			j.batches,
			heldBatch{
				header:    *batch.Batch,
				aborted:   batch.Aborted,
				undecided: isUndecided(ctx, feed, batch),
				origin:    batch.Origin,
			},
		)
		weight += batch.Size
		if batch.Codec != record.None {
			weight += batch.Size * (max(usualExpansion, expansion/usualExpansion) - 1)
		}
	}
	raw := j.raw
	for i := range j.batches {
		header := &j.batches[i].header
		header.Raw, raw = raw[:header.Size], raw[header.Size:]
	}
	return len(j.batches) > 0
}

func isUndecided(ctx context.Context, feed view.Feed, batch view.FeedBatch) bool {
	if !batch.Transactional || batch.Control || batch.Aborted {
		return false
	}
	committed, err := feed.Committed(ctx, batch)
	return !committed || err != nil
}

func (j *job) finished() bool { return j.batch == len(j.batches) }

// release lets go of buffers that one huge batch or record has made grow.
func (j *job) release() {
	if cap(j.raw)+cap(j.out) > 4*maxOutputBytes {
		*j = job{}
	}
}

// resume formats at least one more record, however large. If again is set, w holds the batch already.
func (j *job) resume(ctx context.Context, s *selection, w *worker, format formatFunc, again bool) {
	if !again {
		w.records = nil
	}
	j.format(ctx, s, w, format, true)
}

func (j *job) format(ctx context.Context, s *selection, w *worker, format formatFunc, resuming bool) {
	j.out, j.matches, j.problems = j.out[:0], j.matches[:0], j.problems[:0]
	for ; !j.finished(); j.batch, j.record, w.records = j.batch+1, 0, nil {
		held := &j.batches[j.batch]
		if !resuming || w.records == nil {
			var err error
			if w.records, err = held.records(s, w.decoder); err != nil {
				j.problems = append(j.problems, problem{kind: unreadable, err: err, after: len(j.matches)})
			}
		}
		for ; j.record < len(w.records); j.record++ {
			r := &w.records[j.record]
			if !s.matches(r) {
				continue
			}
			if len(j.out)+len(r.Key)+len(r.Value)+len(r.Headers) > maxOutputBytes && (!resuming || len(j.out) > 0) {
				return
			}
			w.shown.Record, w.shown.Aborted, w.shown.Undecided = r, held.aborted, held.undecided
			if s.KeyDecoder == nil && s.ValueDecoder == nil && s.Where == nil || j.decodeAndMatch(ctx, s, w) {
				j.out = format(j.out, &held.header, &w.shown)
				j.matches = append(j.matches, match{r.Offset, len(j.out)})
			}
		}
	}
}

// decodeAndMatch decodes the record, and reports whether it passes Where.
func (j *job) decodeAndMatch(ctx context.Context, s *selection, w *worker) bool {
	r := &w.shown
	r.DecodedKey, r.DecodedValue = s.KeyDecoder.Decode(ctx, s.topic, r.Record), s.ValueDecoder.Decode(ctx, s.topic, r.Record)
	if err := r.DecodedValue.Err; err != nil {
		j.problems = append(j.problems, problem{undecoded, err, r.Offset, len(j.matches)})
	} else if err := r.DecodedKey.Err; err != nil {
		j.problems = append(j.problems, problem{undecoded, fmt.Errorf("its key: %w", err), r.Offset, len(j.matches)})
	}
	if s.Where == nil {
		return true
	}
	holds, err := w.passesWhere(ctx, s)
	if err != nil {
		j.problems = append(j.problems, problem{whereFailed, err, r.Offset, len(j.matches)})
	}
	return holds
}

func (w *worker) passesWhere(ctx context.Context, s *selection) (_ bool, err error) {
	if w.where == nil {
		if w.where, err = s.Where.newEvaluator(); err != nil {
			return false, err
		}
	}
	object := w.shown.Object(w.where.reads, func() []byte {
		w.line = s.line(w.line[:0], &w.shown)
		return w.line
	})
	w.whereSteps.Add(1)
	defer w.whereSteps.Add(1)
	return w.where.holds(ctx, object)
}

func (h *heldBatch) records(s *selection, decoder *record.Decoder) ([]record.Record, error) {
	if h.err != nil {
		return nil, h.err
	}
	batch := view.FeedBatch{Batch: &h.header, Aborted: h.aborted, Origin: h.origin}
	if err := batch.Check(); err != nil || !s.mayMatch(batch) {
		return nil, err
	}
	return batch.Records(decoder)
}
