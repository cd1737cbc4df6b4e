package erase

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/zeebo/xxh3"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/record"
)

// maxKeys is how many erased keys of a partition are followed. They take some 20 MB.
const maxKeys = 400_000

// Uncovered counts the keys of a compacted topic that lose their newest record, and are left with an older value.
type Uncovered struct {
	Keys int64 `json:"keys"`
	// Example is the first of them.
	Example *Uncovering `json:"example,omitempty"`
	// AtLeast is set if there were too many keys to check them all.
	AtLeast bool `json:"at_least,omitempty"`
}

// Uncovering is one key's newest record, which is erased, and the value that takes its place.
type Uncovering struct {
	Erased record.Offset `json:"erased_offset"`
	Older  record.Offset `json:"older_offset"`
}

func (u *Uncovered) sentence(where string) string {
	const remedy = "Erase by --key alone to take every value, or write a new value or a tombstone."
	if u.Example == nil {
		return fmt.Sprintf("In %s erasing may uncover older values: there are too many keys to check. %s", where, remedy)
	}
	keys := ui.Count(u.Keys, "key")
	if u.AtLeast {
		keys = "at least " + keys
	}
	return fmt.Sprintf("In %s erasing uncovers an older value of %s: without offset %d, offset %d is its key's newest. %s",
		where, keys, u.Example.Erased, u.Example.Older, remedy)
}

type keyHash uint64

func hashOf(key []byte) keyHash { return keyHash(xxh3.Hash(key)) }

// keySet is the keys that lose a record. It is nil if no older value can be uncovered.
type keySet struct {
	// states has -1 for a newest record that stays, and for an older value where there is none or a tombstone.
	states   map[keyHash]Uncovering
	overflow bool
}

func (s *search) newKeySet(topic string) *keySet {
	cleanup := s.view.Policy.Guess(topic, config.CleanupPolicy)
	return s.keySetIf(cleanup.Assumed || cleanup.Has("compact"))
}

func (s *search) keySetIf(mayBeCompacted bool) *keySet {
	if !mayBeCompacted || s.Query.TakesWholeKeys() {
		return nil
	}
	return &keySet{states: map[keyHash]Uncovering{}}
}

func (k *keySet) isEmpty() bool { return k == nil || len(k.states) == 0 }

func (k *keySet) add(keys ...keyHash) {
	for _, key := range keys {
		if _, known := k.states[key]; known || len(k.states) < maxKeys {
			k.states[key] = Uncovering{-1, -1}
		} else {
			k.overflow = true
		}
	}
}

func (s *search) uncoveredIn(ctx context.Context, log *store.Log, keys *keySet) (*Uncovered, error) {
	start, err := log.LocalStartOffset()
	aborts, abortsErr := log.Aborts()
	if err = cmp.Or(err, abortsErr); err != nil {
		return nil, err
	}
	batches := func(yield func(*record.Batch, error) bool) {
		log.Batches(start, store.Checked)(func(b store.Batch, err error) bool { return yield(b.Batch, err) })
	}
	return s.uncovered(ctx, log.TopicPartition, keys, start, batches, store.NewAbortedSet(aborts).Contains)
}

// uncovered reads a log again, as a consumer that keeps each key's last value would.
func (s *search) uncovered(
	ctx context.Context,
	tp store.TopicPartition,
	keys *keySet,
	start record.Offset,
	batches iter.Seq2[*record.Batch, error],
	isAborted func(*record.Batch) bool,
) (*Uncovered, error) {
	selector := s.selectors[0]
	for b, err := range batches {
		var all []record.Record
		if err == nil && !b.Control && !isAborted(b) {
			all, err = selector.Decoder.Records(b)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		for i := range all {
			r, key := &all[i], hashOf(all[i].Key)
			state, followed := keys.states[key]
			switch {
			case !followed || r.Key == nil || r.Offset < start:
			case selector.Examine(tp, r) == records.Selected:
				keys.states[key] = Uncovering{r.Offset, state.Older}
			case r.Value == nil:
				keys.states[key] = Uncovering{-1, -1}
			default:
				keys.states[key] = Uncovering{-1, r.Offset}
			}
		}
	}
	return keys.sumUp(), nil
}

func (k *keySet) sumUp() *Uncovered {
	u := &Uncovered{AtLeast: k.overflow}
	for _, state := range k.states {
		if state.Erased < 0 || state.Older < 0 {
			continue
		}
		if u.Keys++; u.Example == nil || state.Erased < u.Example.Erased {
			u.Example = &state
		}
	}
	if u.Keys == 0 && !u.AtLeast {
		return nil
	}
	return u
}
