//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
)

// skewed is a cluster with two dirs a broker, whose data starts in few of them, under acks=all load.
type skewed struct {
	*kafka.Cluster
	t      *testing.T
	client *kgo.Client
	// found are the throttles that were there before kdir.
	found    map[string]string
	stopLoad func() (acknowledged []*kgo.Record)
}

const skewedPartitions = 36

// newSkewed puts "events" on the first brokers, with one replica fewer than there are of those, and "single" on broker 1.
func newSkewed(t *testing.T, cluster *kafka.Cluster, first int) *skewed {
	s := &skewed{Cluster: cluster, t: t, client: cluster.Nodes[0].Client()}
	kafka.Eventually(t, "every broker", func() error { return s.brokersUp(len(s.Nodes)) })
	var events [][]int32
	for i := range skewedPartitions {
		replicas := []int32{1, 2}
		if first > 2 && i%6 == 0 {
			replicas[1] = 3
		}
		events = append(events, replicas[:first-1])
	}
	s.create("events", events)
	s.create("single", [][]int32{{1}, {1}, {1}})
	client := s.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(32<<10))
	var records []*kgo.Record
	for partition := range int32(skewedPartitions) {
		for i := range 20 + 12*(partition*7%23) {
			records = append(records, &kgo.Record{Topic: "events", Partition: partition, Value: fmt.Appendf(nil, "%2000d", i)})
		}
	}
	must(t, client.ProduceSync(s.Context(), records...).FirstErr())
	s.startLoad(records)

	s.SetConfigs("events", "leader.replication.throttled.replicas=0:1,999:7")
	rate := "77000000"
	altered, err := s.Admin().AlterBrokerConfigs(s.Context(),
		[]kadm.AlterConfig{{Name: "follower.replication.throttled.rate", Value: &rate}}, 2)
	must(t, errors.Join(err, altered[0].Err))
	s.found = map[string]string{
		"events leader.replication.throttled.replicas": "0:1,999:7",
		"2 follower.replication.throttled.rate":        rate,
	}
	s.requireNothingLeft()
	return s
}

// brokersUp asks each running broker, as kdir may ask any of them.
func (s *skewed) brokersUp(count int) error {
	for _, node := range s.Nodes {
		if !node.Running() {
			continue
		}
		response, err := kmsg.NewPtrMetadataRequest().RequestWith(s.Context(), node.Client().SeedBrokers()[0])
		if err != nil {
			return err
		}
		if len(response.Brokers) != count {
			return fmt.Errorf("%s knows of %d", node.Addr, len(response.Brokers))
		}
	}
	return nil
}

// create puts the replicas on broker 1 in its first dir.
func (s *skewed) create(topic string, replicas [][]int32) {
	placed := kadm.TopicsSet{}
	for i := range replicas {
		placed.Add(topic, int32(i))
	}
	_, err := s.Admin().AlterBrokerReplicaLogDirs(s.Context(), 1, kadm.AlterReplicaLogDirsReq{s.Nodes[0].LogDir(): placed})
	must(s.t, err)
	s.CreateTopicOn(topic, replicas)
	s.Offsets(topic)
}

func (s *skewed) startLoad(acknowledged []*kgo.Record) {
	client := s.Client(kgo.RequiredAcks(kgo.AllISRAcks()))
	ctx, stop := context.WithCancel(s.t.Context())
	var producing sync.WaitGroup
	producing.Go(func() {
		for i := int32(0); ctx.Err() == nil; i++ {
			value := fmt.Appendf(nil, "load %d", i)
			for _, result := range client.ProduceSync(s.t.Context(),
				&kgo.Record{Topic: "events", Partition: i % skewedPartitions, Value: value}, &kgo.Record{Topic: "single", Partition: i % 3, Value: value}) {
				if result.Err == nil {
					acknowledged = append(acknowledged, result.Record)
				}
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
	s.stopLoad = func() []*kgo.Record {
		stop()
		producing.Wait()
		return acknowledged
	}
}

func (s *skewed) requireEveryRecord() {
	acknowledged, served := s.stopLoad(), map[string]bool{}
	kafka.Eventually(s.t, "every acknowledged record", func() error {
		for _, r := range s.Consume(kafka.Uncommitted, "events", "single") {
			served[fmt.Sprint(r.Topic, r.Partition, r.Offset, string(r.Value))] = true
		}
		for _, r := range acknowledged {
			if !served[fmt.Sprint(r.Topic, r.Partition, r.Offset, string(r.Value))] {
				return fmt.Errorf("offset %d of %s-%d is lost", r.Offset, r.Topic, r.Partition)
			}
		}
		return nil
	})
	s.t.Logf("all %d acknowledged records are served", len(acknowledged))
}

func (s *skewed) args(line string) []string {
	return append(strings.Fields(line), "--bootstrap-server", s.Nodes[0].Addr)
}

func (s *skewed) kdir(line string) kafka.Result {
	s.t.Helper()
	result := kafka.Kdir(s.t, s.args(line)...)
	s.t.Logf("kdir %s\n%.3500s%.1000s", line, result.Stdout, result.Stderr)
	return result
}

// requireNothingLeft wants the throttles that were found, no others, and no note.
func (s *skewed) requireNothingLeft() {
	s.t.Helper()
	kafka.Eventually(s.t, "the throttles as they were", func() error {
		topics, topicsErr := s.Admin().DescribeTopicConfigs(s.Context(), "events", "single")
		brokers, brokersErr := s.Admin().DescribeBrokerConfigs(s.Context(), []int32{1, 2, 3, 4}[:len(s.Nodes)]...)
		quotas, quotasErr := s.Admin().DescribeClientQuotas(s.Context(), false, nil)
		left := map[string]string{}
		for _, resource := range slices.Concat(topics, brokers) {
			for _, c := range resource.Configs {
				own := c.Source == kmsg.ConfigSourceDynamicTopicConfig || c.Source == kmsg.ConfigSourceDynamicBrokerConfig
				if own {
					left[resource.Name+" "+c.Key] = c.MaybeValue()
				}
			}
		}
		if diff := cmp.Diff(s.found, left); diff != "" || len(quotas) > 0 {
			return fmt.Errorf("(-found +left):\n%s%v", diff, quotas)
		}
		return errors.Join(topicsErr, brokersErr, quotasErr)
	})
}

// sizes returns the bytes of each dir by broker, and how many copies between dirs are in flight.
func (s *skewed) sizes() (sizes map[int32]map[string]int64, copying int) {
	described, err := s.Admin().DescribeAllLogDirs(s.Context(), nil)
	must(s.t, err)
	sizes = map[int32]map[string]int64{}
	described.Each(func(d kadm.DescribedLogDir) {
		if sizes[d.Broker] == nil {
			sizes[d.Broker] = map[string]int64{}
		}
		sizes[d.Broker][d.Dir] = d.Size()
		d.Topics.Each(func(p kadm.DescribedLogDirPartition) {
			if p.IsFuture {
				copying++
			}
		})
	})
	return sizes, copying
}

// requireEven wants the fullest of the first brokers, and of their dirs, within 10% of the mean.
func (s *skewed) requireEven(brokers int) {
	s.t.Helper()
	kafka.Eventually(s.t, "even brokers and dirs", func() error {
		sizes, _ := s.sizes()
		var total, fullestBroker, fullestDir int64
		for _, dirs := range sizes {
			var bytes int64
			for _, size := range dirs {
				bytes, fullestDir = bytes+size, max(fullestDir, size)
			}
			total, fullestBroker = total+bytes, max(fullestBroker, bytes)
		}
		broker := float64(fullestBroker) * float64(brokers) / float64(total)
		dir := float64(fullestDir) * float64(2*brokers) / float64(total)
		if broker > 1.1 || dir > 1.1 {
			return fmt.Errorf("the sizes are %v", sizes)
		}
		s.t.Logf("of %d brokers the fullest has %.3f of the mean, and the fullest dir %.3f", brokers, broker, dir)
		return nil
	})
}

func (s *skewed) partitions(topics ...string) (all []kadm.PartitionDetail) {
	details := s.Nodes[0].TopicDetails(topics...)
	for _, topic := range details.Sorted() {
		all = append(all, topic.Partitions.Sorted()...)
	}
	return all
}

func (s *skewed) each(what string, topics []string, holds func(kadm.PartitionDetail) bool) {
	s.t.Helper()
	kafka.Eventually(s.t, what, func() error {
		for _, p := range s.partitions(topics...) {
			if !holds(p) {
				return fmt.Errorf("%+v", p)
			}
		}
		return nil
	})
}

func (s *skewed) reassigning() (count int) {
	response, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(s.Context(), s.client)
	must(s.t, err)
	for _, topic := range response.Topics {
		count += len(topic.Partitions)
	}
	return count
}

// begin starts a command under a throttle that is too slow to finish, and returns once it has moves in flight.
func (s *skewed) begin(line string) (command *exec.Cmd, stderr *strings.Builder) {
	command, stderr = kafka.KdirCommand(s.t, s.args(line+" --throttle 1kB/s")...), &strings.Builder{}
	command.Stdout, command.Stderr = stderr, stderr
	must(s.t, command.Start())
	// A throttle lets the first fetch pass, so some moves may finish. Those that stay for a while are stuck.
	steady := 0
	kafka.Eventually(s.t, "moves in flight", func() error {
		steady++
		if _, copying := s.sizes(); copying+s.reassigning() == 0 {
			steady = 0
		}
		if steady < 10 {
			return fmt.Errorf("none stays in flight; kdir has said: %s", stderr)
		}
		return nil
	})
	return command, stderr
}

func (s *skewed) beginAndKill(line string) {
	command, _ := s.begin(line)
	must(s.t, command.Process.Kill())
	_ = command.Wait() // it reports the signal
}

func (s *skewed) requireIdle() {
	kafka.Eventually(s.t, "no move in flight", func() error {
		if _, copying := s.sizes(); copying+s.reassigning() > 0 {
			return errors.New("some are")
		}
		return nil
	})
	s.requireNothingLeft()
}

// smallFetches keep a throttle's first burst below the size of a partition.
var smallFetches = []string{
	"replica.fetch.max.bytes=40000",
	"replica.fetch.response.max.bytes=100000",
	"replica.fetch.backoff.ms=100",
}

func TestBalanceResumesAndCancels(t *testing.T) {
	t.Parallel()
	s := newSkewed(t, kafka.StartCluster(t, kafka.V4, 2, append(smallFetches, twoDirs, kafka.LongSession)...), 2)
	s.kdir("replicas balance --dry-run").OK()
	s.beginAndKill("replicas balance")
	liveWant(t, s.kdir("replicas balance --cancel").OK().Stdout, "Cancelled")
	s.requireIdle()

	s.beginAndKill("replicas balance")
	liveWant(t, s.kdir("replicas balance --throttle 20MB/s").OK().Stdout, "an earlier run")
	s.requireIdle()
	s.requireEven(2)
	liveWant(t, s.kdir("replicas balance --tolerance 10%").OK().Stdout, "Nothing to move")

	s.kdir("replicas balance --topic single --replication-factor 2").OK()
	s.kdir("replicas elect --topic single --away-from 1").OK()
	s.each("leaders away from broker 1", []string{"single"},
		func(p kadm.PartitionDetail) bool { return p.Leader == 2 && len(p.ISR) == 2 })

	dirs := s.Nodes[0].LogDirs()
	s.kdir("log-dirs move --broker 1 --topic events --to " + dirs[1]).OK()
	if sizes, _ := s.sizes(); sizes[1][dirs[0]] > sizes[1][dirs[1]]/10 {
		t.Errorf("after the move the sizes are %v", sizes)
	}
	s.Nodes[0].Kdir(s.args("log-dirs balance")...).OK()
	s.requireEven(2)
	s.requireIdle()
	s.requireEveryRecord()
}
