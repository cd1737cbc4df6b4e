package groups

import (
	"fmt"

	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// Readers tells, for each partition, which groups have committed on it.
type Readers struct {
	byPartition map[store.TopicPartition][]Unread
	// Blind says why there may be more readers than these, or is nil.
	Blind error
}

// Unread is a group that has yet to read some records.
type Unread struct {
	Group  string        `json:"group"`
	Offset record.Offset `json:"offset"`  // its commit
	Count  int64         `json:"records"` // offsets, to be exact
}

// NewReaders indexes the commits in facts.
func NewReaders(facts *Facts) *Readers {
	r := &Readers{byPartition: map[store.TopicPartition][]Unread{}}
	for _, g := range facts.Groups {
		if g.Protocol == coordinator.Share {
			r.Blind = fmt.Errorf("%q is a share group, whose progress kdir cannot read", g.Name)
		}
		for _, c := range g.Commits {
			if c.Offset >= 0 {
				r.byPartition[c.TopicPartition] = append(r.byPartition[c.TopicPartition], Unread{Group: g.Name, Offset: c.Offset})
			}
		}
	}
	if len(facts.Unseen) > 0 {
		r.Blind = summarize(facts.Unseen)
	}
	return r
}

// Losing returns the groups, by name, that lose records they have not read if
// a partition's log start rises from one offset to another.
func (r *Readers) Losing(tp store.TopicPartition, from, to record.Offset) []Unread {
	var losing []Unread
	for _, u := range r.byPartition[tp] {
		if u.Count = int64(to - max(from, u.Offset)); u.Count > 0 {
			losing = append(losing, u)
		}
	}
	return losing
}
