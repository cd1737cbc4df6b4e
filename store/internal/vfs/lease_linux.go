package vfs

import (
	"errors"
	"os"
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
		_, err := unix.FcntlInt(uintptr(d.fd), unix.F_SETLEASE, unix.F_RDLCK)
		if !errors.Is(err, unix.EAGAIN) {
			_, _ = unix.FcntlInt(uintptr(d.fd), unix.F_SETLEASE, unix.F_UNLCK)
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
