package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/store/internal/checkpoint"
	"kdir/store/record"
)

// A tiered log begins in remote storage, before its first segment on disk. The
// broker deletes every remote segment that lies below the log start or below
// the first leader epoch, so neither may be raised to the first local segment.

// RemoteLogMetadataTopic is where brokers note which segments they have uploaded.
const RemoteLogMetadataTopic = "__remote_log_metadata"

// ErrTiered means that a log's segments may go only once uploaded, which its directory does not show.
var ErrTiered = errors.New("the topic uses tiered storage, and its own files do not show which segments are uploaded")

// Tiered reports whether the topic uses remote storage: by the metadata, or else by what the disk shows.
func (l *Log) Tiered() bool {
	if l.Dir == nil || l.Topic == MetadataTopic {
		return false
	}
	if m, err := l.Dir.node.Metadata(); err == nil && m.Topics[l.Topic] != nil {
		return isTrue(m.TopicConfigs[l.Topic]["remote.storage.enable"])
	}
	return l.looksTiered()
}

func isTrue(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "true") }

// looksTiered must tell a remote part from segments that were deleted just
// before a crash, which also leave the epochs and the log start behind.
func (l *Log) looksTiered() bool {
	if start, listed, _ := l.Checkpoint(LogStarts); listed && start == 0 {
		return true // no other log is listed unless it starts above its first base offset
	}
	start, _ := l.earliestRecordedStart()
	if l.Active() == nil || start >= l.Segments[0].Base {
		return false
	}
	if epochs, _ := l.LeaderEpochs(); len(epochs) > 0 && epochs[0].Start >= l.Segments[0].Base {
		return false // only the checkpoint is behind
	}
	node := l.Dir.node
	justDeleted := slices.ContainsFunc(l.Debris,
		func(f *File) bool { return f.Kind == LogFile && f.Stage == Deleted && f.Base <= start })
	return node.showsTiering() || node.ServerProperties == nil && !justDeleted
}

// showsTiering checks the disk too, since settings may come from outside server.properties.
func (n *Node) showsTiering() bool {
	if isTrue(n.property("remote.log.storage.system.enable")) ||
		slices.ContainsFunc(n.Dirs, func(d *Dir) bool { return d.hasRemoteIndexCache }) {
		return true
	}
	i, _ := n.search(TopicPartition{Topic: RemoteLogMetadataTopic})
	return i < len(n.partitions) && n.partitions[i].Topic == RemoteLogMetadataTopic
}

// earliestRecordedStart returns the log start if the log is tiered: its checkpoint
// entry, or where that is lost, the start of its first leader epoch.
func (l *Log) earliestRecordedStart() (record.Offset, error) {
	start, listed, err := l.listedStart()
	if listed {
		return start, err
	}
	data, _ := l.readFile(l.join(leaderEpochsName), maxTextBytes) // verification reports a bad file
	if epochs, _ := checkpoint.SalvageEpochs(data); len(epochs) > 0 {
		return epochs[0].Start, err
	}
	if l.Active() != nil {
		start = l.Segments[0].Base
	}
	return start, err
}

// StartOffset returns the first offset that a consumer can read. In a tiered log it may lie in remote storage.
func (l *Log) StartOffset() (record.Offset, error) {
	local, err := l.LocalStartOffset()
	if err != nil || local == 0 {
		return local, err
	}
	if start, _ := l.earliestRecordedStart(); start < local && l.Tiered() { // LocalStartOffset has read the checkpoint
		return start, nil
	}
	return local, nil
}

// OffsetAt returns the offset of the first record stamped at or after t, as
// Kafka's ListOffsets does, or the log end if there is none. It fails if that
// record may be in remote storage.
func (l *Log) OffsetAt(t record.Timestamp) (record.Offset, error) {
	offset, err := l.LocalOffsetAt(t)
	if local, _ := l.LocalStartOffset(); err != nil || offset > local {
		return offset, err
	}
	start, err := l.StartOffset()
	if err == nil && start < offset && t > 0 {
		return 0, fmt.Errorf(
			"no record on disk is older than that time, and offsets %d to %d are in remote storage, which only a running broker can search",
			start,
			offset-1,
		)
	}
	return start, err
}

// withRemoteEpochs puts the leader epochs of a tiered log's remote part, which
// no batch on disk shows, before those of its local part.
func (l *Log) withRemoteEpochs(local []LeaderEpoch) ([]LeaderEpoch, error) {
	if l.Active() == nil || l.Segments[0].Base == 0 {
		return local, nil
	}
	base, path := l.Segments[0].Base, l.join(leaderEpochsName)
	start, listed, _ := l.Checkpoint(LogStarts) // without an entry the broker also begins at 0
	if listed && start >= base {
		return local, nil
	}
	data, err := l.readFile(path, maxTextBytes)
	if err != nil && !isMissing(err) {
		return nil, err
	}
	old, whole := checkpoint.SalvageEpochs(data)
	epochs := slices.DeleteFunc(slices.Clone(old), func(e LeaderEpoch) bool { return e.Start >= base })
	switch {
	case len(local) > 0 && local[0].Epoch == 0 && len(epochs) == 0:
		epochs = []LeaderEpoch{{Epoch: 0, Start: start}} // there is no earlier epoch
	case !historyIsComplete(old, whole, base, local):
		return nil, fmt.Errorf(
			"%s cannot be rebuilt: the offsets below %d are in remote storage, and the broker deletes those whose leader epochs it does not list; "+
				"copy the file from another replica or a backup",
			path,
			base,
		)
	}
	for _, e := range local {
		epochs = withEpoch(epochs, e.Epoch, e.Start)
	}
	return epochs, nil
}

// historyIsComplete reports whether the readable entries cover all below base, and fit the local epochs.
func historyIsComplete(readable []LeaderEpoch, whole bool, base record.Offset, local []LeaderEpoch) bool {
	if len(readable) == 0 || len(local) == 0 {
		return whole && len(readable) > 0
	}
	for _, e := range readable {
		if e.Epoch >= local[0].Epoch {
			return e.Epoch == local[0].Epoch || e.Start >= base
		}
	}
	return whole
}

// remoteStarts returns the log starts that lie in remote storage, as far as the leader epochs show them.
func (d *Dir) remoteStarts() checkpoint.Offsets {
	starts := checkpoint.Offsets{}
	if !d.node.showsTiering() {
		return starts // an entry made on a guess would be mistaken for one that the broker wrote
	}
	for _, p := range d.Partitions {
		if l, err := p.Log(); err == nil && l.Active() != nil && l.Tiered() {
			if start, _ := l.earliestRecordedStart(); start < l.Segments[0].Base {
				starts[checkpoint.Key(p.TopicPartition)] = start
			}
		}
	}
	return starts
}
