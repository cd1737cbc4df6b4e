package capacity

import (
	"testing"
	"time"

	"kdir/pkg/config"
	"kdir/pkg/facts"
	"kdir/store"
)

const gb int64 = 1e9

// steadyNode holds 2 of the 6 replicas of a topic. Each has taken 1 GB a day for
// two days, until the broker stopped a month ago.
func steadyNode(retentionMs string, freeBytes int64) *facts.Snapshot {
	stopped := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	snapshot := &facts.Snapshot{
		Time:    stopped.AddDate(0, 1, 0),
		Brokers: facts.Known[int64](3),
		Dirs:    []facts.Dir{{Path: "data", TotalBytes: facts.Known(100 * gb), FreeBytes: facts.Known(freeBytes)}},
		Topics: []facts.Topic{{
			Name: "events", Partitions: facts.Known[int64](3), ReplicationFactor: facts.Known[int64](2),
			Configs: map[string]facts.Config{config.CleanupPolicy: {Value: "delete"}, config.RetentionMs: {Value: retentionMs}},
		}},
	}
	for partition := range int32(2) {
		snapshot.Partitions = append(snapshot.Partitions, facts.Partition{
			TopicPartition: store.TopicPartition{Topic: "events", Partition: partition}, Dir: "data",
			SizeBytes: facts.Known(2 * gb), Segments: facts.Known[int64](2), Newest: facts.Known(stopped.UnixMilli()),
			Writes: facts.Known(facts.Writes{Bytes: 2 * gb, Since: stopped.UnixMilli() - 2*dayMs}),
		})
	}
	return snapshot
}

func TestSurvey(t *testing.T) {
	const week = "604800000"
	for name, c := range map[string]struct {
		snapshot      *facts.Snapshot
		whatIf        WhatIf
		cluster, node Amount
		days          facts.Fact[float64]
	}{
		"levels off":       {steadyNode(week, 20*gb), WhatIf{}, facts.Known(42 * gb), facts.Known(14 * gb), facts.Fact[float64]{}},
		"fills first":      {steadyNode(week, 6*gb), WhatIf{}, facts.Known(42 * gb), facts.Known(14 * gb), facts.Known(3.0)},
		"kept for ever":    {steadyNode("-1", 20*gb), WhatIf{}, Amount{}, Amount{}, facts.Known(10.0)},
		"largest is never": {steadyNode("9223372036854775807", 20*gb), WhatIf{}, Amount{}, Amount{}, facts.Known(10.0)},
		"more replicas":    {steadyNode(week, 6*gb), WhatIf{ReplicationFactor: 3}, facts.Known(63 * gb), facts.Known(21 * gb), facts.Known(2.0)},
		"more partitions":  {steadyNode(week, 6*gb), WhatIf{Partitions: 6}, facts.Known(42 * gb), facts.Known(14 * gb), facts.Known(3.0)},
		"a size limit": {
			steadyNode(week, 6*gb), WhatIf{Configs: map[string]string{config.RetentionBytes: "2000000000"}},
			facts.Known(12 * gb), facts.Known(4 * gb), facts.Fact[float64]{},
		},
	} {
		survey, err := NewSurvey(c.snapshot, c.whatIf)
		if err != nil {
			t.Fatal(name, err)
		}
		if survey.Required != c.cluster || survey.Node.Required != c.node || survey.Volumes[0].DaysUntilFull != c.days {
			t.Errorf("%s: cluster %v, node %v, days %v", name, survey.Required, survey.Node.Required, survey.Volumes[0].DaysUntilFull)
		}
	}
}
