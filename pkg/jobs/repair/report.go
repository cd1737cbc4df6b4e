package repair

import (
	"path/filepath"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/record"
)

// Partition is the repair of one log.
type Partition struct {
	store.TopicPartition
	Path    string   `json:"path"`
	Actions []Action `json:"actions"`
	// Lost are the offsets that this copy no longer has. In a compacted log, not all of them were in use.
	Lost []change.Offsets `json:"lost_offsets"`
	// Refetched are offsets that a truncation drops, and that were found sound on the broker that will send them again.
	Refetched     *change.Offsets `json:"refetched_offsets"`
	LogEndOffset  record.Offset   `json:"log_end_offset"`
	MarkedUnclean bool            `json:"marked_unclean"`
	Warnings      []string        `json:"warnings"`

	log       *store.Log
	start     record.Offset
	config    store.LogConfig
	work      store.Repair
	truncated bool
	// heldElsewhere is set if the node's own metadata, which may be stale, shows the Lost offsets on other replicas.
	heldElsewhere bool
	// risk is set if the repair needs confirming, and says what becomes of the loss.
	risk string
}

func newPartition(log *store.Log, config store.LogConfig, end record.Offset) *Partition {
	start, _ := log.LocalStartOffset() // CheckRepairable has read it
	return &Partition{
		TopicPartition: log.TopicPartition, Path: log.Path, Lost: []change.Offsets{}, Warnings: []string{},
		log: log, start: start, config: config, work: store.Repair{End: end},
	}
}

// ActionKind names a step of a repair.
type ActionKind string

// The steps.
const (
	FinishSwap      ActionKind = "finish_swap"
	MendHeader      ActionKind = "mend_header"
	RebuildMarker   ActionKind = "rebuild_marker"
	Refill          ActionKind = "refill_batches"
	CutDamage       ActionKind = "cut_damage"
	CutTornTail     ActionKind = "cut_torn_tail"
	Truncate        ActionKind = "truncate_log"
	DropSegment     ActionKind = "drop_segment"
	SplitSegment    ActionKind = "split_segment"
	RebuildIndex    ActionKind = "rebuild_index"
	RebuildSnapshot ActionKind = "rebuild_snapshot"
	RebuildEpochs   ActionKind = "rebuild_epochs"
)

// Action is one step of a repair.
type Action struct {
	Action   ActionKind      `json:"action"`
	File     string          `json:"file"`
	Position record.Position `json:"position"`
	Bytes    int64           `json:"bytes"`
	Offsets  *change.Offsets `json:"offsets"`
	// SavedTo is the file that gets the bytes which leave the log, or "".
	SavedTo string `json:"saved_to"`
	Detail  string `json:"detail"`
}

// Changes implements change.Report.
func (p *Plan) Changes() []change.Change {
	var changes []change.Change
	for _, partition := range p.Partitions {
		add := func(c change.Change) {
			c.Topic, c.Partition = partition.Topic, &partition.Partition
			changes = append(changes, c)
		}
		for _, a := range partition.Actions {
			add(change.Change{Action: string(a.Action), Path: a.File, Offsets: a.Offsets, Bytes: a.Bytes, Detail: a.Detail})
		}
		if partition.MarkedUnclean {
			add(change.Change{Action: "mark_unclean", Path: filepath.Dir(partition.Path)})
		}
	}
	return changes
}

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	var lost int64
	for _, partition := range p.Partitions {
		partition.describe(page)
		lost += partition.lostCount()
	}
	p.Skipped.Print(page)
	page.Break()
	checked, repaired := ui.Count(p.Checked, "partition"), page.Tense("Repaired", "Would repair")
	switch {
	case len(p.Partitions) == 0 && len(p.Skipped) == 0:
		page.Line("Nothing to repair in %s.", checked)
	case lost > 0 && !slices.ContainsFunc(p.Partitions, (*Partition).losesForGood):
		page.Line("%s %d of %s. This node %s %s, which other replicas had too.", repaired, len(p.Partitions), checked,
			page.Tense("dropped", "would drop"), ui.Count(lost, "offset"))
	case lost > 0:
		page.Line("%s %d of %s, at a loss of %s.", repaired, len(p.Partitions), checked, ui.Count(lost, "offset"))
	default:
		page.Line("%s %d of %s.", repaired, len(p.Partitions), checked)
	}
	if slices.ContainsFunc(p.Partitions, func(p *Partition) bool { return p.MarkedUnclean }) {
		page.Line(
			"The stop %s marked unclean, so the broker will recover the newest segment of every partition in that log dir, and cut it at any damage. Check them first:",
			page.Tense("is", "would be"),
		)
		page.Suggest("segments", "verify")
	}
}

func (p *Partition) losesForGood() bool { return len(p.Lost) > 0 && !p.heldElsewhere }

func (p *Partition) describe(page *ui.Page) {
	page.Heading("%s", p.Path)
	table := ui.NewTable(
		ui.Left("ACTION"),
		ui.Left("FILE"),
		ui.Right("POSITION").Drop(2),
		ui.Right("SIZE").Drop(1),
		ui.Right("OFFSETS"),
		ui.Left("WHY"),
	)
	var saved []string
	for _, a := range p.Actions {
		size := "-"
		if a.Bytes > 0 {
			size = units.FormatSize(a.Bytes)
		}
		table.Row(strings.ReplaceAll(string(a.Action), "_", " "), filepath.Base(a.File), ui.Int(a.Position), size,
			a.Offsets.String(), a.Detail)
		if a.SavedTo != "" {
			saved = append(saved, a.SavedTo)
		}
	}
	page.Table(table)
	if p.Refetched != nil && len(p.Lost) == 0 {
		page.Line("%s", p.risk)
	} else if p.heldElsewhere {
		page.Styled(ui.Caution, "Truncated: %s", p.loss())
	} else if p.risk != "" {
		page.Styled(ui.Bad, "Loss: %s", p.loss())
	}
	for _, warning := range p.Warnings {
		page.Styled(ui.Caution, "Warning: %s", warning)
	}
	if len(saved) > 1 {
		saved[0] = filepath.Join(filepath.Dir(saved[0]), "kdir-cut-*.bin")
	}
	if len(saved) > 0 {
		page.Line("The cut bytes %s in %s, which the broker neither reads nor deletes.", page.Tense("are", "would be saved"),
			saved[0])
	}
}
