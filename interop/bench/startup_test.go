//go:build bench

package bench

import (
	"os/exec"
	"path/filepath"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

// releasedCommit is the last release.
const releasedCommit = "8fb07ca"

// TestStartUp takes the best of many runs, in turn, since each lasts only some milliseconds.
func TestStartUp(t *testing.T) {
	released, node := buildReleased(t), dataset{storetest.Fixture(t, "kraft-4.4")}
	for _, line := range []struct {
		name string
		args []string
	}{
		{"--help", []string{"--help"}},
		{"topics list", []string{"topics", "list", "--server-properties", node.Properties()}},
	} {
		var peer cost
		ours := bestOf(100, func() cost {
			old := kafka.KdirCommand(t, line.args...)
			old.Path = released
			if took := measure(t, old); peer.Time == 0 || took.Time < peer.Time {
				peer = took
			}
			return measure(t, kafka.KdirCommand(t, line.args...))
		})
		report(t, row{
			Name: "start-up, " + line.name, Peer: "kdir at " + releasedCommit, Aim: within(0.75), Kdir: ours, PeerTime: peer.Time,
		})
	}
}

// buildReleased builds that commit from this repository's history, and returns the binary.
func buildReleased(t *testing.T) string {
	dir := t.TempDir()
	archive := filepath.Join(dir, "source.tar")
	for _, step := range [][]string{
		{"git", "-C", filepath.Join("..", ".."), "archive", "--output", archive, releasedCommit},
		{"tar", "-C", dir, "-xf", archive},
		{"make", "-C", dir, "build"},
	} {
		if output, err := exec.CommandContext(t.Context(), step[0], step[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v; it needs a clone with the whole history\n%s", step, err, output)
		}
	}
	return filepath.Join(dir, "bin", "kdir")
}
