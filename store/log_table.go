package store

import (
	"bytes"
	"context"
	"maps"
	"runtime"

	"kdir/store/record"
)

// Table is a compacted log as its owner loads it: each key's last committed
// value. Deleted keys are absent.
type Table struct {
	Values map[string][]byte
	// Pending holds what open transactions wrote after that value.
	Pending map[string][]byte
}

// Table reads the whole log, on all cores. Memory grows with its keys, not its size.
// It calls progress, which must be safe for concurrent use, with bytes as they are read.
func (l *Log) Table(ctx context.Context, progress func(bytes int64)) (Table, error) {
	outcomes, err := l.Outcomes()
	if err != nil {
		return Table{}, err
	}
	spans, err := l.split(runtime.GOMAXPROCS(0))
	if err != nil {
		return Table{}, err
	}
	table := Table{map[string][]byte{}, map[string][]byte{}}
	for _, part := range Each(spans, func(s span) tablePart { return l.readTablePart(ctx, s, outcomes, progress) }) {
		if part.err != nil {
			return Table{}, part.err
		}
		for key, cell := range part.cells {
			delete(table.Pending, key)
			table.Values[key] = cell.value
			if cell.deleted {
				delete(table.Values, key)
			}
		}
		maps.Copy(table.Pending, part.pending)
	}
	return table, nil
}

// span is the offsets from one up to, but excluding, another.
type span struct{ from, to record.Offset }

// split divides the log between segments into at most n spans of about equal size.
func (l *Log) split(n int) ([]span, error) {
	start, err := l.LocalStartOffset()
	if err != nil {
		return nil, err
	}
	end, err := l.EndOffset()
	spans, share, before := []span{{start, end}}, l.Size()/int64(n)+1, int64(0)
	for _, s := range l.Segments {
		if last := len(spans) - 1; before+s.Size/2 >= share*int64(len(spans)) && s.Base > spans[last].from {
			spans[last].to = s.Base
			spans = append(spans, span{s.Base, end})
		}
		before += s.Size
	}
	return spans, err
}

type tablePart struct {
	cells   map[string]*cell
	pending map[string][]byte
	err     error
}

// cell is overwritten in place, so that a key seen before costs no allocation.
type cell struct {
	value   []byte
	deleted bool
}

// readTablePart lists the log anew, since a listing serves one goroutine.
func (p *Partition) readTablePart(ctx context.Context, s span, outcomes Outcomes, progress func(int64)) tablePart {
	log, err := p.Log()
	if err != nil {
		return tablePart{err: err}
	}
	part, decoder := tablePart{cells: map[string]*cell{}, pending: map[string][]byte{}}, p.NewDecoder()
	unreported := int64(0)
	defer func() { progress(unreported) }()
	for batch, err := range log.Batches(s.from, Checked) {
		if err != nil {
			return tablePart{err: err}
		}
		if batch.LastOffset >= s.to {
			break
		}
		unreported += batch.Size
		if unreported > 1<<20 {
			progress(unreported)
			unreported = 0
			if ctx.Err() != nil {
				return tablePart{err: ctx.Err()}
			}
		}
		if pending := outcomes.Pending(batch.Batch); pending || outcomes.Committed(batch.Batch) {
			records, err := batch.Records(decoder)
			if err != nil {
				return tablePart{err: err}
			}
			part.add(records, pending)
		}
	}
	return part
}

func (t *tablePart) add(records []record.Record, pending bool) {
	for i := range records {
		r := &records[i]
		if pending {
			t.pending[string(r.Key)] = bytes.Clone(r.Value)
			continue
		}
		c := t.cells[string(r.Key)]
		if c == nil {
			c = new(cell)
			t.cells[string(r.Key)] = c
		}
		c.value, c.deleted = append(c.value[:0], r.Value...), r.Value == nil
		if len(t.pending) > 0 {
			delete(t.pending, string(r.Key))
		}
	}
}
