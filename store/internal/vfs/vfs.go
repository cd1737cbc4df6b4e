// Package vfs is the seam that all of store's disk access crosses, so that
// tests can put a disk that crashes or fills up in place of the real one.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"time"
)

// ErrLocked means that another process holds a lock.
var ErrLocked = errors.New("locked by another process")

// Info describes a directory entry. For a link it describes the target, if there is one.
type Info struct {
	Name      string
	Size      int64
	DiskBytes int64 // allocated blocks: far below Size for a preallocated index
	Mode      fs.FileMode
	ModTime   time.Time
	Changed   time.Time // ctime, which a rename sets
	UID, GID  int
	Link      bool
	Inode     uint64 // which a rename keeps
}

// Space describes a volume.
type Space struct {
	Volume uint64 // equal for paths on one volume
	Total  int64
	Free   int64 // what an unprivileged process, such as the broker, may use
}

// Reader is a file open for reading.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// Writer is a file open for writing. Nothing written is durable before Sync.
type Writer interface {
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// FS is a file system. A change to a directory's entries is durable only after SyncDir.
type FS interface {
	// List describes a directory's entries, sorted by name.
	List(dir string) ([]Info, error)
	Stat(path string) (Info, error)
	Space(path string) (Space, error)
	Open(path string) (Reader, error)

	// User returns who writes.
	User() User
	// Create makes an empty file, in place of any old one. Like Mkdir and Lock, it
	// gives the entry the owner and mode of User.Nearest(like) from its first instant.
	Create(path string, like Info) (Writer, error)
	// Update opens an existing file for writing. It does not follow a link.
	Update(path string) (Writer, error)
	Mkdir(path string, like Info) error
	Rename(from, to string) error
	// Remove deletes a file, a link or an empty directory.
	Remove(path string) error
	SetModTime(path string, t time.Time) error
	// SetAccess gives path the mode of like and, for root, its owner. It does not follow a link.
	SetAccess(path string, like Info) error
	SyncDir(path string) error
	// Uncache asks that a synced file be read from the disk next time, and not from memory.
	Uncache(path string)

	// Lock takes the lock that a JVM takes on a file. A file that it had to
	// create is removed again on release.
	Lock(path string, like Info) (io.Closer, error)
	// Locked reports whether a process holds that lock, without taking it.
	Locked(path string) bool
	// WriterIn finds another process that has a file in dir open for writing,
	// on systems that show it.
	WriterIn(dir string) (pid int, found bool)
}
