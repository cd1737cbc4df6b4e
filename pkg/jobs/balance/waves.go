package balance

import (
	"cmp"
	"slices"

	"kdir/pkg/core/placement"
	"kdir/pkg/core/view"
)

// A wave is small, so that little is in flight when something goes wrong.
const (
	copiesPerBroker = 8
	stepsPerWave    = 400
)

// schedule turns a placement into waves of steps, and describes them.
func (p *Plan) schedule(before, start *placement.Cluster, placed *placement.Plan) {
	var reassignments, dirMoves, reorders []*step
	for i := range start.Partitions {
		was, now := &start.Partitions[i], &placed.After.Partitions[i]
		if slices.Equal(was.Replicas, now.Replicas) {
			continue
		}
		switch st := reassignment(start, was, now); {
		case len(st.moves) > 0:
			reassignments = append(reassignments, st)
		case !slices.Equal(st.From, st.To):
			reorders = append(reorders, st)
		}
		dirMoves = append(dirMoves, movesBetweenDirs(was, now)...)
		p.assignments = append(p.assignments, assignmentOf(start, was, now))
	}
	// A partition does not change its brokers and its dirs at the same time.
	p.waves = slices.Concat(intoWaves(reassignments), intoWaves(dirMoves), intoWaves(reorders))
	p.Resumed, p.Cancelled, p.Even, p.Again = len(p.resumed), len(p.undone), placed.Even, placed.Again
	p.before = before
	p.measure(placed.After, p.concerns)
	p.addSteps(p.steps())
	if rate := p.ThrottleRate; rate != nil {
		bytes := busiest(p.resumed)
		for _, wave := range p.waves {
			bytes += busiest(wave)
		}
		p.Seconds = new((bytes + *rate - 1) / *rate)
	}
}

func reassignment(c *placement.Cluster, was, now *placement.Partition) *step {
	st := &step{TopicPartition: was.TopicPartition, From: was.Brokers(), To: now.Brokers()}
	for _, id := range st.receivers() {
		r := now.On(id)
		st.Bytes = max(st.Bytes, r.Bytes)
		if len(c.Broker(id).Dirs) > 1 {
			if st.Dirs == nil {
				st.Dirs = map[int32]string{}
			}
			st.Dirs[id] = r.Dir
		}
	}
	st.moves = pairUp(st, func(id int32) string { return cmp.Or(was.On(id), now.On(id)).Dir })
	return st
}

// pairUp gives each new replica one that leaves, as far as there are any.
func pairUp(st *step, dirOn func(broker int32) string) []Move {
	leaving, coming := without(st.From, st.To), st.receivers()
	moves := make([]Move, max(len(leaving), len(coming)))
	for i := range moves {
		m := &moves[i]
		m.TopicPartition = st.TopicPartition
		if i < len(leaving) {
			m.FromBroker, m.FromDir = &leaving[i], dirOn(leaving[i])
		}
		if i < len(coming) {
			m.ToBroker, m.ToDir, m.Bytes = &coming[i], dirOn(coming[i]), st.Bytes
		}
	}
	return moves
}

func movesBetweenDirs(was, now *placement.Partition) (steps []*step) {
	for _, r := range now.Replicas {
		if old := was.On(r.Broker); old != nil && old.Dir != r.Dir {
			st := &step{TopicPartition: was.TopicPartition, Dirs: map[int32]string{r.Broker: r.Dir}, Bytes: old.Bytes}
			st.moves = []Move{{st.TopicPartition, &r.Broker, &r.Broker, old.Dir, r.Dir, old.Bytes}}
			steps = append(steps, st)
		}
	}
	return steps
}

// movesIn describes a step from the journal.
func (st *step) movesIn(s *view.Layout) (moves []Move) {
	dirOn := func(id int32) string {
		return s.Current[view.ReplicaOn{TopicPartition: st.TopicPartition, Broker: id}].Dir
	}
	if st.To != nil {
		return pairUp(st, func(id int32) string { return cmp.Or(st.Dirs[id], dirOn(id)) })
	}
	for _, id := range st.receivers() {
		moves = append(moves, Move{st.TopicPartition, &id, &id, dirOn(id), st.Dirs[id], st.Bytes})
	}
	return moves
}

// traffic lists the brokers that send or write a step's bytes, once for each copy.
func (st *step) traffic() (senders, receivers []int32) {
	receivers = st.receivers()
	if st.To != nil {
		senders = slices.Repeat(st.From[:1], len(receivers))
	}
	return senders, receivers
}

// intoWaves puts steps of like size together, since a wave takes as long as its slowest broker.
func intoWaves(steps []*step) (waves [][]*step) {
	slices.SortStableFunc(steps, func(a, b *step) int { return cmp.Compare(b.Bytes, a.Bytes) })
	var copies []map[int32]int
	open := map[int32]int{} // the first wave in which a broker has room
	first := 0              // the first wave that is not full
	for _, st := range steps {
		busy := slices.Concat(st.traffic())
		at := first
		for _, id := range busy {
			at = max(at, open[id])
		}
		isFull := func(id int32) bool { return copies[at][id] >= copiesPerBroker }
		for at < len(waves) && (len(waves[at]) >= stepsPerWave || slices.ContainsFunc(busy, isFull)) {
			at++
		}
		if at == len(waves) {
			waves, copies = append(waves, nil), append(copies, map[int32]int{})
		}
		waves[at] = append(waves[at], st)
		for _, id := range busy {
			copies[at][id]++
			for open[id] < len(waves) && copies[open[id]][id] >= copiesPerBroker {
				open[id]++
			}
		}
		for first < len(waves) && len(waves[first]) >= stepsPerWave {
			first++
		}
	}
	return waves
}

// busiest returns the most bytes that one broker sends, or writes, in a wave.
func busiest(wave []*step) (most int64) {
	sent, written := map[int32]int64{}, map[int32]int64{}
	for _, st := range wave {
		senders, receivers := st.traffic()
		for _, id := range senders {
			sent[id] += st.Bytes
			most = max(most, sent[id])
		}
		for _, id := range receivers {
			written[id] += st.Bytes
			most = max(most, written[id])
		}
	}
	return most
}
