//go:build interop

package interop

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// groupOffsets maps "group topic-partition" to a committed offset.
type groupOffsets map[string]int64

func groupOffsetsOf(described kafka.Result) groupOffsets {
	var result struct {
		Offsets []struct {
			Group, Topic      string
			Partition, Offset int64
		}
	}
	described.OK().JSON(&result)
	offsets := groupOffsets{}
	for _, o := range result.Offsets {
		offsets[fmt.Sprintf("%s %s-%d", o.Group, o.Topic, o.Partition)] = o.Offset
	}
	return offsets
}

func fetchGroupOffsets(t *testing.T, clients *kafka.Clients, groups ...string) groupOffsets {
	t.Helper()
	offsets := groupOffsets{}
	for _, group := range groups {
		var fetched kadm.OffsetResponses
		kafka.Eventually(t, "the commits", func() (err error) { // a connection may be from before a restart
			// As Java consumers ask. Otherwise a new coordinator answers only up to the high watermark that it loaded.
			fetched, err = clients.Admin().FetchOffsets(kadm.RequireStable(clients.Context()), group)
			return errors.Join(err, fetched.Error())
		})
		fetched.Each(func(o kadm.OffsetResponse) { offsets[fmt.Sprintf("%s %s-%d", group, o.Topic, o.Partition)] = o.At })
	}
	return offsets
}

func commitGroupOffsets(t *testing.T, clients *kafka.Clients, group, topic string, byPartition ...int64) {
	t.Helper()
	var offsets kadm.Offsets
	for p, offset := range byPartition {
		offsets.AddOffset(topic, int32(p), offset, -1)
	}
	kafka.Eventually(t, "a commit", func() error { return clients.Admin().CommitAllOffsets(clients.Context(), group, offsets) })
}

// firstPolled joins a group and returns the offset of the first record that it gets.
func firstPolled(t *testing.T, node *kafka.Node, group, topic string) int64 {
	t.Helper()
	consumer := node.Client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	defer consumer.Close()
	fetches := consumer.PollRecords(node.Context(), 1)
	must(t, fetches.Err())
	return fetches.Records()[0].Offset
}

func TestGroupsResumeWhereResetPutThem(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		node := kafka.Start(t, v)
		node.CreateTopic("events", 1, v.SegmentBytes(4096))
		now := time.Now()
		sent := node.Produce(kafka.Workload{Topic: "events", From: now.Add(-time.Hour), To: now})
		end, moment := int64(len(sent)), sent[len(sent)/2].Timestamp
		names := []string{"earliest", "latest", "offset", "datetime", "shift", "untouched"}
		for _, group := range names {
			commitGroupOffsets(t, &node.Clients, group, "events", 30)
		}
		checkGroupsBesideBroker(t, node, names)
		node.Stop()

		reset := func(group string, args ...string) {
			node.Kdir(append([]string{"groups", "reset-offsets", "--group", group}, args...)...).OK()
		}
		reset("earliest", "--to-earliest")
		reset("latest", "--to-latest")
		reset("offset", "--to-offset", "77")
		reset("datetime", "--to-datetime", fmt.Sprint(moment))
		reset("shift", "--shift-by", "-12")
		reset("새 그룹", "--topic", "events", "--to-offset", "5")
		want := map[string]int64{
			"earliest": 0, "latest": end, "offset": 77, "shift": 18, "untouched": 30, "새 그룹": 5,
			"datetime": int64(slices.IndexFunc(sent, func(r kafka.Record) bool { return r.Timestamp >= moment })),
		}
		node.Start()
		node.CheckWritable()
		for group, offset := range want {
			if got := firstPolled(t, node, group, "events"); got != offset {
				t.Errorf("group %s resumed at %d, want %d", group, got, offset)
			}
		}
		commitGroupOffsets(t, &node.Clients, "offset", "events", 80)
		node.CheckLog()
		node.Kill()

		reset("offset", "--shift-by", "3")
		node.Start()
		resumed := v.Tool(t, "console-consumer", "--bootstrap-server", node.Addr, "--group", "offset", "--topic", "events",
			"--max-messages", "1")
		if got, want := strings.TrimSpace(resumed.OK().Stdout), string(sent[83].Value); got != want {
			t.Errorf("after a kill, Kafka's consumer resumed with %q, want %q", got, want)
		}
		node.CheckLog()
	})
}

func checkGroupsBesideBroker(t *testing.T, node *kafka.Node, names []string) {
	got := groupOffsetsOf(node.Kdir("groups", "describe", "-o", "json"))
	if diff := cmp.Diff(fetchGroupOffsets(t, &node.Clients, names...), got); diff != "" {
		t.Errorf("offsets (-broker +kdir):\n%s", diff)
	}
	node.Kdir("groups", "reset-offsets", "--group", "shift", "--to-latest", "--dry-run").OK()
	node.Kdir("groups", "reset-offsets", "--group", "shift", "--to-latest").Exits(4)
	if node.Version == kafka.V4 {
		want := node.Version.Tool(t, "consumer-groups", "--bootstrap-server", node.Addr, "--describe",
			"--group", "shift").OK().Stdout
		if diff := cmp.Diff(want, node.Kdir("groups", "describe", "--group", "shift", "-o", "kafka").OK().Stdout); diff != "" {
			t.Errorf("text (-Kafka +kdir):\n%s", diff)
		}
	}
}
