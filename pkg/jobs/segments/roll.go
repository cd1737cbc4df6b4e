package segments

import (
	"context"
	"errors"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// This file closes active segments, so that retention and compaction can reach their records.

// RollPlan is what a run would roll or, from Apply, what it did.
type RollPlan struct {
	Partitions []Roll `json:"partitions"`
	// AlreadyEmpty counts the partitions whose active segment has no records, and stays.
	AlreadyEmpty int          `json:"already_empty"`
	Skipped      change.Skips `json:"skipped"`
}

// Roll is the change to one partition.
type Roll struct {
	store.TopicPartition
	Path        string        `json:"path"`
	ClosedBase  record.Offset `json:"closed_base_offset"`
	ClosedBytes int64         `json:"closed_size_bytes"`
	NewBase     record.Offset `json:"base_offset"`

	log    *store.Log
	config store.LogConfig
}

// PlanRoll looks at the selected partitions. It writes nothing.
func PlanRoll(v *view.View) (*RollPlan, error) {
	partitions, err := v.Partitions()
	if err != nil {
		return nil, err
	}
	plan := &RollPlan{}
	for _, partition := range partitions {
		switch roll, err := planRoll(partition); {
		case err != nil:
			plan.Skipped.Add(partition.TopicPartition, err)
		case roll == nil:
			plan.AlreadyEmpty++
		default:
			roll.config = v.Policy.LogConfig(partition.Topic)
			plan.Partitions = append(plan.Partitions, *roll)
		}
	}
	return plan, nil
}

func planRoll(partition *store.Partition) (*Roll, error) {
	log, err := partition.Log()
	if err != nil || log.Active() == nil || log.Active().Log.Size() == 0 {
		return nil, err
	}
	if err := log.CheckEditable(); err != nil || log.Active().Size == 0 {
		return nil, err
	}
	end, err := log.EndOffset()
	return &Roll{
		TopicPartition: log.TopicPartition,
		Path:           log.Path,
		ClosedBase:     log.Active().Base,
		ClosedBytes:    log.Active().Size,
		NewBase:        end,
		log:            log,
	}, err
}

// Loss implements change.Plan. A roll changes no record.
func (p *RollPlan) Loss() change.Loss { return change.Loss{} }

// Verdict implements change.Plan.
func (p *RollPlan) Verdict() error { return p.Skipped.Err() }

// Apply implements change.Plan.
func (p *RollPlan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	done := &RollPlan{AlreadyEmpty: p.AlreadyEmpty, Skipped: slices.Clone(p.Skipped)}
	errs := store.Each(p.Partitions, func(roll Roll) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return roll.apply(env.Writer)
	})
	for i, roll := range p.Partitions {
		if errs[i] == nil {
			done.Partitions = append(done.Partitions, roll)
		} else {
			done.Skipped.Add(roll.TopicPartition, errs[i])
		}
	}
	return done, errors.Join(env.Writer.Flush(), done.Skipped.Err(), ctx.Err())
}

func (r Roll) apply(writer *store.Writer) error {
	editor, err := writer.Edit(r.log, r.config)
	if err != nil {
		return err
	}
	if err := editor.Roll(); err != nil {
		return err
	}
	return editor.Close()
}

// Changes implements change.Report.
func (p *RollPlan) Changes() []change.Change {
	var changes []change.Change
	for _, roll := range p.Partitions {
		changes = append(changes, change.Change{
			Action: "roll_segment", Topic: roll.Topic, Partition: &roll.Partition, Path: roll.Path, Bytes: roll.ClosedBytes,
			Offsets: &change.Offsets{First: roll.ClosedBase, Last: roll.NewBase - 1},
		})
	}
	return changes
}

// Print implements ui.Result.
func (p *RollPlan) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("CLOSED SEGMENT"), ui.Right("SIZE"), ui.Right("NEW SEGMENT"))
	for _, roll := range p.Partitions {
		table.Row(roll.String(), ui.Int(roll.ClosedBase), units.FormatSize(roll.ClosedBytes), ui.Int(roll.NewBase))
	}
	page.Table(table)
	if len(p.Partitions) > 0 {
		page.Line("%s %s.", page.Tense("Rolled", "Would roll"), ui.Count(len(p.Partitions), "partition"))
	}
	if p.AlreadyEmpty > 0 {
		page.Line("Nothing to roll in %s, where the active segment is empty.", ui.Count(p.AlreadyEmpty, "partition"))
	}
	p.Skipped.Print(page)
}
