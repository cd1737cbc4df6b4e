package view

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/units"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Group is a group that exists, or has commits.
type Group struct {
	Name string
	// Protocol is coordinator.Classic too for consumers that only commit.
	Protocol coordinator.Protocol
	// ProtocolType is what a classic group's members are, such as "consumer" or "connect". It is "" if none has joined.
	ProtocolType string
	// Members is how many the coordinator last recorded.
	Members int
	Commits []Commit // by topic and partition
	// Progress takes their place in a share group: each is the first offset that it has not finished with.
	Progress []Commit
	// Pending are the commits of transactions that have not ended.
	Pending []Commit
	// Uncommitted are the partitions that a member was given, and that have no commit. Their offset is -1.
	Uncommitted []Commit
	// Live is what a running coordinator says, or nil.
	Live *live.Group
}

// State is Kafka's word for it. The disk tells only whether the group has members.
func (g Group) State() string {
	switch {
	case g.Live != nil:
		return g.Live.State
	case g.Members > 0:
		return "Stable"
	}
	return "Empty"
}

// Commit is a group's position on one partition.
type Commit struct {
	store.TopicPartition
	coordinator.Commit
	// Consumer has the partition now. Only a running cluster knows.
	Consumer *live.Member
	// Finished counts the offsets from Offset on that a share group has finished with.
	Finished int64
}

// Selection picks groups by name, with * as a wildcard. An empty one picks all.
type Selection []string

// Match reports whether the selection picks a group.
func (s Selection) Match(group string) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(pattern string) bool { return filter.Glob(pattern, group) })
}

func (s Selection) literal() bool {
	return len(s) > 0 && !slices.ContainsFunc(s, filter.IsPattern)
}

// ErrDeleted marks a partition that the cluster no longer has.
var ErrDeleted = errors.New("the partition no longer exists")

// Groups returns the selected groups, and maybe others, by name, and why the selection may have more.
// A running cluster's word beats the disk's. It leaves out the commits on the topics of TopicGaps.
func (v *View) Groups(ctx context.Context, selection Selection) ([]Group, Gaps) {
	if v.Mode.HasCluster() {
		return v.askGroups(ctx, selection, v.Client.DescribeGroup)
	}
	logs, gaps := v.CommitLogs(selection)
	return v.readGroups(ctx, logs, gaps)
}

// GroupPositions is Groups, of all groups, for a caller that does not need their members. It takes fewer rights.
func (v *View) GroupPositions(ctx context.Context) ([]Group, Gaps) {
	if v.Mode.HasCluster() {
		return v.askGroups(ctx, nil, v.Client.AddPositions)
	}
	return v.Groups(ctx, nil)
}

// Commits returns each group's position on each partition, share groups too, and why there may be
// more. It gives up on a __consumer_offsets of more than maxBytes.
func (v *View) Commits(
	ctx context.Context,
	maxBytes int64,
) (commits map[store.TopicPartition]map[string]record.Offset, incomplete error) {
	if v.Mode.HasCluster() {
		return readersOf(v.GroupPositions(ctx))
	}
	logs, gaps := v.CommitLogs(nil)
	if size := LogBytes(logs); size > maxBytes {
		return nil, fmt.Errorf("%s holds %s, which only --keep-unread reads", store.OffsetsTopic, units.FormatSize(size))
	}
	commits, incomplete = readersOf(v.readGroups(ctx, logs, gaps))
	if incomplete == nil && v.MayBeStale() {
		incomplete = errStaleCommits
	}
	return commits, incomplete
}

var errStaleCommits = errors.New(
	"groups may have begun or gone back on other brokers since this one stopped; add --bootstrap-server",
)

// CommitsOf returns the commits of groups that have been read. A share group has none.
func CommitsOf(groups []Group, gaps Gaps) (commits map[store.TopicPartition]map[string]record.Offset, incomplete error) {
	commits = map[store.TopicPartition]map[string]record.Offset{}
	for _, g := range groups {
		for _, c := range g.Commits {
			if commits[c.TopicPartition] == nil {
				commits[c.TopicPartition] = map[string]record.Offset{}
			}
			if c.Offset >= 0 {
				commits[c.TopicPartition][g.Name] = c.Offset
			}
		}
	}
	return commits, gaps.Err()
}

func (v *View) askGroups(
	ctx context.Context,
	selection Selection,
	describe func(context.Context, live.Group) (live.Group, error),
) (groups []Group, gaps Gaps) {
	var listed []live.Group
	if selection.literal() {
		listed, gaps = v.Client.FindGroups(ctx, selection)
	} else {
		listed, gaps = v.Client.AllGroups(ctx)
	}
	answers, errs := store.TryEach(listed, func(g live.Group) (live.Group, error) {
		if !selection.Match(g.Name) {
			return g, nil // its name stays, to suggest for a near miss
		}
		return describe(ctx, g)
	})
	for i, group := range answers {
		if errs[i] == nil {
			groups = append(groups, groupOf(group))
		}
	}
	gaps.Add(errs...)
	return groups, gaps
}

func groupOf(from live.Group) Group {
	g := Group{Name: from.Name, Protocol: from.Protocol, ProtocolType: from.ProtocolType, Members: len(from.Members), Live: &from}
	owners := map[store.TopicPartition]*live.Member{}
	for _, member := range from.Members {
		for _, tp := range member.Assigned {
			owners[tp] = &member
		}
	}
	for _, tp := range slices.SortedFunc(maps.Keys(from.Commits), store.TopicPartition.Compare) {
		g.Commits = append(g.Commits, Commit{TopicPartition: tp, Commit: from.Commits[tp], Consumer: owners[tp]})
	}
	for tp, progress := range from.Progress {
		g.addProgress(tp, progress.Start, progress.Finished)
	}
	for tp, owner := range owners {
		g.assign(tp, kraft.UUID{}, owner)
	}
	g.dropCommitted()
	return g
}

func (g *Group) assign(tp store.TopicPartition, id kraft.UUID, to *live.Member) {
	none := coordinator.Commit{Offset: -1, LeaderEpoch: -1, Time: record.NoTimestamp, TopicID: id}
	g.Uncommitted = append(g.Uncommitted, Commit{TopicPartition: tp, Commit: none, Consumer: to})
}

// dropCommitted leaves of the assigned partitions those without a commit, in order.
func (g *Group) dropCommitted() {
	slices.SortFunc(g.Progress, byPartition)
	g.Uncommitted = slices.DeleteFunc(g.Uncommitted, func(c Commit) bool {
		_, committed := slices.BinarySearchFunc(g.Commits, c, byPartition)
		_, begun := slices.BinarySearchFunc(g.Progress, c, byPartition)
		return committed || begun || c.Topic == ""
	})
	slices.SortFunc(g.Uncommitted, byPartition)
	g.Uncommitted = slices.CompactFunc(g.Uncommitted, func(a, b Commit) bool { return byPartition(a, b) == 0 })
}

func byPartition(a, b Commit) int { return a.Compare(b.TopicPartition) }

// Positions returns the commits or the progress, and the assigned partitions without one, in order.
func (g Group) Positions() []Commit {
	return slices.SortedFunc(slices.Values(slices.Concat(g.Commits, g.Progress, g.Uncommitted)), byPartition)
}
