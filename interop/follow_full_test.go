//go:build interop && full

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

// follow starts a reader, and returns what it has printed so far.
func follow(t *testing.T, command *exec.Cmd) func() []kafka.Record {
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	must(t, err)
	command.Stdout, command.Stderr = out, t.Output()
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the test's end kills it
	return func() []kafka.Record {
		text, err := os.ReadFile(out.Name())
		must(t, err)
		return storetest.JSONLines[kafka.Record](t, text[:bytes.LastIndexByte(text, '\n')+1])
	}
}

func TestFollowAcrossRollsCompactionAndALeaderChange(t *testing.T) {
	t.Parallel()
	// No reader can be asked for what the cleaner took before a replica had it.
	const holdCleaner = "min.compaction.lag.ms=3600000"
	c := kafka.StartDedicated(t, kafka.V4, 3, "replica.high.watermark.checkpoint.interval.ms=200")
	for _, node := range c.Nodes {
		node.Restart(kafka.RunCleaner)
	}
	c.CreateReplicatedTopic("t", 1, 3, kafka.V4.SegmentBytes(4096), "cleanup.policy=compact",
		"min.cleanable.dirty.ratio=0.01", holdCleaner, "file.delete.delay.ms=0")
	args := []string{
		"records",
		"read",
		"--topic",
		"t",
		"--follow",
		"-o",
		"json",
		"--encoding",
		"base64",
		"--isolation-level",
		"read_uncommitted",
	}
	readers := map[string]func() []kafka.Record{
		"live": follow(t, kafka.KdirCommand(t, append(args, "--timeout", "2m", "--bootstrap-server", c.Addr)...)),
	}
	for i, node := range c.Nodes {
		readers[fmt.Sprint("disk ", i+1)] = follow(t, node.KdirCommand(args...))
	}
	var want []kafka.Record
	produce := func() {
		want = append(
			want,
			c.Produce(
				kafka.Workload{
					Topic:    "t",
					Seed:     uint64(len(want)),
					Keys:     20,
					Codecs:   kafka.AllCodecs(),
					Producer: kafka.Idempotent,
				},
			)...)
	}
	caughtUp := func() {
		for name, read := range readers {
			kafka.Eventually(t, name, func() error {
				if diff := kafka.Diff(want, read()); diff != "" {
					return errors.New(diff)
				}
				return nil
			})
		}
	}
	for round := range 3 {
		produce()
		caughtUp()
		topics := c.TopicDetails("t")
		leader := c.Nodes[topics["t"].Partitions[0].Leader-1]
		cleanings := strings.Count(leader.Log(), "cleaned log t-0")
		c.SetConfigs("t", "min.compaction.lag.ms=0")
		leader.WaitForLog(fmt.Sprintf(`(?s)(cleaned log t-0.*){%d}`, cleanings+1))
		c.SetConfigs("t", holdCleaner)
		if round == 1 {
			leader.Kill()
		} else {
			leader.Stop()
		}
		produce()
		leader.Start(kafka.RunCleaner)
		caughtUp()
	}
	if left := len(c.Consume(kafka.Uncommitted, "t")); left >= len(want) {
		t.Errorf("nothing was compacted: %d of %d records are left", left, len(want))
	}
}
