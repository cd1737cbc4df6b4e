//go:build interop

package interop

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
)

var shareProperties = []string{
	"share.coordinator.state.topic.replication.factor=1",
	"share.coordinator.state.topic.min.isr=1",
	"share.coordinator.state.topic.num.partitions=2",
	"group.share.heartbeat.interval.ms=500",
	"group.share.min.heartbeat.interval.ms=500",
}

// shareRead has a share group take the first records of a topic, and accept those that it wants.
func shareRead(t *testing.T, c *kafka.Clients, group, topic string, count int, accepts func(offset int64) bool) {
	t.Helper()
	altered, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new("earliest")}},
	}}}).RequestWith(c.Context(), c.Client())
	must(t, err)
	must(t, kerr.ErrorForCode(altered.Resources[0].ErrorCode))
	consumer := c.Client(kgo.ShareGroup(group), kgo.ConsumeTopics(topic))
	defer consumer.Close()
	for seen := map[int64]bool{}; len(seen) < count; {
		ctx := c.Context()
		fetches := consumer.PollFetches(ctx)
		must(t, ctx.Err())
		for _, r := range fetches.Records() {
			if seen[r.Offset] = true; accepts(r.Offset) {
				r.Ack(kgo.AckAccept)
			} else {
				r.Ack(kgo.AckRelease)
			}
		}
	}
	must(t, consumer.FlushAcks(c.Context()))
}

func sendValues(t *testing.T, c *kafka.Clients, topic string, count int, options ...kgo.Opt) {
	t.Helper()
	producer := c.Client(options...)
	defer producer.Close()
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Value: fmt.Append(nil, i)}
	}
	must(t, producer.ProduceSync(c.Context(), records...).FirstErr())
}

func TestShareGroupsProgressLiveAndOnDisk(t *testing.T) {
	t.Parallel()
	node := kafka.Start(t, kafka.V4, shareProperties...)
	for _, topic := range []string{"done", "holes", "fresh", "unread"} {
		node.CreateTopic(topic, 1)
		sendValues(t, &node.Clients, topic, 100)
	}
	shareRead(t, &node.Clients, "all", "done", 100, func(int64) bool { return true })
	shareRead(t, &node.Clients, "some", "holes", 100, func(offset int64) bool { return offset < 40 || offset >= 50 })
	idle := node.Client(kgo.ShareGroup("idle"), kgo.ConsumeTopics("fresh")) // it starts at the end, and so reads nothing
	kafka.Eventually(t, "the idle group's partition", func() error {
		if len(groupOffsetsOf(liveKdir(t, node.Addr, "", "groups", "describe", "-o", "json"))) < 3 {
			return fmt.Errorf("it has none")
		}
		return nil
	})
	idle.Close()

	check := func(kdir func(...string) kafka.Result) {
		t.Helper()
		kdir("assert", "--group", "all", "lag == 0").OK()
		kdir("assert", "--group", "some", "lag == 10").OK()
		liveWant(t, kdir("assert", "--group", "idle", "lag == 0").Exits(1).Stderr, `"idle" reads fresh-0`)
		trim := func(topic, before string) kafka.Result {
			return kdir("records", "delete", "--topic", topic, "--partition", "0", "--before-offset", before, "--keep-unread",
				"--dry-run")
		}
		trim("unread", "100").OK()
		trim("done", "100").OK()
		liveWant(t, trim("holes", "41").Exits(1).Stderr, "unread by some")
		liveWant(t, trim("fresh", "1").Exits(1).Stderr, "unread by idle")
	}
	check(func(args ...string) kafka.Result { return liveKdir(t, node.Addr, "", args...) })
	node.Stop()
	check(node.Kdir)
	node.Kdir("records", "delete", "--topic", "holes", "--partition", "0", "--before-offset", "40", "--keep-unread", "--yes").OK()
}
