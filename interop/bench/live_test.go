//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
)

func TestLiveTopicsDescribe(t *testing.T) {
	node := kafka.Start(t, kafka.V4)
	for i := range 20 {
		node.CreateTopic(fmt.Sprint("topic-", i), 6, "retention.ms=86400000")
	}
	// A broker in service has long since compiled the code that answers both.
	for range 50 {
		kafka.Kdir(t, "topics", "describe", "--bootstrap-server", node.Addr).OK()
	}
	peer := bestOf(3, func() cost {
		return measure(t, kafka.V4.Command(t, "topics", "--bootstrap-server", node.Addr, "--describe"))
	})
	report(t, row{
		Name:     "topics describe, live, with sizes and offsets",
		Peer:     "kafka-topics --describe",
		Aim:      fasterBy(30),
		Kdir:     timeKdir(t, "topics", "describe", "--bootstrap-server", node.Addr),
		PeerTime: peer.Time,
	})
}

// TestKcat reads one topic with both tools, from the same broker.
func TestKcat(t *testing.T) {
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	// By default librdkafka pauses for a second whenever its queue is full, and waits half a second at the end.
	const kcat = `kcat -C -e -q -b "$0" -t ` + workloadTopic + ` -X fetch.wait.max.ms=10 -X queued.min.messages=10000000 -X queued.max.messages.kbytes=2097151`
	for _, codec := range []record.Codec{record.None, record.LZ4} {
		t.Run(codec.String(), func(t *testing.T) {
			data := workload(t, codec).Copy(t)
			node := kafka.Open(t, kafka.V4, data.Dir)
			node.Start()
			count := scaled(workloadRecords)
			read := []string{"records", "read", "-o", "json", "--topic", workloadTopic}
			live := append([]string{"--bootstrap-server", node.Addr}, read...)
			// This also has the broker compile the code that serves both.
			var lines lineCounter
			first := kafka.KdirCommand(t, live...)
			first.Stdout = &lines
			if measure(t, first); int(lines) != count {
				t.Fatalf("kdir printed %d of %d records", lines, count)
			}
			report(t, row{
				Name: "records read -o json, live, " + codec.String(), Peer: "kcat -C -J", Aim: fasterBy(1), MaxMemory: 100e6,
				Kdir: timeKdir(t, live...), PeerTime: timeTool(t, "sh", "-c", kcat+" -J", node.Addr),
			})

			needle := fmt.Sprintf(`"sequence":%d,`, count/2)
			search := append([]string{"--log-dir", data.LogDir(), "--contains", needle}, read...)
			if found := kafka.Kdir(t, search...).OK().Stdout; strings.Count(found, "\n") != 1 {
				t.Fatalf("the search found %.500q", found)
			}
			report(t, row{
				Name:      "records read --contains, " + codec.String(),
				Peer:      `kcat -C \| grep`,
				Aim:       fasterBy(10),
				MaxMemory: 100e6,
				Kdir: timeKdir(
					t,
					search...),
				PeerTime: timeTool(t, "sh", "-c", kcat+` | LC_ALL=C grep -F "$1" | cat`, node.Addr, needle),
			})
		})
	}
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}
