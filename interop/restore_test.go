//go:build interop && full

package interop

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"kdir/interop/internal/kafka"
)

func TestRestoreIntoThreeReplicas(t *testing.T) {
	t.Parallel()
	restoreIntoThreeReplicas(t, kafka.V4)
}

func restoreIntoThreeReplicas(t *testing.T, v kafka.Version) {
	backup, visible := hostileBackup(t)
	c := kafka.StartDedicated(t, v, 3, twoDirs)
	awaitAllBrokers(t, c)
	restoreIntoCluster(t, c, "events", "--from", backup, "--as", "events")
	verifyHostileRestore(t, v, c, visible, clusterRestartNoise...)

	before := c.Consume(kafka.Committed, "events")
	topics := c.TopicDetails("events")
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

// restoreIntoCluster fills an empty topic's replicas while their brokers are stopped.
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
		liveWant(t, node.Kdir(args...).Exits(4).Stderr, "add --bootstrap-server")
	}
	liveWant(t, kafka.Kdir(t, live...).Exits(1).Stderr, "are not in the cluster")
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
	liveWant(t, kafka.Kdir(t, live...).OK().Stdout, "Nothing to do", "serves the backup's records")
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
	c.Nodes[0].Kdir("topics", "backup", "--to", filepath.Join(t.TempDir(), "live"), "--bootstrap-server", c.Addr,
		"-o", "json").OK().JSON(&saved)
	if len(saved.Topics) != 1 || saved.Topics[0].Commits != 1 || !saved.Topics[0].Complete {
		t.Errorf("a backup beside a running broker has %+v", saved)
	}
	_, err := c.Admin().DeleteTopic(c.Context(), "events")
	must(t, err)
	for _, node := range c.Nodes {
		awaitDeleteDirectory(t, node, "events-0")
		liveWant(t, node.Kdir("topics", "undelete", "--topic", "events").Exits(1).Stderr,
			"kdir topics backup --deleted --topic events")
		node.Kdir("topics", "backup", "--deleted", "--topic", "events", "--to", backup).OK()
	}
	c.Nodes[1].Kdir("topics", "restore", "--from", backup, "--bootstrap-server", c.Addr).OK()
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
