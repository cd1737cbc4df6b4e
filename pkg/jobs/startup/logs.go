package startup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/store"
)

// checkLogs looks inside every partition directory. Of the records it reads
// only those that the broker's loader would.
func (s *survey) checkLogs(ctx context.Context) error {
	logs := slices.DeleteFunc(slices.Clone(s.logs), func(l *listing) bool { return l.log == nil })
	var total int64
	for _, l := range logs {
		if !s.running && l.Role != store.Deleting && l.Topic != store.MetadataTopic {
			for _, segment := range l.log.Unrecovered() {
				l.unrecovered += segment.Size
			}
			total += l.unrecovered
		}
	}
	if s.options.Quick && total > 0 {
		s.note("The bytes that await recovery were not read, so damage in them was not looked for.")
	}
	progress := s.progress("Checking", total)
	defer progress.Done()
	for i, findings := range store.Each(logs, func(l *listing) []*Finding {
		defer progress.Add(l.unrecovered)
		if ctx.Err() != nil {
			return nil
		}
		return s.checkLog(l)
	}) {
		s.addIn(logs[i], findings...)
	}
	return ctx.Err()
}

func (s *survey) checkLog(l *listing) []*Finding {
	findings := append(s.checkNames(l), s.checkEpochs(l))
	if l.Topic == store.MetadataTopic {
		findings = append(findings, s.checkQuorumState(l))
	}
	// A running broker's swaps and last batches are work in progress.
	if s.running || l.Role == store.Deleting {
		return findings
	}
	if !s.options.Quick || l.unrecovered == 0 {
		findings = append(findings, s.checkRecovery(l))
	}
	if l.holdsTopic() && !l.unserved {
		findings = append(findings, s.checkLogStart(l), s.checkLogEnd(l), s.checkLeftovers(l), s.checkOffsetIndexes(l),
			s.checkTimeIndexes(l), s.checkLeaderEpoch(l))
	}
	if l.Topic != store.MetadataTopic {
		findings = append(findings, s.checkPadding(l))
	}
	return findings
}

func (s *survey) checkNames(l *listing) []*Finding {
	var findings []*Finding
	for _, file := range l.log.Misnamed() {
		f := &Finding{Kind: MisnamedFile, Effect: BlocksStart, Path: file.Path(),
			Detail: "the broker takes it for one of its own by its ending, but its name is not an offset"}
		if digits, _, _ := strings.Cut(file.Name(), "."); digits != "" && strings.Trim(digits, "0123456789") == "" &&
			file.Kind == store.LogFile {
			f.Effect, f.Detail = LosesRecords, "the broker would not read it, but make an empty segment at the offset in its name"
			f.Advice = "If it is one of this log's segments, give it its name back. If not, move it away."
			l.unsound = true
		} else {
			f.fix = &fix{stage: tidyNames, action: "set_aside", does: "add " + store.AsideSuffix + " to its name",
				run: quick(func(w *store.Writer) error { return w.SetAside(file.Path()) })}
		}
		findings = append(findings, f)
	}
	return findings
}

// checkLogEnd finds a log that has lost its newest files, or the end of one. After a
// kill a recovery point may be left from before a truncation, but never without a segment.
func (s *survey) checkLogEnd(l *listing) *Finding {
	active := l.log.Active()
	if l.unsound || active != nil && l.State() != store.Stopped {
		return nil
	}
	flushed, _, _ := l.Checkpoint(store.RecoveryPoints) // checkCheckpoints reports an unreadable one
	end, _, err := l.Checkpoint(store.LogStarts)
	if active != nil {
		end, err = active.EndOffset()
	}
	if err != nil || flushed <= end {
		return nil
	}
	l.unsound = true
	f := &Finding{
		Kind:   DamagedLog,
		Effect: LosesRecords,
		Path:   l.Path,
		Detail: fmt.Sprintf("it had reached offset %d, but its .log files end at %d; new records would reuse the offsets",
			flushed, end),
		Advice:  "Put the missing .log files back before the start, or repair it.",
		Command: s.segmentsRepair(l),
	}
	if active == nil {
		f.Advice = "Put its .log files back before the start, or refill it from another replica: kdir segments repair with --bootstrap-server or --from-replica."
		f.Command = ""
	}
	return f
}

// checkRecovery finds what the broker's recovery would cut, beyond a torn tail,
// and a torn tail that it would not cut.
func (s *survey) checkRecovery(l *listing) *Finding {
	recovery, err := l.log.Recovery()
	damage := damageIn(err)
	switch {
	case err == nil:
		l.torn = recovery.TornBytes
		return nil
	case damage != nil && damage.Path == l.Dir.CheckpointPath(store.LogStarts):
		return nil // reported for the dir
	case damage == nil && !isIOError(err):
		l.unsound = true
		return nil // checkLogStart reports it
	}
	l.unsound = true
	if damage == nil {
		return s.unreadable(l.Path, err)
	}
	f := &Finding{Kind: DamagedLog, Effect: LosesRecords, Path: damage.Path,
		Detail:  fmt.Sprintf("at position %d, %s; the broker's recovery would drop what follows", damage.Position, damage.Detail),
		Advice:  "Repair the segment before the broker starts.",
		Command: s.segmentsRepair(l)}
	switch {
	case l.Topic == store.MetadataTopic:
		f.Kind, f.Advice, f.Command = DamagedMetadata, restoreMetadata, ""
		f.Detail += ", and with it the newest topics and configs"
	case !l.holdsTopic() || l.unserved:
		f.Effect, f.Advice, f.Command = Warning, "No client reads this directory. Copy it first if its records matter.", ""
	case l.State() == store.Stopped && damage.Path == l.log.Active().Log.Path() && l.log.Active().OffsetIndex != nil:
		f.Detail = fmt.Sprintf(
			"at position %d, %s; after a clean stop the broker does not look, and what it appends would be lost",
			damage.Position,
			damage.Detail,
		)
	}
	return f
}

func (s *survey) segmentsRepair(l *listing) string {
	return s.command("segments", "repair", "--topic", l.Topic, "--partition", ui.Int(l.Partition.Partition))
}

// checkLeftovers finds what an interrupted swap or deletion left. Files marked .deleted are routine.
func (s *survey) checkLeftovers(l *listing) *Finding {
	orphan := slices.IndexFunc(l.log.Debris, func(f *store.File) bool { return f.Stage == store.InUse })
	switch {
	case l.log.Unfinished():
		return s.settling(
			l,
			&Finding{Kind: UnfinishedSwap, Detail: "a replacement of segments was interrupted, and left .cleaned or .swap files"},
			"finish it, or undo it if it was not committed",
		)
	case orphan >= 0:
		return s.settling(l,
			&Finding{Kind: UnfinishedSwap, Detail: l.log.Debris[orphan].Name() + " has outlived its segment"},
			"remove the indexes that have no segment")
	}
	return nil
}

func count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

const fixOthersFirst = "Fix the other faults of this partition first."

// settling makes a warning of something that the broker's loader would fix as well.
func (s *survey) settling(l *listing, f *Finding, does string) *Finding {
	f.Effect, f.Path, f.Advice = Warning, l.Path, fixOthersFirst
	if !l.unsound {
		f.fix = &fix{
			stage:  settleLogs,
			action: "settle_log",
			does:   does,
			run:    quick(func(w *store.Writer) error { return s.settle(w, l) }),
		}
	}
	return f
}

// settle does to a log all that a starting broker would.
func (s *survey) settle(w *store.Writer, l *listing) error {
	configs, err := s.configs()
	if err != nil {
		return err
	}
	editor, err := s.guard.Settle(w, l.log, configs.LogConfig(l.Topic))
	if err != nil {
		return err
	}
	defer func() { l.log = editor.Log() }()
	if !l.holdsTopic() {
		return editor.Recover() // the checkpoint entries under its name belong to a partition with the same name
	}
	return editor.Close()
}
