//go:build interop && full

package interop

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

func TestRestoreIntoThreeReplicasOfKafka3(t *testing.T) {
	t.Parallel()
	restoreIntoThreeReplicas(t, kafka.V3)
}

func TestBackupBesideABrokerAndUndelete(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		node, backup := kafka.Start(t, v, twoDirs, kafka.LongSession), filepath.Join(t.TempDir(), "backup")
		node.CreateTopic("paid", 1, v.SegmentBytes(8192), "retention.ms=86400000", "file.delete.delay.ms=3600000")
		node.CreateTopic("users", 2, v.SegmentBytes(4096), "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.01")
		node.Produce(kafka.Workload{Topic: "paid", Batches: 30, Producer: kafka.Idempotent, Codecs: kafka.AllCodecs()})
		node.Restart(kafka.RunCleaner) // for a second leader epoch

		// Backups run while producers write and the cleaner replaces segments.
		stop, failures := make(chan struct{}), make(chan error, 1)
		go func() { failures <- backUpUntil(node, backup, stop) }()
		for seed := range uint64(4) {
			node.Produce(
				kafka.Workload{Topic: "paid", Seed: seed, Producer: kafka.Transactional, Aborts: 0.3, Codecs: kafka.AllCodecs()},
			)
			node.Produce(
				kafka.Workload{
					Topic:      "users",
					Seed:       seed,
					Batches:    100,
					Keys:       40,
					Tombstones: 0.1,
					Producer:   kafka.Transactional,
					Aborts:     0.3,
				},
			)
		}
		node.WaitForLog(`cleaned log users-`)
		close(stop)
		must(t, <-failures)

		node.Restart()
		var below kadm.Offsets
		below.AddOffset("paid", 0, 13, -1)
		_, err := node.Admin().DeleteRecords(node.Context(), below)
		must(t, err)
		commitGroupOffsets(t, &node.Clients, "g", "paid", 20)
		node.Kdir("topics", "backup", "--to", backup).OK()
		kafka.Kdir(t, "segments", "verify", "--log-dir", backup).OK()
		t.Run("restore", func(t *testing.T) { restoreIntoNothing(t, v, node, backup) })
		undeleteOnOneNode(t, v, node)
	})
}

func backUpUntil(node *kafka.Node, backup string, stop chan struct{}) error {
	for {
		if output, err := node.KdirCommand("topics", "backup", "--to", backup).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		select {
		case <-stop:
			return nil
		default:
		}
	}
}

func restoreIntoNothing(t *testing.T, v kafka.Version, source *kafka.Node, backup string) {
	dir := t.TempDir()
	kafka.Kdir(t, "topics", "restore", "--from", backup, "--log-dir", dir).OK()
	// The broker finishes a restore that was killed right after its commit.
	files, _ := filepath.Glob(filepath.Join(dir, "users-1", "0*"))
	for _, file := range files {
		if strings.HasSuffix(file, ".snapshot") {
			must(t, os.Remove(file))
		} else {
			must(t, os.Rename(file, file+".swap"))
		}
	}
	node := kafka.Open(t, v, dir, "group.initial.rebalance.delay.ms=0")
	node.Start()
	for _, isolation := range []kafka.Isolation{kafka.Uncommitted, kafka.Committed} {
		if diff := kafka.Diff(source.Consume(isolation), node.Consume(isolation)); diff != "" {
			t.Errorf("isolation %d: %s", isolation, diff)
		}
	}
	if got := javaClients(t, v, node.Addr, "paid", "group=g", "group=g")["resumed"]; !slices.Equal(got, []string{"20", "21"}) {
		t.Errorf("the group resumed at %v", got)
	}
	node.CheckWritable()
	node.Stop()
	node.CheckLog(`\.swap`)
	node.Kdir("segments", "verify").OK()
}

func undeleteOnOneNode(t *testing.T, v kafka.Version, node *kafka.Node) {
	id := func() string {
		topics := node.TopicDetails("paid")
		return topics["paid"].ID.String()
	}
	// This commit carries a leader epoch.
	if got := javaClients(t, v, node.Addr, "paid", "group=g")["resumed"]; !slices.Equal(got, []string{"20"}) {
		t.Fatalf("the group resumed at %v", got)
	}
	node.CheckWritable("paid") // so the active time index is in use
	oldID, configs, offsets, records := id(), node.Configs("paid"), node.Offsets("paid"), node.Consume(kafka.Committed, "paid")
	_, err := node.Admin().DeleteTopic(node.Context(), "paid")
	must(t, err)
	awaitDeleteDirectory(t, node, "paid-0")
	kafka.Eventually(t, "the commit's tombstone", func() error {
		if output := node.Kdir("groups", "describe", "-o", "json").Stdout; strings.Contains(output, `"paid"`) {
			return errors.New(output)
		}
		return nil
	})
	liveWant(t, node.Kdir("topics", "undelete", "--topic", "paid").Exits(4).Stderr, "stop the broker now")
	node.Stop()
	node.Kdir("topics", "undelete", "--topic", "paid").OK()
	node.Kdir("log-dirs", "check").OK()
	for _, want := range []string{"21", "22"} {
		// Retention deletes a segment whose time index is still padded with zeros.
		node.Start(kafka.RunRetention)
		if got := javaClients(t, v, node.Addr, "paid", "group=g")["resumed"]; !slices.Equal(got, []string{want}) {
			t.Errorf("the group resumed at %v, want %s", got, want)
		}
		if id() != oldID || !maps.Equal(configs, node.Configs("paid")) || node.Offsets("paid")[0].Start != offsets[0].Start {
			t.Errorf("the topic has the id %s, the offsets %v and the configs %v", id(), node.Offsets("paid"),
				node.Configs("paid"))
		}
		if diff := kafka.Diff(records, node.Consume(kafka.Committed, "paid")); diff != "" {
			t.Error(diff)
		}
		node.Produce(kafka.Workload{Topic: "paid", Batches: 3, Producer: kafka.Transactional})
		records = node.Consume(kafka.Committed, "paid")
		node.Stop()
		node.CheckLog()
	}
	node.Kdir("segments", "verify").OK()
}

// The formats before v2 have no leader epoch and no producer id, and one of them no timestamp.
func TestRestoreFromZooKeeperEra(t *testing.T) {
	t.Parallel()
	fixture, backup, dir := storetest.Fixture(t, "zk-3.9"), filepath.Join(t.TempDir(), "backup"), t.TempDir()
	kafka.Kdir(t, "topics", "backup", "--server-properties", storetest.Options(fixture).ServerProperties, "--to", backup).OK()
	kafka.Kdir(t, "topics", "restore", "--from", backup, "--log-dir", dir).OK()
	node := kafka.Open(t, kafka.V4, dir)
	node.Start(kafka.RunRetention)
	// Java must read the oldest format: the Go client refuses v0's LZ4 header, even the broker's own.
	const oldest = "magic0"
	var want []kafka.Record
	var wantLines []string
	committed := map[string]bool{}
	for _, r := range storetest.ExpectedCommitted(t, fixture) {
		committed[fmt.Sprint(r.Topic, " ", r.Partition, " ", r.Offset)] = true
	}
	for _, r := range storetest.ExpectedRecords(t, fixture) {
		// The restore aborts the open transaction that held one plain record back.
		if !committed[fmt.Sprint(r.Topic, " ", r.Partition, " ", r.Offset)] && string(r.Value) != "hidden from read_committed" {
			continue
		}
		if r.Topic == oldest {
			wantLines = append(
				wantLines,
				fmt.Sprintf("Partition:%d\tOffset:%d\t%s\t%s", r.Partition, r.Offset, cmp.Or(string(r.Key), "null"),
					cmp.Or(string(r.Value), "null")),
			)
		} else {
			want = append(want, r)
		}
	}
	others := slices.DeleteFunc(node.Topics(), func(topic string) bool { return topic == oldest })
	if diff := kafka.Diff(want, node.Consume(kafka.Committed, others...)); diff != "" {
		t.Error(diff)
	}
	read := kafka.V4.Tool(t, "console-consumer", "--bootstrap-server", node.Addr, "--topic", oldest, "--from-beginning",
		"--timeout-ms", "15000", "--formatter-property", "print.partition=true", "--formatter-property", "print.offset=true",
		"--formatter-property", "print.key=true").OK().Stdout
	lines := slices.DeleteFunc(strings.Split(read, "\n"),
		func(line string) bool { return !strings.HasPrefix(line, "Partition:") })
	slices.Sort(lines)
	if slices.Sort(wantLines); len(wantLines) == 0 || !slices.Equal(lines, wantLines) {
		t.Errorf("Java reads %d records of %s, which differ from the %d that it should: %.1000s", len(lines), oldest,
			len(wantLines), read)
	}
	node.CheckWritable()
	node.Stop()
	node.CheckLog()
}

// A broker must start on what a killed restore has staged, and the same command must then finish the job.
func TestRestoreOutlivesARestartOfItsBroker(t *testing.T) {
	t.Parallel()
	backup, visible := hostileBackup(t)
	for _, v := range []kafka.Version{kafka.V4, kafka.V33} {
		t.Run(string(v), func(t *testing.T) {
			node := kafka.Start(t, v, twoDirs, kafka.LongSession)
			restore := []string{"topics", "restore", "--from", backup, "--bootstrap-server", node.Addr}
			slow := node.KdirCommand(append(restore, "--rate", "100")...)
			must(t, slow.Start())
			kafka.Eventually(t, "the staging", func() error {
				if found, _ := filepath.Glob(filepath.Join(node.Dir, "*", "__kdir_restore*", "old-0", "*.log")); len(found) == 0 {
					return errors.New("nothing is staged")
				}
				return nil
			})
			must(t, slow.Process.Kill())
			_ = slow.Wait()
			node.Restart()
			if topics := node.Topics(); len(topics) > 0 {
				t.Errorf("the killed restore has left %v", topics)
			}
			node.Kdir(restore...).OK()
			if got := javaClients(t, v, node.Addr, "old", "read")["read"]; !slices.Equal(got, visible) {
				t.Errorf("Java reads %q", got)
			}
			node.Restart()
			node.CheckWritable("old")
			node.Stop()
			// The broker opens a log of its own in any -delete directory, and 3.3's controller complains of a busy machine.
			node.CheckLog(`partition=__kdir_restore-0`, `unable to start processing because of TimeoutException`)
			node.Kdir("segments", "verify").OK()
		})
	}
}
