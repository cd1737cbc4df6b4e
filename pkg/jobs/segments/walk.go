package segments

import (
	"context"
	"fmt"
	"math"

	"kdir/pkg/base/failure"
	"kdir/store"
	"kdir/store/record"
)

// Range is the offsets to show, both inclusive.
type Range struct {
	From, To record.Offset
}

// Everywhere is the Range of all offsets, even the negative ones that damage can make.
func Everywhere() Range { return Range{math.MinInt64, math.MaxInt64} }

func (r Range) holds(offset record.Offset) bool { return offset >= r.From && offset <= r.To }

// visit is one batch of a walk.
type visit struct {
	batch    *record.Batch
	crcValid bool
	sound    bool            // the CRC is valid and the records, if wanted, are there
	records  []record.Record // even under a bad CRC, if they can be parsed
	decoder  *record.Decoder
}

// walk visits a file's batches within a range, the damaged ones too. Damage
// goes to problems; an error from each, or an interrupt, ends the walk.
func walk(ctx context.Context, t Target, within Range, decode bool, problems *failure.List, each func(*visit) error) error {
	v := visit{decoder: t.NewDecoder()}
	for batch, err := range t.Batches(0, store.Unchecked) {
		if err != nil {
			if !t.harmless(err) {
				problems.Add(t.explain(err))
			}
			break
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		// A legacy wrapper does not say where it starts.
		if batch.LastOffset < within.From || batch.BaseOffset > within.To && batch.Count >= 0 {
			continue
		}
		err = batch.CheckCRC()
		v.batch, v.crcValid, v.records = batch, err == nil, nil
		if decode {
			var decodeErr error
			v.records, decodeErr = v.decoder.Records(batch)
			if err == nil {
				err = decodeErr
			}
		}
		v.sound = err == nil
		problems.Add(store.InFile(t.Path(), err))
		if err := each(&v); err != nil {
			return err
		}
		if v.sound && batch.LastOffset >= within.To {
			break
		}
	}
	return nil
}

func (t Target) explain(err error) error {
	if t.Kind != store.OtherFile {
		return err
	}
	return fmt.Errorf("%w; its name is not that of a segment, index or snapshot, so it was read as a segment", err)
}
