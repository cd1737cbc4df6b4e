//go:build interop && full

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
)

// A coordinator of Kafka 4 answers as of its high watermark. That of a new leader can be below commits
// that were acknowledged, and it stays there while the partition is under min.insync.replicas.
func TestCommitsAboveANewCoordinatorsHighWatermarkAreUnknown(t *testing.T) {
	t.Parallel()
	c := kafka.StartDedicated(t, kafka.V4, 2)
	gone, left := c.Nodes[0], c.Nodes[1]
	c.CreateTopicOn("orders", [][]int32{{2}})
	sendValues(t, &c.Clients, "orders", 10)
	commitGroupOffsets(t, &c.Clients, "readers", "orders", 5)
	c.SetConfigs("__consumer_offsets", "min.insync.replicas=2")
	left.Stop() // first, so that it stays eligible to lead
	gone.Stop()
	must(t, os.Remove(filepath.Join(left.LogDir(), "replication-offset-checkpoint")))
	left.Start()
	kafka.Eventually(t, "the coordinator", func() error {
		commits, err := left.Admin().FetchOffsets(left.Context(), "readers")
		if len(commits) > 0 {
			t.Fatalf("the broker shows %v, so this test proves nothing", commits)
		}
		return errors.Join(err, commits.Error())
	})

	lines := []string{
		"groups list",
		"groups describe --group readers",
		"assert --group readers lag<1",
		"retention run --topic orders --config retention.ms=1 --keep-unread --yes",
		"topics backup --to " + t.TempDir(),
	}
	ask := func(line string) kafka.Result {
		return kafka.Kdir(t, append(strings.Fields(line), "--bootstrap-server", left.Addr, "--timeout", "6s")...)
	}
	for _, line := range lines {
		if got := ask(line); !strings.Contains(got.Stderr, "may hide commits") || got.Code != 1 && line != "groups list" {
			t.Errorf("kdir %s exits %d:\n%s%s", line, got.Code, got.Stdout, got.Stderr)
		}
	}
	compact := ask("compact run --topic __consumer_offsets --roll --dry-run").Exits(1)
	if said := compact.Stdout + compact.Stderr; !strings.Contains(said, "serves nothing from offset 0 on") {
		t.Errorf("compact run does not say what it cannot read:\n%s", said)
	}
	read := kafka.Kdir(t, "records", "read", "--topic", "__consumer_offsets", "--isolation-level", "read_committed",
		"--log-dir", left.LogDir()).Exits(1)
	if !strings.Contains(read.Stderr, "has not caught up") {
		t.Errorf("records read does not say that the high watermark is set back:\n%s", read.Stderr)
	}
	if start := left.Offsets("orders")[0].Start; start != 0 {
		t.Errorf("orders starts at %d", start)
	}

	gone.Start()
	kafka.Eventually(t, "the commit", func() error {
		if got := ask("assert --group readers lag==5"); got.Code != 0 {
			return fmt.Errorf("exit %d: %s", got.Code, got.Stderr)
		}
		return nil
	})
}
