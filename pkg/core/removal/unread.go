package removal

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/record"
)

// Readers tells, for each partition, which groups have committed on it.
type Readers struct {
	commits map[store.TopicPartition]map[string]record.Offset
	// Incomplete says why there may be more readers than these, or is nil.
	Incomplete error
}

// Unread is a group that has yet to read some records.
type Unread struct {
	Group  string        `json:"group"`
	Offset record.Offset `json:"offset"`  // its commit
	Count  int64         `json:"records"` // offsets, to be exact
}

// NewReaders takes each group's commit on each partition, and why there may be more.
func NewReaders(commits map[store.TopicPartition]map[string]record.Offset, incomplete error) *Readers {
	return &Readers{commits, incomplete}
}

// Losing returns the groups, by name, that lose records they have not read if
// a partition's log start rises from one offset to another.
func (r *Readers) Losing(tp store.TopicPartition, from, to record.Offset) []Unread {
	var losing []Unread
	for _, group := range slices.Sorted(maps.Keys(r.commits[tp])) {
		commit := r.commits[tp][group]
		if count := int64(to - max(from, commit)); count > 0 {
			losing = append(losing, Unread{group, commit, count})
		}
	}
	return losing
}

// Losing is Readers.Losing, and reads no commit if no record goes.
func (g *Guard) Losing(tp store.TopicPartition, from, to record.Offset) []Unread {
	if to <= from {
		return nil
	}
	return g.Readers().Losing(tp, from, to)
}

// KeepsFrom returns the first offset that must stay in a log with this start.
func (g *Guard) KeepsFrom(tp store.TopicPartition, start record.Offset) record.Offset {
	first := record.Offset(math.MaxInt64)
	if g.KeepUnread {
		for _, commit := range g.Readers().commits[tp] {
			first = min(first, max(commit, start))
		}
	}
	return first
}

// CheckRange refuses to remove the records from one offset up to another if a guard keeps any.
func (g *Guard) CheckRange(tp store.TopicPartition, from, to record.Offset) error {
	if err := g.Check(); err != nil || to <= g.KeepsFrom(tp, from) {
		return err
	}
	return fmt.Errorf(
		"--keep-unread keeps the records from offset %d on, unread by %s; to delete them anyway, pass --keep-unread=false",
		g.KeepsFrom(tp, from),
		ListUnread(g.Losing(tp, from, to)),
	)
}

// ListUnread names groups, each with the records that it has not read.
func ListUnread(unread []Unread) string {
	names := make([]string, len(unread))
	for i, u := range unread {
		names[i] = fmt.Sprintf("%s (%s)", u.Group, ui.Count(u.Count, "record"))
	}
	return strings.Join(names, ", ")
}
