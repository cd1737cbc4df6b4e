package replicas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Comparison is the result of comparing the replicas of each partition.
type Comparison struct {
	Partitions []*Partition `json:"partitions"`
	Salvaged   *Salvage     `json:"salvage,omitempty"`

	filter filter.Filter
}

// Partition is a partition and those of its replicas that were given.
type Partition struct {
	store.TopicPartition
	Status   Status     `json:"status"`
	Replicas []*Replica `json:"replicas"`
	// Remote counts the offsets that some replica keeps only in remote storage. They are not compared.
	Remote int64 `json:"remote_offsets"`
}

// Compare compares the partitions that the filter selects.
func (c Copies) Compare(ctx context.Context, f filter.Filter, progress *ui.Progress) (*Comparison, error) {
	if err := c.checkOneCluster(); err != nil {
		return nil, err
	}
	all, err := c.partitions(ctx, f)
	if err != nil {
		return nil, err
	}
	selected, err := filter.Apply(f, all)
	if err != nil {
		return nil, err
	}
	partitions := store.Each(selected, func(tp store.TopicPartition) *Partition { return c.comparePartition(ctx, tp, progress) })
	return &Comparison{Partitions: partitions, filter: f}, ctx.Err()
}

func (c *Copies) comparePartition(ctx context.Context, tp store.TopicPartition, progress *ui.Progress) *Partition {
	p := &Partition{TopicPartition: tp, Status: Alone, Replicas: c.replicasOf(ctx, tp)}
	compacted := len(p.Replicas) > 1 && c.mayBeCompacted(tp)
	choose := func() *Replica { return chooseReference(p.Replicas, c.currentID(tp.Topic), compacted) }
	// Only a copy that has been read through may be the reference. That read also serves every comparison,
	// so they start over only if it shows that another copy is better.
	var reference *Replica
	var walks []*walk
	for best := choose(); best != reference; best = choose() {
		reference, walks = best, nil
		for _, r := range p.Replicas {
			if r != reference && r.Status != Unreadable {
				walks = append(walks, newWalk(reference, r, compacted, progress))
			}
		}
		if reference != nil && len(p.Replicas) > 1 {
			walkInStep(ctx, reference, walks)
		}
	}
	for _, r := range p.Replicas {
		if r.Status != Unreadable {
			p.Remote = max(p.Remote, int64(r.localStart-r.Start))
		}
	}
	for _, w := range walks {
		if err := w.conclude(ctx); err != nil {
			w.replica.fail(err)
		}
	}
	for _, r := range p.Replicas {
		if r == reference {
			r.Status = Reference
		} else {
			p.Status = worse(p.Status, r.Status)
		}
	}
	return p
}

// conclude does what needs all of the reference, and gives the replica its status.
func (w *walk) conclude(ctx context.Context) error {
	r, reference := w.replica, w.reference
	switch {
	case w.isOfOtherTopic():
		w.diverge(TopicID, r.Start, r.epochAt(r.Start), fmt.Sprintf("its topic id is %s, not %s", r.topicID, reference.topicID))
	case !w.comparesRecords():
		w.err = w.runOnMarks(ctx)
	case w.truncation == nil && w.horizon() < r.End:
		w.unchecked = max(min(r.End, reference.End, w.partEpochs())-max(w.horizon(), w.from), 0)
	}
	if w.err == nil && w.uneven && w.first == nil {
		w.err = w.compareFinalValues(ctx)
	}
	if w.err != nil {
		return w.err
	}
	r.Unchecked = int64(w.unchecked)
	if w.truncation != nil {
		r.TruncatesTo = new(w.truncation.Offset)
	}
	r.ErasedHere, r.ErasedOnReference = w.erasedHere, w.erasedOnReference
	r.Divergence = cmp.Or(w.first, r.erasure())
	switch {
	case r.Divergence != nil:
		r.Status = Diverged
	case r.End < reference.End:
		r.Status, r.Behind = Behind, int64(reference.End-r.End)
	default:
		r.Status = Identical
	}
	return nil
}

func currentID(nodes store.Cluster, topic string) kraft.UUID {
	if metadata, err := nodes.Metadata(); err == nil && metadata.Topics[topic] != nil {
		return metadata.Topics[topic].ID
	}
	return kraft.UUID{}
}

// mayBeCompacted reports whether gaps are normal: by the topic's policy on any node,
// or by the mark that a cleaner leaves, which outlasts a change of policy.
func mayBeCompacted(nodes store.Cluster, tp store.TopicPartition) bool {
	return slices.ContainsFunc(nodes, func(node *store.Node) bool {
		p := node.Partition(tp)
		if p == nil {
			return false
		}
		if _, cleaned, err := p.Checkpoint(store.CleanerOffsets); cleaned || err != nil {
			return true
		}
		if layers, err := config.ForTopic(node, tp.Topic); err == nil {
			policy, err := layers.Get(config.CleanupPolicy)
			return err != nil || policy.Has("compact")
		}
		// A copy made without its checkpoints would lack that mark too.
		_, listed, _ := p.Checkpoint(store.HighWatermarks)
		return !listed
	})
}

func (c *Comparison) count(status Status) (n int) {
	for _, p := range c.Partitions {
		if p.Status == status {
			n++
		}
	}
	return n
}

// Verdict is an error if something could not be compared, a failure.Found on divergence, or nil.
func (c *Comparison) Verdict() error {
	var problems, partial failure.List
	for _, p := range c.Partitions {
		for _, r := range p.Replicas {
			if r.Error != "" {
				problems.Add(fmt.Errorf("%s of %s was not compared: %s", p.TopicPartition, r.Dir, r.Error))
			} else if r.withheld != nil && p.unchecked() > 0 {
				partial.Add(fmt.Errorf("%s of %s was not compared in full: %w", p.TopicPartition, r.Dir, r.withheld))
			}
		}
	}
	switch {
	case problems.Err() != nil:
		return problems.Err()
	case c.count(Diverged) > 0:
		return failure.Found("replicas have diverged in %s", ui.Count(c.count(Diverged), "partition"))
	case c.count(Alone) == len(c.Partitions):
		return errors.New(
			"no partition is in two of these places, so nothing was compared; give the log dirs or digests of its other replicas, or --bootstrap-server",
		)
	}
	return partial.Err()
}

func (p *Partition) truncating() []*Replica {
	return slices.DeleteFunc(slices.Clone(p.Replicas), func(r *Replica) bool { return r.TruncatesTo == nil })
}

// lost is how many offsets a replica would truncate.
func (r *Replica) lost() record.Offset { return r.End - *r.TruncatesTo }
