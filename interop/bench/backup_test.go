//go:build bench

package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
)

func TestBackup(t *testing.T) {
	data, work := workload(t, record.None), t.TempDir()
	backup, target := filepath.Join(work, "backup"), filepath.Join(work, "target")
	into := func(dir string, command func() *exec.Cmd) cost {
		must(t, os.RemoveAll(dir))
		syscall.Sync()
		return measure(t, command())
	}
	cp := func() *exec.Cmd {
		return exec.CommandContext(t.Context(), "sh", "-c", `cp -a --reflink=never "$0" "$1" && sync "$1"/* "$1"`,
			filepath.Join(data.LogDir(), workloadTopic+"-0"), target)
	}
	save := func() *exec.Cmd {
		return kafka.KdirCommand(t, "topics", "backup", "--server-properties", data.Properties(), "--to", backup)
	}

	peer := bestOf(3, func() cost { return into(target, cp) }).Time
	for _, r := range []row{
		{Name: "topics backup", Aim: within(1.3), Kdir: bestOf(3, func() cost { return into(backup, save) })},
		{Name: "topics backup, nothing new", Aim: fasterBy(10), Kdir: bestOf(3, func() cost { return measure(t, save()) })},
	} {
		r.Peer, r.PeerTime, r.MaxMemory = "cp, then sync", peer, 100e6
		report(t, r)
	}
}
