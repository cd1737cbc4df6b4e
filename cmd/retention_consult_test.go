package cmd

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/storetest"
)

// idIn returns the cluster's id from a meta.properties, or the topic's from a partition.metadata.
func idIn(path ...string) string {
	return string(
		regexp.MustCompile(`(?:cluster\.id=|topic_id: )(\S+)`).FindSubmatch(storetest.OK(os.ReadFile(filepath.Join(path...))))[1],
	)
}

func topicIDIn(partitionDir ...string) [16]byte {
	return [16]byte(storetest.OK(base64.RawURLEncoding.DecodeString(idIn(append(partitionDir, "partition.metadata")...))))
}

// holdLock makes a node look as if its broker were running.
func holdLock(t *testing.T, logDir string) {
	broker := storetest.OK(store.Lock(store.Options{LogDirs: []string{logDir}}))
	t.Cleanup(func() { storetest.Must(t, broker.Close()) })
}

func TestADeletionThroughAClusterIsChecked(t *testing.T) {
	const stopped, running = 1, 2
	refuseConfigs := func(m *modelCluster) {
		m.answer(kmsg.DescribeConfigs, func(request kmsg.Request) kmsg.Response {
			response := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
			for _, asked := range request.(*kmsg.DescribeConfigsRequest).Resources {
				told := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
				if asked.ResourceName == "orders" {
					told.ErrorCode = kerr.TopicAuthorizationFailed.Code
				}
				response.Resources = append(response.Resources, told)
			}
			return response
		})
	}
	outOfSync := func(m *modelCluster) {
		m.place("orders", 0, 0, 1)
		m.change(func() { m.topics["orders"].partitions[0].isr = []int32{0} })
	}
	for name, test := range map[string]struct {
		when      int
		clusterID string
		arrange   func(*modelCluster)
		exit      int
		says      string
		deletes   bool
	}{
		"all agrees":      {when: stopped | running, deletes: true},
		"another cluster": {when: stopped | running, clusterID: "other", exit: exitFailed, says: `leads to "other"`},
		"another topic id": {when: stopped | running, exit: exitFailed, says: "left from an earlier topic",
			arrange: func(m *modelCluster) { m.change(func() { m.topics["orders"].id[0]++ }) }},
		"topic deleted": {when: stopped | running, exit: exitFailed, says: "the cluster shows no such topic",
			arrange: func(m *modelCluster) { m.change(func() { delete(m.topics, "orders") }) }},
		"replica moved": {when: stopped | running, exit: exitFailed, says: "moved the partition away",
			arrange: func(m *modelCluster) { m.place("orders", 0, 0) }},
		"out of sync":             {when: running, exit: exitFailed, says: "not in sync", arrange: outOfSync},
		"out of sync, as stopped": {when: stopped, deletes: true, arrange: outOfSync},
		"broker not serving": {when: running, exit: exitInUse, says: "broker 1 does not serve",
			arrange: func(m *modelCluster) { m.change(func() { m.down = []int32{1} }) }},
		"tiered": {when: stopped | running, exit: exitFailed, says: "tiered",
			arrange: func(m *modelCluster) { m.setTopicConfig("remote.storage.enable", "true") }},
		"kept by the cluster's configs": {when: stopped | running,
			arrange: func(m *modelCluster) { m.setTopicConfig("retention.ms", "-1") }},
		"configs missing": {when: stopped | running, exit: exitFailed, says: "did not give the topic's configs", arrange: refuseConfigs},
	} {
		for state, stateName := range map[int]string{stopped: "stopped", running: "running"} {
			if test.when&state == 0 {
				continue
			}
			t.Run(name+"/"+stateName, func(t *testing.T) {
				t.Parallel()
				m, data := newConsultedNode(t, test.clusterID)
				if test.arrange != nil {
					test.arrange(m)
				}
				if state == running {
					holdLock(t, data)
				}
				m.kdir(
					test.exit,
					"retention run --topic orders --now 2100-01-01T00:00:00Z --yes --server-properties "+filepath.Join(data,
						"..", "server.properties"),
					test.says,
				)
				onDisk, _ := kdirOutput(t, exitDone, "records read --topic orders -o json --log-dir "+data)
				if gone := strings.Count(onDisk, "\n") != 5; gone != (test.deletes && state == stopped) {
					t.Errorf("the disk has these records:\n%s", onDisk)
				}
				if start := m.PartitionInfo("orders", 0).LogStartOffset; (start == 5) != (test.deletes && state == running) {
					t.Errorf("the cluster's log starts at %d", start)
				}
			})
		}
	}
}

func TestExplainBesideABrokerSuggestsCommandsThatWorkThere(t *testing.T) {
	t.Parallel()
	m, data := newConsultedNode(t, "")
	m.stdin = strings.Repeat("record\n", 100)
	m.kdirWith(nil, exitDone, "records append --topic orders --log-dir "+data)
	holdLock(t, data)
	node := " --server-properties " + filepath.Join(data, "..", "server.properties")
	cluster := " --bootstrap-server " + m.ListenAddrs()[0]
	settings, explain := " --settings "+os.DevNull, "retention explain --topic orders"+node
	m.kdir(exitDone, explain+" --now 2000-01-01T00:00:00Z", "--dry-run"+cluster+settings, "max.ms=1h"+cluster+settings)
	m.kdir(exitDone, explain+" --now 2100-01-01T00:00:00Z", "run --topic orders"+node+settings+cluster)
	m.setTopicConfig("cleanup.policy", "compact")
	m.kdir(exitDone, "compact explain --topic orders"+node, "compact run --roll --topic orders --partition 0"+cluster)
}

// newConsultedNode returns a cluster and the log dir of its broker 1. Both have five records in orders-0.
func newConsultedNode(t *testing.T, clusterID string) (m *modelCluster, data string) {
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "orders"}, {Name: "other"}}})
	data, input := filepath.Join(dir, "data"), filepath.Join(dir, "input")
	storetest.Must(t, os.WriteFile(input, []byte("a\nb\nc\nd\ne\n"), 0o644))
	kdirOutput(t, exitDone, "records append --topic orders --log-dir "+data+" "+input)
	kdirOutput(t, exitDone, "segments roll --topic orders --log-dir "+data)
	if clusterID == "" {
		clusterID = idIn(data, "meta.properties")
	}
	m = newModelCluster(t, 3, kfake.ClusterID(clusterID), kfake.SeedTopics(1, "orders", "other"))
	m.kdir(exitDone, "records append --topic orders "+input)
	m.model().place("orders", 0, 1, 0)
	m.change(func() { m.topics["orders"].id = topicIDIn(data, "orders-0") })
	return m, data
}

// setTopicConfig sets a config of orders, past kdir's own checks.
func (m *modelCluster) setTopicConfig(key, value string) {
	client := storetest.OK(kgo.NewClient(kgo.SeedBrokers(m.ListenAddrs()...)))
	defer client.Close()
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{
			ResourceType: kmsg.ConfigResourceTypeTopic,
			ResourceName: "orders",
			Configs:      []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
		},
	}}
	storetest.Must(m.t, kerr.ErrorForCode(storetest.OK(request.RequestWith(m.t.Context(), client)).Resources[0].ErrorCode))
}
