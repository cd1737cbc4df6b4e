package retention

import (
	"time"

	"kdir/pkg/policy"
	"kdir/store"
	"kdir/store/record"
)

// Due returns the oldest segments that retention deletes from one log, for
// compaction, which comes after it.
func Due(resolver *policy.Resolver, log *store.Log, now time.Time) ([]Segment, error) {
	r, err := rulesFor(resolver, log.Topic)
	if err != nil {
		return nil, err
	}
	c, err := checkedCut(resolver, log, r, record.TimestampOf(now))
	if err != nil {
		return nil, err
	}
	return c.gone, nil
}
