package retention

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"kdir/pkg/groups"
	"kdir/pkg/units"
	"kdir/store"
	"kdir/store/record"
)

// maxCommitsToName is the most of __consumer_offsets that a run reads only to
// name groups. That topic may be what filled the disk, and the run must not wait for it.
const maxCommitsToName = 2_000_000_000

const unseenGroups = "Groups that kdir cannot see may lose unread records too: %v."

// Audience is the consumer groups that read a node's partitions. A nil Audience is none.
type Audience struct {
	readers func() *groups.Readers
	keep    bool

	mutex  sync.Mutex
	spared map[store.TopicPartition]Spared
}

// Spared is what --keep-unread keeps of one partition.
type Spared struct {
	store.TopicPartition
	Segments  int             `json:"segments"`
	SizeBytes int64           `json:"size_bytes"`
	Groups    []groups.Unread `json:"groups"`
}

// NewAudience calls read once it needs the commits. With keep, it spares what
// any group has not read, and fails at once unless it can see them all.
func NewAudience(ctx context.Context, node *store.Node, keep bool, read func(context.Context, *groups.Source) (*groups.Facts, error)) (*Audience, error) {
	return newAudience(keep, func() *groups.Readers {
		source := groups.Find(store.Cluster{node}, nil)
		if size := source.Size(); size > maxCommitsToName && !keep {
			return &groups.Readers{Blind: fmt.Errorf("%s holds %s, which only --keep-unread reads", store.OffsetsTopic, units.FormatSize(size))}
		}
		facts, err := read(ctx, source)
		if err != nil {
			return &groups.Readers{Blind: err}
		}
		source.Locate(facts, nil)
		return groups.NewReaders(facts)
	})
}

// NewLiveAudience is NewAudience with the groups that ask gets from a running cluster.
func NewLiveAudience(keep bool, ask func() (*groups.Facts, error)) (*Audience, error) {
	return newAudience(keep, func() *groups.Readers {
		facts, err := ask()
		if err != nil {
			return &groups.Readers{Blind: err}
		}
		return groups.NewReaders(facts)
	})
}

func newAudience(keep bool, readers func() *groups.Readers) (*Audience, error) {
	a := &Audience{readers: sync.OnceValue(readers), keep: keep, spared: map[store.TopicPartition]Spared{}}
	if keep && a.readers().Blind != nil {
		return nil, fmt.Errorf("--keep-unread cannot see every group, so nothing was deleted: %w", a.readers().Blind)
	}
	return a, nil
}

// spare takes back from a cut the first segment that a group has not read through, and all after it.
func (a *Audience) spare(c *cut) {
	if a == nil || !a.keep {
		return
	}
	losing := func(s Segment) []groups.Unread {
		return a.readers().Losing(c.log.TopicPartition, c.start, s.LastOffset+1)
	}
	first := slices.IndexFunc(c.gone, func(s Segment) bool { return len(losing(s)) > 0 })
	if first < 0 {
		return
	}
	kept := c.gone[first:]
	c.gone = c.gone[:first]
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.spared[c.log.TopicPartition] = Spared{c.log.TopicPartition, len(kept), sizeOf(kept), losing(kept[len(kept)-1])}
}

// holds reports whether --keep-unread forbids raising a log's start to an offset.
func (a *Audience) holds(c *cut, newStart record.Offset) bool {
	return a != nil && a.keep && len(a.losing(c.log.TopicPartition, c.start, newStart)) > 0
}

// annotate tells a finished plan who loses what, and what was spared.
func (a *Audience) annotate(plan *Plan) {
	if a == nil {
		return
	}
	for i := range plan.Partitions {
		trim := &plan.Partitions[i]
		trim.Unread = a.losing(trim.TopicPartition, trim.OldStart, trim.NewStart)
	}
	if plan.SegmentCount > 0 && a.readers().Blind != nil {
		plan.note(fmt.Sprintf(unseenGroups, a.readers().Blind))
	}
	plan.Spared = slices.SortedFunc(maps.Values(a.spared), func(x, y Spared) int { return x.Compare(y.TopicPartition) })
}

func (a *Audience) losing(tp store.TopicPartition, from, to record.Offset) []groups.Unread {
	if a == nil || to <= from {
		return nil
	}
	return a.readers().Losing(tp, from, to)
}
