package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"kdir/store/record"
)

// An erase notes the offsets that it takes from a log in the partition's directory, so that no repair or restore
// copies those records back. The broker leaves the file alone, as it does any name that is not Kafka's.
//
//	erasedHeader
//	for each range, three signed varints: its leader epoch, its distance from the end of the range before, its length
//	the CRC-32 (IEEE) of all that, big-endian
const (
	erasedName     = "kdir-erased-offsets"
	erasedHeader   = "kdir erased offsets 1\n"
	maxErasedBytes = 256 << 20
)

// ErasedOffsets collects offsets in about three bytes for each range.
type ErasedOffsets struct {
	encoded []byte
	// end is that of the last encoded range, and open is the range after it.
	end  record.Offset
	open record.ErasedRange
}

// Add notes the records of a leader epoch from one offset up to, but excluding, another.
func (o *ErasedOffsets) Add(epoch int32, first, end record.Offset) {
	if o.open.Epoch != epoch || o.open.End != first {
		o.flush()
		o.open.Epoch, o.open.First = epoch, first
	}
	o.open.End = end
}

func (o *ErasedOffsets) flush() {
	if r := o.open; r.End > r.First {
		for _, number := range []int64{int64(r.Epoch), int64(r.First - o.end), int64(r.End - r.First)} {
			o.encoded = binary.AppendVarint(o.encoded, number)
		}
		o.end, o.open = r.End, record.ErasedRange{}
	}
}

var errBadErased = errors.New("it is damaged, or from a later kdir")

func decodeErased(encoded []byte, visit func(epoch int32, first, end record.Offset)) error {
	for end := record.Offset(0); len(encoded) > 0; {
		var numbers [3]int64
		for i := range numbers {
			var size int
			if numbers[i], size = binary.Varint(encoded); size <= 0 {
				return errBadErased
			}
			encoded = encoded[size:]
		}
		first := end + record.Offset(numbers[1])
		if end = first + record.Offset(numbers[2]); first < 0 || end <= first {
			return errBadErased
		}
		visit(int32(numbers[0]), first, end)
	}
	return nil
}

func (l *Log) readErased(visit func(epoch int32, first, end record.Offset)) error {
	content, err := l.readFile(l.join(erasedName), maxErasedBytes)
	if isMissing(err) {
		return nil
	} else if err != nil {
		return err
	}
	if err := parseErased(content, visit); err != nil {
		return fmt.Errorf("%s lists the erased offsets, but %w; remove it once every replica is erased", l.join(erasedName), err)
	}
	return nil
}

func parseErased(content []byte, visit func(epoch int32, first, end record.Offset)) error {
	body := content[:max(len(content)-crc32.Size, 0)]
	encoded, known := bytes.CutPrefix(body, []byte(erasedHeader))
	if !known || binary.BigEndian.Uint32(content[len(body):]) != crc32.ChecksumIEEE(body) {
		return errBadErased
	}
	return decodeErased(encoded, visit)
}

func (o *ErasedOffsets) file() []byte {
	o.flush()
	return withChecksum(append([]byte(erasedHeader), o.encoded...))
}

func withChecksum(body []byte) []byte {
	return binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
}

// Erased returns the records that were erased from this copy of the log.
func (l *Log) Erased() (ranges record.ErasedRanges, _ error) {
	err := l.readErased(func(epoch int32, first, end record.Offset) {
		ranges = append(ranges, record.ErasedAtAnyTime(epoch, first, end))
	})
	return ranges.Ordered(), err
}

// LastErased returns when records were last erased from this copy of the log, or the zero time.
func (l *Log) LastErased() time.Time {
	info, _ := l.fs.Stat(l.join(erasedName))
	return info.ModTime
}

// NoteErased adds to the log's erased offsets, before those records go.
func (e *Editor) NoteErased(lists []*ErasedOffsets) error {
	if len(lists) == 0 {
		return nil
	}
	l := e.log
	var all ErasedOffsets
	// A damaged list must not keep a secret on disk.
	if err := l.readErased(all.Add); err != nil && !errors.Is(err, errBadErased) {
		return err
	}
	for _, list := range lists {
		list.flush()
		_ = decodeErased(list.encoded, all.Add) // Add has just encoded it
	}
	return l.putErased(&all)
}

func (l *Log) putErased(list *ErasedOffsets) error {
	return l.putDurably(l.join(erasedName), l.fileModel(), list.file())
}

// forgetErased takes an epoch's offsets from start on out of the list. After a truncation new records can get them, and a
// repair or a restore would leave those out. It returns the list as it was, or nil if that stays.
func (l *Log) forgetErased(epoch int32, start record.Offset) (*ErasedOffsets, error) {
	var old, kept ErasedOffsets
	reused := false
	err := l.readErased(func(erasedIn int32, first, end record.Offset) {
		if old.Add(erasedIn, first, end); erasedIn == epoch && end > start {
			end, reused = start, true
		}
		if first < end {
			kept.Add(erasedIn, first, end)
		}
	})
	switch {
	case errors.Is(err, errBadErased): // nothing goes by a damaged list
		return nil, nil
	case err != nil || !reused:
		return nil, err
	}
	return &old, l.putErased(&kept)
}
