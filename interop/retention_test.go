//go:build interop

package interop

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
	"kdir/store"
	"kdir/store/storetest"
)

// retentionReport is the part of `retention run -o json` that these tests read.
type retentionReport struct {
	DeletedSegments int   `json:"deleted_segments"`
	FreedBytes      int64 `json:"freed_bytes"`
}

func runRetention(node *kafka.Node, args ...string) (report retentionReport) {
	node.Kdir(append([]string{"retention", "run", "-o", "json"}, args...)...).OK().JSON(&report)
	return report
}

func TestRetentionLeavesWhatTheBrokerLeaves(t *testing.T) {
	t.Parallel()
	topics := 16
	if kafka.Full {
		topics = 150
	}
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		for seed, ending := range []string{"stopped", "killed"} {
			t.Run(ending, func(t *testing.T) {
				t.Parallel()
				node := kafka.Start(t, v, "log.retention.hours=-1", "log.retention.minutes=3030")
				random := rand.New(rand.NewPCG(uint64(seed), uint64(v[0])))
				for i := range topics {
					fillRandomRetentionTopic(t, node, fmt.Sprint("random-", i), random)
				}
				checkRetentionBesideBroker(t, node)
				if ending == "killed" {
					node.Kill()
				} else {
					node.Stop()
				}
				compareRetention(t, node, node.Clone())
			})
		}
	})
}

// fillRandomRetentionTopic stamps records on whole hours and sets limits on half
// hours, so that the minutes between kdir's run and the broker's decide nothing.
func fillRandomRetentionTopic(t *testing.T, node *kafka.Node, topic string, random *rand.Rand) {
	oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	policy := oneOf("delete", "delete", "delete", "compact,delete", "compact")
	configs := []string{
		node.Version.SegmentBytes(2500 + random.IntN(2500)),
		"cleanup.policy=" + policy,
		"min.cleanable.dirty.ratio=1", // the cleaner trims compacted topics, but must not compact them
		"retention.bytes=" + oneOf("-1", "-1", "0", fmt.Sprint(random.IntN(12000)), fmt.Sprint(random.IntN(12000))),
		"message.timestamp.type=" + oneOf("CreateTime", "CreateTime", "CreateTime", "LogAppendTime"),
	}
	halfHours := func() string { return fmt.Sprint((2*random.IntN(80) + 1) * 30 * 60_000) }
	if millis := oneOf("inherit", "-1", "1", halfHours(), halfHours()); millis != "inherit" {
		configs = append(configs, "retention.ms="+millis)
	}
	node.CreateTopic(topic, 1+random.IntN(2), configs...)

	for round := range 2 { // the second round may be older than the first
		batches := 10 + random.IntN(20)
		to := time.Now().Add(-time.Duration(random.IntN(60)) * time.Hour)
		node.Produce(kafka.Workload{
			Topic: topic, Seed: random.Uint64(), Batches: batches, Keys: 30, Tombstones: 0.1,
			From: to.Add(-time.Duration(batches) * time.Hour), To: to, Codecs: []string{oneOf(kafka.AllCodecs()...)},
			Producer: kafka.ProducerKind(random.IntN(5) / 2), Aborts: 0.4, LeaveOpen: round == 1 && random.IntN(2) == 0,
		})
	}
	if policy != "compact" && random.IntN(3) == 0 {
		var before kadm.Offsets
		before.AddOffset(topic, 0, random.Int64N(node.Offsets(topic)[0].End+1), -1)
		deleted, err := node.Admin().DeleteRecords(node.Context(), before)
		must(t, err)
		must(t, deleted.Error())
	}
}

func checkRetentionBesideBroker(t *testing.T, node *kafka.Node) {
	before := randomSegments(t, node)
	read := node.Kdir("records", "read", "--topic", "random-0", "-o", "json", "--encoding", "base64").OK()
	// The broker checkpoints a raised log start only now and then, so the disk may show more.
	got, want := storetest.JSONLines[kafka.Record](t, []byte(read.Stdout)), node.Consume(kafka.Uncommitted, "random-0")
	if diff := kafka.Diff(want, got[max(len(got)-len(want), 0):]); diff != "" {
		t.Errorf("records read beside the broker: %s", diff)
	}
	node.Kdir("log-dirs", "describe").OK()
	node.Kdir("retention", "explain").OK()
	if runRetention(node, "--dry-run").DeletedSegments == 0 {
		t.Error("the dry run found nothing to delete")
	}
	node.Kdir("retention", "run").Exits(4)
	if diff := cmp.Diff(before, randomSegments(t, node)); diff != "" {
		t.Errorf("files changed beside the broker:\n%s", diff)
	}
}

// compareRetention lets kdir trim one copy of a node and the broker the other.
func compareRetention(t *testing.T, byKdir, byBroker *kafka.Node) {
	report := runRetention(byKdir)
	t.Logf("kdir deleted %d segments", report.DeletedSegments)
	if again := runRetention(byKdir); report.DeletedSegments == 0 || again.DeletedSegments > 0 {
		t.Errorf("the runs deleted %d and %d segments; want some, then none", report.DeletedSegments, again.DeletedSegments)
	}
	byKdir.Start()
	topics := byKdir.Topics()
	byBroker.Start(kafka.RunRetention, kafka.RunCleaner)
	for _, topic := range topics {
		byBroker.Offsets(topic) // only a leader's high watermark frees its last segments
	}
	awaitRetentionPass(t, byBroker)

	if diff := cmp.Diff(randomSegments(t, byBroker), randomSegments(t, byKdir)); diff != "" {
		t.Errorf("files (-broker +kdir):\n%s", diff)
	}
	for _, topic := range topics {
		if diff := cmp.Diff(byBroker.Offsets(topic), byKdir.Offsets(topic)); diff != "" {
			t.Errorf("offsets of %s (-broker +kdir):\n%s", topic, diff)
		}
	}
	for _, isolation := range []kafka.Isolation{kafka.Uncommitted, kafka.Committed} {
		if diff := kafka.Diff(byBroker.Consume(isolation, topics...), byKdir.Consume(isolation, topics...)); diff != "" {
			t.Errorf("isolation level %d: %s", isolation, diff)
		}
	}
	byBroker.Kill()
	byKdir.CheckWritable()
	byKdir.Stop()
	byKdir.CheckLog()
}

// awaitRetentionPass returns once both threads that delete have been over every
// log. Each has begun and ended a whole pass when it has taken three baits in turn.
func awaitRetentionPass(t *testing.T, node *kafka.Node) {
	baits := map[string]string{"bait-scheduler": "delete", "bait-cleaner": "compact,delete"}
	for topic, policy := range baits {
		node.CreateTopic(topic, 1, "retention.ms=1", "cleanup.policy="+policy, "min.cleanable.dirty.ratio=1")
	}
	for range 3 {
		for topic := range baits {
			node.Produce(kafka.Workload{Topic: topic, Batches: 1, Keys: 1})
		}
		kafka.Eventually(t, "the broker's retention", func() error {
			for topic := range baits {
				if offsets := node.Offsets(topic)[0]; offsets.Start < offsets.End {
					return fmt.Errorf("%s still holds %v", topic, offsets)
				}
			}
			return nil
		})
	}
}

// randomSegments returns the size of each log and transaction index of the random topics.
func randomSegments(t *testing.T, node *kafka.Node) map[string]int64 {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(node.LogDir(), "random-*", "*"))
	must(t, err)
	sizes := map[string]int64{}
	for _, path := range paths {
		if ext := filepath.Ext(path); ext == ".log" || ext == ".txnindex" {
			info, err := os.Stat(path)
			must(t, err)
			sizes[strings.TrimPrefix(path, node.LogDir())] = info.Size()
		}
	}
	return sizes
}

func TestRetentionFreesAFullVolume(t *testing.T) {
	t.Parallel()
	for _, fixture := range []string{"kraft-4.4", "kraft-4.4-jbod-killed"} {
		t.Run(fixture, func(t *testing.T) {
			t.Parallel()
			volume, err := kafka.SmallVolume(t, 32<<20)
			if err != nil {
				t.Skipf("this user cannot make a volume to fill: %v", err)
			}
			must(t, storetest.Unpack(fixture, volume))
			node := kafka.Open(t, kafka.V4, volume)
			roomy := node.Clone()
			now := storetest.ExpectedNow(t, volume).Format(time.RFC3339)
			ballast := kafka.FillVolume(t, volume)

			got, want := runRetention(node, "--now", now), runRetention(roomy, "--now", now)
			if got.DeletedSegments == 0 || got.DeletedSegments != want.DeletedSegments {
				t.Errorf("deleted %d segments on the full volume and %d on another", got.DeletedSegments, want.DeletedSegments)
			}
			if err := os.WriteFile(ballast+"-2", make([]byte, got.FreedBytes/2), 0o644); err != nil {
				t.Errorf("kdir reported %d bytes freed: %v", got.FreedBytes, err)
			}
			must(t, os.Remove(ballast+"-2"))

			survivors := roomy.Kdir("records", "read", "--topic", "*", "-o", "json", "--encoding", "base64").OK().Stdout
			node.Start()
			if diff := kafka.Diff(withoutInternal(storetest.JSONLines[kafka.Record](t, []byte(survivors))),
				node.Consume(kafka.Uncommitted)); diff != "" {
				t.Error(diff)
			}
			node.CheckWritable("orders", "expired")
			node.CheckLog()
		})
	}
}

func withoutInternal(records []kafka.Record) []kafka.Record {
	return slices.DeleteFunc(records, func(r kafka.Record) bool { return store.IsInternal(r.Topic) })
}
