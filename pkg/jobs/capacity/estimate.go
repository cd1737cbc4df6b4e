package capacity

import (
	"math"
	"slices"
	"sync"

	"kdir/pkg/core/view"
)

// SurveyOnce returns a function that surveys the snapshot, with no what-if, when it is first called.
func SurveyOnce(snapshot *view.Snapshot) func() (*Survey, error) {
	return sync.OnceValues(func() (*Survey, error) { return NewSurvey(snapshot, WhatIf{Cluster: DefaultCluster()}) })
}

// DaysUntilFull is +Inf for a dir whose volume never fills.
func (s *Survey) DaysUntilFull(dir *view.Dir) view.Fact[float64] {
	for _, volume := range s.Volumes {
		switch {
		case volume.Broker != dir.Broker || !slices.Contains(volume.Dirs, dir.Path):
		case volume.DaysUntilFull.Known:
			return volume.DaysUntilFull
		case volume.DailyGrowth.Known || dir.MetadataOnly:
			return view.Known(math.Inf(1))
		}
	}
	return view.Fact[float64]{}
}

// LacksIngest reports whether the topic has a time limit, but no known ingest to turn that into bytes.
func (p *TopicPlan) LacksIngest() bool { return p.policy.RetentionMs >= 0 && !p.DailyIngest.Known }
