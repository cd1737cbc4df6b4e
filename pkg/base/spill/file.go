package spill

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// This file makes temporary files. They have no name, so they cannot outlive
// the process, and they never fill their volume, which may be the broker's.

// ErrUnusable ends every error of making or writing a File.
var ErrUnusable = errors.New("set TMPDIR to a directory on a disk with free space")

// checkBytes is how much is written between two looks at the free space.
const checkBytes = 64 << 20

// Need says how much of a volume a File may take.
type Need int

const (
	// Required work has no other way. It leaves a tenth of the volume or 1 GB, whichever is less.
	Required Need = iota
	// Optional work only saves time. It leaves a tenth, and does not use a volume that is in memory.
	Optional
)

// File is written from start to end, and read anywhere.
type File struct {
	file *os.File
	dir  string
	need Need
	size int64
}

// NewFile makes an empty file in dir.
func NewFile(dir string, need Need) (*File, error) {
	f := &File{dir: dir, need: need}
	var err error
	if f.file, err = os.CreateTemp(dir, "kdir-"); err != nil {
		return nil, unusable(err)
	}
	if err = os.Remove(f.file.Name()); err == nil && need == Optional {
		err = f.checkRoom()
	}
	if err != nil {
		f.Close()
		return nil, unusable(err)
	}
	return f, nil
}

// Write implements io.Writer.
func (f *File) Write(data []byte) (int, error) {
	if f.size/checkBytes != (f.size+int64(len(data)))/checkBytes {
		if err := f.checkRoom(); err != nil {
			return 0, unusable(err)
		}
	}
	n, err := f.file.Write(data)
	f.size += int64(n)
	return n, unusable(err)
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(data []byte, at int64) (int, error) { return f.file.ReadAt(data, at) }

// Size is what has been written.
func (f *File) Size() int64 { return f.size }

// Close frees the space. A nil File has none.
func (f *File) Close() {
	if f != nil {
		_ = f.file.Close() // its content is no longer wanted
	}
}

func (f *File) checkRoom() error {
	var volume unix.Statfs_t
	if err := unix.Statfs(f.dir, &volume); err != nil {
		return fmt.Errorf("%s: %w", f.dir, err)
	}
	block := uint64(volume.Bsize)
	switch {
	case f.need == Optional && isInMemory(&volume):
		return fmt.Errorf("%s is in memory", f.dir)
	case volume.Bavail*block < f.need.leaves(volume.Blocks*block):
		return fmt.Errorf("%s is nearly full", f.dir)
	}
	return nil
}

func (n Need) leaves(totalBytes uint64) uint64 {
	if n == Optional {
		return totalBytes / 10
	}
	return min(totalBytes/10, 1e9)
}

func unusable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write a temporary file: %w; %w", err, ErrUnusable)
}
