//go:build interop && full

package interop

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// leakedPrefix begins 3 of the workload's 12 keys.
const leakedTopic, leakedPrefix = "leaked", "key-1"

// rollingErase is three brokers with one topic of two partitions.
type rollingErase struct {
	*kafka.Cluster
	t *testing.T
}

// TestRollingErase follows the runbook for a secret in a topic, under load.
func TestRollingErase(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		r := rollingErase{kafka.StartCluster(t, v, 3, kafka.LongSession), t}
		r.CreateReplicatedTopic(leakedTopic, 2, 3, "min.insync.replicas=2", v.SegmentBytes(16<<10))
		for seed, kind := range []kafka.ProducerKind{kafka.Idempotent, kafka.Transactional} {
			r.Produce(kafka.Workload{
				Topic: leakedTopic, Seed: uint64(seed), Batches: 70, ValueBytes: 600, Keys: 12, Codecs: kafka.AllCodecs(),
				Producer: kind, Aborts: 0.4,
			})
		}
		r.Kdir("records delete --partition 0 --before-offset 12 --yes").OK()
		isLeaked := func(r kafka.Record) bool { return bytes.HasPrefix(r.Key, []byte(leakedPrefix)) }
		all := slices.DeleteFunc(r.Consume(kafka.Uncommitted, leakedTopic), isLeaked)
		committed := slices.DeleteFunc(r.Consume(kafka.Committed, leakedTopic), isLeaked)
		if len(committed) == len(all) {
			t.Fatal("no transaction was aborted")
		}
		// Each of these has written nothing but a batch that will be left empty, and goes on afterwards.
		quiet := r.Client(kgo.StopProducerOnDataLossDetected())
		committing, aborting := r.beginLeak("committing"), r.beginLeak("aborting")
		leak := r.send(quiet, leakedPrefix)
		r.awaitHolders(1, 2, 3)
		for i, node := range r.Nodes {
			if codecs := r.codecsWithLeak(node); len(codecs) != len(kafka.AllCodecs()) {
				t.Fatalf("broker %d holds the keys only under the codecs %v", i+1, codecs)
			}
		}
		stopLoad := r.startLoad()
		defer stopLoad()

		// The first broker misses a leak while it is down, so its turn comes again.
		r.Nodes[0].Stop()
		r.send(r.Client(), leakedPrefix)
		r.eraseOn(r.Nodes[0], 1, "will fetch 1 matching record")
		r.awaitHolders(1, 2, 3)
		for i, says := range []string{"Then stop broker 1", "Then stop broker 1", "No other replica serves"} {
			node := r.Nodes[(i+1)%3]
			node.Stop()
			r.eraseOn(node, 0, says)
		}
		r.awaitHolders()

		before := r.lastSequence(leak.ProducerID)
		later := []*kgo.Record{r.send(quiet, "next"), r.send(committing, "committed")}
		if after := r.lastSequence(leak.ProducerID); before != 0 || after != 1 || later[0].ProducerEpoch != leak.ProducerEpoch {
			t.Errorf("the idempotent producer went from sequence %d to %d, at epoch %d", before, after, later[0].ProducerEpoch)
		}
		aborted := r.send(aborting, "aborted")
		must(t, committing.EndTransaction(r.Context(), kgo.TryCommit))
		must(t, aborting.EndTransaction(r.Context(), kgo.TryAbort))
		later = append(later, stopLoad()...)
		r.checkServed(v, kafka.Committed, append(committed, asConsumed(later...)...))
		r.checkServed(v, kafka.Uncommitted, append(all, asConsumed(append(later, aborted)...)...))
		r.checkNewReplica()
	})
}

func asConsumed(sent ...*kgo.Record) (records []kafka.Record) {
	for _, r := range sent {
		records = append(
			records,
			kafka.Record{
				Partition: r.Partition,
				Offset:    r.Offset,
				Timestamp: r.Timestamp.UnixMilli(),
				Key:       r.Key,
				Value:     r.Value,
			},
		)
	}
	return records
}

func (r rollingErase) Kdir(line string) kafka.Result {
	return kafka.Kdir(r.t, append(strings.Fields(line), "--topic", leakedTopic, "--bootstrap-server", r.Addr)...)
}

func (r rollingErase) send(client *kgo.Client, key string) *kgo.Record {
	sent := &kgo.Record{Topic: leakedTopic, Key: []byte(key), Value: []byte("v")}
	must(r.t, client.ProduceSync(r.Context(), sent).FirstErr())
	return sent
}

func (r rollingErase) beginLeak(id string) *kgo.Client {
	client := r.Client(kgo.TransactionalID(id), kgo.TransactionTimeout(15*time.Minute))
	must(r.t, client.BeginTransaction())
	r.send(client, leakedPrefix)
	return client
}

// startLoad returns a function that ends the load, and gives the records that were acknowledged.
func (r rollingErase) startLoad() (stop func() []*kgo.Record) {
	ctx, cancel := context.WithCancel(r.t.Context())
	producer := r.Client(kgo.StopProducerOnDataLossDetected())
	var acknowledged []*kgo.Record
	var load sync.WaitGroup
	load.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			sent := &kgo.Record{
				Topic:     leakedTopic,
				Partition: int32(len(acknowledged) % 2),
				Key:       []byte("load"),
				Value:     []byte("v"),
			}
			if err := producer.ProduceSync(r.t.Context(), sent).FirstErr(); err != nil {
				r.t.Error(err)
				return
			}
			acknowledged = append(acknowledged, sent)
		}
	})
	return func() []*kgo.Record {
		cancel()
		load.Wait()
		return acknowledged
	}
}

// eraseOn erases on a stopped broker, starts it, and waits until it is in sync.
func (r rollingErase) eraseOn(node *kafka.Node, exit int, says string) {
	r.t.Helper()
	audit := filepath.Join(r.t.TempDir(), "audit.jsonl")
	result := node.Kdir("records", "erase", "--topic", leakedTopic, "--key-prefix", leakedPrefix, "--yes", "--audit-log", audit,
		"--bootstrap-server", r.Addr).Exits(exit)
	logged, err := os.ReadFile(audit)
	must(r.t, err)
	said := result.Stdout + result.Stderr + string(logged)
	if !strings.Contains(said, says) || !strings.Contains(said, "erase_records") || strings.Contains(said, leakedPrefix) {
		r.t.Errorf("want %q, the offsets and no key:\n%.3000s", says, said)
	}
	r.t.Log(result.Stdout)
	if codecs := r.codecsWithLeak(node); len(codecs) > 0 {
		r.t.Errorf("the keys are still there, under the codecs %v", codecs)
	}
	r.startInSync(node)
}

func (r rollingErase) startInSync(node *kafka.Node) {
	node.Start()
	kafka.Eventually(r.t, "every replica to be in sync", func() error {
		topics, err := node.Admin().ListTopicsWithInternal(r.Context())
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s-%d has %v", p.Topic, p.Partition, p.ISR)
			}
		})
		return err
	})
}

// awaitHolders waits until the cluster's report names exactly these brokers.
func (r rollingErase) awaitHolders(want ...int32) {
	kafka.Eventually(r.t, "the report", func() error {
		var report struct {
			Holding []int32 `json:"brokers_holding"`
		}
		result := r.Kdir("records erase --dry-run -o json --key-prefix " + leakedPrefix)
		if result.Code != 0 {
			return fmt.Errorf("%s", result.Stderr)
		}
		if result.JSON(&report); !slices.Equal(report.Holding, want) {
			return fmt.Errorf("brokers %v hold the keys, want %v", report.Holding, want)
		}
		return nil
	})
}

// codecsWithLeak searches every file of a node, and unpacks batches with the client library and not with kdir.
func (r rollingErase) codecsWithLeak(node *kafka.Node) map[byte]bool {
	const lengthEnd, codecAt, headerSize = 12, 22, 61
	codecs := map[byte]bool{}
	must(r.t, filepath.WalkDir(node.LogDir(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "index") && node.Running() { // 10 MB of zeros each
			return nil
		}
		data, _ := os.ReadFile(path) // a running broker replaces its checkpoints
		if bytes.Contains(data, []byte(leakedPrefix)) {
			codecs[0] = true
		}
		for strings.Contains(entry.Name(), ".log") && len(data) >= headerSize {
			size, codec := min(len(data), lengthEnd+int(binary.BigEndian.Uint32(data[8:]))), data[codecAt]&7
			plain, err := kgo.DefaultDecompressor().Decompress(data[headerSize:size], kgo.CompressionCodecType(codec))
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			if data = data[size:]; bytes.Contains(plain, []byte(leakedPrefix)) {
				codecs[codec] = true
			}
		}
		return nil
	}))
	return codecs
}

func recordLines(records []kafka.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%d %d %d %s %s", r.Timestamp, r.Partition, r.Offset, r.Key, r.Value))
	}
	return slices.Sorted(slices.Values(lines))
}

// checkServed requires of three clients the records that are known from before the erase and from the producers.
func (r rollingErase) checkServed(v kafka.Version, isolation kafka.Isolation, records []kafka.Record) {
	level := map[kafka.Isolation]string{kafka.Uncommitted: "read_uncommitted", kafka.Committed: "read_committed"}[isolation]
	want := recordLines(records)
	kafka.Eventually(r.t, "the records at "+level, func() error { // the markers follow the end of a transaction
		if diff := cmp.Diff(want, recordLines(r.Consume(isolation, leakedTopic))); diff != "" {
			return fmt.Errorf("-want +got:\n%.3000s", diff)
		}
		return nil
	})
	args := fmt.Sprint("--bootstrap-server ", r.Addr, " --topic ", leakedTopic, " --from-beginning --isolation-level ", level,
		" --max-messages ", len(want), " --timeout-ms 120000")
	for _, field := range []string{"timestamp", "partition", "offset", "key"} {
		args += " --property print." + field + "=true"
	}
	java := v.Tool(r.t, "console-consumer", strings.Fields(args)...)
	kcat := kafka.Run(r.t, exec.CommandContext(r.Context(), "kcat", "-C", "-e", "-q", "-b", r.Addr, "-t", leakedTopic,
		"-X", "isolation.level="+level, "-X", "check.crcs=true", "-f", `CreateTime:%T %p %o %k %s\n`))
	for client, printed := range map[string]string{"Java": java.OK().Stdout, "kcat": kcat.OK().Stdout} {
		var got []string
		for line := range strings.Lines(strings.NewReplacer("Partition:", "", "Offset:", "", "\t", " ").Replace(printed)) {
			if line, isRecord := strings.CutPrefix(strings.TrimSpace(line), "CreateTime:"); isRecord {
				got = append(got, line)
			}
		}
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
			r.t.Errorf("%s at %s (-want +got):\n%.3000s", client, level, diff)
		}
	}
	r.t.Logf("three clients get the same %d records at %s", len(want), level)
}

// checkNewReplica has a broker copy the topic anew, which validates every batch and rebuilds the producers' state.
func (r rollingErase) checkNewReplica() {
	r.Nodes[2].CheckLog(restartComplaints)
	r.Nodes[2].Stop()
	r.Nodes[2].Kdir("segments", "verify", "--topic", leakedTopic).OK()
	for _, partition := range []string{"-0", "-1"} {
		must(r.t, os.RemoveAll(filepath.Join(r.Nodes[2].LogDir(), leakedTopic+partition)))
	}
	r.startInSync(r.Nodes[2])
	for _, partition := range []string{"-0", "-1"} {
		kafka.Eventually(r.t, "identical replicas", func() error {
			var logs [3][]byte
			for i, node := range r.Nodes {
				paths, _ := filepath.Glob(filepath.Join(node.LogDir(), leakedTopic+partition, "*.log")) // the pattern is valid
				for _, path := range paths {
					data, err := os.ReadFile(path)
					must(r.t, err)
					logs[i] = append(logs[i], data...)
				}
			}
			// The new one lacks the few batches below the log start.
			if !bytes.Equal(logs[0], logs[1]) || !bytes.HasSuffix(logs[0], logs[2]) || len(logs[2]) < len(logs[0])*3/4 {
				return fmt.Errorf("they differ, and have %d, %d and %d bytes", len(logs[0]), len(logs[1]), len(logs[2]))
			}
			return nil
		})
	}
	r.Kdir("replicas compare").OK()
	for i, node := range r.Nodes {
		if codecs := r.codecsWithLeak(node); len(codecs) > 0 {
			r.t.Errorf("broker %d holds the keys, under the codecs %v", i+1, codecs)
		}
	}
}

// restartComplaints are what a broker logs when another stops.
const restartComplaints = `Connection to node|was disconnected before|Error (in response|sending|connecting)|Connection to \S+ .*failed|` +
	`NOT_LEADER_OR_FOLLOWER|UNKNOWN_LEADER_EPOCH|FENCED_LEADER_EPOCH|UNKNOWN_TOPIC_ID`

// lastSequence returns the leader's last sequence number of a producer in partition 0.
func (r rollingErase) lastSequence(producerID int64) (sequence int32) {
	kafka.Eventually(r.t, "the producer's state", func() error {
		described, err := r.Admin().DescribeProducers(r.Context(), kadm.TopicsSet{leakedTopic: {0: {}}})
		state, known := described[leakedTopic].Partitions[0].ActiveProducers[producerID]
		if sequence = state.LastSequence; !known {
			return errors.Join(err, errors.New("the leader does not know it"))
		}
		return nil
	})
	return sequence
}
