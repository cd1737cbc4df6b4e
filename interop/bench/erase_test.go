//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
)

func TestRecordsErase(t *testing.T) {
	for _, codec := range workloadCodecs {
		data := workload(t, codec)
		key, segment := keyInOneSegment(t, data)
		read := timeKdir(t, "records", "read", "--server-properties", data.Properties(), "--topic", workloadTopic, "--key", key)
		one, _ := timeErase(t, data, "--key", key)
		copied := timeTool(t, "dd", "status=none", "bs=1M", "conv=fsync", "if="+segment, "of="+filepath.Join(t.TempDir(), "copy"))
		report(t, row{
			Name:      "records erase, one key in one segment, " + codec.String(),
			Peer:      "records read --key, plus 2/3 of a synced copy of that segment",
			Aim:       within(1.5),
			MaxMemory: 100e6,
			PeerTime:  read.Time + copied*2/3, // so that the aim allows 1.5 reads and one copy
			Kdir:      one,
		})
		// A hundred keys, each with a few records in the whole log.
		every, segments := timeErase(t, data, "--key-prefix", "user-000000")
		if closed := len(data.Segments(t, workloadTopic)) - 1; segments != closed {
			t.Fatalf("it rewrote %d of %d segments", segments, closed)
		}
		report(t, row{
			Name:      "records erase, 100 keys in every segment, " + codec.String(),
			Peer:      "compact run",
			Aim:       fasterBy(1),
			MaxMemory: 100e6,
			PeerTime:  timeCompaction(t, data).Time,
			Kdir:      every,
		})
	}
}

type erased struct {
	Partitions []struct {
		Segments int `json:"rewritten_segments"`
	}
}

// timeErase times the whole command, on a fresh copy each time, and counts the segments that it rewrites.
func timeErase(t *testing.T, data dataset, filters ...string) (best cost, segments int) {
	t.Helper()
	best = bestOf(3, func() (c cost) {
		t.Run("kdir", func(t *testing.T) {
			var out strings.Builder
			var result erased
			command := eraseCommand(t, data.Copy(t), append(filters, "--yes")...)
			command.Stdout = &out
			c = measure(t, command)
			must(t, json.Unmarshal([]byte(out.String()), &result))
			segments = result.Partitions[0].Segments
		})
		return c
	})
	return best, segments
}

func eraseCommand(t *testing.T, data dataset, flags ...string) *exec.Cmd {
	args := []string{"records", "erase", "-o", "json", "--server-properties", data.Properties(), "--topic", workloadTopic}
	return kafka.KdirCommand(t, append(args, flags...)...)
}

// keyInOneSegment finds a key whose records all lie in one segment, and returns that segment's path too.
func keyInOneSegment(t *testing.T, data dataset) (key, segment string) {
	t.Helper()
	const prefix = "user-00000" // a thousand keys, of which some fifteen have one record
	paths := data.Segments(t, workloadTopic)
	homes := map[string][]string{}
	found := kafka.Kdir(t, "records", "read", "-o", "json", "--server-properties", data.Properties(), "--key-prefix", prefix).OK()
	for line := range strings.Lines(found.Stdout) {
		var r struct {
			Key    string
			Offset int64
		}
		must(t, json.Unmarshal([]byte(line), &r))
		after, _ := slices.BinarySearch(paths, fmt.Sprintf("%s%c%020d.m", filepath.Dir(paths[0]), os.PathSeparator, r.Offset))
		homes[r.Key] = slices.Compact(append(homes[r.Key], paths[after-1]))
	}
	for candidate, in := range homes {
		if len(in) == 1 && (key == "" || in[0] < segment || in[0] == segment && candidate < key) {
			key, segment = candidate, in[0] // the last segment is not full
		}
	}
	if key == "" {
		t.Fatal("every key lies in several segments")
	}
	return key, segment
}
