//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
)

func TestAssertWaitsThroughABrokersStart(t *testing.T) {
	t.Parallel()
	node := kafka.Start(t, kafka.V4)
	node.Stop()
	wait := kafka.KdirCommand(t, "assert", "--bootstrap-server", node.Addr, "--timeout", "3s", "--wait", "5m", "--topic", "late",
		"brokers_down == 0", "under_replicated_partitions == 0", "partitions == 2", "log.retention.hours == 168")
	var table bytes.Buffer
	wait.Stdout = &table
	pipe, err := wait.StderrPipe()
	must(t, err)
	must(t, wait.Start())
	notes := bufio.NewReader(pipe)
	if first, _ := notes.ReadString('\n'); !strings.Contains(first, "Waiting for up to 5m") {
		t.Fatalf("while the broker is down, assert says %q", first)
	}
	node.Start()
	node.CreateTopic("late", 2)
	rest, _ := io.ReadAll(notes)
	if err := wait.Wait(); err != nil || !strings.Contains(table.String(), "4 passed, 0 failed") {
		t.Errorf("assert ended with %v:\n%s%s", err, &table, rest)
	}
}
