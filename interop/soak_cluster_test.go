//go:build interop && full

package interop

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
)

const clusterSoakRounds = 2

// TestSoakOnACluster mixes balancing, restores, the loss of the controller and work on a
// killed broker, on three JBOD brokers. After every step, the cluster must serve
// exactly the records that were sent and not deleted. SOAK_SEED picks another walk.
func TestSoakOnACluster(t *testing.T) {
	t.Parallel()
	seed, _ := strconv.ParseUint(os.Getenv("SOAK_SEED"), 10, 64)
	s := &clusterSoak{
		Cluster: kafka.FormatSplit(t, kafka.V4, kafka.Static, 1, 3, []string{recoverySession}, twoDirs),
		t:       t, random: rand.New(rand.NewPCG(seed, 21)), sent: map[string][]kafka.Record{},
	}
	s.Start()
	awaitAllBrokers(t, s.Cluster)
	s.CreateReplicatedTopic("orders", 2, 3, kafka.V4.SegmentBytes(20_000))
	s.CreateReplicatedTopic("wide", 9, 2, kafka.V4.SegmentBytes(20_000))
	s.CreateReplicatedTopic("keyed", 2, 3, kafka.V4.SegmentBytes(20_000), "cleanup.policy=compact")
	steps := []func(){s.balance, s.restore, s.loseController, s.workOnAKilledBroker, s.deleteRecords}
	for range clusterSoakRounds {
		for _, i := range s.random.Perm(len(steps)) {
			s.step++
			s.produce()
			steps[i]()
			awaitInSync(t, s.Nodes...)
			s.check()
		}
	}
	checkNoStrays(t, s.Nodes...)
	s.Stop()
	for _, node := range s.Nodes {
		node.Kdir("segments", "verify", "--deep").OK()
	}
}

type clusterSoak struct {
	*kafka.Cluster
	t      *testing.T
	random *rand.Rand
	step   int
	sent   map[string][]kafka.Record // by topic, in the order of partitions and offsets
}

func (s *clusterSoak) anyBroker() *kafka.Node { return s.Nodes[s.random.IntN(len(s.Nodes))] }

func (s *clusterSoak) live(line string) {
	s.t.Logf("step %d: %s", s.step, line)
	kafka.Kdir(s.t, append(strings.Fields(line), "--bootstrap-server", s.Addr)...).OK()
}

func (s *clusterSoak) produce() {
	for _, topic := range []string{"orders", "wide", "keyed"} {
		workload := kafka.Workload{
			Topic:    topic,
			Seed:     s.random.Uint64(),
			Batches:  40,
			Keys:     50,
			Codecs:   kafka.AllCodecs(),
			Producer: kafka.Idempotent,
		}
		s.sent[topic] = append(s.sent[topic], s.Produce(workload)...)
		slices.SortStableFunc(s.sent[topic], func(a, b kafka.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	}
}

func (s *clusterSoak) balance() {
	s.live("replicas balance --yes --topic wide --drain " + s.anyBroker().Property("node.id"))
	s.live("replicas balance --yes")
	s.live("log-dirs balance --yes --broker " + s.anyBroker().Property("node.id"))
}

func (s *clusterSoak) deleteRecords() {
	first := s.sent["orders"][0]
	before := first.Offset + 1 + s.random.Int64N(20)
	s.live(fmt.Sprintf("records delete --yes --topic orders --partition %d --before-offset %d", first.Partition, before))
	s.sent["orders"] = slices.DeleteFunc(s.sent["orders"],
		func(r kafka.Record) bool { return r.Partition == first.Partition && r.Offset < before })
}

// restore makes a copy of "orders" from the backup of a running broker.
func (s *clusterSoak) restore() {
	backup, name, source := filepath.Join(s.t.TempDir(), "backup"), fmt.Sprint("copy-", s.step), s.anyBroker()
	s.t.Logf("step %d: restore %s", s.step, name)
	commitGroupOffsets(s.t, &s.Clients, "readers", "orders", s.sent["orders"][0].Offset)
	source.Kdir("topics", "backup", "--topic", "orders", "--to", backup, "--bootstrap-server", s.Addr).OK()
	restoreIntoCluster(s.t, s.Cluster, name, "--from", backup, "--as", name)
	for _, r := range s.sent["orders"] {
		r.Topic = name
		s.sent[name] = append(s.sent[name], r)
	}
}

func (s *clusterSoak) loseController() {
	s.t.Logf("step %d: lose the controller", s.step)
	s.Stop() // brokers that are all killed forget a recent deletion of records, with or without kdir
	controller := s.NewController(200+s.step, recoverySession)
	s.UseControllers(kafka.Static, controller)
	recoverOn(controller, fromNodes(s.Nodes...)...)
	s.Start()
}

func (s *clusterSoak) workOnAKilledBroker() {
	node := s.anyBroker()
	s.t.Logf("step %d: kill broker %s", s.step, node.Property("node.id"))
	node.Kill()
	for _, line := range []string{
		"segments repair", "log-dirs repair --recover", "compact run --topic keyed --force --roll", "retention run",
		"log-dirs move --topic orders --to " + node.LogDirs()[s.random.IntN(2)], "log-dirs balance",
	} {
		node.Kdir(append(strings.Fields(line), "--yes")...).OK()
	}
	s.Start()
}

func (s *clusterSoak) check() {
	for _, topic := range slices.Sorted(maps.Keys(s.sent)) {
		want, got := s.sent[topic], s.Consume(kafka.Committed, topic)
		if topic == "keyed" {
			want, got = latestOfEachKey(want), latestOfEachKey(got)
		}
		if diff := kafka.Diff(want, got); diff != "" {
			s.t.Fatalf("step %d: %s: %s", s.step, topic, diff)
		}
	}
}

func latestOfEachKey(records []kafka.Record) []kafka.Record {
	latest := map[string]int64{}
	key := func(r kafka.Record) string { return fmt.Sprintf("%d %s", r.Partition, r.Key) }
	for _, r := range records {
		latest[key(r)] = r.Offset
	}
	return slices.DeleteFunc(slices.Clone(records), func(r kafka.Record) bool { return latest[key(r)] != r.Offset })
}
