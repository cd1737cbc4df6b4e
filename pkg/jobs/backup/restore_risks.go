package backup

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// muchOlder is more than the time between two daily runs.
const muchOlder = 36 * time.Hour

// warnOfLimits looks at what the broker would do to the records at its first pass. how names the way to change a limit.
func (p *restorePlanner) warnOfLimits(t *savedTopic, limits map[string]string, how string) {
	if was, known := t.InForce[config.CleanupPolicy]; known && !hasPolicy(was, "compact") &&
		hasPolicy(limits[config.CleanupPolicy], "compact") {
		p.risk(
			"%s is compacted and the backed-up topic was not, so the broker will drop all but the last record of each key.",
			t.as,
		)
	}
	var logs []retainedLog
	for _, log := range t.logs {
		logs = append(logs, retainedLog{log.Bytes, log.oldestBytes, log.oldestTime})
	}
	p.warnOfRetention(t.as, logs, limits, p.view.Now, how)
	slices.Sort(p.risks)
}

func hasPolicy(policies, policy string) bool {
	return slices.ContainsFunc(strings.Split(policies, ","), func(one string) bool { return strings.TrimSpace(one) == policy })
}

// retainedLog is what retention looks at: the size of a log, and the size and newest timestamp of its oldest segment with records.
type retainedLog struct {
	bytes, oldestBytes int64
	oldestTime         record.Timestamp
}

// warnOfRetention adds a risk for each limit by which the broker's first pass would delete records.
func (a *advice) warnOfRetention(topic string, logs []retainedLog, limits map[string]string, now time.Time, how string) {
	check := func(key string, exceeds func(retainedLog, int64) bool) {
		limit, err := strconv.ParseInt(limits[key], 10, 64)
		if err == nil && limit >= 0 &&
			slices.ContainsFunc(logs, func(log retainedLog) bool { return log.oldestBytes > 0 && exceeds(log, limit) }) {
			a.risk("With %s, the broker will delete records of %s soon after it has them. To keep them, set %s=-1 with %s.",
				policy.Pair(key, limits[key]), topic, key, how)
		}
	}
	if hasPolicy(limits[config.CleanupPolicy], "delete") {
		check(config.RetentionBytes, func(log retainedLog, limit int64) bool { return log.bytes-limit >= log.oldestBytes })
		check(config.RetentionMs, func(log retainedLog, limit int64) bool {
			return log.oldestTime >= 0 && int64(record.TimestampOf(now)-log.oldestTime) > limit
		})
	}
}

// warnOfContent says what a topic lacks that is filled from the backup.
func (p *restorePlanner) warnOfContent(t *savedTopic, partitions []RestoredPartition) {
	var gaps, aborted, remote []string
	fills := false
	for _, restored := range partitions {
		if restored.Action != store.Fill {
			continue
		}
		fills = true
		if restored.saved.gaps > 0 {
			gaps = append(gaps, restored.String())
		}
		if p.source.isRemovedSegments() && restored.Markers > 0 {
			aborted = append(aborted, restored.String())
		}
		if t.Partition(restored.Partition).RemoteOffsets > 0 {
			remote = append(remote, restored.String())
		}
	}
	if !fills {
		return
	}
	p.warnOfMissing(t)
	if len(gaps) > 0 {
		p.risk(
			"Offsets are missing between the saved records of %s. Compaction leaves such gaps, but so do a lost file and a deletion.",
			ui.List(gaps, maxNamed),
		)
	}
	if len(aborted) > 0 {
		p.risk("The saved segments of %s end inside a transaction, which is aborted here even if it was committed later.",
			ui.List(aborted, maxNamed))
	}
	if len(remote) > 0 {
		p.note("The backup leaves out what was in remote storage, so the log starts later in %s.", ui.List(remote, maxNamed))
	}
	if !p.source.isRemovedSegments() && !t.CommitsComplete {
		p.note(
			"Some groups' commits on %s could not be read when the backup was made. Those groups start where auto.offset.reset says.",
			t.Name,
		)
	}
}

func (p *restorePlanner) warnOfMissing(t *savedTopic) {
	if missing := t.Missing(); len(missing) > 0 {
		p.risk("The backup does not hold %s, which will be empty.", ui.List(partitionNames(t.Name, missing), maxNamed))
	}
	var stale []string
	for _, saved := range t.Partitions {
		if saved.Time > 0 && t.Time.Time().Sub(saved.Time.Time()) > muchOlder {
			stale = append(stale, fmt.Sprintf("%s-%d (as of %s)", t.Name, saved.Number, units.FormatTimestamp(int64(saved.Time))))
		}
	}
	if len(stale) > 0 {
		p.risk("The backup's copy of %s is much older than the rest of the topic.", ui.List(stale, maxNamed))
	}
}

// warnOfTarget says what can go wrong in a topic that exists. others are the brokers that share the partitions to fill.
func (p *restorePlanner) warnOfTarget(t *savedTopic, partitions []RestoredPartition, others []int32) {
	does := func(kind store.RestoreKind) bool {
		return slices.ContainsFunc(partitions, func(restored RestoredPartition) bool { return restored.Action == kind })
	}
	const truncates = "must be stopped now, and get the same backup before any of them starts. If a replica without it leads, the others truncate the restored records away."
	switch {
	case len(others) > 0:
		ids := ui.Ints(others)
		p.risk("%s has replicas on %s %s too. They %s", t.as, ui.Plural(len(ids), "broker"), strings.Join(ids, ", "), truncates)
		p.NextSteps = append(
			p.NextSteps,
			"Before any of the brokers starts, restore the same on "+ui.Plural(len(ids), "broker")+" "+strings.Join(ids,
				", ")+", unless that is done: "+p.source.command(t, "--server-properties", "FILE"),
		)
	case p.metadata == nil && does(store.Fill):
		p.risk("kdir cannot read the replicas and the retention of %s from ZooKeeper. Any other replicas %s", t.as, truncates)
	case p.metadata == nil && does(store.PutBack):
		p.risk(
			"kdir cannot read the replicas and the retention of %s from ZooKeeper. Segments that are put back stay only in a partition with one replica.",
			t.as,
		)
	}
	if does(store.PutBack) && p.source.isRemovedSegments() && t.ID.IsZero() {
		p.risk(
			"The saved segments do not name their topic or cluster. They must be from this same %s: another's producer ids would make the broker drop new writes.",
			t.as,
		)
	}
	for _, restored := range partitions {
		if restored.plan.Gap > 0 {
			p.risk("%s will lack %s between the saved segments and its own. Put the newest saved segments back first.",
				restored.TopicPartition, ui.Count(restored.plan.Gap, "offset"))
		}
	}
	if p.metadata != nil && (does(store.Fill) || does(store.PutBack)) {
		p.warnOfLimits(t, limitsOf(p.view.LayersOf(view.OfTopic(t.as))), "kdir configs alter")
	}
}

// reportACLs lists what a restore leaves to the operator, since to grant access is a decision about the target.
func (p *restorePlanner) reportACLs() {
	if len(p.source.acls) == 0 || len(p.Created) == 0 {
		return
	}
	p.ACLs = p.source.acls
	var covered []string
	for _, t := range p.source.topics {
		if slices.ContainsFunc(p.ACLs, func(a kraft.ACL) bool { return a.Covers(kraft.ACLTopic, t.Name) }) {
			covered = append(covered, t.Name)
		}
	}
	p.note("The snapshot's ACLs are not restored. It holds %s, which -o json lists.", ui.Count(len(p.ACLs), "ACL"))
	if len(covered) > 0 {
		p.note(
			"ACLs covered %s. A cluster keeps those when a topic is deleted; in another cluster, or under another name, add them with kdir acls add.",
			ui.List(covered, maxNamed),
		)
	}
}
