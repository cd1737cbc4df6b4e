//go:build interop

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// newReplicaNoise is what brokers log whenever one is told the dir of a partition to come, or gains a replica.
var newReplicaNoise = []string{
	`Error while changing replica dir for partition (?s:.*)UnknownTopicOrPartitionException`,
	`apiKey=ASSIGN_REPLICAS_TO_DIRS(?s:.*)(NotController|StaleBrokerEpoch)Exception`,
	`Expected partition .* to exist, but it was missing`,
	`ReplicaFetcher.*(Truncate fully and reset|Reset) fetch offset for partition \S+ from 0 to`,
	`ReplicaFetcher.*Received UNKNOWN_TOPIC_(ID|OR_PARTITION) from the leader`,
	`(AssignmentsManager|AlterPartition)(?s:.*)(STALE_BROKER_EPOCH|FENCED_LEADER_EPOCH|INVALID_UPDATE_VERSION|NOT_LEADER_OR_FOLLOWER|UNKNOWN_TOPIC_ID)`,
}

func TestRestoreIntoARunningCluster(t *testing.T) {
	t.Parallel()
	backup, visible := hostileBackup(t)
	c := kafka.StartCluster(t, kafka.V4, 3, twoDirs, kafka.LongSession)
	awaitAllBrokers(t, c)
	host := c.Nodes[1]
	restore := []string{
		"topics",
		"restore",
		"--from",
		backup,
		"--as",
		"events",
		"--replication-factor",
		"3",
		"--bootstrap-server",
		c.Addr,
	}

	// Given a copy of the broker's dirs, kdir writes files that the broker never sees.
	elsewhere := lockedCopy(t, host)
	liveWant(t, kafka.Kdir(t, append(restore, "--server-properties", elsewhere)...).Exits(1).Stderr,
		"did not take the restored files", "deleted again")
	kafka.Eventually(t, "the half topic to go", func() error {
		if left, _ := filepath.Glob(filepath.Join(host.Dir, "*", "events-0")); len(c.Topics())+len(left) > 0 {
			return fmt.Errorf("there are %v and %v", c.Topics(), left)
		}
		return nil
	})
	requireNoRestoreDebris(t, filepath.Dir(elsewhere), "events-0")

	liveWant(t, host.Kdir(restore...).OK().Stdout, "Created events", "3 replicas", "serves the backup's records of events",
		"1 commit")
	topics := c.TopicDetails("events")
	if p, configs := topics["events"].Partitions[0], c.Configs(
		"events",
	); len(p.Replicas) != 3 || configs["min.insync.replicas"] != "2" ||
		configs["retention.ms"] != "604800000" {
		t.Errorf("the partition is %+v, with the configs %v", p, configs)
	}
	requireNoRestoreDebris(t, host.Dir)
	liveWant(t, host.Kdir(restore...).OK().Stdout, "Nothing to do", "serves the backup's records")
	// A broker reports a partition's dir with a delay, in which the half topic may have been deleted.
	const lateAssignment = `AssignReplicasToDirsRequest from broker \d+ references unknown topic ID`
	verifyHostileRestore(t, kafka.V4, c, visible, append(slices.Clone(newReplicaNoise), lateAssignment)...)
}

// lockedCopy returns the server.properties of dirs that pass for a running broker's own.
func lockedCopy(t *testing.T, node *kafka.Node) string {
	dir := t.TempDir()
	kafka.Run(t, exec.CommandContext(t.Context(), "cp", "-a", node.Dir+"/.", dir)).OK()
	lock, err := os.OpenFile(filepath.Join(dir, "a", ".lock"), os.O_RDWR, 0)
	must(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	must(t, syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))
	return filepath.Join(dir, "server.properties")
}

func requireNoRestoreDebris(t *testing.T, nodeDir string, more ...string) {
	t.Helper()
	for _, pattern := range append(more, "__kdir_restore*", "kdir-restore-*") {
		if left, _ := filepath.Glob(filepath.Join(nodeDir, "*", pattern)); len(left) > 0 {
			t.Errorf("the restore has left %v", left)
		}
	}
}

// hostileBackup holds a hostileLog, and a group that is at offset 40 of it.
func hostileBackup(t *testing.T) (backup string, visible []string) {
	source := storetest.Options(storetest.Build(t, storetest.Node{Topics: []storetest.Topic{
		{
			Name:    "old",
			Configs: map[string]string{"min.insync.replicas": "2"},
			Fill:    func(l *storetest.Log) { visible = hostileLog(l) },
		},
		{Name: "__consumer_offsets", Configs: map[string]string{"cleanup.policy": "compact"}},
	}})).ServerProperties
	backup = filepath.Join(t.TempDir(), "backup")
	kafka.Kdir(t, "groups", "reset-offsets", "--server-properties", source, "--group", "g", "--topic", "old",
		"--to-offset", "40").OK()
	kafka.Kdir(t, "topics", "backup", "--server-properties", source, "--to", backup).OK()
	return backup, visible
}

// verifyHostileRestore has Java clients resume, write and read in the topic "events", and compares its three replicas.
func verifyHostileRestore(t *testing.T, v kafka.Version, c *kafka.Cluster, visible []string, noise ...string) {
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
		node.CheckLog(noise...)
		replicas = append(replicas, logBytes(t, node, "events-0"))
	}
	if !bytes.Equal(replicas[0], replicas[1]) || !bytes.Equal(replicas[0], replicas[2]) {
		t.Error("the replicas differ")
	}
}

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
	add(storetest.Batch{Producer: 54, Transactional: true}, 2, false) // it never ends
	l.EndTransaction(52, now, true)
	l.EndTransaction(53, now, false)
	return visible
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
