package capacity

import (
	"fmt"
	"math"

	"kdir/pkg/config"
	"kdir/pkg/facts"
	"kdir/pkg/failure"
	"kdir/pkg/ui"
	"kdir/pkg/units"
)

// maxOverheadPercent catches a typo, and keeps the arithmetic small.
const maxOverheadPercent = 10_000

// Cluster is what both kinds of plan take beside the topics.
type Cluster struct {
	OverheadPercent float64
	Brokers         int64  // 0 if not given
	DiskBytes       Amount // of each broker, or in all if Brokers is 0
}

// DefaultCluster has 10% overhead.
func DefaultCluster() Cluster { return Cluster{OverheadPercent: 10} }

func (c Cluster) overhead() (millionths int64, err error) {
	if c.OverheadPercent > maxOverheadPercent {
		return 0, failure.Invalid("--overhead is %v%%: the limit is %d%%", c.OverheadPercent, maxOverheadPercent)
	}
	return int64(math.Round(c.OverheadPercent * million / 100)), nil
}

// question is a WhatIf with nothing left out.
type question struct {
	Cluster
	policy
	Partitions, ReplicationFactor int64
	DailyIngest                   Amount // before replication
}

// Calculation is the calculator's answer.
type Calculation struct {
	Need
	Shares *Shares `json:"brokers,omitempty"`
	Fit    *Fit    `json:"disk,omitempty"`

	question question
}

// Shares is each broker's part of a Need, when replicas are spread evenly.
type Shares struct {
	Count           int64  `json:"count"`
	Required        Amount `json:"required_bytes"`
	Peak            Amount `json:"peak_bytes"`
	RequiredOneLost Amount `json:"one_lost_required_bytes"`
	PeakOneLost     Amount `json:"one_lost_peak_bytes"`
}

// Fit is the retention that a disk has room for. The plain figures make Required
// fill the disk; the safe ones make Peak do so, and are the ones to set.
type Fit struct {
	TotalBytes         int64  `json:"total_bytes"`
	RetentionMs        Amount `json:"retention_ms"`
	RetentionBytes     Amount `json:"retention_bytes"`
	SafeRetentionMs    Amount `json:"safe_retention_ms"`
	SafeRetentionBytes Amount `json:"safe_retention_bytes"`

	fixedBytes int64 // the peak with nothing retained
}

// Calculate plans for one imagined topic: of one partition, one replica and no limit, unless whatIf says otherwise.
func Calculate(whatIf WhatIf) (*Calculation, error) {
	imagined := facts.Topic{Configs: whatIf.over(map[string]facts.Config{config.CleanupPolicy: {Value: "delete"}})}
	q := question{whatIf.Cluster, policyOf(&imagined, nil), max(whatIf.Partitions, 1), max(whatIf.ReplicationFactor, 1), whatIf.DailyIngest}
	if q.Brokers > 0 && q.ReplicationFactor > q.Brokers {
		return nil, failure.Invalid("%d replicas need as many brokers, but --brokers is %d", q.ReplicationFactor, q.Brokers)
	}
	if q.RetentionMs >= 0 && !q.DailyIngest.Known && q.RetentionBytes < 0 && !q.DiskBytes.Known {
		return nil, failure.Invalid("a time limit says nothing about bytes by itself: add --daily-ingest")
	}
	overhead, err := q.overhead()
	if err != nil {
		return nil, err
	}
	var m exact
	l := load{policy: q.policy, replicas: m.scale(q.Partitions, q.ReplicationFactor, 1), overhead: overhead}
	l.daily = Amount{Value: m.scale(q.DailyIngest.Value, q.ReplicationFactor, 1), Known: q.DailyIngest.Known}
	disk := m.scale(q.DiskBytes.Value, max(q.Brokers, 1), 1)
	if err := m.err(); err != nil {
		return nil, err
	}
	c := &Calculation{question: q}
	if c.Need, err = l.need(); err != nil {
		return nil, err
	}
	c.Shares = c.share(q.Brokers, q.ReplicationFactor)
	if q.DiskBytes.Known {
		c.Fit, err = l.fit(disk)
	}
	return c, err
}

// share divides a need among brokers. No broker holds a partition twice, so
// losing one of only as many brokers as replicas adds nothing to the others.
func (n Need) share(brokers, replicationFactor int64) *Shares {
	if brokers == 0 {
		return nil
	}
	divide := func(total Amount, among int64) Amount {
		return Amount{Value: scale(total.Value, 1, among).Value, Known: total.Known}
	}
	shares := &Shares{Count: brokers, Required: divide(n.Required, brokers), Peak: divide(n.Peak, brokers)}
	if brokers > 1 {
		survivors := max(brokers-1, min(replicationFactor, brokers))
		shares.RequiredOneLost, shares.PeakOneLost = divide(n.Required, survivors), divide(n.Peak, survivors)
	}
	return shares
}

// fit is need in reverse.
func (l load) fit(disk int64) (*Fit, error) {
	l.RetentionBytes, l.RetentionMs = 0, Unlimited
	empty, err := l.need()
	if err != nil {
		return nil, err
	}
	f := &Fit{TotalBytes: disk, fixedBytes: empty.Peak.Value}
	limits := func(room, costPerMillion int64) (millis, bytes Amount) {
		held := scaleDown(room, million, costPerMillion).Value
		if l.daily.Value > 0 {
			millis = scaleDown(held, dayMs, l.daily.Value)
		}
		return millis, facts.Known(held / l.replicas)
	}
	f.RetentionMs, f.RetentionBytes = limits(disk, million+l.overhead)
	const rounding = 2 // need rounds up twice
	if room := disk - f.fixedBytes - rounding; room >= 0 {
		f.SafeRetentionMs, f.SafeRetentionBytes = limits(room, million+l.overhead+scale(million, indexEntryBytes, l.indexSpacing()).Value)
	}
	return f, nil
}

// Print shows the arithmetic.
func (c *Calculation) Print(page *ui.Page) {
	q := c.question
	switch {
	case c.Required.Known:
		c.printArithmetic(page)
		c.Shares.printOn(page)
		if replicas := q.Partitions * q.ReplicationFactor; q.Brokers > 0 && replicas%q.Brokers != 0 {
			page.Line("%s cannot be spread evenly: the fullest broker holds %d, which is %s at the peak.", ui.Count(replicas, "replica"),
				replicas/q.Brokers+1, size(scale(c.Peak.Value, replicas/q.Brokers+1, replicas)))
		}
	case c.Fit == nil:
		page.Styled(ui.Caution, "Unbounded: with no size limit and no time limit, the log only grows. Set one with --retention or --retention-bytes.")
	}
	if c.Fit != nil {
		c.printFit(page)
	}
}

func (c *Calculation) printArithmetic(page *ui.Page) {
	q := c.question
	replicas := ui.Count(q.Partitions*q.ReplicationFactor, "replica")
	factor := ui.Count(q.ReplicationFactor, "replica")
	sizeSum, timeSum, arrivalSum := "no --retention-bytes", "no --retention", "unknown without --daily-ingest"
	if q.RetentionBytes >= 0 {
		sizeSum = fmt.Sprintf("%s × %s × %s", ui.Count(q.Partitions, "partition"), units.FormatSize(q.RetentionBytes), factor)
	}
	if q.DailyIngest.Known {
		arrivalSum = fmt.Sprintf("ingest during a %s check and a %s delete delay", units.FormatMillis(q.CheckIntervalMs), units.FormatMillis(q.DeleteDelayMs))
	}
	if q.RetentionMs >= 0 && q.DailyIngest.Known {
		timeSum = fmt.Sprintf("%s a day × %s × %s", size(q.DailyIngest), units.FormatMillis(q.RetentionMs), factor)
	} else if q.RetentionMs >= 0 {
		timeSum = arrivalSum
	}
	table := ui.NewTable(ui.Left(""), ui.Right(""), ui.Left(""))
	table.Row("Size bound", sizeOr(c.SizeBound, "none"), sizeSum)
	table.Row("Time bound", sizeOr(c.TimeBound, "none"), timeSum)
	table.StyledRow(ui.Strong, "Required", size(c.Required), fmt.Sprintf("the smaller bound, %s, + %v%% overhead", size(c.bound()), q.OverheadPercent))
	table.Row("+ segments", units.FormatSize(c.ExtraSegments), fmt.Sprintf("%s × %s, since the limits are floors", replicas, units.FormatSize(q.SegmentBytes)))
	table.Row("+ arrivals", size(c.Arrivals), arrivalSum)
	table.Row("+ indexes", units.FormatSize(c.Indexes),
		fmt.Sprintf("%s of the log + %s × %s", units.FormatPercent(indexEntryBytes/float64(q.indexSpacing())), replicas, units.FormatSize(2*q.IndexBytes)))
	table.StyledRow(ui.Strong, "Peak", size(c.Peak), "the disk to provide")
	page.Table(table)
}

func (s *Shares) printOn(page *ui.Page) {
	if s == nil || !s.Required.Known {
		return
	}
	table := ui.NewTable(ui.Left("EACH BROKER"), ui.Right("REQUIRED"), ui.Right("PEAK"))
	table.Row("of "+units.FormatCount(s.Count), size(s.Required), size(s.Peak))
	if s.Count > 1 {
		table.Row("with one lost", size(s.RequiredOneLost), size(s.PeakOneLost))
	}
	page.Table(table)
}

func (c *Calculation) printFit(page *ui.Page) {
	f, q := c.Fit, c.question
	if q.Brokers > 1 {
		page.Heading("What fits in %s × %s = %s", ui.Count(q.Brokers, "broker"), size(q.DiskBytes), units.FormatSize(f.TotalBytes))
	} else {
		page.Heading("What fits in %s", units.FormatSize(f.TotalBytes))
	}
	table := ui.NewTable(ui.Left("LIMIT"), ui.Right("WITH OVERHEAD"), ui.Right("AT THE PEAK"), ui.Left("SO SET AT MOST"))
	row := func(key string, plain, safe Amount, format func(int64) string) {
		if safe.Known {
			table.Row(key, plain.Text(format), format(safe.Value), key+"="+ui.Int(safe.Value))
		} else {
			table.Row(key, plain.Text(format), "none")
		}
	}
	if f.RetentionMs.Known {
		row("retention.ms", f.RetentionMs, f.SafeRetentionMs, units.FormatMillis)
	}
	row("retention.bytes", f.RetentionBytes, f.SafeRetentionBytes, units.FormatSize)
	page.Table(table)
	switch {
	case !f.SafeRetentionBytes.Known:
		page.Styled(ui.Bad, "No retention is safe: with nothing retained, the active segments and their indexes still reach %s. Lower --segment-bytes or --partitions.", units.FormatSize(f.fixedBytes))
	case c.Peak.Known && c.Peak.Value > f.TotalBytes:
		page.Styled(ui.Bad, "The plan's peak is %s more than that.", units.FormatSize(c.Peak.Value-f.TotalBytes))
	case c.Peak.Known:
		page.Line("The plan's peak leaves %s spare.", units.FormatSize(f.TotalBytes-c.Peak.Value))
	}
	if !q.DailyIngest.Known {
		page.Line("Add --daily-ingest to have it as a time.")
	} else if !f.RetentionMs.Known {
		page.Line("At this ingest any time limit fits.")
	}
}

func size(bytes Amount) string { return bytes.Text(units.FormatSize) }

func sizeOr(bytes Amount, otherwise string) string {
	if !bytes.Known {
		return otherwise
	}
	return units.FormatSize(bytes.Value)
}
