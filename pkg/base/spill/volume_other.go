//go:build !linux

package spill

import "golang.org/x/sys/unix"

func isInMemory(*unix.Statfs_t) bool { return false }
