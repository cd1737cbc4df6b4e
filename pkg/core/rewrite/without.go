package rewrite

import "kdir/store/record"

// NewThinner returns a Worker for single batches. They get the same bytes as in an erased segment.
func NewThinner(limits record.Limits) record.Thinner { return NewWorker(record.NewDecoder(limits)) }

// Without implements record.Thinner.
func (w *Worker) Without(b *record.Batch, goes func(*record.Record) bool) (*record.Batch, error) {
	records, err := w.Decoder.Records(b)
	if err != nil {
		return nil, err
	}
	all := len(records)
	w.Out = w.Out[:0]
	switch err := w.Keep(b, records, func(i int) bool { return !goes(&records[i]) }); {
	case err != nil || len(w.Out) == 0:
		return nil, err
	case len(w.indexes) == all:
		return b, nil
	}
	thinned, err := record.ParseBatch(w.Out)
	return &thinned, err
}
