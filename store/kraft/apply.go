package kraft

import (
	"errors"
	"fmt"

	"kdir/store/record"
)

// Apply replays the records of one batch, from a snapshot or from the log. It
// keeps none of their bytes. After an error the image cannot be trusted.
func (m *Image) Apply(b *record.Batch, records []record.Record) error {
	return applyEach(b, records, m.applyControl, m.applyData)
}

func applyEach(
	b *record.Batch,
	records []record.Record,
	control func(key, value []byte) error,
	data func(value []byte) error,
) (err error) {
	for i := range records {
		if b.Control {
			err = control(records[i].Key, records[i].Value)
		} else {
			err = data(records[i].Value)
		}
		if err != nil {
			return fmt.Errorf("metadata record at offset %d: %w", records[i].Offset, err)
		}
	}
	return nil
}

// transaction holds back the records of a metadata transaction until it ends.
type transaction[R any] struct {
	open    bool
	records []R
}

// advance begins, ends or aborts the transaction. At its end, apply gets each of its records.
func (t *transaction[R]) advance(mark transactionMark, apply func(R) error) error {
	if t.open == (mark == beginTransaction) {
		return errors.New("metadata transactions begin and end out of turn")
	}
	records := t.records
	*t = transaction[R]{open: mark == beginTransaction}
	if mark != endTransaction {
		return nil
	}
	for _, r := range records {
		if err := apply(r); err != nil {
			return err
		}
	}
	return nil
}
