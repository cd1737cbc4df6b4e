package capacity

import (
	"math"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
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

	Remote *Remote `json:"remote,omitempty"`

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
	imagined := view.TopicFacts{Configs: whatIf.over(map[string]view.Config{config.CleanupPolicy: {Value: "delete"}})}
	q := question{
		whatIf.Cluster,
		policyOf(&imagined, nil),
		max(whatIf.Partitions, 1),
		max(whatIf.ReplicationFactor, 1),
		whatIf.DailyIngest,
	}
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
	c.Remote = remoteOf(wholePolicyOf(imagined, nil), l, q.ReplicationFactor, nil)
	var pinned Need
	if q.ReplicationFactor >= q.Brokers {
		pinned = c.Need
	}
	c.Shares = c.share(q.Brokers, pinned)
	if q.DiskBytes.Known {
		c.Fit, err = l.fit(disk)
	}
	return c, err
}

// share divides a need among brokers. No broker holds a partition twice, so when
// one is lost, the pinned part, which every broker holds already, has nowhere to move.
func (n Need) share(brokers int64, pinned Need) *Shares {
	if brokers == 0 {
		return nil
	}
	divide := func(total Amount, among int64) Amount {
		return Amount{Value: scale(total.Value, 1, among).Value, Known: total.Known}
	}
	shares := &Shares{Count: brokers, Required: divide(n.Required, brokers), Peak: divide(n.Peak, brokers)}
	if brokers > 1 {
		oneLost := func(total, pinned Amount) Amount {
			movable := Amount{Value: total.Value - pinned.Value, Known: total.Known}
			return view.Add(divide(view.Known(pinned.Value), brokers), divide(movable, brokers-1))
		}
		shares.RequiredOneLost, shares.PeakOneLost = oneLost(n.Required, pinned.Required), oneLost(n.Peak, pinned.Peak)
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
		return millis, view.Known(held / l.replicas)
	}
	f.RetentionMs, f.RetentionBytes = limits(disk, million+l.overhead)
	const rounding = 2 // need rounds up twice
	if room := disk - f.fixedBytes - rounding; room >= 0 {
		f.SafeRetentionMs, f.SafeRetentionBytes = limits(room,
			million+l.overhead+scale(million, indexEntryBytes, l.indexSpacing()).Value)
	}
	return f, nil
}
