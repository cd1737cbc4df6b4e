package balance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/placement"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// Options are what every kind of balance takes.
type Options struct {
	Filter    filter.Filter // the partitions that may move; all of them count
	Tolerance float64
	KeepFree  units.Space
	Throttle  Throttle
}

// DefaultOptions keeps as much free as kdir does when it appends.
func DefaultOptions() Options {
	return Options{
		Tolerance: placement.DefaultTolerance,
		KeepFree:  units.Space{Percent: 5},
		Throttle:  Throttle{Rate: defaultRate},
	}
}

func (o Options) placement() placement.Options {
	return placement.Options{Tolerance: o.Tolerance, KeepFree: o.KeepFree.Of}
}

// BrokerGoal is what a balance of the brokers is to do. The zero value evens them out.
type BrokerGoal struct {
	Drain             []int32
	ReplicationFactor int
	LeadersOnly       bool
}

// Plan is the moves of one run.
type Plan struct {
	*Report
	view    *view.View
	client  *live.Client // the view's, which makes the changes
	options Options
	// clusterRates are the throttles that are set for every broker, by key.
	clusterRates map[string]string
	// resumed are in flight from an earlier run, and undone too, but towards a broker that is now drained.
	resumed, undone []*step
	waves           [][]*step
	// concerns reports whether someone else's move on a broker is in the way.
	concerns func(broker int32) bool
	// excused are the draining brokers that are down.
	excused []int32
	// tidies is set if an earlier run has left notes.
	tidies bool
	risks  []string
}

// Loss implements change.Plan. Kafka drops a replica only when the others have its records.
func (p *Plan) Loss() change.Loss { return change.Risky(p.risks...) }

// IfInterrupted implements change.Interruptible.
func (p *Plan) IfInterrupted() string { return inFlight }

// PlanBrokers plans moves between the brokers of a running cluster. It changes nothing.
func PlanBrokers(ctx context.Context, v *view.View, goal BrokerGoal, options Options) (*Plan, error) {
	s, err := scan(ctx, v)
	if err != nil {
		return nil, err
	}
	p, before := newPlan(v, s, options, func(int32) bool { return true }), s.Placement()
	if err := p.admitBrokers(s, before, goal.Drain); err != nil {
		return nil, err
	}
	start, err := p.prepare(s, before)
	if err != nil {
		return nil, err
	}
	for i := range start.Partitions {
		partition := &start.Partitions[i]
		if partition.Pinned || s.Partitions[partition.TopicPartition].Leader != kraft.NoLeader {
			continue
		}
		partition.Pinned = true
		if goal.ReplicationFactor > 0 || len(without(partition.Brokers(), goal.Drain)) < len(partition.Replicas) {
			p.Skipped.Add(partition.TopicPartition,
				errors.New("it has no leader to copy from; start a broker that has it in sync"))
		}
	}
	planning := options.placement()
	planning.ReplicationFactor, planning.LeadersOnly = goal.ReplicationFactor, goal.LeadersOnly
	placed, err := placement.Brokers(start, planning)
	if err != nil {
		return nil, err
	}
	p.levels = len(goal.Drain) == 0 && goal.ReplicationFactor == 0 && !goal.LeadersOnly
	if err := p.readClusterRates(ctx, leaderRate, followerRate); err != nil {
		return nil, err
	}
	p.schedule(before, start, placed)
	if placed.FewerRacks > 0 {
		p.risks = append(p.risks, fmt.Sprintf("%s will be in fewer racks than now.", ui.Count(placed.FewerRacks, "partition")))
	}
	if placed.MoreRacks > 0 {
		p.note("Replicas that share a rack are spread out, for %s.", ui.Count(placed.MoreRacks, "partition"))
	}
	return p, p.readTopicConfigs(ctx, p.client)
}

func newPlan(v *view.View, s *survey, options Options, concerns func(int32) bool) *Plan {
	p := &Plan{
		Report:   newReport(options),
		view:     v,
		client:   v.Client,
		options:  options,
		concerns: concerns,
		tidies:   len(s.journal) > 0,
	}
	if options.Throttle.Rate > 0 {
		p.ThrottleRate = &options.Throttle.Rate
	}
	if slices.ContainsFunc(s.Dirs, func(d live.LogDir) bool { return d.Err == nil && d.TotalBytes < 0 }) {
		p.risks = append(
			p.risks,
			"Brokers before Kafka 3.3 do not tell the size of their disks. All count as equal, and nothing checks that the moves fit.",
		)
	}
	return p
}

func brokerIDs(c *placement.Cluster) (ids []int32) {
	for _, b := range c.Brokers {
		ids = append(ids, b.ID)
	}
	return ids
}

func errNoBroker(ids []int32, id int32) error {
	return failure.Invalid("the cluster has no broker %d; it has %s", id, ui.List(ui.Ints(ids), 12))
}

// admitBrokers marks the brokers to drain, and refuses trouble on any other that holds data.
func (p *Plan) admitBrokers(s *survey, c *placement.Cluster, drain []int32) error {
	for _, id := range drain {
		if c.Broker(id) == nil {
			return errNoBroker(brokerIDs(c), id)
		}
		c.Broker(id).Draining = true
	}
	holders := map[int32]bool{}
	for _, partition := range s.Partitions {
		for _, id := range partition.Replicas {
			holders[id] = true
		}
	}
	for _, b := range c.Brokers {
		switch err, down := s.checkHealth(b.ID), !slices.Contains(live.IDsUp(s.Brokers), b.ID); {
		case b.Draining && down:
			p.excused = append(p.excused, b.ID)
		case b.Draining || err == nil:
		case down && !holders[b.ID]:
			p.note("Broker %d is down and has no replicas, so it is left out.", b.ID)
		default:
			return fmt.Errorf(
				"%w; bring it back first, or replace the broker's replicas with kdir replicas balance --drain %d",
				err,
				b.ID,
			)
		}
	}
	return nil
}

// prepare returns the layout from which to plan: with an earlier run's moves done, and with what may not move pinned.
func (p *Plan) prepare(s *survey, before *placement.Cluster) (*placement.Cluster, error) {
	if err := checkAlone(s.Layout, stepsIn(s.journal), p.concerns); err != nil {
		return nil, err
	}
	if _, err := filter.Apply(p.options.Filter, live.PartitionsOf(s.Topics)); err != nil {
		return nil, err
	}
	start := before.Clone()
	isDraining := func(id int32) bool { return start.Broker(id) != nil && start.Broker(id).Draining }
	for _, st := range stepsIn(s.journal) {
		switch {
		case !st.inFlight(s.Layout):
		case slices.ContainsFunc(st.receivers(), isDraining):
			p.undone = append(p.undone, st)
		default:
			st.moves = st.movesIn(s.Layout)
			p.resumed = append(p.resumed, st)
			s.assumeDone(start, st)
		}
	}
	for i := range start.Partitions {
		partition := &start.Partitions[i]
		partition.Pinned = !p.options.Filter.Match(partition.Topic, partition.Partition)
	}
	return start, nil
}

func (p *Plan) steps() []*step { return slices.Concat(p.resumed, slices.Concat(p.waves...)) }

// readTopicConfigs says what the moves mean for tiered topics, and for min.insync.replicas.
func (p *Plan) readTopicConfigs(ctx context.Context, client *live.Client) error {
	moving, lowered := map[string]bool{}, map[string]int{}
	for _, st := range p.steps() {
		if len(st.To) < len(st.From) {
			moving[st.Topic], lowered[st.Topic] = true, len(st.To)
		} else if len(st.receivers()) > 0 {
			moving[st.Topic] = true
		}
	}
	names := slices.Sorted(maps.Keys(moving))
	configs, err := client.TopicValues(ctx, names)
	for _, name := range names {
		factor, isLowered := lowered[name]
		if isLowered {
			p.risks = append(p.risks,
				fmt.Sprintf("Topic %s goes down to %s, and its other copies are deleted.", name, ui.Count(factor, "replica")))
		}
		for _, v := range configs[name] {
			switch {
			case v.Name == config.RemoteStorageEnable && v.Bool():
				p.Tiered = append(p.Tiered, name)
			case v.Name == config.MinInsyncReplicas && isLowered && v.Int() > int64(factor):
				p.risks = append(
					p.risks,
					fmt.Sprintf("Topic %s has min.insync.replicas=%s, so brokers may then refuse its acks=all writes.", name,
						v.Value),
				)
			}
		}
	}
	return err
}
