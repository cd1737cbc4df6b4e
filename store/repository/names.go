package repository

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path"
	"strconv"
	"strings"
)

const (
	version = 2

	formatPrefix = "kdir-repository-"
	// FormatName is the file by which a directory is known as a repository.
	FormatName = formatPrefix + "2"

	snapshotsDir = "snapshots"
	indexDir     = "index"
	dataDir      = "data"
	runsDir      = "runs"
	erasedDir    = "erased"

	zippedSuffix    = ".json.gz"
	copySuffix      = ".copy"
	temporarySuffix = ".tmp"

	trailerBytes = 4
)

// An id names a run or a snapshot: a number that is one above the newest snapshot's, and the run's random tag.
// Numbers, and not the hosts' clocks, put snapshots in order.
type id struct {
	number int64
	tag    string
}

const tagLength = 8

func (i id) String() string { return fmt.Sprintf("%06d-%s", i.number, i.tag) }

func (i id) compare(other id) int {
	return cmp.Or(cmp.Compare(i.number, other.number), cmp.Compare(i.tag, other.tag))
}

// parseName splits the name of one of the repository's files. Any other file is left alone.
func parseName(name string) (_ id, rest string, ok bool) {
	head, rest, _ := strings.Cut(path.Base(name), ".")
	digits, tag, _ := strings.Cut(head, "-")
	number, err := strconv.ParseUint(digits, 10, 62)
	return id{int64(number), tag}, rest, err == nil && len(digits) >= 6 && len(tag) == tagLength
}

// zippedName names a snapshot, or a list of erased offsets.
func zippedName(dir string, i id, content []byte) string {
	return fmt.Sprintf("%s/%s.%08x%s", dir, i, crc32.ChecksumIEEE(content), zippedSuffix)
}

// fileSum covers the name too, so that no file can be mistaken for another.
func fileSum(name string, content []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(strings.TrimSuffix(name, copySuffix))), crc32.IEEETable, content)
}

func withTrailer(name string, content []byte) []byte {
	return binary.BigEndian.AppendUint32(content, fileSum(name, content))
}
