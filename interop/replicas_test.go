//go:build interop && full

package interop

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
)

// hosts is a cluster in which kdir never gets the files of two nodes at once.
type hosts struct {
	*kafka.Cluster
	t *testing.T
}

// place creates a topic of one partition. The first broker leads it.
func (h hosts) place(topic string, brokers []int32, configs ...string) {
	h.CreateTopicOn(topic, [][]int32{brokers}, configs...)
	h.Offsets(topic)
}

// awaitISR waits until every running broker shows that ISR, and a leader in it.
func (h hosts) awaitISR(topic string, want ...int32) {
	for _, node := range h.Nodes {
		kafka.Eventually(h.t, "the ISR of "+topic, func() error {
			if !node.Running() {
				return nil
			}
			request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
			client := node.Client()
			defer client.Close()
			metadata, err := request.RequestWith(h.Context(), client.SeedBrokers()[0])
			if err != nil || len(metadata.Topics[0].Partitions) == 0 {
				return fmt.Errorf("no metadata: %w", err)
			}
			if p := metadata.Topics[0].Partitions[0]; !slices.Equal(slices.Sorted(slices.Values(p.ISR)), want) ||
				!slices.Contains(want, p.Leader) {
				return fmt.Errorf("it is %v, led by %d", p.ISR, p.Leader)
			}
			return nil
		})
	}
}

// up returns the addresses of the brokers that run.
func (h hosts) up() string {
	var addrs []string
	for _, node := range h.Nodes {
		if node.Running() {
			addrs = append(addrs, node.Addr)
		}
	}
	return strings.Join(addrs, ",")
}

// on runs kdir with one node's files and the cluster.
func (h hosts) on(node *kafka.Node, line string) kafka.Result {
	return node.Kdir(append(strings.Fields(line), "--bootstrap-server", h.up())...)
}

func (h hosts) says(r kafka.Result, code int, parts ...string) {
	h.t.Helper()
	text := strings.Join(strings.Fields(r.Stdout+r.Stderr), " ")
	h.t.Logf("exit %d\n%s%s", r.Code, r.Stdout, r.Stderr)
	if r.Code != code {
		h.t.Errorf("exit %d, want %d", r.Code, code)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			h.t.Errorf("the output lacks %q", part)
		}
	}
}

type comparedReplica struct {
	Node          int32
	Status, Error string
	Start         int64 `json:"log_start_offset"`
	Unchecked     int64 `json:"unchecked_offsets"`
}

func (h hosts) compare(topic string, paths ...string) (replicas []comparedReplica) {
	var report struct {
		Partitions []struct{ Replicas []comparedReplica }
	}
	kafka.Kdir(
		h.t,
		append([]string{"replicas", "compare", "--topic", topic, "-o", "json", "--bootstrap-server", h.up()}, paths...)...).JSON(
		&report,
	)
	return report.Partitions[0].Replicas
}

// awaitIdentical also waits for the followers to learn the high watermark.
func (h hosts) awaitIdentical(topic string, paths ...string) {
	kafka.Eventually(h.t, "identical replicas of "+topic, func() error {
		replicas := h.compare(topic, paths...)
		if slices.ContainsFunc(replicas, func(r comparedReplica) bool {
			return r.Status != "reference" && r.Status != "identical" || r.Unchecked > 0
		}) {
			return fmt.Errorf("%+v", replicas)
		}
		return nil
	})
}

func (h hosts) bytesOf(node *kafka.Node, topic string) (all []byte) {
	for _, file := range segmentsOf(h.t, node.LogDir(), topic+"-0") {
		data, err := os.ReadFile(file)
		must(h.t, err)
		all = append(all, data...)
	}
	return all
}

func TestReplicasOnDifferentHosts(t *testing.T) {
	t.Parallel()
	repairAcrossHosts(t, kafka.V4)
}

func repairAcrossHosts(t *testing.T, v kafka.Version) {
	// With this selector, a leader sends a consumer that names its rack to another replica.
	h := hosts{
		kafka.StartDedicated(t, v, 3, "broker.rack=a",
			"replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector",
			"auto.leader.rebalance.enable=false", "replica.fetch.wait.max.ms=100"),
		t,
	}
	one, two := h.Nodes[0], h.Nodes[1]
	replicas := map[string][]int32{"pair": {1, 2}, "trio": {1, 2, 3}, "wiped": {2, 3}}
	sound := map[string][]byte{}
	for topic, brokers := range replicas {
		h.place(topic, brokers, v.SegmentBytes(16<<10))
		h.Produce(
			kafka.Workload{
				Topic:    topic,
				Batches:  60,
				Producer: kafka.Transactional,
				Aborts:   0.3,
				Codecs:   []string{"none", "lz4"},
			},
		)
		h.awaitIdentical(topic)
		sound[topic] = h.bytesOf(two, topic)
	}
	committed := h.Consume(kafka.Committed, "pair", "trio", "wiped")
	spoil := func(node *kafka.Node, topic string, segment int) string {
		return fmt.Sprint("at offset ", spoilBatch(t, segmentsOf(t, node.LogDir(), topic+"-0")[segment], 2, 25).BaseOffset, ":")
	}

	// Each broker must answer from its own files: the damage shows on the one that has it, leader or follower.
	damage := map[string][]string{
		"pair": {spoil(one, "pair", 0), spoil(two, "pair", 1)},
		"trio": {spoil(one, "trio", 1), spoil(two, "trio", 1), ""},
	}
	for topic, wanted := range damage {
		for i, r := range h.compare(topic) {
			if !strings.Contains(r.Error, wanted[i]) || (r.Status == "reference") != (wanted[i] == "") {
				t.Errorf("%s: got %+v, want the error %q", topic, r, wanted[i])
			}
		}
	}
	h.says(h.on(one, "segments repair --topic pair --dry-run"), 0, "This node leads the partition", "from broker 2")

	one.Stop()
	h.awaitISR("pair", 2)
	h.awaitISR("trio", 2, 3)
	h.says(h.on(one, "segments repair --topic pair --truncate --dry-run"), 0,
		"broker 2, which it would fetch from, has no sound copy", "at a loss of")
	// The new leader of trio has the same damage, so a follower must give the batch.
	h.says(h.on(one, "segments repair"), 0, "from broker 2", "from broker 3", "Repaired 2 of")
	one.Start()
	h.awaitISR("pair", 1, 2)
	h.awaitISR("trio", 1, 2, 3)

	two.Stop()
	h.awaitISR("pair", 1)
	h.awaitISR("trio", 1, 3)
	h.awaitISR("wiped", 3)
	for _, file := range segmentsOf(t, two.LogDir(), "wiped-0") {
		must(t, os.Remove(file))
	}
	truncated := h.on(two, "segments repair --topic pair --truncate --dry-run")
	h.says(truncated, 0, "They are sound on broker 1")
	if strings.Contains(strings.ToLower(truncated.Stdout), "loss") {
		t.Error("what the leader holds is called a loss")
	}
	h.says(h.on(two, "segments repair"), 0, "from broker 1", "from broker 3", "Repaired 3 of")
	h.says(h.on(two, "log-dirs check"), 0)
	digest := filepath.Join(t.TempDir(), "node2.digest")
	must(t, os.WriteFile(digest, []byte(two.Kdir("replicas", "digest").OK().Stdout), 0o644))
	for topic := range replicas {
		h.awaitIdentical(topic, digest)
		h.awaitIdentical(topic, two.LogDir())
	}
	two.Start()

	for topic, brokers := range replicas {
		h.awaitISR(topic, brokers...)
		for _, id := range brokers {
			if !bytes.Equal(h.bytesOf(h.Nodes[id-1], topic), sound[topic]) {
				t.Errorf("%s on broker %d is not what it was before the damage", topic, id)
			}
		}
	}
	// The refilled replica must serve, with its aborted transactions hidden.
	h.Nodes[2].Stop()
	h.awaitISR("wiped", 2)
	requireServed(t, committed, two.Consume(kafka.Committed, "pair", "trio", "wiped"))
	for _, node := range []*kafka.Node{one, two} {
		if recovered := node.Recovered(); len(recovered) > 0 {
			t.Errorf("a repaired broker recovered %v", recovered)
		}
	}
}
