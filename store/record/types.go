package record

import (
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
