package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"kdir/store/internal/vfs"
)

// State is how the broker left a log dir.
type State string

// The states.
const (
	Stopped State = "stopped" // cleanly, or with no partition to recover
	Killed  State = "killed"  // without a clean stop, so the next start recovers its logs
	Running State = "running"
)

// Dir is one log dir, or a separate metadata dir.
type Dir struct {
	Path  string
	State State
	// Partitions are the current ones, by name.
	Partitions []*Partition
	// Leftovers are the partition directories of any other Role, in order.
	Leftovers []*Partition
	// Foreign names the subdirectories that are not Kafka's. The broker refuses to start on one.
	Foreign []string
	// Err says why the directory cannot be read. See Options.KeepUnreadable.
	Err error

	node        *Node
	info        vfs.Info
	files       []vfs.Info
	metadataLog *Partition
	identity    func() (Identity, error)
	checkpoints checkpoints

	hasRemoteIndexCache bool
}

// Space describes the volume that a directory is on.
type Space = vfs.Space

func (n *Node) openDir(path string, locked bool) *Dir {
	d := &Dir{Path: path, State: Stopped, node: n}
	d.identity = sync.OnceValues(d.readIdentity)
	d.Err = d.list()
	switch {
	case !locked && n.fs.Locked(d.join(lockName)):
		d.State = Running
	case !d.has(cleanStopName) && len(d.Partitions) > 0:
		d.State = Killed
	}
	return d
}

func (d *Dir) list() (err error) {
	d.info, err = d.node.fs.Stat(d.Path)
	if isMissing(err) {
		return fmt.Errorf("%s does not exist: %w", d.Path, ErrNotFormatted)
	}
	entries, err := d.node.fs.List(d.Path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Mode.IsDir() {
			d.addSubdirectory(entry)
		} else {
			d.files = append(d.files, entry)
		}
	}
	slices.SortFunc(d.Partitions, byTopicPartition)
	slices.SortStableFunc(d.Leftovers, byTopicPartition)
	if d.holdsKafkaData() {
		return nil
	}
	return d.explainNotALogDir(entries)
}

func byTopicPartition(a, b *Partition) int { return a.Compare(b.TopicPartition) }

func (d *Dir) addSubdirectory(entry vfs.Info) {
	tp, role, ok := parsePartitionName(entry.Name)
	p := &Partition{TopicPartition: tp, Role: role, Path: d.join(entry.Name), Dir: d, disk: d.node.disk, info: entry}
	switch {
	case entry.Name == remoteIndexCacheName:
		d.hasRemoteIndexCache = true
	case !ok:
		d.Foreign = append(d.Foreign, entry.Name)
	case role != Current:
		d.Leftovers = append(d.Leftovers, p)
	case tp.Topic == MetadataTopic:
		d.metadataLog = p
	default:
		d.Partitions = append(d.Partitions, p)
	}
}

// holdsKafkaData does not rely on the names of subdirectories alone: "backup-1" looks like a partition.
func (d *Dir) holdsKafkaData() bool {
	if d.has(metaPropertiesName) || d.has(cleanStopName) || d.has(string(RecoveryPoints)) || d.metadataLog != nil {
		return true
	}
	return slices.ContainsFunc(d.Partitions, func(p *Partition) bool {
		log, err := p.Log()
		return err == nil && len(log.Segments) > 0
	})
}

// explainNotALogDir explains why a directory without Kafka's data is not simply a new, empty one.
func (d *Dir) explainNotALogDir(entries []vfs.Info) error {
	entries = slices.DeleteFunc(entries, func(e vfs.Info) bool {
		return e.Name == lockName || e.Name == "lost+found" || e.Name == metaPropertiesName+temporarySuffix
	})
	if len(entries) == 0 {
		return nil
	}
	hint := "check the path against log.dirs in the broker's server.properties"
	for _, entry := range entries {
		if base, kind, _ := parseFileName(entry.Name); kind == LogFile && base != noBase {
			hint = "it looks like one partition, so pass its parent"
			break
		}
		if _, err := d.node.fs.Stat(filepath.Join(d.Path, entry.Name, metaPropertiesName)); err == nil {
			hint = d.join(entry.Name) + " is one"
			break
		}
	}
	return fmt.Errorf("%s is not a Kafka log directory: it has other files, but no meta.properties and no partition; %s",
		d.Path, hint)
}

func (d *Dir) join(name string) string { return filepath.Join(d.Path, name) }

func (d *Dir) has(name string) bool {
	return slices.ContainsFunc(d.files, func(f vfs.Info) bool { return f.Name == name })
}

// Space measures the dir's volume now.
func (d *Dir) Space() (Space, error) { return d.node.fs.Space(d.Path) }

// MetadataLog returns __cluster_metadata-0 if it is in this dir, else nil.
func (d *Dir) MetadataLog() *Partition { return d.metadataLog }

// MetadataOnly reports whether this is a separate metadata dir, which takes no partitions.
func (d *Dir) MetadataOnly() bool {
	return d.metadataLog != nil && len(d.node.Dirs) > 1 && len(d.Partitions) == 0 && !d.has(string(RecoveryPoints))
}

// Registered reports whether the broker last ran with this dir, as far as the metadata says.
func (d *Dir) Registered() bool {
	broker := d.node.registration()
	return broker != nil && slices.Contains(broker.LogDirs, d.ID())
}

// CopiedAfter reports whether the dir seems to have been copied since a time, without its
// modification times. Its meta.properties is otherwise as old as the node.
func (d *Dir) CopiedAfter(t time.Time) bool {
	info, err := d.node.fs.Stat(d.join(metaPropertiesName))
	return err == nil && info.ModTime.After(t)
}

// LastServed returns when a broker last served the dir, or false if none has.
//
// A serving broker rewrites the high watermarks every few seconds, and stops doing so when
// the disk fills or fails. An offline edit or a copy can make that file newer, so
// the time of the controller's last own record bounds it.
func (d *Dir) LastServed() (time.Time, bool) {
	info, err := d.node.fs.Stat(d.CheckpointPath(HighWatermarks))
	if err != nil {
		return time.Time{}, false
	}
	metadata, err := d.node.Metadata()
	if err == nil && metadata.controllerTime.Time().Before(info.ModTime) {
		return metadata.controllerTime.Time(), metadata.controllerTime > 0
	}
	return info.ModTime, true
}

// Blank reports whether the dir has nothing in it, as a new one or the mount point of a missing disk.
func (d *Dir) Blank() bool { return d.Err == nil && !d.holdsKafkaData() }

// Unformatted reports whether the dir is missing or holds nothing of Kafka's.
func (d *Dir) Unformatted() bool { return errors.Is(d.Err, ErrNotFormatted) || d.Blank() }

// PartitionNamed returns the directory of that name, whatever its role.
func (d *Dir) PartitionNamed(name string) (*Partition, error) {
	info, err := d.node.fs.Stat(d.join(name))
	if err != nil {
		return nil, err
	}
	tp, role, _ := parsePartitionName(name)
	p := &Partition{TopicPartition: tp, Role: role, Path: d.join(name), Dir: d, disk: d.node.disk, info: info}
	if info.Link {
		return nil, fmt.Errorf("%s is a link, and kdir follows no link out of a log dir when it writes", p.Path)
	}
	return p, nil
}
