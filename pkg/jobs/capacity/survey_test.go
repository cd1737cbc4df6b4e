package capacity

import (
	"math"
	"testing"
	"time"

	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store"
)

const gb int64 = 1e9

// steadyNode holds 2 of the 6 replicas of a topic. Each has taken 1 GB a day for
// two days, until the broker stopped a month ago.
func steadyNode(retentionMs string, freeBytes int64) *view.Snapshot {
	stopped := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	snapshot := &view.Snapshot{
		Time:    stopped.AddDate(0, 1, 0),
		Brokers: view.Known[int64](3),
		Dirs:    []view.Dir{{Path: "data", TotalBytes: view.Known(100 * gb), FreeBytes: view.Known(freeBytes)}},
		Topics: []view.TopicFacts{{
			Name: "events", Partitions: view.Known[int64](3), ReplicationFactor: view.Known[int64](2),
			Configs: map[string]view.Config{config.CleanupPolicy: {Value: "delete"}, config.RetentionMs: {Value: retentionMs}},
		}},
	}
	for partition := range int32(2) {
		snapshot.Partitions = append(snapshot.Partitions, view.Replica{
			TopicPartition: store.TopicPartition{Topic: "events", Partition: partition}, Dir: "data",
			SizeBytes: view.Known(2 * gb), Segments: view.Known[int64](2), Newest: view.Known(stopped.UnixMilli()),
			Writes: view.Known(view.Writes{Bytes: 2 * gb, Since: stopped.UnixMilli() - 2*dayMs}),
		})
	}
	return snapshot
}

func TestSurvey(t *testing.T) {
	const week = "604800000"
	for name, c := range map[string]struct {
		snapshot      *view.Snapshot
		whatIf        WhatIf
		cluster, node Amount
		days          view.Fact[float64]
	}{
		"levels off":       {steadyNode(week, 20*gb), WhatIf{}, view.Known(42 * gb), view.Known(14 * gb), view.Fact[float64]{}},
		"fills first":      {steadyNode(week, 6*gb), WhatIf{}, view.Known(42 * gb), view.Known(14 * gb), view.Known(3.0)},
		"kept forever":     {steadyNode("-1", 20*gb), WhatIf{}, Amount{}, Amount{}, view.Known(10.0)},
		"largest is never": {steadyNode("9223372036854775807", 20*gb), WhatIf{}, Amount{}, Amount{}, view.Known(10.0)},
		"more replicas":    {steadyNode(week, 6*gb), WhatIf{ReplicationFactor: 3}, view.Known(63 * gb), view.Known(21 * gb), view.Known(2.0)},
		"more partitions":  {steadyNode(week, 6*gb), WhatIf{Partitions: 6}, view.Known(42 * gb), view.Known(14 * gb), view.Known(3.0)},
		"a size limit": {
			steadyNode(week, 6*gb), WhatIf{Configs: map[string]string{config.RetentionBytes: "2000000000"}},
			view.Known(12 * gb), view.Known(4 * gb), view.Fact[float64]{},
		},
	} {
		survey, err := NewSurvey(c.snapshot, c.whatIf)
		if err != nil {
			t.Fatal(name, err)
		}
		if survey.Required != c.cluster || survey.Node.Required != c.node || survey.Volumes[0].DaysUntilFull != c.days {
			t.Errorf("%s: cluster %v, node %v, days %v", name, survey.Required, survey.Node.Required,
				survey.Volumes[0].DaysUntilFull)
		}
	}
}

func TestBlockedRetentionBoundsNothing(t *testing.T) {
	stampAhead := func(days int) func(*view.Snapshot) {
		return func(s *view.Snapshot) { s.Partitions[0].Largest = view.Known(s.Time.AddDate(0, 0, days).UnixMilli()) }
	}
	for name, c := range map[string]struct {
		block          func(*view.Snapshot)
		by             Blocker
		bounded, never bool
		days           view.Fact[float64]
	}{
		// The other replica levels off after it has gained some 6 GB.
		"a stamp far ahead":   {stampAhead(10_000), FutureTimestamp, false, false, view.Known(13.0)},
		"a stamp that passes": {stampAhead(2), FutureTimestamp, false, true, view.Fact[float64]{}},
		"a size limit still holds": {func(s *view.Snapshot) {
			stampAhead(10_000)(s)
			s.Topics[0].Configs[config.RetentionBytes] = view.Config{Value: "3000000000"}
		}, FutureTimestamp, true, true, view.Fact[float64]{}},
		"uploads are behind": {func(s *view.Snapshot) { s.Partitions[0].Tier = &view.Tier{LagBytes: view.Known(30 * gb)} }, UploadBehind, false, false, view.Known(13.0)},
		"uploads keep up":    {func(s *view.Snapshot) { s.Partitions[0].Tier = &view.Tier{LagBytes: view.Known(gb)} }, "", true, true, view.Fact[float64]{}},
		"no ingest beside a topic that has one": {func(s *view.Snapshot) {
			stampAhead(10_000)(s)
			s.Partitions[0].Writes, s.Partitions[1].Topic = view.Fact[view.Writes]{}, "other"
			s.Topics = append(s.Topics, view.TopicFacts{Name: "other", Configs: s.Topics[0].Configs})
		}, FutureTimestamp, false, false, view.Fact[float64]{}},
	} {
		snapshot := steadyNode("604800000", 20*gb)
		c.block(snapshot)
		survey, err := NewSurvey(snapshot, WhatIf{})
		if err != nil {
			t.Fatal(name, err)
		}
		topic, volume := survey.Topics[0], survey.Volumes[0]
		volume.DaysUntilFull.Value = math.Floor(volume.DaysUntilFull.Value)
		if never := volume.DailyGrowth.Known &&
			!volume.DaysUntilFull.Known; topic.Blocked != c.by || topic.Required.Known != c.bounded || never != c.never ||
			volume.DaysUntilFull != c.days {
			t.Errorf("%s: blocked by %q, required %v, never full %t, days %v", name, topic.Blocked, topic.Required, never,
				volume.DaysUntilFull)
		}
	}
}
