package vfs

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// OS is the real file system.
//
// Reading uses bare descriptors: on a node with thousands of partitions, the
// set-up of an os.File costs more than the few bytes read from each file.
type OS struct {
	// Pace, if set, gets the size of each read from a segment, and may wait.
	Pace func(bytes int64)
	// KeepCache lets the segments that it reads stay in the page cache.
	KeepCache bool
}

var direntBuffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

func (OS) List(dir string) ([]Info, error) {
	fd, err := open(dir, unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	names, err := readNames(fd)
	if err != nil {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: err}
	}
	slices.Sort(names)
	infos := make([]Info, 0, len(names))
	for _, name := range names {
		info, err := statAt(fd, name)
		switch {
		case errors.Is(err, fs.ErrNotExist): // a running broker removed it
		case err != nil:
			return nil, &fs.PathError{Op: "stat", Path: dir + "/" + name, Err: err}
		default:
			infos = append(infos, info)
		}
	}
	return infos, nil
}

func readNames(fd int) ([]string, error) {
	buf := direntBuffers.Get().(*[16 << 10]byte)
	defer direntBuffers.Put(buf)
	names := make([]string, 0, 16)
	for {
		n, err := uninterrupted(func() (int, error) { return unix.ReadDirent(fd, buf[:]) })
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

func (OS) Stat(path string) (Info, error) {
	info, err := statAt(unix.AT_FDCWD, path)
	if err != nil {
		return Info{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	info.Name = filepath.Base(path)
	return info, nil
}

func statAt(dir int, name string) (Info, error) {
	var st unix.Stat_t
	_, err := uninterrupted(func() (int, error) { return 0, unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	if err != nil {
		return Info{}, err
	}
	link := st.Mode&unix.S_IFMT == unix.S_IFLNK
	if link {
		_ = unix.Fstatat(dir, name, &st, 0) // a dangling link stays irregular
	}
	mode := fs.FileMode(st.Mode & 0o777)
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
		if st.Mode&unix.S_ISGID != 0 {
			mode |= fs.ModeSetgid
		}
	default:
		mode |= fs.ModeIrregular
	}
	return Info{
		Name: name, Size: st.Size, DiskBytes: st.Blocks * 512, Mode: mode, Link: link,
		ModTime: time.Unix(st.Mtim.Unix()), Changed: time.Unix(st.Ctim.Unix()),
		UID: int(st.Uid), GID: int(st.Gid), Inode: st.Ino,
	}, nil
}

func (OS) Space(path string) (Space, error) {
	var volume unix.Statfs_t
	var st unix.Stat_t
	if err := errors.Join(unix.Statfs(path, &volume), unix.Stat(path, &st)); err != nil {
		return Space{}, &fs.PathError{Op: "measure the volume of", Path: path, Err: err}
	}
	block := blockSize(&volume)
	return Space{Volume: deviceOf(&st), Total: int64(volume.Blocks) * block, Free: int64(volume.Bavail) * block}, nil
}

func (o OS) Open(path string) (Reader, error) {
	fd, err := open(path, unix.O_NONBLOCK) // so that a pipe under a segment's name cannot hang us
	if err != nil {
		return nil, err
	}
	d := &descriptor{fd: fd, path: path}
	if strings.Contains(filepath.Base(path), ".log") {
		d.pace, d.cache.spared = o.Pace, !o.KeepCache
	}
	return d, nil
}

func open(path string, flags int) (int, error) {
	fd, err := uninterrupted(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|flags, 0) })
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

type descriptor struct {
	fd    int
	path  string
	pace  func(bytes int64)
	cache cacheGuard
}

func (d *descriptor) ReadAt(p []byte, at int64) (done int, _ error) {
	d.cache.beforeRead(d.fd, at, at+int64(len(p)))
	if d.pace != nil {
		defer func() { d.pace(int64(done)) }()
	}
	for done < len(p) {
		n, err := uninterrupted(func() (int, error) { return unix.Pread(d.fd, p[done:], at+int64(done)) })
		if err != nil {
			return done, &fs.PathError{Op: "read", Path: d.path, Err: err}
		}
		if n == 0 {
			return done, io.EOF
		}
		done += n
	}
	return done, nil
}

func (d *descriptor) Close() error {
	fd := d.fd
	d.cache.dropBelow(fd, math.MaxInt64)
	d.fd = -1 // a second Close must not hit a descriptor that was reused
	return unix.Close(fd)
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func (OS) Update(path string) (Writer, error) {
	return os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
}

func (OS) Rename(from, to string) error { return os.Rename(from, to) }

func (OS) Remove(path string) error { return os.Remove(path) }

func (OS) SetModTime(path string, t time.Time) error {
	err := os.Chtimes(path, time.Time{}, t)
	// Only its owner may set a file's time. A later one can only make records stay longer.
	if errors.Is(err, unix.EPERM) && !self().Privileged {
		return nil
	}
	return err
}

func (OS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
