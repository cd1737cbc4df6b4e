package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// The locks are fcntl locks, as a JVM's are. flock(2) would succeed even while a broker holds the lock.

type lock struct {
	file    *os.File
	created bool
}

func (OS) Lock(path string, like Info) (io.Closer, error) {
	held, err := openLock(path, like)
	if err != nil {
		return nil, err
	}
	err = unix.FcntlFlock(held.file.Fd(), setLock, &unix.Flock_t{Type: unix.F_WRLCK})
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EACCES), err == nil && !held.stillNamed():
		err = ErrLocked
	case err == nil:
		return held, nil
	}
	_ = held.file.Close()
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}

func openLock(path string, like Info) (*lock, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if !errors.Is(err, fs.ErrNotExist) {
		return &lock{file: file}, err
	}
	file, err = createLike(path, like)
	if errors.Is(err, fs.ErrExist) { // another process got there first
		err = &fs.PathError{Op: "lock", Path: path, Err: ErrLocked}
	}
	return &lock{file: file, created: true}, err
}

// stillNamed is false if the last holder removed the file after we opened it:
// our lock would then keep nobody out.
func (l *lock) stillNamed() bool {
	opened, err := l.file.Stat()
	named, nameErr := os.Stat(l.file.Name())
	return err == nil && nameErr == nil && os.SameFile(opened, named)
}

func (l *lock) Close() error {
	var err error
	if l.created {
		err = os.Remove(l.file.Name())
	}
	return errors.Join(err, l.file.Close())
}

func (OS) Locked(path string) bool {
	fd, err := open(path, unix.O_NONBLOCK)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(uintptr(fd), getLock, &probe) == nil && probe.Type != unix.F_UNLCK
}
