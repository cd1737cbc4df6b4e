package spill

import "golang.org/x/sys/unix"

func isInMemory(volume *unix.Statfs_t) bool { return volume.Type == unix.TMPFS_MAGIC }
