package cleaner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/zeebo/xxh3"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
)

// survey is what a replica's records say of the work for its cleaner.
type survey struct {
	// CleanableEnd is the first offset that the cleaner must leave, after any roll.
	CleanableEnd record.Offset `json:"first_uncleanable_offset"`
	Blockers     []Blocker     `json:"blockers"`

	// doomed are records that the cleaner removes last, so it is done when they are gone.
	doomed []record.Offset
	// activeFrom is where the active segment begins, if nothing else holds the cleaner back.
	activeFrom *record.Offset
	// rollsFrom is set if the active segment has to roll first. It is the least offset at which the next one can begin.
	rollsFrom   *record.Offset
	activeSince time.Time
}

// Blocker is what keeps the cleaner from the records at Offset and after.
type Blocker struct {
	Kind   BlockerKind   `json:"kind"`
	Detail string        `json:"detail"`
	Offset record.Offset `json:"offset"`
}

// BlockerKind tells blockers apart, by the names that they have on disk.
type BlockerKind string

// The kinds.
const (
	MinLag          BlockerKind = "min_compaction_lag"
	OpenTransaction BlockerKind = "open_transaction"
	ActiveSegment   BlockerKind = "active_segment"
)

const addRoll = "the active segment is not cleaned until it rolls; --roll includes it"

func (p *Plan) open(ctx context.Context, r *Replica) (*live.ReplicaLog, error) {
	return p.view.Client.OpenReplica(ctx, r.Broker, r.partition.topic.Topic, r.partition.Partition)
}

// openCommitted gives a follower a moment to learn that its newest records are committed, as it serves them only then.
func (p *Plan) openCommitted(ctx context.Context, r *Replica) (*live.ReplicaLog, error) {
	first, err := p.open(ctx, r)
	log := first
	for pause := 5 * time.Millisecond; err == nil && log.Watermark < first.End && pause < 2*time.Second; pause *= 2 {
		live.Pause(ctx, pause)
		log, err = p.open(ctx, r)
	}
	if err == nil && log.Watermark < first.End {
		err = log.CheckWatermark(ctx)
	}
	return log, err
}

// surveyWithRetries outlasts a change of leader, and retention that takes what was to be read.
func (p *Plan) surveyWithRetries(ctx context.Context, r *Replica, roll bool, progress *ui.Progress) (survey, error) {
	for pause := 100 * time.Millisecond; ; pause *= 2 {
		s, err := p.survey(ctx, r, roll, progress)
		passing := kerr.IsRetriable(err) || errors.Is(err, kerr.OffsetOutOfRange)
		waitedFor := errors.Is(err, kerr.OffsetNotAvailable) // by openCommitted
		if !passing || waitedFor || pause > time.Second || !live.Pause(ctx, pause) {
			return s, err
		}
	}
}

// isSilence reports whether an error is about a broker, and not about one of its logs.
func isSilence(err error) bool {
	return !errors.As(err, new(*live.Refusal)) && !errors.As(err, new(undecodableError)) && !store.IsDamage(err)
}

// survey follows Kafka's LogCleanerManager: cleaning ends at the segment that is active, holds the last stable offset, or is too young.
func (p *Plan) survey(ctx context.Context, r *Replica, roll bool, progress *ui.Progress) (s survey, _ error) {
	log, err := p.openCommitted(ctx, r)
	if err != nil {
		return s, err
	}
	t, now := r.partition.topic, p.options.Clock()
	limit, blocker := log.Stable, Blocker{Kind: ActiveSegment, Detail: addRoll}
	if log.Stable < log.Watermark {
		blocker = Blocker{Kind: OpenTransaction, Detail: "a transaction is open; kdir transactions list shows whether it hangs"}
	}
	if lag := t.value(minLagKey).Int(); lag > 0 {
		young, err := log.FirstStampedFrom(ctx, record.TimestampOf(now)-record.Timestamp(lag)+1)
		if err != nil {
			return s, err
		}
		if young >= 0 && young < limit {
			limit, blocker = young, Blocker{
				Kind: MinLag, Detail: fmt.Sprintf("records younger than %s, %s, must wait", minLagKey, units.FormatMillis(lag)),
			}
		}
	}
	held, err := log.SegmentAt(ctx, limit, log.Start)
	if err != nil {
		return s, err
	}
	s.CleanableEnd, blocker.Offset = held.First, held.First
	if blocker.Kind == ActiveSegment {
		s.activeFrom = &held.First
	}
	roll = roll && held.HasRecords && blocker.Kind != MinLag
	// A busy log nearly always has a transaction open. If that began in the active segment, it should end soon after the roll.
	if roll && blocker.Kind == OpenTransaction {
		active, err := log.SegmentAt(ctx, log.Watermark, limit)
		if err != nil {
			return s, err
		}
		roll = active.First <= limit
	}
	if roll {
		s.activeSince = now
		if held.FirstTimestamp >= 0 {
			s.activeSince = time.UnixMilli(int64(held.FirstTimestamp))
		}
		if why := whyNotRolled(t.Name, s.activeSince.Sub(now)); why == "" {
			s.CleanableEnd, s.rollsFrom = limit, &limit
		} else if blocker.Kind == ActiveSegment {
			blocker.Detail = why
		}
	}
	search := search{log: log, decoder: record.NewDecoder(p.view.Limits), maxKeys: p.maxKeys(), progress: progress}
	s.doomed, err = search.lastDoomed(ctx, s.CleanableEnd)
	if blocker.Kind == ActiveSegment && (!held.HasRecords || s.rollsFrom != nil) || s.rollsFrom != nil && len(s.doomed) > 0 {
		return s, err
	}
	s.Blockers = []Blocker{blocker}
	return s, err
}

func whyNotRolled(topic string, firstAhead time.Duration) string {
	switch {
	case topic != store.OffsetsTopic && store.IsInternal(topic):
		return "kdir does not roll this topic through the cluster, as its coordinator cannot read the marker"
	case firstAhead > minRollLag:
		return "the active segment begins with a timestamp in the future, so it rolls only by size, or on a stopped broker"
	}
	return ""
}

func (p *Plan) maxKeys() int {
	const bytesPerKey = 64 // in a map that is growing
	return int(max(p.options.Memory/bytesPerKey/int64(max(len(p.brokers), 1)), 1))
}

// search looks for records that a cleaner must remove.
type search struct {
	log      *live.ReplicaLog
	decoder  *record.Decoder
	maxKeys  int
	progress *ui.Progress
}

type undecodableError struct{ error }

func (e undecodableError) Unwrap() error { return e.error }

// keyClass is the keys whose hash has these bits under the mask.
type keyClass struct{ mask, bits uint64 }

// lastDoomed returns nil if compaction removes no record below an offset. It reads backwards, as far as it must to find one.
func (s search) lastDoomed(ctx context.Context, end record.Offset) ([]record.Offset, error) {
	seed := rand.Uint64() // so that nobody can prepare two keys with one hash
	for span := record.Offset(4096); ; span *= 16 {
		from := max(end-span, s.log.Start)
		for classes := []keyClass{{}}; len(classes) > 0; {
			doomed, others, err := s.doomedIn(ctx, from, end, seed, classes[0])
			if err != nil || doomed != nil {
				return doomed, err
			}
			classes = append(classes[1:], others...)
		}
		if from == s.log.Start {
			return nil, nil
		}
	}
}

// doomedIn returns two records of a range: the newest that goes, which is in the last segment that a pass of the cleaner
// changes, and the one that the newest record replaces, which goes only in its last pass.
//
// If the keys of the class do not fit, it narrows the class, and returns the others that are left to search.
func (s search) doomedIn(
	ctx context.Context,
	from, to record.Offset,
	seed uint64,
	class keyClass,
) (doomed []record.Offset, others []keyClass, _ error) {
	newest, lastReplaced := record.Offset(-1), record.Offset(-1)
	latest := map[xxh3.Uint128]record.Offset{}
	for batch, err := range s.log.StableBatches(ctx, from, to) {
		if err != nil {
			return nil, nil, err
		}
		if s.progress.Add(batch.Size); batch.Control {
			continue
		}
		records, err := s.decoder.Records(batch.Batch)
		if err != nil {
			return nil, nil, undecodableError{err}
		}
		for _, r := range records {
			hash := xxh3.Hash128Seed(r.Key, seed)
			switch {
			case r.Offset < s.log.Start || r.Offset >= to:
			case batch.Aborted || r.Key == nil:
				newest = r.Offset
			case hash.Lo&class.mask == class.bits:
				if older, seen := latest[hash]; seen {
					newest, lastReplaced = max(newest, older), older
				}
				latest[hash] = r.Offset
			}
			for len(latest) > s.maxKeys {
				bit := class.mask + 1
				class.mask |= bit
				others = append(others, keyClass{class.mask, class.bits | bit})
				maps.DeleteFunc(latest, func(hash xxh3.Uint128, _ record.Offset) bool { return hash.Lo&bit != 0 })
			}
		}
	}
	if newest < 0 {
		return nil, others, nil
	}
	if lastReplaced < 0 || lastReplaced == newest {
		return []record.Offset{newest}, nil, nil
	}
	return []record.Offset{newest, lastReplaced}, nil, nil
}

// holdsAny reports whether a replica still has a record at one of the offsets.
func holdsAny(ctx context.Context, log *live.ReplicaLog, limits record.Limits, offsets []record.Offset) (bool, error) {
	for _, offset := range offsets {
		batch, err := log.BatchAt(ctx, offset)
		if err != nil {
			return true, err
		}
		if batch == nil {
			continue
		}
		records, err := record.NewDecoder(limits).Records(batch)
		if err = cmp.Or(batch.CheckCRC(), err); err != nil {
			return true, undecodableError{err}
		}
		if slices.ContainsFunc(records, func(r record.Record) bool { return r.Offset == offset }) {
			return true, nil
		}
	}
	return false, nil
}
