package store

import "kdir/store/manifest"

func (d *Dir) isBackup() bool { return d.has(manifest.Name) && !d.has(metaPropertiesName) }

// backupError stands for ErrZooKeeper where a backup is read as a log dir: neither has a metadata log.
type backupError struct{}

func (backupError) Error() string {
	return "this is a backup, whose configs and commits are only in " + manifest.Name
}

func (backupError) Is(target error) bool { return target == ErrZooKeeper }
