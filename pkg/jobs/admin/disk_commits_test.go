package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// diskWithCommits has two groups, each with a commit on the topics kept and old.
func diskWithCommits(t *testing.T) *storetest.Disk {
	fill := func(log *storetest.Log) { log.Add(storetest.Record(1, "k", strings.Repeat("v", 200_000))) }
	disk := storetest.LoadDisk(t, storetest.Build(t, storetest.Node{Topics: []storetest.Topic{
		{
			Name: "kept",
		},
		{Name: "old", Fill: fill},
		{Name: store.OffsetsTopic, Partitions: 2, Configs: map[string]string{"cleanup.policy": "compact"}},
	}}))
	var batches []groups.Batch
	for _, group := range []string{"a", "b"} {
		for _, topic := range []string{"kept", "old"} {
			batches = append(
				batches,
				groups.Batch{
					Group:   group,
					Records: []record.Record{groups.Record(group, store.TopicPartition{Topic: topic}, 0, "", time.Now())},
				},
			)
		}
	}
	w := storetest.OK(store.Lock(optionsOn(disk)))
	storetest.Must(t, errors.Join(groups.AppendCommits(w, batches, time.Now()), w.Close()))
	return disk
}

func deletingOld(ctx context.Context, c *Editor) (*Plan, error) {
	names, err := SelectForDeletion(ctx, c, filter.Filter{Topics: []string{"old"}}, true)
	if err != nil {
		return nil, err
	}
	return PlanDelete(ctx, c, names, false)
}

// committed counts the commits on each topic, and reports whether old exists.
func committed(t *testing.T, disk *storetest.Disk) (counts map[string]int, oldExists bool) {
	node, counts := storetest.OK(store.Open(optionsOn(disk))), map[string]int{}
	groups, gaps := view.New(view.Source{Nodes: store.Cluster{node}}).Groups(t.Context(), nil)
	storetest.Must(t, gaps.Err())
	for _, g := range groups {
		for _, c := range g.Commits {
			counts[c.Topic]++
		}
	}
	return counts, storetest.OK(node.Metadata()).Topics["old"] != nil
}

func checkOnlyKeptIsCommitted(t *testing.T, disk *storetest.Disk) {
	if counts, oldExists := committed(t, disk); oldExists || !maps.Equal(counts, map[string]int{"kept": 2}) {
		t.Errorf("the commits are %v, and old exists: %t", counts, oldExists)
	}
}

func TestADeletionTakesItsCommitsAtEveryCrash(t *testing.T) {
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error { return run(t.Context(), disk, deletingOld) },
		Survived: func(t *testing.T, disk *storetest.Disk) {
			if counts, oldExists := committed(t, disk); counts["kept"] != 2 || oldExists && counts["old"] != 2 {
				t.Errorf("a topic that exists has lost commits: %v", counts)
			}
		},
		Completed: checkOnlyKeptIsCommitted,
	}.Over(t, diskWithCommits(t))
}

// Whatever room there is, either nothing is deleted or the commits go too.
func TestADeletionTakesItsCommitsOnANearlyFullDisk(t *testing.T) {
	original, deletions := diskWithCommits(t), 0
	for free := int64(0); free < 64<<10; free += 2 << 10 {
		disk := original.Clone()
		disk.SetFree(free)
		err := run(t.Context(), disk, deletingOld)
		if _, oldExists := committed(t, disk); !oldExists {
			storetest.Must(t, err)
			checkOnlyKeptIsCommitted(t, disk)
			deletions++
		}
	}
	if deletions == 0 {
		t.Error("there was never room")
	}
}

func TestUnreadableCommitsFailADeletionButDoNotPreventIt(t *testing.T) {
	disk := diskWithCommits(t)
	node := storetest.OK(store.Open(optionsOn(disk)))
	at := slices.IndexFunc(node.Partitions(),
		func(p *store.Partition) bool { return p.TopicPartition == groups.PartitionOf(node, "a") })
	file := storetest.OK(disk.Update(storetest.OK(node.Partitions()[at].Log()).Active().Log.Path()))
	storetest.OK(file.WriteAt([]byte("damage"), 70))
	storetest.Must(t, file.Close())
	err := run(t.Context(), disk, deletingOld)
	if topics := summary(
		t,
		storetest.OK(store.Open(optionsOn(disk))),
	); err == nil || !strings.Contains(err.Error(), "commits on what was deleted may remain") ||
		strings.Contains(topics, "old") {
		t.Errorf("got %v, leaving %s", err, topics)
	}
}
