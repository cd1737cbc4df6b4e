package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// errNoBytes is a caller's mistake, not damage.
var errNoBytes = errors.New("the batch was scanned without its bytes")

// What a decoded record and header take in memory. They count against the
// limit, as 7 bytes on disk are enough to ask for one.
const (
	recordCost = 88
	headerCost = 48
)

// Decoder turns batches into records. It keeps its buffers and codec state
// between calls, so each goroutine needs its own.
type Decoder struct {
	// SkipHeaders checks the headers and leaves them out. Each takes 48 bytes of memory, and as few as 2 on disk.
	SkipHeaders bool

	limit   int64
	codecs  decompressor
	records []Record
	headers []Header
	legacy  [][]byte // the message behind each record of a legacy batch
}

// NewDecoder returns a Decoder that refuses batches beyond limits.
func NewDecoder(limits Limits) *Decoder {
	limit := limits.orDefaults().DecompressedBytes
	return &Decoder{limit: limit, codecs: decompressor{limit: limit}}
}

// Records decodes b without checking its CRC. The result is valid until the
// next call, and only while b.Raw is.
func (d *Decoder) Records(b *Batch) ([]Record, error) {
	if int64(len(b.Raw)) != b.Size {
		return nil, errNoBytes
	}
	d.records, d.headers = d.records[:0], d.headers[:0]
	var err error
	if b.Magic < 2 {
		err = d.decodeLegacy(b)
	} else {
		err = d.decodeV2(b)
	}
	if err != nil {
		return nil, err
	}
	return d.records, nil
}

func (d *Decoder) decodeV2(b *Batch) error {
	if b.Count == 0 {
		return nil
	}
	p, err := d.decompress(b, b.Raw[HeaderSize:])
	if err != nil {
		return err
	}
	const minRecordSize = 7
	count := int(b.Count)
	if count < 0 || count > len(p)/minRecordSize {
		return corrupt(b.Position, BadRecords, "the batch at offset %d claims %d records in %d bytes", b.BaseOffset, count,
			len(p))
	}
	if int64(count)*recordCost > d.limit {
		return d.overLimit(b)
	}
	if cap(d.records) < count {
		d.records = make([]Record, count, count+count/4)
	}
	d.records = d.records[:count]
	for i := range d.records {
		r := &d.records[i]
		headers, rest, ok := parseRecord(p, b, r)
		if !ok {
			return b.malformedRecord(i)
		}
		if len(headers) != 1 || headers[0] != 0 {
			if err := d.decodeHeaders(b, i, headers); err != nil {
				return err
			}
		}
		p = rest
	}
	if len(p) > 0 {
		return corrupt(b.Position, BadRecords, "the batch at offset %d has %d bytes after its last record", b.BaseOffset, len(p))
	}
	return nil
}

func (d *Decoder) decompress(b *Batch, p []byte) ([]byte, error) {
	out, err := d.codecs.decompress(b.Codec, p)
	switch {
	case errors.Is(err, errTooLarge):
		return nil, d.overLimit(b)
	case err != nil:
		return nil, corrupt(b.Position, BadRecords, "the batch at offset %d does not decompress as %s: %v", b.BaseOffset,
			b.Codec, err)
	}
	return out, nil
}

func (d *Decoder) overLimit(b *Batch) error {
	return &CorruptError{Position: b.Position, Damage: OverLimit, Decompressed: true,
		Detail: fmt.Sprintf("the batch at offset %d decodes to more than %d bytes", b.BaseOffset, d.limit)}
}

func (b *Batch) malformedRecord(index int) error {
	return corrupt(b.Position, BadRecords, "record %d of the batch at offset %d is malformed", index, b.BaseOffset)
}

// parseRecord fills r from the record that p starts with. It returns the
// record's header section unparsed, and the bytes after the record.
func parseRecord(p []byte, b *Batch, r *Record) (headers, rest []byte, ok bool) {
	length, at := varint(p, 0)
	if length < 1 || length > int64(len(p)-at) {
		return nil, nil, false
	}
	end := at + int(length)
	p, rest = p[:end], p[end:]
	timeDelta, at := varint(p, at+1) // the attributes byte is unused
	offsetDelta, at := varint(p, at)
	r.Key, at = field(p, at)
	r.Value, at = field(p, at)
	if at >= end {
		return nil, nil, false
	}
	r.Offset = b.BaseOffset + Offset(offsetDelta)
	r.Timestamp = b.BaseTimestamp + Timestamp(timeDelta)
	if b.LogAppendTime {
		r.Timestamp = b.MaxTimestamp
	}
	r.Headers = nil
	return p[at:], rest, true
}

func (d *Decoder) decodeHeaders(b *Batch, index int, p []byte) error {
	count, at := varint(p, 0)
	if count < 0 || count > int64(len(p)) {
		return b.malformedRecord(index)
	}
	first := len(d.headers)
	if (int64(first)+count)*headerCost > d.limit {
		return d.overLimit(b)
	}
	if !d.SkipHeaders {
		d.headers = slices.Grow(d.headers, int(count))
	}
	for range count {
		var h Header
		h.Key, at = field(p, at)
		h.Value, at = field(p, at)
		if h.Key == nil {
			return b.malformedRecord(index)
		}
		if !d.SkipHeaders {
			d.headers = append(d.headers, h)
		}
	}
	if at != len(p) {
		return b.malformedRecord(index)
	}
	d.records[index].Headers = d.headers[first:len(d.headers):len(d.headers)]
	return nil
}

// varint reads the zigzag number at p[at] and returns the index after it. A
// failure gives an index past len(p), which every later read passes on, so
// callers check once at the end.
func varint(p []byte, at int) (int64, int) {
	if at+1 < len(p) {
		u := uint64(p[at])
		if u < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at + 1
		}
		if next := uint64(p[at+1]); next < 0x80 {
			u = u&0x7f | next<<7
			return int64(u>>1) ^ -int64(u&1), at + 2
		}
	}
	if at < len(p) {
		if v, n := binary.Varint(p[at:]); n > 0 {
			return v, at + n
		}
	}
	return 0, len(p) + 1
}

// field reads a length and that many bytes, failing as varint does.
func field(p []byte, at int) ([]byte, int) {
	length, at := varint(p, at)
	if length < 0 {
		return nil, at
	}
	if length > int64(len(p)-at) {
		return nil, len(p) + 1
	}
	end := at + int(length)
	return p[at:end:end], end
}
