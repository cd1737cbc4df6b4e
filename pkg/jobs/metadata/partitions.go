package metadata

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"kdir/store"
	"kdir/store/kraft"
)

// placed is a partition of the new snapshot, and the copies that its replicas have, best first.
type placed struct {
	store.TopicPartition
	state  *kraft.Partition
	copies []held
}

func (p *Plan) correctPartitions(topic *kraft.Topic, count int32, byIndex map[int32][]held) {
	var missing []int32
	for index := range count {
		at := placed{
			store.TopicPartition{Topic: topic.Name, Partition: index},
			topic.Partitions[index],
			p.bestOnEachBroker(byIndex[index]),
		}
		switch {
		case at.state != nil:
			p.correctReplicas(&at)
			p.correctLeader(at)
		case len(at.copies) == 0:
			missing = append(missing, index)
			continue
		default:
			at.state = &kraft.Partition{Index: index, Replicas: p.spread(at.copies)}
			topic.Partitions[index] = at.state
			p.elect(at, at.copies[0])
			if !p.added[topic.Name] {
				p.correct(at, "add_partition", "the metadata did not know it")
			}
		}
		p.place(at)
	}
	model := p.replicasForEmpty(topic)
	for _, index := range missing {
		replicas := slices.Clone(model)
		topic.Partitions[index] = &kraft.Partition{Index: index, Replicas: replicas, ISR: replicas[:1], Leader: replicas[0]}
		at := placed{TopicPartition: store.TopicPartition{Topic: topic.Name, Partition: index}, state: topic.Partitions[index]}
		p.correct(at, "add_partition", "no broker has a copy, so it starts empty")
		p.Empty = append(p.Empty, at.TopicPartition)
		p.place(at)
	}
}

// spread rotates the replicas, so that the preferred leaders are spread over the brokers.
func (p *Plan) spread(copies []held) []int32 {
	brokers := make([]int32, len(copies))
	for i, h := range copies {
		brokers[i] = h.broker()
	}
	slices.Sort(brokers)
	turn := len(p.placed) % len(brokers)
	return slices.Concat(brokers[turn:], brokers[:turn])
}

func (p *Plan) replicasForEmpty(topic *kraft.Topic) []int32 {
	if len(topic.Partitions) == 0 {
		return []int32{p.brokers[0].NodeID}
	}
	return topic.Partitions[slices.Min(slices.Collect(maps.Keys(topic.Partitions)))].Replicas
}

// correctReplicas adds the brokers to which the partition must have moved since the metadata was written.
func (p *Plan) correctReplicas(at *placed) {
	assigned := func(h held) bool { return slices.Contains(at.state.Replicas, h.broker()) }
	best := slices.IndexFunc(at.copies, assigned)
	var kept []held
	for _, h := range at.copies {
		newer := h.HighestEpoch > at.state.LeaderEpoch
		if best >= 0 {
			order := h.compare(at.copies[best])
			newer = newer || order > 0 || order == 0 && h.Role == store.Current
		}
		switch {
		case assigned(h):
		case newer || best < 0 && !slices.ContainsFunc(at.state.Replicas, p.mayHaveCopy):
			if len(at.state.Directories) == len(at.state.Replicas) {
				at.state.Directories = append(slices.Clip(at.state.Directories), kraft.DirUnassigned)
			}
			at.state.Replicas = append(slices.Clip(at.state.Replicas), h.broker())
			p.correct(*at, "add_replica", fmt.Sprintf("broker %d has a copy up to offset %d", h.broker(), h.End))
		default:
			p.leaveOut(h, "the partition has moved to other brokers")
			continue
		}
		kept = append(kept, h)
	}
	at.copies = kept
}

// mayHaveCopy reports whether a broker on which no copy was found may have one in a log dir that was not given.
func (p *Plan) mayHaveCopy(broker int32) bool {
	return !p.allDirsGiven[broker] && !slices.Contains(p.options.LostBrokers, broker)
}

// correctLeader keeps a replica that lacks records from leading, on which the others would truncate theirs.
func (p *Plan) correctLeader(at placed) {
	state := at.state
	if len(at.copies) == 0 {
		if !slices.ContainsFunc(state.Replicas, p.mayHaveCopy) && !p.best.isSeed() {
			p.Empty = append(p.Empty, at.TopicPartition)
		}
		return
	}
	if epoch := at.highestEpoch(); epoch > state.LeaderEpoch {
		p.correctElection(at, at.copies[0],
			fmt.Sprintf("the logs reach leader epoch %d, and the metadata only %d", epoch, state.LeaderEpoch))
		return
	}
	// The metadata has seen every election, so only the replicas that it trusts can have the last committed records.
	trusted := slices.Concat(state.ISR, state.ELR)
	first := slices.IndexFunc(at.copies, func(h held) bool { return slices.Contains(trusted, h.broker()) && h.End > 0 })
	best := at.copies[max(first, 0)]
	unfit := func(broker int32) bool {
		own := slices.IndexFunc(at.copies, func(h held) bool { return h.broker() == broker })
		if own < 0 {
			return slices.Contains(p.options.LostBrokers, broker) || p.allDirsGiven[broker] && best.End > 0
		}
		return at.copies[own].behind(best) && (broker != state.Leader || !at.copies[own].node.Running)
	}
	fit := slices.DeleteFunc(slices.Clone(trusted), unfit)
	dropped := slices.DeleteFunc(slices.Clone(trusted), func(broker int32) bool { return !unfit(broker) })
	reason := "the metadata trusts " + brokersText(dropped) + ", with fewer records or none"
	switch {
	case len(dropped) == 0 && (best.Role != store.Stray || state.Leader == best.broker() || p.best.isSeed()):
	case len(dropped) == 0:
		p.correctElection(at, best, "its directory had gone stray")
	case slices.Contains(fit, state.Leader):
		state.ISR, state.ELR, state.LastKnownELR = slices.DeleteFunc(slices.Clone(state.ISR), unfit), nil, nil
		p.correct(at, "shrink_isr", reason)
	case first < 0 && len(fit) > 0: // a broker that was not given has a better claim to lead than any copy found
		state.Leader, state.ISR, state.ELR, state.LastKnownELR = fit[0], fit[:1], nil, nil
		p.correct(at, "elect_leader", fmt.Sprintf("broker %d leads: %s", fit[0], reason))
	default:
		p.correctElection(at, best, reason)
	}
}

func (at placed) highestEpoch() int32 {
	epoch := int32(-1)
	for _, h := range at.copies {
		epoch = max(epoch, h.HighestEpoch)
	}
	return epoch
}

func (p *Plan) correctElection(at placed, leader held, reason string) {
	p.elect(at, leader)
	p.correct(at, "elect_leader", fmt.Sprintf("broker %d leads, with offsets up to %d: %s", leader.broker(), leader.End, reason))
}

// elect names a leader and puts it alone in the ISR. With no leader, a broker's registration would empty the ISR for good.
func (p *Plan) elect(at placed, leader held) {
	state := at.state
	state.Leader = leader.broker()
	state.ISR = []int32{leader.broker()}
	state.ELR = nil
	state.LastKnownELR = nil
	state.RecoveryState = 0
	for _, h := range at.copies {
		if len(at.copies) > 1 && h.node.Running {
			p.electedWhileRunning[h.broker()] = true
		}
	}
}

func (p *Plan) correct(at placed, action, detail string) {
	p.Corrections = append(p.Corrections, Correction{Action: action, Topic: at.Topic, Partition: &at.Partition, Detail: detail})
}

// place notes a partition as part of the snapshot, and what its directories need.
func (p *Plan) place(at placed) {
	p.placed = append(p.placed, at)
	for _, h := range at.copies {
		p.prepare(h, p.state.Topics[at.Topic].ID)
		if h.Problem != "" {
			p.unreadable.Add(fmt.Errorf("broker %d: %s", h.broker(), h.Problem))
		}
	}
}

// prepareOnly is correctPartitions for a broker whose controllers have their snapshot already.
func (p *Plan) prepareOnly(topic *kraft.Topic, byIndex map[int32][]held) {
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		for _, h := range p.bestOnEachBroker(byIndex[index]) {
			if state := topic.Partitions[index]; state != nil && slices.Contains(state.Replicas, h.broker()) {
				p.prepare(h, topic.ID)
			} else {
				p.leaveOut(h, "the snapshot does not give the partition to this broker")
			}
		}
	}
}

// epochLead is added to every partition's epochs, as clients and brokers that were not given may know later epochs than any disk shows.
const epochLead = 1000

func (at placed) advance() {
	state := at.state
	state.LeaderEpoch = max(state.LeaderEpoch, at.highestEpoch()) + epochLead
	state.PartitionEpoch = max(state.PartitionEpoch+epochLead, state.LeaderEpoch)
	if len(state.Directories) != len(state.Replicas) {
		state.Directories = slices.Repeat([]kraft.UUID{kraft.DirUnassigned}, len(state.Replicas))
	}
	// If the metadata named the dir of a -future copy, the broker would put that in place of the whole one.
	for _, h := range at.copies {
		state.Directories[slices.Index(state.Replicas, h.broker())] = cmp.Or(h.dir.ID, kraft.DirUnassigned)
	}
}
