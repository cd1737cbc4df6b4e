package capacity

import (
	"math"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
)

// Outlook is a question about a cluster's future.
type Outlook struct {
	// MonthlyGrowthPercent is by how much the ingest rises every 30 days.
	MonthlyGrowthPercent float64
	Horizon              time.Duration
	// AddBrokers get disks like those of the broker that has the most space.
	AddBrokers    int64
	RemoveBrokers []int32
}

const (
	monthDays = 30
	// maxFill is the most that a disk may hold and still count as enough.
	maxFill = 0.9
	// Both limits are far above real use, and keep the arithmetic finite.
	maxAddedBrokers = 1000
	maxIngestFactor = 1e6
)

func (o Outlook) days() float64 { return o.Horizon.Hours() / 24 }

// factor is the ingest after some days, as a multiple of today's.
func (o Outlook) factor(days float64) float64 {
	return math.Pow(1+o.MonthlyGrowthPercent/100, days/monthDays)
}

// written is what arrives within some days, in days of today's ingest.
func (o Outlook) written(days float64) float64 {
	if o.MonthlyGrowthPercent == 0 {
		return days
	}
	return (o.factor(days) - 1) * monthDays / math.Log1p(o.MonthlyGrowthPercent/100)
}

func (o Outlook) check() error {
	switch {
	case o.AddBrokers > maxAddedBrokers:
		return failure.Invalid("--add-brokers is %d: the limit is %d", o.AddBrokers, maxAddedBrokers)
	case o.factor(o.days()) > maxIngestFactor:
		return failure.Invalid("--growth is for each month, and %v%% makes the ingest over a million times today's within %s",
			o.MonthlyGrowthPercent, units.FormatDuration(o.Horizon))
	}
	return nil
}

// Ingest returns a daily ingest as it will be at the horizon.
func (o Outlook) Ingest(today Amount) (Amount, error) {
	switch err := o.check(); {
	case err != nil:
		return today, err
	case o.AddBrokers > 0 || len(o.RemoveBrokers) > 0:
		return today, failure.Invalid(
			"--add-brokers and --remove-broker change a real cluster: pass --bootstrap-server, or give the calculator --brokers",
		)
	case !today.Known:
		return today, failure.Invalid("--growth and --horizon need --daily-ingest, or a cluster to measure")
	}
	return view.Known(int64(min(float64(today.Value)*o.factor(o.days()), noRealDisk))), nil
}

// Future is what the disks will hold once the replicas are balanced over the brokers, as the data grows.
type Future struct {
	MonthlyGrowthPercent float64 `json:"monthly_growth_percent"`
	Brokers              int     `json:"brokers"`
	// MovedBytes are copied to balance today's data.
	MovedBytes int64       `json:"moved_bytes"`
	Disks      []DiskAhead `json:"disks"`
	// Steps are now, and each quarter of the horizon.
	Steps []Step `json:"steps"`
	// DaysUntilShort is when the first disk passes 90% with one broker lost. It is null if that is past the horizon.
	DaysUntilShort view.Fact[float64] `json:"days_until_short"`
	// ModelDisks are the sizes of the disks of each broker that is added.
	ModelDisks []int64 `json:"added_broker_disk_bytes"`
	// Unmeasured are the topics whose ingest is unknown. They count at today's size, so the answer may be too low.
	Unmeasured []string `json:"unmeasured_topics"`

	start time.Time
}

// DiskAhead is one volume in a Future.
type DiskAhead struct {
	Broker     int32    `json:"broker"`
	Added      bool     `json:"added"`
	Dirs       []string `json:"dirs"`
	TotalBytes int64    `json:"total_bytes"`
	// The bytes in use: now, once balanced, and at the horizon with no further move.
	UsedBytes     int64 `json:"used_bytes"`
	BalancedBytes int64 `json:"balanced_bytes"`
	HorizonBytes  int64 `json:"horizon_bytes"`
	// DaysUntilFull is null if that is past the horizon.
	DaysUntilFull view.Fact[float64] `json:"days_until_full"`
}

// Step is the balanced cluster on one day.
type Step struct {
	Days     float64 `json:"days"`
	LogBytes int64   `json:"log_bytes"`
	// Fullest is the used part of the fullest disk, and FullestOneLost the same once a lost broker's replicas have moved.
	Fullest        float64 `json:"fullest_disk"`
	FullestOneLost float64 `json:"fullest_disk_one_lost"`
	// BrokersNeeded keep that under 90%. It is null if no number of them does.
	BrokersNeeded view.Fact[int] `json:"brokers_needed"`
	// DiskFactor is how many times as large the disks must be instead.
	DiskFactor float64 `json:"disk_factor"`
}

// Foresee adds the Future to a survey of a whole cluster.
func (s *Survey) Foresee(snapshot *view.Snapshot, outlook Outlook) error {
	if err := outlook.check(); err != nil {
		return err
	}
	m, err := newModel(s, snapshot, outlook)
	if err != nil {
		return err
	}
	today := m.layout(int(outlook.AddBrokers), 0)
	f := &Future{
		MonthlyGrowthPercent: outlook.MonthlyGrowthPercent,
		Brokers:              m.staying() + int(outlook.AddBrokers),
		start:                snapshot.Time,
	}
	f.MovedBytes, f.Disks = m.moved(today), m.disksAhead(today)
	for _, d := range m.largest.Dirs {
		f.ModelDisks = append(f.ModelDisks, m.disk(m.largest.ID, d.Path).TotalBytes)
	}
	for i := range s.Topics {
		if t := &s.Topics[i]; !t.DailyIngest.Known && t.Unbounded != CompactOnly {
			f.Unmeasured = append(f.Unmeasured, t.Name)
		}
	}
	const steps = 4
	for i := range steps + 1 {
		step := m.step(outlook.days() * float64(i) / steps)
		if step.FullestOneLost > maxFill && !f.DaysUntilShort.Known {
			f.DaysUntilShort = view.Known(m.shortBetween(max(step.Days-outlook.days()/steps, 0), step.Days))
		}
		f.Steps = append(f.Steps, step)
	}
	s.Future = f
	return nil
}

func (m *model) step(days float64) Step {
	added := int(m.AddBrokers)
	layout := m.layout(added, days)
	step := Step{Days: days, LogBytes: logBytes(layout), Fullest: m.fullest(layout), FullestOneLost: m.fullestOneLost(layout)}
	step.DiskFactor = max(1, math.Ceil(step.FullestOneLost/maxFill*10)/10)
	if step.FullestOneLost > maxFill {
		step.BrokersNeeded = m.brokersNeeded(added, days)
	} else {
		step.BrokersNeeded = view.Known(m.staying() + added)
	}
	return step
}

// brokersNeeded searches upwards from a number of added brokers that is too low.
func (m *model) brokersNeeded(tooFew int, days float64) view.Fact[int] {
	isEnough := func(added int) bool { return m.fullestOneLost(m.layout(added, days)) <= maxFill }
	enough := tooFew + 1
	for stride := 1; !isEnough(enough); stride *= 2 {
		// With a broker for each replica, more brokers change nothing.
		if enough > min(maxAddedBrokers, m.replicas) {
			return view.Fact[int]{}
		}
		tooFew, enough = enough, enough+stride
	}
	for enough-tooFew > 1 {
		if middle := (tooFew + enough) / 2; isEnough(middle) {
			enough = middle
		} else {
			tooFew = middle
		}
	}
	return view.Known(m.staying() + enough)
}

// shortBetween finds the day to within 1% of the span, as each try is a plan.
func (m *model) shortBetween(early, late float64) float64 {
	return firstDay(early, late, 7,
		func(days float64) bool { return m.fullestOneLost(m.layout(int(m.AddBrokers), days)) > maxFill })
}

// firstDay bisects for the first day on which something holds that holds on the last.
func firstDay(early, late float64, tries int, holds func(days float64) bool) float64 {
	for ; tries > 0 && early < late; tries-- {
		if middle := (early + late) / 2; holds(middle) {
			late = middle
		} else {
			early = middle
		}
	}
	return math.Round(late*1000) / 1000
}
