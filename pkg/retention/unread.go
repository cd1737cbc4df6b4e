package retention

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kdir/pkg/groups"
	"kdir/pkg/ui"
	"kdir/pkg/units"
	"kdir/store"
	"kdir/store/record"
)

// maxCommitsToName is the most of __consumer_offsets that a run reads only to
// name groups. That topic may be what filled the disk, and the run must not wait for it.
const maxCommitsToName = 2_000_000_000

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
	a := &Audience{keep: keep, spared: map[store.TopicPartition]Spared{}}
	a.readers = sync.OnceValue(func() *groups.Readers {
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
		plan.note(fmt.Sprintf("Groups that kdir cannot see may lose unread records too: %v.", a.readers().Blind))
	}
	plan.Spared = slices.SortedFunc(maps.Values(a.spared), func(x, y Spared) int { return x.Compare(y.TopicPartition) })
}

func (a *Audience) losing(tp store.TopicPartition, from, to record.Offset) []groups.Unread {
	if a == nil || to <= from {
		return nil
	}
	return a.readers().Losing(tp, from, to)
}

func (p *Plan) printUnread(page *ui.Page) {
	lost := ui.NewTable(ui.Left("GROUP"), ui.Left("PARTITION"), ui.Right("COMMITTED"), ui.Right(page.Tense("LOST", "WOULD LOSE")+" UNREAD"))
	for _, trim := range p.Partitions {
		for _, u := range trim.Unread {
			lost.StyledRow(ui.Caution, u.Group, trim.String(), ui.Int(u.Offset), ui.Count(u.Count, "record"))
		}
	}
	page.Table(lost)
	if page.Planned && slices.ContainsFunc(p.Partitions, func(t Trim) bool { return len(t.Unread) > 0 }) {
		page.Line("--keep-unread would spare them.")
	}
	for _, s := range p.Spared {
		page.Styled(ui.Caution, "%s keeps %s (%s) past retention, unread by %s.", s.TopicPartition,
			ui.Count(s.Segments, "segment"), units.FormatSize(s.SizeBytes), listUnread(s.Groups))
	}
}

func listUnread(unread []groups.Unread) string {
	names := make([]string, len(unread))
	for i, u := range unread {
		names[i] = fmt.Sprintf("%s (%s)", u.Group, ui.Count(u.Count, "record"))
	}
	return strings.Join(names, ", ")
}
