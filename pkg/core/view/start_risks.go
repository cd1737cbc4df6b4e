package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// NodeID returns the id under which the node would start, even if its dirs are empty.
func (v *View) NodeID() Fact[int32] {
	identity, err := v.node.Identity()
	if configured, set := v.node.ConfiguredID(); set && errors.Is(err, store.ErrNotFormatted) {
		return Known(configured)
	}
	return FactOf(identity.NodeID, err)
}

// StartRisks says where the start of a stopped node would make an empty or shorter replica the
// leader, whereupon the other replicas truncate their logs to match it. The error says what
// could not be checked. It is ErrClusterUnseen if the node has peers and no cluster was named.
func (v *View) StartRisks(ctx context.Context) (none StartRisks, _ error) {
	switch {
	case v.node == nil || v.node.Running() || v.Policy.ControllerOnly():
		return none, nil
	case !v.Mode.HasCluster() && v.HasPeers():
		return none, cmp.Or(v.Unreached, ErrClusterUnseen)
	case !v.Mode.HasCluster():
		return none, nil
	}
	id := v.NodeID()
	if err := cmp.Or(id.Reason, v.Client.CheckMember(v.node)); err != nil {
		return none, err
	}
	all, err := v.liveTopics(ctx)
	if err != nil {
		return none, err
	}
	check := startCheck{View: v, found: StartRisks{NodeID: id.Value}}
	check.unknown.Add(v.Client.MissingTopics(ctx, all, filter.Filter{}))
	topics := check.wouldLead(ctx, all)
	survivals, err := Survivals(ctx, v.Client, topics)
	check.unknown.Add(err)
	ids := map[string]kraft.UUID{}
	for _, t := range topics {
		ids[t.Name] = t.ID
	}
	for _, s := range survivals {
		if err := check.classify(s, ids[s.Topic]); err != nil {
			check.unknown.Add(fmt.Errorf("%s: %w", s.TopicPartition, err))
		}
	}
	return check.found, check.unknown.Err()
}

// StartRisks sorts the partitions that a stopped node would lead by the step that saves their records.
type StartRisks struct {
	NodeID int32
	// Offline counts the cluster's partitions without a leader, and Electable those for which the node's start is no better than an election.
	Offline, Electable int
	// Behind have a survivor with more of the log. For the first of them that is Best, and the node's replica ends at OwnEnd.
	Behind []store.TopicPartition
	Best   Survivor
	OwnEnd record.Offset
	// Unmatched may have more of the log on the brokers in Down.
	Unmatched []store.TopicPartition
	Down      []int32
	// Gone have no other replica.
	Gone []store.TopicPartition
}

type startCheck struct {
	*View
	found   StartRisks
	unknown failure.List
}

// wouldLead returns the partitions that the controller would give to the node.
func (c *startCheck) wouldLead(ctx context.Context, all []live.Topic) []live.Topic {
	var waiting []live.Topic
	for _, t := range all {
		t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p kraft.Partition) bool {
			// A killed broker leads until its session runs out.
			offline := p.Leader == kraft.NoLeader || p.Leader == c.found.NodeID && len(p.ISR) == 1
			if offline {
				c.found.Offline++
			}
			return !offline || !slices.Contains(p.Replicas, c.found.NodeID)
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
				return len(eligible) > 0 && !slices.Contains(eligible, c.found.NodeID)
			})
		}
	}
	return slices.DeleteFunc(waiting, func(t live.Topic) bool { return len(t.Partitions) == 0 })
}

func (c *startCheck) classify(s Survival, topicID kraft.UUID) error {
	own, present, err := c.ownTip(s.TopicPartition, topicID)
	if err != nil {
		return err
	}
	down := slices.DeleteFunc(s.Down, func(id int32) bool { return id == c.found.NodeID })
	eligible := Eligible(s.State)
	suspect := !present || len(eligible) > 0 && !slices.Contains(eligible, c.found.NodeID)
	behind := len(s.Survivors) > 0 && own.Compare(s.Survivors[0].Tip) < 0
	if (behind || !present) && len(down) == 0 {
		c.found.Electable++
	}
	switch {
	case (suspect || behind) && len(down) > 0:
		c.found.Unmatched, c.found.Down = append(c.found.Unmatched, s.TopicPartition), append(c.found.Down, down...)
	case behind:
		if len(c.found.Behind) == 0 {
			c.found.Best, c.found.OwnEnd = s.Survivors[0], own.End
		}
		c.found.Behind = append(c.found.Behind, s.TopicPartition)
	case !present && len(s.State.Replicas) == 1:
		c.found.Gone = append(c.found.Gone, s.TopicPartition)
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
