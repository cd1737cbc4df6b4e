package balance

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/placement"
	"kdir/pkg/core/view"
)

// DirGoal is what a balance of log dirs is to do. The zero value evens out those of every broker.
type DirGoal struct {
	Broker *int32
	Drain  []string
	To     string // the dir that takes all the selected partitions
}

// PlanDirs plans moves between the log dirs of running brokers. It changes nothing.
func PlanDirs(ctx context.Context, v *view.View, goal DirGoal, options Options) (*Plan, error) {
	s, err := scan(ctx, v)
	if err != nil {
		return nil, err
	}
	before := s.Placement()
	if len(before.Brokers) == 1 {
		goal.Broker = cmp.Or(goal.Broker, &before.Brokers[0].ID)
	}
	switch {
	case goal.Broker == nil && (goal.To != "" || len(goal.Drain) > 0):
		return nil, failure.Invalid("name the log dir's broker with --broker ID")
	case goal.Broker != nil && before.Broker(*goal.Broker) == nil:
		return nil, errNoBroker(brokerIDs(before), *goal.Broker)
	}
	p := newPlan(v, s, options, func(id int32) bool { return goal.Broker == nil || id == *goal.Broker })
	for _, b := range before.Brokers {
		if err := s.checkHealth(b.ID); err != nil && p.concerns(b.ID) {
			return nil, fmt.Errorf("%w; bring it back first, or name another broker with --broker", err)
		}
	}
	if goal.Broker != nil {
		if err := goal.mark(before.Broker(*goal.Broker)); err != nil {
			return nil, err
		}
	}
	start, err := p.prepare(s, before)
	if err != nil {
		return nil, err
	}
	if goal.To != "" &&
		!slices.ContainsFunc(start.Partitions,
			func(p placement.Partition) bool { return !p.Pinned && p.On(*goal.Broker) != nil }) {
		return nil, fmt.Errorf("broker %d has no replica of the selected partitions", *goal.Broker)
	}
	for i, b := range start.Brokers {
		for j := range b.Dirs {
			start.Brokers[i].Dirs[j].Closed = b.Dirs[j].Closed || !p.concerns(b.ID)
		}
	}
	placed, err := placement.Dirs(start, options.placement())
	if err != nil {
		return nil, err
	}
	p.dirsOnly, p.levels, p.to = true, goal.To == "" && len(goal.Drain) == 0, goal.To
	if len(goal.Drain) > 0 && len(options.Filter.Topics) == 0 {
		if err := p.skipLiveMetadata(ctx, before.Broker(*goal.Broker)); err != nil {
			return nil, err
		}
	}
	if err := p.readClusterRates(ctx, dirRate); err != nil {
		return nil, err
	}
	p.schedule(before, start, placed)
	return p, p.readTopicConfigs(ctx, p.client)
}

// mark sets the dirs that the selected partitions leave.
func (g DirGoal) mark(b *placement.Broker) error {
	var paths []string
	for _, d := range b.Dirs {
		paths = append(paths, d.Path)
	}
	named := g.Drain
	if g.To != "" {
		named = []string{g.To}
	}
	for _, name := range named {
		d := b.Dir(path.Clean(name))
		switch {
		case d == nil:
			return failure.Invalid("%s is not one of the log dirs of broker %d, which are %s", name, b.ID,
				strings.Join(paths, ", "))
		case g.To == "":
			d.Draining = true
		case d.Closed:
			return fmt.Errorf("%s is in cordoned.log.dirs, so it takes no partition", d.Path)
		default:
			for i := range b.Dirs {
				b.Dirs[i].Draining = b.Dirs[i].Path != d.Path
			}
		}
	}
	return nil
}
