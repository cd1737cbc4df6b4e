package startup

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
	"kdir/store/kraft"
)

const (
	blockBytes = 4096
	// Beside its checkpoints, a broker writes a snapshot and two index blocks for a partition.
	comfortableBytes             = 1 << 20
	comfortableBytesPerPartition = 3 * blockBytes
)

func (s *survey) unlistable(d *store.Dir) *Finding {
	switch {
	case errors.Is(d.Err, store.ErrNotFormatted):
		return s.unformatted(d, "the directory does not exist")
	case isIOError(d.Err):
		return s.unreadable(d.Path, d.Err)
	}
	return s.unformatted(d, failure.Text(d.Err))
}

// unformatted is for a dir with nothing of Kafka's. It is never repaired: more
// often than a new disk, it is one that is not mounted.
func (s *survey) unformatted(d *store.Dir, detail string) *Finding {
	const formatIt = "If the disk is new, run kafka-storage format with --ignore-formatted and this cluster's id. "
	const emptied = "Its partitions come back empty, so start the broker only while each has a leader on another broker: check again with --bootstrap-server first."
	f := &Finding{
		Kind:   MissingIdentity,
		Effect: BlocksStart,
		Path:   d.Path,
		Detail: detail,
		Advice: "Check that its disk is mounted. ",
	}
	switch {
	case s.underZooKeeper():
		f.Effect = Warning
		f.Advice += "A ZooKeeper broker takes the dir for a new one. " + emptied
	case s.brokerOnly() && d == s.metadataDir() && len(s.node.Partitions()) > 0:
		f.Advice += formatIt + "Then put a copy of the active controller's " + metadataLogName + " here, all but its quorum-state, and check again: on an empty one the broker may mark its other partitions as stray."
	case !s.brokerOnly() && (s.metadata == nil || d == s.metadataDir()):
		f.Advice += "Unless the whole cluster is new, do not format it yet: a controller that starts empty can make the brokers drop their metadata and mark every partition as stray. " +
			saveMetadata + " Replace the disk only while the other controllers have a leader." + orRecover
	default:
		f.Advice += formatIt + emptied
	}
	return f
}

// registeredDirs returns the ids of the log dirs that were online when the broker last ran.
func (s *survey) registeredDirs() []kraft.UUID {
	if !s.knowsAssignments() || s.metadata.Brokers[s.self.NodeID] == nil {
		return nil
	}
	return s.metadata.Brokers[s.self.NodeID].LogDirs
}

func (s *survey) checkDirCount() {
	expected := len(strings.FieldsFunc(s.property("log.dirs"), func(r rune) bool { return r == ',' }))
	if expected == 0 && s.node.ServerProperties == nil {
		expected = len(s.registeredDirs())
	}
	if given := count(s.node.Dirs, (*store.Dir).ForPartitions); given < expected && expected > 1 {
		s.unknown(
			fmt.Sprintf(
				"Only %d of the node's %d log dirs were checked: pass --server-properties alone, or every dir with --log-dir.",
				given,
				expected,
			),
		)
	}
}

// checkOnline finds a dir that the broker has given up. It then frees the lock, and tells the controller.
func (s *survey) checkOnline(d *store.Dir) *Finding {
	f := &Finding{Kind: OfflineDir, Effect: FailsDir, Path: d.Path, Detail: "the running broker has taken it offline",
		Advice: "Look for the cause in the logs of the broker and the kernel. A restart tries the dir again."}
	switch registered := s.registeredDirs(); {
	case d.State != store.Killed:
		return nil
	case s.running:
	case len(registered) > 0 && !d.ID().IsZero() && !slices.Contains(registered, d.ID()) && d != s.metadataDir():
		f.Effect, f.Detail = Warning, "it was offline when the broker last ran, unless it is new"
	default:
		return nil
	}
	return f
}

func (s *survey) checkForeign(d *store.Dir) {
	for _, name := range d.Foreign {
		f := &Finding{Kind: ForeignDirectory, Effect: BlocksStart, Path: filepath.Join(d.Path, name),
			Detail: "a log dir may hold no directory but partitions",
			Advice: "Move it out of " + d.Path + "."}
		if name == "lost+found" {
			f.Advice += " It holds what fsck rescued, so run kdir segments verify too."
		}
		if d.ForeignIsEmpty(name) {
			f.fix = &fix{stage: tidyNames, action: "remove_directory", does: "remove the empty directory",
				run: quick(func(w *store.Writer) error { return w.RemoveForeign(d, name) })}
		}
		s.addAt(d, f)
	}
}

func (s *survey) checkSpace(d *store.Dir) {
	space, err := d.Space()
	if err != nil {
		s.note(fmt.Sprintf("The free space of %s is unknown: %s.", d.Path, describe(err)))
		return
	}
	// A recovery writes a new file beside the old one, on top of what any start writes.
	needed := int64(blockBytes)
	if d.State == store.Killed {
		needed *= 2
	}
	f := &Finding{
		Kind:    NoSpace,
		Effect:  FailsDir,
		Path:    d.Path,
		Detail:  units.FormatSize(space.Free) + " is free, too little for the files that a start writes",
		Advice:  "Grow the volume, or move a partition with kdir log-dirs move. Retention needs no space, but --until-free also deletes records that have not expired.",
		Command: s.command("retention", "run", "--until-free", "20%", "--dry-run"),
	}
	if len(d.Partitions) == 0 {
		f.Advice, f.Command = "Grow the volume, or remove files that are not Kafka's. Delete nothing in "+metadataLogName+".", ""
	}
	switch {
	case space.Total == 0: // some network and container file systems do not say
	case space.Free < needed:
		s.addAt(d, f)
	case space.Free < comfortableBytes+comfortableBytesPerPartition*int64(len(d.Partitions)):
		f.Effect = Warning
		f.Detail = fmt.Sprintf("only %s is free for %s, so the dir may fill up and fail soon after a start",
			units.FormatSize(space.Free), ui.Count(len(d.Partitions), "partition"))
		s.addAt(d, f)
	}
}
