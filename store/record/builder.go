package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
)

// Template is the header of a plain batch: no codec, no flags, no producer.
func Template(base Offset, leaderEpoch int32) Batch {
	return Batch{
		BaseOffset: base, LastOffset: base, LeaderEpoch: leaderEpoch,
		BaseTimestamp: NoTimestamp, MaxTimestamp: NoTimestamp,
		ProducerID: NoProducer, ProducerEpoch: -1, BaseSequence: -1,
	}
}

// Builder makes v2 batches. It keeps its buffers and codec state between
// batches, so each goroutine needs its own.
type Builder struct {
	head       Batch
	lastOffset Offset // of the last record added
	keepLast   bool
	plain      []byte // room for the header, then the records
	codecs     *compressor
	err        error
}

// NewBuilder returns a Builder set to Template(0, 0).
func NewBuilder() *Builder { return newBuilder(&compressor{}) }

// Sibling returns a new Builder that shares b's codec state, which is large.
// Finish on any of them ends the life of the last Raw.
func (b *Builder) Sibling() *Builder { return newBuilder(b.codecs) }

func newBuilder(codecs *compressor) *Builder {
	b := &Builder{plain: make([]byte, HeaderSize, 1024), codecs: codecs}
	b.Reset(Template(0, 0))
	return b
}

// SetLevels sets the compression levels of all later batches.
func (b *Builder) SetLevels(levels Levels) {
	if levels != b.codecs.levels {
		*b.codecs = compressor{levels: levels}
	}
}

// Reset starts a batch with the template's base offset, leader epoch, codec,
// flags and producer fields. With HasDeleteHorizon it also takes BaseTimestamp,
// and with LogAppendTime it takes MaxTimestamp.
func (b *Builder) Reset(template Batch) {
	b.head = template
	b.head.Count = 0
	b.lastOffset = template.BaseOffset - 1
	b.keepLast = false
	b.plain = b.plain[:HeaderSize]
	b.err = nil
}

// KeepLastOffset makes this batch end at the template's LastOffset even if its
// records end sooner. A compacted batch does, to keep its last sequence number.
func (b *Builder) KeepLastOffset() { b.keepLast = true }

// Add copies r into the batch. Offsets must rise; Finish reports it if not.
func (b *Builder) Add(r Record) {
	h := &b.head
	if r.Offset <= b.lastOffset || r.Offset-h.BaseOffset > math.MaxInt32 {
		b.err = fmt.Errorf("offset %d cannot follow %d in a batch that starts at %d", r.Offset, b.lastOffset, h.BaseOffset)
		return
	}
	if h.Count == 0 && !h.HasDeleteHorizon {
		h.BaseTimestamp = r.Timestamp
	}
	if !h.LogAppendTime && (h.Count == 0 || r.Timestamp > h.MaxTimestamp) {
		h.MaxTimestamp = r.Timestamp
	}
	h.Count++
	b.lastOffset = r.Offset

	timeDelta, offsetDelta := int64(r.Timestamp-h.BaseTimestamp), int64(r.Offset-h.BaseOffset)
	p := binary.AppendVarint(b.plain, int64(bodySize(&r, timeDelta, offsetDelta)))
	p = append(p, 0)
	p = binary.AppendVarint(p, timeDelta)
	p = binary.AppendVarint(p, offsetDelta)
	p = appendField(p, r.Key)
	p = appendField(p, r.Value)
	p = binary.AppendVarint(p, int64(len(r.Headers)))
	for _, header := range r.Headers {
		p = append(binary.AppendVarint(p, int64(len(header.Key))), header.Key...) // never null
		p = appendField(p, header.Value)
	}
	b.plain = p
}

// Len is the number of records added.
func (b *Builder) Len() int { return int(b.head.Count) }

// Size is the batch's size so far, before compression.
func (b *Builder) Size() int { return len(b.plain) }

// SizeWith is what Size would be after Add(r).
func (b *Builder) SizeWith(r Record) int {
	var timeDelta int64
	if b.head.Count > 0 || b.head.HasDeleteHorizon {
		timeDelta = int64(r.Timestamp - b.head.BaseTimestamp)
	}
	body := bodySize(&r, timeDelta, int64(r.Offset-b.head.BaseOffset))
	return len(b.plain) + varintSize(int64(body)) + body
}

// Finish returns the batch, whose Raw is valid until the next Reset. With no
// records it is the bare header that compaction leaves: the template's offsets,
// MaxTimestamp and producer, without codec or delete horizon.
func (b *Builder) Finish() (Batch, error) {
	if b.err != nil {
		return Batch{}, b.err
	}
	h := b.head
	if h.Count == 0 {
		h.Codec, h.HasDeleteHorizon, h.BaseTimestamp = None, false, NoTimestamp
	} else if !b.keepLast {
		h.LastOffset = b.lastOffset
	}
	if h.LastOffset < max(h.BaseOffset, b.lastOffset) || h.LastOffset-h.BaseOffset > math.MaxInt32 {
		return Batch{}, fmt.Errorf("a batch that starts at offset %d cannot end at %d", h.BaseOffset, h.LastOffset)
	}
	h.Raw = b.plain
	if h.Codec != None {
		packed, err := b.codecs.compress(h.Codec, append(b.codecs.packed[:0], b.plain[:HeaderSize]...), b.plain[HeaderSize:])
		if err != nil {
			return Batch{}, err
		}
		b.codecs.packed, h.Raw = packed, packed
	}
	if len(h.Raw) > math.MaxInt32 {
		return Batch{}, errors.New("a batch cannot exceed 2 GiB")
	}
	h.Magic, h.Size, h.Position = 2, int64(len(h.Raw)), 0
	h.writeHeader()
	return h, nil
}

// writeHeader encodes the fields at the start of Raw, and sets CRC.
func (b *Batch) writeHeader() {
	p := b.Raw
	be.PutUint64(p, uint64(b.BaseOffset))
	be.PutUint32(p[8:], uint32(b.Size-frameSize))
	be.PutUint32(p[12:], uint32(b.LeaderEpoch))
	p[magicAt] = byte(b.Magic)
	be.PutUint16(p[attributesAt:], uint16(b.Codec)|
		flagIf(b.LogAppendTime, logAppendTimeFlag)|flagIf(b.Transactional, transactionalFlag)|
		flagIf(b.Control, controlFlag)|flagIf(b.HasDeleteHorizon, deleteHorizonFlag))
	be.PutUint32(p[23:], uint32(b.LastOffset-b.BaseOffset))
	be.PutUint64(p[27:], uint64(b.BaseTimestamp))
	be.PutUint64(p[35:], uint64(b.MaxTimestamp))
	be.PutUint64(p[43:], uint64(b.ProducerID))
	be.PutUint16(p[51:], uint16(b.ProducerEpoch))
	be.PutUint32(p[53:], uint32(b.BaseSequence))
	be.PutUint32(p[57:], uint32(b.Count))
	b.CRC = crc32.Checksum(p[attributesAt:], castagnoli)
	be.PutUint32(p[crcAt:], b.CRC)
}

func flagIf(set bool, flag uint16) uint16 {
	if set {
		return flag
	}
	return 0
}

func bodySize(r *Record, timeDelta, offsetDelta int64) int {
	size := 1 + varintSize(timeDelta) + varintSize(offsetDelta) +
		fieldSize(r.Key) + fieldSize(r.Value) + varintSize(int64(len(r.Headers)))
	for _, header := range r.Headers {
		size += fieldSize(header.Key) + fieldSize(header.Value)
	}
	return size
}

func varintSize(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }

// fieldSize serves null too, as -1 and 0 both take one byte.
func fieldSize(p []byte) int { return varintSize(int64(len(p))) + len(p) }

func appendField(out, p []byte) []byte {
	if p == nil {
		return binary.AppendVarint(out, -1)
	}
	return append(binary.AppendVarint(out, int64(len(p))), p...)
}
