//go:build interop

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
	"kdir/pkg/base/units"
)

// contents drops what a copy cannot keep.
func contents(records []kafka.Record) []kafka.Record {
	for i := range records {
		records[i].Topic, records[i].Offset = "", 0
	}
	return records
}

// One node is copied from and to, live and on disk. Then it loses a topic, and the disk that has its metadata.
func TestCopiesDeletionsAndDrainsLeaveNothingHalfDone(t *testing.T) {
	t.Parallel()
	node := kafka.FormatDynamic(t, kafka.V4, twoDirs)
	node.Start()
	for _, topic := range []string{"source", "live", "disk", "crc", "doomed"} {
		node.CreateTopic(topic, 3)
	}
	node.Produce(kafka.Workload{Topic: "source", Batches: 30, Producer: kafka.Transactional, Aborts: 0.3})
	want := contents(node.Consume(kafka.Committed, "source"))
	if all := node.Consume(kafka.Uncommitted, "source"); len(all) == len(want) {
		t.Fatal("nothing was aborted")
	}
	commitGroupOffsets(t, &node.Clients, "readers", "doomed", 1803, 5, 6)
	commitGroupOffsets(t, &node.Clients, "readers", "source", 1)

	lines := liveKdir(t, node.Addr, "", "records", "read", "--topic", "source", "-o", "json", "--encoding", "base64").OK().Stdout
	liveKdir(t, node.Addr, lines, "records", "append", "--topic", "live", "--input", "json").OK()
	var keys strings.Builder
	for i := range 90 {
		fmt.Fprintf(&keys, "key-%d:v\n", i)
	}
	keyed := []string{"records", "append", "--topic", "crc", "--key-separator", ":", "--null-marker", "NULL"}
	liveKdir(t, node.Addr, keys.String(), append(keyed, "--partitioner", "librdkafka")...).OK()
	liveWant(t, liveKdir(t, node.Addr, "key-1:NULL", keyed...).Exits(2).Stderr, "--partitioner librdkafka")
	if got := node.Consume(kafka.Uncommitted, "crc"); len(got) != 90 {
		t.Errorf("crc has %d records", len(got))
	}
	first, second := node.LogDirs()[0], node.LogDirs()[1]
	liveWant(t, liveKdir(t, node.Addr, "", "log-dirs", "balance", "--drain", first, "--dry-run").Exits(1).Stderr, "metadata log")
	liveKdir(t, node.Addr, "", "log-dirs", "balance", "--drain", second, "--dry-run").OK()
	node.Stop()

	lines = node.Kdir("records", "read", "--topic", "source", "--where", ".offset >= 0", "-o", "json").OK().Stdout
	appendInput(t, node, []byte(lines), "--topic", "disk", "--input", "json").OK()
	node.Kdir("topics", "delete", "--topic", "doomed", "--yes").OK()
	liveWant(t, node.Kdir("log-dirs", "balance", "--drain", first).Exits(1).Stderr, "set metadata.log.dir")
	// The steps that the message gives.
	home := filepath.Join(node.Dir, "metadata")
	must(t, os.Mkdir(home, 0o755))
	must(t, exec.Command("cp", "-a", node.MetadataLog(), filepath.Join(first, "meta.properties"), home).Run())
	must(t, os.RemoveAll(first))
	node.Set("metadata.log.dir="+home, "log.dirs="+second)

	node.Start()
	for _, topic := range []string{"live", "disk"} {
		if diff := kafka.Diff(want, contents(node.Consume(kafka.Uncommitted, topic))); diff != "" {
			t.Errorf("%s: %s", topic, diff)
		}
	}
	node.CreateTopic("doomed", 3)
	if got := fetchGroupOffsets(t, &node.Clients, "readers"); !maps.Equal(got, groupOffsets{"readers source-0": 1}) {
		t.Errorf("the commits are %v", got)
	}
	node.CheckWritable()
	checkNoStrays(t, node)
}

// The broker says which configs its own topics have. They must come back, and so must a config from after a damaged batch.
func TestRecoverKeepsTheConfigsThatItCanKnow(t *testing.T) {
	t.Parallel()
	node := kafka.Start(t, kafka.V4, recoverySession, "transaction.state.log.segment.bytes=2000000")
	node.CreateTopic("events", 1)
	node.Produce(kafka.Workload{Topic: "events", Batches: 5, Producer: kafka.Transactional})
	commitGroupOffsets(t, &node.Clients, "readers", "events", 1)
	node.SetConfigs("events", "max.message.bytes=7654321")
	node.SetConfigs("events", "retention.ms=987654321")
	own := func(topic string) map[string]string {
		configs := map[string]string{}
		described, err := node.Admin().DescribeTopicConfigs(node.Context(), topic)
		must(t, err)
		for _, c := range described[0].Configs {
			if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
				configs[c.Key] = c.MaybeValue()
			}
		}
		return configs
	}
	internal := func() []map[string]string {
		return []map[string]string{own("__consumer_offsets"), own("__transaction_state")}
	}
	want, records := internal(), node.Consume(kafka.Committed, "events")
	node.Stop()

	segment := filepath.Join(node.MetadataLog(), "00000000000000000000.log")
	data, err := os.ReadFile(segment)
	must(t, err)
	must(t, os.WriteFile(segment, bytes.Replace(data, []byte("7654321"), []byte("0000000"), 1), 0o644))
	liveWant(t, node.Kdir("metadata", "recover").Exits(1).Stderr, "No survivor has a legible copy")
	recoverOn(node)
	node.Start()
	if got := own("events"); !maps.Equal(got, map[string]string{"retention.ms": "987654321"}) {
		t.Errorf("after the damage, events has %v", got)
	}
	checkRecords(t, &node.Clients, records, "events")
	node.Stop()

	must(t, os.RemoveAll(node.MetadataLog()))
	recoverOn(node)
	node.Start()
	if diff := cmp.Diff(want, internal()); diff != "" || want[1]["min.insync.replicas"] == "" {
		t.Errorf("after the rebuild (-Kafka +kdir):\n%s", diff)
	}
	checkRecords(t, &node.Clients, records, "events")
	node.Produce(kafka.Workload{Topic: "events", Batches: 2, Producer: kafka.Transactional})
}

func TestBalanceHeedsTheClustersThrottleAndItsRefusals(t *testing.T) {
	t.Parallel()
	const leaderRate, followerRate = "leader.replication.throttled.rate", "follower.replication.throttled.rate"
	shared := []string{
		kafka.LongSession,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found=true",
	}
	s := &skewed{t: t, Cluster: kafka.FormatSplit(t, kafka.V4, kafka.Static, 1, 2, shared, smallFetches...)}
	s.Start()
	s.client, s.found = s.Nodes[0].Client(), map[string]string{}
	kafka.Eventually(t, "every broker", func() error { return s.brokersUp(2) })
	s.create("events", [][]int32{{1}})
	s.create("single", [][]int32{{1}})
	client := s.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(32<<10))
	for range 100 {
		must(t, client.ProduceSync(s.Context(), &kgo.Record{Topic: "events", Value: make([]byte, 20_000)}).FirstErr())
	}
	setClusterRates := func(rate string) {
		altered, err := s.Admin().AlterBrokerConfigs(s.Context(),
			[]kadm.AlterConfig{{Name: leaderRate, Value: &rate}, {Name: followerRate, Value: &rate}})
		must(t, errors.Join(err, altered[0].Err))
	}

	// At kdir's default these 2 MB would be copied at once.
	setClusterRates("1000")
	raise := "replicas balance --topic events --replication-factor 2"
	kafka.Eventually(t, "a plan at the cluster's rate", func() error {
		if plan := s.kdir(raise + " --dry-run").OK().Stdout; !strings.Contains(plan, "at "+units.FormatSize(1000)+"/s") {
			return errors.New(plan)
		}
		return nil
	})
	command := kafka.KdirCommand(t, s.args(raise)...)
	must(t, command.Start())
	kafka.Eventually(t, "the move", func() error {
		if s.reassigning() == 0 {
			return errors.New("none is in flight")
		}
		return nil
	})
	brokers, err := s.Admin().DescribeBrokerConfigs(s.Context(), 1, 2)
	must(t, err)
	for _, broker := range brokers {
		at := slices.IndexFunc(broker.Configs, func(c kadm.Config) bool { return c.Key == followerRate })
		if rate := broker.Configs[at].MaybeValue(); rate != "1000" {
			t.Errorf("broker %s copies at %s", broker.Name, rate)
		}
	}
	must(t, command.Process.Kill())
	_ = command.Wait() // it reports the signal
	s.kdir("replicas balance --cancel").OK()
	s.requireIdle()

	// One topic's configs may not be changed.
	for _, acl := range []*kadm.ACLBuilder{
		kadm.NewACLs().Deny("User:*").Operations(kadm.OpAlterConfigs), kadm.NewACLs().Allow("User:*").Operations(kadm.OpAll),
	} {
		created, err := s.Admin().CreateACLs(s.Context(), acl.Topics("single").ResourcePatternType(kadm.ACLPatternLiteral))
		must(t, errors.Join(err, created[0].Err))
	}
	kafka.Eventually(t, "the refusal", func() error {
		for _, node := range s.Nodes {
			request := &kmsg.IncrementalAlterConfigsRequest{
				ValidateOnly: true,
				Resources: []kmsg.IncrementalAlterConfigsRequestResource{
					{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "single"},
				},
			}
			if response, err := request.RequestWith(s.Context(), node.Client().SeedBrokers()[0]); err != nil ||
				response.Resources[0].ErrorCode == 0 {
				return fmt.Errorf("%s still allows it: %w", node.Addr, err)
			}
		}
		s.Offsets("single")
		return nil
	})
	both := "replicas balance --topic events --topic single --replication-factor 2 --throttle "
	liveWant(t, s.kdir(both+"20MB/s").Exits(1).Stderr, "single-0", "refuses to throttle")
	s.each("a second replica of events", []string{"events"}, func(p kadm.PartitionDetail) bool { return len(p.ISR) == 2 })
	s.requireIdle()
	s.kdir("replicas balance --cancel").OK()
	s.kdir(both + "unlimited").OK()
	s.each("a second replica of single", []string{"single"}, func(p kadm.PartitionDetail) bool { return len(p.ISR) == 2 })
}
