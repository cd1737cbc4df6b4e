//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
)

// The broker's own retention checks the loss that kdir computes, and its command line the limit that kdir must not assume.
func TestConsent(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		node := kafka.Format(t, v, "log.retention.hours=100")
		node.Start(kafka.RunRetention, "log.retention.ms=-1")
		fill := func(topic string, configs ...string) {
			node.CreateTopic(topic, 1, append(configs, v.SegmentBytes(2048))...)
			node.Produce(kafka.Workload{Topic: topic, From: time.Now().Add(-400 * time.Hour), To: time.Now()})
		}
		fill("inherits")
		fill("shortened", "retention.ms=-1")

		var report struct {
			Loss []struct{ Offsets struct{ First, Last int64 } }
		}
		alter := []string{"configs", "alter", "--topic", "shortened", "--add-config", "retention.ms=200h", "-o", "json"}
		liveKdir(t, node.Addr, "", alter...).Exits(1).JSON(&report)
		if len(report.Loss) != 1 || report.Loss[0].Offsets.First != 0 || node.Configs("shortened")["retention.ms"] != "-1" {
			t.Fatalf("the loss is %+v, and the configs are %v", report.Loss, node.Configs("shortened"))
		}
		liveKdir(t, node.Addr, "", append(alter, "--yes")...).OK()
		// Only the segment that holds the last condemned record may outlast the pass.
		const mostOffsetsInASegment = 200
		last := report.Loss[0].Offsets.Last
		kafka.Eventually(t, "the broker deletes what was condemned", func() error {
			if start := node.Offsets("shortened")[0].Start; start == 0 || start < last-mostOffsetsInASegment || start > last+1 {
				return fmt.Errorf("the log starts at %d, and the loss ends at %d", start, last)
			}
			return nil
		})
		// This broker's default keeps everything, whatever its file says.
		liveKdir(t, node.Addr, "", "configs", "alter", "--topic", "shortened", "--delete-config", "retention.ms").OK()
		liveKdir(t, node.Addr, "", "configs", "alter", "--entity-type", "brokers", "--entity-default",
			"--add-config", "log.retention.ms=1h").Exits(1)
		node.Stop()

		if said := node.Kdir("retention", "run",
			"--quiet").Exits(1); !strings.Contains(said.Stderr, "--override log.retention.ms=VALUE") {
			t.Errorf("it does not say what to pass: %s", said.Stderr)
		}
		var done struct {
			Segments int `json:"deleted_segments"`
		}
		if node.Kdir("retention", "run", "--override", "log.retention.ms=-1", "-o", "json").OK().JSON(&done); done.Segments != 0 {
			t.Errorf("%d segments were deleted", done.Segments)
		}
		var described struct {
			Topics []struct {
				Partitions []struct {
					Start int64 `json:"log_start_offset"`
				}
			}
		}
		if node.Kdir("topics", "describe", "--topic", "inherits",
			"-o", "json").OK().JSON(&described); described.Topics[0].Partitions[0].Start != 0 {
			t.Errorf("the topic that the broker keeps forever is %+v", described)
		}
	})
}
