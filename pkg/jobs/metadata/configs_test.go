package metadata

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/storetest"
)

func TestARebuildGivesInternalTopicsKafkasConfigs(t *testing.T) {
	topics := []string{store.OffsetsTopic, store.TransactionsTopic, store.ShareStateTopic, "__other"}
	plan := func(settings map[string]string, brokers int32) *Plan {
		var survivors []*Survivor
		for id := range brokers {
			s := broker(id)
			for _, topic := range topics {
				s.Dirs[0].Replicas = append(s.Dirs[0].Replicas,
					copyOf(1, 9).but(func(r *Replica) { r.Topic, r.TopicID = topic, derivedID("test", topic) }))
			}
			s.Settings, survivors = settings, append(survivors, s)
		}
		return storetest.OK(
			planFrom(t, Options{Partitions: map[string]int32{topics[0]: 1, topics[1]: 1, topics[2]: 1}}, survivors...),
		)
	}
	p := plan(map[string]string{"transaction.state.log.min.isr": "3", "offsets.topic.segment.bytes": "2000000"}, 3)
	want := map[string]map[string]string{
		topics[0]: {"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": "2000000"},
		topics[1]: {
			"cleanup.policy":                 "compact",
			"compression.type":               "uncompressed",
			"segment.bytes":                  "104857600",
			"min.insync.replicas":            "3",
			"unclean.leader.election.enable": "false",
		},
		topics[2]: {
			"cleanup.policy":      "delete",
			"compression.type":    "producer",
			"segment.bytes":       "104857600",
			"min.insync.replicas": "2",
			"retention.ms":        "-1",
			"retention.bytes":     "-1",
		},
		topics[3]: keepEverything(),
	}
	if diff := cmp.Diff(want, p.state.TopicConfigs); diff != "" || !cmp.Equal(p.WithoutConfigs, topics[3:]) {
		t.Errorf("without configs: %v\n%s", p.WithoutConfigs, diff)
	}
	if p = plan(nil, 1); p.state.TopicConfigs[topics[1]]["min.insync.replicas"] != "1" || len(p.Warnings()) != 2 {
		t.Errorf("with one replica: %v, and the warnings %q", p.state.TopicConfigs[topics[1]], p.Warnings())
	}
}

// damagedHistory appends a batch for each list of records, and flips a byte in the first of them, at a position within it.
func damagedHistory(t *testing.T, position int64, batches func(*store.Metadata) [][]kraft.Encodable) (dataDir string) {
	dir := storetest.Build(
		t,
		storetest.Node{
			Topics: []storetest.Topic{{Name: "orders", Configs: map[string]string{"retention.ms": "1000"}}, {Name: "gone"}},
		},
	)
	path := filepath.Join(dir, "data", logName, "00000000000000000000.log")
	start := storetest.OK(os.Stat(path)).Size()
	for _, batch := range batches(storetest.OK(storetest.OK(store.Open(storetest.Options(dir))).Metadata())) {
		w := storetest.OK(store.Lock(storetest.Options(dir)))
		storetest.Must(t, errors.Join(w.AppendMetadata(now, batch), w.Close()))
	}
	data := storetest.OK(os.ReadFile(path))
	data[start+position] ^= 0x55
	storetest.Must(t, os.WriteFile(path, data, 0o644))
	return filepath.Join(dir, "data")
}

func topicConfig(topic, key, value string) kraft.Encodable {
	return &kraft.ConfigRecord{Resource: kraft.ResourceTopic, Name: topic, Key: key, Value: &value}
}

func TestWhatIsLegibleAfterDamageIsKept(t *testing.T) {
	const inLength, inRecords = 9, 70
	for position, wantGaps := range map[int64]int{inLength: 0, inRecords: 1} {
		data := damagedHistory(t, position, func(m *store.Metadata) [][]kraft.Encodable {
			return [][]kraft.Encodable{
				{topicConfig("orders", "max.message.bytes", "5000")},
				{topicConfig("orders", "retention.ms", "-1")},
				{&kraft.RemoveTopicRecord{ID: m.Topics["gone"].ID}},
			}
		})
		// Through a backup, which must keep those records too.
		p := storetest.OK(planFrom(t, Options{}, storetest.OK(Open(t.Context(), data, store.Options{}, now))))
		configs, risks := p.state.TopicConfigs["orders"], strings.Join(p.Loss().Risks, "\n")
		if configs["retention.ms"] != "-1" || p.state.Topics["gone"] != nil || len(p.Warnings()) != 1 {
			t.Errorf("position %d: orders has %v, the topics are %v, the warnings %q", position, configs, p.state.Topics,
				p.Warnings())
		}
		if _, kept := configs["max.message.bytes"]; len(p.Unreadable) != wantGaps || kept != (wantGaps == 0) ||
			strings.Contains(risks, "legible copy") == kept {
			t.Errorf("position %d: orders has %v, with the gaps %v and the risks %s", position, configs, p.Unreadable, risks)
		}
	}
}

func TestALegibleRetentionNeedsALegiblePolicy(t *testing.T) {
	for policy, wantRetention := range map[string]string{"": "-1", "delete": "5000"} {
		data := damagedHistory(t, 70, func(*store.Metadata) [][]kraft.Encodable {
			later := []kraft.Encodable{topicConfig("new", "retention.ms", "5000"), topicConfig("new", "min.insync.replicas", "2")}
			if policy != "" {
				later = append(later, topicConfig("new", "cleanup.policy", policy))
			}
			return [][]kraft.Encodable{{&kraft.TopicRecord{Name: "new", ID: nextID}}, later}
		})
		s := storetest.OK(Open(t.Context(), data, store.Options{}, now))
		s.Dirs[0].Replicas = append(s.Dirs[0].Replicas, copyOf(0, 9).but(func(r *Replica) { r.Topic, r.TopicID = "new", nextID }))
		p := storetest.OK(planFrom(t, Options{}, s))
		if configs := p.state.TopicConfigs["new"]; configs["retention.ms"] != wantRetention ||
			configs["min.insync.replicas"] != "2" ||
			!cmp.Equal(p.WithoutConfigs, []string{"new"}) {
			t.Errorf("with the policy %q: %v, and without configs: %v", policy, configs, p.WithoutConfigs)
		}
	}
}

func TestASoundCopyClosesTheGapOfADamagedOne(t *testing.T) {
	data := damagedHistory(t, 70, func(*store.Metadata) [][]kraft.Encodable {
		return [][]kraft.Encodable{
			{topicConfig("orders", "max.message.bytes", "5000")},
			{topicConfig("orders", "retention.ms", "-1")},
		}
	})
	damaged := storetest.OK(Open(t.Context(), data, store.Options{}, now))
	behind := storetest.OK(Open(t.Context(), data, store.Options{}, now))
	behind.NodeID, behind.Dirs, behind.Tail, behind.Copy.Damage = 2, nil, nil, ""
	behind.Copy.End.Offset++
	storetest.Must(t, behind.Copy.state.ApplyRecord(topicConfig("orders", "max.message.bytes", "5000")))
	p := storetest.OK(planFrom(t, Options{}, damaged, behind))
	if want := map[string]string{
		"max.message.bytes": "5000",
		"retention.ms":      "-1",
	}; !cmp.Equal(p.state.TopicConfigs["orders"], want) ||
		len(p.Unreadable) > 0 {
		t.Errorf("orders has %v, with the gaps %v", p.state.TopicConfigs["orders"], p.Unreadable)
	}
}
