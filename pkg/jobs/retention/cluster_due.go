package retention

import (
	"context"
	"errors"
	"fmt"

	"kdir/pkg/core/change"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// servedDue is the records of a running cluster's partition that retention.ms lets go.
// Every plan and explanation without files starts here.
type servedDue struct {
	*view.ServedLog
	rules policy.SharedRules
	// err says why the rest is unknown.
	err error

	expired view.OldPart
	// newStart lies below the end of expired if an open transaction or the guard keeps some of it.
	newStart      record.Offset
	inTransaction bool
	spared        *Spared
}

func rulesOfEach(logs view.ServedLogs, brokers *policy.Brokers) []*servedDue {
	dues := make([]*servedDue, len(logs))
	for i, l := range logs {
		dues[i] = &servedDue{ServedLog: l}
		dues[i].rules, dues[i].err = brokers.Rules(l.Topic, l.Brokers())
	}
	return dues
}

func logsOf(dues []*servedDue, wanted func(*servedDue) bool) (logs view.ServedLogs) {
	for _, d := range dues {
		if d.err == nil && wanted(d) {
			logs = append(logs, d.ServedLog)
		}
	}
	return logs
}

// timed reports whether records go by their age. Those of a tiered topic do not: raising its start would delete from remote storage.
func (d *servedDue) timed() bool {
	_, timed := policy.InForce(d.rules.Millis)
	return timed && !d.rules.Tiered
}

// findExpired needs the logs' offsets. With prove it fetches a batch of each log that has expired records.
func findExpired(ctx context.Context, v *view.View, dues []*servedDue, prove bool) {
	cutoffs := map[*view.ServedLog]record.Timestamp{}
	for _, d := range dues {
		if d.timed() {
			cutoffs[d.ServedLog] = record.TimestampOf(v.Now) - record.Timestamp(d.rules.Millis.Int())
		}
	}
	parts := v.OldParts(ctx, logsOf(dues, (*servedDue).timed), func(l *view.ServedLog) record.Timestamp { return cutoffs[l] },
		prove)
	for _, d := range dues {
		d.expired = view.OldPart{End: d.Start, Next: d.Oldest}
		if part, asked := parts[d.ServedLog]; asked {
			d.expired, d.err = part.Value, part.Reason
		}
		d.newStart = d.expired.End
	}
}

// holdBack lowers each new start to what may really go.
func holdBack(ctx context.Context, guard *removal.Guard, dues []*servedDue) {
	// A read_committed consumer has had no chance to read past the last stable offset.
	stable := logsOf(dues, func(d *servedDue) bool { return d.newStart > d.Start }).Offsets(ctx, live.LastStable)
	for _, d := range dues {
		listed, asked := stable[d.TopicPartition]
		if !asked {
			continue
		}
		if listed.Err != nil {
			d.err = fmt.Errorf("its last stable offset is unknown: %w", listed.Err)
			continue
		}
		if d.inTransaction = listed.Offset < d.newStart; d.inTransaction {
			d.newStart = max(d.Start, listed.Offset)
		}
		if kept := guard.KeepsFrom(d.TopicPartition, d.Start); kept < d.newStart {
			d.spared = &Spared{
				TopicPartition: d.TopicPartition,
				Offsets:        change.Span(kept, d.newStart),
				Groups:         guard.Losing(d.TopicPartition, d.Start, d.newStart),
			}
			d.newStart = kept
		}
		if store.IsInternal(d.Topic) {
			if d.err = policy.CheckKeepsNoState(d.Topic); d.err == nil {
				d.err = errors.New("the topic is internal, and Kafka deletes no records from those on request")
			}
		}
	}
}
