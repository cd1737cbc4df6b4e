package compact

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// allocate returns a zeroed table and the function that frees it. A large one
// comes straight from the system: the collector would let outgrown tables pile
// up to twice the memory allowed.
func allocate(slots int) (table []sighting, release func()) {
	if size := slots * slotBytes; size >= hugePage/2 {
		memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		if err == nil {
			preferHugePages(memory)
			return unsafe.Slice((*sighting)(unsafe.Pointer(&memory[0])), slots), func() { _ = unix.Munmap(memory) }
		}
	}
	return make([]sighting, slots), func() {}
}
