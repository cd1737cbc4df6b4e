package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// A follower learns the high watermark with its next fetch, so it serves its newest records a moment late.
const (
	watermarkWait = 5 * time.Second
	watermarkPoll = 100 * time.Millisecond
)

// Replica is another broker's copy of a partition, as that broker serves it.
type Replica struct {
	Broker  int32  `json:"broker"`
	Records int64  `json:"records"`
	Offsets Ranges `json:"offsets"`
	// LogStart is where the search began. The broker's files may hold older records.
	LogStart   record.Offset `json:"log_start_offset"`
	Unexamined Sample        `json:"unexamined,omitzero"`
	Uncovered  *Uncovered    `json:"uncovered,omitempty"`
	// Unknown says why it was not read to its end.
	Unknown string `json:"unknown,omitempty"`
}

func (r *Replica) notable() bool { return r.Records > 0 || r.Unknown != "" || r.Unexamined.Records > 0 }

const notAsked = "no running cluster was asked"

// assigned returns the cluster's partitions, wherever they are, as far as they are known.
func (p *Plan) assigned(ctx context.Context) ([]store.TopicPartition, error) {
	if !p.view.Mode.HasCluster() {
		all, _ := p.view.AllPartitions(ctx) // a node without metadata still has its directories
		return all, nil
	}
	topics, err := p.view.LiveTopics(ctx)
	return live.PartitionsOf(topics), err
}

// searchReplicas asks every other broker that has one of the partitions, or without a cluster only names it.
func (p *Plan) searchReplicas(ctx context.Context, s *search) error {
	if !p.view.Mode.HasCluster() {
		p.nameReplicas()
		return nil
	}
	all, err := p.view.LiveTopics(ctx)
	if err != nil {
		return err
	}
	topics := map[string]live.Topic{}
	for _, topic := range all {
		topics[topic.Name] = topic
	}
	if p.view.Node() != nil && p.view.Filter.IsLiteral() { // without a node, the view has refused a hidden topic
		p.gaps.Add(p.view.Client.MissingTopics(ctx, slices.SortedFunc(slices.Values(all), byName), p.view.Filter))
	}
	layers, layersErr := p.view.TopicLayers(ctx, live.NamesOf(live.Keep(all, p.selects))...)
	for _, part := range p.Partitions {
		topic := topics[part.Topic]
		at := slices.IndexFunc(topic.Partitions, func(state kraft.Partition) bool { return state.Index == part.Partition })
		if at < 0 || s.err() != nil {
			continue
		}
		configs, known := layers[part.Topic]
		if !known {
			p.gaps.Add(fmt.Errorf("it is unknown whether %s is tiered: %w", part.Topic, cmp.Or(layersErr, errNoConfigs)))
		}
		tiered, _ := configs.Get(config.RemoteStorageEnable) // brokers give only values that they accept
		cleanup, _ := configs.Get(config.CleanupPolicy)
		if tiered.Bool() && part.Remote == nil {
			part.Remote = &Remote{}
		}
		s.inReplicas(ctx, part, topic, topic.Partitions[at].Replicas, !known || cleanup.Has("compact"))
	}
	return nil
}

var errNoConfigs = errors.New("the cluster did not give its configs")

func byName(a, b live.Topic) int { return cmp.Compare(a.Name, b.Name) }

func (p *Plan) nameReplicas() {
	metadata, err := p.view.Node().Metadata()
	own := p.view.NodeID()
	for _, part := range p.Partitions {
		if err != nil || metadata.Partition(part.TopicPartition) == nil {
			continue
		}
		for _, id := range slices.Sorted(slices.Values(metadata.Partition(part.TopicPartition).Replicas)) {
			if !own.Known || id != own.Value {
				part.Replicas = append(part.Replicas, &Replica{Broker: id, Unknown: notAsked})
			}
		}
	}
}

func (s *search) inReplicas(ctx context.Context, part *Partition, topic live.Topic, brokers []int32, mayBeCompacted bool) {
	others, lacks := slices.Sorted(slices.Values(brokers)), func(record.Offset, int32) bool { return false }
	if node := s.view.Node(); node != nil {
		others = slices.DeleteFunc(others, func(id int32) bool { return id == s.view.NodeID().Value })
		if len(others) < len(brokers) && !node.Running() {
			lacks = lackedBy(node.Partition(part.TopicPartition))
		}
		mayBeCompacted = false // the run on that broker tells
	}
	for _, id := range others {
		r := &replicaSearch{search: s, Replica: &Replica{Broker: id}, part: part, lacks: lacks, outcomes: store.NewOutcomes()}
		r.keys = s.keySetIf(mayBeCompacted)
		if err := r.run(ctx, topic); err != nil {
			r.Unknown = failure.Text(err)
		}
		part.Replicas, part.WillFetch = append(part.Replicas, r.Replica), max(part.WillFetch, r.lacked)
		if s.view.Node() == nil && r.Records > part.Erased {
			part.Erased, part.Offsets = r.Records, r.Offsets
		}
	}
}

// lackedBy returns whether a stopped replica will fetch the record that a leader epoch wrote at an offset: because its
// log ends before it, or has another epoch's record there, which it will truncate.
func lackedBy(dir *store.Partition) func(record.Offset, int32) bool {
	var end record.Offset
	var epochs []store.LeaderEpoch
	if dir != nil {
		if log, err := dir.Log(); err == nil { // an unreadable log is reported as skipped
			end, _ = log.EndOffset()
			epochs, _ = log.LeaderEpochs()
		}
	}
	return func(offset record.Offset, epoch int32) bool {
		for _, own := range slices.Backward(epochs) {
			if own.Start <= offset && offset < end {
				return epoch >= 0 && epoch != own.Epoch
			}
		}
		return offset >= end
	}
}

// replicaSearch reads one replica through its broker.
type replicaSearch struct {
	*search
	*Replica
	part     *Partition
	keys     *keySet
	outcomes store.Outcomes
	lacks    func(record.Offset, int32) bool
	lacked   int64
}

func (r *replicaSearch) run(ctx context.Context, topic live.Topic) error {
	log, err := r.view.Client.OpenReplica(ctx, r.Broker, topic, r.part.Partition)
	if err != nil {
		return err
	}
	if start := log.Start; r.part.Remote != nil {
		if err := log.SkipRemote(ctx); err != nil {
			return err
		}
		r.part.Remote.Offsets = cmp.Or(r.part.Remote.Offsets, change.Span(start, log.Start))
	}
	r.LogStart = log.Start
	from, next := r.Query.FromOffset, min(log.End, min(r.Query.ToOffset, math.MaxInt64-1)+1)
	if r.keys != nil { // an older value and a transaction's marker may lie outside the range
		from, next = log.Start, log.End
	}
	stuck := r.awaitWatermark(ctx, log, topic, next)
	for b, err := range log.Batches(ctx, from, next) {
		if err == nil {
			err = r.examine(b)
		}
		if err != nil {
			return err
		}
	}
	if !r.keys.isEmpty() {
		again := log.Batches(ctx, from, next)
		r.Uncovered, err = r.uncovered(ctx, r.part.TopicPartition, r.keys, log.Start, again, r.outcomes.Aborted)
	}
	return cmp.Or(err, stuck)
}

// awaitWatermark raises the log's Watermark until the broker serves all below next.
func (r *replicaSearch) awaitWatermark(ctx context.Context, log *live.ReplicaLog, topic live.Topic, next record.Offset) error {
	for deadline := time.Now().Add(watermarkWait); log.Watermark < next; {
		if r.waitedInVain = r.waitedInVain || time.Now().After(deadline); r.waitedInVain {
			return fmt.Errorf("it does not serve offsets %s, which are above its high watermark",
				change.Span(log.Watermark, next))
		}
		time.Sleep(watermarkPoll)
		fresh, err := r.view.Client.OpenReplica(ctx, r.Broker, topic, r.part.Partition)
		if err != nil {
			return err
		}
		log.Watermark = fresh.Watermark
	}
	return nil
}

func (r *replicaSearch) examine(b *record.Batch) error {
	if r.keys != nil {
		r.outcomes.Add(b)
	}
	selector := r.selectors[0]
	all, err := selector.Records(b)
	for i := range all {
		switch found := &all[i]; selector.Examine(r.part.TopicPartition, found) {
		case records.Unexamined:
			r.Unexamined.add(found.Offset)
		case records.Selected:
			r.Records++
			r.Offsets.add(found.Offset, maxRangesOfReplica)
			if r.lacks(found.Offset, b.LeaderEpoch) {
				r.lacked++
			}
			if r.keys != nil && found.Key != nil {
				r.keys.add(hashOf(found.Key))
			}
		}
	}
	return cmp.Or(err, selector.Err())
}
