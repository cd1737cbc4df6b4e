package vfs

import (
	"os"

	"golang.org/x/sys/unix"
)

// directBlock is a multiple of every disk's sector size.
const directBlock = 4096

// Direct returns a writer that sends whole blocks of a new file straight to the disk, which costs a fraction of filling the
// page cache first. From the first write that the kernel cannot take that way, it writes as usual. Sync is still needed.
func Direct(w Writer) Writer {
	file, isFile := w.(*os.File)
	if !isFile || setDirect(file, true) != nil {
		return w
	}
	return &directFile{File: file, direct: true}
}

type directFile struct {
	*os.File
	direct bool
}

func (f *directFile) WriteAt(p []byte, at int64) (int, error) {
	if !f.direct {
		return f.File.WriteAt(p, at)
	}
	if len(p)%directBlock == 0 && at%directBlock == 0 {
		// The memory must be aligned too. Go's large allocations are, but nothing promises that.
		// File systems refuse with various errors. One that is about the disk comes again below, or from Sync.
		if n, err := f.File.WriteAt(p, at); err == nil {
			return n, nil
		}
	}
	if err := setDirect(f.File, false); err != nil {
		return 0, err
	}
	f.direct = false
	return f.File.WriteAt(p, at)
}

func setDirect(file *os.File, on bool) error {
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	if flags &^= unix.O_DIRECT; on {
		flags |= unix.O_DIRECT
	}
	if err == nil {
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETFL, flags)
	}
	return err
}
