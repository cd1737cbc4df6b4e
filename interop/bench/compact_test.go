//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
)

// The default --memory, and what is allowed beside it.
const defaultMemory, memoryBeside = 256 << 20, 100_000_000

func TestCompactRun(t *testing.T) {
	aims := map[record.Codec]float64{record.None: 5, record.LZ4: 5, record.Zstd: 4}
	for _, codec := range workloadCodecs {
		data := workload(t, codec)
		report(t, row{
			Name:      "compact run, " + codec.String(),
			Peer:      "the broker's cleaner, by its own report",
			Aim:       fasterBy(aims[codec]),
			MaxMemory: defaultMemory + memoryBeside,
			PeerTime:  timeCleaner(t, data),
			Kdir:      timeCompaction(t, data),
		})
	}
}

// TestCompactManyKeys compares the time per record with that of the usual workload.
// Above the usual size the keys outgrow the default --memory, so a second row scales that too.
func TestCompactManyKeys(t *testing.T) {
	// Each key of the usual workload comes six times. Here 21 million draws from 12 million give about 10 million.
	records, keys := scaled(21_000_000), scaled(12_000_000)
	usual := timeCompaction(t, workload(t, record.LZ4))
	for _, memory := range slices.Compact([]int{defaultMemory, max(defaultMemory, scaled(defaultMemory))}) {
		report(t, row{
			Name:      fmt.Sprintf("compact run, lz4, %d million keys in %d MiB", keys*5/6/1e6, memory>>20),
			Peer:      "as many records at the usual workload's rate",
			Aim:       within(2),
			MaxMemory: uint64(memory + memoryBeside),
			PeerTime:  time.Duration(float64(usual.Time) * float64(records) / float64(scaled(workloadRecords))),
			Kdir:      timeCompaction(t, events(t, record.LZ4, records, keys), fmt.Sprintf("--memory=%dB", memory)),
		})
	}
}

// timeCompaction times the whole command, on a fresh copy each time.
func timeCompaction(t *testing.T, data dataset, flags ...string) cost {
	t.Helper()
	return bestOf(3, func() (c cost) {
		t.Run("kdir", func(t *testing.T) {
			c = measure(
				t,
				kafka.KdirCommand(
					t,
					append([]string{"compact", "run", "--server-properties", data.Copy(t).Properties()}, flags...)...),
			)
		})
		return c
	})
}

func timeCleaner(t *testing.T, data dataset) (took time.Duration) {
	t.Helper()
	t.Run("broker", func(t *testing.T) {
		node := kafka.Open(t, kafka.V4, data.Copy(t).Dir)
		// With room for every key, one pass cleans the whole log, as kdir's run does.
		const defaultBuffer, bytesPerKey = 128 << 20, 28
		node.Start(kafka.RunCleaner,
			fmt.Sprint("log.cleaner.dedupe.buffer.size=", max(defaultBuffer, bytesPerKey*scaled(workloadKeys))))
		for node.Running() && !strings.Contains(node.Log(), "of log processed") {
			time.Sleep(time.Second) // a large SCALE outlasts WaitForLog's timeout
		}
		seconds, err := strconv.ParseFloat(node.WaitForLog(`of log processed in ([\d.]+) seconds`)[1], 64)
		must(t, err)
		if used, _ := strconv.ParseFloat(node.WaitForLog(`Buffer utilization: ([\d.]+)%`)[1], 64); used >= 89.9 {
			t.Fatal("the cleaner's map was full, so it cleaned only a part of the log")
		}
		node.Stop()
		took = time.Duration(seconds * float64(time.Second))
	})
	return took
}
