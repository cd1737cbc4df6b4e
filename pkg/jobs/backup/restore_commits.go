package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// planCommits gives the groups their positions. In a topic that exists, a group keeps the commit that it already has, unless it is outside the records or at their very start, as after reading the topic while it was
// empty. Where the topic is new, any such commit is left from an earlier topic.
func (p *restorePlanner) planCommits(t *savedTopic, exists bool, endNow func(partition int32) record.Offset) error {
	if len(t.Commits) == 0 {
		return nil
	}
	current, err := p.positions()
	if err != nil {
		return err
	}
	var kept, active []string
	for _, c := range t.Commits {
		saved, tp := t.Partition(c.Partition), store.TopicPartition{Topic: t.as, Partition: c.Partition}
		if saved == nil {
			continue
		}
		offset := min(max(c.Offset, saved.Start), saved.End)
		switch held, has := current.commits[tp][c.Group]; {
		case exists && has && held == offset:
		case exists && has && held > saved.Start && held <= max(saved.End, endNow(c.Partition)):
			kept = append(kept, c.Group)
		case current.active[c.Group]:
			active = append(active, c.Group)
		default:
			p.Commits = append(p.Commits, Commit{Group: c.Group, TopicPartition: tp, Offset: offset, metadata: c.Metadata})
		}
	}
	if active = slices.Compact(active); len(active) > 0 {
		if t.as == t.Name {
			return fmt.Errorf(
				"these groups have members, so their commits on %s cannot be restored; stop their consumers first: %s",
				t.as,
				ui.List(active, maxNamed),
			)
		}
		p.note(
			"These groups have members, so they get no commits on %s: %s. If they are to read it, stop their consumers and run this again.",
			t.as,
			ui.List(active, maxNamed),
		)
	}
	if kept = slices.Compact(kept); len(kept) > 0 {
		p.note("These groups keep the commits that they have on %s: %s.", t.as, ui.List(kept, maxNamed))
	}
	return nil
}

// commitThroughCluster sets the planned commits on a topic, and drops those that failed from the report.
func (r *Restore) commitThroughCluster(ctx context.Context, topic string) error {
	byGroup, planned := map[string]map[store.TopicPartition]coordinator.Commit{}, []Commit{}
	for _, c := range r.Commits {
		if c.Topic != topic {
			continue
		}
		if planned = append(planned, c); byGroup[c.Group] == nil {
			byGroup[c.Group] = map[store.TopicPartition]coordinator.Commit{}
		}
		byGroup[c.Group][c.TopicPartition] = coordinator.Commit{Offset: c.Offset, Metadata: c.metadata}
	}
	errs := store.Each(groupsOf(planned), func(group string) (err error) {
		// A group's coordinator may not know yet of a topic that was created just now.
		_ = r.await(ctx, func() error {
			var moved []store.TopicPartition
			moved, err = r.view.Client.CommitWithMetadata(ctx, group, byGroup[group])
			for _, tp := range moved {
				delete(byGroup[group], tp)
			}
			if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) ||
				errors.Is(err, kerr.CoordinatorNotAvailable) {
				return err
			}
			return nil
		})
		return err
	})
	before := len(r.Commits)
	r.Commits = slices.DeleteFunc(r.Commits,
		func(c Commit) bool { _, failed := byGroup[c.Group][c.TopicPartition]; return failed })
	if err := failure.Join(errs...); err != nil {
		return fmt.Errorf("%s on %s could not be restored; run this again: %w", ui.Count(before-len(r.Commits), "commit"),
			topic, err)
	}
	return nil
}
