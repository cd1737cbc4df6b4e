package backup

import (
	"context"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/store/record"
	"kdir/store/repository"
)

// A run that cannot read a partition, as when its topic is deleted meanwhile, keeps the earlier copy of it. The snapshot
// then has later transactions without their records on that partition.

// maxAborted is how long a span of such transactions a point in time aborts. With more at stake, the user chooses.
const maxAborted = time.Hour

// behind is what a snapshot holds of some topics from before transactions that it has on their other partitions.
type behind struct {
	partitions []string
	// whole is the earlier snapshot that has those copies and nothing behind. It is nil if there is none.
	whole *repository.Snapshot
}

// findBehind leaves out the partitions of which next, which may be nil, has a later copy.
func (s *Source) findBehind(
	ctx context.Context,
	snapshot *repository.Snapshot,
	names []string,
	next map[string]*repository.Topic,
) (found behind) {
	var oldest repository.Partition
	for _, name := range names {
		t := snapshot.Topic(name)
		for _, p := range partitionsBehind(t) {
			if later := next[name].Partition(p.Number); later != nil && next[name].ID == t.ID && later.Run != p.Run {
				continue
			}
			if found.partitions == nil || p.Time < oldest.Time {
				oldest = p
			}
			found.partitions = append(found.partitions, partitionNames(name, []int32{p.Number})...)
		}
	}
	if found.partitions == nil {
		return found
	}
	earlier, err := s.repository.LoadOf(ctx, oldest.Run) // it may have been pruned
	if err == nil && !slices.ContainsFunc(names, func(name string) bool { return partitionsBehind(earlier.Topic(name)) != nil }) {
		found.whole = earlier
	}
	return found
}

func partitionsBehind(t *repository.Topic) (found []repository.Partition) {
	if t == nil {
		return nil
	}
	lastCommits := map[string]record.Timestamp{} // by run
	for _, p := range t.Partitions {
		for _, producer := range p.Producers {
			lastCommits[p.Run] = max(lastCommits[p.Run], producer.LastCommit)
		}
	}
	for _, p := range t.Partitions {
		for run, last := range lastCommits {
			if run != p.Run && p.Time > 0 && last >= p.Time {
				found = append(found, p)
				break
			}
		}
	}
	return found
}

func (s *Source) warnOfBehind(b behind) {
	advice := ""
	if b.whole != nil {
		advice = " To have every transaction whole, pass --snapshot " + b.whole.ID + "."
	}
	if b.partitions != nil {
		s.risk(
			"The backup's copy of %s is older than transactions on the other partitions, so consumers may get only a part of those.%s",
			ui.List(b.partitions, maxNamed),
			advice,
		)
	}
}
