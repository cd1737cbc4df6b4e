package view

import (
	"iter"
	"math"
	"path/filepath"
	"testing"

	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestBytesToFetch(t *testing.T) {
	// The follower holds the offsets 10 to 29, in batches of one size.
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Fill: func(l *storetest.Log) {
		l.End = 10
		for i := range 20 {
			if i%10 == 0 {
				l.Roll()
			}
			l.Add(storetest.Record(1, "k", "v"))
		}
	}}}})
	node := storetest.OK(store.Open(store.Options{LogDirs: []string{filepath.Join(dir, "data")}}))
	log := storetest.OK(node.Partitions()[0].Log())
	log.Segments = log.Segments[len(log.Segments)-2:]
	batch := log.Size() / 20
	for _, c := range []struct {
		name          string
		start, end    record.Offset
		batches, want int64
		compacted     bool
	}{
		{"in sync", 10, 30, 20, 0, false},
		{"ahead of a new leader", 10, 25, 15, 0, false},
		{"behind", 10, 50, 40, 20, false},
		{"behind by a few large records", 10, 32, 520, 500, false},
		{"the leader has deleted some", 25, 50, 25, 20, false},
		{"the leader has deleted all that it holds", 40, 50, 10, 10, false},
		{"trimmed further than the leader", 0, 50, 50, 20, false},
		{"the leader has compacted", 10, 40, 22, 10, true},
		{"never more than the leader has", 10, 1000, 25, 25, true},
	} {
		got, err := leaderLog{c.start, c.end, c.batches * batch, c.compacted, nil}.bytesAfter(log, math.MaxInt64)
		if err != nil || got != c.want*batch {
			t.Errorf("%s: %d bytes, %v; want %d", c.name, got, err, c.want*batch)
		}
	}

	// The leader goes on with 1,000 large records and 9,000 tiny ones, so the follower's own sizes tell nothing.
	const large, tiny = 100_000, 1
	for _, compacted := range []bool{false, true} {
		leader := leaderLog{0, 10_030, 1e9, compacted, func(from, to record.Offset) iter.Seq2[*record.Batch, error] {
			return func(yield func(*record.Batch, error) bool) {
				for o := from; o < to; o++ {
					b := record.Batch{Size: tiny}
					if b.BaseOffset, b.LastOffset = o, o; o%10 == 0 {
						b.Size = large
					}
					if !yield(&b, nil) {
						return
					}
				}
			}
		}}
		if got := storetest.OK(leader.bytesAfter(log, 0)); got < 950*large || got > 1050*large {
			t.Errorf("compacted %v: %d bytes, want about %d", compacted, got, 1000*large)
		}
	}
}
