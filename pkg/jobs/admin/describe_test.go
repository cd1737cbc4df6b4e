package admin

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/storetest"
)

var kraftFixtures = []string{"kraft-4.4", "kraft-4.4-jbod-killed"}

func openDisk(t *testing.T, dir string) (*view.View, []string) {
	t.Helper()
	node, err := store.Open(storetest.Options(dir))
	storetest.Must(t, err)
	disk := onDisk(node).View
	names, err := disk.TopicNames(t.Context())
	storetest.Must(t, err)
	return disk, names
}

func TestTopicsEqualTheAdminClients(t *testing.T) {
	for _, fixture := range storetest.SingleNodeFixtures() {
		dir := storetest.Fixture(t, fixture)
		disk, names := openDisk(t, dir)
		described, err := DescribeTopics(t.Context(), disk, names, view.Offsets)
		storetest.Must(t, err)
		var got storetest.State
		for _, topic := range described.Topics {
			if topic.Internal {
				continue
			}
			got.Topics = append(got.Topics,
				storetest.TopicState{Topic: topic.Name, ID: topic.ID.String(), Partitions: topic.PartitionCount})
			for _, p := range topic.Partitions {
				got.Partitions = append(got.Partitions, storetest.PartitionState{
					Topic:          topic.Name,
					Partition:      p.Partition,
					LogStartOffset: int64(*p.StartOffset),
					LogEndOffset:   int64(*p.EndOffset),
				})
			}
		}
		want := storetest.ExpectedState(t, dir)
		for i := range want.Topics {
			want.Topics[i].Configs = nil
		}
		want.Commits = nil
		if !cmp.Equal(want, got) {
			t.Errorf("%s (-Kafka +kdir):\n%s", fixture, cmp.Diff(want, got))
		}
	}
}

func TestConfigsEqualTheAdminClients(t *testing.T) {
	for _, fixture := range kraftFixtures {
		dir := storetest.Fixture(t, fixture)
		disk, _ := openDisk(t, dir)
		for _, want := range storetest.ExpectedState(t, dir).Topics {
			described, err := DescribeConfigs(t.Context(), disk, view.TopicEntities([]string{want.Topic}), true)
			storetest.Must(t, err)
			got := map[string]storetest.ConfigState{}
			for _, c := range described.Entities[0].Configs {
				got[c.Name] = storetest.ConfigState{Value: *c.Value, Source: string(c.Source)}
			}
			if diff := cmp.Diff(want.Configs, got); diff != "" {
				t.Errorf("%s, %s (-Kafka +kdir):\n%s", fixture, want.Topic, diff)
			}
		}
	}
}

// kafkaBlocks sorts what Kafka leaves to a hash map: the topics, and the configs in a topic's line.
func kafkaBlocks(text string) []string {
	var blocks []string
	for line := range strings.Lines(text) {
		if head, configs, ok := strings.Cut(line, "Configs: "); ok {
			line = head + strings.Join(slices.Sorted(strings.SplitSeq(strings.TrimSpace(configs), ",")), ",") + "\n"
		}
		if line[0] != ' ' && line[0] != '\t' {
			blocks = append(blocks, "")
		}
		blocks[len(blocks)-1] += line
	}
	slices.Sort(blocks)
	return blocks
}

func compareWithKafka(t *testing.T, dir, file string, result ui.KafkaResult, err error) {
	t.Helper()
	storetest.Must(t, err)
	want, err := os.ReadFile(filepath.Join(dir, "expected", file))
	storetest.Must(t, err)
	var got strings.Builder
	result.PrintKafka(&got)
	if diff := cmp.Diff(kafkaBlocks(string(want)), kafkaBlocks(got.String())); diff != "" {
		t.Errorf("%s (-Kafka +kdir):\n%s", file, diff)
	}
}

func TestKafkaTextEqualsTheTools(t *testing.T) {
	for _, fixture := range kraftFixtures {
		dir := storetest.Fixture(t, fixture)
		disk, names := openDisk(t, dir)
		topics, err := DescribeTopics(t.Context(), disk, names, view.Placement)
		compareWithKafka(t, dir, "kafka-topics-describe.txt", topics, err)
		configs, err := DescribeConfigs(t.Context(), disk, view.TopicEntities(names), false)
		compareWithKafka(t, dir, "kafka-configs-describe.txt", configs, err)
		configs, err = DescribeConfigs(t.Context(), disk, view.TopicEntities([]string{"orders"}), true)
		compareWithKafka(t, dir, "kafka-configs-describe-all-orders.txt", configs, err)
	}
	dir := storetest.Fixture(t, "cluster-4.4")
	disk, names := openDisk(t, filepath.Join(dir, "node2"))
	topics, err := DescribeTopics(t.Context(), disk, names, view.Placement)
	compareWithKafka(t, dir, "kafka-topics-describe.txt", topics, err)
}

// onDisk returns the editor for a node, without guards.
func onDisk(node *store.Node) *Editor {
	v := view.New(view.Source{Nodes: store.Cluster{node}, Now: time.Now()})
	return NewEditor(v, removal.New(context.Background(), v, removal.Options{}), time.Now)
}
