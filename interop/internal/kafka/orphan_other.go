//go:build !linux

package kafka

import "syscall"

// DieWithParent can do nothing here, so only the tests' cleanups end a child.
func DieWithParent() *syscall.SysProcAttr { return nil }
