package store

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"kdir/store/internal/vfs"
)

// lateLocks is the file system of a writer that found no room for a .lock file,
// which a clean stop deletes. A broker has no room for it either, so the writer
// goes ahead. It tries the lock again before every change and right after every
// removal, and changes nothing more once another process has taken the lock first.
type lateLocks struct {
	vfs.FS

	mu      sync.Mutex
	waiting []*Dir
	held    []io.Closer
	began   bool
	lost    error
}

// add lets a dir wait for its lock. Until then a lock on meta.properties keeps a second kdir out.
func (l *lateLocks) add(d *Dir) error {
	substitute, err := l.Lock(d.IdentityPath(), d.fileModel())
	if err == nil {
		l.waiting, l.held = append(l.waiting, d), append(l.held, substitute)
	}
	return err
}

func (l *lateLocks) take() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.began {
		l.began, l.lost = true, l.checkUntouched()
	}
	var waiting []*Dir
	for _, d := range l.waiting {
		if l.lost != nil {
			break
		}
		switch lock, err := l.Lock(d.join(lockName), d.fileModel()); {
		case err == nil:
			l.held = append(l.held, lock)
		case isDiskFull(err):
			waiting = append(waiting, d)
		default:
			l.lost = d.lockFailure(err)
		}
	}
	l.waiting = waiting
	return l.lost
}

// checkUntouched notices a broker that has come and gone since the listing, as during a prompt.
func (l *lateLocks) checkUntouched() error {
	for _, d := range l.waiting {
		info, err := l.Stat(d.Path)
		if err != nil {
			return err
		}
		if !info.ModTime.Equal(d.info.ModTime) {
			return fmt.Errorf("%w: another process changed %s while there was no room for its %s; try again", ErrInUse,
				d.Path, lockName)
		}
	}
	return nil
}

func (l *lateLocks) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var errs []error
	for _, lock := range l.held {
		errs = append(errs, lock.Close())
	}
	l.waiting, l.held = nil, nil
	return errors.Join(errs...)
}

func (l *lateLocks) change(step func() error) error {
	if err := l.take(); err != nil {
		return err
	}
	return step()
}

func (l *lateLocks) Remove(path string) error {
	err := l.change(func() error { return l.FS.Remove(path) })
	if err == nil {
		_ = l.take() // the next change reports any failure
	}
	return err
}

func (l *lateLocks) Create(path string, like vfs.Info) (vfs.Writer, error) {
	if err := l.take(); err != nil {
		return nil, err
	}
	return l.FS.Create(path, like)
}

func (l *lateLocks) Update(path string) (vfs.Writer, error) {
	if err := l.take(); err != nil {
		return nil, err
	}
	return l.FS.Update(path)
}

func (l *lateLocks) Mkdir(path string, like vfs.Info) error {
	return l.change(func() error { return l.FS.Mkdir(path, like) })
}

func (l *lateLocks) Rename(from, to string) error {
	return l.change(func() error { return l.FS.Rename(from, to) })
}

func (l *lateLocks) SetModTime(path string, t time.Time) error {
	return l.change(func() error { return l.FS.SetModTime(path, t) })
}

func (l *lateLocks) SetAccess(path string, like vfs.Info) error {
	return l.change(func() error { return l.FS.SetAccess(path, like) })
}

func (l *lateLocks) SyncDir(path string) error {
	return l.change(func() error { return l.FS.SyncDir(path) })
}
