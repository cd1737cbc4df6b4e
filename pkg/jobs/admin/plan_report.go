package admin

import (
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/view"
)

// Changes implements change.Report.
func (p *Plan) Changes() []change.Change {
	var changes []change.Change
	if p.NewNode != "" {
		changes = append(changes, change.Change{Action: "create_node", Path: p.NewNode})
	}
	for _, step := range p.Steps {
		base := change.Change{Action: string(step.Action), Bytes: valueOr(step.SizeBytes, 0)}
		prefix := step.String() + ": "
		if step.Type == view.TopicEntity {
			base.Topic, prefix = step.Name, ""
		}
		if step.Action != AlterConfigs {
			base.Detail = ui.Count(step.Partitions, "partition")
			changes = append(changes, base)
		}
		for _, group := range step.Groups {
			changes = append(changes, change.Change{Action: "delete_commits", Topic: step.Name, Detail: "group " + group})
		}
		for _, c := range step.Configs {
			changes = append(changes, change.Change{Action: string(AlterConfigs), Topic: base.Topic, Detail: prefix + c.String()})
		}
	}
	if p.acls != nil {
		changes = append(changes, p.acls.Changes()...)
	}
	return changes
}

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	if p.NewNode != "" {
		page.Line("%s a single-node Kafka directory. A broker starts on it with:", page.Tense("Made", "Would make"))
		page.Verbatim("  " + ui.StartCommand(p.NewNode))
	}
	for _, step := range p.Steps {
		step.print(page)
	}
	if len(p.ACLs) > 0 {
		p.acls.Print(page)
	}
	for _, conflict := range p.Conflicts {
		page.Styled(ui.Bad, "%s", conflict)
	}
	for _, note := range p.Notes {
		page.Line("%s", note)
	}
	if len(p.Steps)+len(p.ACLs)+len(p.Conflicts) == 0 {
		page.Line("%s", page.Tense("Nothing was changed.", "Nothing would change."))
	}
}

func (s *Step) print(page *ui.Page) {
	partitions := ui.Count(s.Partitions, "partition")
	switch s.Action {
	case CreateTopic:
		page.Line("%s %s with %s and replication factor %d.", page.Tense("Created", "Would create"), s.Entity, partitions,
			s.ReplicationFactor)
	case AddPartitions:
		page.Line("%s %s from %d to %s.", page.Tense("Grew", "Would grow"), s.Entity, s.OldPartitions, partitions)
	case AlterConfigs:
		page.Line("%s the configs of %s:", page.Tense("Changed", "Would change"), s.Entity)
	case DeleteTopic:
		page.Line("%s %s: %s.", page.Tense("Deleted", "Would delete"), s.Entity, s.contents())
		s.printCommits(page)
	case FinishTopic:
		page.Line("%s the directories of %s that an interrupted run left out.", page.Tense("Made", "Would make"), s.Entity)
	}
	for _, c := range s.Configs {
		page.Line("  %s", c)
	}
	switch e := s.Expiring; {
	case e != nil && e.Segments == 0:
		page.Line("  Under the new configs, the next retention run deletes nothing.")
	case e != nil:
		page.Styled(ui.Caution,
			"  Under the new configs, the next retention run deletes %s (%s) in all. A broker does so soon after it starts.",
			ui.Count(e.Segments, "segment"), units.FormatSize(e.Bytes))
	}
	for _, note := range s.Notes {
		page.Line("  %s", note)
	}
}

func (s *Step) contents() string {
	if s.SizeBytes == nil {
		return ui.Count(s.Partitions, "partition")
	}
	return ui.Count(s.Partitions, "partition") + ", " + units.FormatSize(*s.SizeBytes)
}
