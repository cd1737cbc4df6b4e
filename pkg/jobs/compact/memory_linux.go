package compact

import "golang.org/x/sys/unix"

// preferHugePages spares most lookups a TLB miss. It is only a hint.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
