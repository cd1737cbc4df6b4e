// Package trim deletes a partition's records up to an offset or a time, as
// Kafka's DeleteRecords does: by raising the log start.
package trim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/removal"
	"kdir/store"
	"kdir/store/record"
)

// HighWatermark as a Bound's Offset deletes every committed record, as in Kafka.
const HighWatermark record.Offset = -1

// Bound says which record is the first to stay: the first stamped at or after
// Time if that is set, else the one at Offset.
type Bound struct {
	Offset record.Offset
	Time   time.Time
}

// newStart applies a bound, whose time has led to the offset byTime, to a log's range.
func (b Bound) newStart(start, watermark, byTime record.Offset) (record.Offset, error) {
	switch {
	case !b.Time.IsZero():
		return max(start, min(byTime, watermark)), nil
	case b.Offset == HighWatermark:
		return watermark, nil
	case b.Offset > watermark:
		return 0, fmt.Errorf("offset %d is above the high watermark %d; --before-offset=-1 deletes all up to that", b.Offset,
			watermark)
	}
	return max(start, b.Offset), nil
}

// checkTopic refuses what a broker does.
func checkTopic(topic string, cleanup func() (config.Value, error)) error {
	if store.IsInternal(topic) {
		return errors.New("the topic is internal, and Kafka deletes no records from those on request")
	}
	policies, err := cleanup()
	if err == nil && policies.Has("compact") && !policies.Has("delete") {
		err = errors.New(
			"the topic is only compacted, so Kafka deletes no records from it on request; append tombstones, or set cleanup.policy=[compact,delete] together with retention.ms=-1 and retention.bytes=-1, so that nothing else goes",
		)
	}
	return err
}

// Plan is what a run would delete or, from Apply, what it did.
type Plan struct {
	// Partitions are those that change.
	Partitions []Cut        `json:"partitions"`
	Skipped    change.Skips `json:"skipped"`

	guard *removal.Guard
	cuts  []removal.Cut
	risks []string // of any removal from this node
}

// Cut is the change to one partition.
type Cut struct {
	store.TopicPartition
	OldStart record.Offset `json:"old_log_start_offset"`
	NewStart record.Offset `json:"log_start_offset"`
	// These two are null in a running cluster, which removes the files later.
	Segments   *int   `json:"deleted_segments"`
	FreedBytes *int64 `json:"freed_bytes"`
	// MarkedBytes stay on disk under --delete-delay.
	MarkedBytes int64 `json:"marked_bytes"`
	// Hidden is null if no deleted record stays in a segment.
	Hidden *Hidden `json:"hidden"`
}

func (p *Plan) offsets() (count int64) {
	for _, cut := range p.Partitions {
		count += int64(cut.NewStart - cut.OldStart)
	}
	return count
}

// Loss implements change.Plan. No policy asks for any of it.
func (p *Plan) Loss() (loss change.Loss) {
	for _, cut := range p.Partitions {
		if offsets := change.Span(cut.OldStart, cut.NewStart); offsets != nil {
			loss.Records = append(loss.Records,
				change.Lost{TopicPartition: cut.TopicPartition, Offsets: offsets, Cause: "the log start is raised"})
		}
	}
	if len(loss.Records) > 0 {
		loss.Risks = p.risks
	}
	return loss
}

// Verdict implements change.Plan.
func (p *Plan) Verdict() error { return p.Skipped.Err() }

// Changes implements change.Report.
func (p *Plan) Changes() []change.Change {
	var changes []change.Change
	for _, cut := range p.Partitions {
		c := change.Change{
			Action:    "delete_records",
			Topic:     cut.Topic,
			Partition: &cut.Partition,
			Bytes:     *cmp.Or(cut.FreedBytes, new(int64)),
		}
		if cut.NewStart > cut.OldStart {
			c.Offsets = &change.Offsets{First: cut.OldStart, Last: cut.NewStart - 1}
		}
		changes = append(changes, c)
	}
	return changes
}

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	table := ui.NewTable(
		ui.Left("PARTITION"),
		ui.Right("OLD START"),
		ui.Right("NEW START"),
		ui.Right("SEGMENTS").Drop(1),
		ui.Right("FREED"),
	)
	var freed, marked int64
	for _, cut := range p.Partitions {
		marked += cut.MarkedBytes
		segments, size := "-", "-"
		if cut.Segments != nil {
			segments, size, freed = units.FormatCount(*cut.Segments), units.FormatSize(*cut.FreedBytes), freed+*cut.FreedBytes
		}
		table.Row(cut.String(), ui.Int(cut.OldStart), ui.Int(cut.NewStart), segments, size)
	}
	page.Table(table)
	deleted := fmt.Sprintf("%s the records at %s", page.Tense("Deleted", "Would delete"), ui.Count(p.offsets(), "offset"))
	switch {
	case len(p.Partitions) == 0 && len(p.Skipped) == 0:
		page.Line("Nothing to delete: no record lies before that point.")
	case len(p.Partitions) == 0:
	case p.Partitions[0].Segments == nil:
		page.Line(
			"%s on every replica. At their next retention check the brokers remove the segments that hold no other record.",
			deleted,
		)
	default:
		page.Line("%s, freeing %s.", deleted, units.FormatSize(freed))
	}
	removal.PrintMarked(page, marked)
	p.printHidden(page)
	p.Skipped.Print(page)
}

// PrintKafka prints what kafka-delete-records does.
func (p *Plan) PrintKafka(w io.Writer) {
	fmt.Fprintln(w, "Executing records delete operation\nRecords delete operation completed:")
	for _, cut := range p.Partitions {
		fmt.Fprintf(w, "partition: %s\tlow_watermark: %d\n", cut.TopicPartition, cut.NewStart)
	}
	for _, skip := range p.Skipped {
		fmt.Fprintf(w, "partition: %s\terror: %s\n", skip.TopicPartition, skip.Reason)
	}
}
