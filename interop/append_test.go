//go:build interop

package interop

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/pkg/core/change"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/produce"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

const appendPartitions = 3

// appendInput runs records append on a node with the given input.
func appendInput(t *testing.T, node *kafka.Node, input []byte, args ...string) kafka.Result {
	t.Helper()
	command := kafka.KdirCommand(t, append([]string{"records", "append", "--server-properties", node.Properties}, args...)...)
	command.Stdin = bytes.NewReader(input)
	return kafka.Run(t, command)
}

// appendRandom appends records of every shape and codec to the topic "events",
// and returns all that a consumer should then get, given the earlier ones.
func appendRandom(t *testing.T, node *kafka.Node, all []kafka.Record) []kafka.Record {
	t.Helper()
	random, next := rand.New(rand.NewPCG(uint64(len(all)), 1)), map[int32]int64{}
	for _, r := range all {
		next[r.Partition] = r.Offset + 1
	}
	field := func(most int) []byte {
		if random.IntN(8) == 0 {
			return nil
		}
		return bytes.Repeat([]byte{byte(random.Uint32()), byte(random.Uint32())}, random.IntN(most))
	}
	at := time.Now().Add(-time.Hour).UnixMilli()
	for _, codec := range kafka.AllCodecs() {
		var input bytes.Buffer
		for range 150 {
			at += 1000
			r := kafka.Record{
				Topic:     "events",
				Partition: random.Int32N(appendPartitions),
				Timestamp: at - random.Int64N(5000),
				Key:       field(5),
				Value:     field(100),
			}
			r.Headers = []storetest.ExpectedHeader{}
			for range random.IntN(3) {
				r.Headers = append(r.Headers, storetest.ExpectedHeader{Key: "header", Value: field(5)})
			}
			r.Offset = next[r.Partition]
			next[r.Partition]++
			must(t, json.NewEncoder(&input).Encode(r))
			all = append(all, r)
		}
		appendInput(t, node, input.Bytes(), "--topic", "events", "--input", "json", "--encoding", "base64",
			"--keep-partitions", "--compression", codec, "--batch-size", "600").OK()
		// A bad last line must leave no trace.
		appendInput(t, node, append(input.Bytes(), "bad"...), "--topic", "events", "--input", "json",
			"--batch-size", "600").Exits(2)
	}
	slices.SortStableFunc(all, func(a, b kafka.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return all
}

// appendCheckServed has the broker find the records by offset and by time.
func appendCheckServed(t *testing.T, node *kafka.Node, want []kafka.Record) {
	t.Helper()
	if diff := kafka.Diff(want, node.Consume(kafka.Committed, "events")); diff != "" {
		t.Fatal(diff)
	}
	for i := 0; i < len(want); i += 23 {
		sought := want[i]
		first := want[slices.IndexFunc(want, func(r kafka.Record) bool { return r.Partition == sought.Partition && r.Timestamp >= sought.Timestamp })]
		listed, err := node.Admin().ListOffsetsAfterMilli(node.Context(), sought.Timestamp, "events")
		must(t, err)
		if got := listed["events"][sought.Partition]; got.Offset != first.Offset {
			t.Errorf("partition %d at time %d: the broker found offset %d (%v), want %d", sought.Partition, sought.Timestamp,
				got.Offset, got.Err, first.Offset)
		}
	}
}

// appendRollAndDelete runs all three commands on a stopped node, and hands it to the broker twice.
func appendRollAndDelete(t *testing.T, node *kafka.Node, want []kafka.Record) {
	t.Helper()
	want = appendRandom(t, node, want)
	node.Kdir("segments", "roll", "--topic", "events", "--partition", "0,1").OK()
	cutTime := want[len(want)-100].Timestamp
	cut := want[slices.IndexFunc(want, func(r kafka.Record) bool { return r.Partition == 2 && r.Timestamp >= cutTime })].Offset
	node.Kdir("records", "delete", "--topic", "events", "--partition", "2", "--before-time", fmt.Sprint(cutTime), "--yes").OK()
	node.Kdir("records", "delete", "--topic", "events", "--partition", "0", "--before-offset", "101", "--yes").OK()
	want = slices.DeleteFunc(want, func(r kafka.Record) bool {
		return r.Partition == 0 && r.Offset < 101 || r.Partition == 2 && r.Offset < cut
	})

	node.Start()
	appendCheckServed(t, node, want)
	node.CheckWritable("events")
	want = node.Consume(kafka.Committed, "events")
	node.Stop()
	node.CheckLog()

	// Now at the leader epoch of a clean stop, and after a partition has been emptied.
	want = appendRandom(t, node, want)
	node.Kdir("records", "delete", "--topic", "events", "--partition", "1", "--before-offset=-1", "--yes").OK()
	node.Start()
	appendCheckServed(t, node, slices.DeleteFunc(want, func(r kafka.Record) bool { return r.Partition == 1 }))
	node.CheckWritable("events")
	node.Stop()
	node.CheckLog()
}

func TestAppendRollAndDelete(t *testing.T) {
	t.Parallel()
	create := func(v kafka.Version) []string {
		return []string{
			"topics",
			"create",
			"--topic",
			"events",
			"--partitions",
			fmt.Sprint(appendPartitions),
			"--config",
			v.SegmentBytes(4096),
			"--config",
			"index.interval.bytes=300",
		}
	}
	used := func(t *testing.T, v kafka.Version) (*kafka.Node, []kafka.Record) {
		node := kafka.Start(t, v)
		node.CreateTopic("events", appendPartitions, v.SegmentBytes(4096), "index.interval.bytes=300")
		return node, node.Produce(
			kafka.Workload{
				Topic:    "events",
				Producer: kafka.Idempotent,
				From:     time.Now().Add(-3 * time.Hour),
				To:       time.Now().Add(-2 * time.Hour),
			},
		)
	}
	for name, prepare := range map[string]func(*testing.T, kafka.Version) (*kafka.Node, []kafka.Record){
		"from nothing": func(t *testing.T, v kafka.Version) (*kafka.Node, []kafka.Record) {
			dir := filepath.Join(t.TempDir(), "new")
			kafka.Kdir(t, append(create(v), "--log-dir", dir)...).OK()
			return kafka.Open(t, v, dir), nil
		},
		"formatted": func(t *testing.T, v kafka.Version) (*kafka.Node, []kafka.Record) {
			node := kafka.Format(t, v)
			args := create(v)
			if strings.HasPrefix(v.SegmentBytes(4096), "segment.bytes") {
				// Newer releases start on this directory too, and no key for so small a segment suits them all.
				node.Kdir(args...).Exits(2)
				args[slices.Index(args, v.SegmentBytes(4096))] = v.SegmentBytes(1 << 20)
			}
			node.Kdir(args...).OK()
			return node, nil
		},
		"stopped": func(t *testing.T, v kafka.Version) (*kafka.Node, []kafka.Record) {
			node, records := used(t, v)
			for _, command := range []string{"records append", "segments roll", "records delete --before-offset 1 --yes"} {
				node.Kdir(append(strings.Fields(command), "--topic", "events")...).Exits(4)
			}
			node.Stop()
			return node, records
		},
		"killed": func(t *testing.T, v kafka.Version) (*kafka.Node, []kafka.Record) {
			node, records := used(t, v)
			node.Kill()
			return node, records
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
				node, records := prepare(t, v)
				appendRollAndDelete(t, node, records)
			})
		})
	}
}

func TestAppendPlacesKeysAsTheJavaProducer(t *testing.T) {
	t.Parallel()
	input := ":an empty key\n"
	for i := range 300 {
		input += fmt.Sprintf("%s%d:value %d\r\n", strings.Repeat("ké", i%5), i, i)
	}
	node := kafka.Start(t, kafka.V4)
	node.CreateTopic("java", 7)
	node.CreateTopic("kdir", 7)
	producer := kafka.V4.Command(t, "console-producer", "--bootstrap-server", node.Addr, "--topic", "java",
		"--reader-property", "parse.key=true", "--reader-property", "key.separator=:")
	producer.Stdin = strings.NewReader(input)
	kafka.Run(t, producer).OK()
	want := node.Consume(kafka.Committed, "java")
	node.Stop()

	appendInput(t, node, []byte(input), "--topic", "kdir", "--key-separator", ":").OK()
	got := storetest.JSONLines[kafka.Record](t,
		[]byte(node.Kdir("records", "read", "--topic", "kdir", "-o", "json", "--encoding", "base64").OK().Stdout))
	for i := range min(len(got), len(want)) {
		want[i].Topic, want[i].Timestamp = got[i].Topic, got[i].Timestamp
	}
	if diff := kafka.Diff(want, got); diff != "" || len(want) != 301 {
		t.Errorf("of %d records: %s", len(want), diff)
	}
}

// With the clean-stop marker left over the torn tail, the broker would acknowledge a write and never serve it.
func TestAppendKilledMidwayIsFinishedByASecondRun(t *testing.T) {
	t.Parallel()
	const input, batchBytes = "0\n1\n2\n", 69
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "events"}}})
	crashes := storetest.Sweep{
		Run: func(disk *storetest.Disk) (err error) {
			w, err := store.Lock(disk.Options())
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, w.Close()) }()
			in := produce.Input{
				Reader:    strings.NewReader(input),
				Partition: produce.AnyPartition,
				Now:       record.TimestampOf(time.Now()),
			}
			plan, err := produce.NewPlan(t.Context(), view.New(view.Source{Nodes: store.Cluster{w.Node}}), in,
				produce.Options{Topic: "events", Batching: produce.Batching{Bytes: 1}, Levels: freespace.Defaults()})
			if err == nil {
				_, err = plan.Apply(t.Context(), change.Env{Writer: w})
			}
			return err
		},
		Survived: func(*testing.T, *storetest.Disk) {}, // the broker checks it, below
	}.Over(t, storetest.LoadDisk(t, dir))
	segment := filepath.Join("data", "events-0", "00000000000000000000.log")
	written := slices.IndexFunc(crashes,
		func(c storetest.Crash) bool { return len(c.ReadFile(filepath.Join(c.Root, segment))) == 3*batchBytes })

	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		crashed := crashes[written].Export(t)
		must(t, os.Truncate(filepath.Join(crashed, segment), 3*batchBytes-5))
		node := kafka.Open(t, v, crashed)
		values := func() (all string) {
			for _, r := range node.Consume(kafka.Committed, "events") {
				all += string(r.Value) + ","
			}
			return all
		}
		node.Start()
		if got := values(); got != "0,1," {
			t.Errorf("the broker serves %s", got)
		}
		node.CheckWritable("events")
		before := values()
		node.Stop()
		appendInput(t, node, []byte(input), "--topic", "events").OK()
		node.Start()
		if got := values(); got != before+"2," {
			t.Errorf("after the second run the broker serves %s, and before it %s", got, before)
		}
	})
}
