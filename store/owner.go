package store

import (
	"fmt"
	"io/fs"
	"os/user"
	"slices"
	"strconv"

	"kdir/store/internal/vfs"
)

// New files and directories take the owner and mode of a model: a neighbour that the broker made.

// withBrokerOwner corrects a model that the broker cannot have made in dir, so that a
// wrong owner does not spread: one of root's, or of a user who cannot write there.
func withBrokerOwner(dir, model vfs.Info) vfs.Info {
	if dir.UID != 0 && model.UID != dir.UID && (model.UID == 0 || dir.Mode&0o022 == 0) {
		model.UID, model.GID = dir.UID, dir.GID
	}
	return model
}

// model has the owner and mode for a copy of the partition's directory.
func (p *Partition) model() vfs.Info {
	if p.Dir == nil {
		return p.info
	}
	return withBrokerOwner(p.Dir.info, p.info)
}

// model has the owner and mode for a copy of the file, or for a new file next to it.
func (f *File) model() vfs.Info { return withBrokerOwner(f.in.model(), f.info) }

// directories returns those that the broker made in the dir and that kdir may write to.
func (d *Dir) directories() []*Partition {
	if d.metadataLog == nil {
		return d.Partitions
	}
	return append(slices.Clip(d.Partitions), d.metadataLog)
}

// brokerOwner returns the owner of most partitions. It finds nobody in an empty dir of root's, such as a new volume.
func (n *Node) brokerOwner() (broker Owner, found bool) {
	votes := map[Owner]int{}
	for _, d := range n.Dirs {
		var models []vfs.Info
		for _, p := range d.directories() {
			models = append(models, p.model())
		}
		if model := d.fileModel(); len(models) == 0 && model.UID != 0 {
			models = append(models, model)
		}
		for _, model := range models {
			owner := Owner{model.UID, model.GID}
			if votes[owner]++; votes[owner] > votes[broker] {
				broker = owner
			}
		}
	}
	return broker, len(votes) > 0
}

// checkUser refuses a user whose new files the broker could not use. Besides root and the broker's user, it accepts a user who shares every directory with the
// broker through a group, as containers with arbitrary user ids do.
func (n *Node) checkUser() error {
	me := n.fs.User()
	broker, found := n.brokerOwner()
	if me.Privileged || !found || me.UID == broker.UID {
		return nil
	}
	why := n.explainNotShared(me, broker)
	if why == "" {
		return nil
	}
	return fmt.Errorf("%w: user %s cannot leave files that the broker can use, as %s; run as the broker's user %s, or as root",
		fs.ErrPermission, userName(me.UID), why, userName(broker.UID))
}

func (n *Node) explainNotShared(me vfs.User, broker Owner) string {
	check := func(path string, dir vfs.Info) string {
		switch {
		case dir.UID != me.UID && dir.Mode&0o007 != 0o007 && (!me.InGroup(dir.GID) || dir.Mode&0o070 != 0o070):
			return path + " is not open to it for writing"
		case !me.InGroup(broker.GID):
			return fmt.Sprintf("it is not in the broker's group %d", broker.GID)
		case me.GroupIn(dir) != broker.GID:
			return fmt.Sprintf("its new files in %s would have group %d, not %d", path, me.GroupIn(dir), broker.GID)
		}
		return ""
	}
	for _, d := range n.Dirs {
		if d.Err != nil {
			continue
		}
		if why := check(d.Path, d.info); why != "" {
			return why
		}
		for _, p := range d.directories() {
			if why := check(p.Path, p.info); why != "" {
				return why
			}
		}
	}
	if broker.outsideItsGroup() {
		return fmt.Sprintf("the broker's user is not in the files' group %d", broker.GID)
	}
	return ""
}

// outsideItsGroup is true only if this machine knows both names. A container gets its groups from outside.
func (o Owner) outsideItsGroup() bool {
	gid := strconv.Itoa(o.GID)
	account, userErr := user.LookupId(strconv.Itoa(o.UID))
	if _, groupErr := user.LookupGroupId(gid); userErr != nil || groupErr != nil || o.UID == 0 || o.GID == 0 {
		return false
	}
	groups, err := account.GroupIds()
	return err == nil && !slices.Contains(groups, gid)
}

func userName(uid int) string {
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return account.Username
	}
	return strconv.Itoa(uid)
}

// fileModel is the file whose owner and mode new files in the dir take.
func (d *Dir) fileModel() vfs.Info {
	for _, name := range []string{string(RecoveryPoints), metaPropertiesName} {
		if i := slices.IndexFunc(d.files, func(f vfs.Info) bool { return f.Name == name }); i >= 0 {
			return writable(withBrokerOwner(d.info, d.files[i]))
		}
	}
	return fileModelOf(d.info)
}

// fileModelOf derives a model from a directory that has no file to use as one.
func fileModelOf(dir vfs.Info) vfs.Info {
	dir.Mode = dir.Mode.Perm() &^ 0o111
	return writable(dir)
}

func writable(model vfs.Info) vfs.Info {
	model.Mode |= 0o600
	return model
}

// directoryModel is the directory whose owner and mode a new partition takes.
// The log dir itself may be a mount point of root's.
func (d *Dir) directoryModel() vfs.Info {
	switch {
	case len(d.Partitions) > 0:
		return d.Partitions[0].model()
	case d.metadataLog != nil:
		return d.metadataLog.model()
	}
	model, file := d.info, d.fileModel()
	model.UID, model.GID = file.UID, file.GID
	return model
}

// fileModel is the file whose owner and mode new files in the log take.
func (l *Log) fileModel() vfs.Info {
	if active := l.Active(); active != nil {
		return writable(active.Log.model())
	}
	return fileModelOf(l.model())
}
