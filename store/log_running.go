package store

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"kdir/store/internal/vfs"
)

// attempts is how often a reader starts over when a running broker changes the files under it.
const attempts = 5

// outdatedError means that a running broker has deleted or replaced a file since it was listed. That is not damage.
type outdatedError struct{ path string }

func (e *outdatedError) Error() string {
	return fmt.Sprintf("the running broker deleted or replaced %s while it was being read; try again", e.path)
}

func (*outdatedError) Unwrap() error { return fs.ErrNotExist }

// IsOutdated reports whether err only means that a running broker has changed a log since it was listed.
func IsOutdated(err error) bool {
	_, is := errors.AsType[*outdatedError](err)
	return is
}

// Reread calls read, which must list the log itself, and a few times more while its listing goes out of date.
func Reread[T any](read func() (T, error)) (result T, err error) {
	for range attempts {
		result, err = read()
		if !IsOutdated(err) {
			break
		}
	}
	return result, err
}

// openListed opens the very file that was listed, whatever name a running broker
// has given it since. The cleaner puts another file under the same name, and
// keeps the old one as .deleted for file.delete.delay.ms.
func (f *File) openListed() (vfs.Reader, error) {
	settled := strings.TrimSuffix(f.Path(), string(Swap))
	for _, path := range slices.Compact([]string{f.Path(), settled, settled + string(Deleted)}) {
		reader, err := f.in.fs.Open(path)
		if isMissing(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		now, err := f.in.fs.Stat(path)
		if err == nil && now.Inode == f.info.Inode {
			return reader, nil
		}
		_ = reader.Close()
		if err != nil && !isMissing(err) {
			return nil, err
		}
	}
	return nil, &outdatedError{f.Path()}
}

// listFiles lists the directory. A listing is not atomic, and can miss a file
// that is being renamed. So if a running broker may have changed the directory meanwhile, it is listed again until two listings agree.
func (p *Partition) listFiles() ([]vfs.Info, error) {
	const coarsestClock = 2 * time.Second // of a file system
	began := time.Now()
	entries, err := p.fs.List(p.Path)
	if err != nil || p.State() != Running {
		return entries, err
	}
	if dir, err := p.fs.Stat(p.Path); err != nil || dir.ModTime.Before(began.Add(-coarsestClock)) {
		return entries, err
	}
	for range attempts {
		earlier := entries
		entries, err = p.fs.List(p.Path)
		if err != nil ||
			slices.EqualFunc(earlier, entries, func(a, b vfs.Info) bool { return a.Name == b.Name && a.Inode == b.Inode }) {
			break
		}
	}
	return entries, err
}
