package record

import (
	"hash/crc32"
	"math"
)

// LegacyCRC returns the checksum that record i of the legacy batch just decoded
// carries for itself, and whether it is right. Records of v2 have none.
func (d *Decoder) LegacyCRC(i int) (crc uint32, valid bool) {
	message, err := ParseBatch(d.legacy[i])
	return message.CRC, err == nil && message.CheckCRC() == nil
}

func (d *Decoder) decodeLegacy(b *Batch) error {
	d.legacy = d.legacy[:0]
	outer, ok := parseMessage(b)
	if !ok {
		return b.malformedRecord(0)
	}
	if b.Codec == None {
		d.records, d.legacy = append(d.records, outer), append(d.legacy, b.Raw)
		return nil
	}
	p, err := d.decompress(b, outer.Value)
	if err != nil {
		return err
	}
	for len(p) > 0 {
		inner, err := ParseBatch(p)
		if err != nil || inner.Magic > 1 || inner.Codec != None {
			return b.malformedRecord(len(d.records))
		}
		r, ok := parseMessage(&inner)
		if !ok {
			return b.malformedRecord(len(d.records))
		}
		if b.LogAppendTime {
			r.Timestamp = b.MaxTimestamp
		}
		if int64(len(d.records))*recordCost > d.limit {
			return d.overLimit(b)
		}
		d.records, d.legacy = append(d.records, r), append(d.legacy, inner.Raw)
		p = p[inner.Size:]
	}
	if len(d.records) == 0 {
		return corrupt(b.Position, BadRecords, "the compressed message at offset %d holds no messages", b.BaseOffset)
	}
	return d.resolveInnerOffsets(b)
}

// resolveInnerOffsets makes v1's relative offsets absolute. Some old clients
// left the wrapper's offset at 0, and Kafka then takes them as they are.
func (d *Decoder) resolveInnerOffsets(b *Batch) error {
	if b.Magic == 0 || b.LastOffset == 0 {
		return nil
	}
	shift := b.LastOffset - d.records[len(d.records)-1].Offset
	if shift < 0 {
		return corrupt(b.Position, BadRecords, "the compressed message at offset %d holds later offsets than its own",
			b.LastOffset)
	}
	for i := range d.records {
		d.records[i].Offset += shift
	}
	return nil
}

func parseMessage(b *Batch) (Record, bool) {
	keyAt := magicAt + 2
	if b.Magic == 1 {
		keyAt += 8
	}
	key, rest, keyOK := legacyField(b.Raw[keyAt:])
	value, _, valueOK := legacyField(rest)
	return Record{Offset: b.LastOffset, Timestamp: b.MaxTimestamp, Key: key, Value: value}, keyOK && valueOK
}

func legacyField(p []byte) (value, rest []byte, ok bool) {
	if len(p) < 4 {
		return nil, nil, false
	}
	length, p := int(int32(be.Uint32(p))), p[4:]
	if length < 0 {
		return nil, p, true
	}
	if length > len(p) {
		return nil, nil, false
	}
	return p[:length:length], p[length:], true
}

// Rewrap returns the compressed legacy batch that d has just decoded, with only
// the records at the given indexes, which must rise. It stays in its format, as
// the broker that wrote it may know no newer one. The bytes are valid until the
// Builder is next used.
func (b *Builder) Rewrap(wrapper *Batch, d *Decoder, keep []int) ([]byte, error) {
	b.Reset(*wrapper)
	newest := NoTimestamp
	for _, i := range keep {
		b.plain = append(b.plain, d.legacy[i]...)
		newest = max(newest, d.records[i].Timestamp)
	}
	// Inner offsets stay right: those of v1 count back from the wrapper's.
	p := be.AppendUint64(b.codecs.packed[:0], uint64(d.records[keep[len(keep)-1]].Offset))
	p = append(p, wrapper.Raw[8:magicAt+2]...)
	if wrapper.Magic == 1 {
		p = be.AppendUint64(p, uint64(newest))
	}
	const nullKey = math.MaxUint32
	p = be.AppendUint32(be.AppendUint32(p, nullKey), 0)
	valueAt := len(p)
	p, err := b.codecs.compress(wrapper.Codec, p, b.plain[HeaderSize:])
	if err != nil {
		return nil, err
	}
	if wrapper.Magic == 0 && wrapper.Codec == LZ4 {
		p[valueAt+len(lz4Header)-1] = lz4V0HeaderChecksum
	}
	be.PutUint32(p[valueAt-4:], uint32(len(p)-valueAt))
	be.PutUint32(p[8:], uint32(len(p)-frameSize))
	be.PutUint32(p[frameSize:], crc32.ChecksumIEEE(p[magicAt:]))
	b.codecs.packed = p
	return p, nil
}
