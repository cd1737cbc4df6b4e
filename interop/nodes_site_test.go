//go:build interop

package interop

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
)

// The older records expire only by kdir's --now, so no broker can do kdir's work for it.
const (
	siteRetention = 48 * time.Hour
	siteOldest    = 36 * time.Hour
	siteLead      = 30 * time.Hour
	siteGroup     = "readers"
	doomedGroup   = "leavers"
)

// site is a cluster with a topic for each command, and what it must serve.
// That is known from the producer and from file names, never from kdir.
type site struct {
	*kafka.Cluster
	t            *testing.T
	kind         nodeKind
	broker       *kafka.Node
	now          time.Time // kdir's
	tieredTopics []string
	remote       []string // the segments in remote storage
	want         served
}

// served is what clients see. Records are all in partition 0.
type served struct {
	records    map[string][]kafka.Record
	partitions map[string]int
	maxBytes   map[string]string // max.message.bytes, where it has been set
	committed  int64
	groups     []string
}

// siteTopics are replicated and tiered where the cluster can, unless they say otherwise.
var siteTopics = []struct {
	name        string
	local, lone bool
	config      string
}{
	{name: "forever", config: "retention.ms=-1"},
	{name: "inherits"},
	{name: "elsewhere"}, // in the last log dir; the others are in the first
	{name: "expired", local: true, config: fmt.Sprint("retention.ms=", siteRetention.Milliseconds())},
	{name: "expired-too", config: fmt.Sprint("retention.ms=", siteRetention.Milliseconds())},
	{name: "compacted", local: true, config: "cleanup.policy=compact"},
	{name: "trimmed"},
	{name: "trimmed-lone", local: true, lone: true},
	{name: "appended"},
	{name: "appended-lone", local: true, lone: true},
	{name: "moved"},
	{name: "drained"},
	{name: "doomed"},
	{name: "doomed-local", local: true},
	{name: "erased"},
}

func newSite(t *testing.T, kind nodeKind) *site {
	s := &site{Cluster: kind.start(t), t: t, kind: kind, now: time.Now().Add(siteLead)}
	s.broker = s.Nodes[0]
	s.want = served{map[string][]kafka.Record{}, map[string]int{}, map[string]string{}, 5, []string{doomedGroup, siteGroup}}
	s.placeIn(s.broker.LogDir(), "__consumer_offsets", 0, 1, 2)
	s.createTopics()
	for i, topic := range siteTopics {
		s.want.partitions[topic.name] = 1
		s.want.records[topic.name] = s.Produce(kafka.Workload{
			Topic:    topic.name,
			Seed:     uint64(i),
			Batches:  20,
			Keys:     15,
			Producer: kafka.Idempotent,
			From:     time.Now().Add(-siteOldest),
		})
	}
	commitGroupOffsets(t, &s.Clients, siteGroup, "forever", s.want.committed)
	commitGroupOffsets(t, &s.Clients, doomedGroup, "forever", 1)
	if kind.settle != nil {
		kind.settle(s)
	}
	s.awaitLeadership()
	return s
}

func (s *site) createTopics() {
	s.awaitBrokers()
	for _, topic := range siteTopics {
		dir, replicas := s.broker.LogDir(), []int32{1, 2, 3}[:len(s.Nodes)]
		if topic.name == "elsewhere" {
			dir = s.lastDir()
		}
		s.placeIn(dir, topic.name, 0)
		if topic.lone {
			replicas = replicas[:1]
		}
		configs := append(strings.Fields(topic.config), s.broker.Version.SegmentBytes(4096))
		if s.kind.tiered && !topic.local {
			configs = append(configs, "remote.storage.enable=true", "local.retention.bytes=1", "file.delete.delay.ms=0")
			s.tieredTopics = append(s.tieredTopics, topic.name)
		}
		s.CreateTopicOn(topic.name, [][]int32{replicas}, configs...)
	}
}

func (s *site) awaitBrokers() {
	kafka.Eventually(s.t, "every broker", func() error {
		brokers, err := s.Admin().ListBrokers(s.Context())
		if err == nil && len(brokers) != len(s.Nodes) {
			err = fmt.Errorf("%d are known", len(brokers))
		}
		return err
	})
}

// placeIn picks the dir of partitions that do not exist yet. The broker answers
// that it has no such replica, and remembers the wish.
func (s *site) placeIn(dir, topic string, partitions ...int32) {
	request := kmsg.NewPtrAlterReplicaLogDirsRequest()
	request.Dirs = []kmsg.AlterReplicaLogDirsRequestDir{{
		Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: topic, Partitions: partitions}},
	}}
	client := s.broker.Client()
	defer client.Close()
	_, err := request.RequestWith(s.Context(), client.SeedBrokers()[0])
	must(s.t, err)
}

func (s *site) lastDir() string { return s.broker.LogDirs()[len(s.broker.LogDirs())-1] }

// segments lists the base offsets of a topic's segments on the broker.
func (s *site) segments(topic string) (bases []int64) {
	for _, dir := range s.broker.LogDirs() {
		files, err := filepath.Glob(filepath.Join(dir, topic+"-0", "*.log"))
		must(s.t, err)
		for _, file := range files {
			base, err := strconv.ParseInt(strings.TrimSuffix(filepath.Base(file), ".log"), 10, 64)
			must(s.t, err)
			bases = append(bases, base)
		}
	}
	return bases
}

// awaitLeadership waits until the broker has caught up and leads, so that it is
// its copy that consumers get.
func (s *site) awaitLeadership() {
	kafka.Eventually(s.t, "broker 1 to lead", func() error {
		topics, err := s.broker.Admin().ListTopics(s.Context())
		if err != nil || len(topics) == 0 {
			return errors.Join(err, errors.New("no topics"))
		}
		behind := kadm.TopicsSet{}
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if p.Leader != 1 || len(p.ISR) < len(p.Replicas) {
				behind.Add(p.Topic, p.Partition)
			}
		})
		if len(behind) == 0 {
			return nil
		}
		if len(s.Nodes) > 1 {
			_, err = s.Admin().ElectLeaders(s.Context(), kadm.ElectPreferredReplica, behind)
		}
		return errors.Join(err, fmt.Errorf("not yet: %v", behind.Topics()))
	})
}

// verifyServed starts what has stopped, and compares all that the cluster serves with what it should.
func (s *site) verifyServed() {
	t := s.t
	s.Start(lazyCleaner)
	s.awaitBrokers()
	s.awaitLeadership()
	topics := slices.Sorted(maps.Keys(s.want.partitions))
	kafka.Eventually(t, "the topics", func() error { // under ZooKeeper a broker serves before it has heard of any
		if got := slices.DeleteFunc(s.Topics(),
			func(topic string) bool { return strings.HasPrefix(topic, "__") }); !slices.Equal(got, topics) {
			return fmt.Errorf("they are %v, want %v", got, topics)
		}
		return nil
	})
	for _, topic := range topics {
		if got := len(s.Offsets(topic)); got != s.want.partitions[topic] {
			t.Errorf("%s has %d partitions, want %d", topic, got, s.want.partitions[topic])
		}
		if diff := kafka.Diff(s.want.records[topic], s.Consume(kafka.Uncommitted, topic)); diff != "" {
			t.Errorf("%s: %s", topic, diff)
		}
	}
	for topic, want := range s.want.maxBytes {
		if got := s.Configs(topic)["max.message.bytes"]; got != want {
			t.Errorf("%s has max.message.bytes=%s, want %s", topic, got, want)
		}
	}
	if got := fetchGroupOffsets(t, &s.Clients, siteGroup)[siteGroup+" forever-0"]; got != s.want.committed {
		t.Errorf("the group is at %d, want %d", got, s.want.committed)
	}
	if kept := len(fetchGroupOffsets(t, &s.Clients, doomedGroup)) > 0; kept != slices.Contains(s.want.groups, doomedGroup) {
		t.Errorf("%s has commits: %t; the groups should be %v", doomedGroup, kept, s.want.groups)
	}
	s.CheckWritable(topics...)
	for topic := range s.want.maxBytes {
		s.SetConfigs(topic, "max.message.bytes=3000000")
	}
	s.SetConfigs("inherits", "max.message.bytes=3000000")
	if s.kind.tiered {
		s.verifyRemoteStorage()
	}
	s.broker.CheckLog()
	if s.kind.onController != nil {
		// Broker 1 may report the dir of a moved partition before it has registered.
		s.Controller.CheckLog(`apiKey=ASSIGN_REPLICAS_TO_DIRS(?s:.*)StaleBrokerEpochException`)
	}
}

// verifyRemoteStorage waits for new uploads, by which time the tasks that delete have run too.
func (s *site) verifyRemoteStorage() {
	for _, topic := range s.tieredTopics {
		if s.want.partitions[topic] == 0 {
			continue
		}
		s.Produce(kafka.Workload{Topic: topic, Batches: 30})
		bases := s.segments(topic)
		lastClosed := fmt.Sprintf("/%020d-", bases[len(bases)-2])
		kafka.Eventually(s.t, "an upload of "+topic, func() error {
			if !slices.ContainsFunc(s.broker.RemoteSegments(), func(file string) bool {
				return strings.Contains(file, "/"+topic+"-0-") && strings.Contains(file, lastClosed)
			}) {
				return errors.New("the last closed segment is only local")
			}
			return nil
		})
	}
	for _, file := range s.remote {
		if _, err := os.Stat(file); err != nil {
			s.t.Errorf("a remote segment has gone: %v", err)
		}
	}
}
