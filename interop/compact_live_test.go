//go:build interop

package interop

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
	"kdir/store"
)

// lazyCleaner runs often, and finds no log dirty enough by itself.
const lazyCleaner = kafka.RunCleaner + " log.cleaner.min.cleanable.ratio=1"

// mostCompactSteps is more than the requests with which a run changes configs and notes.
const mostCompactSteps = 18

func TestCompactThroughTheCluster(t *testing.T) {
	t.Parallel()
	compactThroughTheCluster(t, kafka.V4)
}

type compactSite struct {
	*kafka.Cluster
	t *testing.T
}

func compactThroughTheCluster(t *testing.T, v kafka.Version) {
	s := compactSite{kafka.FormatCluster(t, v, 3, "offsets.topic.num.partitions=1", kafka.LongSession), t}
	s.Start(lazyCleaner)
	s.CreateReplicatedTopic("busy", 2, 3, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.99", "segment.jitter.ms=60000")
	commitGroupOffsets(t, &s.Clients, "resting", "busy", 7, 8) // first, as the run waits until its segment is old enough
	s.CreateReplicatedTopic("idle", 1, 3, "cleanup.policy=compact", "max.compaction.lag.ms=86400000")
	s.CreateReplicatedTopic("held", 1, 3, "cleanup.policy=compact", "min.compaction.lag.ms=86400000")
	s.CreateReplicatedTopic("empty", 1, 3, "cleanup.policy=compact")
	hourAgo := time.Now().Add(-time.Hour)
	s.Produce(kafka.Workload{Topic: "busy", Batches: 80, Keys: 10, From: hourAgo, Producer: kafka.Idempotent})
	s.Produce(kafka.Workload{Topic: "held", Batches: 10, Keys: 3, From: hourAgo})
	s.Produce(kafka.Workload{
		Topic: "idle", Batches: 40, BatchRecords: 40, Keys: 10, Tombstones: 0.1, From: hourAgo,
		Producer: kafka.Transactional, Aborts: 0.3, Codecs: []string{"lz4"},
	})
	for i := range int64(60) {
		commitGroupOffsets(t, &s.Clients, "moving", "busy", i, i)
	}
	wantIdle, wantHeld := lastOfEachKey(s.Consume(kafka.Committed, "idle")), s.Consume(kafka.Committed, "held")
	stopLoad := s.load("busy", "moving")

	s.killAtEachStep(hourAgo)

	shrinking := []string{"busy-0", "busy-1", "idle-0", store.OffsetsTopic + "-0"}
	configs, idleEnd, sizes := s.ownConfigs(), s.Offsets("idle")[0].End, map[string]int64{}
	for _, node := range s.Nodes {
		for _, partition := range shrinking {
			closed, active := segmentBytes(t, node, partition)
			sizes[node.Addr+partition] = closed + active
		}
	}
	s.compact("--roll", "--dry-run").OK()
	s.requireAsBefore("a dry run", configs)
	said := s.compact("--roll").OK()
	t.Log(said.Stderr, said.Stdout)
	for _, node := range s.Nodes { // at once, since kdir has said that each replica is done
		for _, partition := range shrinking {
			if closed, _ := segmentBytes(t, node, partition); closed == 0 || closed > sizes[node.Addr+partition]/4 {
				t.Errorf("%s on %s had %d bytes, and has %d in closed segments", partition, node.Addr,
					sizes[node.Addr+partition], closed)
			}
		}
	}
	s.requireAsBefore("a whole run", configs)
	if !strings.Contains(said.Stdout, "one offset") || !strings.Contains(said.Stdout, "min.compaction.lag.ms") {
		t.Errorf("the report does not mention the marker and the lag")
	}
	if again := s.compact("--roll", "--topic", "idle", "--quiet").OK(); again.Stdout+again.Stderr != "" {
		t.Errorf("a second run has something to say: %s%s", again.Stdout, again.Stderr)
	}
	if end := s.Offsets("idle")[0].End; end != idleEnd+1 {
		t.Errorf("two runs took idle from offset %d to %d", idleEnd, end)
	}

	written, committed := stopLoad()
	for _, r := range lastOfEachKey(s.Consume(kafka.Committed, "busy")) {
		if key := string(r.Key); written[key] == string(r.Value) {
			delete(written, key)
		}
	}
	if len(written) > 0 {
		t.Errorf("busy lacks the last values %v", written)
	}
	for topic, want := range map[string][]kafka.Record{"idle": wantIdle, "held": wantHeld} {
		if diff := kafka.Diff(want, s.Consume(kafka.Uncommitted, topic)); diff != "" {
			t.Errorf("%s: %s", topic, diff)
		}
	}
	for _, node := range s.Nodes {
		for _, complaint := range node.Complaints() {
			if strings.Contains(complaint, "Cleaner") || strings.Contains(complaint, "arker") {
				t.Errorf("a broker complained: %s", complaint)
			}
		}
	}

	if kafka.Full { // another broker has to load the groups from its compacted log
		coordinator := s.Admin().FindGroupCoordinators(s.Context(), "resting")["resting"]
		must(t, coordinator.Err)
		node := s.Nodes[coordinator.NodeID-1]
		node.Stop()
		node.Kdir("segments", "verify").OK()
		node.Start()
		s.requireCleanerOff(coordinator.NodeID, hourAgo)
	}
	want := groupOffsets{"resting busy-0": 7, "resting busy-1": 8, "moving busy-0": committed, "moving busy-1": 59}
	if diff := cmp.Diff(want, fetchGroupOffsets(t, &s.Clients, "resting", "moving")); diff != "" {
		t.Errorf("the commits:\n%s", diff)
	}
}

func (s compactSite) compact(args ...string) kafka.Result {
	return kafka.Kdir(s.t, append([]string{"compact", "run", "--bootstrap-server", s.Addr}, args...)...)
}

func (s compactSite) requireCleanerOff(id int32, from time.Time) {
	kafka.Eventually(s.t, "all replicas", func() error {
		if r := kafka.Kdir(s.t, "assert", "--bootstrap-server", s.Addr, "under_replicated_partitions == 0"); r.Code != 0 {
			return errors.New(r.Stdout)
		}
		return nil
	})
	s.CreateReplicatedTopic("late", 1, 3, "cleanup.policy=compact")
	s.Produce(kafka.Workload{Topic: "late", Batches: 10, Keys: 3, From: from})
	configs := s.ownConfigs()
	said := s.compact("--roll", "--topic", "late").Exits(1).Stdout
	for _, want := range []string{
		"Compacted 2 replicas",
		fmt.Sprintf("the cleaner of broker %d is off", id),
		"kdir compact run --server-properties FILE --force --roll --topic late",
	} {
		if !strings.Contains(said, want) {
			s.t.Errorf("the report lacks %q:\n%s", want, said)
		}
	}
	s.requireAsBefore("a cleaner that is off", configs)
}

// killAtEachStep kills a run after each of its changes in turn. A run on another topic, through another broker, must undo that.
func (s compactSite) killAtEachStep(from time.Time) {
	t, wants := s.t, map[string][]kafka.Record{}
	var leftBehind []string
	for step, killed := 1, true; killed; step++ {
		if step > mostCompactSteps {
			t.Fatal("the run does not end")
		}
		topic := fmt.Sprint("killed-", step)
		s.CreateReplicatedTopic(topic, 1, 3, "cleanup.policy=compact", "min.cleanable.dirty.ratio=1")
		wants[topic] = lastOfEachKey(s.Produce(kafka.Workload{Topic: topic, Batches: 3, Keys: 2, From: from}))
		configs := s.ownConfigs()
		killed = s.killAfter(step, "compact", "run", "--roll", "--topic", topic)
		s.awaitEveryBroker(fmt.Sprint("after-step-", step))
		for setting := range s.ownConfigs() {
			if key, _, _ := strings.Cut(strings.Fields(setting)[2], "="); !configs[setting] && !slices.Contains(leftBehind, key) {
				leftBehind = append(leftBehind, key)
				s.requireDoctorNames(key)
			}
		}
		s.compact("--topic", "empty").OK()
		s.requireAsBefore(fmt.Sprint("a kill after step ", step), configs)
	}
	t.Logf("killed after each of %d steps, which left %v", len(wants)-1, leftBehind)
	if want := []string{"max.compaction.lag.ms", "min.cleanable.dirty.ratio"}; !slices.Equal(leftBehind, want) {
		t.Errorf("the kills left %v behind, want %v", leftBehind, want)
	}
	s.compact("--roll", "--topic", "killed-*").OK()
	for topic, want := range wants {
		if diff := kafka.Diff(want, s.Consume(kafka.Uncommitted, topic)); diff != "" {
			t.Errorf("%s: %s", topic, diff)
		}
	}
}

func (s compactSite) requireDoctorNames(key string) {
	kafka.Eventually(s.t, "doctor to name "+key, func() error {
		said := kafka.Kdir(s.t, "doctor", "--bootstrap-server", s.Addr, "-o", "json").Stdout
		if !strings.Contains(said, "compaction_unfinished") || !strings.Contains(said, key) {
			return errors.New(said)
		}
		return nil
	})
}

// killAfter runs kdir through a proxy for the first broker, and kills it as that broker answers its nth change. It reports whether there was one.
func (s compactSite) killAfter(n int, args ...string) bool {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(s.t, err)
	defer listener.Close()
	command := kafka.KdirCommand(s.t, append(args, "--bootstrap-server", listener.Addr().String())...)
	var said strings.Builder
	command.Stdout, command.Stderr = &said, &said
	must(s.t, command.Start())
	var changes atomic.Int64
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relayRequests(client, s.Nodes[0].Addr, func(key kmsg.Key) bool {
				fatal := (key == kmsg.AlterClientQuotas || key == kmsg.IncrementalAlterConfigs) && changes.Add(1) == int64(n)
				if fatal {
					_ = command.Process.Kill() // Wait tells
				}
				return !fatal
			})
		}
	}()
	err = command.Wait()
	killed := changes.Load() >= int64(n)
	if killed == (err == nil) {
		s.t.Fatalf("step %d of %d: %v\n%s", n, changes.Load(), err, &said)
	}
	return killed
}

// relayRequests passes on one request and its answer at a time, for as long as passOn agrees to the answers.
func relayRequests(client net.Conn, addr string, passOn func(kmsg.Key) bool) {
	defer client.Close()
	broker, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer broker.Close()
	frame := func(from net.Conn) ([]byte, error) {
		size := make([]byte, 4)
		if _, err := io.ReadFull(from, size); err != nil {
			return nil, err
		}
		body := make([]byte, binary.BigEndian.Uint32(size))
		_, err := io.ReadFull(from, body)
		return slices.Concat(size, body), err
	}
	for {
		request, err := frame(client)
		if err != nil {
			return
		}
		_, _ = broker.Write(request) // the next read fails too
		answer, err := frame(broker)
		if err != nil || !passOn(kmsg.Key(binary.BigEndian.Uint16(request[4:]))) {
			return
		}
		_, _ = client.Write(answer)
	}
}

// ownConfigs returns "topic TOPIC KEY=VALUE" for each override, as the first broker has them.
func (s compactSite) ownConfigs() map[string]bool {
	client, lines := s.Client(), map[string]bool{}
	defer client.Close()
	request := kmsg.NewPtrDescribeConfigsRequest()
	topics, err := s.Admin().ListTopicsWithInternal(s.Context())
	must(s.t, err)
	for topic := range topics {
		request.Resources = append(request.Resources,
			kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic})
	}
	described, err := request.RequestWith(s.Context(), client.Broker(1))
	must(s.t, err)
	for _, topic := range described.Resources {
		for _, config := range topic.Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				lines[fmt.Sprintf("topic %s %s=%s", topic.ResourceName, config.Name, *config.Value)] = true
			}
		}
	}
	return lines
}

func (s compactSite) requireAsBefore(after string, configs map[string]bool) {
	if diff := cmp.Diff(configs, s.ownConfigs()); diff != "" {
		s.t.Fatalf("the configs after %s:\n%s", after, diff)
	}
	if quotas, err := s.Admin().DescribeClientQuotas(s.Context(), false, nil); err != nil || len(quotas) > 0 {
		s.t.Fatalf("the client quotas after %s: %v %v", after, quotas, err)
	}
}

// awaitEveryBroker waits until each shows a new topic, and so every change before it. A killed run has not waited for that.
func (s compactSite) awaitEveryBroker(topic string) {
	s.CreateTopic(topic, 1)
	client := s.Client()
	defer client.Close()
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	for id := 1; id <= len(s.Nodes); id++ {
		kafka.Eventually(s.t, fmt.Sprint("broker ", id), func() error {
			shown, err := request.RequestWith(s.Context(), client.Broker(id))
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(shown.Topics[0].ErrorCode)
		})
	}
}

// load writes keys, reads them and commits until it is stopped. Any error that a client sees fails the test.
func (s compactSite) load(topic, group string) (stop func() (written map[string]string, committed int64)) {
	client := s.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ProducerLinger(0))
	ctx, cancel := context.WithCancel(s.t.Context())
	written, committed := map[string]string{}, int64(0)
	var working sync.WaitGroup
	working.Go(func() {
		for i := int64(100); ctx.Err() == nil; i++ {
			key, value := fmt.Sprint("load-", i%6), fmt.Sprint(i)
			var offsets kadm.Offsets
			offsets.AddOffset(topic, 0, i, -1)
			r := &kgo.Record{Topic: topic, Partition: int32(i % 2), Key: []byte(key), Value: []byte(value)}
			if err := errors.Join(
				client.ProduceSync(s.t.Context(), r).FirstErr(),
				kadm.NewClient(client).CommitAllOffsets(s.t.Context(), group, offsets),
			); err != nil {
				s.t.Errorf("under load: %v", err)
				return
			}
			written[key], committed = value, i
			time.Sleep(100 * time.Millisecond) // the pace of the load
		}
	})
	working.Go(func() {
		for fetches := client.PollFetches(ctx); ctx.Err() == nil; fetches = client.PollFetches(ctx) {
			if err := fetches.Err(); err != nil {
				s.t.Errorf("a consumer: %v", err)
			}
		}
	})
	s.t.Cleanup(working.Wait)
	return func() (map[string]string, int64) {
		cancel()
		working.Wait()
		return written, committed
	}
}

// lastOfEachKey is what compaction leaves of committed records.
func lastOfEachKey(records []kafka.Record) []kafka.Record {
	last := map[string]int{}
	for i, r := range records {
		last[fmt.Sprintf("%d %s", r.Partition, r.Key)] = i
	}
	var kept []kafka.Record
	for _, i := range slices.Sorted(maps.Values(last)) {
		kept = append(kept, records[i])
	}
	return kept
}

func segmentBytes(t *testing.T, node *kafka.Node, partition string) (closed, active int64) {
	paths, err := filepath.Glob(filepath.Join(node.LogDir(), partition, "*.log"))
	must(t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil { // or the cleaner has just merged it
			closed, active = closed+active, info.Size()
		}
	}
	return closed, active
}
