package vfs

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// An entry begins with its owner and mode. If it got them in a second step, a
// kill between the two would leave a file on which the broker dies.

var self = sync.OnceValue(func() User {
	groups, _ := os.Getgroups() // without them, fewer users may write
	return User{UID: os.Geteuid(), GID: os.Getegid(), Groups: groups, Privileged: os.Geteuid() == 0 && mayChown()}
})

func (OS) User() User { return self() }

func (OS) Create(path string, like Info) (Writer, error) {
	// A fresh inode, so that no link, hard or soft, is written through.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return createLike(path, like)
}

func createLike(path string, like Info) (file *os.File, err error) {
	like = self().Nearest(like)
	err = makeAs(like, func() (err error) {
		file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, like.Mode.Perm())
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := applyRemainingAccess(file, like); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(path))
	}
	return file, nil
}

func (OS) Mkdir(path string, like Info) error {
	like = self().Nearest(like)
	if err := makeAs(like, func() error { return os.Mkdir(path, like.Mode.Perm()) }); err != nil {
		return err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err == nil {
		err = errors.Join(applyRemainingAccess(dir, like), dir.Close())
	}
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

var (
	// Reading the umask changes it, so that is done before other goroutines run.
	umask = func() int {
		mask := unix.Umask(0o077)
		unix.Umask(mask)
		return mask
	}()
	umaskChange sync.Mutex
)

// makeAs runs a call that makes one entry, so that the entry begins with like's owner and mode.
func makeAs(like Info, create func() error) error {
	if wanted := int(like.Mode.Perm()); umask&wanted != 0 {
		umaskChange.Lock()
		defer umaskChange.Unlock()
		defer unix.Umask(unix.Umask(umask &^ wanted))
	}
	if me := self(); me.Privileged && (like.UID != me.UID || like.GID != me.GID) {
		// An NFS server may refuse the owner a directory that it opens to root.
		if err := asOwner(like, create); !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return create()
}

// applyRemainingAccess sets the owner and mode that an entry could not be created with, such as a group other than
// its setgid directory's. It never takes the setgid bit away.
func applyRemainingAccess(f *os.File, like Info) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	has, me := info.Sys().(*syscall.Stat_t), self()
	switch {
	case me.Privileged && (int(has.Uid) != like.UID || int(has.Gid) != like.GID):
		err = f.Chown(like.UID, like.GID)
	case int(has.Gid) != like.GID && me.InGroup(like.GID):
		err = f.Chown(-1, like.GID)
	}
	if mode := like.Mode&AccessBits | info.Mode()&fs.ModeSetgid; err == nil && mode != info.Mode()&AccessBits {
		err = f.Chmod(mode | info.Mode()&fs.ModeSticky)
	}
	return err
}

func (OS) SetAccess(path string, like Info) error {
	if self().Privileged {
		file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		return errors.Join(applyRemainingAccess(file, like), file.Close())
	}
	// By name, since an owner cannot open a file whose mode shuts them out.
	switch info, err := os.Lstat(path); {
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0:
		return &fs.PathError{Op: "chmod", Path: path, Err: unix.ELOOP}
	case int(info.Sys().(*syscall.Stat_t).Uid) != like.UID:
		return &fs.PathError{Op: "chown", Path: path, Err: unix.EPERM}
	}
	return os.Chmod(path, like.Mode&AccessBits)
}
