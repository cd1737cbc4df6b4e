//go:build interop

package interop

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

func TestRetentionAndExplainWithTheClusterAlone(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "kraft-4.4")
	node := kafka.Open(t, kafka.V4, dir)
	node.Start()
	then := []string{"--now", storetest.ExpectedNow(t, dir).Format(time.RFC3339Nano)}
	causes := compareRetentionCauses(t, node, then...)
	for partition, want := range map[string]string{
		"stuck-0": "future_timestamp", "orders-0": "time", "sized-0": "size", "expired-0": "empty", "profiles-0": "cleanup_policy",
	} {
		if causes[partition] != want {
			t.Errorf("the cluster gives %s the cause %q, want %q", partition, causes[partition], want)
		}
	}
	compareCompactionBlockers(t, node, then...)
	checkRetentionToTheRecord(t, node)
}

// explainBothWays runs a command on a running node's files, and with the cluster alone.
func explainBothWays[Report any](t *testing.T, node *kafka.Node, args ...string) (onDisk, live Report) {
	args = append(args, "-o", "json")
	node.Kdir(append(args, "--bootstrap-server", node.Addr)...).OK().JSON(&onDisk)
	liveKdir(t, node.Addr, "", args...).OK().JSON(&live)
	return onDisk, live
}

// compareRetentionCauses requires that the cluster gives each partition the cause that its files give, or none. It returns the cluster's.
func compareRetentionCauses(t *testing.T, node *kafka.Node, flags ...string) map[string]string {
	type report struct {
		Partitions []struct {
			Topic, Cause string
			Partition    int
			Rule         *struct{ Name, Value, Source string }
		}
	}
	onDisk, live := explainBothWays[report](t, node, append([]string{"retention", "explain"}, flags...)...)
	if len(live.Partitions) != len(onDisk.Partitions) {
		t.Fatalf("the cluster explains %d partitions, and the files %d", len(live.Partitions), len(onDisk.Partitions))
	}
	causes := map[string]string{}
	var unknown []string
	for i, got := range live.Partitions {
		name := fmt.Sprintf("%s-%d", got.Topic, got.Partition)
		if causes[name] = got.Cause; got.Cause == "unknown" {
			unknown = append(unknown, name)
		} else if diff := cmp.Diff(onDisk.Partitions[i], got); diff != "" {
			t.Errorf("%s (-files +cluster):\n%s", name, diff)
		}
	}
	t.Logf("%d partitions, of which the cluster leaves unknown: %v", len(causes), unknown)
	return causes
}

func compareCompactionBlockers(t *testing.T, node *kafka.Node, flags ...string) {
	type blocker struct {
		Kind     string
		Producer int64 `json:"producer_id"`
	}
	type report struct {
		Partitions []struct {
			Topic     string
			Partition int
			Blockers  []blocker
			Result    *struct {
				Before  int64                     `json:"records_before"`
				After   int64                     `json:"records_after"`
				Aborted int64                     `json:"aborted_records"`
				Bytes   int64                     `json:"bytes_after"`
				TopKeys []struct{ Records int64 } `json:"top_keys"`
			}
		}
	}
	open := &kgo.Record{Topic: "open-keys", Key: []byte("k"), Value: []byte("v")}
	node.CreateTopic(open.Topic, 1, "cleanup.policy=compact")
	producer := node.Client(kgo.TransactionalID("open-keys"))
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(node.Context(), open).FirstErr())

	onDisk, live := explainBothWays[report](t, node, append([]string{"compact", "explain"}, flags...)...)
	if len(live.Partitions) != len(onDisk.Partitions) {
		t.Fatalf("the cluster explains %d partitions, and the files %d", len(live.Partitions), len(onDisk.Partitions))
	}
	for i, got := range live.Partitions {
		want := onDisk.Partitions[i].Blockers
		for _, b := range got.Blockers {
			if !slices.Contains(want, b) {
				t.Errorf("the cluster has %s-%d held back by %v, and the files by %v", got.Topic, got.Partition, b, want)
			}
		}
		if got.Topic == open.Topic &&
			(len(got.Blockers) == 0 || got.Blockers[0] != blocker{"open_transaction", open.ProducerID}) {
			t.Errorf("the transaction of producer %d is not the first of %v", open.ProducerID, got.Blockers)
		}
	}

	scan := slices.Concat([]string{"compact", "explain", "--scan", "--roll", "--topic", "profiles", "--topic", "ledger"}, flags)
	onDisk, live = explainBothWays[report](t, node, scan...)
	for i, part := range live.Partitions {
		got, want := *part.Result, *onDisk.Partitions[i].Result
		t.Logf("%s-%d: the cluster leaves %d bytes, and the files %d", part.Topic, part.Partition, got.Bytes, want.Bytes)
		if off := got.Bytes - want.Bytes; max(off, -off) <= want.Bytes/10 { // for the producers' bare headers
			got.Bytes = want.Bytes
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("the scan of %s-%d (-files +cluster):\n%s", part.Topic, part.Partition, diff)
		}
	}
}

// checkRetentionToTheRecord fills topics that keep two hours, runs retention, and has Kafka's consumer read the rest.
func checkRetentionToTheRecord(t *testing.T, node *kafka.Node) {
	now := time.Now().Truncate(time.Second)
	old, cutoff, ahead := now.Add(-5*time.Hour), now.Add(-2*time.Hour), now.AddDate(100, 0, 0)
	create := func(topic string, configs ...string) {
		anyTime := "message.timestamp.after.max.ms=9223372036854775807"
		node.CreateTopic(topic, 1, append(configs, "retention.ms=7200000", anyTime)...)
	}
	plain := node.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	send := func(client *kgo.Client, topic string, valueBytes int, times ...time.Time) {
		for _, at := range times {
			r := &kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte(strings.Repeat("v", valueBytes)), Timestamp: at}
			must(t, client.ProduceSync(node.Context(), r).FirstErr())
		}
	}
	starts := map[string]int64{
		"cut-appended": 0, "cut-both": 2, "cut-edge": 1, "cut-future": 1, "cut-gone": 3, "cut-hidden": 4, "cut-keys": 0,
		"cut-open": 2, "cut-unstamped": 1,
	}
	create("cut-quiet")
	quiet := node.Produce(kafka.Workload{Topic: "cut-quiet", From: old, To: now, Disorder: time.Hour, Codecs: kafka.AllCodecs()})
	starts["cut-quiet"] = int64(slices.IndexFunc(quiet, func(r kafka.Record) bool { return r.Timestamp >= cutoff.UnixMilli() }))
	create("cut-appended", "message.timestamp.type=LogAppendTime")
	send(plain, "cut-appended", 1, old, old)
	create("cut-both", "cleanup.policy=compact,delete")
	send(plain, "cut-both", 1, old, old, now)
	create("cut-edge")
	send(plain, "cut-edge", 1, cutoff.Add(-time.Millisecond), cutoff)
	create("cut-future")
	send(plain, "cut-future", 1, old, ahead, old)
	create("cut-gone")
	send(plain, "cut-gone", 1, old, old, old)
	create("cut-keys", "cleanup.policy=compact")
	send(plain, "cut-keys", 1, old)
	create("cut-unstamped")
	send(plain, "cut-unstamped", 1, old, time.UnixMilli(-1), now)
	// The first segment keeps its future timestamp after that record is deleted, and the leader then finds no young record.
	create("cut-hidden", node.Version.SegmentBytes(1024))
	send(plain, "cut-hidden", 200, ahead, old, old, old, now, now)
	liveKdir(t, node.Addr, "", "records", "delete", "--topic", "cut-hidden", "--before-offset", "1", "--yes").OK()
	listed, err := node.Admin().ListOffsetsAfterMilli(node.Context(), cutoff.UnixMilli(), "cut-hidden")
	must(t, err)
	if found := listed["cut-hidden"][0]; found.Timestamp >= 0 {
		t.Errorf("the leader finds %+v, so this topic no longer tests a record that it misses", found)
	}
	liveWant(t, liveKdir(t, node.Addr, "", "records", "delete", "--topic", "cut-hidden",
		"--before-time", cutoff.Format(time.RFC3339), "--dry-run", "-o", "json").OK().Stdout, `"log_start_offset":4`)

	at := []string{"--topic", "cut-*", "--now", now.Format(time.RFC3339)}
	compareRetentionCauses(t, node, at...)
	create("cut-open")
	send(plain, "cut-open", 1, old, old)
	transaction := node.Client(kgo.TransactionalID("cut-open"))
	must(t, transaction.BeginTransaction())
	send(transaction, "cut-open", 1, old, old)
	liveWant(t, liveKdir(t, node.Addr, "", append([]string{"retention", "explain"}, at...)...).OK().Stdout,
		"open from offset 2 on")

	run := append([]string{"retention", "run"}, at...)
	liveWant(t, liveKdir(t, node.Addr, "", run...).OK().Stdout, "from 8 of 10 partitions")
	liveWant(t, liveKdir(t, node.Addr, "", run...).OK().Stdout, "No record is due")
	must(t, transaction.EndTransaction(node.Context(), kgo.TryCommit))
	var want []string
	for _, topic := range slices.Sorted(maps.Keys(starts)) {
		held := node.Offsets(topic)[0]
		if held.Start != starts[topic] {
			t.Errorf("%s starts at %d, want %d", topic, held.Start, starts[topic])
		}
		if topic == "cut-open" {
			held.End = 4 // without its marker
		}
		for offset := starts[topic]; offset < held.End; offset++ {
			want = append(want, fmt.Sprint(offset))
		}
	}
	consumed := node.Version.Tool(t, "console-consumer", "--bootstrap-server", node.Addr, "--include", "cut-.*",
		"--from-beginning", "--isolation-level", "read_committed", "--max-messages", fmt.Sprint(len(want)),
		"--timeout-ms", "120000", "--property", "print.offset=true", "--property", "print.value=false").OK().Stdout
	var got []string
	for _, match := range regexp.MustCompile(`Offset:(\d+)`).FindAllStringSubmatch(consumed, -1) {
		got = append(got, match[1])
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the offsets that Kafka's consumer reads:\n%s", diff)
	}
	if diff := kafka.Diff(quiet[starts["cut-quiet"]:], node.Consume(kafka.Committed, "cut-quiet")); diff != "" {
		t.Error(diff)
	}
	compareRetentionCauses(t, node, at...)
	liveWant(
		t,
		liveKdir(t, node.Addr, "", "retention", "run", "--topic", "cut-edge",
			"--now", ahead.Format(time.RFC3339)).Exits(1).Stderr,
		"ahead of the controller's clock",
	)
	node.CheckWritable("cut-quiet", "cut-gone")
}
