package vfs

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Leases see every user and every container. The kernel grants one to the
// file's owner or to root, on most local file systems.

// OpenForWriting reports whether any process is known to have the file open for writing.
func OpenForWriting(file Reader) bool {
	d, onDisk := file.(*descriptor)
	if !onDisk {
		return false
	}
	// A child that was just forked holds its parent's files for a moment.
	for range 10 {
		if !errors.Is(tryReadLease(d), unix.EAGAIN) {
			return false
		}
		time.Sleep(20 * time.Millisecond)
	}
	return true
}

// KeepOthersOut makes whoever opens the file wait until it is closed, for at
// most fs.lease-break-time. It does nothing if the file is open elsewhere already.
func KeepOthersOut(file Writer) {
	if f, onDisk := file.(*os.File); onDisk {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	}
}

// ProvesNoWriter reports whether leases show that no other process has a file in dir open for writing. That is much
// quicker than WriterIn, which goes through the files of every process. own holds this process's writers there, by name.
func ProvesNoWriter(fs FS, dir string, own map[string]Writer) bool {
	entries, err := fs.List(dir)
	return err == nil && !slices.ContainsFunc(entries, func(entry Info) bool {
		if file, isOwn := own[entry.Name]; isOwn { // to open it again would break its lease
			return !keepsOthersOut(file)
		}
		return !entry.Mode.IsRegular() || !getsReadLease(fs, filepath.Join(dir, entry.Name))
	})
}

func keepsOthersOut(file Writer) bool {
	f, onDisk := file.(*os.File)
	if !onDisk {
		return false
	}
	lease, err := unix.FcntlInt(f.Fd(), unix.F_GETLEASE, 0)
	return err == nil && lease == unix.F_WRLCK
}

func getsReadLease(fs FS, path string) bool {
	file, err := fs.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	d, onDisk := file.(*descriptor)
	return onDisk && tryReadLease(d) == nil
}

func tryReadLease(d *descriptor) error {
	_, err := unix.FcntlInt(uintptr(d.fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(d.fd), unix.F_SETLEASE, unix.F_UNLCK) // closing the file ends it too
	}
	return err
}
