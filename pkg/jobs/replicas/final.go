package replicas

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/zeebo/xxh3"

	"kdir/pkg/base/spill"
	"kdir/store"
	"kdir/store/record"
)

// final is a key's last committed record on one replica. The zero value is a key that is absent.
type final struct {
	offset record.Offset
	alive  bool
	hash   uint64
}

// compareFinalValues finds the first key on which two unevenly compacted logs
// disagree. Sorting by key keeps memory bounded however many keys there are.
func (w *walk) compareFinalValues(ctx context.Context) error {
	sorter := spill.New(spill.DefaultBytes)
	defer sorter.Close()
	// From this offset on, a replica does not know a key's final value yet.
	settled := pastTheEnd
	for side, r := range []*Replica{w.replica, w.reference} {
		outcomes, err := r.log.outcomes(ctx)
		if err != nil {
			return err
		}
		settled = min(settled, outcomes.FirstUndecided(r.visible))
		if err := w.sortKeys(ctx, sorter, r.log, outcomes, byte(side)); err != nil {
			return err
		}
	}
	var key []byte
	var finals [2]final
	for entry, err := range sorter.Sorted() {
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		if !bytes.Equal(entry.Key, key) {
			w.compareKey(key, finals, settled)
			key, finals = append(key[:0], entry.Key...), [2]final{}
		}
		finals[entry.Value[0]] = parseFinal(entry.Value[1:])
	}
	w.compareKey(key, finals, settled)
	return nil
}

func (w *walk) sortKeys(ctx context.Context, sorter *spill.Sorter, log source, outcomes store.Outcomes, side byte) error {
	var value []byte
	return eachRecord(ctx, log, w.from, func(batch *record.Batch, r *record.Record) error {
		if r.Key == nil || !outcomes.Committed(batch) {
			return nil
		}
		value = binary.LittleEndian.AppendUint64(append(value[:0], side), uint64(r.Offset))
		if r.Value != nil {
			value = binary.LittleEndian.AppendUint64(value, xxh3.Hash(r.Value))
		}
		return sorter.Add(r.Key, value)
	})
}

func parseFinal(b []byte) final {
	f := final{offset: record.Offset(binary.LittleEndian.Uint64(b)), alive: len(b) > 8}
	if f.alive {
		f.hash = binary.LittleEndian.Uint64(b[8:])
	}
	return f
}

func (w *walk) compareKey(key []byte, finals [2]final, settled record.Offset) {
	ours, theirs := finals[0], finals[1]
	offset := max(ours.offset, theirs.offset)
	if offset >= settled || ours.alive == theirs.alive && ours.hash == theirs.hash || w.first != nil && w.first.Offset <= offset {
		return
	}
	// The walk has counted an erased record.
	if w.replica.erased.ReachInAnyEpoch(offset, offset+1) || w.reference.erased.ReachInAnyEpoch(offset, offset+1) {
		return
	}
	detail := "has another final value"
	if !theirs.alive {
		detail = "is deleted on the reference, but not here"
	} else if !ours.alive {
		detail = "is on the reference, but not here"
	}
	w.first = &Divergence{FinalValue, offset, w.replica.epochAt(offset), fmt.Sprintf("key %.60q %s", key, detail)}
}

// eachRecord visits the data records from an offset on, and stops at the first damage.
func eachRecord(ctx context.Context, log source, from record.Offset, visit func(*record.Batch, *record.Record) error) error {
	decoder := log.NewDecoder()
	for batch, err := range log.batches(ctx, from) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if batch.Control {
			continue
		}
		records, err := batch.Records(decoder)
		for i := 0; i < len(records) && err == nil; i++ {
			if records[i].Offset >= from {
				err = visit(batch.Batch, &records[i])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
