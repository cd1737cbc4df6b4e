//go:build interop && full

package interop

import (
	"context"
	"crypto/rand"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

func TestReplicasOnDifferentHostsOfKafka3(t *testing.T) {
	t.Parallel()
	repairAcrossHosts(t, kafka.V3)
}

// The follower dies twice. The first time it is brought back without a loss, and the second time by one that the user chooses.
func TestFollowerOnAFullVolume(t *testing.T) {
	t.Parallel()
	volume, err := kafka.SmallVolume(t, 32<<20)
	if err != nil {
		t.Skip(err)
	}
	h := hosts{kafka.StartDedicated(t, kafka.V4, 3, "replica.lag.time.max.ms=5000"), t}
	follower := h.Nodes[2]
	follower.Stop()
	kafka.Run(t, exec.Command("cp", "-a", follower.LogDir(), volume)).OK()
	follower.Set("log.dirs=" + filepath.Join(volume, "data"))
	follower.Start()
	h.place("bulk", []int32{1, 3}, kafka.V4.SegmentBytes(1<<20))
	h.place("orders", []int32{1, 2, 3}, kafka.V4.SegmentBytes(1<<20))

	producer := h.Client(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	send := func(ctx context.Context, topic string, count, size int) (err error) {
		for i := 0; i < count && err == nil; i++ {
			value := make([]byte, size)
			_, _ = rand.Read(value) // it never fails
			err = producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: value}).FirstErr()
		}
		return err
	}
	ctx, stop := context.WithCancel(t.Context())
	var producing sync.WaitGroup
	defer producing.Wait()
	defer stop()
	producing.Go(func() {
		for send(ctx, "orders", 1, 100) == nil {
			time.Sleep(100 * time.Millisecond)
		}
	})
	const tenthOfAMegabyte = 100_000
	starts := func(topic string) (starts []int64) {
		for _, r := range h.compare(topic) {
			starts = append(starts, r.Start)
		}
		return starts
	}
	rejoin := func() {
		h.says(h.on(follower, "log-dirs check"), 0, "which has room for that")
		// The controller refuses the new process until the dead one's session has run out.
		follower.Start()
		h.awaitISR("orders", 1, 2, 3)
		must(t, send(ctx, "orders", 10, tenthOfAMegabyte))
		end := h.Offsets("orders")[0].End
		kafka.Eventually(t, "100 more records", func() error {
			if h.Offsets("orders")[0].End < end+100 {
				return context.DeadlineExceeded
			}
			return nil
		})
		h.awaitISR("orders", 1, 2, 3)
		if !follower.Running() {
			t.Fatal("the follower has died again")
		}
	}

	overfill := func(topic string, more int) {
		must(t, send(ctx, topic, 240, tenthOfAMegabyte))
		time.Sleep(6 * time.Second) // only what is below the checkpointed high watermark may be trimmed
		must(t, send(ctx, topic, more, tenthOfAMegabyte))
		follower.WaitForExit()
	}

	overfill("bulk", 210)
	must(t, send(ctx, "orders", 30, tenthOfAMegabyte))
	h.awaitISR("bulk", 1)
	h.says(h.on(follower, "log-dirs check"), 3, "no room to catch up", "replicas balance --drain 3 --topic bulk",
		"deletes them from all")
	h.says(h.on(follower, "retention run --until-free 10%"), 1, "must fetch to catch up", "To make room without a loss")
	h.says(h.on(follower, "retention run --until-free 10% --topic bulk --dry-run"), 0, "deletes them from all",
		"They still hold", "To make room without a loss")

	h.says(h.on(follower, "doctor"), 3, "CRITICAL disk_filling: Node 3 has no room", "must fetch", "deletes them from all",
		"replicas balance --drain 3 --topic bulk")
	kafka.Eventually(t, "the dead broker's session to run out", func() error {
		drain := kafka.Kdir(t, "replicas", "balance", "--drain", "3", "--topic", "bulk", "--yes", "--bootstrap-server", h.up())
		if strings.Contains(drain.Stderr, "broker.session.timeout.ms") {
			return errors.New(drain.Stderr)
		}
		h.says(drain, 0)
		return nil
	})
	h.awaitISR("bulk", 1, 2)
	h.says(h.on(follower, "retention run --until-free 10%"), 1, "Pass --yes")
	h.says(h.on(follower, "retention run --until-free 10% --yes"), 0, "Removed this node's copy of bulk-0")
	rejoin()
	for _, topic := range []string{"bulk", "orders"} {
		for _, start := range starts(topic) {
			if start != 0 {
				t.Errorf("the replicas of %s start at %v", topic, starts(topic))
			}
		}
	}

	overfill("orders", 130)
	h.awaitISR("orders", 1, 2)
	var check struct {
		Bytes int64 `json:"catch_up_bytes"`
	}
	before := len(h.bytesOf(h.Nodes[0], "orders")) - len(h.bytesOf(follower, "orders"))
	h.on(follower, "log-dirs check -o json").Exits(3).JSON(&check)
	after := len(h.bytesOf(h.Nodes[0], "orders")) - len(h.bytesOf(follower, "orders"))
	// The files have a torn batch too, which the follower fetches again.
	t.Logf("kdir counts %d bytes to fetch; the files differ by %d to %d", check.Bytes, before, after)
	if check.Bytes < int64(before) || check.Bytes > int64(after)+2*tenthOfAMegabyte {
		t.Error("the count is wrong")
	}
	h.says(h.on(follower, "retention run --until-free 10% --topic orders --yes"), 0, "deletes them from all", "They still hold")
	rejoin()
	if got := starts("orders"); got[0] != 0 || got[1] != 0 || got[2] == 0 {
		t.Errorf("before the follower leads, the replicas start at %v", got)
	}
}
