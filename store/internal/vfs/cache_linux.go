package vfs

import (
	"math"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// minGuardedBytes spares a listing of many small segments three system calls for each.
	minGuardedBytes = 64 << 10
	// The kernel's read-ahead grows with the distance read. The look ahead must stay in front of it.
	aheadFactor        = 32
	minAhead, maxAhead = 512 << 10, 64 << 20
	// dropStep is a multiple of the largest block of pages, of which the kernel drops all or nothing.
	dropStep = 4 << 20
)

// cacheGuard leaves the page cache as a reader found it. It notes which pages are
// absent ahead of the reads, and drops those, and only those, behind them.
//
// Linux calls every page present to a user who may not write the file, so then nothing is dropped.
type cacheGuard struct {
	spared bool

	mu          sync.Mutex
	size        int64
	first, seen int64 // where the reads began, and how far it has looked
	absent      []span
}

type span struct{ from, to int64 }

func (g *cacheGuard) beforeRead(fd int, from, to int64) {
	if !g.spared {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.size == 0 {
		var st unix.Stat_t
		_ = unix.Fstat(fd, &st) // the read reports a failure
		g.size = st.Size
	}
	if g.size < minGuardedBytes {
		return
	}
	if from < g.first || from >= g.seen {
		g.dropBelow(fd, math.MaxInt64)
		g.first = from &^ int64(os.Getpagesize()-1)
		g.seen = g.first
	}
	g.dropBelow(fd, from&^(dropStep-1))
	if ahead := min(max(aheadFactor*(to-g.first), minAhead), maxAhead); g.seen < min(to+ahead, g.size) {
		g.look(fd, min((to+2*ahead)&^(minAhead-1), g.size))
	}
}

// look notes the absent pages from g.seen on. Mapping a file reads none of it.
func (g *cacheGuard) look(fd int, to int64) {
	from, page := g.seen, int64(os.Getpagesize())
	g.seen = to
	mapped, err := unix.Mmap(fd, from, int(to-from), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return
	}
	defer func() { _ = unix.Munmap(mapped) }()
	present := make([]byte, (to-from+page-1)/page)
	if _, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), uintptr(len(mapped)),
		uintptr(unsafe.Pointer(&present[0]))); errno != 0 {
		return
	}
	for i, flags := range present {
		switch at, last := from+int64(i)*page, len(g.absent)-1; {
		case flags&1 != 0:
		case last >= 0 && g.absent[last].to == at:
			g.absent[last].to += page
		default:
			g.absent = append(g.absent, span{at, at + page})
		}
	}
}

func (g *cacheGuard) dropBelow(fd int, end int64) {
	for len(g.absent) > 0 && g.absent[0].from < end {
		s := &g.absent[0]
		to := min(s.to, end)
		_ = unix.Fadvise(fd, s.from, to-s.from, unix.FADV_DONTNEED) // only advice
		if s.from = to; s.from == s.to {
			g.absent = g.absent[1:]
		}
	}
}

// ReadOnce turns read-ahead off for a file that is closed after one read. Pages that are still arriving cannot be dropped.
func ReadOnce(r Reader) {
	if d, isDescriptor := r.(*descriptor); isDescriptor && d.cache.spared {
		_ = unix.Fadvise(d.fd, 0, 0, unix.FADV_RANDOM) // only advice
	}
}

// DropWritten takes what the disk has of a new file out of the page cache, and has the disk begin on the rest.
func DropWritten(w Writer) {
	if file, isFile := w.(*os.File); isFile {
		_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) // only advice
	}
}
