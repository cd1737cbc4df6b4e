package store_test

import (
	"context"
	"errors"
	"iter"
	"testing"

	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
)

// savedUpTo is the offsets from 1 on of a log with one batch, at 0 to 2. Compaction has taken any after it.
func savedUpTo(end record.Offset) *store.SavedLog {
	return &store.SavedLog{
		Start: 1,
		End:   end,
		Batches: func(context.Context, record.Offset, record.Offset) iter.Seq2[*record.Batch, error] {
			return func(yield func(*record.Batch, error) bool) {
				builder := record.NewBuilder()
				for offset := range record.Offset(3) {
					builder.Add(record.Record{Offset: offset, Timestamp: 1, Value: []byte("v")})
				}
				batch, err := builder.Finish()
				yield(&batch, err)
			}
		},
	}
}

// These are the writes of a restore while the broker runs, up to the creation of the topic.
func TestPlacingAPartitionSurvivesCrashes(t *testing.T) {
	t.Parallel()
	tp := store.TopicPartition{Topic: "restored"}
	isWhole := func(t *testing.T, d *storetest.Disk) (placed bool) {
		node := storetest.OK(store.Open(d.Options()))
		if len(node.Dirs[0].Foreign) > 0 {
			t.Errorf("a broker would not start on %v", node.Dirs[0].Foreign)
		}
		if node.Partition(tp) == nil {
			return false
		}
		log := storetest.OK(node.Partition(tp).Log())
		journal, _, err := node.RestoreJournal(tp.Topic)
		start, end := storetest.OK(log.StartOffset()), storetest.OK(log.EndOffset())
		if start != 1 || end != 9 ||
			string(journal) != "noted" {
			t.Errorf("the log has the offsets %d to %d, and the journal is %q: %v", start, end, journal, err)
		}
		return true
	}
	storetest.Sweep{
		Run: func(d *storetest.Disk) (err error) {
			node := storetest.OK(store.Open(d.Options()))
			staging, err := node.BeginStaging()
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, staging.Close()) }()
			if err := staging.Withdraw(node.Dirs[0], tp); err != nil {
				return err
			}
			config := store.AppendConfig{
				LogConfig:         store.LogConfig{IndexIntervalBytes: 4096},
				SegmentBytes:      1 << 20,
				SegmentIndexBytes: 1 << 20,
			}
			staged, err := staging.Write(t.Context(), node.Dirs[0], tp, savedUpTo(9), config, func(int64) {})
			if err == nil {
				err = staging.PutJournal(tp.Topic, []byte("noted"))
			}
			if err != nil {
				return err
			}
			return staged.Place(kraft.UUID{})
		},
		Survived: func(t *testing.T, d *storetest.Disk) { isWhole(t, d) },
		Completed: func(t *testing.T, d *storetest.Disk) {
			if left := storetest.OK(store.Open(d.Options())).Dirs[0].Leftovers; !isWhole(t, d) || len(left) > 0 {
				t.Errorf("the partition is not in place, or %d directories are left", len(left))
			}
		},
	}.Over(t, storetest.LoadDisk(t, storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "other"}}})))
}
