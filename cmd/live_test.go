package cmd

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"kdir/pkg/base/ui"
	"kdir/store/storetest"
)

// fakeCluster runs whole command lines against brokers in this process. It checks
// kdir's wiring quickly; what Kafka really does is for the tests in interop.
type fakeCluster struct {
	*kfake.Cluster
	t     *testing.T
	stdin string // of the next command
}

// newFakeCluster starts one broker on loopback, unless the options say otherwise.
func newFakeCluster(t *testing.T, options ...kfake.Opt) *fakeCluster {
	t.Parallel()
	cluster := storetest.OK(kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.ClusterID("fake-id")}, options...)...))
	t.Cleanup(cluster.Close)
	return &fakeCluster{Cluster: cluster, t: t}
}

// kdir requires the exit code, and each wanted text in the output, where any run of spaces counts as one.
func (c *fakeCluster) kdir(exit int, line string, wanted ...string) string {
	c.t.Helper()
	return c.kdirWith(nil, exit, line+" --bootstrap-server "+c.ListenAddrs()[0], wanted...)
}

// kdirWith is kdir with variables, for a line that names its own target.
func (c *fakeCluster) kdirWith(variables map[string]string, exit int, line string, wanted ...string) string {
	c.t.Helper()
	var out bytes.Buffer
	getenv := func(name string) string { return variables[name] }
	a := newApp(ui.Streams{In: strings.NewReader(c.stdin), Out: &out, Err: &out}, getenv, time.Now)
	c.stdin = ""
	args := append(commandWords(line), "--settings", os.DevNull)
	if got := a.execute(c.t.Context(), args); got != exit {
		c.t.Fatalf("kdir %s exits %d, want %d:\n%s", line, got, exit, &out)
	}
	for _, text := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), text) {
			c.t.Errorf("kdir %s does not print %q:\n%s", line, text, &out)
		}
	}
	return out.String()
}

// commandWords splits a line at the spaces outside single quotes.
func commandWords(line string) (words []string) {
	for i, part := range strings.Split(line, "'") {
		if i%2 == 1 {
			words = append(words, part)
		} else {
			words = append(words, strings.Fields(part)...)
		}
	}
	return words
}

// withOrders creates the topic orders, with five records in the first of its two partitions.
func (c *fakeCluster) withOrders() *fakeCluster {
	c.kdir(exitDone, "topics create --topic orders --partitions 2")
	c.stdin = "a\nb\nc\nd\ne\n"
	c.kdir(exitDone, "records append --topic orders --partition 0", "5 records")
	return c
}

func TestLiveTopics(t *testing.T) {
	c := newFakeCluster(t)
	c.kdir(exitDone, "topics create --topic orders --partitions 2 --dry-run")
	c.kdir(exitDone, "topics create --topic orders --partitions 3", "Target: cluster fake-id")
	c.kdir(exitFailed, "topics create --topic orders", "already exists")
	c.kdir(exitDone, "topics list", "orders 3")
	c.kdir(exitDone, "topics describe --topic orders -o kafka", "PartitionCount: 3", "Partition: 2 Leader: 0")
	c.kdir(exitFailed, "topics delete --topic orders", "--yes")
	c.kdir(exitDone, "topics delete --topic orders --yes")
	if listed := c.kdir(exitDone, "topics list"); strings.Contains(listed, "orders") {
		t.Errorf("the topic is still listed:\n%s", listed)
	}
}

func TestLiveConfigs(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	const entity = " --entity-type topics --entity-name orders"
	c.kdir(exitDone, "configs alter --add-config retention.ms=30d"+entity)
	c.kdir(exitDone, "configs describe -o kafka"+entity, "retention.ms=2592000000")
	c.kdir(exitDone, "configs alter --delete-config retention.ms --yes"+entity)
	if described := c.kdir(exitDone, "configs describe -o kafka"+entity); strings.Contains(described, "2592000000") {
		t.Errorf("the config is still set:\n%s", described)
	}
}

func TestLiveRecordsAndGroups(t *testing.T) {
	c := newFakeCluster(t).withOrders()
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders --partition 0 --to-offset 1 --dry-run")
	c.kdir(exitDone, "groups list", "No groups.")
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders --partition 0 --to-offset 1 --yes")
	c.kdir(exitDone, "groups list", "billing classic 0 orders 1 4")
	c.kdir(exitDone, "records delete --topic orders --partition 0 --before-offset 3 --yes")
	c.kdir(exitDone, "groups describe", "orders-0 1 3 5 4", "below log start")
}

func TestLiveRemoversObeyTheGuards(t *testing.T) {
	for remove, invalid := range map[string]int{
		"records delete --partition 0 --before-offset 4": exitInvalid, "topics delete": exitInvalid, "kafka-topics --delete": exitFailed,
	} {
		t.Run(remove, func(t *testing.T) {
			c := newFakeCluster(t).withOrders()
			c.kdir(exitDone, "groups reset-offsets --group slow --topic orders --partition 0 --to-earliest --yes")
			remove, backups := remove+" --topic orders --yes", t.TempDir()
			c.kdir(exitFailed, remove+" --keep-unread", "slow")
			c.kdir(invalid, remove+" --backup-dir "+backups, "--backup-dir cannot copy")
			c.kdir(exitDone, "groups describe", "orders-0 0 0 5 5")
			audit := filepath.Join(t.TempDir(), "audit.jsonl")
			c.kdir(exitDone, remove+" --audit-log "+audit, "Target: cluster fake-id")
			if logged := storetest.OK(os.ReadFile(audit)); !bytes.Contains(logged, []byte("orders")) {
				t.Errorf("the audit log lacks the change:\n%s", logged)
			}
		})
	}
}
