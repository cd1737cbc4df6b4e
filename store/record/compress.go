package record

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Levels holds a topic's compression.*.level settings, on Kafka's scales.
// Zero stands for each codec's default.
type Levels struct {
	Gzip, LZ4, Zstd int
}

// compressor holds the state of each codec, made on first use.
type compressor struct {
	levels Levels
	packed []byte // the last batch
	sink   bytes.Buffer
	gzip   *gzip.Writer
	lz4    lz4BlockCompressor
	zstd   *zstd.Encoder
}

type lz4BlockCompressor interface {
	CompressBlock(src, dst []byte) (int, error)
}

// compress appends the compressed form of p to out.
func (c *compressor) compress(codec Codec, out, p []byte) ([]byte, error) {
	switch codec {
	case Gzip:
		return c.appendGzip(out, p)
	case Snappy:
		return appendSnappy(out, p), nil
	case LZ4:
		return c.appendLZ4(out, p)
	case Zstd:
		return c.appendZstd(out, p)
	default:
		return nil, fmt.Errorf("cannot compress with %s", codec)
	}
}

func (c *compressor) appendGzip(out, p []byte) (_ []byte, err error) {
	if c.gzip == nil {
		level := c.levels.Gzip
		if level == 0 {
			level = gzip.DefaultCompression
		}
		if c.gzip, err = gzip.NewWriterLevel(&c.sink, level); err != nil {
			return nil, err
		}
	}
	c.sink.Reset()
	c.gzip.Reset(&c.sink)
	if _, err := c.gzip.Write(p); err != nil {
		return nil, err
	}
	if err := c.gzip.Close(); err != nil {
		return nil, err
	}
	return append(out, c.sink.Bytes()...), nil
}

func appendSnappy(out, p []byte) []byte {
	out = append(out, xerialHeader...)
	for block := range slices.Chunk(p, xerialBlockSize) {
		out = slices.Grow(out, 4+s2.MaxEncodedLen(len(block)))
		n := len(s2.EncodeSnappy(out[len(out)+4:cap(out)], block))
		out = be.AppendUint32(out, uint32(n))
		out = out[:len(out)+n]
	}
	return out
}

func (c *compressor) appendLZ4(out, p []byte) ([]byte, error) {
	if c.lz4 == nil {
		c.lz4 = newLZ4Compressor(c.levels.LZ4)
	}
	out = append(out, lz4Header...)
	for block := range slices.Chunk(p, lz4BlockSize) {
		out = slices.Grow(out, 4+lz4.CompressBlockBound(len(block)))
		n, err := c.lz4.CompressBlock(block, out[len(out)+4:cap(out)])
		if err != nil {
			return nil, err
		}
		if n == 0 || n >= len(block) {
			out = binary.LittleEndian.AppendUint32(out, uint32(len(block))|lz4StoredBlock)
			out = append(out, block...)
			continue
		}
		out = binary.LittleEndian.AppendUint32(out, uint32(n))
		out = out[:len(out)+n]
	}
	return append(out, 0, 0, 0, 0), nil
}

// newLZ4Compressor follows Kafka, where the default level of 9 selects the
// fast compressor and every other level the thorough one.
func newLZ4Compressor(level int) lz4BlockCompressor {
	if level <= 0 || level == 9 {
		return new(lz4.Compressor)
	}
	return &lz4.CompressorHC{Level: lz4.CompressionLevel(1) << (min(level, 17) - 1)}
}

func (c *compressor) appendZstd(out, p []byte) (_ []byte, err error) {
	if c.zstd == nil {
		level := zstd.SpeedDefault
		if c.levels.Zstd != 0 {
			level = zstd.EncoderLevelFromZstd(c.levels.Zstd)
		}
		c.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
		if err != nil {
			return nil, err
		}
	}
	return c.zstd.EncodeAll(p, out), nil
}
