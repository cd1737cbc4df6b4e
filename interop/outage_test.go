//go:build interop && full

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/store"
)

// runbookCluster has a SASL listener on which each runbook's user has only the ACLs that the runbook lists.
type runbookCluster struct {
	hosts
	secured []string // the addresses of that listener, by node
}

var runbookAuthorizer = []string{
	"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
	"super.users=User:ANONYMOUS",
}

// runbookACLs are the operations on the cluster, on every topic and on every group.
var runbookACLs = map[string]struct{ cluster, topics, groups []kadm.ACLOperation }{
	"restart": {
		cluster: []kadm.ACLOperation{kadm.OpDescribe},
		topics:  []kadm.ACLOperation{kadm.OpDescribe, kadm.OpDescribeConfigs},
	},
	"outage": {
		cluster: []kadm.ACLOperation{kadm.OpAlter},
		topics:  []kadm.ACLOperation{kadm.OpRead, kadm.OpDescribeConfigs},
		groups:  []kadm.ACLOperation{kadm.OpRead},
	},
	"replace": {
		cluster: []kadm.ACLOperation{kadm.OpDescribe},
		topics:  []kadm.ACLOperation{kadm.OpRead, kadm.OpDescribeConfigs},
	},
	"elect": {
		cluster: []kadm.ACLOperation{kadm.OpAlter},
		topics:  []kadm.ACLOperation{kadm.OpDescribe},
	},
	"balance": {
		cluster: []kadm.ACLOperation{kadm.OpAlter, kadm.OpAlterConfigs},
		topics:  []kadm.ACLOperation{kadm.OpDescribe, kadm.OpAlterConfigs},
	},
}

func startRunbookCluster(t *testing.T, c *kafka.Cluster) *runbookCluster {
	r := &runbookCluster{hosts: hosts{c, t}}
	login := "org.apache.kafka.common.security.plain.PlainLoginModule required"
	for user := range runbookACLs {
		login += fmt.Sprintf(` user_%s="static-secret"`, user)
	}
	for _, n := range c.Nodes {
		address := fmt.Sprint("127.0.0.1:", kafka.FreePort(t))
		r.secured = append(r.secured, address)
		n.Set("listeners="+n.Property("listeners")+",SASL_PLAINTEXT://"+address, "sasl.enabled.mechanisms=PLAIN",
			"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
			"listener.name.sasl_plaintext.plain.sasl.jaas.config="+login+";")
	}
	c.Start()
	for user, acls := range runbookACLs {
		allow := func(on *kadm.ACLBuilder, operations []kadm.ACLOperation) {
			if len(operations) == 0 {
				return
			}
			results, err := c.Admin().CreateACLs(c.Context(),
				on.Allow("User:"+user).AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...))
			must(t, err)
			for _, result := range results {
				must(t, result.Err)
			}
		}
		allow(kadm.NewACLs().Clusters(), acls.cluster)
		allow(kadm.NewACLs().Topics("*"), acls.topics)
		allow(kadm.NewACLs().Groups("*"), acls.groups)
	}
	return r
}

// as runs kdir as a runbook's user. More words may follow the line.
func (r *runbookCluster) as(user, line string, more ...string) kafka.Result {
	file := filepath.Join(r.t.TempDir(), "client.properties")
	must(r.t, os.WriteFile(file, fmt.Appendf(nil, "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"+
		"sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=%q password=\"static-secret\";\n", user), 0o600))
	return kafka.Kdir(
		r.t,
		slices.Concat(
			strings.Fields(line),
			more,
			[]string{"--bootstrap-server", strings.Join(r.secured, ","), "--command-config", file},
		)...)
}

// write sends records one to a batch, and waits for all replicas in sync.
func (r *runbookCluster) write(topic string, count int) {
	client := r.Client(kgo.DisableIdempotentWrite())
	defer client.Close()
	for i := range count {
		must(r.t, client.ProduceSync(r.Context(), &kgo.Record{Topic: topic, Value: fmt.Append(nil, "record ", i)}).FirstErr())
	}
}

// until repeats a command until it ends with a code and says something, as a cluster takes a moment to show a change.
func (r *runbookCluster) until(code int, part string, run func() kafka.Result) (result kafka.Result) {
	r.t.Helper()
	kafka.Eventually(r.t, part, func() error {
		result = run()
		if text := result.Stdout + result.Stderr; result.Code != code ||
			!strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			return errors.New(text)
		}
		return nil
	})
	r.t.Logf("exit %d\n%s%s", result.Code, result.Stdout, result.Stderr)
	return result
}

func (r *runbookCluster) commit(group, topic string, offset int64, epoch int32) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, epoch)
	kafka.Eventually(r.t, "a commit", func() error { return r.Admin().CommitAllOffsets(r.Context(), group, offsets) })
}

func (r *runbookCluster) state(topic string) kadm.PartitionDetail {
	topics := r.TopicDetails(topic)
	return topics[topic].Partitions[0]
}

// TestLostLastReplica follows the runbook of that name, and then that for replacing a broker.
func TestLostLastReplica(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		r := startRunbookCluster(t,
			kafka.FormatSplit(t, v, kafka.Static, 1, 3, append([]string{kafka.LongSession}, runbookAuthorizer...)))
		first := r.Nodes[0]
		r.stageOutage()

		r.until(3, "It was the last replica in sync",
			func() kafka.Result { return kafka.Kdir(t, "doctor", "--bootstrap-server", r.up()) })
		r.says(r.on(first, "doctor"), 3, "Start node 1.") // with its disks, the start is the right step
		r.says(r.on(first, "log-dirs check"), 0)
		meta, err := os.ReadFile(filepath.Join(first.LogDir(), "meta.properties"))
		must(t, err)
		_, clusterID, _ := strings.Cut(string(meta), "cluster.id=")
		must(t, os.RemoveAll(first.LogDir()))
		must(t, os.Mkdir(first.LogDir(), 0o755))
		for _, format := range []bool{false, true} {
			if format {
				first.Format("--cluster-id", strings.Fields(clusterID)[0])
			}
			found := r.on(first, "doctor")
			r.says(found, 3, "Do not start node 1 yet", "kdir replicas elect --unclean --bootstrap-server")
			if !strings.HasPrefix(found.Stdout, "CRITICAL start_loses_records") ||
				strings.Contains(found.Stdout, "Start node 1") {
				t.Error("doctor does not begin with the step before the start")
			}
			r.says(r.as("replace", "log-dirs check --server-properties", first.Properties), 3, "replicas elect --unclean")
		}

		r.says(r.as("outage", "replicas elect --unclean --topic __consumer_offsets --yes"), 0,
			"Elected the best survivor of 3 partitions")
		r.until(0, "orders-0 3 3 (", func() kafka.Result { return r.as("outage", "replicas elect --unclean --dry-run") })
		r.until(0, "200-299, and any after", func() kafka.Result { return r.as("outage", "replicas elect --unclean --dry-run") })
		r.says(r.as("outage", "replicas elect --unclean"), 1,
			"orders-0 permanently loses whatever it held from offset 200 on", "10-149, and any after", "--yes")
		r.says(r.as("restart", "replicas elect --unclean --yes"), 1, "AUTHORIZATION_FAILED")
		if leader := r.state("orders").Leader; leader != -1 {
			t.Fatalf("broker %d leads without consent", leader)
		}
		r.says(r.as("outage", "replicas elect --unclean --yes"), 0, "Elected the best survivor of 2 partitions",
			"groups reset-offsets --group billing")
		for topic, want := range map[string]struct {
			records  int
			replicas []int32
		}{"orders": {200, []int32{1, 2, 3}}, "forked": {30, []int32{2, 3, 1}}} {
			r.awaitISR(topic, 2, 3)
			read := v.Tool(t, "console-consumer", "--bootstrap-server", r.up(), "--topic", topic, "--partition", "0",
				"--offset", "earliest", "--max-messages", fmt.Sprint(want.records), "--timeout-ms", "120000").OK().Stdout
			got, end, replicas := strings.Count(read, "record "), r.Offsets(topic)[0].End, r.state(topic).Replicas
			t.Logf("a Java consumer gets %d records of %s", got, topic)
			if got != want.records || end != int64(want.records) || !slices.Equal(replicas, want.replicas) {
				t.Errorf("%s ends at %d on the replicas %v, want %v", topic, end, replicas, want)
			}
		}

		r.says(r.as("replace", "log-dirs check --server-properties", first.Properties), 0)
		first.Start()
		r.says(r.as("restart", "assert --wait 2m", "brokers_down == 0", "under_replicated_partitions == 0"), 0)
		r.says(r.as("elect", "replicas elect"), 0, "Elected the leader")
		r.says(r.as("outage", "replicas compare --topic orders"), 0)

		// New records cover the lost offsets, so that only the commit's epoch still shows the loss.
		r.write("orders", 150)
		r.until(3, "has lost what it held from offset 200 on", func() kafka.Result { return r.on(first, "doctor") })
		r.says(r.on(first, "doctor"), 3, "broker 3 became the leader of orders-0 in an unclean election",
			"Kafka "+string(v[:3])+" runs on brokers 1, 2, 3, and metadata.version is "+string(v[:3]))
		r.says(r.as("outage", "groups reset-offsets --group billing --topic orders --partition 0 --to-offset 200 --yes"), 0)
		r.until(0, "No problem found in what was checked",
			func() kafka.Result { return r.on(first, "doctor --free-space-warn 20MB --ignore unclean_election") })
	})
}

// stageOutage leaves broker 1 stopped, as the last replica in sync of everything. Of orders it has 300 records,
// broker 2 has 100 and broker 3 has 200. Of forked, broker 2 has 150, and broker 3 has 30 that end in a later epoch.
func (r *runbookCluster) stageOutage() {
	first, second, third := r.Nodes[0], r.Nodes[1], r.Nodes[2]
	r.place("orders", []int32{1, 2, 3})
	r.place("forked", []int32{2, 3, 1})
	r.write("orders", 100)
	r.write("forked", 10)
	r.commit("billing", "orders", 0, -1)
	r.awaitISR("orders", 1, 2, 3)
	first.Stop()
	third.Stop()
	r.awaitISR("forked", 2)
	r.write("forked", 140)
	second.Stop()
	r.StartNodes(first, third)
	r.until(0, "Every selected partition has a leader",
		func() kafka.Result { return r.as("outage", "replicas elect --unclean --yes") })
	r.awaitISR("orders", 1, 3)
	r.awaitISR("forked", 1, 3)
	r.awaitISR(store.OffsetsTopic, 1, 3)
	r.write("orders", 100)
	r.write("forked", 20)
	r.commit("billing", "orders", 300, r.state("orders").LeaderEpoch) // now, so that a survivor has the commit
	third.Stop()
	r.awaitISR("orders", 1)
	r.write("orders", 100)
	first.Stop()
	r.StartNodes(second, third)
}
