//go:build interop

package interop

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// TestBackupCanBePutBack restores what --backup-dir saved, for each command that removes records.
func TestBackupCanBePutBack(t *testing.T) {
	t.Parallel()
	fixture, backup := storetest.Fixture(t, "kraft-4.4"), t.TempDir()
	node := kafka.Open(t, kafka.V4, fixture)
	for _, command := range []string{
		"retention run --topic expired",
		"records delete --topic orders --partition 0 --before-offset 400",
		"topics delete --topic sized",
		"compact run --topic profiles",
	} {
		node.Kdir(
			append(strings.Fields(command), "--yes", "--backup-dir", backup,
				"--now", storetest.ExpectedNow(t, fixture).Format(time.RFC3339))...).OK()
	}
	saved, _ := filepath.Glob(filepath.Join(backup, "*"))
	if len(saved) != 5 {
		t.Fatalf("the backup holds %v", saved)
	}

	node.Kdir("topics", "restore", "--from", backup, "--yes").OK()
	node.Kdir("log-dirs", "check").OK()
	node.Kdir("segments", "verify").OK()

	node.Start()
	if diff := kafka.Diff(storetest.ExpectedRecords(t, fixture), node.Consume(kafka.Uncommitted)); diff != "" {
		t.Error(diff)
	}
	node.CheckWritable("expired", "orders", "sized", "profiles")
	node.Stop()
	node.CheckLog()
	node.Kdir("segments", "verify").OK()
}

// A new topic starts at leader epoch 0. A Java consumer that has read or committed a higher one ignores the broker's metadata.
func TestJavaConsumersResumeInATopicThatWasPutBack(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		backup := t.TempDir()
		node := kafka.Open(
			t,
			v,
			storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Fill: func(l *storetest.Log) {
				for l.Epoch = 5; l.Epoch < 9; l.Epoch++ {
					l.Add(storetest.Record(record.TimestampOf(time.Now()), "", fmt.Sprint("old", l.Epoch)))
				}
			}}}}),
			"offsets.topic.num.partitions=1",
			"group.initial.rebalance.delay.ms=0",
		)
		node.Kdir("topics", "delete", "--topic", "t", "--yes", "--backup-dir", backup).OK()

		node.Kdir("topics", "create", "--topic", "t", "--partitions", "1").OK()
		files, _ := filepath.Glob(filepath.Join(backup, "t-0", "0*"))
		kafka.Run(
			t,
			exec.CommandContext(
				t.Context(),
				"cp",
				slices.Concat([]string{"-p"}, files, []string{filepath.Join(node.LogDir(), "t-0")})...),
		).OK()
		node.Kdir("segments", "repair").OK()
		node.Kdir("log-dirs", "check").Exits(3)
		node.Kdir("log-dirs", "repair").OK()
		node.Kdir("log-dirs", "check").OK()

		consume := func(want string) {
			t.Helper()
			got := v.Tool(t, "console-consumer", "--bootstrap-server", node.Addr, "--group", "g", "--topic", "t",
				"--from-beginning", "--max-messages", "2", "--timeout-ms", "60000")
			if words := strings.Join(strings.Fields(got.OK().Stdout), " "); words != want {
				t.Errorf("Kafka's consumer read %q, want %q", words, want)
			}
		}
		node.Start()
		consume("old5 old6")
		node.CheckWritable("t")
		node.Restart()
		consume("old7 old8")
		node.Stop()
		node.CheckLog()
		node.Kdir("log-dirs", "check").OK()
		node.Kdir("segments", "verify").OK()
	})
}
