// Package manifest reads the file that describes a backup of version 1. Package repository has today's format.
//
// The file is one JSON object:
//
//	{"version":1,"sha256":"<of the bytes of the next value>","backup":<a Manifest>}
//
// Fields may be added within a version. The files that it lists lie beside it,
// in Kafka's own layout. Their checksum is the CRC-32 of IEEE, which is
// independent of the CRC-32C in each batch.
package manifest

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"kdir/store/kraft"
	"kdir/store/record"
)

// Name is the manifest's name in a backup directory.
const Name = "kdir-backup.json"

const (
	version = 1
	// maxPartitions is far above real use.
	maxPartitions = 1 << 20
)

// Manifest lists what a backup holds.
type Manifest struct {
	// Generation counts the runs that have written to the directory.
	Generation int64   `json:"generation"`
	Topics     []Topic `json:"topics"` // by name
}

// Topic is what was known of a topic when it was last copied.
type Topic struct {
	Name string           `json:"name"`
	ID   kraft.UUID       `json:"id"` // zero if it had none
	Time record.Timestamp `json:"timestamp"`
	// PartitionCount and ReplicationFactor are 0 if they were unknown.
	PartitionCount    int32 `json:"partition_count"`
	ReplicationFactor int32 `json:"replication_factor"`
	// Configs are the topic's own. They are nil if they were unknown.
	Configs map[string]string `json:"configs"`
	// Limits are the settings in force that remove records, inherited ones too, as far as they were known.
	Limits  map[string]string `json:"limits"`
	Commits []Commit          `json:"commits"`
	// CommitsComplete is false if some groups could not be read.
	CommitsComplete bool        `json:"commits_complete"`
	Partitions      []Partition `json:"partitions"` // by number
}

// Commit is a group's position on one partition.
type Commit struct {
	Group     string        `json:"group"`
	Partition int32         `json:"partition"`
	Offset    record.Offset `json:"offset"`
	Metadata  string        `json:"metadata,omitempty"`
}

// Partition is the copy of one log, from Start up to, but excluding, End.
type Partition struct {
	Number int32         `json:"partition"`
	Start  record.Offset `json:"log_start_offset"`
	End    record.Offset `json:"log_end_offset"`
	// Time is as of when the copy holds the log, or 0 if that is unknown.
	Time record.Timestamp `json:"timestamp,omitempty"`
	// RemoteOffsets is how many offsets before Start were only in remote storage.
	RemoteOffsets int64 `json:"remote_offsets,omitempty"`
	// Committed lists the producers whose transaction is open at End, and was committed after it.
	Committed []int64   `json:"committed_after_end,omitempty"`
	Segments  []Segment `json:"segments"` // oldest first
	// Files are those that belong to no segment.
	Files []File `json:"files"`
}

// Segment is a log file with its indexes.
type Segment struct {
	Base     record.Offset    `json:"base_offset"`
	Modified record.Timestamp `json:"modified"`
	Last     Mark             `json:"last_batch"` // zero in an empty segment
	Log      File             `json:"log"`
	Indexes  []File           `json:"indexes"`
}

// Mark identifies a batch by what a restore leaves as it is. Compaction and
// truncation move or change a segment's last batch, so its Mark stands for the whole segment.
type Mark struct {
	Position   record.Position  `json:"position"`
	LastOffset record.Offset    `json:"last_offset"`
	Timestamp  record.Timestamp `json:"timestamp"`
	Records    uint32           `json:"records_crc32"`
}

// File is a file in a partition's directory.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size_bytes"`
	CRC  uint32 `json:"crc32"`
}

// Files returns the log file, then the indexes.
func (s Segment) Files() []File { return append([]File{s.Log}, s.Indexes...) }

// AllFiles returns every file in the partition's directory.
func (p *Partition) AllFiles() []File {
	files := slices.Clone(p.Files)
	for _, s := range p.Segments {
		files = append(files, s.Files()...)
	}
	return files
}

// Parse reads the file, and refuses one that was cut short or changed.
func Parse(data []byte) (*Manifest, error) {
	var file struct {
		Version int             `json:"version"`
		SHA256  string          `json:"sha256"`
		Backup  json.RawMessage `json:"backup"`
	}
	switch err := json.Unmarshal(data, &file); {
	case err != nil:
		return nil, fmt.Errorf("it is cut short or changed: %w", err)
	case file.Version != version:
		return nil, fmt.Errorf("it has version %d, and this kdir reads version %d", file.Version, version)
	case file.SHA256 != fmt.Sprintf("%x", sha256.Sum256(file.Backup)):
		return nil, errors.New("it has changed since it was written: its checksum does not match")
	}
	m := &Manifest{}
	if err := json.Unmarshal(file.Backup, m); err != nil {
		return nil, err
	}
	for i, t := range m.Topics {
		if err := t.check(); err != nil {
			return nil, fmt.Errorf("topic %.80q: %w", t.Name, err)
		}
		if i > 0 && m.Topics[i-1].Name >= t.Name {
			return nil, errors.New("its topics are out of order")
		}
	}
	return m, nil
}

var fileName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)

// check keeps every path inside the backup, and every number in its range.
func (t *Topic) check() error {
	if !kraft.IsTopicName(t.Name) || t.PartitionCount < 0 || t.PartitionCount > maxPartitions {
		return errors.New("its name or partition count is invalid")
	}
	previous := int32(-1)
	for _, p := range t.Partitions {
		if p.Number <= previous || p.Number >= maxPartitions || p.Start < 0 || p.End < p.Start || len(p.Segments) == 0 {
			return fmt.Errorf("partition %d is invalid", p.Number)
		}
		previous = p.Number
		for _, f := range p.AllFiles() {
			if !fileName.MatchString(f.Name) || f.Size < 0 {
				return fmt.Errorf("the file %.80q is invalid", f.Name)
			}
		}
	}
	return nil
}
