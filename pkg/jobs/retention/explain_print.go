package retention

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/store/record"
)

// With more partitions than this, only those with something amiss get a section of their own.
const maxDetailed = 5

// Print implements ui.Result.
func (e *Explanation) Print(page *ui.Page) {
	held, blocker := "HELD", "BLOCKER"
	if e.onCluster {
		held, blocker = "SIZE", "OLDEST"
	}
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("DUE"), ui.Right(held), ui.Right(blocker).Drop(2),
		ui.Left("KEPT BY"), ui.Left("SET IN").Drop(1), ui.Left("EXPIRES"))
	many := len(e.Partitions) > maxDetailed
	var shown []*Holding
	for i, h := range e.Partitions {
		if !many || h.Cause != Empty || h.hasDue() || h.amiss() {
			shown = append(shown, &e.Partitions[i])
		}
	}
	slices.SortStableFunc(shown, func(a, b *Holding) int { return b.urgency() - a.urgency() })
	for _, h := range shown {
		h.addRow(table)
	}
	page.Table(table)
	if empty := len(e.Partitions) - len(shown); empty > 0 {
		page.Line("Not shown: %s.", ui.Count(empty, "empty partition"))
	}
	for _, h := range shown {
		if !many || h.amiss() {
			h.print(page, e.changer)
		}
	}
	if len(e.Partitions) > 0 && e.onCluster {
		e.printClusterSummary(page)
	} else if len(e.Partitions) > 0 {
		e.printSummary(page)
	}
	e.Skipped.Print(page)
}

func (e *Explanation) printSummary(page *ui.Page) {
	page.Break()
	if slices.ContainsFunc(e.Partitions, Holding.restsOnAssumption) {
		page.Styled(
			ui.Caution,
			"Settings marked (assumed) could be set where kdir has not looked. retention run does not act on them "+
				"without --server-properties, --config or --assume-defaults.",
		)
	}
	if len(e.Partitions) > maxDetailed {
		page.Line("With --topic it explains each partition's blocker, the oldest segment that stays.")
	}
	if e.DueBytes.Value == 0 {
		page.Line("%s is held, and nothing is due now.", units.FormatSize(e.HeldBytes.Value))
		return
	}
	how, run := "With the broker stopped, this deletes what is due", page.Suggester
	if e.beside != nil {
		how, run = "This deletes what is due, and on every replica if the broker runs", *e.beside
	}
	page.Line("%s is held, and %s is due now. %s:", units.FormatSize(e.HeldBytes.Value), units.FormatSize(e.DueBytes.Value), how)
	page.Verbatim("  " + run.Command(append([]string{"retention", "run"}, e.scope...)...))
}

func (h Holding) restsOnAssumption() bool {
	return h.rules.Cleanup.Assumed || h.rules.Millis != nil && h.rules.Millis.Assumed ||
		h.rules.Bytes != nil && h.rules.Bytes.Assumed
}

// amiss reports whether data outlives its limit for a reason that an operator should look at.
func (h Holding) amiss() bool {
	return h.Cause == StampedAhead || h.Cause == AboveWatermark || h.Cause == NotUploaded || h.Cause == OpenTransaction ||
		len(h.OddStamps) > 0 || h.OverdueBytes.Value > 0 || h.Served != nil && (h.Served.uneven || h.Served.Differs != "")
}

func (h Holding) hasDue() bool { return h.DueBytes.Value > 0 || h.DueOffsets != nil }

func (h Holding) urgency() int {
	switch {
	case h.amiss():
		return 2
	case h.hasDue():
		return 1
	}
	return 0
}

func (h Holding) addRow(table *ui.Table) {
	due, held, blocker, rule, origin := "-", h.HeldBytes.Text(units.FormatSize), "-", "-", "-"
	if h.Served != nil {
		due, held, blocker = h.clusterCells()
	} else if h.hasDue() {
		due = units.FormatSize(h.DueBytes.Value)
	}
	if h.Blocker != nil {
		blocker = ui.Int(h.Blocker.BaseOffset)
	}
	if h.Rule != nil {
		rule, origin = h.Rule.pair(), h.Rule.place()
	}
	switch h.Cause {
	case AboveWatermark:
		rule = "high watermark " + ui.Int(h.HighWatermark)
	case KeptUnread:
		rule = "--keep-unread"
	case StampedAhead:
		rule += ", future timestamp"
	case Unseen:
		rule = "unknown"
	}
	rule = cmp.Or(uploadWords[h.Cause].short, rule)
	style := ui.Plain
	if h.amiss() {
		style = ui.Caution
	}
	table.StyledRow(style, h.String(), due, held, blocker, rule, origin, h.expires())
}

func (h Holding) expires() string {
	switch {
	case h.Cause == Empty:
		return "-"
	case uploadWords[h.Cause].ends != "":
		return uploadWords[h.Cause].ends
	case h.Cause == AboveWatermark:
		return "once replicated"
	case h.Cause == KeptUnread:
		return "once read"
	case h.GoesAt != nil:
		return "in " + units.FormatAge(int64(*h.GoesAt-h.now))
	case h.GrowthBytes != nil:
		return "after " + units.FormatSize(*h.GrowthBytes) + " more"
	case h.Cause == Unseen, h.Cause == UnderSize && h.Served != nil:
		return "unknown"
	}
	return "never"
}

func formatDate(t record.Timestamp) string {
	if year := t.Time().UTC().Year(); year > 9999 {
		return fmt.Sprintf("year %d", year)
	}
	return units.FormatTimestamp(int64(t))
}

func (s Setting) pair() string { return policy.Pair(s.Name, s.Value) }

func (s Setting) place() string { return policy.Place(s.Origin, s.Assumed) }

func (h Holding) print(page *ui.Page, changer ui.Suggester) {
	page.Heading("%s", h.TopicPartition)
	var fields []string
	add := func(label, text string) {
		if text != "" {
			fields = append(fields, label, text)
		}
	}
	for i, s := range h.Settings {
		label := ""
		if i == 0 {
			label = "Settings"
		}
		add(label, s.pair()+", from "+s.place())
	}
	add("Unknown", h.Unknown)
	add("Tiered", h.describeTier())
	add("Due now", h.describeDue())
	if h.Served != nil {
		h.describeServed(add)
	} else if b := h.Blocker; b != nil {
		add("Blocker", b.describe())
		add("Why", h.describeCause())
		add("Holds", h.describeHeld())
		if uploadWords[h.Cause].ends == "" {
			add("Expires", h.describeForecast())
		}
		if b.Active {
			add("Rolls", h.describeRoll(b.First))
		}
	} else {
		add("Holds", "nothing")
	}
	for _, stamp := range h.OddStamps {
		add("Timestamp", stamp.describe())
	}
	page.Fields(fields...)
	if !h.rules.Tiered { // its advice would delete from remote storage too
		h.advise(page, changer)
	}
}

func (h Holding) describeDue() string {
	switch due := h.Due.Value; {
	case !h.hasDue():
		return ""
	case h.Served != nil:
		return fmt.Sprintf("%s, which a broker keeps until the whole segment has expired",
			namedOffsets(h.start, h.newStart-1))
	default:
		return fmt.Sprintf("%s in %s, %s", units.FormatSize(h.DueBytes.Value), ui.Count(len(due), "segment"),
			namedOffsets(due[0].BaseOffset, due[len(due)-1].LastOffset))
	}
}

func (b *Blocker) describe() string {
	text := fmt.Sprintf("%s, %s, %s", filepath.Base(b.File), namedOffsets(b.BaseOffset, b.LastOffset),
		units.FormatSize(b.SizeBytes))
	if b.Active {
		text += ", active"
	}
	return text
}

func (h Holding) describeCause() string {
	switch h.Cause {
	case NoDelete:
		return "cleanup.policy lacks delete, so retention.ms and retention.bytes do nothing here."
	case KeptUnread:
		return "It is due, but --keep-unread keeps it for " + removal.ListUnread(h.Spared.Groups) + "."
	case Unlimited:
		return "No limit of time or size is in force."
	}
	if h.Served != nil {
		return h.describeServedCause()
	}
	return h.describeBlockerCause()
}

func (h Holding) describeBlockerCause() string {
	b := h.Blocker
	if words, waits := uploadWords[h.Cause]; waits {
		return "It is past the local limit, but " + words.long
	}
	switch h.Cause {
	case UnderSize:
		return fmt.Sprintf("Without it the log would have %s, and %s is a floor: a segment goes only if %s remain.",
			units.FormatSize(h.HeldBytes.Value-b.SizeBytes), h.Rule.Name, units.FormatSize(h.Rule.number))
	case AboveWatermark:
		return fmt.Sprintf(
			"It is due, but reaches past the checkpointed high watermark %d. Only records known to be replicated are deleted.",
			h.HighWatermark,
		)
	case StampedAhead:
		return fmt.Sprintf("A segment is as young as its newest timestamp, and this one's is %d (%s).", b.Newest,
			formatDate(b.Newest))
	}
	age := units.FormatRoughly(max(int64(h.now-b.Newest), 0))
	if b.ByFileTime {
		return fmt.Sprintf(
			"It has no indexed timestamp, so its age is the file's: %s. Copying the file without its time makes it young again.",
			age,
		)
	}
	text := fmt.Sprintf("Its newest record is %s old (%s).", age, formatDate(b.Newest))
	if b.First >= 0 && int64(h.now-b.First) > h.Rule.number {
		text += fmt.Sprintf(" Its first is %s old and past the limit, but segments go whole.",
			units.FormatRoughly(int64(h.now-b.First)))
	}
	return text
}

func (h Holding) describeHeld() string {
	text := fmt.Sprintf("%s in %s", units.FormatSize(h.HeldBytes.Value), ui.Count(h.HeldSegments.Value, "segment"))
	if h.OverdueBytes.Value > 0 {
		text += fmt.Sprintf(", of which %s have expired and only wait for the blocker", units.FormatSize(h.OverdueBytes.Value))
	}
	return text
}

func (h Holding) describeForecast() string {
	var ways []string
	if h.GoesAt != nil {
		way := fmt.Sprintf("%s, in %s", formatDate(*h.GoesAt), units.FormatRoughly(int64(*h.GoesAt-h.now)))
		if h.Blocker != nil && h.Blocker.Active {
			way += ", if nothing more is written to it"
		}
		ways = append(ways, way)
	}
	if h.GrowthBytes != nil {
		way := "once the log has grown by " + units.FormatSize(*h.GrowthBytes)
		if h.Blocker.Active {
			way += " beyond this segment"
		}
		ways = append(ways, way)
	}
	if len(ways) == 0 {
		return h.expires()
	}
	text := strings.Join(ways, "; or ")
	if h.AllGoneAt != nil && *h.AllGoneAt != *h.GoesAt {
		text += ". All that is here now is gone by " + formatDate(*h.AllGoneAt)
	}
	return text
}

// describeRoll says when an active blocker stops taking the writes that keep it young.
func (h Holding) describeRoll(first record.Timestamp) string {
	if !h.rules.Deletes() || h.Cause == Unlimited {
		return ""
	}
	bySize := "at " + units.FormatSize(h.rollBytes)
	after := expiry(first, h.rollMillis)
	switch {
	case first < 0:
		return bySize + ", or segment.ms after the broker opens it"
	case after == nil || first > h.now+plausibleLead:
		return "only " + bySize + ", since segment.ms counts from the first batch's timestamp and never runs out"
	}
	return fmt.Sprintf("%s, or with the first record stamped %s or later", bySize, formatDate(*after))
}

func (s OddStamp) describe() string {
	reading := fmt.Sprintf("looks like %s (%s)", s.LooksLike, formatDate(s.Meant))
	if s.LooksLike == Future {
		reading = fmt.Sprintf("is in the future (%s)", formatDate(s.Timestamp))
	}
	if !s.ProducerID.Known {
		return fmt.Sprintf("%d %s, at offset %d.", s.Timestamp, reading, s.BaseOffset)
	}
	producer, place := "a producer without an id (idempotence off)", ""
	if s.ProducerID.Value != record.NoProducer {
		producer = fmt.Sprintf("producer %d, epoch %d", s.ProducerID.Value, s.Epoch.Value)
	}
	if s.File.Known {
		place = fmt.Sprintf(" at position %d of %s", s.Position.Value, filepath.Base(s.File.Value))
	}
	text := fmt.Sprintf("%d %s, in the batch of %s%s, from %s.",
		s.Timestamp, reading, namedOffsets(s.BaseOffset, s.LastOffset), place, producer)
	if s.LikeBatches > 1 {
		text += fmt.Sprintf(" There are %s like it.", ui.Count(s.LikeBatches-1, "more batch"))
	}
	if s.LooksLike == Seconds {
		text += " Kafka reads it as 1970, so a segment with only such records is deleted at once."
	}
	return text
}

func (h Holding) advise(page *ui.Page, changer ui.Suggester) {
	suggest := func(words ...string) { page.Verbatim("  " + changer.Command(words...)) }
	deleteThrough := func(last record.Offset, advice string) {
		page.Break()
		page.Line("%s", advice)
		suggest("records", "delete", "--topic", h.Topic, "--partition", ui.Int(h.Partition),
			"--before-offset", ui.Int(last+1), "--dry-run")
	}
	switch {
	case h.Cause != StampedAhead:
	case h.Blocker != nil:
		deleteThrough(h.Blocker.LastOffset,
			"To release it, delete up to its end. All its records go, young ones too, so read them first:")
	case h.Served.ahead.LastOffset >= h.start:
		deleteThrough(h.Served.ahead.LastOffset,
			"To let retention run go on, delete that batch. It may be young, so read it first:")
	}
	var bounds []string
	for _, stamp := range h.OddStamps {
		bound := "message.timestamp.after.max.ms=1h"
		if stamp.LooksLike == Seconds {
			bound = "message.timestamp.before.max.ms=365d"
		}
		if !slices.Contains(bounds, bound) {
			bounds = append(bounds, bound)
		}
	}
	if len(bounds) > 0 {
		page.Break()
		page.Line("Fix the producer: Kafka takes milliseconds. To have the broker refuse such records:")
		suggest("configs", "alter", "--entity-type", "topics", "--entity-name", h.Topic,
			"--add-config", strings.Join(bounds, ","))
	}
}
