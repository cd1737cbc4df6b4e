package replicas

import (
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
	reference := chooseReference(p.Replicas, c.currentID(tp.Topic), compacted)
	// Only a copy that has been read through may be the reference.
	for len(p.Replicas) > 1 && reference != nil && !reference.checked {
		reference.check(ctx)
		reference = chooseReference(p.Replicas, c.currentID(tp.Topic), compacted)
	}
	for _, r := range p.Replicas {
		if r.Status != Unreadable {
			p.Remote = max(p.Remote, int64(r.localStart-r.Start))
		}
		if r == reference {
			r.Status = Reference
			continue
		}
		if r.Status != Unreadable {
			w := walk{
				reference:      reference,
				replica:        r,
				from:           max(r.localStart, reference.localStart),
				mayBeCompacted: compacted,
				progress:       progress,
			}
			if err := w.compareReplica(ctx); err != nil {
				r.fail(err)
			}
		}
		p.Status = worse(p.Status, r.Status)
	}
	return p
}

func (w *walk) compareReplica(ctx context.Context) error {
	r, reference := w.replica, w.reference
	run := w.run
	if r.summary != nil || reference.summary != nil {
		run = w.runOnMarks
	}
	if r.topicID != reference.topicID && !r.topicID.IsZero() && !reference.topicID.IsZero() {
		w.diverge(TopicID, r.Start, r.epochAt(r.Start), fmt.Sprintf("its topic id is %s, not %s", r.topicID, reference.topicID))
	} else if err := run(ctx); err != nil {
		return err
	}
	if w.uneven && w.first == nil {
		if err := w.compareFinalValues(ctx); err != nil {
			return err
		}
	}
	r.Unchecked = int64(w.unchecked)
	if w.truncation != nil {
		r.TruncatesTo = new(w.truncation.Offset)
	}
	r.Divergence = w.first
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
	var problems failure.List
	for _, p := range c.Partitions {
		for _, r := range p.Replicas {
			if r.Error != "" {
				problems.Add(fmt.Errorf("%s of %s was not compared: %s", p.TopicPartition, r.Dir, r.Error))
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
	return nil
}

func (p *Partition) truncating() []*Replica {
	return slices.DeleteFunc(slices.Clone(p.Replicas), func(r *Replica) bool { return r.TruncatesTo == nil })
}

// lost is how many offsets a replica would truncate.
func (r *Replica) lost() record.Offset { return r.End - *r.TruncatesTo }
