//go:build interop && full

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// javaClients runs steps of testdata/RestoreClients.java, and returns its lines by their first word.
func javaClients(t *testing.T, v kafka.Version, addr, topic string, steps ...string) map[string][]string {
	t.Helper()
	source, err := filepath.Abs("testdata/RestoreClients.java")
	must(t, err)
	lines := map[string][]string{}
	for line := range strings.Lines(v.Tool(t, source, append([]string{addr, topic}, steps...)...).OK().Stdout) {
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		lines[word] = append(lines[word], rest)
	}
	return lines
}

// hostileLog has all that goes wrong in a copy by hand, and returns what read_committed must see: high leader
// epochs, the producer ids that a new cluster hands out first, a log start inside a batch, and transactions
// that are aborted, open, and ended after the last stable offset.
func hostileLog(l *storetest.Log) (visible []string) {
	now := record.TimestampOf(time.Now())
	add := func(b storetest.Batch, count int, seen bool) {
		for i := range record.Offset(count) {
			value := fmt.Sprint("old-", l.End+i)
			b.Records = append(b.Records, storetest.Record(now, value, value))
			if seen && l.End+i >= l.Start {
				visible = append(visible, fmt.Sprint(l.End+i, " ", value))
			}
		}
		l.Append(b)
	}
	l.Start, l.Epoch = 2, 5
	add(storetest.Batch{}, 4, true)
	for block := int64(0); block <= 2000; block += 1000 {
		for id := range int64(25) {
			add(storetest.Batch{Producer: block + id, Codec: record.Codec(id % 5)}, 1, true)
		}
		l.Epoch++
		l.Roll()
	}
	add(storetest.Batch{Producer: 50, Transactional: true}, 3, false)
	add(storetest.Batch{Producer: 51, Transactional: true}, 3, true)
	l.Roll()
	l.EndTransaction(50, now, false)
	l.EndTransaction(51, now, true)
	add(storetest.Batch{Producer: 52, Transactional: true}, 2, true)
	add(storetest.Batch{Producer: 53, Transactional: true}, 2, false)
	add(storetest.Batch{Producer: 54, Transactional: true}, 2, false) // it never ends, so the backup stops here
	l.EndTransaction(52, now, true)
	l.EndTransaction(53, now, false)
	return visible
}

func TestRestoreIntoThreeReplicas(t *testing.T) {
	t.Parallel()
	restoreIntoThreeReplicas(t, kafka.V4)
}

func restoreIntoThreeReplicas(t *testing.T, v kafka.Version) {
	var visible []string
	source := storetest.Options(storetest.Build(t, storetest.Node{Topics: []storetest.Topic{
		{Name: "old", Configs: map[string]string{"min.insync.replicas": "2"}, Fill: func(l *storetest.Log) { visible = hostileLog(l) }},
		{Name: "__consumer_offsets", Configs: map[string]string{"cleanup.policy": "compact"}},
	}})).ServerProperties
	backup := filepath.Join(t.TempDir(), "backup")
	kafka.Kdir(t, "groups", "reset-offsets", "--server-properties", source, "--group", "g", "--topic", "old", "--to-offset", "40").OK()
	kafka.Kdir(t, "topics", "backup", "--server-properties", source, "--to", backup).OK()

	c := kafka.StartDedicated(t, v, 3, twoDirs)
	awaitAllBrokers(t, c)
	restoreIntoCluster(t, c, "events", "--from", backup, "--as", "events")
	got := javaClients(t, v, c.Addr, "events", "group=g", "group=g", "producers=20", "read")
	if want := []string{"40", "41"}; !slices.Equal(got["resumed"], want) {
		t.Errorf("the group resumed at %v, want %v", got["resumed"], want)
	}
	if diff := cmp.Diff(slices.Concat(visible, got["acknowledged"]), got["read"]); diff != "" || len(got["acknowledged"]) != 60 {
		t.Errorf("%d records were acknowledged; read (-want +got):\n%s", len(got["acknowledged"]), diff)
	}
	awaitFullISR(t, c, "events")
	var replicas [][]byte
	for _, node := range c.Nodes {
		node.CheckLog(clusterRestartNoise...)
		replicas = append(replicas, logBytes(t, node, "events-0"))
	}
	if !bytes.Equal(replicas[0], replicas[1]) || !bytes.Equal(replicas[0], replicas[2]) {
		t.Error("the replicas differ")
	}

	before := c.Consume(kafka.Committed, "events")
	topics, err := c.Admin().ListTopics(c.Context(), "events")
	must(t, err)
	c.Nodes[topics["events"].Partitions[0].Leader-1].Stop()
	if diff := kafka.Diff(before, c.Consume(kafka.Committed, "events")); diff != "" {
		t.Error("after a failover: " + diff)
	}
	c.CheckWritable("events")
	undeleteInCluster(t, c, v)
}

// clusterRestartNoise is what brokers log when all of them start at once, on any files.
var clusterRestartNoise = []string{
	// A follower asks a leader that has yet to learn of the topic, or to listen.
	`ReplicaFetcher.*Received UNKNOWN_TOPIC_(ID|OR_PARTITION) from the leader`,
	`(Error in response for fetch|Error sending fetch|Error connecting)(?s:.*)(IOException|SocketTimeoutException)`,
	// A broker's request overtakes its own registration, or a change of leader.
	`(AssignmentsManager|AlterPartition)(?s:.*)(STALE_BROKER_EPOCH|NOT_CONTROLLER|FENCED_LEADER_EPOCH|INELIGIBLE_REPLICA|INVALID_UPDATE_VERSION|NOT_LEADER_OR_FOLLOWER|UNKNOWN_TOPIC_ID)`,
}

func awaitAllBrokers(t *testing.T, c *kafka.Cluster) {
	for _, node := range c.Nodes {
		kafka.Eventually(t, "every broker", func() error {
			brokers, err := node.Admin().ListBrokers(c.Context())
			if err == nil && len(brokers) != len(c.Nodes) {
				err = fmt.Errorf("%d are known", len(brokers))
			}
			return err
		})
	}
}

func awaitFullISR(t *testing.T, c *kafka.Cluster, topic string) {
	kafka.Eventually(t, "the followers to join the ISR", func() error {
		topics, err := c.Admin().ListTopics(c.Context(), topic)
		if isr := topics[topic].Partitions[0].ISR; len(isr) != len(c.Nodes) {
			return errors.Join(err, fmt.Errorf("it is %v", isr))
		}
		return nil
	})
}

// restoreIntoCluster takes the steps of the runbook.
func restoreIntoCluster(t *testing.T, c *kafka.Cluster, topic string, args ...string) {
	args = append([]string{"topics", "restore"}, args...)
	live := slices.Concat(args, []string{"--bootstrap-server", c.Addr, "--replication-factor", "3"})
	liveWant(t, kafka.Kdir(t, live...).OK().Stdout, "Created "+topic, "1 commit", "stop every broker")
	for _, node := range c.Nodes {
		kafka.Eventually(t, "the empty replica", func() error {
			if found, _ := filepath.Glob(filepath.Join(node.Dir, "*", topic+"-0", "*.log")); len(found) == 0 {
				return errors.New("it has no directory")
			}
			return nil
		})
		node.Kdir(args...).Exits(4)
	}
	for _, node := range c.Nodes {
		node.Stop()
	}
	for _, node := range c.Nodes {
		liveWant(t, node.Kdir(args...).Exits(1).Stderr, "truncate the restored records", "--yes")
		node.Kdir(append(slices.Clone(args), "--yes")...).OK()
		node.Kdir("segments", "verify", "--topic", topic).OK()
	}
	c.Start()
	awaitAllBrokers(t, c)
	awaitFullISR(t, c, topic)
	c.Offsets(topic)
	liveWant(t, kafka.Kdir(t, live...).OK().Stdout, "Nothing to do", "reaches the end of the backup")
}

func logBytes(t *testing.T, node *kafka.Node, partition string) (all []byte) {
	paths, err := filepath.Glob(filepath.Join(node.Dir, "*", partition, "*.log"))
	must(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		all = append(all, data...)
	}
	return all
}

// undeleteInCluster follows what topics undelete prints, beside the running brokers.
func undeleteInCluster(t *testing.T, c *kafka.Cluster, v kafka.Version) {
	c.Start()
	awaitFullISR(t, c, "events")
	c.SetConfigs("events", "file.delete.delay.ms=3600000")
	before, backup := c.Consume(kafka.Committed, "events"), filepath.Join(t.TempDir(), "backup")
	var saved struct {
		Topics []struct {
			Commits  int  `json:"commits"`
			Complete bool `json:"commits_complete"`
		}
	}
	c.Nodes[0].Kdir("topics", "backup", "--to", filepath.Join(t.TempDir(), "live"), "--bootstrap-server", c.Addr, "-o", "json").OK().JSON(&saved)
	if len(saved.Topics) != 1 || saved.Topics[0].Commits != 1 || !saved.Topics[0].Complete {
		t.Errorf("a backup beside a running broker has %+v", saved)
	}
	_, err := c.Admin().DeleteTopic(c.Context(), "events")
	must(t, err)
	for _, node := range c.Nodes {
		awaitDeleteDirectory(t, node, "events-0")
		liveWant(t, node.Kdir("topics", "undelete", "--topic", "events").Exits(1).Stderr, "kdir topics backup --deleted --topic events")
		node.Kdir("topics", "backup", "--deleted", "--topic", "events", "--to", backup).OK()
	}
	restoreIntoCluster(t, c, "events", "--from", backup)
	if diff := kafka.Diff(before, c.Consume(kafka.Committed, "events")); diff != "" {
		t.Error("after the deletion: " + diff)
	}
	if got := javaClients(t, v, c.Addr, "events", "group=g")["resumed"]; !slices.Equal(got, []string{"42"}) {
		t.Errorf("after the deletion the group resumed at %v, want 42", got)
	}
	c.CheckWritable("events")
}

func awaitDeleteDirectory(t *testing.T, node *kafka.Node, partition string) {
	kafka.Eventually(t, "the -delete directory", func() error {
		if found, _ := filepath.Glob(filepath.Join(node.Dir, "*", partition+".*-delete")); len(found) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
}
