package replicas

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
)

// source is where a replica's records are read: in its files, or on its broker.
type source interface {
	// batches yields the batches that end at or after an offset, with their CRCs checked.
	batches(ctx context.Context, from record.Offset) iter.Seq2[store.Batch, error]
	NewDecoder() *record.Decoder
	outcomes(context.Context) (store.Outcomes, error)
}

type files struct{ *store.Log }

func (f files) batches(_ context.Context, from record.Offset) iter.Seq2[store.Batch, error] {
	return f.Batches(from, store.Checked)
}

func (f files) outcomes(context.Context) (store.Outcomes, error) { return f.Outcomes() }

type broker struct {
	*live.ReplicaLog
	limits record.Limits
}

func (b broker) batches(ctx context.Context, from record.Offset) iter.Seq2[store.Batch, error] {
	return func(yield func(store.Batch, error) bool) {
		b.Batches(ctx, from,
			b.Watermark)(func(batch *record.Batch, err error) bool { return yield(store.Batch{Batch: batch}, err) })
	}
}

func (b broker) NewDecoder() *record.Decoder { return record.NewDecoder(b.limits) }

// outcomes reads the markers, since a broker sends no transaction index.
func (b broker) outcomes(ctx context.Context) (store.Outcomes, error) {
	outcomes := store.NewOutcomes()
	for batch, err := range b.batches(ctx, b.Start) {
		if err != nil {
			return store.Outcomes{}, err
		}
		outcomes.Add(batch.Batch)
	}
	return outcomes, nil
}

// check reads a copy through, once. A digest was checked when it was made.
func (r *Replica) check(ctx context.Context) {
	if !r.checked && r.Status != Unreadable {
		r.readThrough(ctx, func(store.Batch) {})
	}
}

// readThrough visits each batch, and fails the copy at any damage. A broker's epochs are known up to the batch that is visited.
func (r *Replica) readThrough(ctx context.Context, visit func(store.Batch)) {
	r.checked = true
	_, remote := r.log.(broker)
	end := r.localStart
	for batch, err := range r.log.batches(ctx, r.localStart) {
		if err == nil && end > r.localStart && batch.BaseOffset < end {
			err = fmt.Errorf("at offset %d: a batch of offsets %d-%d is out of order", end, batch.BaseOffset, batch.LastOffset)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			r.fail(err)
			return
		}
		if r.hasGaps = r.hasGaps || batch.Count >= 0 && batch.BaseOffset > end; remote {
			r.epochs.reach(batch.LeaderEpoch, end, batch.BaseOffset)
		}
		end = batch.LastOffset + 1
		visit(batch)
	}
	if remote {
		r.epochs.reach(r.LeaderEpoch, end, r.End)
		r.LeaderEpoch = r.epochAt(pastTheEnd)
	}
}

// epochHistory is the leader epochs as batches show them.
type epochHistory []store.LeaderEpoch

// reach notes that an epoch holds at an offset. It may have begun anywhere in the gap before, so there it is unknown.
func (h *epochHistory) reach(epoch int32, gap, offset record.Offset) {
	if epoch < 0 || len(*h) > 0 && (*h)[len(*h)-1].Epoch >= epoch {
		return
	}
	if gap < offset {
		*h = append(*h, store.LeaderEpoch{Epoch: -1, Start: gap})
	}
	*h = append(*h, store.LeaderEpoch{Epoch: epoch, Start: offset})
}
