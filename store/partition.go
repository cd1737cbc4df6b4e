package store

import (
	"path/filepath"
	"strings"
	"time"

	"kdir/store/internal/checkpoint"
	"kdir/store/internal/vfs"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Partition is one partition's directory.
type Partition struct {
	TopicPartition
	Role Role
	Path string
	// Dir is nil for a directory opened by itself, with OpenPartition.
	Dir *Dir

	disk
	info vfs.Info
}

// LeaderEpoch is the first offset written under a leader epoch.
type LeaderEpoch = checkpoint.Epoch

// OpenPartition opens a directory of segments by itself, wherever it is and
// whatever its name. Since it has no checkpoints, it counts as left by a killed node.
func OpenPartition(path string, opts Options) (*Partition, error) {
	p := &Partition{Path: filepath.Clean(path), disk: opts.disk()}
	p.TopicPartition, p.Role, _ = parsePartitionName(filepath.Base(realPath(path)))
	var err error
	if p.info, err = p.fs.Stat(path); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Partition) join(name string) string { return p.Path + string(filepath.Separator) + name }

// Renamed returns the latest time at which the directory can have got its name.
func (p *Partition) Renamed() time.Time { return p.info.Changed }

// State is how the broker left this partition. The metadata log is recovered
// on every start, so it never counts as stopped cleanly.
func (p *Partition) State() State {
	if p.Dir == nil || p.Topic == MetadataTopic && p.Dir.State == Stopped {
		return Killed
	}
	return p.Dir.State
}

// Checkpoint returns the partition's entry in one of its dir's checkpoints.
func (p *Partition) Checkpoint(name Checkpoint) (offset record.Offset, listed bool, err error) {
	if p.Dir == nil || p.Topic == MetadataTopic || p.Role == Deleting || p.Role == Stray {
		return 0, false, nil
	}
	return p.Dir.Checkpoint(name, p.TopicPartition)
}

// TopicID reads partition.metadata. The id is zero if the file is absent or empty, as before Kafka 2.8.
func (p *Partition) TopicID() (kraft.UUID, error) {
	path := p.join(partitionMetadataName)
	data, err := p.readFile(path, maxTextBytes)
	if isMissing(err) || err == nil && len(data) == 0 {
		return kraft.UUID{}, nil
	}
	if err != nil {
		return kraft.UUID{}, err
	}
	words := strings.Fields(string(data))
	if len(words) < 4 || words[0] != "version:" || words[2] != "topic_id:" {
		return kraft.UUID{}, damaged(path, 0, record.BadHeader, "%.40q is not a version and a topic id", data)
	}
	id, err := kraft.ParseUUID(words[3])
	if err != nil {
		return kraft.UUID{}, damaged(path, 0, record.BadHeader, "topic_id: %v", err)
	}
	return id, nil
}

// LeaderEpochs reads leader-epoch-checkpoint, oldest first. Logs in the formats before v2 have none.
func (p *Partition) LeaderEpochs() ([]LeaderEpoch, error) {
	return readOnce(p, cachedEpochs, p.readLeaderEpochs)
}

func (p *Partition) readLeaderEpochs() ([]LeaderEpoch, error) {
	path := p.join(leaderEpochsName)
	data, err := p.readFile(path, maxTextBytes)
	if err != nil && !isMissing(err) {
		return nil, err
	}
	epochs, err := checkpoint.ParseEpochs(data)
	return epochs, InFile(path, err)
}

// NewDecoder returns a decoder under the limits that the partition was opened with.
func (p *Partition) NewDecoder() *record.Decoder { return record.NewDecoder(p.limits) }

// Vanished reports whether err only means that a running broker has removed a file since it was listed.
func (p *Partition) Vanished(err error) bool { return isMissing(err) && p.State() == Running }

// Limits returns the bounds on batches with which the directory was opened.
func (p *Partition) Limits() record.Limits { return p.limits }
