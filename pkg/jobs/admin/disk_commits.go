package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/coordinator"
)

// A running cluster deletes the groups' commits along with a topic. A broker that starts after
// the deletion does not, and would give them to the next topic of that name. So kdir does it.

// groupCommits is what a node's __consumer_offsets holds.
type groupCommits struct {
	byTopic map[string][]coordinator.Key
	unread  error // why there may be more
}

func (d *diskBackEnd) readCommits(ctx context.Context) *groupCommits {
	if d.commits == nil {
		d.commits = &groupCommits{}
		// Only a node that is a whole cluster deletes topics offline.
		if d.node != nil && d.node.Standalone() {
			d.commits.byTopic, d.commits.unread = groups.CommitsByTopic(ctx, d.view)
		}
	}
	return d.commits
}

// topicsWithOnlyCommits returns the deleted topics that groups still have commits on.
func (d *diskBackEnd) topicsWithOnlyCommits(ctx context.Context) (names []string) {
	for name := range d.readCommits(ctx).byTopic {
		if d.image.Topics[name] == nil && CheckTopicName(name) == nil {
			names = append(names, name)
		}
	}
	return names
}

// planCommits gives each deletion the commits that go with it.
func (d *diskBackEnd) planCommits(ctx context.Context, steps []*Step) {
	if slices.ContainsFunc(steps, func(s *Step) bool { return s.Action == DeleteTopic && s.Name == store.OffsetsTopic }) {
		return // they all go
	}
	for _, step := range steps {
		if step.Action != DeleteTopic {
			continue
		}
		found := d.readCommits(ctx)
		step.commits, step.commitsUnread = found.byTopic[step.Name], found.unread
		for _, key := range step.commits {
			step.Groups = append(step.Groups, key.Group)
		}
		step.Groups = slices.Compact(step.Groups)
		if found.unread != nil {
			step.warn(
				fmt.Sprintf(
					"Some commits cannot be read, and any on %s would stay and apply to the next topic of that name: %v.",
					step.Name,
					found.unread,
				),
			)
		}
	}
}

// deleteCommits stamps the tombstones with the time of the deletion, by which an undelete knows to pass over them.
func (d *diskBackEnd) deleteCommits(steps []*Step, deleted time.Time) error {
	var batches []groups.Batch
	for _, step := range steps {
		batches = append(batches, groups.Tombstones(step.commits)...)
	}
	return groups.AppendCommits(d.writer, batches, deleted)
}

// commitsLeft fails unless every commit on the deleted topics is known to be gone.
func commitsLeft(steps []*Step, failed error) error {
	for _, step := range steps {
		if failed == nil {
			failed = step.commitsUnread
		}
	}
	if failed == nil {
		return nil
	}
	return fmt.Errorf(
		"the groups' commits on what was deleted may remain, and would apply to the next topic of that name; correct this, and run the command again: %w",
		failed,
	)
}

func (s *Step) printCommits(page *ui.Page) {
	const maxNamed = 8
	if len(s.Groups) > 0 {
		page.Line("  The commits of %s go with it: %s.", ui.Count(len(s.Groups), "group"), ui.List(s.Groups, maxNamed))
	}
}
