package produce

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"kdir/pkg/base/spill"
	"kdir/store/record"
)

// spoolMemory is how much a spool holds before it needs a temporary file.
const spoolMemory = 8 << 20

// takeBatch receives a batch, which is valid until it returns.
type takeBatch func(partition int32, batch *record.Batch) error

// batches hands over a run of batches, and stops at the first error.
type batches func(takeBatch) error

// spool holds checked batches, each after its partition and its size.
type spool struct {
	file *spill.File // nil while everything fits in tail
	tail []byte
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the records wait on disk until all are checked: %w", err)
}

// keeping passes the batches on, and keeps a copy of each.
func (s *spool) keeping(source batches) batches {
	return func(take takeBatch) error {
		return source(func(partition int32, batch *record.Batch) error {
			if err := s.add(partition, batch); err != nil {
				return err
			}
			return take(partition, batch)
		})
	}
}

func (s *spool) add(partition int32, batch *record.Batch) (err error) {
	if s.tail == nil {
		s.tail = make([]byte, 0, spoolMemory) // pages that stay unused cost nothing
	}
	const headBytes = 8
	if len(s.tail) > 0 && len(s.tail)+headBytes+len(batch.Raw) > spoolMemory {
		if s.file == nil {
			s.file, err = spill.NewFile(os.TempDir(), spill.Required)
		}
		if err == nil {
			_, err = s.file.Write(s.tail)
		}
		s.tail = s.tail[:0]
	}
	s.tail = binary.BigEndian.AppendUint32(s.tail, uint32(partition))
	s.tail = binary.BigEndian.AppendUint32(s.tail, uint32(len(batch.Raw)))
	s.tail = append(s.tail, batch.Raw...)
	return spoolError(err)
}

func (s *spool) close() { s.file.Close() }

// batches returns the batches in the order in which they were added.
func (s *spool) batches(ctx context.Context) batches {
	return func(take takeBatch) error {
		var in io.Reader = bytes.NewReader(s.tail)
		if s.file != nil {
			in = io.MultiReader(bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.file.Size()), readBytes), in)
		}
		var raw []byte
		for ctx.Err() == nil {
			var head [2]int32
			if err := binary.Read(in, binary.BigEndian, &head); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return spoolError(err)
			}
			raw = slices.Grow(raw[:0], int(head[1]))[:head[1]]
			if _, err := io.ReadFull(in, raw); err != nil {
				return spoolError(err)
			}
			batch, err := record.ParseBatch(raw)
			if err != nil {
				return spoolError(err)
			}
			if err := take(head[0], &batch); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
}

// eachRecord hands take the records in the order of their batches. A record is valid until take returns.
func (source batches) eachRecord(take func(partition int32, r record.Record) error) error {
	decoder := newUnlimitedDecoder()
	return source(func(partition int32, batch *record.Batch) error {
		records, err := decoder.Records(batch)
		for i := 0; err == nil && i < len(records); i++ {
			err = take(partition, records[i])
		}
		return err
	})
}
