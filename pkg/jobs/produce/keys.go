package produce

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/partitioner"
	"kdir/pkg/core/view"
	"kdir/store/record"
)

const (
	// keptKeys is how many keys of a keyLayout can be tried against other partition counts.
	keptKeys = 64
	// enoughKeys that one partitioner explains are no coincidence.
	enoughKeys = 16
	// sampledOffsets are read at each end of a partition.
	sampledOffsets = 200
)

// keyLayout is what some keys and their partitions show of how they were placed.
type keyLayout struct {
	partitioners []candidate
	kept         []placedKey // the first distinct ones
	highest      int32       // partition
	// unread is why some of a topic's keys could not be seen.
	unread error
}

type placedKey struct {
	key       string
	partition int32
}

// candidate is a partitioner, and the first key that it would have put elsewhere.
type candidate struct {
	name  partitioner.Name
	place func(key []byte) (int32, bool)
	miss  *placedKey
}

func newKeyLayout(partitions int32) *keyLayout {
	l := &keyLayout{}
	for _, name := range partitioner.Names() {
		l.partitioners = append(l.partitioners, candidate{name: name, place: name.For(partitions)})
	}
	return l
}

func (l *keyLayout) add(key []byte, partition int32) {
	if l.highest = max(l.highest, partition); key == nil {
		return
	}
	if len(l.kept) < keptKeys && !slices.ContainsFunc(l.kept, func(k placedKey) bool { return k.key == string(key) }) {
		l.kept = append(l.kept, placedKey{string(key), partition})
	}
	for i := range l.partitioners {
		if c := &l.partitioners[i]; c.miss == nil {
			if home, placed := c.place(key); placed && home != partition {
				c.miss = &placedKey{string(key), partition}
			}
		}
	}
}

// missOf returns a key that the partitioner would have put elsewhere, or nil.
func (l *keyLayout) missOf(name partitioner.Name) *placedKey {
	return l.partitioners[slices.Index(partitioner.Names(), name)].miss
}

// explainedBy returns the partitioners that would have put every key where it is.
func (l *keyLayout) explainedBy() []partitioner.Name {
	return slices.DeleteFunc(partitioner.Names(), func(name partitioner.Name) bool { return l.missOf(name) != nil })
}

// fitsMorePartitions reports whether the keys lie as they would in a larger topic.
func (l *keyLayout) fitsMorePartitions(than int32) bool {
	const mostExtra = 256
	for count := than + 1; count <= than+mostExtra; count++ {
		for _, name := range partitioner.Names() {
			place := name.For(count)
			if !slices.ContainsFunc(l.kept, func(k placedKey) bool {
				home, placed := place([]byte(k.key))
				return placed && home != k.partition
			}) {
				return true
			}
		}
	}
	return false
}

// recentKeys looks at just enough of a topic's newest records to tell which client writes it.
func (t *topic) recentKeys(ctx context.Context) *keyLayout {
	const mostPartitions = 4
	l, feeds := t.feeds(ctx, mostPartitions)
	for i := 0; i < len(feeds) && len(l.kept) < enoughKeys; i++ {
		l.sample(ctx, feeds[i], false)
	}
	return l
}

// storedKeys looks at the oldest records too, which show where keys went before partitions were added.
func (t *topic) storedKeys(ctx context.Context) *keyLayout {
	const mostPartitions = 64
	l, feeds := t.feeds(ctx, mostPartitions)
	for _, feed := range feeds {
		l.sample(ctx, feed, true)
	}
	return l
}

func (t *topic) feeds(ctx context.Context, most int) (*keyLayout, []view.Feed) {
	l := newKeyLayout(t.partitions)
	feeds, err := t.view.Feeds(ctx, filter.Filter{Topics: []string{t.name}})
	l.unread = err
	return l, feeds[:min(len(feeds), most)]
}

func (l *keyLayout) sample(ctx context.Context, feed view.Feed, oldestToo bool) {
	start, startErr := feed.Start(ctx, record.NoTimestamp)
	end, err := feed.End(ctx, view.Written)
	newest := max(start, end-sampledOffsets)
	if err = errors.Join(startErr, err); err == nil && oldestToo {
		err = l.read(ctx, feed, start, newest)
	}
	if err == nil {
		err = l.read(ctx, feed, newest, end)
	}
	if err != nil && l.unread == nil {
		l.unread = fmt.Errorf("%s: %w", feed.Identify(), err)
	}
}

// read adds the first keys from an offset on. It counts records, since compaction leaves gaps.
func (l *keyLayout) read(ctx context.Context, feed view.Feed, from, to record.Offset) error {
	decoder, seen := feed.NewDecoder(), 0
	for batch, err := range feed.Batches(ctx, from, to) {
		var records []record.Record
		if err == nil {
			err = batch.Check()
		}
		if err == nil && !batch.Control && !batch.Aborted {
			records, err = batch.Records(decoder)
		}
		for _, r := range records {
			if r.Value != nil && r.Offset >= from {
				l.add(r.Key, feed.Identify().Partition)
			}
		}
		if seen += max(len(records), 1); err != nil || seen >= sampledOffsets {
			return err
		}
	}
	return nil
}
