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

// Overdue returns a function, safe for concurrent use, that tells how many bytes
// retention would delete now from the log of one of the partitions. It makes none
// of the checks that a deletion needs, and does not know for a topic that a run would skip.
func Overdue(resolver *policy.Resolver, partitions []*store.Partition, now time.Time) func(*store.Log) (bytes int64, known bool) {
	rulesOf := rulesByTopic(resolver, partitions)
	return func(log *store.Log) (int64, bool) {
		r, err := rulesOf(log.Topic)
		if err != nil {
			return 0, false
		}
		c, err := cutLog(log, r, record.TimestampOf(now))
		if err != nil {
			return 0, false
		}
		return sizeOf(c.gone), true
	}
}
