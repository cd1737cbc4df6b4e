package admin

import (
	"context"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
)

// TopicList is the result of `topics list`.
type TopicList struct {
	Topics []TopicSummary `json:"topics"`
}

// TopicSummary is one line of a TopicList. What is not known is null.
type TopicSummary struct {
	TopicOutline
	CleanupPolicy  *string `json:"cleanup_policy"`
	RetentionMs    *int64  `json:"retention_ms"`
	RetentionBytes *int64  `json:"retention_bytes"`
}

// ListTopics sums up the named topics. Along with an error it returns what it could learn.
func ListTopics(ctx context.Context, v *view.View, names []string) (*TopicList, error) {
	described, err := DescribeTopics(ctx, v, names, view.Sizes)
	list := &TopicList{Topics: make([]TopicSummary, len(described.Topics))}
	for i, d := range described.Topics {
		summary := TopicSummary{
			TopicOutline:   d.TopicOutline,
			RetentionMs:    d.number(config.RetentionMs),
			RetentionBytes: d.number(config.RetentionBytes),
		}
		if policy, known := d.Config(config.CleanupPolicy); known {
			summary.CleanupPolicy = &policy.Value
		}
		list.Topics[i] = summary
	}
	return list, err
}

func (d TopicDescription) number(name string) *int64 {
	// A value that could not be parsed is listed as written.
	if value, known := d.Config(name); known && ui.Int(value.Int()) == value.Value {
		return new(value.Int())
	}
	return nil
}

// Print implements ui.Result.
func (l *TopicList) Print(page *ui.Page) {
	if len(l.Topics) == 0 {
		page.Line("No topics.")
	}
	table := ui.NewTable(ui.Left("TOPIC"), ui.Right("PARTITIONS"), ui.Right("REPLICAS").Drop(1), ui.Right("SIZE"),
		ui.Left("POLICY").Drop(3), ui.Left("RETENTION").Drop(2))
	for _, t := range l.Topics {
		table.Cells(ui.Plain, ui.Text(t.Name), ui.Text(ui.Int(t.PartitionCount)), cellOf(t.ReplicationFactor, ui.Int),
			cellOf(t.SizeBytes, units.FormatSize), cellOf(t.CleanupPolicy, strings.Clone), t.retention())
	}
	page.Table(table)
}

func (t TopicSummary) retention() ui.Cell {
	switch {
	case t.CleanupPolicy != nil && !strings.Contains(*t.CleanupPolicy, "delete"):
		return ui.Text("-")
	case t.CleanupPolicy == nil || t.RetentionMs == nil || t.RetentionBytes == nil:
		return ui.Unknown
	}
	var limits []string
	if *t.RetentionMs >= 0 {
		limits = append(limits, units.FormatMillis(*t.RetentionMs))
	}
	if *t.RetentionBytes >= 0 {
		limits = append(limits, units.FormatSize(*t.RetentionBytes)+" a partition")
	}
	if len(limits) == 0 {
		return ui.Text("forever")
	}
	return ui.Text(strings.Join(limits, " or "))
}
