//go:build bench

package bench

import (
	"strings"
	"testing"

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
		files := strings.Join(data.Segments(t, workloadTopic), ",")
		peerTime := measure(t, kafka.V4.Command(t, "dump-log", "--print-data-log", "--files", files)).Time
		report(t, row{
			Name:      "records read -o json, " + codec.String(),
			Peer:      "kafka-dump-log --print-data-log",
			Aim:       aim,
			MaxMemory: 100e6,
			PeerTime:  peerTime,
			Kdir:      timeKdir(t, "records", "read", "-o", "json", "--server-properties", data.Properties()),
		})
		if codec == record.LZ4 {
			report(t, row{
				Name:      "records read, the default table, " + codec.String(),
				Peer:      "kafka-dump-log --print-data-log",
				Aim:       fasterBy(5),
				MaxMemory: 100e6,
				PeerTime:  peerTime,
				Kdir:      timeKdir(t, "records", "read", "--server-properties", data.Properties()),
			})
		}
	}
}
