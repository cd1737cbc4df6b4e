package ui

import (
	"io/fs"
	"net"
	"syscall"
	"testing"
)

func TestABrokenConnectionIsNotAClosedPipe(t *testing.T) {
	if !IsClosedPipe(&fs.PathError{Op: "write", Path: "stdout", Err: syscall.EPIPE}) ||
		IsClosedPipe(&net.OpError{Op: "write", Err: syscall.EPIPE}) {
		t.Error("only a reader that has left may end a command silently")
	}
}
