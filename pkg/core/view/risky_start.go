package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
)

// RiskyStart is some partitions that a stopped node would lead, once it starts, with less than all of their records.
type RiskyStart struct {
	Partitions []store.TopicPartition
	// Detail is a clause that says what the start would do.
	Detail string
	// Advice and Command are the step that comes before the start. Command may be empty.
	Advice, Command string
}

// NodeID returns the id under which the node would start, even if its dirs are empty.
func (v *View) NodeID() Fact[int32] {
	identity, err := v.node.Identity()
	if configured, set := v.node.ConfiguredID(); set && errors.Is(err, store.ErrNotFormatted) {
		return Known(configured)
	}
	return FactOf(identity.NodeID, err)
}

// RiskyStarts says where the start of a stopped node would make an empty or shorter replica the
// leader, whereupon the other replicas truncate their logs to match it. The error says what
// could not be checked. It is ErrClusterUnseen if the node has peers and no cluster was named.
func (v *View) RiskyStarts(ctx context.Context) ([]RiskyStart, error) {
	switch {
	case v.node == nil || v.node.Running() || v.controllerOnly():
		return nil, nil
	case v.Client == nil && v.HasPeers():
		return nil, cmp.Or(v.Unreached, ErrClusterUnseen)
	case v.Client == nil:
		return nil, nil
	}
	id := v.NodeID()
	if err := cmp.Or(id.Why, CheckMember(v.Client, v.node)); err != nil {
		return nil, err
	}
	all, err := v.liveTopics(ctx)
	if err != nil {
		return nil, err
	}
	check := startCheck{View: v, id: id.Value}
	check.unknown.Add(v.Client.MissingTopics(ctx, all, filter.Filter{}))
	topics := check.wouldLead(ctx, all)
	survivals, err := Survivals(ctx, v.Client, topics)
	check.unknown.Add(err)
	ids := map[string]kraft.UUID{}
	for _, t := range topics {
		ids[t.Name] = t.ID
	}
	for _, s := range survivals {
		if err := check.judge(s, ids[s.Topic]); err != nil {
			check.unknown.Add(fmt.Errorf("%s: %w", s.TopicPartition, err))
		}
	}
	return check.risks(), check.unknown.Err()
}

// startCheck sorts the partitions that a node would lead by the step that saves them.
type startCheck struct {
	*View
	id int32
	// offline counts the cluster's partitions without a leader, and electable those for which the node's start is no better than an election.
	offline, electable int
	// behind have a survivor with more of the log, and example describes the first of them.
	behind  []store.TopicPartition
	example string
	// unmatched may have more of the log on the brokers in down.
	unmatched []store.TopicPartition
	down      []int32
	// gone have no other replica.
	gone    []store.TopicPartition
	unknown failure.List
}

// wouldLead returns the partitions that the controller would give to the node.
func (c *startCheck) wouldLead(ctx context.Context, all []live.Topic) []live.Topic {
	var waiting []live.Topic
	for _, t := range all {
		t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p kraft.Partition) bool {
			// A killed broker leads until its session runs out.
			offline := p.Leader == kraft.NoLeader || p.Leader == c.id && len(p.ISR) == 1
			if offline {
				c.offline++
			}
			return !offline || !slices.Contains(p.Replicas, c.id)
		})
		if len(t.Partitions) > 0 {
			waiting = append(waiting, t)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	c.Client.AddELR(ctx, waiting)
	const uncleanKey = "unclean.leader.election.enable"
	settings, err := c.Client.TopicSettings(ctx, live.NamesOf(waiting), []string{uncleanKey})
	c.unknown.Add(err)
	for i := range waiting {
		t := &waiting[i]
		if settings[t.Name].Topic[uncleanKey] != "true" {
			t.Partitions = slices.DeleteFunc(t.Partitions, func(p kraft.Partition) bool {
				eligible := Eligible(p) // empty if the cluster does not tell
				return len(eligible) > 0 && !slices.Contains(eligible, c.id)
			})
		}
	}
	return slices.DeleteFunc(waiting, func(t live.Topic) bool { return len(t.Partitions) == 0 })
}

func (c *startCheck) judge(s Survival, topicID kraft.UUID) error {
	own, present, err := c.ownTip(s.TopicPartition, topicID)
	if err != nil {
		return err
	}
	down := slices.DeleteFunc(s.Down, func(id int32) bool { return id == c.id })
	eligible := Eligible(s.State)
	suspect := !present || len(eligible) > 0 && !slices.Contains(eligible, c.id)
	behind := len(s.Survivors) > 0 && own.Compare(s.Survivors[0].Tip) < 0
	if (behind || !present) && len(down) == 0 {
		c.electable++
	}
	switch {
	case (suspect || behind) && len(down) > 0:
		c.unmatched, c.down = append(c.unmatched, s.TopicPartition), append(c.down, down...)
	case behind:
		best := s.Survivors[0]
		c.behind = append(c.behind, s.TopicPartition)
		c.example = cmp.Or(c.example, fmt.Sprintf("%s ends at offset %d here, and at %d on broker %d", s.TopicPartition, own.End, best.End, best.Broker))
	case !present && len(s.State.Replicas) == 1:
		c.gone = append(c.gone, s.TopicPartition)
	case len(s.Survivors)+len(down) < len(s.State.Replicas)-1: // the node itself cannot answer
		return s.Unknown
	}
	return nil
}

// ownTip returns how far the node's replica reaches, and whether it has one at all.
func (c *startCheck) ownTip(tp store.TopicPartition, topicID kraft.UUID) (tip live.Tip, present bool, err error) {
	tip.Epoch = live.NoEpoch
	p := c.node.Partition(tp)
	if p == nil {
		return tip, false, c.hiddenDir()
	}
	if id, err := p.TopicID(); err != nil || !id.IsZero() && id != topicID {
		return tip, false, err
	}
	log, err := p.Log()
	if err != nil {
		return tip, true, err
	}
	if tip.End, err = log.EndOffset(); err != nil {
		return tip, true, err
	}
	epochs, err := p.LeaderEpochs()
	for _, epoch := range epochs {
		if epoch.Start < tip.End {
			tip.Epoch = epoch.Epoch
		}
	}
	return tip, true, err
}

// hiddenDir says why a partition that was not found may be on the node all the same.
func (c *startCheck) hiddenDir() error {
	for _, dir := range c.node.Dirs {
		if dir.Err != nil && !errors.Is(dir.Err, fs.ErrNotExist) && !errors.Is(dir.Err, store.ErrNotFormatted) {
			return dir.Err
		}
	}
	if c.node.ServerProperties == nil {
		return c.node.CheckAllDirs()
	}
	return nil
}

func (c *startCheck) risks() (risks []RiskyStart) {
	if len(c.unmatched) > 0 {
		down := slices.Compact(slices.Sorted(slices.Values(c.down)))
		brokers := ui.Plural(len(down), "broker") + " " + ui.List(ui.Ints(down), 8)
		risks = append(risks, RiskyStart{
			Partitions: c.unmatched,
			Detail:     fmt.Sprintf("it would lead %s with a log that is empty or behind, and %s would truncate to match it", named(c.unmatched), brokers),
			Advice:     fmt.Sprintf("Do not start node %d yet. Start %s first, and check again. If that is impossible, kdir replicas elect --unclean elects the best replica that is up.", c.id, brokers),
		})
	}
	if len(c.behind) > 0 {
		risks = append(risks, RiskyStart{
			Partitions: c.behind,
			Detail:     fmt.Sprintf("it would lead %s with less of the log than another replica, which would truncate to match it (%s)", named(c.behind), c.example),
			Advice:     fmt.Sprintf("Do not start node %d yet. If its old log dirs still exist, put them back. Otherwise elect the best survivor first, and check again:", c.id),
			Command:    c.Suggest.Cluster.Command(c.election()...),
		})
	}
	if len(c.gone) > 0 {
		risks = append(risks, RiskyStart{
			Partitions: c.gone,
			Detail:     fmt.Sprintf("it had the only replica of %s, and would serve an empty log from offset 0", named(c.gone)),
			Advice:     "If the old log dirs or a backup exist, put the records back before the start. Otherwise they are lost, and the start loses nothing more.",
		})
	}
	return risks
}

// election leaves out the offline partitions that the node still has whole, or that another broker may.
func (c *startCheck) election() []string {
	words := []string{"replicas", "elect", "--unclean"}
	if c.electable == c.offline {
		return words
	}
	words = append(words, "--topic", c.behind[0].Topic)
	for _, tp := range c.behind {
		if tp.Topic == c.behind[0].Topic {
			words = append(words, "--partition", ui.Int(tp.Partition))
		}
	}
	return words
}

func named(partitions []store.TopicPartition) string {
	names := make([]string, len(partitions))
	for i, tp := range partitions {
		names[i] = tp.String()
	}
	return ui.List(names, 3)
}
