//go:build !linux

package scratch

import "golang.org/x/sys/unix"

func isInMemory(*unix.Statfs_t) bool { return false }
