package coordinator

import (
	"fmt"
	"math"
	"unicode/utf16"

	"kdir/store/internal/wire"
)

// The newest versions of values, as of Kafka 4.4.
const (
	newestCommitVersion      = 4
	newestGroupVersion       = 4
	newestTransactionVersion = 1
)

// PartitionFor returns the partition of an internal topic that holds a group id
// or a transactional id: Java's hash code without its sign, modulo the count.
func PartitionFor(id string, count int32) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(id)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % count
}

// checkVersion refuses a value whose layout is unknown.
func checkVersion(what string, value []byte, newest int16) error {
	r := wire.Reader{Rest: value}
	version := r.Int16()
	if r.Err != nil {
		return fmt.Errorf("%s: %w", what, r.Err)
	}
	if version < 0 || version > newest {
		return fmt.Errorf("%s has version %d, and kdir knows 0 to %d", what, version, newest)
	}
	return nil
}
