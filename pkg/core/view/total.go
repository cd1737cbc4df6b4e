package view

import (
	"iter"
	"slices"
	"sort"
)

// Total sums the facts of several replicas.
type Total struct {
	Partitions int64       `json:"partitions"`
	SizeBytes  Fact[int64] `json:"size_bytes"`
	DiskBytes  Fact[int64] `json:"disk_bytes"`
	Segments   Fact[int64] `json:"segments"`
	// Offsets lie between log start and log end. That is the number of records,
	// except for transaction markers and what compaction has removed.
	Offsets Fact[int64] `json:"offsets"`
	Oldest  Fact[int64] `json:"oldest_timestamp"`
	Newest  Fact[int64] `json:"newest_timestamp"`
}

// Sum totals replicas, which must be in a Snapshot's order. Bytes and segments
// count for every replica, partitions and offsets once.
func Sum(replicas []Replica) Total {
	zero := Known[int64](0)
	total := Total{SizeBytes: zero, DiskBytes: zero, Segments: zero, Offsets: zero}
	for i := range replicas {
		p := &replicas[i]
		total.SizeBytes = Add(total.SizeBytes, p.SizeBytes)
		total.DiskBytes = Add(total.DiskBytes, p.DiskBytes)
		total.Segments = Add(total.Segments, p.Segments)
		if p.Oldest.Known && (!total.Oldest.Known || p.Oldest.Value < total.Oldest.Value) {
			total.Oldest = p.Oldest
		}
		if p.Newest.Known && (!total.Newest.Known || p.Newest.Value > total.Newest.Value) {
			total.Newest = p.Newest
		}
	}
	for p := range OnePerPartition(replicas) {
		total.Partitions++
		total.Offsets = Add(total.Offsets,
			Add(p.EndOffset, Fact[int64]{-p.StartOffset.Value, p.StartOffset.Known, p.StartOffset.Reason}))
	}
	return total
}

// OnePerPartition picks the first replica of each partition whose offsets are known, if any's are.
func OnePerPartition(replicas []Replica) iter.Seq[*Replica] {
	return func(yield func(*Replica) bool) {
		for i := 0; i < len(replicas); {
			picked := &replicas[i]
			for ; i < len(replicas) && replicas[i].TopicPartition == picked.TopicPartition; i++ {
				if !picked.EndOffset.Known {
					picked = &replicas[i]
				}
			}
			if !yield(picked) {
				return
			}
		}
	}
}

// ByTopic splits the snapshot's replicas into one run for each topic.
func (s *Snapshot) ByTopic() [][]Replica {
	var runs [][]Replica
	start := 0
	for i := range s.Partitions {
		if i+1 == len(s.Partitions) || s.Partitions[i+1].Topic != s.Partitions[i].Topic {
			runs, start = append(runs, s.Partitions[start:i+1]), i+1
		}
	}
	return runs
}

// Of returns the replicas of one topic.
func (s *Snapshot) Of(topic string) []Replica {
	from := sort.Search(len(s.Partitions), func(i int) bool { return s.Partitions[i].Topic >= topic })
	to := sort.Search(len(s.Partitions), func(i int) bool { return s.Partitions[i].Topic > topic })
	return s.Partitions[from:to]
}

// In returns the replicas in one dir.
func (s *Snapshot) In(dir *Dir) []Replica {
	isIn := func(p *Replica) bool { return p.Dir == dir.Path && p.Broker == dir.Broker }
	count := 0
	for i := range s.Partitions {
		if isIn(&s.Partitions[i]) {
			count++
		}
	}
	if count == len(s.Partitions) {
		return s.Partitions
	}
	replicas := slices.Grow([]Replica(nil), count)
	for i := range s.Partitions {
		if p := &s.Partitions[i]; isIn(p) {
			replicas = append(replicas, *p)
		}
	}
	return replicas
}
