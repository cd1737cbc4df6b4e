package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/live"
	"kdir/pkg/core/verify"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// peers are a partition's other replicas, as the running cluster has them.
type peers struct {
	ctx    context.Context
	client *live.Client
	topic  live.Topic
	state  kraft.Partition
	self   int32
	// compacted is set if gaps in the offsets are normal.
	compacted bool
	tiered    bool
}

// peersOf returns nil without a cluster, and for the metadata log, which no broker serves.
func peersOf(ctx context.Context, v *view.View, log *store.Log) (*peers, error) {
	if !v.Mode.HasCluster() || log.Topic == store.MetadataTopic {
		return nil, nil
	}
	self, err := v.Node().Identity()
	if err != nil {
		return nil, err
	}
	topics, err := v.LiveTopics(ctx)
	if err != nil {
		return nil, err
	}
	topics = live.Keep(topics, func(tp store.TopicPartition) bool { return tp == log.TopicPartition })
	if len(topics) == 0 {
		return nil, errors.New("the cluster shows no such partition; to repair this copy by itself, leave --bootstrap-server out")
	}
	if id, err := log.TopicID(); err != nil || id != topics[0].ID {
		return nil, cmp.Or(
			err,
			fmt.Errorf(
				"its partition.metadata does not name the id %s that the topic has in the cluster; run kdir log-dirs check",
				topics[0].ID,
			),
		)
	}
	return &peers{
		ctx,
		v.Client,
		topics[0],
		topics[0].Partitions[0],
		self.NodeID,
		v.Policy.Guess(log.Topic, "cleanup.policy").Has("compact"),
		log.Tiered(),
	}, nil
}

func (p *peers) others(ids ...[]int32) (others []int32) {
	for _, id := range slices.Concat(ids...) {
		if id != p.self && id != kraft.NoLeader && !slices.Contains(others, id) {
			others = append(others, id)
		}
	}
	return others
}

func (p *peers) copies() copies {
	return copies{sole: len(p.others(p.state.Replicas)) == 0, inSync: p.others(p.state.ISR), leads: p.state.Leader == p.self}
}

// sources are the brokers to refill from, the leader first. A broker that is out of sync may still hold old offsets.
func (p *peers) sources() (sources []source) {
	for _, id := range p.others([]int32{p.state.Leader}, p.state.ISR, p.state.Replicas) {
		sources = append(sources, brokerSource{p, id})
	}
	return sources
}

func (p *peers) open(broker int32) (*live.ReplicaLog, error) {
	return p.client.OpenReplica(p.ctx, broker, p.topic, p.state.Index)
}

type brokerSource struct {
	*peers
	id int32
}

func (b brokerSource) String() string { return fmt.Sprint("broker ", b.id) }

func (b brokerSource) offer(*store.Log) (store.Refill, record.Offset, error) {
	log, err := b.open(b.id)
	if err != nil {
		return store.Refill{}, 0, err
	}
	local := *log
	if b.tiered {
		err = local.SkipRemote(b.ctx)
	}
	return store.Refill{Remote: &remoteLog{ctx: b.ctx, log: log}}, local.Start, err
}

// remoteLog serves one refill. The plan reads it first; what is fetched later must be the same.
type remoteLog struct {
	ctx     context.Context
	log     *live.ReplicaLog
	planned *fingerprint
}

type fingerprint struct{ batches, sum uint64 }

func (r *remoteLog) String() string { return r.log.String() }

func (r *remoteLog) Batches(first, next record.Offset) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		var seen fingerprint
		for batch, err := range r.log.Batches(r.ctx, first, next) {
			if !yield(batch, err) || err != nil {
				return
			}
			seen = fingerprint{
				seen.batches + 1,
				seen.sum + uint64(batch.CRC) + uint64(batch.BaseOffset) + uint64(batch.LeaderEpoch)<<32,
			}
		}
		r.planned = cmp.Or(r.planned, &seen)
		if *r.planned != seen {
			yield(nil, fmt.Errorf("the log of %s has changed since the plan was made", r))
		}
	}
}

// nextLeaders returns the brokers that a truncated replica will fetch from: the leader or, while this node leads, any that can take over.
func (p *peers) nextLeaders() []int32 {
	if p.state.Leader == p.self {
		return p.others(p.state.ISR)
	}
	return p.others([]int32{p.state.Leader})
}

// heldUpTo reads a range in the copy of each of the nextLeaders, and returns the offset up to which each has
// the same records. It fails if one is damaged: a follower cannot fetch past that.
func (p *peers) heldUpTo(log *store.Log, first, next record.Offset) (record.Offset, error) {
	if len(p.nextLeaders()) == 0 {
		return first, errors.New(
			"no other broker leads the partition or is in sync, so this one would lead and the others would drop what it cuts",
		)
	}
	epochs, _ := log.LeaderEpochs() // without them, offsets alone decide
	for _, id := range p.nextLeaders() {
		held, err := p.soundUpTo(id, epochs, first, next)
		if err != nil {
			return first, fmt.Errorf("broker %d, which it would fetch from, has no sound copy of offsets %s: %w", id,
				change.Span(first, max(next, first+1)), err)
		}
		next = held
	}
	return next, nil
}

func (p *peers) soundUpTo(broker int32, epochs []store.LeaderEpoch, first, next record.Offset) (record.Offset, error) {
	log, err := p.open(broker)
	if err != nil {
		return first, err
	}
	held, end := max(min(next, log.Watermark), first), max(first, log.Start)
	for batch, err := range log.Batches(p.ctx, first, next) {
		if err != nil {
			return first, err
		}
		if batch.BaseOffset > end && batch.Count >= 0 && !p.compacted {
			return first, fmt.Errorf("it lacks %s", change.Span(end, batch.BaseOffset).Named())
		}
		end = batch.LastOffset + 1
		if epoch, known := verify.EpochAt(epochs, batch.LastOffset); known && batch.LeaderEpoch >= 0 &&
			epoch != batch.LeaderEpoch {
			held = min(held, max(batch.BaseOffset, first))
		}
	}
	if end < held && !p.compacted {
		return first, fmt.Errorf("it lacks %s", change.Span(end, held).Named())
	}
	return held, nil
}

// settleTruncation says which of the offsets that a truncation drops come back, and which are lost.
func (p *planner) settleTruncation(first, next record.Offset) error {
	if err := p.checkErasedStayAway(max(first, p.start), next); err != nil {
		return err
	}
	if p.peers == nil || p.copies.sole {
		p.heldElsewhere = len(p.Lost) == 0 && len(p.copies.inSync) > 0
		p.lose(first, next)
		p.risk = p.copies.refillAdvice()
		return nil
	}
	first = max(first, p.start)
	held, err := p.peers.heldUpTo(p.log, first, next)
	if err != nil && (!p.opts.Truncate || p.peers.ctx.Err() != nil) {
		return fmt.Errorf("a truncation at offset %d is not safe: %w. Repair or start that replica first; "+
			"or pass --allow-hole to cut out only the damage, or --truncate to accept the loss", first, err)
	}
	p.lose(held, next)
	p.Refetched = change.Span(first, held)
	switch {
	case err != nil:
		p.risk = "Nothing is known to refill them: " + failure.Text(err) + "."
	case p.Refetched == nil:
		p.risk = "The other replicas have committed none of the offsets that are cut."
	default:
		p.risk = fmt.Sprintf(
			"Offsets %s leave this copy only. They are sound on %s, and the broker fetches them again as it starts.",
			p.Refetched,
			nodeList("broker", p.peers.nextLeaders()),
		)
	}
	return nil
}
