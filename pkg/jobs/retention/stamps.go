package retention

import (
	"time"

	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Unit is what a timestamp that is not plausible as milliseconds looks like.
type Unit string

// The units. Future is a timestamp ahead of the clock that no other unit explains.
const (
	Seconds      Unit = "seconds"
	Microseconds Unit = "microseconds"
	Nanoseconds  Unit = "nanoseconds"
	Future       Unit = "future"
)

const (
	// A timestamp is plausible from 2001, when the count of seconds got its ten digits, to a year ahead.
	earliestPlausible record.Timestamp = 1e12
	plausibleLead                      = record.Timestamp(366 * 24 * time.Hour / time.Millisecond)
	// Clocks differ. Kafka 4 allows as much, in message.timestamp.after.max.ms.
	allowedSkew = record.Timestamp(time.Hour / time.Millisecond)
	// Of each partition, this much is searched even where no index hints at an odd timestamp.
	searchBudget = 32 << 20
)

// unitOf returns "" for a timestamp that raises no suspicion.
func unitOf(t, now record.Timestamp) Unit {
	if t < earliestPlausible/1000 || t >= earliestPlausible && t <= now+allowedSkew {
		return ""
	}
	for _, unit := range []Unit{Seconds, Microseconds, Nanoseconds} {
		if meant := unit.toMillis(t); meant >= earliestPlausible && meant <= now+plausibleLead &&
			(unit == Seconds) == (t < earliestPlausible) {
			return unit
		}
	}
	if t > now+allowedSkew {
		return Future
	}
	return ""
}

func (u Unit) toMillis(t record.Timestamp) record.Timestamp {
	switch u {
	case Seconds:
		return t * 1000
	case Microseconds:
		return t / 1000
	case Nanoseconds:
		return t / 1e6
	}
	return t
}

// OddStamp is the first batch that one producer stamped in one wrong way.
type OddStamp struct {
	Timestamp record.Timestamp `json:"timestamp"`
	LooksLike Unit             `json:"looks_like"`
	// Meant is the time that it names in that unit, in milliseconds.
	Meant record.Timestamp `json:"meant_timestamp"`

	// A running cluster does not tell the place on disk. It tells the producer if kdir has fetched the batch.
	File        view.Fact[string]          `json:"file"`
	Position    view.Fact[record.Position] `json:"position"`
	BaseOffset  record.Offset              `json:"base_offset"`
	LastOffset  record.Offset              `json:"last_offset"`
	ProducerID  view.Fact[int64]           `json:"producer_id"` // -1 without idempotence
	Epoch       view.Fact[int16]           `json:"producer_epoch"`
	LikeBatches int                        `json:"batches"` // how many such were found, this one included
}

func newOddStamp(t record.Timestamp, unit Unit, batch *record.Batch) OddStamp {
	return OddStamp{
		Timestamp: t, LooksLike: unit, Meant: unit.toMillis(t), BaseOffset: batch.BaseOffset, LastOffset: batch.LastOffset,
		ProducerID: view.Known(batch.ProducerID), Epoch: view.Known(batch.ProducerEpoch), LikeBatches: 1,
	}
}

// maxOddStamps bounds the report where a whole fleet of producers shares the fault.
const maxOddStamps = 20

// findOddStamps reads batch headers: of every segment whose newest or first
// timestamp is odd, and of the others as far as the budget goes, or all of them.
func findOddStamps(log *store.Log, now record.Timestamp, everywhere bool) ([]OddStamp, error) {
	var found []OddStamp
	budget := int64(searchBudget)
	for _, s := range log.Segments {
		if s.Size <= budget {
			budget -= s.Size
		} else if hinted, err := hintsAtOddStamp(s, now); err != nil {
			return found, err
		} else if !hinted && !everywhere {
			continue
		}
		for batch, err := range s.Batches(0, store.HeadersOnly) {
			if err != nil {
				return found, err
			}
			if t, unit := oddStampOf(batch, now); unit != "" {
				stamp := newOddStamp(t, unit, batch)
				stamp.File, stamp.Position = view.Known(s.Log.Path()), view.Known(batch.Position)
				found = addOddStamp(found, stamp)
			}
		}
	}
	return found, nil
}

func hintsAtOddStamp(s *store.Segment, now record.Timestamp) (bool, error) {
	largest, err := s.LargestTimestamp()
	if err != nil || unitOf(largest, now) != "" {
		return true, err
	}
	first, err := s.FirstBatch()
	if first == nil {
		return false, err
	}
	_, unit := oddStampOf(first, now)
	return unit != "", nil
}

func oddStampOf(batch *record.Batch, now record.Timestamp) (record.Timestamp, Unit) {
	if unit := unitOf(batch.MaxTimestamp, now); unit != "" || batch.HasDeleteHorizon || batch.LogAppendTime {
		return batch.MaxTimestamp, unit
	}
	return batch.BaseTimestamp, unitOf(batch.BaseTimestamp, now)
}

func addOddStamp(found []OddStamp, stamp OddStamp) []OddStamp {
	for i, known := range found {
		if known.LooksLike == stamp.LooksLike && known.ProducerID == stamp.ProducerID {
			found[i].LikeBatches++
			return found
		}
	}
	if len(found) == maxOddStamps {
		return found
	}
	return append(found, stamp)
}
