//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestGroupsDescribe(t *testing.T) {
	node := uncompactedCommits(t)
	report(t, row{
		Name:     "groups describe, uncompacted commits",
		Peer:     "kdir segments verify",
		Aim:      within(5),
		PeerTime: timeKdir(t, "segments", "verify", "--topic", store.OffsetsTopic, "--server-properties", node.Properties()).Time,
		Kdir:     timeKdir(t, "groups", "describe", "--server-properties", node.Properties()),
	})
}

// uncompactedCommits is what a dead cleaner leaves in one hot partition: 100
// groups, whose consumers each commit their 8 of a topic's 32 partitions in a batch.
func uncompactedCommits(t *testing.T) dataset {
	const groups, partitions, perBatch = 100, 32, 8
	commits := func(log *storetest.Log) {
		random, now := rand.New(rand.NewPCG(3, 4)), record.TimestampOf(time.Now())
		batch := make([]record.Record, perBatch)
		for written := int64(0); written+log.Size < int64(scaled(1e9)); {
			group, first := fmt.Sprint("order-service-", random.IntN(groups)), perBatch*random.Int32N(partitions/perBatch)
			value := coordinator.Commit{Version: 3, Offset: log.End, Time: now}.Encode()
			for i := range batch {
				batch[i] = record.Record{
					Timestamp: now,
					Key:       coordinator.CommitKey(group, "orders", first+int32(i)),
					Value:     value,
				}
			}
			if log.Add(batch...); log.Size > 100<<20 { // the default of offsets.topic.segment.bytes
				written += log.Size
				log.Roll()
			}
		}
	}
	return generate(t, "commits",
		storetest.Topic{Name: "orders", Partitions: partitions},
		storetest.Topic{Name: store.OffsetsTopic, Configs: map[string]string{"cleanup.policy": "compact"}, Fill: commits})
}
