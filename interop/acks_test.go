//go:build interop && full

package interop

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
	"kdir/pkg/base/units"
	"kdir/store/storetest"
)

const acksMessages = 30_000

// acksFault is what happens to one broker while a producer sends.
type acksFault string

const (
	noFault         acksFault = "none"
	leaderKilled    acksFault = "leader killed"
	followerKilled  acksFault = "follower killed"
	leaderRestarted acksFault = "leader restarted"
)

// acksRun is one producer's messages to a topic of its own, and what became of them.
type acksRun struct {
	acks       string
	idempotent bool
	fault      acksFault

	topic            string
	acknowledged     []string
	deaf, answerLost atomic.Bool
	sendTime         time.Duration
	truncated        int64
	kdir             acksCounts
	consumer         acksCounts
	retries          int64 // the duplicates that kdir puts down to retries
}

type acksCounts struct{ Records, Missing, Duplicates int64 }

// TestAcksExperiment kills brokers under producers, and requires kdir to count
// from the disk what a consumer counts. The short form puts many runs under each
// kill. The full one gives every run its own, and prints the table for the docs.
func TestAcksExperiment(t *testing.T) {
	t.Parallel()
	var kills, restarts []*acksRun
	for _, fault := range []acksFault{noFault, leaderKilled, followerKilled} {
		for _, acks := range []string{"0", "1", "all"} {
			kills = append(kills, &acksRun{acks: acks, fault: fault})
		}
	}
	for _, idempotent := range []bool{false, true} {
		restarts = append(restarts, &acksRun{acks: "all", idempotent: idempotent, fault: leaderRestarted})
	}
	// Kafka's own timeout, which the harness would lengthen.
	lab := acksLab{t, kafka.StartCluster(t, kafka.V4, 3, "controller.quorum.fetch.timeout.ms=2000")}
	lab.round(&acksRun{acks: "all", idempotent: true, fault: noFault}) // warms the JVMs up
	runs := slices.Concat(kills, restarts)
	for _, run := range runs {
		lab.round(run)
	}
	fmt.Print("\n", acksTable(runs), "\n")
}

// The fixture's first node died as leader.
func TestAFormerLeaderTruncatesWhatKdirPredicts(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "cluster-4.4")
	cluster := kafka.OpenCluster(t, kafka.V4, filepath.Join(dir, "node1"), filepath.Join(dir, "node2"),
		filepath.Join(dir, "node3"))
	lab := acksLab{t, cluster}
	to, count := lab.predictTruncation("acks-one", cluster.Nodes[0])
	if count != 444 {
		t.Fatalf("kdir expects node 1 to truncate %d records, not the 444 that a consumer missed", count)
	}
	cluster.Start()
	lab.awaitTruncation("acks-one", cluster.Nodes[0], to)
	lab.awaitIdentical("acks-one")
}

type acksLab struct {
	t *testing.T
	*kafka.Cluster
}

// round carries out runs side by side, under one fault of one broker.
func (lab acksLab) round(runs ...*acksRun) {
	victimID, fault := lab.notTheController(), runs[0].fault
	victim := lab.Nodes[victimID-1]
	for _, run := range runs {
		lab.createTopic(run, victimID)
	}
	var ready, done sync.WaitGroup
	ready.Add(len(runs))
	halfway := make(chan struct{}, len(runs))
	for _, run := range runs {
		client := lab.Client(run.producerOptions()...)
		done.Go(func() { run.send(lab.t, client, &ready, halfway) })
	}
	switch <-halfway; fault {
	case leaderKilled, followerKilled:
		victim.Kill()
	case leaderRestarted:
		kafka.Eventually(lab.t, "an answer to be lost in each run", func() error {
			if slices.ContainsFunc(runs, func(run *acksRun) bool { return !run.answerLost.Load() }) {
				return errors.New("none yet")
			}
			return nil
		})
		victim.Kill()
		victim.Start()
	}
	done.Wait()
	if !victim.Running() {
		lab.bringBack(victim, runs)
	}
	for _, run := range runs {
		lab.awaitIdentical(run.topic)
		lab.count(run)
	}
}

// notTheController keeps a controller's election out of the times.
func (lab acksLab) notTheController() (id int32) {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}
	client := lab.Client()
	defer client.Close()
	kafka.Eventually(lab.t, "the quorum's leader", func() error {
		response, err := request.RequestWith(lab.Context(), client)
		if err != nil || len(response.Topics) == 0 || response.Topics[0].Partitions[0].ErrorCode != 0 {
			return fmt.Errorf("got %+v: %w", response, err)
		}
		id = response.Topics[0].Partitions[0].LeaderID%3 + 1
		return nil
	})
	return id
}

func (lab acksLab) createTopic(run *acksRun, victim int32) {
	run.topic = strings.ReplaceAll(fmt.Sprintf("acks-%s-%s-%t", run.acks, run.fault, run.idempotent), " ", "-")
	replicas := []int32{victim, victim%3 + 1, (victim+1)%3 + 1}
	if run.fault == followerKilled {
		slices.Reverse(replicas)
	}
	lab.CreateTopicOn(run.topic, [][]int32{replicas}, "min.insync.replicas=2")
	lab.Offsets(run.topic)
}

func (run *acksRun) producerOptions() []kgo.Opt {
	acks := map[string]kgo.Acks{"0": kgo.NoAck(), "1": kgo.LeaderAck(), "all": kgo.AllISRAcks()}[run.acks]
	options := []kgo.Opt{
		kgo.RequiredAcks(acks), kgo.DefaultProduceTopic(run.topic), kgo.ProducerBatchMaxBytes(16 << 10),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(1000), kgo.ProducerLinger(0),
	}
	if run.fault == leaderRestarted {
		options = append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return &acksConn{Conn: conn, run: run}, err
		}))
	}
	if !run.idempotent {
		options = append(options, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5))
	}
	return options
}

// acksConn loses the answers to the last batches before a restart. A crash does
// so only by luck, and without it the retries would have nothing to repeat.
type acksConn struct {
	net.Conn
	run      *acksRun
	produces atomic.Bool
	dead     bool
}

func (c *acksConn) Write(request []byte) (int, error) {
	// A request starts with its size and its key, which is 0 for Produce.
	if len(request) > 6 && binary.BigEndian.Uint16(request[4:]) == 0 {
		c.produces.Store(true)
	}
	return c.Conn.Write(request)
}

func (c *acksConn) Read(answer []byte) (int, error) {
	for {
		n, err := c.Conn.Read(answer)
		c.dead = c.dead || err == nil && c.produces.Load() && c.run.deaf.Load() && !c.run.answerLost.Swap(true)
		if !c.dead {
			return n, err
		} else if err != nil {
			return 0, err
		}
	}
}

// send waits a third of the way for the other runs, so that the fault finds them all at work.
func (run *acksRun) send(t *testing.T, client *kgo.Client, ready *sync.WaitGroup, halfway chan<- struct{}) {
	defer client.Close()
	start, value := time.Now(), make([]byte, 100)
	for id := 1; id <= acksMessages; id++ {
		switch id {
		case acksMessages / 3:
			ready.Done()
			ready.Wait()
		case acksMessages / 2:
			run.deaf.Store(true)
			halfway <- struct{}{}
		}
		// The client calls these one at a time.
		client.Produce(
			t.Context(),
			&kgo.Record{Key: strconv.AppendInt(nil, int64(id), 10), Value: value},
			func(r *kgo.Record, err error) {
				if err == nil {
					run.acknowledged = append(run.acknowledged, string(r.Key))
				}
			},
		)
	}
	_ = client.Flush(t.Context()) // it fails only once the test is over
	run.sendTime = time.Since(start)
}

// bringBack reads the dead broker's disk first, and then holds it to what kdir foretold.
func (lab acksLab) bringBack(victim *kafka.Node, runs []*acksRun) {
	truncations := map[string]int64{}
	for _, run := range runs {
		lab.Offsets(run.topic) // waits for a living leader
		if to, count := lab.predictTruncation(run.topic, victim); count > 0 {
			truncations[run.topic], run.truncated = to, count
		}
	}
	victim.Start()
	for topic, to := range truncations {
		lab.awaitTruncation(topic, victim, to)
	}
}

type acksComparison struct {
	Partitions []struct {
		Status   string
		Replicas []struct {
			Dir         string
			TruncatesTo *int64 `json:"truncates_to"`
		}
	}
	Salvage struct{ Records int64 }
}

func (lab acksLab) compare(topic string, more ...string) (comparison acksComparison) {
	args := append([]string{"replicas", "compare", "--topic", topic, "-o", "json"}, more...)
	for _, node := range lab.Nodes {
		args = append(args, node.LogDir())
	}
	kafka.Kdir(lab.t, args...).JSON(&comparison)
	return comparison
}

func (lab acksLab) predictTruncation(topic string, node *kafka.Node) (to, salvaged int64) {
	comparison := lab.compare(topic, "--salvage", filepath.Join(lab.t.TempDir(), "lost.jsonl"))
	for _, replica := range comparison.Partitions[0].Replicas {
		if replica.Dir == node.LogDir() && replica.TruncatesTo != nil {
			return *replica.TruncatesTo, comparison.Salvage.Records
		}
	}
	return 0, 0
}

func (lab acksLab) awaitTruncation(topic string, node *kafka.Node, want int64) {
	if got := node.WaitForLog(`partition=` + topic + `-0,.*Truncating to offset (\d+)`)[1]; got != strconv.FormatInt(want, 10) {
		lab.t.Errorf("%s: the broker truncated to %s, and kdir said %d", topic, got, want)
	}
}

func (lab acksLab) awaitIdentical(topic string) {
	kafka.Eventually(lab.t, "the replicas of "+topic+" to agree", func() error {
		topics, err := lab.Admin().ListTopics(lab.Context(), topic)
		if inSync := topics[topic].Partitions[0].ISR; err != nil || len(inSync) < 3 {
			return fmt.Errorf("the ISR is %v: %w", inSync, err)
		}
		if p := lab.compare(topic).Partitions[0]; p.Status != "identical" || len(p.Replicas) < 3 {
			return fmt.Errorf("kdir finds them %s", p.Status)
		}
		return nil
	})
}

// count audits against what the producer was told had arrived.
func (lab acksLab) count(run *acksRun) {
	sent := filepath.Join(lab.t.TempDir(), "sent.txt")
	if err := os.WriteFile(sent, []byte(strings.Join(run.acknowledged, "\n")), 0o644); err != nil {
		lab.t.Fatal(err)
	}
	// A consumer sees nothing above the high watermark, which trails the disk for a moment.
	kafka.Eventually(lab.t, "kdir and a consumer to agree on "+run.topic, func() error {
		lab.audit(run, sent)
		run.consumer = acksCount(lab.Consume(kafka.Uncommitted, run.topic), run.acknowledged)
		if run.kdir != run.consumer {
			return fmt.Errorf("kdir counts %+v, the consumer %+v", run.kdir, run.consumer)
		}
		return nil
	})
	if run.acks == "all" && (run.kdir.Missing > 0 || len(run.acknowledged) != acksMessages) ||
		run.idempotent && run.kdir.Duplicates > 0 {
		lab.t.Errorf("%s: %d acknowledged, %+v", run.topic, len(run.acknowledged), run.kdir)
	}
	if run.fault == leaderRestarted && !run.idempotent && run.retries == 0 {
		lab.t.Errorf("%s: an answer was lost, but kdir found no retry among %+v", run.topic, run.kdir)
	}
}

func (lab acksLab) audit(run *acksRun, sent string) {
	args := []string{"records", "audit", "--topic", run.topic, "--id", "key", "--expect-file", sent, "-o", "json"}
	for _, node := range lab.Nodes {
		args = append(args, "--log-dir", node.LogDir())
	}
	var report struct {
		acksCounts
		Causes []struct {
			Cause      string
			Duplicates int64
		}
	}
	kafka.Kdir(lab.t, args...).JSON(&report)
	run.kdir, run.retries = report.acksCounts, 0
	for _, c := range report.Causes {
		if c.Cause == "retry" {
			run.retries = c.Duplicates
		} else if c.Cause != "unknown" {
			lab.t.Errorf("%s: kdir blames %s, but nothing here sends a message again except the client's retries", run.topic,
				c.Cause)
		}
	}
}

func acksCount(records []kafka.Record, sent []string) acksCounts {
	seen := map[string]bool{}
	for _, r := range records {
		seen[string(r.Key)] = true
	}
	counts := acksCounts{Records: int64(len(records)), Duplicates: int64(len(records) - len(seen))}
	for _, id := range sent {
		if !seen[id] {
			counts.Missing++
		}
	}
	return counts
}

func acksTable(runs []*acksRun) string {
	var table strings.Builder
	table.WriteString(
		"| acks | Idempotence | Fault | Time to send (s) | Reported as sent | Missing: kdir / consumer | Duplicates: kdir / consumer | Shown to be retries | Salvaged |\n",
	)
	table.WriteString("|---|---|---|--:|--:|--:|--:|--:|--:|\n")
	n := units.FormatCount[int64]
	for _, run := range runs {
		fmt.Fprintf(&table, "| %s | %s | %s | %.2f | %s | %s / %s | %s / %s | %s | %s |\n", run.acks,
			map[bool]string{false: "off", true: "on"}[run.idempotent], run.fault, run.sendTime.Seconds(),
			n(int64(len(run.acknowledged))), n(run.kdir.Missing), n(run.consumer.Missing), n(run.kdir.Duplicates),
			n(run.consumer.Duplicates), n(run.retries), n(run.truncated))
	}
	return table.String()
}
