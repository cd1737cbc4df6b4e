package capacity

import (
	"time"

	"kdir/pkg/core/view"
)

// Blocker is what keeps retention from trimming a log.
type Blocker string

// The blockers.
const (
	// FutureTimestamp stops the time limit at its segment. A size limit still holds.
	FutureTimestamp Blocker = "future_timestamp"
	// UploadBehind stops both limits of a tiered log, since only uploaded segments leave the disk.
	UploadBehind Blocker = "upload_behind"
)

// findBlockers gives each replica the policy that is really applied to it, and takes from the topic each limit that one of them escapes.
func (t *TopicPlan) findBlockers(now time.Time) {
	stated := t.policy
	for i := range t.replicas {
		r, applied := &t.replicas[i], stated
		switch stamp := max(r.Largest.Value, r.Newest.Value); {
		case r.Tier != nil && float64(r.Tier.LagBytes.Value) > max(stated.ceiling(t.dailyOf(i)), 2*float64(stated.SegmentBytes)) && stated.measurable(t.DailyIngest):
			t.Blocked, t.policy.RetentionMs, t.policy.RetentionBytes = UploadBehind, Unlimited, Unlimited
			applied = t.policy
		case stated.RetentionMs <= noRealTime && view.StampBlocksRetention(stamp, now, stated.RetentionMs):
			applied.RetentionMs += min(stamp-now.UnixMilli(), noRealTime)
			t.policy.RetentionMs = Unlimited
			if t.Blocked == "" {
				t.Blocked = FutureTimestamp
			}
		}
		t.applied = append(t.applied, applied)
	}
}

// measurable reports whether the ceiling means anything, which by time needs an ingest.
func (p policy) measurable(daily Amount) bool { return daily.Known || p.RetentionMs < 0 }

// dailyOf returns the bytes that one replica gains in a day.
func (t *TopicPlan) dailyOf(replica int) float64 {
	switch {
	case t.rates != nil && t.rates[replica].Known:
		return float64(t.rates[replica].Value)
	case t.rates != nil && t.replicas[replica].IsEmpty():
		return 0
	}
	return float64(t.DailyIngest.Value) / float64(t.Partitions)
}
