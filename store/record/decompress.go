package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

var errTooLarge = errors.New("over the limit")

// decompressor holds the state of each codec, made on first use.
type decompressor struct {
	limit  int64
	out    []byte
	source bytes.Reader
	gzip   *gzip.Reader
	zstd   *zstd.Decoder
}

// decompress returns bytes that are valid until the next call.
func (d *decompressor) decompress(codec Codec, p []byte) ([]byte, error) {
	d.out = d.out[:0]
	var err error
	switch codec {
	case None:
		return p, nil
	case Gzip:
		err = d.gunzip(p)
	case Snappy:
		err = d.unsnappy(p)
	case LZ4:
		err = d.unlz4(p)
	case Zstd:
		err = d.unzstd(p)
	default:
		err = errors.New("no such codec")
	}
	if err == nil && d.exceeds(0) {
		err = errTooLarge
	}
	return d.out, err
}

func (d *decompressor) exceeds(more int) bool { return int64(len(d.out))+int64(more) > d.limit }

// spare returns room for at least n bytes after the output so far.
func (d *decompressor) spare(n int) []byte {
	d.out = slices.Grow(d.out, n)
	return d.out[len(d.out):cap(d.out)]
}

func (d *decompressor) extend(n int) { d.out = d.out[:len(d.out)+n] }

func (d *decompressor) gunzip(p []byte) error {
	if d.gzip == nil {
		d.gzip = new(gzip.Reader)
	}
	d.source.Reset(p)
	if err := d.gzip.Reset(&d.source); err != nil {
		return err
	}
	for !d.exceeds(0) {
		n, err := d.gzip.Read(d.spare(32 << 10))
		d.extend(n)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return errTooLarge
}

func (d *decompressor) unsnappy(p []byte) error {
	if len(p) < len(xerialHeader) || string(p[:len(xerialMagic)]) != xerialMagic {
		return d.snappyBlock(p) // librdkafka writes one bare block
	}
	for p = p[len(xerialHeader):]; len(p) > 0; {
		block, rest, ok := legacyField(p)
		if !ok {
			return io.ErrUnexpectedEOF
		}
		if err := d.snappyBlock(block); err != nil {
			return err
		}
		p = rest
	}
	return nil
}

func (d *decompressor) snappyBlock(block []byte) error {
	const maxExpansion = 22 // the best that Snappy can do is 64 bytes from 3
	n, err := s2.DecodedLen(block)
	switch {
	case err != nil:
		return err
	case n/maxExpansion > len(block):
		return errors.New("a block claims more bytes than it can hold")
	case d.exceeds(n):
		return errTooLarge
	}
	if _, err := s2.Decode(d.spare(n), block); err != nil {
		return err
	}
	d.extend(n)
	return nil
}

// unlz4 skips the frame's checksums: the batch's CRC covers the same bytes,
// and format v0 computed the header's wrongly (KIP-57).
func (d *decompressor) unlz4(p []byte) error {
	if len(p) < len(lz4Header) || string(p[:len(lz4Magic)]) != lz4Magic {
		return errors.New("no frame header")
	}
	flags, sizeCode := p[4], p[5]>>4&7
	if flags>>6 != 1 || sizeCode < 4 {
		return errors.New("unknown frame version or block size")
	}
	at := len(lz4Header)
	if flags&lz4ContentSizeFlag != 0 {
		at += 8
	}
	for !d.exceeds(0) {
		if at+4 > len(p) {
			return io.ErrUnexpectedEOF
		}
		word := binary.LittleEndian.Uint32(p[at:])
		length := int(word &^ lz4StoredBlock)
		at += 4
		if length == 0 {
			return nil
		}
		if length > len(p)-at {
			return io.ErrUnexpectedEOF
		}
		block := p[at : at+length]
		if word&lz4StoredBlock != 0 {
			d.out = append(d.out, block...)
		} else if err := d.lz4Block(block, 1<<(8+2*sizeCode), flags&lz4IndependentFlag == 0); err != nil {
			return err
		}
		at += length
		if flags&lz4BlockChecksumFlag != 0 {
			at += 4
		}
	}
	return errTooLarge
}

func (d *decompressor) lz4Block(block []byte, maxSize int, linked bool) error {
	room := d.spare(maxSize)[:maxSize]
	var history []byte
	if linked {
		history = d.out
	}
	n, err := lz4.UncompressBlockWithDict(block, room, history)
	if err != nil {
		return err
	}
	d.extend(n)
	return nil
}

func (d *decompressor) unzstd(p []byte) (err error) {
	if d.zstd == nil {
		// The library also holds a frame's window to this bound, and Java
		// declares megabytes of window for the smallest batch.
		const usualWindow = 8 << 20
		bound := uint64(max(d.limit, usualWindow))
		d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false),
			zstd.WithDecoderMaxMemory(bound))
		if err != nil {
			return err
		}
	}
	// Spare room lets the library use its faster, overshooting copy loops.
	out, err := d.zstd.DecodeAll(p, d.spare(256 << 10)[:0])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return errTooLarge
	}
	if err == nil {
		d.out = out
	}
	return err
}
