package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// maxCommitBytes is the largest __consumer_offsets that doctor reads from disk.
const maxCommitBytes = 256 << 20

// checkCommitsOnDisk is for a node that has every group and every log.
func (e *exam) checkCommitsOnDisk(ctx context.Context, v *view.View) {
	logs, _ := v.CommitLogs(nil) // Lags says what is unreadable
	if size := view.LogBytes(logs); size > maxCommitBytes {
		e.skip(
			fmt.Sprintf("the groups' commits, as %s holds %s; kdir groups describe reads them", store.OffsetsTopic,
				units.FormatSize(size)),
		)
		return
	}
	lags := v.Lags(ctx, nil)
	e.unknown(lags.Gaps...)
	e.checkCommits(lags, nil)
}

// checkLiveCommits also finds a truncation that new records have since covered.
func (e *exam) checkLiveCommits(ctx context.Context, v *view.View, lags *view.Lags) {
	var epochs []view.EpochOf
	for _, g := range lags.Groups {
		if g.Members > 0 {
			continue // a running consumer that tracks epochs notices by itself, and one that does not commits stale ones
		}
		for _, l := range g.Lags {
			epochs = append(epochs, view.EpochOf{TopicPartition: l.TopicPartition, Epoch: l.LeaderEpoch})
		}
	}
	epochEnds, err := v.EpochEnds(ctx, epochs)
	if !errors.Is(err, errors.ErrUnsupported) {
		e.unknown(err)
	}
	e.checkCommits(lags, epochEnds)
}

// checkCommits finds the groups whose commits are no longer within their logs.
func (e *exam) checkCommits(lags *view.Lags, epochEnds map[view.EpochOf]record.Offset) {
	e.checked("the groups' commits")
	for _, g := range lags.Groups {
		var deleted []view.Lag
		var ahead *Finding
		for _, l := range inUse(g) {
			kept := l.Held.End
			if end, ended := epochEnds[view.EpochOf{TopicPartition: l.TopicPartition, Epoch: l.LeaderEpoch}]; ended &&
				g.Members == 0 {
				kept = min(kept, end)
			}
			switch {
			case l.Offset < l.Held.Start:
				deleted = append(deleted, l)
			case l.Offset > kept:
				ahead = e.addAhead(g.Name, l, kept)
			}
		}
		if ahead != nil && len(ahead.Partitions) > 1 {
			ahead.Advice = inSteps(ahead.Advice, "partition")
		}
		if len(deleted) > 0 {
			e.addLostUnread(g.Name, deleted)
		}
	}
}

func (e *exam) addLostUnread(group string, lags []view.Lag) {
	f := Finding{
		Kind:     kindGroupLostRecords,
		Severity: info,
		Subject:  group,
		Advice:   "Retention or a deletion overtook it. If it still needs them, restore them from a backup. Its consumers will jump as auto.offset.reset says, by default to the newest record. To go on from the oldest that is left:",
	}
	// The other partitions of these topics must stay where they are, so a command can name only one topic.
	reset := []string{"groups", "reset-offsets", "--group", group, "--to-earliest", "--topic", lags[0].Topic}
	for _, l := range lags {
		if l.Topic == lags[0].Topic {
			reset = append(reset, "--partition", ui.Int(l.Partition))
		}
	}
	f.Fix = e.change(reset...)
	if slices.ContainsFunc(lags, func(l view.Lag) bool { return l.Topic != lags[0].Topic }) {
		f.Advice = inSteps(f.Advice, "topic")
	}
	var lost int64
	for _, l := range lags {
		f.Partitions, lost = append(f.Partitions, l.TopicPartition), lost+int64(l.Held.Start-l.Offset)
		if l.Held.Start-l.Offset > 1 { // a single offset may have been a transaction's marker
			f.Severity = warning
		}
	}
	f.Message = fmt.Sprintf("Group %q has lost the records at %s, which were deleted before it read them.", group,
		ui.Count(lost, "offset"))
	e.add(f)
}

func (e *exam) addAhead(group string, l view.Lag, kept record.Offset) *Finding {
	f := Finding{
		Kind:       kindGroupAheadOfLog,
		Severity:   warning,
		Subject:    group,
		Partitions: only(l.TopicPartition),
		Message: fmt.Sprintf("Group %q has committed offset %d of %s, but the log has lost what it held from offset %d on.",
			group, l.Offset, l.TopicPartition, kept),
		Advice: "An unclean election, a crash or a restore does that. New records reuse those offsets, and the group would skip them. Move it back:",
		Fix:    e.change(about(l.TopicPartition, "groups", "reset-offsets", "--group", group, "--to-offset", ui.Int(kept))...),
	}
	if l.Offset <= l.Held.End { // only the commit's leader epoch shows it
		f.Advice = "That goes by the leader epoch in the commit, so ignore this if the group's client does not track epochs. Otherwise: " + f.Advice
		if l.LeaderEpoch == 0 { // what such a client most often sends
			f.Severity = info
		}
	}
	return e.add(f)
}

// inSteps is for advice whose command deals with only a part of the finding.
func inSteps(advice, part string) string {
	return fmt.Sprintf("%s, one %s at a time (run doctor again for the next):", strings.TrimSuffix(advice, ":"), part)
}
