//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
)

func TestRestore(t *testing.T) {
	data, work := workload(t, record.LZ4), t.TempDir()
	backup, target := filepath.Join(work, "backup"), filepath.Join(work, "target")
	kafka.Kdir(t, "topics", "backup", "--server-properties", data.Properties(), "--to", backup).OK()
	afresh := func(command func() *exec.Cmd) cost {
		return bestOf(3, func() cost {
			must(t, os.RemoveAll(target))
			syscall.Sync()
			return measure(t, command())
		})
	}
	peer := afresh(func() *exec.Cmd {
		return exec.CommandContext(t.Context(), "sh", "-c", `cp -a --reflink=never "$0" "$1" && sync "$1"/* "$1"`,
			filepath.Join(data.LogDir(), workloadTopic+"-0"), target)
	}).Time
	stopped := afresh(func() *exec.Cmd {
		return kafka.KdirCommand(t, "topics", "restore", "--from", backup, "--log-dir", target)
	})
	report(
		t,
		row{
			Name:      "topics restore, stopped node",
			Peer:      "cp, then sync",
			Aim:       within(1.3),
			MaxMemory: 100e6,
			Kdir:      stopped,
			PeerTime:  peer,
		},
	)

	// The time includes reading every record back through the broker.
	node, copies := kafka.Start(t, kafka.V4), 0
	running := afresh(func() *exec.Cmd {
		copies++
		return node.KdirCommand("topics", "restore", "--from", backup, "--as", fmt.Sprint("copy-", copies),
			"--bootstrap-server", node.Addr)
	})
	if got := node.Offsets("copy-1")[0]; got.End != int64(scaled(workloadRecords)) {
		t.Fatalf("the broker serves %+v", got)
	}
	report(
		t,
		row{
			Name:      "topics restore, running broker",
			Peer:      "cp, then sync",
			Aim:       within(4),
			MaxMemory: 100e6,
			Kdir:      running,
			PeerTime:  peer,
		},
	)
}
