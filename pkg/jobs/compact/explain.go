package compact

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/policy"
)

// Explanation shows a Plan by what holds each log back.
type Explanation struct {
	Plan
	// Assumed lists the settings for which a default stands in.
	Assumed []string `json:"assumed"`

	scanned bool
}

// Explain adds what only the broker's cleaner suffers from. The plan's policy may assume defaults.
func (p *Plan) Explain() *Explanation {
	x := &Explanation{Plan: *p}
	disabled := cleanerDisabled(p.policy)
	for _, part := range x.Partitions {
		if disabled != "" {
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

func cleanerDisabled(p *policy.Policy) string {
	const so = "so the broker compacts nothing"
	if enabled, err := p.Broker("log.cleaner.enable"); err == nil && !enabled.Bool() {
		return fmt.Sprintf("log.cleaner.enable is false (%s), %s", enabled.Origin, so)
	}
	if threads, err := p.Broker("log.cleaner.threads"); err == nil && !threads.Null && threads.Int() == 0 {
		return fmt.Sprintf("log.cleaner.threads is 0 (%s), %s", threads.Origin, so)
	}
	return ""
}

// Work returns the total of what Scan will pass to progress.
func (x *Explanation) Work() (bytes int64) {
	for _, part := range x.Partitions {
		bytes += part.work()
	}
	return bytes
}

// Scan rehearses the cleaning of every log, due or not, and finds its topKeys
// most rewritten keys. Damage that it meets becomes a blocker.
func (x *Explanation) Scan(ctx context.Context, topKeys int, progress func(bytes int64)) error {
	e := newEngine(x.options, x.guard, progress)
	e.topKeys, x.scanned = topKeys, true
	for _, part := range x.Partitions {
		if part.blocker(Damage) != nil {
			continue
		}
		if part.work() > 0 {
			_, err := e.rehearse(ctx, part)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err := part.blockIfDamaged(err); err != nil {
				x.Skipped.Add(part.TopicPartition, err)
			}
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
	page.Table(x.overview())
	for _, part := range x.Partitions {
		part.explain(page)
	}
	page.Break()
	if i := slices.IndexFunc(x.Partitions, func(p *Partition) bool { return p.blocker(CleanerDisabled) != nil }); i >= 0 {
		page.Styled(ui.Caution, "%s. kdir compact run works all the same.", x.Partitions[i].blocker(CleanerDisabled).Detail)
	}
	if len(x.Assumed) > 0 {
		page.Styled(
			ui.Caution,
			"Defaults were assumed for %s. Pass --server-properties or --config to be sure.",
			strings.Join(x.Assumed, ", "),
		)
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
func (part *Partition) explain(page *ui.Page) {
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
		if words := remedies[b.Kind]; words != nil {
			page.Verbatim(
				"    " + page.Command(
					slices.Concat(words, []string{"--topic", part.Topic, "--partition", ui.Int(part.Partition)})...),
			)
		}
	}
	r := part.Result
	if r == nil {
		return
	}
	page.Line("  Cleaning takes %s to %s, and %s to %s.", units.FormatSize(r.BytesBefore), units.FormatSize(r.BytesAfter),
		ui.Count(r.RecordsBefore, "record"), units.FormatCount(r.RecordsAfter))
	keys := ui.NewTable(ui.Right("  RECORDS"), ui.Right("SHARE"), ui.Left("MOST REWRITTEN KEYS"))
	for _, key := range r.TopKeys {
		keys.Row(
			units.FormatCount(key.Records),
			units.FormatPercent(float64(key.Records)/float64(r.RecordsBefore)),
			cmp.Or(key.Key, string(key.Bytes), "(empty)"),
		)
	}
	page.Table(keys)
}

var remedies = map[BlockerKind][]string{
	LowRatio:        {"compact", "run", "--force"},
	ActiveSegment:   {"compact", "run", "--roll"},
	OpenTransaction: {"transactions", "list"},
	Damage:          {"segments", "verify"},
}
