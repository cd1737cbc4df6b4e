//go:build interop

package interop

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
	"kdir/store"
)

// segmentFiles lists the .log files of the topics, by their paths within the log dir.
func segmentFiles(t *testing.T, node *kafka.Node, topics ...string) (files []string) {
	for _, topic := range topics {
		found, err := fs.Glob(os.DirFS(node.LogDir()), topic+"-[0-9]/*.log")
		must(t, err)
		files = append(files, found...)
	}
	return files
}

func remoteFiles(t *testing.T, remote string) []string {
	files, err := fs.Glob(os.DirFS(remote), "*/*/*.log")
	must(t, err)
	return files
}

// awaitAllUploaded waits until each closed segment of the topics below the last stable offset is in remote storage,
// and each copy is noted as finished.
func awaitAllUploaded(t *testing.T, node *kafka.Node, remote string, topics ...string) {
	kafka.Eventually(t, "the uploads", func() error {
		local, copies := segmentFiles(t, node, topics...), remoteFiles(t, remote)
		offsets, err := node.Admin().ListCommittedOffsets(node.Context(), topics...)
		if err = errors.Join(err, offsets.Error()); err != nil {
			return err
		}
		stable := map[string]string{} // as the name of a segment that would begin there
		offsets.Each(func(o kadm.ListedOffset) {
			dir := fmt.Sprintf("%s-%d/", o.Topic, o.Partition)
			stable[dir] = fmt.Sprintf("%s%020d.log", dir, o.Offset)
		})
		for i, file := range local[:len(local)-1] {
			dir, name := path.Split(file)
			if strings.HasPrefix(local[i+1], dir) && local[i+1] <= stable[dir] &&
				!slices.ContainsFunc(copies, func(c string) bool {
					return strings.Contains(c, "/"+path.Clean(dir)+"-") &&
						strings.Contains(c, "/"+strings.TrimSuffix(name, ".log")+"-")
				}) {
				return fmt.Errorf("%s is only local", file)
			}
		}
		var notes int64
		for _, r := range node.Offsets(store.RemoteLogMetadataTopic) {
			notes += r.End
		}
		if notes < 2*int64(len(copies)) {
			return fmt.Errorf("%d notes are too few for the start and end of %d copies", notes, len(copies))
		}
		return nil
	})
}

func checkServes(t *testing.T, clients *kafka.Clients, want map[string][]kafka.Record) {
	for topic, records := range want {
		slices.SortStableFunc(records, func(a, b kafka.Record) int { return int(a.Partition - b.Partition) })
		if diff := kafka.Diff(records, clients.Consume(kafka.Uncommitted, topic)); diff != "" {
			t.Errorf("%s: %s", topic, diff)
		}
	}
}

func checkStillRemote(t *testing.T, remote string, before []string) {
	after := remoteFiles(t, remote)
	for _, file := range before {
		if !slices.Contains(after, file) {
			t.Errorf("%s has gone from remote storage", file)
		}
	}
}

func TestTieredRetentionLeavesWhatTheBrokerLeaves(t *testing.T) {
	t.Parallel()
	seeds := uint64(1)
	if kafka.Full {
		seeds = 3
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			tieredRetention(t, seed)
		})
	}
}

func tieredRetention(t *testing.T, seed uint64) {
	node := kafka.FormatTiered(t, kafka.LongSession)
	node.Start()
	limits := map[string]string{
		"by-size": "local.retention.bytes=12000",
		"by-time": "local.retention.ms=5400000",
		"both":    "local.retention.bytes=30000 local.retention.ms=9000000",
		"open":    "local.retention.bytes=1",
		"kept":    "retention.ms=-1",
	}
	topics, want := slices.Sorted(maps.Keys(limits)), map[string][]kafka.Record{}
	for _, topic := range topics {
		node.CreateTopic(
			topic,
			2,
			append(strings.Fields(limits[topic]), "remote.storage.enable=true", kafka.V4.SegmentBytes(4096))...)
	}
	// Half an hour lies between the records and each limit of time. The restart brings a new leader epoch.
	produce := func(round uint64, from, to time.Duration) {
		for i, topic := range topics {
			workload := kafka.Workload{
				Topic: topic, Seed: 100*seed + 10*round + uint64(i), Batches: 40, Keys: 9, Codecs: []string{"none", "zstd"},
				Producer: kafka.Transactional, Aborts: 0.3, LeaveOpen: topic == "open" && round == 1,
				From: time.Now().Add(-from), To: time.Now().Add(-to),
			}
			if round == 0 && strings.Contains(limits[topic], "local.retention.ms") { // a marker's time is the present
				workload.Producer, workload.Aborts = kafka.Idempotent, 0
			}
			want[topic] = append(want[topic], node.Produce(workload)...)
		}
	}
	produce(0, 4*time.Hour, 3*time.Hour)
	// A stop in the middle of a copy would leave one that is never noted as finished.
	awaitAllUploaded(t, node, filepath.Join(node.Dir, "remote"), topics...)
	node.Restart()
	produce(1, time.Hour, 0)
	want["open"] = append(want["open"], node.Produce(kafka.Workload{Topic: "open", Seed: seed})...)
	uploaded := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return topic == "open" })
	awaitAllUploaded(t, node, filepath.Join(node.Dir, "remote"), topics...)
	node.Stop()

	theirs, before := node.Clone(), segmentFiles(t, node, topics...)
	fullCopy := node.Clone()
	liveWant(t, node.Kdir("retention", "explain", "--topic", "open").OK().Stdout, "open transaction")
	liveWant(t, node.Kdir("retention", "run").OK().Stdout, "by-size-", "by-time-", "both-", "open-")
	left := segmentFiles(t, node, topics...)
	t.Logf("%d of %d local segments are left", len(left), len(before))
	theirs.Start(kafka.RunRetention)
	kafka.Eventually(t, "the broker's own pass", func() error {
		if diff := cmp.Diff(segmentFiles(t, theirs, topics...), left); diff != "" {
			return errors.New("-broker +kdir: " + diff)
		}
		return nil
	})
	theirs.Kill()
	checkTieredNode(t, node, want, uploaded)
	if kafka.Full {
		freeFullTieredVolume(t, fullCopy, want, uploaded)
	}
}

// checkTieredNode starts the node, which must serve all from offset 0, go on uploading and delete nothing remote.
func checkTieredNode(t *testing.T, node *kafka.Node, want map[string][]kafka.Record, uploading []string) {
	remote := filepath.Join(node.Dir, "remote")
	before := remoteFiles(t, remote)
	node.Start(kafka.RunRetention)
	checkServes(t, &node.Clients, want)
	for _, topic := range uploading {
		node.Produce(kafka.Workload{Topic: topic})
	}
	awaitAllUploaded(t, node, remote, uploading...)
	checkStillRemote(t, remote, before)
	node.CheckLog()
	node.Kill()
}

func freeFullTieredVolume(t *testing.T, node *kafka.Node, want map[string][]kafka.Record, uploaded []string) {
	volume, err := kafka.SmallVolume(t, 256<<20)
	if err != nil {
		t.Skipf("this user cannot make a volume to fill: %v", err)
	}
	kafka.Run(t, exec.Command("cp", "-a", node.Dir+"/.", volume)).OK()
	node = kafka.Open(t, kafka.V4, volume)
	ballast := kafka.FillVolume(t, volume)
	node.Kdir("retention", "run", "--until-free", "200kB").OK()
	must(t, os.WriteFile(ballast+"-2", make([]byte, 190_000), 0o644))
	must(t, os.Remove(ballast))
	checkTieredNode(t, node, want, uploaded)
}
