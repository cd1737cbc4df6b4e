package record

import (
	"fmt"
	"time"
)

// Offset numbers the records of a partition.
type Offset int64

// Position counts bytes from the start of a file.
type Position int64

// Timestamp is a time in Unix milliseconds.
type Timestamp int64

const (
	// NoTimestamp marks format v0 and records whose producer set no time.
	NoTimestamp Timestamp = -1
	// NoProducer is the producer id of a batch that is not idempotent.
	NoProducer int64 = -1
)

// Time returns t in UTC.
func (t Timestamp) Time() time.Time { return time.UnixMilli(int64(t)).UTC() }

// TimestampOf drops what is finer than a millisecond.
func TimestampOf(t time.Time) Timestamp { return Timestamp(t.UnixMilli()) }

// Record is one message. A nil Key or Value is null, which differs from empty.
type Record struct {
	Offset     Offset
	Timestamp  Timestamp
	Key, Value []byte
	Headers    []Header
}

// Header is one header of a record. Keys may repeat; a nil Value is null.
type Header struct {
	Key, Value []byte
}

// The limits that a zero Limits stands for. A broker accepts batches of about
// 1 MiB by default, and requests of 100 MiB.
const (
	DefaultBatchBytes        = 256 << 20
	DefaultDecompressedBytes = 512 << 20
)

// Limits bounds what lengths on disk can make a reader allocate.
type Limits struct {
	BatchBytes        int64 // of a batch as stored; 0 means the default
	DecompressedBytes int64 // of a batch's records once decoded; 0 means the default
}

func (l Limits) orDefaults() Limits {
	if l.BatchBytes <= 0 {
		l.BatchBytes = DefaultBatchBytes
	}
	if l.DecompressedBytes <= 0 {
		l.DecompressedBytes = DefaultDecompressedBytes
	}
	return l
}

// Damage is the way in which bytes fail to be a batch.
type Damage int

// The kinds of damage.
const (
	Truncated  Damage = iota // the batch runs past the end
	Zeros                    // the header is zero-filled, as after a crash or preallocation
	BadHeader                // unknown magic or an impossible length
	BadCRC                   // the bytes do not match their checksum
	BadRecords               // the records cannot be decompressed or parsed
	OverLimit                // larger than Limits allow; the batch may be sound
)

func (d Damage) String() string {
	switch d {
	case Truncated:
		return "truncated batch"
	case Zeros:
		return "zero-filled bytes"
	case BadHeader:
		return "bad batch header"
	case BadCRC:
		return "bad CRC"
	case BadRecords:
		return "bad records"
	case OverLimit:
		return "batch over the limit"
	}
	return fmt.Sprintf("damage %d", int(d))
}

// CorruptError reports bad bytes. It never stands for a failed read.
type CorruptError struct {
	Position Position // where the batch starts
	Damage   Damage
	Detail   string
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s at position %d: %s", e.Damage, e.Position, e.Detail)
}

func corrupt(at Position, damage Damage, format string, args ...any) error {
	return &CorruptError{Position: at, Damage: damage, Detail: fmt.Sprintf(format, args...)}
}
