//go:build interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
)

// recoverySession is short, since a broker that was killed can register again only once its session has run out.
const recoverySession = "broker.session.timeout.ms=15000"

// recovered is what the tests read of the report of metadata recover.
type recovered struct {
	Rebuilt  bool
	Snapshot struct{ SHA256 string }
}

func recoverOn(node *kafka.Node, args ...string) (report recovered) {
	node.Kdir(append([]string{"metadata", "recover", "--yes", "-o", "json"}, args...)...).OK().JSON(&report)
	return report
}

func fromNodes(nodes ...*kafka.Node) (args []string) {
	for _, n := range nodes {
		args = append(args, "--from", n.Properties)
	}
	return args
}

func fromBackups(t *testing.T, nodes ...*kafka.Node) (args []string) {
	for _, n := range nodes {
		file := filepath.Join(t.TempDir(), "node.kdir")
		n.Kdir("metadata", "backup", "--to", file).OK()
		args = append(args, "--from", file)
	}
	return args
}

func straysOf(t *testing.T, nodes ...*kafka.Node) (strays []string) {
	for _, n := range nodes {
		for _, dir := range n.LogDirs() {
			found, err := filepath.Glob(filepath.Join(dir, "*-stray"))
			must(t, err)
			strays = append(strays, found...)
		}
	}
	return strays
}

func checkNoStrays(t *testing.T, nodes ...*kafka.Node) {
	t.Helper()
	if strays := straysOf(t, nodes...); len(strays) > 0 {
		t.Errorf("these went stray: %v", strays)
	}
}

// awaitInSync waits until every broker knows a leader and a full ISR for every partition.
func awaitInSync(t *testing.T, brokers ...*kafka.Node) {
	t.Helper()
	for _, broker := range brokers {
		kafka.Eventually(t, "every replica to be in sync", func() error {
			topics, err := broker.Admin().ListTopicsWithInternal(broker.Context())
			if len(topics) == 0 {
				err = errors.Join(err, errors.New("no topics"))
			}
			topics.EachPartition(func(p kadm.PartitionDetail) {
				if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
					err = fmt.Errorf("%+v", p)
				}
			})
			return err
		})
	}
}

func checkRecords(t *testing.T, clients *kafka.Clients, want []kafka.Record, topics ...string) {
	t.Helper()
	if diff := kafka.Diff(want, clients.Consume(kafka.Committed, topics...)); diff != "" {
		t.Error(diff)
	}
}

// A backup is taken while the broker runs, and a topic is made after it. Then every other copy of the metadata goes.
func TestRecoverFromAnOldBackup(t *testing.T) {
	t.Parallel()
	c := kafka.FormatSplit(t, kafka.V4, kafka.Static, 1, 1, []string{recoverySession})
	c.Start()
	broker := c.Nodes[0]
	c.CreateTopic("early", 2, "max.message.bytes=2000000")
	backup := fromBackups(t, broker)
	c.CreateTopic("late", 2)
	for _, topic := range []string{"early", "late"} {
		c.Produce(kafka.Workload{Topic: topic, Batches: 10, Producer: kafka.Transactional, Aborts: 0.3})
	}
	commitGroupOffsets(t, &c.Clients, "readers", "late", 3, 4)
	records, commits := c.Consume(kafka.Committed), fetchGroupOffsets(t, &c.Clients, "readers")
	c.Stop()
	must(t, os.RemoveAll(broker.MetadataLog()))

	controller := c.NewController(200, recoverySession)
	c.UseControllers(kafka.Dynamic, controller)
	recoverOn(controller, slices.Concat(backup, fromNodes(broker))...)
	c.Start()
	awaitInSync(t, broker)
	checkRecords(t, &c.Clients, records)
	if diff := cmp.Diff(commits, fetchGroupOffsets(t, &c.Clients, "readers")); diff != "" {
		t.Errorf("commits:\n%s", diff)
	}
	if early, late := c.Configs("early")["max.message.bytes"], c.Configs("late")["retention.ms"]; early != "2000000" ||
		late != "-1" {
		t.Errorf("early has max.message.bytes=%s, and late retention.ms=%s", early, late)
	}
	c.CheckWritable()
	checkNoStrays(t, broker)
	controller.CheckLog()
}
