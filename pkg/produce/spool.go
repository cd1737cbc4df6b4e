package produce

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"kdir/internal/scratch"
	"kdir/store/record"
)

// spool holds checked batches in a file without a name, each after its partition and its size.
type spool struct {
	*scratch.File
	out *bufio.Writer
}

func newSpool() (*spool, error) {
	file, err := scratch.New(os.TempDir(), scratch.Required)
	if err != nil {
		return nil, spoolError(err)
	}
	return &spool{file, bufio.NewWriterSize(file, readBytes)}, nil
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the records wait on disk until all are checked: %w", err)
}

func (s *spool) add(partition int32, batch *record.Batch) error {
	if err := binary.Write(s.out, binary.BigEndian, [2]int32{partition, int32(batch.Size)}); err != nil {
		return spoolError(err)
	}
	_, err := s.out.Write(batch.Raw)
	return spoolError(err)
}

// each hands take the records in the order of their batches. A record is valid until take returns.
func (s *spool) each(take func(partition int32, r record.Record) error) error {
	if err := s.out.Flush(); err != nil {
		return spoolError(err)
	}
	in := bufio.NewReaderSize(io.NewSectionReader(s, 0, math.MaxInt64), readBytes)
	decoder := record.NewDecoder(record.Limits{BatchBytes: math.MaxInt32, DecompressedBytes: math.MaxInt32})
	var raw []byte
	for {
		var head [2]int32
		if err := binary.Read(in, binary.BigEndian, &head); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return spoolError(err)
		}
		raw = slices.Grow(raw[:0], int(head[1]))[:head[1]]
		records, err := readBatch(in, raw, decoder)
		if err != nil {
			return spoolError(err)
		}
		for _, r := range records {
			if err := take(head[0], r); err != nil {
				return err
			}
		}
	}
}

func readBatch(in io.Reader, raw []byte, decoder *record.Decoder) ([]record.Record, error) {
	if _, err := io.ReadFull(in, raw); err != nil {
		return nil, err
	}
	batch, err := record.ParseBatch(raw)
	if err != nil {
		return nil, err
	}
	return decoder.Records(&batch)
}
