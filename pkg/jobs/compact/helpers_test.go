package compact

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// epoch is when the generated logs are written.
var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

const day = 24 * time.Hour

func noProgress(int64) {}

func planOn(t testing.TB, node *store.Node, options Options, overrides map[string]string) (*Plan, error) {
	v, err := view.New(
		view.Source{Nodes: store.Cluster{node}, Filter: options.Filter},
	).WithPolicy(policy.Options{Filter: options.Filter, Overrides: overrides, AssumeDefaults: true})
	if err != nil {
		return nil, err
	}
	return Decide(t.Context(), v, removal.New(t.Context(), v, removal.Options{}), options)
}

// run is compact run.
func run(t testing.TB, disk *storetest.Disk, options Options, overrides map[string]string) (done *Plan, err error) {
	writer, err := store.Lock(disk.Options())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	plan, err := planOn(t, writer.Node, options, overrides)
	if err != nil {
		return nil, err
	}
	return plan.apply(t.Context(), writer, noProgress)
}

func openLog(disk *storetest.Disk, topic string, partition int32) *store.Log {
	return storetest.OK(
		storetest.OK(store.Open(disk.Options())).Partition(store.TopicPartition{Topic: topic, Partition: partition}).Log(),
	)
}

// layout lists all about a log that does not depend on the compressor.
func layout(log *store.Log) (lines []string) {
	decoder := log.NewDecoder()
	for _, s := range log.Segments {
		lines = append(lines, fmt.Sprintf("segment %d, newest %d", s.Base, storetest.OK(s.LargestTimestamp())))
		for b, err := range s.Batches(0, store.Checked) {
			header := *storetest.OK(b, err)
			header.Raw, header.Size, header.CRC, header.Position = nil, 0, 0, 0
			if header.HasDeleteHorizon {
				header.BaseTimestamp = 0
			}
			lines = append(lines, fmt.Sprintf("%+v", header))
			for _, r := range storetest.OK(decoder.Records(b)) {
				lines = append(lines,
					fmt.Sprintf("%d %d %q %q %t %q", r.Offset, r.Timestamp, r.Key, r.Value, r.Value == nil, r.Headers))
			}
		}
	}
	return append(lines, fmt.Sprint("aborts ", storetest.OK(log.Aborts())))
}

// committed replays a log as a read_committed consumer would once every open
// transaction has aborted. It goes by the markers alone, and returns each key's
// last value and how many records it met.
func committed(log *store.Log) (table map[string]string, count int) {
	type write struct {
		key, value string
		producer   int64 // while its transaction is open
		void       bool
	}
	var writes []write
	decoder := log.NewDecoder()
	for b, err := range log.Batches(0, store.Checked) {
		records := storetest.OK(storetest.OK(b, err).Records(decoder))
		if marker, ok, _ := b.Marker(); ok {
			for i, w := range writes {
				if w.producer == b.ProducerID {
					writes[i].producer, writes[i].void = 0, w.void || !marker.Commit
				}
			}
			continue
		}
		for _, r := range records {
			w := write{key: string(r.Key), value: string(r.Value), void: r.Key == nil}
			if b.Transactional {
				w.producer = b.ProducerID
			}
			writes = append(writes, w)
		}
	}
	table = map[string]string{}
	for _, w := range writes {
		switch {
		case w.void || w.producer != 0:
		case w.value == "":
			delete(table, w.key)
		default:
			table[w.key] = w.value
		}
	}
	return table, len(writes)
}

// workload describes a random log of the topic "t".
type workload struct {
	Seed                 uint64
	Batches, Keys        int
	RollAt, SegmentBytes int64
	Codecs               []record.Codec
	LeaveOpen, Killed    bool
}

func (w workload) build(t testing.TB) *storetest.Disk {
	configs := map[string]string{
		"cleanup.policy":         "compact",
		"internal.segment.bytes": fmt.Sprint(w.SegmentBytes),
		"segment.bytes":          fmt.Sprint(w.SegmentBytes),
	}
	return storetest.LoadDisk(
		t,
		storetest.Build(t,
			storetest.Node{Killed: w.Killed, Topics: []storetest.Topic{{Name: "t", Configs: configs, Fill: w.fill}}}),
	)
}

// fill mixes plain batches with those of an idempotent producer and two transactional ones.
func (w workload) fill(log *storetest.Log) {
	random, at := rand.New(rand.NewPCG(w.Seed, 0)), record.TimestampOf(epoch)
	open := map[int64]bool{}
	end := func(producer int64) {
		if open[producer] {
			log.EndTransaction(producer, at, random.IntN(3) > 0)
			delete(open, producer)
		}
	}
	for range w.Batches {
		batch := storetest.Batch{Codec: w.Codecs[random.IntN(len(w.Codecs))], Producer: random.Int64N(4)}
		batch.Transactional = batch.Producer >= 2
		for i := range 1 + random.IntN(12) {
			key, value := fmt.Sprint("key-", random.IntN(w.Keys)), fmt.Sprint("value-", log.End, "-", i)
			switch random.IntN(30) {
			case 0:
				key = ""
			case 1, 2, 3:
				value = ""
			}
			at++
			batch.Records = append(batch.Records, storetest.Record(at, key, value))
		}
		log.Append(batch)
		open[batch.Producer] = batch.Transactional
		if random.IntN(2) == 0 {
			end(batch.Producer)
		}
		if log.Size >= w.RollAt {
			log.Roll()
		}
	}
	if end(2); !w.LeaveOpen {
		end(3)
	}
}

func compactedTopic(t testing.TB, configs map[string]string, fill func(*storetest.Log)) *storetest.Disk {
	all := map[string]string{"cleanup.policy": "compact"}
	maps.Copy(all, configs)
	return storetest.LoadDisk(t,
		storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Configs: all, Fill: fill}}}))
}
