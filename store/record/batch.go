package record

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// HeaderSize is the length of a v2 header, and the most that ParseHeader reads.
const HeaderSize = 61

const (
	frameSize    = 12 // the offset and length that open every format
	magicAt      = 16
	crcAt        = 17
	attributesAt = 21
	minV0Size    = 26
	minV1Size    = 34

	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Batch is a batch's header, where it lies and, if they were read, its bytes.
type Batch struct {
	// The header of a legacy compressed wrapper knows only the last offset:
	// there BaseOffset equals LastOffset and Count is -1.
	BaseOffset, LastOffset Offset // inclusive; compaction leaves gaps between them
	Size                   int64  // bytes on disk, header included
	LeaderEpoch            int32  // -1 in the legacy formats
	Magic                  int8
	CRC                    uint32 // as stored
	Codec                  Codec

	LogAppendTime    bool // every record takes MaxTimestamp
	Transactional    bool
	Control          bool
	HasDeleteHorizon bool // BaseTimestamp is when tombstones and markers may go

	BaseTimestamp, MaxTimestamp Timestamp
	ProducerID                  int64
	ProducerEpoch               int16
	BaseSequence, Count         int32

	Position Position
	// Raw is the whole batch. A headers-only scan leaves it nil, except for
	// control batches.
	Raw []byte
}

// ParseHeader parses the header that b starts with. It needs HeaderSize bytes,
// or fewer for a legacy batch, and checks only the magic and the least size.
func ParseHeader(b []byte) (Batch, error) {
	var batch Batch
	err := batch.parseHeader(b, 0)
	return batch, err
}

// ParseBatch parses the batch that b starts with. Raw shares b's memory.
func ParseBatch(b []byte) (Batch, error) { return ParseBatchAt(b, 0) }

// ParseBatchAt is ParseBatch for bytes that were read from a known position.
func ParseBatchAt(b []byte, at Position) (Batch, error) {
	var batch Batch
	if err := batch.parseHeader(b, at); err != nil {
		return Batch{}, err
	}
	if batch.Size > int64(len(b)) {
		return Batch{}, batch.truncatedTo(int64(len(b)))
	}
	batch.Raw = b[:batch.Size:batch.Size]
	return batch, nil
}

func (b *Batch) truncatedTo(left int64) error {
	return corrupt(b.Position, Truncated, "it needs %d bytes and %d are left", b.Size, left)
}

func (b *Batch) parseHeader(p []byte, at Position) error {
	if len(p) > 0 && allZero(p[:min(len(p), magicAt+1)]) {
		return corrupt(at, Zeros, "there are zeros where a batch should start")
	}
	if len(p) <= magicAt {
		return corrupt(at, Truncated, "%d bytes are too few for a header", len(p))
	}
	magic := int8(p[magicAt])
	size := frameSize + int64(int32(be.Uint32(p[8:])))
	if magic < 0 || magic > 2 {
		return corrupt(at, BadHeader, "magic %d is not a Kafka format (0, 1 or 2)", magic)
	}
	least := [...]int64{minV0Size, minV1Size, HeaderSize}[magic]
	if size < least {
		return corrupt(at, BadHeader, "a size of %d is below the %d bytes of the smallest v%d batch", size, least, magic)
	}
	if int64(len(p)) < least {
		return corrupt(at, Truncated, "it needs %d bytes and %d are left", size, len(p))
	}
	*b = Batch{BaseOffset: Offset(be.Uint64(p)), Size: size, Magic: magic, Position: at}
	if magic < 2 {
		b.parseLegacyFields(p)
	} else {
		b.parseFields(p)
	}
	return nil
}

func (b *Batch) parseFields(p []byte) {
	attributes := p[attributesAt+1]
	b.LeaderEpoch = int32(be.Uint32(p[12:]))
	b.CRC = be.Uint32(p[crcAt:])
	b.Codec = Codec(attributes & codecMask)
	b.LogAppendTime = attributes&logAppendTimeFlag != 0
	b.Transactional = attributes&transactionalFlag != 0
	b.Control = attributes&controlFlag != 0
	b.HasDeleteHorizon = attributes&deleteHorizonFlag != 0
	b.LastOffset = b.BaseOffset + Offset(int32(be.Uint32(p[23:])))
	b.BaseTimestamp = Timestamp(be.Uint64(p[27:]))
	b.MaxTimestamp = Timestamp(be.Uint64(p[35:]))
	b.ProducerID = int64(be.Uint64(p[43:]))
	b.ProducerEpoch = int16(be.Uint16(p[51:]))
	b.BaseSequence = int32(be.Uint32(p[53:]))
	b.Count = int32(be.Uint32(p[57:]))
}

func (b *Batch) parseLegacyFields(p []byte) {
	attributes := p[magicAt+1]
	b.LastOffset = b.BaseOffset
	b.CRC = be.Uint32(p[frameSize:])
	b.Codec = Codec(attributes & codecMask)
	b.LeaderEpoch, b.ProducerID, b.ProducerEpoch, b.BaseSequence = -1, NoProducer, -1, -1
	b.MaxTimestamp = NoTimestamp
	if b.Magic == 1 {
		b.LogAppendTime = attributes&logAppendTimeFlag != 0
		b.MaxTimestamp = Timestamp(be.Uint64(p[18:]))
	}
	b.BaseTimestamp = b.MaxTimestamp
	b.Count = 1
	if b.Codec != None {
		b.Count = -1
	}
}

func allZero(p []byte) bool {
	for _, c := range p {
		if c != 0 {
			return false
		}
	}
	return true
}

// End is the position just past the batch.
func (b *Batch) End() Position { return b.Position + Position(b.Size) }

// CheckCRC compares Raw with the stored checksum.
func (b *Batch) CheckCRC() error {
	if int64(len(b.Raw)) != b.Size {
		return errNoBytes
	}
	from, table := b.crcSpan()
	return b.compareCRC(crc32.Checksum(b.Raw[from:], table))
}

// crcSpan gives the first byte that the checksum covers, and its polynomial.
func (b *Batch) crcSpan() (int64, *crc32.Table) {
	if b.Magic < 2 {
		return magicAt, crc32.IEEETable
	}
	return attributesAt, castagnoli
}

func (b *Batch) compareCRC(computed uint32) error {
	if computed == b.CRC {
		return nil
	}
	return corrupt(b.Position, BadCRC, "the batch at offset %d has the CRC %d, but its bytes give %d", b.BaseOffset, b.CRC,
		computed)
}

// LastSequence is the producer's sequence number at LastOffset, or -1.
func (b *Batch) LastSequence() int32 { return b.SequenceAt(b.LastOffset) }

// SequenceAt is the producer's sequence number of the record at offset, or -1.
// Sequences wrap from the largest int32 to 0.
func (b *Batch) SequenceAt(offset Offset) int32 {
	if b.BaseSequence < 0 {
		return -1
	}
	return int32((int64(b.BaseSequence) + int64(offset-b.BaseOffset)) & math.MaxInt32)
}

// Place moves a v2 batch to another base offset and leader epoch, in Raw too.
// The CRC covers neither.
func (b *Batch) Place(base Offset, leaderEpoch int32) {
	b.BaseOffset, b.LastOffset, b.LeaderEpoch = base, base+b.LastOffset-b.BaseOffset, leaderEpoch
	be.PutUint64(b.Raw, uint64(base))
	be.PutUint32(b.Raw[12:], uint32(leaderEpoch))
}
