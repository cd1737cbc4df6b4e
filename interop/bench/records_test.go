//go:build bench

package bench

import (
	"strings"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
)

func TestRecordsRead(t *testing.T) {
	for _, codec := range workloadCodecs {
		aim := fasterBy(20)
		if codec == record.Zstd {
			aim = fasterBy(15)
		}
		data := workload(t, codec)
		report(t, row{
			Name:      "records read -o json, " + codec.String(),
			Peer:      "kafka-dump-log --print-data-log",
			Aim:       aim,
			MaxMemory: 100e6,
			PeerTime:  dumpLogTime(t, data),
			Kdir:      timeKdir(t, "records", "read", "-o", "json", "--server-properties", data.Properties()),
		})
	}
}

var dumpLogTimes = map[dataset]time.Duration{}

// dumpLogTime runs kafka-dump-log the first time that a run asks for a workload.
func dumpLogTime(t *testing.T, data dataset) time.Duration {
	t.Helper()
	if dumpLogTimes[data] == 0 {
		files := strings.Join(data.Segments(t, workloadTopic), ",")
		dumpLogTimes[data] = measure(t, kafka.V4.Command(t, "dump-log", "--print-data-log", "--files", files)).Time
	}
	return dumpLogTimes[data]
}
