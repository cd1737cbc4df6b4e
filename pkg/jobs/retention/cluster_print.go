package retention

import (
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/view"
)

// clusterCells returns what stands in a row for the due bytes, the held bytes and the blocker.
func (h Holding) clusterCells() (due, size, oldest string) {
	due, size, oldest = "-", h.Served.SizeBytes.Text(units.FormatSize), "-"
	if h.DueOffsets != nil {
		due = ui.Count(h.DueOffsets.Count(), "offset")
	}
	switch first := h.Served.Oldest; {
	case first != nil && first.Timestamp > h.now+allowedSkew:
		oldest = "future"
	case first != nil:
		oldest = units.FormatAge(max(int64(h.now-first.Timestamp), 0))
	case h.HighWatermark > h.start:
		oldest = ui.Unknown.String()
	}
	return due, size, oldest
}

func (h Holding) describeServed(add func(label, text string)) {
	s := h.Served
	if s.Differs != "" {
		add("Brokers", "The longer limit holds here: "+s.Differs+".")
	}
	add("Oldest", h.describeRecord(s.Oldest))
	switch h.Cause {
	case Empty:
		add("Holds", "nothing")
	case Unseen:
	case TooYoung, StampedAhead:
		if h.DueOffsets != nil {
			add("Blocker", h.describeRecord(s.Blocker))
		}
		add("Why", h.describeCause())
		add("Expires", h.describeForecast())
	default:
		add("Why", h.describeCause())
	}
	if s.OneSegment && h.Cause != Empty && h.Cause != Unlimited {
		add("Segment", "The log is probably all in its active segment, which each new record keeps young until it rolls.")
		add("Rolls", h.describeRoll(s.Oldest.Timestamp))
	}
	add("Replicas", advice.ReplicaSizes(s.Replicas))
	if s.uneven {
		add(
			"",
			"Retention seems to be stuck there, or to have another limit. On that broker's host, run this with --server-properties.",
		)
	}
}

func (h Holding) describeRecord(r *view.Stamped) string {
	switch {
	case r == nil:
		return ""
	case r.Timestamp > h.now:
		return fmt.Sprintf("offset %d, stamped %s", r.Offset, formatDate(r.Timestamp))
	}
	return fmt.Sprintf("offset %d, %s old (%s)", r.Offset, units.FormatRoughly(int64(h.now-r.Timestamp)), formatDate(r.Timestamp))
}

func (h Holding) describeServedCause() string {
	switch h.Cause {
	case OpenTransaction:
		return fmt.Sprintf(
			"More has expired, but a transaction is open from offset %d on, so read_committed consumers have yet to get it. "+
				"kdir transactions list shows it. A broker's own retention does not wait for it.",
			h.newStart,
		)
	case UnderSize:
		return fmt.Sprintf("%s is a floor: a broker deletes a segment only if %s remain.", h.Rule.Name,
			units.FormatSize(h.Rule.number))
	case StampedAhead:
		stamp := h.Served.ahead.Timestamp
		text := fmt.Sprintf("A segment is as young as its newest timestamp, and the oldest one that stays has %d (%s).",
			stamp, formatDate(stamp))
		if h.Served.ahead.LastOffset < h.start {
			text += " That record is deleted, but its segment stays until it has rolled and the log start has passed it."
		}
		return text
	}
	return fmt.Sprintf("The record at offset %d is within the limit, and keeps all that follows.", h.Served.Blocker.Offset)
}

func (e *Explanation) printClusterSummary(page *ui.Page) {
	page.Break()
	if slices.ContainsFunc(e.Partitions, Holding.restsOnAssumption) {
		page.Styled(ui.Caution, "Settings marked (assumed) could differ on a broker that did not answer. "+
			"retention run does not act on them without --assume-defaults.")
	}
	if len(e.Partitions) > maxDetailed {
		page.Line("With --topic it explains each partition.")
	}
	page.Line("Segments are unknown in a cluster. To see them, add --server-properties on a broker's host.")
	var offsets int64
	for i := range e.Partitions {
		offsets += e.Partitions[i].DueOffsets.Count()
	}
	if offsets == 0 {
		page.Line("No record is due now.")
		return
	}
	page.Line("This deletes what is due now, %s, from every replica:", ui.Count(offsets, "offset"))
	page.Suggest(append([]string{"retention", "run"}, e.scope...)...)
}
