package kafka

import "syscall"

// DieWithParent covers a test binary that is killed or times out, when no cleanup runs.
func DieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
