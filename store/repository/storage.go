package repository

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"sync"
	"time"

	"kdir/store/internal/vfs"
)

// Storage holds a repository's files, under names with slashes. It is safe for concurrent use.
type Storage interface {
	// String names the place for people.
	fmt.Stringer
	// List returns the entries of a directory, "" for the top. One that does not exist is empty.
	List(ctx context.Context, dir string) ([]File, error)
	// Read fills p from a position, and returns less only at the end of the file. A missing file gives fs.ErrNotExist.
	Read(ctx context.Context, name string, at int64, p []byte) (int, error)
	// Put makes a file appear whole, and durably.
	Put(ctx context.Context, name string, content []byte) error
	// Remove deletes files durably. A missing file is not an error.
	Remove(ctx context.Context, names ...string) error
}

// File is an entry of a Storage, by its whole name.
type File struct {
	Name     string
	Size     int64
	Modified time.Time
	IsDir    bool
}

// Dir is a Storage in a file system.
type Dir struct {
	Path string
	FS   vfs.FS
	// New entries take the owner and mode of these.
	DirModel, FileModel vfs.Info

	made sync.Map // of func() error, by directory
}

// Withhold takes permissions away from all that is added.
func (d *Dir) Withhold(permissions fs.FileMode) {
	d.DirModel.Mode &^= permissions
	d.FileModel.Mode &^= permissions
}

// withholdLike shuts out of all that is added whoever cannot read a file.
func (d *Dir) withholdLike(name string) {
	info, err := d.FS.Stat(d.join(name))
	if err != nil {
		return // reading the file reports it
	}
	if info.Mode&0o004 == 0 {
		d.Withhold(0o007)
	}
	if sameGroup := info.GID == d.FileModel.GID; sameGroup && info.Mode&0o040 == 0 || !sameGroup && info.Mode&0o004 == 0 {
		d.Withhold(0o070)
	}
}

func (d *Dir) String() string { return d.Path }

func (d *Dir) join(name string) string { return filepath.Join(d.Path, name) }

// List implements Storage.
func (d *Dir) List(_ context.Context, dir string) ([]File, error) {
	entries, err := d.FS.List(d.join(dir))
	if isMissing(err) {
		return nil, nil
	}
	files := make([]File, len(entries))
	for i, e := range entries {
		files[i] = File{path.Join(dir, e.Name), e.Size, e.ModTime, e.Mode.IsDir()}
	}
	return files, err
}

// Read implements Storage.
func (d *Dir) Read(ctx context.Context, name string, at int64, p []byte) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	file, err := d.FS.Open(d.join(name))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	n, err := file.ReadAt(p, at)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// Put implements Storage.
func (d *Dir) Put(_ context.Context, name string, content []byte) error {
	final := d.join(name)
	dir := filepath.Dir(final)
	once, _ := d.made.LoadOrStore(dir, sync.OnceValue(func() error { return d.makeDirs(dir) }))
	if err := once.(func() error)(); err != nil {
		return err
	}
	if len(content) == 0 {
		file, err := d.FS.Create(final, d.FileModel)
		if errors.Is(err, fs.ErrExist) {
			return nil // two first runs have both named the format
		}
		if err != nil {
			return err
		}
		return errors.Join(file.Close(), d.FS.SyncDir(dir))
	}
	temporary := final + temporarySuffix
	file, err := d.FS.Create(temporary, d.FileModel)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(content, 0); err == nil {
		err = file.Sync()
		vfs.DropWritten(file) // the page cache is the broker's
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = d.FS.Rename(temporary, final)
	}
	if err != nil {
		_ = d.FS.Remove(temporary) // the disk may be full; a prune removes what stays
		return err
	}
	return d.FS.SyncDir(dir)
}

// makeDirs syncs the parent also of a directory that exists, since a killed run may have made it.
func (d *Dir) makeDirs(dir string) error {
	_, err := d.FS.Stat(dir)
	if isMissing(err) {
		if err := d.makeDirs(filepath.Dir(dir)); err != nil {
			return err
		}
		err = d.FS.Mkdir(dir, d.DirModel)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := d.FS.SyncDir(filepath.Dir(dir)); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil // a parent that this user may not read has no entry of this user's making
}

// Remove implements Storage. It takes empty directories too, and leaves one that has other files.
func (d *Dir) Remove(_ context.Context, names ...string) error {
	dirs := map[string]bool{}
	for _, name := range names {
		// Go counts a directory that is not empty as one that exists.
		if err := d.FS.Remove(d.join(name)); err != nil && !isMissing(err) && !errors.Is(err, fs.ErrExist) {
			return err
		}
		dirs[filepath.Dir(d.join(name))] = true
	}
	for dir := range dirs {
		if err := d.FS.SyncDir(dir); err != nil && !isMissing(err) {
			return err
		}
	}
	return nil
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }
