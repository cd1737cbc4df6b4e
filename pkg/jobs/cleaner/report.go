package cleaner

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
)

// Offline is the command that does a cleaner's work on its stopped broker.
type Offline struct {
	Broker  int32  `json:"broker"`
	Command string `json:"command"`
}

// sumUp derives the totals and the skips from the replicas.
func (p *Plan) sumUp() {
	p.Skipped, p.Offline, p.FreedBytes = slices.Clone(p.notCompacted), nil, 0
	topicsOn := map[int32][]string{}
	for _, part := range p.Partitions {
		var reasons []string
		for _, r := range part.Replicas {
			if r.State == Compacted && r.BytesBefore.Known && r.BytesAfter.Known {
				p.FreedBytes += max(r.BytesBefore.Value-r.BytesAfter.Value, 0)
			}
			if r.State != Failed {
				continue
			}
			if !slices.Contains(reasons, r.problem.Error()) {
				reasons = append(reasons, r.problem.Error())
			}
			if errors.As(r.problem, new(offlineError)) {
				topicsOn[r.Broker] = append(topicsOn[r.Broker], part.Topic)
			}
		}
		if len(reasons) > 0 {
			p.Skipped.Add(part.TopicPartition, errors.New(strings.Join(reasons, "; ")))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(topicsOn)) {
		p.Offline = append(p.Offline, Offline{id, p.offlineCommand(slices.Compact(topicsOn[id]))})
	}
}

func (p *Plan) offlineCommand(topics []string) string {
	words := []string{"compact", "run", "--server-properties", "FILE", "--force"}
	if p.options.Roll {
		words = append(words, "--roll")
	}
	for _, topic := range topics {
		words = append(words, "--topic", topic)
	}
	for _, partition := range p.view.Filter.Partitions {
		words = append(words, "--partition", ui.Int(partition))
	}
	return ui.Suggester{}.Command(words...)
}

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("BROKER"), ui.Right("SIZE"), ui.Right("AFTER"), ui.Left("STATE"))
	count := map[State]int{}
	for _, r := range p.replicas(func(*Replica) bool { return true }) {
		if count[r.State]++; r.State != Clean {
			after := ui.Text("-") // nothing has happened to it, which is not the same as unknown
			if r.State == Compacted {
				after = r.BytesAfter.Cell(units.FormatSize)
			}
			table.Cells(ui.Plain, ui.Text(r.partition.String()), ui.Text(ui.Int(r.Broker)),
				r.BytesBefore.Cell(units.FormatSize), after, ui.Text(string(r.State)))
		}
	}
	page.Table(table)
	switch {
	case count[Due] > 0 && !p.applied:
		page.Line("The brokers' cleaners would compact %s.", ui.Count(count[Due], "replica"))
	case count[Due] > 0:
		page.Styled(ui.Caution, "Not compacted yet: %s.", ui.Count(count[Due], "replica"))
	case len(p.Partitions) == 0 && len(p.Skipped) == 0:
		page.Line("No selected topic has compact in its cleanup.policy.")
	}
	if count[Compacted] > 0 {
		page.Styled(ui.Good, "Compacted %s, which frees %s after file.delete.delay.ms.",
			ui.Count(count[Compacted], "replica"), units.FormatSize(p.FreedBytes))
	}
	if count[Clean] > 0 && len(count) > 1 {
		page.Line("A cleaner can remove no record from %s.", ui.Count(count[Clean], "other replica"))
	} else if count[Clean] > 0 {
		page.Line("A cleaner can remove no record from %s.", ui.Count(count[Clean], "replica"))
	}
	p.printMarkers(page)
	p.printBlockers(page)
	p.printSettings(page)
	p.Skipped.Print(page)
	for _, offline := range p.Offline {
		page.Break()
		page.Line("Stop broker %d, and run on its host:", offline.Broker)
		page.Verbatim("  " + offline.Command)
	}
}

func (p *Plan) markersOf(part *Partition) int {
	if part.Rolls && !p.applied {
		return 1
	}
	return part.Markers
}

func (p *Plan) printMarkers(page *ui.Page) {
	var markers, partitions int
	for _, part := range p.Partitions {
		markers, partitions = markers+p.markersOf(part), partitions+min(p.markersOf(part), 1)
	}
	taken := "one offset in each of " + ui.Count(partitions, "partition")
	if markers > partitions {
		taken = ui.Count(markers, "offset") + " in " + ui.Count(partitions, "partition")
	} else if partitions == 1 {
		taken = "one offset"
	}
	if markers > 0 {
		page.Line("Rolling %s %s, for a marker that no consumer gets as a record.", page.Tense("took", "would take"), taken)
	}
}

// printBlockers gives each reason once, with the partitions that share it.
func (p *Plan) printBlockers(page *ui.Page) {
	held := map[string][]string{}
	for _, r := range p.replicas(func(r *Replica) bool { return r.State != Failed }) {
		for _, b := range r.Blockers {
			held[b.Detail] = append(held[b.Detail], r.partition.String())
		}
	}
	for _, detail := range slices.Sorted(maps.Keys(held)) {
		page.Line("Left out in %s: %s.", ui.List(slices.Compact(held[detail]), 6), detail)
	}
}

func (p *Plan) printSettings(page *ui.Page) {
	for _, c := range p.Leftovers {
		if c.Outcome != InForce {
			page.Line("%s %s of %s, which an earlier run had left at %s.", page.Tense("Put back", "Would put back"), c.Key,
				c.Topic, c.Value)
		}
	}
	var keys, topics []string
	for _, c := range p.Settings {
		switch c.Outcome {
		case Overwritten:
			page.Styled(ui.Caution, "Somebody has changed %s of %s meanwhile, so it stays as it is now.", c.Key, c.Topic)
		case InForce:
			page.Styled(ui.Caution, "Topic %s still has %s=%s.", c.Topic, c.Key, c.Value)
		default:
			keys, topics = append(keys, c.Key), append(topics, c.Topic)
		}
	}
	slices.Sort(keys)
	slices.Sort(topics)
	if len(keys) > 0 {
		page.Line("%s for a while, and put back: %s of %s.", page.Tense("Changed", "Would be changed"),
			strings.Join(slices.Compact(keys), ", "), ui.List(slices.Compact(topics), 6))
	}
	if len(keys) > 0 && len(p.view.Filter.Partitions) > 0 {
		page.Line("Configs hold for a whole topic, so its other partitions may be compacted too.")
	}
}

// Changes implements change.Report.
func (p *Plan) Changes() (changes []change.Change) {
	for _, c := range p.Leftovers {
		if c.Outcome != InForce {
			changes = append(changes, c.restoring())
		}
	}
	for _, c := range p.Settings {
		changes = append(changes, change.Change{Action: "alter_configs", Topic: c.Topic, Detail: "set " + c.Key + "=" + c.Value})
	}
	for _, part := range p.Partitions {
		for range p.markersOf(part) {
			changes = append(changes, change.Change{
				Action: "roll_segment", Topic: part.Topic, Partition: &part.Partition, Detail: "with an abort marker",
			})
		}
		for _, r := range part.Replicas {
			if r.State != Compacted && (r.State != Due || p.applied) {
				continue
			}
			c := change.Change{Action: "compact_segments", Topic: part.Topic, Partition: &part.Partition}
			if c.Detail = fmt.Sprintf("by the cleaner of broker %d, below offset %d", r.Broker,
				r.CleanableEnd); r.BytesAfter.Known {
				c.Bytes = max(r.BytesBefore.Value-r.BytesAfter.Value, 0)
			}
			changes = append(changes, c)
		}
	}
	for _, c := range p.Settings {
		if c.Outcome == PutBack || !p.applied {
			changes = append(changes, c.restoring())
		}
	}
	return changes
}

func (s Setting) restoring() change.Change {
	detail := "delete " + s.Key
	if s.Was != nil {
		detail = "set " + s.Key + "=" + *s.Was
	}
	return change.Change{Action: "alter_configs", Topic: s.Topic, Detail: detail}
}
