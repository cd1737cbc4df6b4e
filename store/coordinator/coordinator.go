package coordinator

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kbin"
)

var errShort = errors.New("a field runs past the end of the record")

// PartitionFor returns the partition of an internal topic that holds a group id
// or a transactional id: Java's hash code without its sign, modulo the count.
func PartitionFor(id string, partitions int32) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(id)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % partitions
}

// checkVersion refuses a value whose layout is unknown.
func checkVersion(what string, value []byte, newest int16) error {
	r := kbin.Reader{Src: value}
	version := r.Int16()
	if !r.Ok() {
		return fmt.Errorf("%s: %w", what, errShort)
	}
	if version < 0 || version > newest {
		return fmt.Errorf("%s has version %d, and kdir knows 0 to %d", what, version, newest)
	}
	return nil
}
