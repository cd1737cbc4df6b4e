//go:build interop && full

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// TestSearchByTimeAfterAnErase asks an erased replica, one that was copied from it, and a restored topic.
func TestSearchByTimeAfterAnErase(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		r := rollingErase{kafka.StartDedicated(t, v, 2, "producer.id.expiration.check.interval.ms=100",
			"log.retention.check.interval.ms=100", "log.initial.task.delay.ms=0"), t}
		r.CreateReplicatedTopic(leakedTopic, 1, 2, "segment.ms=1800000")
		// An x is erased and a k is kept. Each word is a segment, an hour after the one before.
		producer, quiet := r.Client(), r.Client(kgo.StopProducerOnDataLossDetected())
		var kept []*kgo.Record
		times, begin := []int64{0}, time.Now().Add(-12*time.Hour)
		for hour, word := range strings.Fields("xx kkx xx xk kx k") {
			for second, kind := range word {
				sent := &kgo.Record{Topic: leakedTopic, Key: []byte(leakedPrefix)}
				sent.Timestamp = begin.Add(time.Duration(hour)*time.Hour + time.Duration(second)*time.Second)
				if times = append(times, sent.Timestamp.UnixMilli()); kind == 'k' {
					sent.Key, kept = []byte("kept"), append(kept, sent)
				}
				must(t, producer.ProduceSync(r.Context(), sent).FirstErr())
			}
		}
		leak := r.send(quiet, leakedPrefix)
		search := func(where string, admin *kadm.Client) {
			for _, at := range times {
				want := kept[slices.IndexFunc(kept, func(k *kgo.Record) bool { return k.Timestamp.UnixMilli() >= at })].Offset
				var found kadm.ListedOffsets
				kafka.Eventually(t, "a leader", func() (err error) {
					if found, err = admin.ListOffsetsAfterMilli(r.Context(), at, leakedTopic); err == nil {
						err = found.Error()
					}
					return err
				})
				if got := found[leakedTopic][0].Offset; got != want {
					t.Errorf("%s finds offset %d at %d, want %d", where, got, at, want)
				}
			}
			if starts, err := admin.ListStartOffsets(r.Context(), leakedTopic); err != nil || starts[leakedTopic][0].Offset != 0 {
				t.Errorf("%s starts at %v, %v", where, starts, err)
			}
		}
		erase := func(node *kafka.Node) {
			node.Stop()
			node.Kdir("records", "erase", "--topic", leakedTopic, "--key", leakedPrefix, "--yes").OK()
			node.Kdir("segments", "verify", "--topic", leakedTopic).OK()
		}
		erased, copied := r.Nodes[0], r.Nodes[1]
		erase(erased)
		r.startInSync(erased)
		erase(copied)
		search("the erased replica", erased.Admin())

		must(t, os.RemoveAll(filepath.Join(copied.LogDir(), leakedTopic+"-0")))
		r.startInSync(copied)
		r.Kdir("replicas compare").OK()
		erased.Stop()
		search("the copied replica", copied.Admin())

		// This leader has only the emptied batch of the producer, and takes it to be idle.
		kafka.Eventually(t, "the producer to expire", func() error {
			described, err := copied.Admin().DescribeProducers(r.Context(), kadm.TopicsSet{leakedTopic: {0: {}}})
			if _, known := described[leakedTopic].Partitions[0].ActiveProducers[leak.ProducerID]; known {
				return fmt.Errorf("producer %d is active", leak.ProducerID)
			}
			return err
		})
		if next := r.send(quiet, "next"); next.Offset != leak.Offset+1 || next.ProducerID != leak.ProducerID ||
			next.ProducerEpoch != leak.ProducerEpoch {
			t.Errorf("the idempotent producer went from %+v to %+v", leak, next)
		}

		copied.Stop()
		copied.Kdir("segments", "verify", "--topic", leakedTopic).OK()
		backup := filepath.Join(t.TempDir(), "backup")
		erased.Kdir("topics", "backup", "--topic", leakedTopic, "--to", backup).OK()
		kafka.Kdir(t, "backups", "verify", "--from", backup).OK()
		spare := kafka.Format(t, v, "log.retention.check.interval.ms=100", "log.initial.task.delay.ms=0")
		spare.Kdir("topics", "restore", "--from", backup, "--topic", leakedTopic, "--replication-factor", "1").OK()
		spare.Start()
		search("the restored topic", spare.Admin())

		// The first segment's records are now below the log start, so a leader finds none from their time on.
		cluster := []string{"--bootstrap-server", spare.Addr, "--topic", leakedTopic}
		kafka.Kdir(t, append(strings.Fields("records delete --partition 0 --before-offset 4 --yes"), cluster...)...).OK()
		read := kafka.Kdir(t, append(strings.Fields("records read --from-time 24h -o json"), cluster...)...).OK()
		if got := strings.Count(read.Stdout, `"kept"`); got != len(kept)-2 {
			t.Errorf("kdir reads %d records from a time on, want %d", got, len(kept)-2)
		}
	})
}
