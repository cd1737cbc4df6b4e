package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"kdir/store/internal/vfs"
)

// Writer is a node whose locks this process holds. Editors of different logs may work concurrently.
type Writer struct {
	*Node
	// BackupDir, if set, gets a copy of every segment before it is removed.
	BackupDir string

	locks []io.Closer
	saved savedTopics
}

// Lock takes the broker's lock on every dir and then lists them. It fails with
// ErrInUse, having changed nothing, while another process uses one, and with
// fs.ErrPermission for a user whose files the broker could not use.
func Lock(opts Options) (*Writer, error) {
	opts.keepCache = true
	// A first look, so that no lock file is made in a directory that is not Kafka's.
	node, err := Open(opts)
	if err != nil {
		return nil, err
	}
	w := &Writer{Node: node}
	if err = w.lockDirs(); err == nil {
		opts.FS = watchMetadata(w.fs, w.Dirs)
		w.Node, err = open(opts, true)
	}
	if err != nil {
		return nil, errors.Join(err, w.unlock())
	}
	return w, nil
}

func (w *Writer) lockDirs() error {
	if i := slices.IndexFunc(w.Dirs, func(d *Dir) bool { return d.State == Running }); i >= 0 {
		return w.Dirs[i].lockFailure(vfs.ErrLocked)
	}
	if i := slices.IndexFunc(w.Dirs, (*Dir).isBackup); i >= 0 {
		return fmt.Errorf("%s is a backup, and any change would make it fail its checksums", w.Dirs[i].Path)
	}
	if err := w.checkUser(); err != nil {
		return err
	}
	late := &lateLocks{FS: w.fs}
	w.locks = append(w.locks, late)
	for _, d := range w.Dirs {
		if d.Err != nil {
			continue
		}
		// A controller runs before the broker takes its lock, and after it lets go.
		if d.metadataLog != nil && !vfs.ProvesNoWriter(w.fs, d.metadataLog.Path, nil) {
			if pid, found := w.fs.WriterIn(d.metadataLog.Path); found {
				return fmt.Errorf("%w: process %d has %s open for writing; wait until it has stopped", ErrInUse, pid,
					d.metadataLog.Path)
			}
		}
		lock, err := w.fs.Lock(d.join(lockName), d.fileModel())
		if err == nil {
			w.locks = append(w.locks, lock)
		} else if isDiskFull(err) && d.HasIdentity() {
			err = late.add(d)
		}
		if err != nil {
			return d.lockFailure(err)
		}
	}
	if len(late.waiting) > 0 {
		w.fs = late
	}
	return nil
}

func (d *Dir) lockFailure(err error) error {
	switch {
	case errors.Is(err, vfs.ErrLocked):
		return DirLocked.errorf("%w: a broker or another kdir holds %s", ErrInUse, d.join(lockName))
	case isDiskFull(err):
		return err
	}
	return fmt.Errorf("%w; writing needs the broker's user or root, and a writable mount", err)
}

// Flush writes the checkpoints that edits have changed.
func (w *Writer) Flush() error {
	var errs []error
	for _, d := range w.Dirs {
		errs = append(errs, d.saveCheckpoints())
	}
	return errors.Join(errs...)
}

// Close flushes and releases the locks.
func (w *Writer) Close() error { return errors.Join(w.Flush(), w.unlock()) }

func (w *Writer) unlock() error {
	var errs []error
	for _, lock := range w.locks {
		errs = append(errs, lock.Close())
	}
	w.locks = nil
	return errors.Join(errs...)
}

// ensureDir makes and locks a dir that was missing. The dir gets the owner of the nearest directory above.
func (w *Writer) ensureDir(d *Dir) error {
	if d.Err == nil {
		return nil
	}
	_, above, err := w.nearestExisting(d.Path)
	if err != nil {
		return err
	}
	above.Mode = above.Mode&^0o022 | 0o700 // that directory may be world-writable, as /tmp is
	if err := w.makeDirs(d.Path, above); err != nil {
		return err
	}
	if d.Err = d.list(); d.Err != nil {
		return d.Err
	}
	lock, err := w.fs.Lock(d.join(lockName), d.fileModel())
	if err != nil {
		return d.lockFailure(err)
	}
	w.locks = append(w.locks, lock)
	if d.holdsKafkaData() {
		return fmt.Errorf("%w: another process has just made %s", ErrInUse, d.Path)
	}
	return nil
}

// SaveSecret writes a file outside the node that only this user can read. A crash leaves the old content or the new.
func (n *Node) SaveSecret(path string, content []byte) error {
	me := n.fs.User()
	return n.putDurably(path, vfs.Info{Mode: fs.FileMode(0o600), UID: me.UID, GID: me.GID}, content)
}

// relist flushes, and then reads the dirs again under the same locks.
func (w *Writer) relist() error {
	if err := w.Flush(); err != nil {
		return err
	}
	opts := Options{ServerProperties: w.Static.Path, Overrides: w.Static.Overrides, Limits: w.limits, FS: w.fs}
	for _, d := range w.Dirs {
		opts.LogDirs = append(opts.LogDirs, d.Path)
		opts.KeepUnreadable = opts.KeepUnreadable || d.Err != nil
	}
	node, err := open(opts, true)
	if err == nil {
		w.Node = node
	}
	return err
}
