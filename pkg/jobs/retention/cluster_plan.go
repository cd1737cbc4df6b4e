package retention

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/store/record"
)

var errTargetNeedsFiles = failure.Invalid(
	"--until-free goes by a broker's segments, which a cluster does not tell: run it on that broker's host, and add --server-properties FILE",
)

var errLeftToBroker = errors.New(
	"the topic uses tiered storage, and kdir never deletes from remote storage; its brokers apply retention.ms there",
)

func (p *Plan) decideOnCluster(ctx context.Context) error {
	v := p.view
	logs, brokers, err := v.ServedLogs(ctx)
	if err != nil {
		return err
	}
	if err := v.TopicGaps(ctx, v.Filter).Err(); err != nil {
		return fmt.Errorf("the cluster may have more topics than kdir can see, as %w; get that right, or name each topic", err)
	}
	dues := rulesOfEach(logs, brokers)
	logsOf(dues, (*servedDue).timed).AskOffsets(ctx)
	findExpired(ctx, v, dues, true)
	holdBack(ctx, p.guard, dues)
	allowed := allowedByStored(ctx, v, brokers, dues)
	p.Checked = len(dues)
	for _, d := range dues {
		trim, err := p.trimOf(d, allowed)
		p.add(d.TopicPartition, trim, d.spared, err)
	}
	p.noteWhatStays(dues)
	if len(p.Partitions) > 0 {
		p.risks = clockRisks(ctx, v)
	}
	return nil
}

// allowedByStored returns the log start that its stored policy allows, for each log that the user's values would trim.
func allowedByStored(
	ctx context.Context,
	v *view.View,
	brokers *policy.Brokers,
	dues []*servedDue,
) map[*view.ServedLog]record.Offset {
	stored := rulesOfEach(logsOf(dues, func(d *servedDue) bool {
		return d.newStart > d.Start && (d.rules.Cleanup.Stated || d.rules.Millis.Stated)
	}), brokers.Stored())
	findExpired(ctx, v, stored, true)
	allowed := map[*view.ServedLog]record.Offset{}
	for _, d := range stored {
		if allowed[d.ServedLog] = d.Start; d.err == nil && d.rules.Doubt == nil {
			allowed[d.ServedLog] = d.newStart
		}
	}
	return allowed
}

func (p *Plan) trimOf(d *servedDue, allowed map[*view.ServedLog]record.Offset) (none Trim, _ error) {
	switch {
	case d.err != nil:
		return none, d.err
	case d.rules.Tiered && p.view.Filter.NamesLiterally(d.Topic):
		return none, errLeftToBroker
	case d.newStart == d.Start:
		return none, nil
	case d.rules.Doubt != nil:
		return none, d.rules.Doubt
	}
	cut, err := p.guard.PlanLive(d.TopicPartition, d.Start, d.newStart)
	trim := Trim{TopicPartition: d.TopicPartition, Detail: d.describeAge(record.TimestampOf(p.Now)), rules: d.rules.Rules}
	if from, stated := allowed[d.ServedLog]; stated && from < d.newStart {
		setting := *d.rules.Millis
		if d.rules.Cleanup.Replaces {
			setting = d.rules.Cleanup
		}
		trim.lost = []change.Lost{
			{TopicPartition: d.TopicPartition, Offsets: change.Span(from, d.newStart), Cause: setting.Replacing()},
		}
	}
	return trim.as(p.guard, cut), err
}

func (d *servedDue) describeAge(now record.Timestamp) string {
	detail := "limit " + units.FormatMillis(d.rules.Millis.Int())
	if d.Oldest != nil {
		detail = fmt.Sprintf("the first is %s old, %s", units.FormatRoughly(int64(now-d.Oldest.Timestamp)), detail)
		if unitOf(d.Oldest.Timestamp, now) == Seconds {
			detail += ", but stamped in seconds?"
		}
	}
	return detail
}

// noteWhatStays says why the run deletes less than a user may expect, once for each reason.
func (p *Plan) noteWhatStays(dues []*servedDue) {
	const maxNamed = 5
	var reasons []string
	names := map[string][]string{}
	add := func(reason, name string) {
		if known := names[reason]; len(known) == 0 {
			reasons, names[reason] = append(reasons, reason), []string{name}
		} else if known[len(known)-1] != name {
			names[reason] = append(known, name)
		}
	}
	for _, d := range dues {
		if d.err != nil {
			continue
		}
		if _, sized := policy.InForce(d.rules.Bytes); d.rules.Tiered {
			add("Tiered topics are left to the brokers", d.Topic)
		} else if sized {
			add("retention.bytes goes by segments, so it is left to the brokers", d.Topic)
		}
		if d.rules.Differs != "" {
			add("The longer limit holds where "+d.rules.Differs, d.Topic)
		}
		switch next := d.expired.Next; {
		case d.inTransaction:
			add("An open transaction keeps expired records, and kdir transactions list shows it", d.String())
		case d.expired.Unstamped:
			add("Records without a timestamp are left to the brokers, and keep all that follow", d.String())
		case d.timed() && next != nil && next.Timestamp > record.TimestampOf(p.Now)+allowedSkew:
			add("A timestamp in the future keeps all that follows, and kdir retention explain shows it", d.String())
		}
	}
	for _, reason := range reasons {
		p.note(fmt.Sprintf("%s: %s.", reason, ui.List(names[reason], maxNamed)))
	}
}

// clockRisks compares the plan's time with the controller's, since this machine may be any laptop.
// A cluster under ZooKeeper does not tell its time, and a user may lack the right to ask.
func clockRisks(ctx context.Context, v *view.View) []string {
	const maxLead = 5 * time.Minute
	quorum, _ := v.Client.Quorum(ctx)
	var theirs int64
	for _, voter := range quorum.Voters {
		theirs = max(theirs, voter.CaughtUp)
	}
	lead := v.Now.Sub(time.UnixMilli(theirs))
	if theirs <= 0 || lead <= maxLead {
		return nil
	}
	return []string{
		fmt.Sprintf("This run's time is %s ahead of the controller's clock, so records may go early.",
			units.FormatRoughly(lead.Milliseconds())),
	}
}

func (p *Plan) printRecords(page *ui.Page) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("OFFSETS"), ui.Left("WHY"))
	for _, trim := range p.Partitions {
		table.Row(trim.String(), offsetRange(trim.OldStart, trim.NewStart-1), trim.Detail)
	}
	page.Table(table)
	p.Limits.Print(page)
	switch {
	case len(p.Partitions) > 0:
		page.Line("%s the records at %s from %s of %s, on every replica.", page.Tense("Deleted", "Would delete"),
			ui.Count(p.DeletedOffsets, "offset"), units.FormatCount(len(p.Partitions)), ui.Count(p.Checked, "partition"))
		page.Line(
			"Their bytes stay on disk until the whole segment lies below the log start, and its broker's next retention check.",
		)
	case len(p.Spared) > 0:
	case len(p.Skipped) < p.Checked || p.Checked == 0:
		page.Line("No record is due in %s. To learn why:", ui.Count(p.Checked-len(p.Skipped), "partition"))
		page.Suggest(slices.Concat([]string{"retention", "explain"}, p.view.Policy.Flags())...)
	}
}

// MarshalJSON writes null for the segments and sizes that a running cluster does not tell.
func (p *Plan) MarshalJSON() ([]byte, error) {
	type fields Plan
	if !p.onCluster {
		return json.Marshal((*fields)(p))
	}
	type servedTrim struct {
		Trim
		Path       view.Fact[string]           `json:"path"`
		Segments   view.Fact[[]policy.Segment] `json:"segments"`
		FreedBytes view.Fact[int64]            `json:"freed_bytes"`
	}
	trims := make([]servedTrim, len(p.Partitions))
	for i, trim := range p.Partitions {
		trims[i].Trim = trim
	}
	return json.Marshal(struct {
		*fields
		Partitions   []servedTrim     `json:"partitions"`
		SegmentCount view.Fact[int]   `json:"deleted_segments"`
		DeletedBytes view.Fact[int64] `json:"deleted_bytes"`
		FreedBytes   view.Fact[int64] `json:"freed_bytes"`
	}{fields: (*fields)(p), Partitions: trims})
}
