package capacity

import (
	"cmp"
	"math/big"
	"slices"
	"sync"

	"kdir/pkg/core/view"
)

// Estimator returns a function that looks up one figure of a snapshot's survey, by
// the name that assert gives it. A known value of nil has no limit.
func Estimator(snapshot *view.Snapshot) func(name string, topic *view.TopicFacts, dir *view.Dir) view.Fact[*big.Rat] {
	survey := sync.OnceValues(func() (*Survey, error) { return NewSurvey(snapshot, WhatIf{Cluster: DefaultCluster()}) })
	return func(name string, topic *view.TopicFacts, dir *view.Dir) view.Fact[*big.Rat] {
		s, err := survey()
		if err != nil {
			return view.Unknown[*big.Rat](err)
		}
		switch node := cmp.Or(s.Node, &NodeNeed{}); name {
		case "days_until_full":
			return s.daysUntilFull(dir)
		case "daily_ingest":
			return exactly(s.Topic(topic.Name).DailyIngest)
		case "open_files":
			return exactly(node.OpenFiles)
		case "memory_maps":
			return exactly(node.MemoryMaps)
		}
		need, unmeasured := s.Need, false
		if topic != nil {
			plan := s.Topic(topic.Name)
			// With an ingest, every bound but the one by size would exist.
			need, unmeasured = plan.Need, plan.policy.RetentionMs >= 0 && !plan.DailyIngest.Known && name != "size_bound"
		}
		amount := map[string]Amount{"size_bound": need.SizeBound, "time_bound": need.TimeBound, "required": need.Required, "peak": need.Peak}[name]
		if amount.Known || unmeasured {
			return exactly(amount)
		}
		return view.Known[*big.Rat](nil)
	}
}

func exactly(amount Amount) view.Fact[*big.Rat] {
	return view.Fact[*big.Rat]{Value: big.NewRat(amount.Value, 1), Known: amount.Known}
}

func (s *Survey) daysUntilFull(dir *view.Dir) view.Fact[*big.Rat] {
	for _, volume := range s.Volumes {
		switch {
		case volume.Broker != dir.Broker || !slices.Contains(volume.Dirs, dir.Path):
		case volume.DaysUntilFull.Known:
			return view.Known(new(big.Rat).SetFloat64(volume.DaysUntilFull.Value))
		case volume.DailyGrowth.Known || dir.MetadataOnly:
			return view.Known[*big.Rat](nil)
		}
	}
	return view.Fact[*big.Rat]{}
}
