package repository

import (
	"cmp"
	"maps"
	"slices"

	"kdir/store/record"
)

// Put adds a topic, in place of any with its name.
func (s *Snapshot) Put(t Topic) {
	at, found := slices.BinarySearchFunc(s.Topics, t.Name, func(t Topic, name string) int { return cmp.Compare(t.Name, name) })
	if found {
		s.Topics[at] = t
	} else {
		s.Topics = slices.Insert(s.Topics, at, t)
	}
}

// Clone returns a copy whose partitions and commits can be changed.
func (t *Topic) Clone() Topic {
	clone := *t
	clone.Partitions, clone.Commits = slices.Clone(t.Partitions), slices.Clone(t.Commits)
	return clone
}

// SameTopic reports whether two topics of one name are not known to differ.
func (t *Topic) SameTopic(other *Topic) bool {
	return t.ID == other.ID || t.ID.IsZero() || other.ID.IsZero()
}

// merge adds what an overlapping run has read later. What that run only carried over from the parent does not count.
// All partitions of one run have one time, so two runs that read the same partitions are never mixed.
func (s *Snapshot) merge(other, parent *Snapshot) (changed bool) {
	if s.ACLs == nil && other.ACLs != nil {
		s.ACLs, changed = other.ACLs, true
	}
	for _, theirs := range other.Topics {
		ours, before := s.Topic(theirs.Name), parent.Topic(theirs.Name)
		isNews := func(p Partition) bool {
			return before.Partition(p.Number) == nil || before.Partition(p.Number).Run != p.Run
		}
		switch {
		case !slices.ContainsFunc(theirs.Partitions, isNews):
		case ours != nil && ours.SameTopic(&theirs):
			changed = ours.merge(theirs, isNews) || changed
		case ours == nil || theirs.Time > ours.Time:
			s.Put(theirs)
			changed = true
		}
	}
	return changed
}

func (t *Topic) merge(theirs Topic, isNews func(Partition) bool) (changed bool) {
	for _, p := range theirs.Partitions {
		if own := t.Partition(p.Number); isNews(p) &&
			(own == nil || cmp.Or(cmp.Compare(p.Time, own.Time), cmp.Compare(p.Run, own.Run)) > 0) {
			t.Put(p)
			changed = true
		}
	}
	if !changed {
		return false
	}
	newer, older := *t, theirs
	if theirs.Time > t.Time {
		newer, older = older, newer
	}
	if !newer.CommitsComplete {
		newer.Commits = JoinCommits(newer.Commits, older.Commits)
	}
	newer.Partitions, newer.PartitionCount = t.Partitions, max(newer.PartitionCount, older.PartitionCount)
	*t = newer
	return true
}

// JoinCommits returns commits in order. Of two for one group and partition, it keeps the preferred.
func JoinCommits(preferred, others []Commit) []Commit {
	byGroup := func(a, b Commit) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Partition, b.Partition))
	}
	commits := slices.Concat(preferred, others)
	slices.SortStableFunc(commits, byGroup)
	return slices.CompactFunc(commits, func(a, b Commit) bool { return byGroup(a, b) == 0 })
}

// complete derives what follows from the topics.
func (s *Snapshot) complete() {
	s.Names, s.Bytes = []string{}, 0
	for _, t := range s.Topics {
		s.Names = append(s.Names, t.Name)
		for _, p := range t.Partitions {
			s.Bytes += p.Size()
		}
		for i, c := range t.Commits {
			if p := t.Partition(c.Partition); p != nil {
				t.Commits[i].Offset = min(c.Offset, p.End)
			}
		}
	}
	s.findUnproved()
}

// lastCommit is a producer's newest commit marker, and the run that copied it.
type lastCommit struct {
	time record.Timestamp
	run  string
}

func noteCommits(last map[int64]lastCommit, p Partition) {
	for _, producer := range p.Producers {
		if producer.LastCommit > last[producer.ID].time {
			last[producer.ID] = lastCommit{producer.LastCommit, p.Run}
		}
	}
}

// findUnproved adds to what the runs could not prove: a partition that one run
// read may lack its part of a transaction that a later run copied from another.
func (s *Snapshot) findUnproved() {
	anywhere, doubts := map[int64]lastCommit{}, map[int64][]string{}
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			noteCommits(anywhere, p)
		}
	}
	for _, t := range s.Topics {
		inTopic := map[int64]lastCommit{}
		for _, p := range t.Partitions {
			noteCommits(inTopic, p)
		}
		for _, p := range t.Partitions {
			doubted := map[int64]bool{}
			for producer, last := range inTopic {
				doubted[producer] = last.run != p.Run && last.time >= p.Time
			}
			for _, producer := range p.Producers {
				last := anywhere[producer.ID]
				pending := producer.Open && !producer.Committed && last.time >= producer.Written
				doubted[producer.ID] = producer.Unproved ||
					!t.Deleted && last.time > 0 && last.run != p.Run && (last.time >= p.Time || pending)
			}
			for producer, is := range doubted {
				if is {
					doubts[producer] = append(doubts[producer], partitionDir(t.Name, p.Number))
				}
			}
		}
	}
	s.Unproved = nil
	for _, producer := range slices.Sorted(maps.Keys(doubts)) {
		s.Unproved = append(s.Unproved, Unproved{producer, doubts[producer]})
	}
}
