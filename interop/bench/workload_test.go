//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// The usual workload is one compacted partition of JSON events, in 16 KB
// batches and 128 MiB segments, followed by an empty active segment.
const (
	workloadTopic   = "events"
	workloadRecords = 6_000_000
	workloadKeys    = 1_000_000
	batchBytes      = 16 << 10
	segmentBytes    = 128 << 20
)

var workloadCodecs = []record.Codec{record.None, record.LZ4, record.Zstd}

// dataset is a generated node, on which a real broker starts. It is shared
// between benchmarks, so one that writes takes a copy.
type dataset struct{ Dir string }

// workload returns the usual workload, at SCALE.
func workload(t *testing.T, codec record.Codec) dataset {
	t.Helper()
	return events(t, codec, scaled(workloadRecords), scaled(workloadKeys))
}

// events is workload with other counts.
func events(t *testing.T, codec record.Codec, records, keys int) dataset {
	t.Helper()
	return generate(t, fmt.Sprintf("events-%s-%d-%d", codec, records, keys), storetest.Topic{
		Name:    workloadTopic,
		Configs: map[string]string{"cleanup.policy": "compact", "segment.bytes": strconv.Itoa(segmentBytes)},
		Fill: func(log *storetest.Log) {
			random, start := rand.New(rand.NewPCG(1, 2)), record.TimestampOf(time.Now().Add(-24*time.Hour))
			fill(log, codec, records, func(n int) record.Record {
				return record.Record{
					Timestamp: start + record.Timestamp(n/10),
					Key:       fmt.Appendf(nil, "user-%08d", random.IntN(keys)),
					Value:     appendEvent(nil, random, n),
				}
			})
		},
	})
}

// appendEvent appends a value of about 160 bytes that compresses as real JSON does.
func appendEvent(b []byte, random *rand.Rand, n int) []byte {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	return fmt.Appendf(
		b,
		`{"sequence":%d,"event":"%s","session":"%016x","amount":%d,"currency":"%s","country":"%s","device":"%s","status":"accepted"}`,
		n,
		pick("order_created", "order_shipped", "cart_updated", "page_viewed"),
		random.Uint64(),
		random.IntN(100_000),
		pick("EUR", "USD", "KRW"),
		pick("DE", "US", "KR", "BR"),
		pick("android-phone", "desktop-browser", "ios-tablet"),
	)
}

// fill writes count records in the usual batches and segments, and rolls.
func fill(log *storetest.Log, codec record.Codec, count int, next func(n int) record.Record) {
	const recordOverhead = 10
	var batch []record.Record
	size := record.HeaderSize
	for n := range count {
		r := next(n)
		batch, size = append(batch, r), size+len(r.Key)+len(r.Value)+recordOverhead
		if size < batchBytes-len(r.Value) && n < count-1 {
			continue
		}
		if log.Size+int64(size) > segmentBytes {
			log.Roll()
		}
		log.Append(storetest.Batch{Records: batch, Codec: codec})
		batch, size = batch[:0], record.HeaderSize
	}
	log.Roll()
}

// manyPartitions returns 100 topics with 10,000 partitions between them, at
// SCALE. Each has three small segments, the first of them past retention.
func manyPartitions(t *testing.T) dataset {
	t.Helper()
	const topicCount, day = 100, 24 * time.Hour
	topics := make([]storetest.Topic, topicCount)
	for i := range topics {
		topics[i] = storetest.Topic{
			Name:       fmt.Sprintf("topic-%03d", i),
			Partitions: scaled(10_000 / topicCount),
			Configs:    map[string]string{"retention.ms": strconv.FormatInt((7 * day).Milliseconds(), 10)},
			Fill: func(log *storetest.Log) {
				for segment, age := range []time.Duration{10 * day, 5 * day, time.Hour} {
					if segment > 0 {
						log.Roll()
					}
					for range 3 {
						log.Add(storetest.Record(record.TimestampOf(time.Now().Add(-age)), "key", "a value of no interest"))
					}
				}
			},
		}
	}
	return generate(t, "many-partitions", topics...)
}

// generate builds a node the first time that a run asks for its name.
func generate(t *testing.T, name string, topics ...storetest.Topic) dataset {
	t.Helper()
	d := dataset{filepath.Join(scratch, name)}
	if _, err := os.Stat(d.Dir); err != nil {
		building := d.Dir + ".part"
		storetest.BuildIn(t, building, storetest.Node{Topics: topics})
		must(t, os.Rename(building, d.Dir))
		syscall.Sync() // or writing it back would slow whatever is timed first
	}
	return d
}

// Properties returns the path to pass as --server-properties.
func (d dataset) Properties() string { return filepath.Join(d.Dir, "server.properties") }

// LogDir returns the node's log dir.
func (d dataset) LogDir() string { return filepath.Join(d.Dir, "data") }

// Segments returns the paths of the .log files of a topic's partitions.
func (d dataset) Segments(t *testing.T, topic string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(d.LogDir(), topic+"-*", "*.log"))
	must(t, err)
	return paths
}

// Copy returns a copy that goes when the test ends.
func (d dataset) Copy(t *testing.T) dataset {
	t.Helper()
	dir := t.TempDir()
	kafka.Run(t, exec.CommandContext(t.Context(), "cp", "-a", d.Dir+"/.", dir)).OK()
	syscall.Sync()
	return dataset{dir}
}
