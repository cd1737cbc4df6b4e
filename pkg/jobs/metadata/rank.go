package metadata

import (
	"cmp"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/kraft"
)

// Candidate is one survivor in the ranking.
type Candidate struct {
	Source     string          `json:"source"`
	NodeID     int32           `json:"node_id"`
	End        *store.LogPoint `json:"end"` // nil without metadata
	Topics     int             `json:"topics"`
	Partitions int             `json:"partitions"` // on its disks
	Used       bool            `json:"used"`
	Reason     string          `json:"reason"`
}

// rank puts the best copy first. That is the one that Raft would elect, unless
// it comes from controllers that were formatted again: their epochs say nothing about the old history.
func rank(survivors []*Survivor) (ranking []Candidate, best *Copy) {
	fullest := knowsMostDirectories(survivors)
	usable := func(s *Survivor) bool {
		return s.Copy != nil && s.Copy.End.Offset > 0 && (fullest == nil || s.Copy.isSeed() || !s.Copy.knowsNoTopicOf(fullest))
	}
	sorted := slices.Clone(survivors)
	slices.SortStableFunc(sorted, func(a, b *Survivor) int {
		switch {
		case usable(a) && usable(b):
			return cmp.Or(b.Copy.End.Compare(a.Copy.End), cmp.Compare(a.NodeID, b.NodeID))
		case usable(a):
			return -1
		case usable(b):
			return 1
		}
		return cmp.Compare(a.NodeID, b.NodeID)
	})
	for _, s := range sorted {
		c := Candidate{Source: s.source, NodeID: s.NodeID, Partitions: s.replicaCount(), Reason: s.explainNoCopy()}
		if s.Copy != nil {
			if best == nil && usable(s) {
				best, c.Used = s.Copy, true
			}
			c.End, c.Topics, c.Reason = &s.Copy.End, len(s.Copy.state.Topics), s.Copy.explainRank(best, usable(s))
		}
		ranking = append(ranking, c)
	}
	return ranking, best
}

func (s *Survivor) explainNoCopy() string {
	switch {
	case s.ZooKeeper:
		return "ZooKeeper had its metadata"
	case slices.ContainsFunc(s.Dirs, func(d Dir) bool { return d.HoldsMetadata }), len(s.Dirs) == 0:
		return s.NoCopy
	}
	return "it has no " + logName
}

func (c *Copy) explainRank(best *Copy, usable bool) (reason string) {
	switch {
	case c.End.Offset == 0:
		reason = "it was formatted, and has no record"
	case !usable:
		reason = "it knows none of the old topics, so its controllers were formatted again"
	case c == best && c.isSeed():
		reason = "best: an earlier recovery wrote it"
	case c == best:
		reason = "best: the latest epoch, and then the highest offset"
	case c.End.Epoch < best.End.Epoch:
		reason = "it ends in an earlier epoch"
	case c.End.Offset < best.End.Offset:
		reason = ui.Count(best.End.Offset-c.End.Offset, "record") + " behind"
	default:
		reason = "the same as the best"
	}
	if c.Damage != "" {
		reason += fmt.Sprintf(" (%s)", c.Damage)
	}
	return reason
}

// knowsMostDirectories returns the copy that accounts for the most bytes on the disks, or nil if none knows a directory.
func knowsMostDirectories(survivors []*Survivor) (fullest *Copy) {
	weights := map[kraft.UUID]int64{}
	for _, s := range survivors {
		for _, d := range s.Dirs {
			for _, r := range d.Replicas {
				weights[r.TopicID] += 1 + r.Bytes
			}
		}
	}
	var most int64
	for _, s := range survivors {
		if s.Copy == nil {
			continue
		}
		var weight int64
		for _, topic := range s.Copy.state.Topics {
			weight += weights[topic.ID]
		}
		if weight > most || weight == most && fullest != nil && s.Copy.End.Compare(fullest.End) > 0 {
			fullest, most = s.Copy, weight
		}
	}
	return fullest
}
