package produce

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/partitioner"
)

// placer gives each record its partition, and refuses one that would be parted from the other records of its key.
type placer struct {
	*topic
	in          *Input
	partitioner partitioner.Name
	home        func(key []byte) (int32, bool)
	turn        int32 // the partition of the last record without a key

	// recent and stored are the topic's own keys. Each is read when it is first needed.
	recent, stored func() *keyLayout
	// copied are the keys of the lines that keep their partition from another topic.
	copied *keyLayout
	// misplaced counts the other lines that name a partition which is not their key's.
	misplaced int64
	// keyed and tombstones are set once the partitioner has placed such a record.
	keyed, tombstones bool
}

func newPlacer(ctx context.Context, t *topic, in *Input) *placer {
	return &placer{
		topic: t, in: in, partitioner: cmp.Or(in.Partitioner, partitioner.Java), home: in.Partitioner.For(t.partitions),
		turn: AnyPartition, copied: newKeyLayout(t.partitions),
		recent: sync.OnceValue(func() *keyLayout { return t.recentKeys(ctx) }),
		stored: sync.OnceValue(func() *keyLayout { return t.storedKeys(ctx) }),
	}
}

func (p *placer) place(e *entry) error {
	switch {
	case e.partition >= p.partitions:
		return failure.Invalid("it names partition %d, but %s has %s; --repartition places records by their keys",
			e.partition, p.name, ui.Count(p.partitions, "partition"))
	case p.partitions == 1:
		e.partition = 0
	case e.partition == AnyPartition:
		return p.choose(e)
	case !e.named || p.in.KeepPartitions:
	case e.copied:
		p.copied.add(e.Key, e.partition)
	default:
		if home, placed := p.home(e.Key); placed && home != e.partition {
			p.misplaced++
		}
	}
	return nil
}

func (p *placer) choose(e *entry) error {
	var placed bool
	switch e.partition, placed = p.home(e.Key); {
	case !placed:
		e.partition = p.deal()
	case e.Value == nil && !p.tombstones:
		p.tombstones = true
		return p.checkTombstones()
	case e.Value != nil && !p.keyed && p.in.Partitioner == "":
		p.keyed = true
		return p.checkUsualPartitioner()
	}
	return nil
}

// deal gives out the partitions in turn, for the records that can go anywhere.
func (p *placer) deal() int32 {
	if p.turn == AnyPartition {
		p.turn = p.firstTurn()
	} else {
		p.turn = (p.turn + 1) % p.partitions
	}
	return p.turn
}

func (p *placer) checkTombstones() error {
	stored := p.stored()
	miss := stored.missOf(p.partitioner)
	if miss == nil {
		return nil
	}
	advice := "find the key with kdir records read --key, and name its partition with --partition"
	if others := stored.explainedBy(); len(others) > 0 {
		advice = fmt.Sprintf("pass --partitioner %s, which fits them, or %s", others[0], advice)
	}
	return failure.Invalid(
		"this tombstone could miss its key: the keys of %s are not where the %s partitioner puts them (%s); %s",
		p.name,
		p.partitioner,
		p.describe(miss),
		advice,
	)
}

// checkUsualPartitioner refuses the default for a topic that another kind of client plainly writes.
func (p *placer) checkUsualPartitioner() error {
	recent := p.recent()
	miss, others := recent.missOf(p.partitioner), recent.explainedBy()
	if miss == nil || len(others) == 0 || len(recent.kept) < enoughKeys {
		return nil
	}
	return failure.Invalid("the keys of %s lie where %s puts them, and not where %s does (%s); pass --partitioner %[2]s",
		p.name, others[0], p.partitioner, p.describe(miss))
}

func (p *placer) describe(miss *placedKey) string {
	home, _ := p.home([]byte(miss.key))
	return fmt.Sprintf("%.40q is in partition %d, not %d", miss.key, miss.partition, home)
}

// checkCopy refuses to keep the partition numbers of a copy unless they mean the same in this topic.
func (p *placer) checkCopy(source string) error {
	if len(p.copied.kept) == 0 || p.copyFits(source) {
		return nil
	}
	return failure.Invalid(
		"%s keeps its records in partitions that are not their keys' in %s, which has %s, so later records of those keys would not follow them; "+
			"pass --repartition to place them by their keys, or --keep-partitions to keep the numbers\nNothing was appended",
		p.in.Name,
		p.name,
		ui.Count(p.partitions, "partition"),
	)
}

func (p *placer) copyFits(source string) bool {
	fitting := p.copied.explainedBy()
	if p.in.Partitioner != "" {
		return slices.Contains(fitting, p.in.Partitioner)
	}
	stored := p.stored()
	inUse := stored.explainedBy()
	custom := len(inUse) == 0
	switch {
	case slices.ContainsFunc(fitting, func(name partitioner.Name) bool { return custom || slices.Contains(inUse, name) }):
		return true
	case custom && source == p.name: // the records go back where they were
		return true
	}
	// No partitioner that kdir knows placed them. The numbers still hold in a topic of the same size.
	return (custom || len(stored.kept) == 0) && p.copied.highest == p.partitions-1 && !p.copied.fitsMorePartitions(p.partitions)
}

// risks are about tombstones for a topic whose keys could not all be seen.
func (p *placer) risks() []string {
	if !p.tombstones || p.stored().unread == nil {
		return nil
	}
	return []string{
		fmt.Sprintf("A tombstone could miss its key, since kdir cannot read where the keys of %s lie: %v.", p.name,
			p.stored().unread),
	}
}

func (p *placer) notes() []string {
	if p.misplaced == 0 {
		return nil
	}
	return []string{
		fmt.Sprintf(
			"The input puts %s in another partition than the %s partitioner does. --repartition places records by their keys.",
			ui.Count(p.misplaced, "record"),
			p.partitioner,
		),
	}
}
