//go:build bench

package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

func evict(t *testing.T, files []string) {
	syscall.Sync()
	for _, path := range files {
		file, err := os.Open(path)
		must(t, err)
		must(t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
		must(t, file.Close())
	}
}

// cachedShare asks util-linux, so that the check shares no code with kdir.
func cachedShare(t *testing.T, files []string) float64 {
	listed := kafka.Run(t,
		exec.CommandContext(t.Context(), "fincore", append([]string{"-nb", "-o", "RES,SIZE"}, files...)...)).OK()
	var sums [2]float64
	for i, field := range strings.Fields(listed.Stdout) {
		bytes, err := strconv.ParseFloat(field, 64)
		must(t, err)
		sums[i%2] += bytes
	}
	return sums[0] / sums[1]
}

func TestColdCache(t *testing.T) {
	data, backup := workload(t, record.None), filepath.Join(t.TempDir(), "backup")
	files := data.Segments(t, workloadTopic)
	cold := func(command func() *exec.Cmd) cost {
		return bestOf(3, func() cost {
			must(t, os.RemoveAll(backup))
			evict(t, files)
			return measure(t, command())
		})
	}
	for _, line := range []string{"segments verify", "records read -o json", "topics backup --to " + backup} {
		scan := func() *exec.Cmd {
			return kafka.KdirCommand(t, append(strings.Fields(line), "--server-properties", data.Properties())...)
		}
		spent := cold(scan)
		left := cachedShare(t, files)
		cat := cold(func() *exec.Cmd { return exec.CommandContext(t.Context(), "cat", files...) })
		must(t, os.RemoveAll(backup))
		measure(t, scan())
		name, _, _ := strings.Cut(line, " --")
		report(
			t,
			row{Name: name + ", cold cache", Peer: "cat", Aim: within(1.11), MaxMemory: 100e6, Kdir: spent, PeerTime: cat.Time},
		)
		remark("`%s` leaves %.1f%% of a cold log cached, and %.1f%% of a cached one.", name, 100*left, 100*cachedShare(t, files))
	}
}

// TestBrokerLatency times single records through a broker, while a cold log on its disk is scanned again and again.
func TestBrokerLatency(t *testing.T) {
	const duration = 10 * time.Second
	data := workload(t, record.None)
	evict(t, data.Segments(t, workloadTopic))
	node := kafka.Start(t, kafka.V4)
	node.CreateTopic("probe", 1)
	producer := node.Client(kgo.ProducerLinger(0))
	consumer := node.Client(kgo.ConsumeTopics("probe"))
	probe := func() (produce, fetch []time.Duration) {
		for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
			began := time.Now()
			must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "probe", Value: make([]byte, 1000)}).FirstErr())
			produce = append(produce, time.Since(began))
			must(t, consumer.PollFetches(t.Context()).Err())
			fetch = append(fetch, time.Since(began))
		}
		return produce, fetch
	}
	probe() // the JVM warms up
	for _, line := range []string{"", "segments verify", "segments verify --rate 50MB"} {
		ctx, stop := context.WithCancel(t.Context())
		var scanning sync.WaitGroup
		scanning.Go(func() {
			for line != "" && ctx.Err() == nil {
				if out, err := kafka.KdirCommand(
					t,
					append(strings.Fields(line), "--server-properties", data.Properties())...).CombinedOutput(); err != nil {
					t.Errorf("%v: %s", err, out)
					return
				}
			}
		})
		produce, fetch := probe()
		stop()
		scanning.Wait()
		beside := "alone"
		if line != "" {
			beside = "beside `" + line + "`"
		}
		remark("A broker %s acknowledges in %s, and delivers in %s.", beside, percentiles(produce), percentiles(fetch))
	}
}

func percentiles(times []time.Duration) string {
	slices.Sort(times)
	at := func(percent int) float64 { return 1000 * times[len(times)*percent/100].Seconds() }
	return fmt.Sprintf("%.1f ms (99%%: %.1f)", at(50), at(99))
}

// TestHostileBatches is for memory: records that unpack a thousandfold, and headers that take 2 bytes each on disk.
func TestHostileBatches(t *testing.T) {
	data := generate(t, "hostile", storetest.Topic{Name: "compressible", Fill: func(log *storetest.Log) {
		for range scaled(500) {
			log.Append(
				storetest.Batch{
					Codec:   record.Zstd,
					Records: []record.Record{{Timestamp: 1, Value: bytes.Repeat([]byte("a"), 1e6)}},
				},
			)
		}
	}}, storetest.Topic{Name: "headers", Fill: func(log *storetest.Log) {
		log.Append(
			storetest.Batch{
				Codec:   record.Zstd,
				Records: []record.Record{{Timestamp: 1, Headers: slices.Repeat([]record.Header{{Key: []byte{}}}, 10e6)}},
			},
		)
	}})
	peak := func(line string) uint64 {
		return timeKdir(t, append(strings.Fields(line), "--server-properties", data.Properties())...).Memory / 1e6
	}
	remark("`records read -o json` of %d compressible records of 1 MB peaks at %d MB.", scaled(500),
		peak("records read -o json --topic compressible"))
	remark("`segments verify --deep` of a batch with 10 million empty headers peaks at %d MB.",
		peak("segments verify --deep --topic headers"))
}
