//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// TestBalancePlan has each tool plan for one skewed cluster, and works out what its plan would leave.
func TestBalancePlan(t *testing.T) {
	const brokers, partitions = 4, 60
	cluster := kafka.StartCluster(t, kafka.V4, brokers)
	cluster.CreateReplicatedTopic("events", partitions, 2)
	random, client := rand.New(rand.NewPCG(1, 2)), cluster.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	details := cluster.TopicDetails("events")
	for _, p := range details["events"].Partitions.Sorted() {
		count := int(40 * math.Exp(random.NormFloat64()))
		if slices.Contains(p.Replicas, 1) {
			count *= 3
		}
		var records []*kgo.Record
		for range count {
			records = append(records, &kgo.Record{Topic: "events", Partition: p.Partition, Value: make([]byte, 10_000)})
		}
		must(t, client.ProduceSync(cluster.Context(), records...).FirstErr())
	}
	dirs, err := cluster.Admin().DescribeAllLogDirs(cluster.Context(), nil)
	must(t, err)
	sizes := map[int32]int64{}
	dirs.Each(func(d kadm.DescribedLogDir) {
		d.Topics.Each(func(p kadm.DescribedLogDirPartition) { sizes[p.Partition] = p.Size })
	})

	topics := filepath.Join(t.TempDir(), "topics.json")
	must(t, os.WriteFile(topics, []byte(`{"version":1,"topics":[{"topic":"events"}]}`), 0o644))
	measurePlan := func(name string, command *exec.Cmd) cost {
		var output bytes.Buffer
		command.Stdout = &output
		took := measure(t, command)
		lines := strings.Split(strings.TrimSpace(output.String()), "\n")
		var plan struct {
			Partitions []struct {
				Partition int32
				Replicas  []int32
			}
		}
		must(t, json.Unmarshal([]byte(lines[len(lines)-1]), &plan))
		planned := map[int32][]int32{}
		for _, p := range plan.Partitions {
			planned[p.Partition] = p.Replicas
		}
		var before, after [brokers + 1]int64
		var total, moved int64
		for number, p := range details["events"].Partitions {
			if planned[number] == nil {
				planned[number] = p.Replicas
			}
			for i, id := range planned[number] {
				before[p.Replicas[i]] += sizes[number]
				after[id] += sizes[number]
				total += sizes[number]
				if !slices.Contains(p.Replicas, id) {
					moved += sizes[number]
				}
			}
		}
		spread := func(held [brokers + 1]int64) float64 { return float64(slices.Max(held[:])) * brokers / float64(total) }
		fmt.Printf("%s moves %.0f%% of the bytes, and takes the fullest broker from %.2f to %.2f of the mean\n", name,
			100*float64(moved)/float64(total), spread(before), spread(after))
		return took
	}
	const peer = "kafka-reassign-partitions --generate"
	theirs := measurePlan(
		peer,
		kafka.V4.Command(t, "reassign-partitions", "--bootstrap-server", cluster.Addr, "--generate",
			"--topics-to-move-json-file", topics, "--broker-list", "1,2,3,4"),
	)
	ours := measurePlan("replicas balance",
		kafka.KdirCommand(t, "replicas", "balance", "--bootstrap-server", cluster.Addr, "-o", "kafka"))
	report(t, row{Name: "replicas balance, the plan", Peer: peer, Aim: fasterBy(1), Kdir: ours, PeerTime: theirs.Time})
}
