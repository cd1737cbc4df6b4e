package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
)

// Explanation shows a Plan by what holds each log back.
type Explanation struct {
	Plan
	// Assumed lists the settings for which a default stands in.
	Assumed []string `json:"assumed"`

	scanned bool
	// served is set for a running cluster, and has an entry for each of Partitions.
	served []*explainedLog
	gaps   view.Gaps
	// cluster is set beside a running broker, whose files kdir cannot compact.
	cluster *ui.Suggester
}

// Err returns what could not be seen, for a command to end with after it has shown the rest.
func (x *Explanation) Err() error { return errors.Join(x.gaps.Join(), x.Skipped.Err()) }

// Explain adds what only the broker's cleaner suffers from. The plan's policy may assume defaults.
func (p *Plan) Explain() *Explanation { return p.explainWith(CleanerSwitches(p.policy)) }

func (p *Plan) explainWith(brokerSettings []config.Value) *Explanation {
	x := &Explanation{Plan: *p}
	off, isOff := SwitchedOff(brokerSettings)
	disabled := describeSwitch(off) + ", so the broker compacts nothing"
	for _, part := range x.Partitions {
		if isOff {
			part.Blockers = append(part.Blockers, Blocker{Kind: CleanerDisabled, Detail: disabled, Bytes: part.DirtyBytes})
		}
		for _, key := range []string{"min.cleanable.dirty.ratio", "min.compaction.lag.ms", "delete.retention.ms"} {
			if p.policy.Guess(part.Topic, key).Assumed && !slices.Contains(x.Assumed, key) {
				x.Assumed = append(x.Assumed, key)
			}
		}
	}
	return x
}

const enableKey, threadsKey = "log.cleaner.enable", "log.cleaner.threads"

// CleanerSwitches returns those of a node's settings that can switch its cleaner off.
func CleanerSwitches(p *policy.Policy) (values []config.Value) {
	for _, key := range []string{enableKey, threadsKey} {
		if setting, err := p.Broker(key); err == nil {
			values = append(values, setting.Value)
		}
	}
	return values
}

// SwitchedOff returns the one of a broker's settings that switches its cleaner off, if any does.
func SwitchedOff(values []config.Value) (_ config.Value, found bool) {
	for _, v := range values {
		if v.Name == enableKey && v.Value == "false" || v.Name == threadsKey && v.Value == "0" {
			return v, true
		}
	}
	return config.Value{}, false
}

func describeSwitch(v config.Value) string {
	return fmt.Sprintf("%s is %s (%s)", v.Name, v.Value, v.Origin())
}

// Work returns the total of what Scan will pass to progress.
func (x *Explanation) Work() (bytes int64) {
	for _, part := range x.Partitions {
		bytes += part.work()
	}
	for _, l := range x.served {
		bytes += 2 * l.Size().Value
	}
	return bytes
}

// Scan rehearses the cleaning of every log, due or not, and finds its topKeys
// most rewritten keys. Damage that it meets becomes a blocker.
func (x *Explanation) Scan(ctx context.Context, topKeys int, progress func(bytes int64)) error {
	e := newEngine(x.options, x.guard, progress)
	e.topKeys, x.scanned = topKeys, true
	for i, part := range x.Partitions {
		if part.blocker(Damage) != nil {
			continue
		}
		var err error
		if x.served != nil {
			part.Result, err = x.served[i].scan(ctx, e)
		} else if part.work() > 0 {
			_, err = e.rehearse(ctx, part)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := part.blockIfDamaged(err); err != nil {
			x.Skipped.Add(part.TopicPartition, err)
		}
		x.FreedBytes += part.freed()
	}
	return nil
}

// Print implements ui.Result.
func (x *Explanation) Print(page *ui.Page) {
	if len(x.Partitions) == 0 && len(x.Skipped) == 0 {
		page.Line("No selected topic has compact in its cleanup.policy.")
	}
	if x.served != nil {
		x.printServed(page)
		return
	}
	page.Table(x.overview())
	for _, part := range x.Partitions {
		part.explain(page, x.cluster)
	}
	page.Break()
	if i := slices.IndexFunc(x.Partitions, func(p *Partition) bool { return p.blocker(CleanerDisabled) != nil }); i >= 0 {
		page.Styled(ui.Caution, "%s. kdir compact run works all the same.", x.Partitions[i].blocker(CleanerDisabled).Detail)
	}
	if len(x.Assumed) > 0 {
		page.Styled(ui.Caution, "Defaults were assumed for %s. Pass --server-properties or --config to be sure.",
			strings.Join(x.Assumed, ", "))
	}
	if x.scanned {
		page.Line("Cleaning all of these, with --force where not due, would free %s.", units.FormatSize(max(0, x.FreedBytes)))
	} else if x.Work() > 0 {
		page.Line("Add --scan to see what a run would free, and the most rewritten keys.")
	}
	x.Skipped.Print(page)
}

func (x *Explanation) overview() *ui.Table {
	table := ui.NewTable(
		ui.Left("PARTITION"),
		ui.Right("CLEAN").Drop(2),
		ui.Right("DIRTY"),
		ui.Right("RATIO"),
		ui.Right("HELD BACK").Drop(1),
		ui.Left("VERDICT"),
	)
	for _, part := range x.Partitions {
		verdict, style := part.verdict()
		table.StyledRow(style, part.String(), units.FormatSize(part.CleanBytes), units.FormatSize(part.DirtyBytes),
			units.FormatPercent(part.DirtyRatio), units.FormatSize(part.UncleanableBytes), verdict)
	}
	return table
}

var verdicts = map[BlockerKind]string{
	LowRatio: "below the dirty ratio", MinLag: "waits for the compaction lag", OpenTransaction: "behind an open transaction",
	HighWatermark: "above the high watermark", ActiveSegment: "only the active segment is new", Damage: "damaged",
	KeptUnread: "kept for a group",
}

func (part *Partition) verdict() (string, ui.Style) {
	switch {
	case part.Trigger == ByMaxLag:
		return "due: past max.compaction.lag.ms", ui.Plain
	case part.Due:
		return "due", ui.Plain
	case len(part.Blockers) == 0 || part.Blockers[0].Kind == CleanerDisabled:
		return "nothing to clean", ui.Plain
	case part.Blockers[0].Kind == Damage:
		return verdicts[Damage], ui.Bad
	case part.Blockers[0].Kind == OpenTransaction:
		return verdicts[OpenTransaction], ui.Caution
	}
	return verdicts[part.Blockers[0].Kind], ui.Plain
}

// explain says nothing of a partition whose row in the overview says it all.
func (part *Partition) explain(page *ui.Page, cluster *ui.Suggester) {
	blockers := slices.DeleteFunc(slices.Clone(part.Blockers), func(b Blocker) bool {
		return b.Kind == CleanerDisabled || b.Kind == ActiveSegment && b.Bytes <= part.CleanBytes+part.DirtyBytes
	})
	if len(blockers) == 0 && part.Result == nil && len(part.Retention) == 0 {
		return
	}
	page.Heading("%s", part)
	if n := len(part.Retention); n > 0 {
		page.Line("  Retention deletes %s first.", ui.Count(n, "segment"))
	}
	for _, b := range blockers {
		page.Line("  %s held back: %s.", units.FormatSize(b.Bytes), b.Detail)
		suggester := page.Suggester
		if cluster != nil && b.Kind != Damage {
			suggester = *cluster
		}
		part.suggest(page, suggester, remedies[b.Kind])
	}
	part.printResult(page)
}

func (part *Partition) suggest(page *ui.Page, suggester ui.Suggester, words []string) {
	if words != nil {
		selection := []string{"--topic", part.Topic, "--partition", ui.Int(part.Partition)}
		page.Verbatim("    " + suggester.Command(slices.Concat(words, selection)...))
	}
}

func (part *Partition) printResult(page *ui.Page) {
	r := part.Result
	if r == nil {
		return
	}
	page.Line("  Cleaning takes %s to %s, and %s to %s.", units.FormatSize(r.BytesBefore), units.FormatSize(r.BytesAfter),
		ui.Count(r.RecordsBefore, "record"), units.FormatCount(r.RecordsAfter))
	keys := ui.NewTable(ui.Right("  RECORDS"), ui.Right("SHARE"), ui.Left("MOST REWRITTEN KEYS"))
	for _, key := range r.TopKeys {
		keys.Row(units.FormatCount(key.Records), units.FormatPercent(float64(key.Records)/float64(r.RecordsBefore)),
			cmp.Or(key.Key, string(key.Bytes), "(empty)"))
	}
	page.Table(keys)
}

var remedies = map[BlockerKind][]string{
	LowRatio:        {"compact", "run", "--force"},
	ActiveSegment:   {"compact", "run", "--roll"},
	OpenTransaction: {"transactions", "list"},
	Damage:          {"segments", "verify"},
}
