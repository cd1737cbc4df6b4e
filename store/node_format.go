package store

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kdir/store/internal/vfs"
	"kdir/store/kraft"
	"kdir/store/properties"
	"kdir/store/secret"
)

// FormattedNodeID is the node id of a directory that Format makes.
const FormattedNodeID = 1

const formattedServerProperties = `# A single Kafka node, for Kafka 3.9 and 4.x. Start it from this directory:
#   kafka-server-start.sh server.properties
# From elsewhere, override log.dirs with this directory's path. The file holds
# no path, so that a copy of the directory never leads back to the original.
# For other ports, override listeners and controller.quorum.voters.
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093
log.dirs=` + ownDir + `
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
`

// NeedsFormat reports whether the options name a place where Format would make a
// node: one directory that is missing or empty, or that Format did not finish.
// Its error says why an empty place is not one.
func NeedsFormat(opts Options) (bool, error) {
	node, err := Open(opts)
	if err == nil && !node.halfFormatted() || err != nil && !errors.Is(err, ErrNotFormatted) {
		return false, nil
	}
	if len(opts.LogDirs) != 1 || opts.ServerProperties != "" || len(opts.Overrides) > 0 && !fitsSingleNode(opts.Overrides) {
		if err == nil {
			return false, nil
		}
		return false, &CauseError{CannotFormat, err}
	}
	path := opts.LogDirs[0]
	if real := realPath(path); strings.Contains(real, ",") || strings.Contains(real, "${") || real != strings.TrimSpace(real) {
		return false, fmt.Errorf("log.dirs cannot name %q, because of its comma, ${ or final blank; choose another directory",
			real)
	}
	if around := opts.disk().logDirAround(path); around != "" {
		return false, fmt.Errorf(
			"%s is inside the log dir %s, whose broker would not start with a node in it; name that log dir, or a place outside it",
			path,
			around,
		)
	}
	if _, err := opts.disk().fs.Stat(filepath.Join(path, "lost+found")); err == nil {
		return false, fmt.Errorf("%s holds lost+found, on which Kafka refuses to start; use a subdirectory, such as %s", path,
			filepath.Join(path, "kafka"))
	}
	return true, nil
}

// fitsSingleNode reports whether the overrides keep the layout that Format makes: one dir of one combined node.
func fitsSingleNode(overrides map[string]string) bool {
	for key, value := range overrides {
		var fits bool
		switch value = strings.ReplaceAll(value, " ", ""); key {
		case "process.roles":
			fits = value == "broker,controller" || value == "controller,broker"
		case "node.id", "broker.id":
			fits = value == "1"
		case "controller.quorum.voters":
			fits = strings.HasPrefix(value, "1@") && !strings.Contains(value, ",")
		case "log.dirs", "log.dir", "metadata.log.dir", "zookeeper.connect", "controller.quorum.bootstrap.servers":
		default:
			fits = true
		}
		if !fits && value != "" {
			return false
		}
	}
	return true
}

// FormattedSettings returns the settings that Format writes unless it is given others.
func FormattedSettings() map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(formattedServerProperties) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), "="); !strings.HasPrefix(key, "#") {
			settings[key] = value
		}
	}
	return settings
}

// serverPropertiesOf puts settings in place of the usual lines, or after them.
func serverPropertiesOf(settings map[string]string) string {
	wanted := maps.Clone(settings)
	var out strings.Builder
	for line := range strings.Lines(formattedServerProperties) {
		key, _, _ := strings.Cut(line, "=")
		if value, replaced := wanted[key]; replaced {
			line = key + "=" + properties.Escape(value) + "\n"
		}
		delete(wanted, key)
		out.WriteString(line)
	}
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		fmt.Fprintf(&out, "%s=%s\n", properties.Escape(key), properties.Escape(wanted[key]))
	}
	return out.String()
}

func mayHoldSecret(settings map[string]string) bool {
	for key, value := range settings {
		if secret.MayBeBrokerKey(key) || secret.HideInValue(value) != value {
			return true
		}
	}
	return false
}

// halfFormatted reports whether the node's only dir holds a part of what Format
// writes and nothing else. meta.properties comes last, and then it is whole.
func (n *Node) halfFormatted() bool {
	d := n.Dirs[0]
	if len(n.Dirs) > 1 || d.metadataLog == nil || len(d.Partitions)+len(d.Leftovers)+len(d.Foreign) > 0 {
		return false
	}
	ours := []string{
		lockName, serverPropertiesName, serverPropertiesName + temporarySuffix,
		cleanStopName, cleanStopName + temporarySuffix, metaPropertiesName + temporarySuffix,
	}
	if slices.ContainsFunc(d.files, func(f vfs.Info) bool { return !slices.Contains(ours, f.Name) }) {
		return false
	}
	log, err := d.metadataLog.Log()
	if err != nil || slices.ContainsFunc(log.Files, func(f *File) bool { return f.Kind == MetadataSnapshot }) {
		return false
	}
	end, err := log.EndOffset()
	return err == nil && end <= 1
}

// Format makes a single-node KRaft directory where NeedsFormat says so, with a
// server.properties inside, and returns it locked. If another process has just done the same, Format only locks the directory.
// The settings go into that file: the overrides of opts, and what follows from them.
//
// metadata.version is the highest level on which both 3.9 and 4.4 start.
func Format(opts Options, settings map[string]string, now time.Time) (*Writer, error) {
	if needed, err := NeedsFormat(opts); err != nil {
		return nil, err
	} else if !needed {
		return Lock(opts)
	}
	d, path := opts.disk(), filepath.Clean(opts.LogDirs[0])
	if err := d.makeDirs(path, vfs.Info{Mode: fs.ModeDir | 0o755, UID: os.Geteuid(), GID: os.Getegid()}); err != nil &&
		!errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	w := &Writer{Node: &Node{disk: d}}
	w.Dirs = []*Dir{w.openDir(path, false)}
	err := w.lockDirs()
	if needed, _ := NeedsFormat(opts); err == nil && needed {
		err = w.format(w.openDir(path, true), settings, mayHoldSecret(opts.Overrides), now)
	}
	if err == nil {
		w.Node, err = open(opts, true)
	}
	if err != nil {
		return nil, errors.Join(err, w.unlock())
	}
	return w, nil
}

// format starts with the metadata log, by which an interrupted run is recognised.
func (w *Writer) format(dir *Dir, settings map[string]string, private bool, now time.Time) error {
	partition := &Partition{
		TopicPartition: metadataPartition,
		Path:           dir.join(metadataPartition.String()),
		Dir:            dir,
		disk:           w.disk,
		info:           dir.info,
	}
	if dir.metadataLog != nil {
		if err := w.emptyDirectory(dir.metadataLog); err != nil {
			return err
		}
	}
	level := &kraft.FeatureLevelRecord{Name: kraft.FeatureMetadataVersion, Level: kraft.Level39}
	empty := &Metadata{Image: kraft.NewImage(), Log: &Log{Partition: partition}, VoterIDs: []int32{FormattedNodeID}}
	if err := w.appendBatches(empty, now, [][][]byte{{level.Encode(kraft.Level39)}}); err != nil {
		return err
	}
	server := serverPropertiesOf(settings)
	meta := "#\n#" + now.UTC().Format("Mon Jan 02 15:04:05 MST 2006") + "\n" +
		Identity{NodeID: FormattedNodeID, DirectoryID: kraft.NewUUID(), ClusterID: kraft.NewUUID().String()}.properties()
	// Without the marker, the node would count as killed once it has a partition.
	for _, file := range [][2]string{{serverPropertiesName, server}, {cleanStopName, cleanStopWithoutEpoch}, {metaPropertiesName, meta}} {
		model := dir.fileModel()
		if file[0] == serverPropertiesName && private {
			model.Mode &^= 0o077
		}
		if err := w.putDurably(dir.join(file[0]), model, []byte(file[1])); err != nil {
			return err
		}
	}
	return nil
}

// Unformat undoes Format for a node that has no partition yet, and releases the locks. It leaves
// the directory empty, or removes it. meta.properties goes first, so a crash leaves what Format finishes.
func (w *Writer) Unformat(removeDir bool) error {
	d := w.Dirs[0]
	for _, name := range []string{metaPropertiesName, cleanStopName, serverPropertiesName} {
		if err := w.removeDurably(d.join(name)); err != nil {
			return err
		}
	}
	if err := w.emptyDirectory(d.metadataLog); err != nil {
		return err
	}
	if err := errors.Join(w.fs.Remove(d.metadataLog.Path), w.unlock()); err != nil || !removeDir {
		return err
	}
	return w.fs.Remove(d.Path)
}
