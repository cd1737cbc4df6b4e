//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"kdir/interop/internal/kafka"
)

func TestRecordsAppend(t *testing.T) {
	path, lines := keyedLines(t, scaled(1_000_000_000))
	input, err := os.Open(path)
	must(t, err)
	defer input.Close()

	node := kafka.Start(t, kafka.V4)
	node.CreateTopic("peer", 1)
	node.CreateTopic("kdir", 1)
	producer := kafka.V4.Command(t, "console-producer", "--bootstrap-server", node.Addr, "--topic", "peer",
		"--reader-property", "parse.key=true", "--reader-property", "key.separator=:")
	producer.Stdin = input
	peer := measure(t, producer)
	node.Stop()
	syscall.Sync()

	kdir := measure(
		t,
		kafka.KdirCommand(t, "records", "append", "--server-properties", node.Properties, "--topic", "kdir",
			"--key-separator", ":", path),
	)
	node.Start()
	for _, topic := range []string{"peer", "kdir"} {
		if end := node.Offsets(topic)[0].End; end != lines {
			t.Fatalf("%s has %d records of %d", topic, end, lines)
		}
	}
	report(
		t,
		row{
			Name:      "records append, synced",
			Peer:      "kafka-console-producer",
			Aim:       fasterBy(3),
			MaxMemory: 100_000_000,
			Kdir:      kdir,
			PeerTime:  peer.Time,
		},
	)
}

// keyedLines writes the usual events as key:value, and returns the file and its number of lines.
func keyedLines(t *testing.T, size int) (path string, lines int64) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "events.txt"))
	must(t, err)
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	for ; size > 0; lines++ {
		n, err := fmt.Fprintf(out, "user-%08d:%s\n", random.IntN(workloadKeys), appendEvent(nil, random, int(lines)))
		must(t, err)
		size -= n
	}
	must(t, out.Flush())
	must(t, file.Sync())
	must(t, file.Close())
	return file.Name(), lines
}
