package kraft

import (
	"fmt"

	"kdir/store/record"
)

// Apply replays the records of one batch, from a snapshot or from the log. It
// keeps none of their bytes. After an error the image cannot be trusted.
func (m *Image) Apply(b *record.Batch, recs []record.Record) error {
	for i := range recs {
		var err error
		if b.Control {
			err = m.applyControl(recs[i].Key, recs[i].Value)
		} else {
			err = m.applyData(recs[i].Value)
		}
		if err != nil {
			return fmt.Errorf("metadata record at offset %d: %w", recs[i].Offset, err)
		}
	}
	return nil
}
