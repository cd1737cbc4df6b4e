//go:build interop

package interop

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdir/interop/internal/kafka"
	"kdir/pkg/jobs/admin"
)

// adminDirectories make each kind of directory that kdir writes topics to, stopped.
var adminDirectories = map[string]func(*testing.T, kafka.Version) *kafka.Node{
	"from nothing": func(t *testing.T, v kafka.Version) *kafka.Node {
		dir := filepath.Join(t.TempDir(), "new", "café 1")
		kafka.Kdir(t, "topics", "create", "--log-dir", dir, "--topic", "old", "--partitions", "2",
			"--config", "segment.bytes=1kB").OK()
		return kafka.OpenAsIs(t, v, filepath.Join(dir, "server.properties"))
	},
	// 3.9 with a static quorum has no metadata log yet; 4.4 keeps its bootstrap records in one.
	"formatted": func(t *testing.T, v kafka.Version) *kafka.Node { return adminFormattedNode(t, v, v == kafka.V4) },
	"used": func(t *testing.T, v kafka.Version) *kafka.Node {
		node := adminUsedNode(t, v)
		node.Stop()
		return node
	},
	"killed": func(t *testing.T, v kafka.Version) *kafka.Node {
		node := adminUsedNode(t, v, "log.dirs=a,b")
		node.Kill()
		return node
	},
}

func adminFormattedNode(t *testing.T, v kafka.Version, dynamicQuorum bool) *kafka.Node {
	var node *kafka.Node
	if dynamicQuorum {
		node = kafka.FormatDynamic(t, v)
	} else {
		node = kafka.Format(t, v, "log.dirs=a,b", "metadata.log.dir=meta")
	}
	node.Kdir("topics", "create", "--topic", "old", "--partitions", "2").OK()
	return node
}

// adminUsedNode leaves the topic "old" with a raised log start, which a new topic with that name must not inherit.
func adminUsedNode(t *testing.T, v kafka.Version, props ...string) *kafka.Node {
	node := kafka.Start(t, v, props...)
	node.CreateTopic("old", 2, "retention.ms=-1")
	node.Produce(kafka.Workload{Topic: "old"})
	// Nor must "users" inherit from an earlier topic with that name, which the controller deleted.
	node.CreateTopic("users", 1, "retention.ms=1000")
	_, err := node.Admin().DeleteTopic(node.Context(), "users")
	must(t, err)
	// Killed before this, the broker would leave the directory, which must become a stray when the name is used again.
	node.WaitForLog(`Log for partition users-0 is renamed`)
	ends, err := node.Admin().ListEndOffsets(node.Context(), "old")
	must(t, err)
	_, err = node.Admin().DeleteRecords(node.Context(), ends.Offsets())
	must(t, err)
	return node
}

func TestBrokersObeyTopicsAndConfigsWrittenOffline(t *testing.T) {
	t.Parallel()
	directories := maps.Clone(adminDirectories)
	if kafka.Full {
		directories["formatted, other quorum"] = func(t *testing.T, v kafka.Version) *kafka.Node { return adminFormattedNode(t, v, v == kafka.V3) }
	}
	for kind, prepare := range directories {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
				node := prepare(t, v)
				adminChangeOffline(t, node)
				node.Start()
				adminCheckChanges(t, node)
				if got := node.Offsets("old"); !slices.Equal(got, []kafka.Range{{}, {}, {}}) {
					t.Errorf("a new topic with a deleted topic's name starts with %v", got)
				}
				sent := node.Produce(kafka.Workload{Topic: "orders", Producer: kafka.Idempotent})
				node.Stop()
				node.CheckLog()

				node.Kdir("configs", "alter", "--topic", "orders", "--add-config", "min.insync.replicas=1").OK()
				node.Start()
				adminCheckChanges(t, node)
				if diff := kafka.Diff(sent, node.Consume(kafka.Uncommitted, "orders")); diff != "" {
					t.Error(diff)
				}
				node.CheckWritable()
				adminCompareDescriptions(t, node)
				node.Stop()
				node.CheckLog()
				if strays, _ := filepath.Glob(filepath.Join(node.LogDir(), "*-stray")); len(strays) > 0 {
					t.Errorf("the broker marked %v as stray", strays)
				}
			})
		})
	}
}

var adminLongName = strings.Repeat("n", 249)

func adminChangeOffline(t *testing.T, node *kafka.Node) {
	file := filepath.Join(t.TempDir(), "topics.toml")
	must(t, os.WriteFile(file, []byte("[topics.users]\npartitions = 2\nconfigs = { cleanup.policy = \"compact\" }\n"), 0o600))
	for _, line := range []string{
		"topics create --topic orders --partitions 2 --config retention.ms=1d --config segment.ms=1h",
		"topics create --topic " + adminLongName,
		"topics alter --topic orders --partitions 3",
		"configs alter --topic orders --add-config retention.ms=3d,cleanup.policy=[delete] --delete-config segment.ms",
		"configs alter --broker 1 --add-config log.retention.bytes=10GB",
		"configs alter --entity-default --add-config log.roll.ms=36h",
		"topics delete --topic old --yes",
		"topics create --topic old --partitions 3",
	} {
		node.Kdir(strings.Fields(line)...).OK()
	}
	node.Kdir("topics", "apply", "-f", file).OK()
}

func adminCheckChanges(t *testing.T, node *kafka.Node) {
	t.Helper()
	if diff := cmp.Diff([]string{adminLongName, "old", "orders", "users"}, node.Topics()); diff != "" {
		t.Errorf("topics (-want +got):\n%s", diff)
	}
	if orders, users := len(node.Offsets("orders")), len(node.Offsets("users")); orders != 3 || users != 2 {
		t.Errorf("orders has %d partitions and users %d", orders, users)
	}
	for topic, want := range map[string]map[string]string{
		"orders": {"retention.ms": "259200000", "retention.bytes": "10000000000", "segment.ms": "129600000"},
		"users":  {"cleanup.policy": "compact", "retention.ms": "604800000"},
		"old":    {"retention.ms": "604800000", "segment.bytes": "1073741824"},
	} {
		got := node.Configs(topic)
		for key, value := range want {
			if got[key] != value {
				t.Errorf("%s has %s=%s, want %s", topic, key, got[key], value)
			}
		}
	}
}

// adminCompareDescriptions holds what kdir reads beside the running broker against what the broker says.
func adminCompareDescriptions(t *testing.T, node *kafka.Node) {
	t.Helper()
	var described admin.ConfigDescriptions
	node.Kdir("configs", "describe", "--topic", "orders", "--all", "-o", "json").OK().JSON(&described)
	got := map[string]string{}
	for _, c := range described.Entities[0].Configs {
		got[c.Name] = *c.Value
	}
	if diff := cmp.Diff(node.Configs("orders"), got); diff != "" {
		t.Errorf("configs (-broker +kdir):\n%s", diff)
	}
	details := node.TopicDetails("orders")
	var topics admin.TopicDescriptions
	node.Kdir("topics", "describe", "--topic", "orders", "-o", "json").OK().JSON(&topics)
	if [16]byte(*topics.Topics[0].ID) != details["orders"].ID {
		t.Errorf("the topic id is %s to kdir and %s to the broker", topics.Topics[0].ID, details["orders"].ID)
	}
}

func TestBrokersStartOnASmallSegmentSizeFromNothing(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		dir := filepath.Join(t.TempDir(), "new")
		kafka.Kdir(t, "topics", "create", "--log-dir", dir, "--topic", "small", "--config", "segment.bytes=8kB").OK()
		node := kafka.Open(t, v, dir)
		node.Start()
		node.Produce(kafka.Workload{Topic: "small"})
		// 3.9 ignores the key that the size is stored under.
		if segments, _ := filepath.Glob(filepath.Join(dir, "small-0", "*.log")); (len(segments) > 2) != (v == kafka.V4) {
			t.Errorf("the broker made %v", segments)
		}
		node.Kdir("topics", "create", "--topic", "more").Exits(4)
		node.CheckLog()
	})
}

func TestOnlyOneOfTwoKdirsWrites(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new")
	// So many partitions that the first holds the lock for a while.
	first := kafka.KdirCommand(t, "topics", "create", "--log-dir", dir, "--topic", "first", "--partitions", "3000")
	must(t, first.Start())
	deadline := time.Now().Add(time.Minute)
	for begun := []string(nil); len(begun) == 0 && time.Now().Before(deadline); {
		begun, _ = filepath.Glob(filepath.Join(dir, "first-0*"))
	}
	must(t, first.Process.Signal(syscall.SIGSTOP))
	second := kafka.Kdir(t, "topics", "create", "--log-dir", dir, "--topic", "second")
	must(t, first.Process.Signal(syscall.SIGCONT))
	must(t, first.Wait())
	second.Exits(4)
	if got := kafka.Kdir(t, "topics", "list", "--log-dir", dir, "-o", "kafka").OK().Stdout; got != "first\n" {
		t.Errorf("the topics are %q", got)
	}
}
