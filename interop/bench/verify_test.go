//go:build bench

package bench

import (
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
)

func TestSegmentsVerify(t *testing.T) {
	data := workload(t, record.None)
	files := data.Segments(t, workloadTopic)
	dump := measure(t, kafka.V4.Command(t, "dump-log", "--files", strings.Join(files, ","))).Time
	cat := timeTool(t, "cat", files...)
	kdir := timeKdir(t, "segments", "verify", "--server-properties", data.Properties())
	report(
		t,
		row{
			Name:      "segments verify",
			Peer:      "kafka-dump-log, CRCs only",
			Aim:       fasterBy(10),
			MaxMemory: 100e6,
			PeerTime:  dump,
			Kdir:      kdir,
		},
	)
	report(t, row{Name: "segments verify", Peer: "cat", Aim: within(1.5), MaxMemory: 100e6, PeerTime: cat, Kdir: kdir})
}
