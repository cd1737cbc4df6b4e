package record

import (
	"fmt"
	"strings"
)

// Codec is the compression of a batch's records.
type Codec int8

// The codecs, by their numbers on disk.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = [...]string{"none", "gzip", "snappy", "lz4", "zstd"}

func (c Codec) String() string {
	if c < 0 || int(c) >= len(codecNames) {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return codecNames[c]
}

// ParseCodec accepts the producer's names, and a topic's "uncompressed".
func ParseCodec(name string) (Codec, error) {
	plain := strings.ToLower(strings.TrimSpace(name))
	if plain == "uncompressed" {
		return None, nil
	}
	for c, known := range codecNames {
		if plain == known {
			return Codec(c), nil
		}
	}
	return None, fmt.Errorf("unknown codec %q: use one of %s", name, strings.Join(codecNames[:], ", "))
}

// Snappy streams are framed as the xerial library does it: this magic, two
// version numbers, then blocks after i32 lengths.
const (
	xerialMagic     = "\x82SNAPPY\x00"
	xerialHeader    = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialBlockSize = 32 << 10
)

// LZ4 streams are frames. The header written here says: independent blocks of
// 64 KiB, no checksums but the header's own. Integers are little-endian.
const (
	lz4Magic       = "\x04\x22\x4d\x18"
	lz4Header      = lz4Magic + "\x60\x40\x82"
	lz4BlockSize   = 64 << 10
	lz4StoredBlock = 1 << 31 // in a block's length: not compressed

	// Format v0 wrongly sums the magic too (KIP-57), and its readers expect that.
	lz4V0HeaderChecksum = 0x1a

	lz4IndependentFlag   = 0x20
	lz4BlockChecksumFlag = 0x10
	lz4ContentSizeFlag   = 0x08
)
