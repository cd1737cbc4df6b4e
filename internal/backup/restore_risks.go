package backup

import (
	"slices"
	"strconv"
	"strings"

	"kdir/internal/view"
	"kdir/pkg/config"
	"kdir/pkg/ui"
	"kdir/store"
	"kdir/store/record"
)

// warnOfLimits looks at what the broker would do to the records at its first pass. how names the way to change a limit.
func (p *planner) warnOfLimits(t *checkedTopic, limits map[string]string, how string) {
	has := func(policies, policy string) bool { return slices.Contains(strings.Split(policies, ","), policy) }
	if was, known := t.Limits[config.CleanupPolicy]; known && !has(was, "compact") && has(limits[config.CleanupPolicy], "compact") {
		p.risk("%s is compacted and the backed-up topic was not, so the broker will drop all but the last record of each key.", t.as)
	}
	if !has(limits[config.CleanupPolicy], "delete") {
		return
	}
	for key, exceeds := range map[string]func(*store.SavedLog, int64) bool{
		config.RetentionMs: func(log *store.SavedLog, limit int64) bool {
			return log.Oldest >= 0 && int64(record.TimestampOf(p.view.Now)-log.Oldest) > limit
		},
		config.RetentionBytes: func(log *store.SavedLog, limit int64) bool {
			return log.Size() > 0 && log.Size()-limit >= log.Segments[0].Log.Size
		},
	} {
		limit, err := strconv.ParseInt(limits[key], 10, 64)
		if err == nil && limit >= 0 && slices.ContainsFunc(t.logs, func(log *store.SavedLog) bool { return exceeds(log, limit) }) {
			p.risk("With %s, the broker will delete records of %s soon after it starts. To keep them, set %s=-1 with %s.", view.Pair(key, limits[key]), t.as, key, how)
		}
	}
	slices.Sort(p.risks)
}

// warnOfContent says what a topic lacks that is filled from the backup.
func (p *planner) warnOfContent(t *checkedTopic, partitions []RestoredPartition) {
	var gaps, aborted, remote []string
	fills := false
	for _, restored := range partitions {
		if restored.Action != store.Fill {
			continue
		}
		fills = true
		if restored.saved.Gaps > 0 {
			gaps = append(gaps, restored.String())
		}
		if p.backup.Loose && restored.Markers > 0 {
			aborted = append(aborted, restored.String())
		}
		if restored.saved.RemoteOffsets > 0 {
			remote = append(remote, restored.String())
		}
	}
	if !fills {
		return
	}
	p.warnOfMissing(t)
	if len(gaps) > 0 {
		p.risk("Offsets are missing between the saved segments of %s. Compaction leaves such gaps, but so does a lost file.", ui.List(gaps, maxNamed))
	}
	if len(aborted) > 0 {
		p.risk("The saved segments of %s end inside a transaction, which is aborted here even if it was committed later.", ui.List(aborted, maxNamed))
	}
	if len(remote) > 0 {
		p.note("The backup leaves out what was in remote storage, so the log starts later in %s.", ui.List(remote, maxNamed))
	}
	if !p.backup.Loose && !t.CommitsComplete {
		p.note("Some groups' commits on %s could not be read when the backup was made. Those groups start where auto.offset.reset says.", t.Name)
	}
}

func (p *planner) warnOfMissing(t *checkedTopic) {
	if missing := missingPartitions(t.Topic); len(missing) > 0 {
		p.risk("The backup does not hold %s, which will be empty.", ui.List(partitionNames(t.Name, missing), maxNamed))
	}
	var stale []string
	for _, number := range stalePartitions(t.Topic) {
		stale = append(stale, partitionAsOf(t.Name, *t.Partition(number)))
	}
	if len(stale) > 0 {
		p.risk("The backup's copy of %s is much older than the rest of the topic.", ui.List(stale, maxNamed))
	}
}

// warnOfTarget says what can go wrong in a topic that exists. others are the brokers that share the partitions to fill.
func (p *planner) warnOfTarget(t *checkedTopic, partitions []RestoredPartition, others []int32) {
	does := func(kind store.RestoreKind) bool {
		return slices.ContainsFunc(partitions, func(restored RestoredPartition) bool { return restored.Action == kind })
	}
	const truncates = "must be stopped now, and get the same backup before any of them starts. If a replica without it leads, the others truncate the restored records away."
	switch {
	case len(others) > 0:
		ids := ui.Ints(others)
		p.risk("%s has replicas on %s %s too. They %s", t.as, ui.Plural(len(ids), "broker"), strings.Join(ids, ", "), truncates)
		p.NextSteps = append(p.NextSteps, "Run the same restore on "+ui.Plural(len(ids), "broker")+" "+strings.Join(ids, ", ")+" unless that is done, and only then start the brokers.")
	case p.metadata == nil && does(store.Fill):
		p.risk("kdir cannot read the replicas and the retention of %s from ZooKeeper. Any other replicas %s", t.as, truncates)
	case p.metadata == nil && does(store.PutBack):
		p.risk("kdir cannot read the replicas and the retention of %s from ZooKeeper. Segments that are put back stay only in a partition with one replica.", t.as)
	}
	if does(store.PutBack) && p.backup.Loose {
		p.risk("The saved segments do not name their topic or cluster. They must be from this same %s: another's producer ids would make the broker drop new writes.", t.as)
	}
	for _, restored := range partitions {
		if restored.plan.Gap > 0 {
			p.risk("%s will lack %s between the saved segments and its own. Put the newest saved segments back first.", restored.TopicPartition, ui.Count(restored.plan.Gap, "offset"))
		}
	}
	if p.metadata != nil && (does(store.Fill) || does(store.PutBack)) {
		p.warnOfLimits(t, limitsOf(p.view.LayersOf(view.OfTopic(t.as))), "kdir configs alter")
	}
}
