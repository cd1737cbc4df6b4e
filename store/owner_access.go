package store

import (
	"io/fs"
	"slices"

	"kdir/store/internal/vfs"
)

// Owner is a user and a group, by number.
type Owner struct{ UID, GID int }

// Access is a file or directory that the broker opens, and the permissions that the broker needs on it.
type Access struct {
	Path string
	// needs holds the permissions in the owner's three bits.
	needs fs.FileMode

	info *vfs.Info
}

const (
	needsRead  fs.FileMode = 0o400
	needsWrite fs.FileMode = 0o600
	needsAll   fs.FileMode = 0o700
)

// Owner returns who owns the entry.
func (a Access) Owner() Owner { return Owner{a.info.UID, a.info.GID} }

// Mode returns the entry's permissions.
func (a Access) Mode() fs.FileMode { return a.info.Mode.Perm() }

// IsLink reports whether the entry is a link, which Grant does not follow.
func (a Access) IsLink() bool { return a.info.Link }

// Allows reports whether the mode gives an ordinary user what the broker needs.
// Further groups and access control lists are not considered.
func (a Access) Allows(user Owner) bool {
	mode := a.Mode()
	switch {
	case a.info.UID == user.UID:
	case a.info.GID == user.GID:
		mode <<= 3
	default:
		mode <<= 6
	}
	return mode&a.needs == a.needs
}

// Accesses lists the dir itself and Kafka's files at its top.
func (d *Dir) Accesses() []Access {
	accesses := []Access{{d.Path, needsAll, &d.info}}
	for i := range d.files {
		// The broker replaces these files by renaming, so it need not write to them.
		switch info := &d.files[i]; {
		case info.Name == lockName:
			accesses = append(accesses, Access{d.join(info.Name), needsWrite, info})
		case info.Name == metaPropertiesName, info.Name == bootstrapName, slices.Contains(allCheckpoints, Checkpoint(info.Name)):
			accesses = append(accesses, Access{d.join(info.Name), needsRead, info})
		}
	}
	return accesses
}

// Access describes the partition's directory.
func (p *Partition) Access() Access { return Access{p.Path, needsAll, &p.info} }

// Accesses lists the directory and its files. The loader wants to read them all, Kafka's or not.
func (l *Log) Accesses() []Access {
	accesses := []Access{l.Access()}
	for _, f := range l.Files {
		needs := needsRead
		if f.Stage != Deleted && slices.Contains([]FileKind{LogFile, OffsetIndex, TimeIndex, TransactionIndex}, f.Kind) {
			needs = needsWrite
		}
		if !f.IsDir() {
			accesses = append(accesses, Access{f.Path(), needs, &f.info})
		}
	}
	return accesses
}

// Grant hands an entry to the broker's user, with the permissions that it needs.
// Only root can change an owner.
func (w *Writer) Grant(a Access, user Owner) error {
	granted := *a.info
	granted.UID, granted.GID, granted.Mode = user.UID, user.GID, granted.Mode|a.needs
	if err := w.fs.SetAccess(a.Path, granted); err != nil {
		return err
	}
	*a.info = granted // new files copy their owner and mode from the listing
	return nil
}
