package backup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
	"kdir/store/repository"
)

const (
	// commitsPerBatch keeps a batch far below any segment.bytes, whatever the commits' metadata.
	commitsPerBatch = 100
	// clockSkew is how far a group's coordinator and the controller may disagree on when a topic was deleted.
	clockSkew = 10 * time.Second
)

// Commit is a position that a group gets back.
type Commit struct {
	Group string `json:"group"`
	store.TopicPartition
	Offset record.Offset `json:"offset"`

	metadata string
}

func byGroup(a, b repository.Commit) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Partition, b.Partition))
}

func commitsByTopic(groups []view.Group) map[string][]repository.Commit {
	commits := map[string][]repository.Commit{}
	for _, g := range groups {
		for _, c := range g.Commits {
			if c.Offset >= 0 {
				commits[c.Topic] = append(commits[c.Topic],
					repository.Commit{Group: g.Name, Partition: c.Partition, Offset: c.Offset, Metadata: c.Metadata})
			}
		}
	}
	return commits
}

// commitsBefore returns the commits that a topic had when it was deleted. The coordinator
// has written tombstones for them since, but they stay in its log until that is compacted.
func commitsBefore(ctx context.Context, v *view.View, topic *store.RemovedTopic) (commits []repository.Commit, unseen []error) {
	slack := record.Timestamp(0)
	if !v.Standalone() {
		slack = record.Timestamp(clockSkew.Milliseconds())
	}
	logs, unseen := v.CommitLogs(nil)
	byLog, errs := store.TryEach(logs,
		func(log *store.Log) ([]repository.Commit, error) { return commitsIn(ctx, log, topic, slack) })
	commits = slices.Concat(byLog...)
	slices.SortFunc(commits, byGroup)
	return commits, slices.DeleteFunc(append(unseen, errs...), func(err error) bool { return err == nil })
}

func commitsIn(
	ctx context.Context,
	log *store.Log,
	topic *store.RemovedTopic,
	slack record.Timestamp,
) ([]repository.Commit, error) {
	outcomes, err := log.Outcomes()
	if err != nil {
		return nil, err
	}
	decoder, last := log.NewDecoder(), map[coordinator.Key]repository.Commit{}
	for batch, err := range log.Batches(0, store.Checked) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if !outcomes.Committed(batch.Batch) {
			continue
		}
		records, err := batch.Records(decoder)
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			key, err := coordinator.ParseKey(r.Key)
			switch {
			case err != nil || key.Kind != coordinator.KindCommit || key.Topic != topic.Name:
			case r.Value == nil && r.Timestamp < topic.Time-slack: // the group was deleted, or had expired
				delete(last, key)
			case r.Value != nil && r.Timestamp <= topic.Time+slack:
				var c coordinator.Commit
				if c, err = coordinator.ParseCommit(r.Value); c.Offset >= 0 && (c.TopicID.IsZero() || c.TopicID == topic.ID) {
					last[key] = repository.Commit{
						Group:     key.Group,
						Partition: key.Partition,
						Offset:    c.Offset,
						Metadata:  c.Metadata,
					}
				}
			}
			if err != nil {
				return nil, fmt.Errorf("%s, offset %d: %w", batch.Segment.Log.Path(), r.Offset, err)
			}
		}
	}
	return slices.Collect(maps.Values(last)), nil
}

// positions are the commits that the target has now.
type positions struct {
	commits map[store.TopicPartition]map[string]record.Offset
	// active groups have members, so their coordinator takes no commit from outside.
	active map[string]bool
}

// readPositions assumes that a partition of __consumer_offsets which a standalone node lacks has not been created yet.
func readPositions(ctx context.Context, v *view.View, wanted view.Selection) (positions, error) {
	if v.Node() == nil && !v.Mode.HasCluster() {
		return positions{}, nil
	}
	groups, unseen := v.Groups(ctx, wanted)
	if unseen = slices.DeleteFunc(unseen, store.IsNotLocal); len(unseen) > 0 {
		return positions{}, fmt.Errorf("the groups' commits cannot be read: %w", unseen.Err())
	}
	commits, _ := view.CommitsOf(groups, nil) // a share group has none to keep
	active := map[string]bool{}
	for _, g := range groups {
		active[g.Name] = v.Live() && g.Members > 0
	}
	return positions{commits, active}, nil
}

// checkCommittable says why commitOnDisk would refuse, so that a plan can say it too.
func checkCommittable(node *store.Node, restored []Commit) error {
	seen := map[store.TopicPartition]bool{}
	for _, group := range groupsOf(restored) {
		if tp := groups.PartitionOf(node, group); !seen[tp] {
			seen[tp] = true
			if err := groups.CheckOffsetsTopic(node, group); err != nil {
				return err
			}
		}
	}
	return nil
}

func commitOnDisk(w *store.Writer, restored []Commit, now time.Time) error {
	var batches []groups.Batch
	for _, c := range restored {
		if last := len(batches) - 1; last < 0 || batches[last].Group != c.Group || len(batches[last].Records) == commitsPerBatch {
			batches = append(batches, groups.Batch{Group: c.Group})
		}
		last := &batches[len(batches)-1]
		last.Records = append(last.Records, groups.Record(c.Group, c.TopicPartition, c.Offset, c.metadata, now))
	}
	return groups.AppendCommits(w, batches, now)
}

func commitChanges(commits []Commit) (changes []change.Change) {
	for _, c := range commits {
		changes = append(
			changes,
			change.Change{
				Action:    "commit_offset",
				Topic:     c.Topic,
				Partition: &c.Partition,
				Detail:    fmt.Sprintf("group %s at offset %d", c.Group, c.Offset),
			},
		)
	}
	return changes
}

func groupsOf(commits []Commit) (groups []string) {
	for _, c := range commits {
		groups = append(groups, c.Group)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

func printCommits(page *ui.Page, commits []Commit) {
	if groups := groupsOf(commits); len(groups) > 0 {
		page.Line("%s %s of %s: %s.", page.Tense("Restored", "Would restore"), ui.Count(len(commits), "commit"),
			ui.Count(len(groups), "group"), ui.List(groups, maxNamed))
	}
}
