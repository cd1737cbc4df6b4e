package backup

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/repository"
)

// staleAfter leaves room for daily runs, on one broker after another.
const staleAfter = 36 * time.Hour

// assemble fills a snapshot with what the tasks have copied, and carries the rest over from the parent.
func (r *run) assemble(s *repository.Snapshot, tasks []*task, existing map[string]*kraft.Topic, isSure func(topic string) bool) {
	parent, taken := r.writer.Parent, map[string]*repository.Topic{}
	if parent.ClusterID != "" && s.ClusterID != "" && parent.ClusterID != s.ClusterID {
		r.report.fallShort("Snapshot %s was of another cluster, %s. A prune treats the snapshots of both alike.", parent.ID,
			parent.ClusterID)
	}
	var lost, holes, skipped, damaged []string
	for _, t := range tasks {
		if t.err != nil {
			r.report.Skipped.Add(t.TopicPartition, t.err)
			continue
		}
		t.topic.Put(t.result.Partition)
		taken[t.Topic], damaged = t.topic, append(damaged, t.result.damaged...)
		r.report.add(t, r.options.Deleted)
		if gone := t.result.lost; !gone.isEmpty() {
			lost = append(lost, fmt.Sprintf("%s within offsets %d to %d", t.TopicPartition, gone.first, gone.end-1))
		}
		if hole := t.result.hole; !hole.isEmpty() {
			holes = append(holes, fmt.Sprintf("%s within offsets %d to %d", t.TopicPartition, hole.first, hole.end-1))
		}
		if t.earlier != nil && t.result.Start > t.earlier.End && t.result.Branch == t.earlier.Branch {
			skipped = append(skipped, fmt.Sprintf("%s, offsets %d to %d", t.TopicPartition, t.earlier.End, t.result.Start-1))
		}
	}
	var replaced, deleted []string
	for _, earlier := range parent.Topics {
		if t := taken[earlier.Name]; t != nil {
			if !t.SameTopic(&earlier) {
				replaced, t.EarlierTopicIn = append(replaced, t.Name), parent.ID
			}
			continue
		}
		t, now := earlier.Clone(), existing[earlier.Name]
		exists := now != nil && t.SameTopic(&repository.Topic{ID: now.ID})
		if !exists && !t.Deleted && isSure(t.Name) {
			t.Deleted, deleted = true, append(deleted, t.Name)
		}
		t.Deleted = t.Deleted && !exists
		// A topic that is gone stays until the last snapshot that read it is pruned.
		mayBeGone := t.Deleted ||
			!exists && existing == nil && r.Filter.MatchTopic(t.Name) && !r.options.Deleted && r.isStale(t.Time)
		if !mayBeGone ||
			slices.ContainsFunc(t.Partitions, func(p repository.Partition) bool { return r.writer.HasSnapshotOf(p.Run) }) {
			taken[t.Name] = &t
		}
	}
	for _, name := range slices.Sorted(maps.Keys(taken)) {
		s.Topics = append(s.Topics, *taken[name])
	}
	slices.Sort(damaged)
	sayOfNames(r.report.fallShort, lost,
		"The log has lost records that no policy removed: %s. Snapshot "+parent.ID+" has them, until it is pruned.")
	sayOfNames(r.report.fallShort, holes,
		"The log has lost records that no policy removed, before any run could copy them: %s. Another replica may have them.")
	sayOfNames(r.report.fallShort, replaced,
		"Deleted and made again: %s. Snapshot "+parent.ID+" has the earlier records, until it is pruned.")
	sayOfNames(r.report.warn, deleted,
		"Deleted since the last run: %s. Later snapshots keep the records until "+parent.ID+" is pruned.")
	sayOfNames(
		r.report.warn,
		slices.Compact(damaged),
		"Missing from the repository, or damaged: %s. This snapshot does without them; kdir backups verify names those that cannot.",
	)
	sayOfNames(r.report.warn, skipped, "Gone from the log before any run could copy them: %s.")
	r.tellOfErasures(tasks)
	r.checkRemoteParts(tasks)
	r.checkEnds(tasks)
	r.checkKeys(s)
}

// checkRemoteParts names the tiered partitions whose oldest records are neither on this node nor in the earlier copy.
func (r *run) checkRemoteParts(tasks []*task) {
	var current, deleted []string
	for _, t := range succeeding(tasks) {
		switch name := fmt.Sprintf("%s below offset %d", t.TopicPartition, t.result.Start); {
		case t.result.RemoteOffsets == 0:
		case t.topic.Deleted:
			deleted = append(deleted, name)
		default:
			current = append(current, name)
		}
	}
	sayOfNames(
		r.report.fallShort,
		current,
		"The backup lacks the remote part of %s, since a node has only the local segments. Run this with --bootstrap-server alone to get both.",
	)
	sayOfNames(r.report.warn, deleted, "The backup lacks the remote part of %s, which was deleted with the topic.")
}

// checkEnds names the partitions whose records stay out of the backup because a node's high watermark was set back.
func (r *run) checkEnds(tasks []*task) {
	var short []string
	for _, t := range succeeding(tasks) {
		if t.endLags && t.result.End < t.result.logEnd {
			short = append(short, fmt.Sprintf("%s from offset %d", t.TopicPartition, t.result.End))
		}
	}
	sayOfNames(r.report.fallShort, short,
		"The backup may lack acknowledged records of %s, since this node's high watermark is missing or has not caught up. "+
			"Run this on another replica, or again once the partition is in sync.")
}

// checkKeys names the partitions that an encrypted snapshot has carried over as other runs stored them.
func (r *run) checkKeys(s *repository.Snapshot) {
	if !r.writer.Encrypts() {
		return
	}
	var plain, plainDeleted, otherKeys []string
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			switch name := (store.TopicPartition{Topic: t.Name, Partition: p.Number}).String(); {
			case p.Index == nil || p.Resume.Key == r.writer.Key():
			case p.Resume.Key != "":
				otherKeys = append(otherKeys, name)
			case t.Deleted:
				plainDeleted = append(plainDeleted, name)
			default:
				plain = append(plain, name)
			}
		}
	}
	sayOfNames(r.report.fallShort, plain,
		"Still not encrypted, since this run did not copy them: %s. Back them up with --recipient too, and then prune.")
	sayOfNames(r.report.note, plainDeleted, "Deleted, and not encrypted until their last snapshot is pruned: %s.")
	sayOfNames(r.report.note, otherKeys,
		"Still encrypted to other recipients, since this run did not copy them: %s. Keep their keys.")
}

// sayOfNames formats a sentence with a list of names, unless the list is empty.
func sayOfNames(say func(format string, args ...any), names []string, format string) {
	if len(names) > 0 {
		say(format, ui.List(names, maxNamed))
	}
}

func (r *run) isStale(copied record.Timestamp) bool {
	return copied > 0 && r.Now.Sub(copied.Time()) > staleAfter
}

// checkCoverage names the selected partitions that the snapshot lacks, or holds only from long ago.
func (r *run) checkCoverage(s *repository.Snapshot, tasks []*task, existing map[string]*kraft.Topic) {
	attempted := map[store.TopicPartition]bool{}
	for _, t := range tasks {
		attempted[t.TopicPartition] = true
	}
	counts := map[string]int32{}
	for _, t := range s.Topics {
		if r.report.topic(t.Name) != nil || !t.Deleted && !r.options.Deleted && r.Filter.MatchTopic(t.Name) {
			counts[t.Name] = t.Count()
		}
	}
	for name, t := range existing {
		if !isInternal(name) && !r.options.Deleted && r.Filter.MatchTopic(name) {
			counts[name] = max(counts[name], int32(len(t.Partitions)))
		}
	}
	var nodeID view.Fact[int32]
	if r.Mode != view.OnCluster {
		nodeID = r.NodeID()
	}
	var missing, stale, vanished, untouched []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t, reported, shape := s.Topic(name), r.report.topic(name), existing[name]
		if t != nil && t.Deleted && reported == nil {
			t = nil // another topic has its name now
		}
		for number := range counts[name] {
			tp, p := store.TopicPartition{Topic: name, Partition: number}, t.Partition(number)
			belongsHere := nodeID.Known && shape != nil && shape.Partitions[number] != nil &&
				slices.Contains(shape.Partitions[number].Replicas, nodeID.Value)
			switch {
			case p == nil:
				if reported != nil {
					reported.Missing = append(reported.Missing, number)
				}
				if !attempted[tp] {
					missing = append(missing, tp.String())
				}
			case !t.Deleted && r.isStale(p.Time):
				if stale = append(stale, partitionAsOfTime(tp, p.Time)); reported != nil {
					reported.Stale = append(reported.Stale, number)
				}
			case attempted[tp]:
			case belongsHere && !t.Deleted && !r.options.Deleted:
				vanished = append(vanished, partitionAsOfTime(tp, p.Time))
			default:
				untouched = append(untouched, partitionAsOfTime(tp, p.Time))
			}
		}
	}
	const advice = " Run this on the brokers that have them, into the same place, or with --bootstrap-server alone."
	sayOfNames(r.report.fallShort, missing, "Not in the backup: %s."+advice)
	sayOfNames(r.report.fallShort, stale, "Only an old copy is in the backup: %s."+advice)
	sayOfNames(r.report.fallShort, vanished, "This node has no directory for its replica of %s. Run kdir log-dirs check.")
	sayOfNames(r.report.note, untouched, "Not brought up to date by this run: %s.")
}

func partitionAsOfTime(tp store.TopicPartition, asOf record.Timestamp) string {
	if asOf == 0 {
		return tp.String()
	}
	return fmt.Sprintf("%s (as of %s)", tp, units.FormatTimestamp(int64(asOf)))
}
