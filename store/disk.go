package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"kdir/store/internal/vfs"
	"kdir/store/properties"
	"kdir/store/record"
)

// Limits on the files that are read whole. Each is far above real use.
const (
	maxTextBytes  = 64 << 20  // checkpoints and properties
	maxStateBytes = 512 << 20 // a producer snapshot or an index
)

// disk is what every reading type shares: the file system and the limits on the sizes that its files may claim.
type disk struct {
	fs     vfs.FS
	limits record.Limits
}

// readFile returns a whole file, or refuses one of more than limit bytes.
func (d disk) readFile(path string, limit int64) ([]byte, error) {
	info, err := d.fs.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode.IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size > limit:
		return nil, fmt.Errorf("%s has %d bytes, over the limit of %d for a file of its kind", path, info.Size, limit)
	}
	file, err := d.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	// One byte more, to notice a running broker putting a longer file in its place.
	data := make([]byte, info.Size+1)
	n, err := file.ReadAt(data, 0)
	switch {
	case errors.Is(err, io.EOF):
		return data[:n], nil
	case err != nil:
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, limit))
}

func (d disk) readProperties(path string) (map[string]string, error) {
	data, err := d.readFile(path, maxTextBytes)
	if err != nil {
		return nil, err
	}
	values, err := properties.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}

// writeFile makes a file and syncs it. Its name is durable once its directory is synced.
func (d disk) writeFile(path string, like vfs.Info, content io.Reader) error {
	file, err := d.fs.Create(path, like)
	if err != nil {
		return err
	}
	if _, err = io.Copy(io.NewOffsetWriter(file, 0), content); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = d.fs.Remove(path) // half a file is of no use, and the disk may be full
	}
	return err
}

// replaceFile puts content at path in one step, by way of path+suffix. A crash
// leaves the old content or the new; the caller syncs the directory.
func (d disk) replaceFile(path, suffix string, like vfs.Info, content io.Reader) error {
	if err := d.writeFile(path+suffix, like, content); err != nil {
		return err
	}
	return d.fs.Rename(path+suffix, path)
}

// cutFile shortens a file and syncs it. It keeps the modification time, which
// is the age of records that have no timestamps.
func (d disk) cutFile(f *File, size int64) error {
	file, err := d.fs.Update(f.Path())
	if err != nil {
		return err
	}
	if size < f.Size() {
		err = errors.Join(file.Truncate(size), d.fs.SetModTime(f.Path(), f.ModTime()))
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// makeDirs makes a directory and its missing parents, durably.
func (d disk) makeDirs(path string, like vfs.Info) error {
	if _, err := d.fs.Stat(path); !isMissing(err) {
		return err
	}
	if err := d.makeDirs(filepath.Dir(path), like); err != nil {
		return err
	}
	if err := d.fs.Mkdir(path, like); err != nil {
		return err
	}
	return d.fs.SyncDir(filepath.Dir(path))
}

// removeIfPresent deletes a file that an interrupted run may have deleted already.
func (d disk) removeIfPresent(path string) error {
	if err := d.fs.Remove(path); !isMissing(err) {
		return err
	}
	return nil
}

func (d disk) putDurably(path string, like vfs.Info, content []byte) error {
	if err := d.replaceFile(path, temporarySuffix, like, bytes.NewReader(content)); err != nil {
		return err
	}
	return d.fs.SyncDir(filepath.Dir(path))
}

func (d disk) removeDurably(path string) error {
	if err := d.removeIfPresent(path); err != nil {
		return err
	}
	return d.fs.SyncDir(filepath.Dir(path))
}
