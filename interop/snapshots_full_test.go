//go:build interop && full

package interop

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/pkg/jobs/backup"
	"kdir/store/kraft"
	"kdir/store/repository"
	"kdir/store/storetest"
)

func newestSnapshot(t *testing.T, dir string) *repository.Snapshot {
	return storetest.OK(storetest.OK(backup.Open(t.Context(), backup.Location{Path: dir})).Load(t.Context(), ""))
}

func TestASnapshotTakesTheTieredPart(t *testing.T) {
	t.Parallel()
	node, to := kafka.FormatTiered(t), filepath.Join(t.TempDir(), "backup")
	node.Start(kafka.RunRetention)
	node.CreateTopic("events", 1, "remote.storage.enable=true", "local.retention.bytes=1", kafka.V4.SegmentBytes(4096))
	node.Produce(kafka.Workload{Topic: "events", Batches: 60, Producer: kafka.Transactional, Aborts: 0.2})
	kafka.Eventually(t, "the first segment to leave the disk", func() error {
		if local, _ := filepath.Glob(filepath.Join(node.LogDir(), "events-0", "00000000000000000000.log")); len(local) > 0 {
			return errors.New("it is still there")
		}
		return nil
	})
	want := node.Consume(kafka.Committed, "events")
	// A later run from the files keeps what only the cluster could give.
	for _, source := range [][]string{{"--bootstrap-server", node.Addr}, {"--server-properties", node.Properties}} {
		_, got := committedIn(t, to, takeSnapshot(t, to, source...).Snapshot)
		if diff := kafka.Diff(want, got); diff != "" {
			t.Errorf("with %s: %s", source[0], diff)
		}
	}
}

func TestASnapshotFollowsTheLeader(t *testing.T) {
	t.Parallel()
	c := kafka.StartDedicated(t, kafka.V4, 2)
	to := filepath.Join(t.TempDir(), "backup")
	c.CreateReplicatedTopic("events", 1, 2)
	want := c.Produce(kafka.Workload{Topic: "events", Batches: 300, ValueBytes: 1000})
	leader := c.Nodes[storetest.OK(c.Admin().ListTopics(c.Context(), "events"))["events"].Partitions[0].Leader-1]

	var output strings.Builder
	run := kafka.KdirCommand(t, "topics", "backup", "--bootstrap-server", c.Addr, "--to", to, "--rate", "25kB")
	run.Stdout, run.Stderr = &output, &output
	storetest.Must(t, run.Start())
	kafka.Eventually(t, "the backup to begin", func() error {
		if begun, _ := filepath.Glob(filepath.Join(to, "runs", "*")); len(begun) == 0 {
			return errors.New("it has not begun")
		}
		return nil
	})
	leader.Stop()
	if done, _ := filepath.Glob(filepath.Join(to, "snapshots", "*")); len(done) > 0 {
		t.Fatal("the backup ended before its leader stopped")
	}
	if err := run.Wait(); err != nil {
		t.Fatalf("%v: %s", err, &output)
	}
	if _, got := committedIn(t, to, "1"); kafka.Diff(want, got) != "" {
		t.Error(kafka.Diff(want, got))
	}
}

func TestASnapshotHasTheACLs(t *testing.T) {
	t.Parallel()
	node := kafka.Start(t, kafka.V4, "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:ANONYMOUS")
	node.CreateTopic("events", 1)
	storetest.OK(
		node.Admin().CreateACLs(
			node.Context(),
			kadm.NewACLs().Allow(
				"User:ann",
			).AllowHosts("*").Topics("ev").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpRead),
		),
	)
	prefix := kraft.ACLPattern{ResourceType: kraft.ACLTopic, ResourceName: "ev", PatternType: kraft.ACLPrefixed}
	want := []kraft.ACL{
		{ACLPattern: prefix, Principal: "User:ann", Host: "*", Operation: kraft.OpRead, Permission: kraft.ACLAllow},
	}
	for _, source := range [][]string{{"--bootstrap-server", node.Addr}, {"--server-properties", node.Properties}} {
		kafka.Eventually(t, "the ACL in a snapshot", func() error {
			to := filepath.Join(t.TempDir(), "backup")
			takeSnapshot(t, to, source...)
			if got := newestSnapshot(t, to).ACLs; !slices.Equal(got, want) {
				return fmt.Errorf("with %s it has %v", source[0], got)
			}
			return nil
		})
	}
}

// The tombstone comes and goes between two runs, so only a second reading of the log shows that its key is gone.
func TestASnapshotOverTheNetworkFollowsTheCleaner(t *testing.T) {
	t.Parallel()
	node, to := kafka.Format(t, kafka.V4), filepath.Join(t.TempDir(), "backup")
	node.Start(kafka.RunCleaner)
	node.CreateTopic("keys", 1, "cleanup.policy=compact", "delete.retention.ms=1", "min.cleanable.dirty.ratio=0", "segment.ms=1")
	client := node.Client()
	send := func(key string, value []byte) {
		storetest.Must(t,
			client.ProduceSync(node.Context(), &kgo.Record{Topic: "keys", Key: []byte(key), Value: value}).FirstErr())
	}
	hasKey := func(records []kafka.Record, key string) bool {
		return slices.ContainsFunc(records, func(r kafka.Record) bool { return string(r.Key) == key })
	}
	send("kept", []byte("v"))
	send("deleted", []byte("v"))
	first := takeSnapshot(t, to, "--bootstrap-server", node.Addr)
	send("deleted", nil)
	kafka.Eventually(t, "the tombstone to go", func() error {
		if send("filler", []byte("v")); hasKey(node.Consume(kafka.Committed), "deleted") {
			return errors.New("it is still there")
		}
		return nil
	})
	_, after := committedIn(t, to, takeSnapshot(t, to, "--bootstrap-server", node.Addr).Snapshot)
	if _, before := committedIn(t, to, first.Snapshot); !hasKey(before, "deleted") || hasKey(after, "deleted") ||
		!hasKey(after, "kept") {
		t.Errorf("the snapshots hold %v and %v", before, after)
	}
}
