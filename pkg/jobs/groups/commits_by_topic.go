package groups

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// tombstoneBatchBytes keeps a batch far below any segment.bytes.
const tombstoneBatchBytes = 8 << 10

// CommitsByTopic returns the keys of a stopped node's commits, those of open transactions included, sorted by group.
// Along with an error it returns those that could be read.
func CommitsByTopic(ctx context.Context, v *view.View) (map[string][]coordinator.Key, error) {
	logs, gaps := v.CommitLogs(nil)
	gaps = slices.DeleteFunc(gaps, store.IsNotLocal) // a partition without a directory holds no commit
	progress := v.Progress.Start("Reading commits", view.LogBytes(logs))
	defer progress.Done()
	byLog, errs := store.TryEach(logs,
		func(log *store.Log) ([]coordinator.Key, error) { return commitKeysIn(ctx, log, progress.Add) })
	gaps.Add(errs...)
	keys := slices.Concat(byLog...)
	slices.SortFunc(keys, func(a, b coordinator.Key) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	byTopic := map[string][]coordinator.Key{}
	for _, key := range slices.Compact(keys) {
		byTopic[key.Topic] = append(byTopic[key.Topic], key)
	}
	return byTopic, gaps.Err()
}

func commitKeysIn(ctx context.Context, log *store.Log, progress func(int64)) (keys []coordinator.Key, _ error) {
	table, err := log.Table(ctx, progress)
	if err != nil {
		return nil, err
	}
	for _, values := range []map[string][]byte{table.Values, table.Pending} {
		for raw, value := range values {
			key, err := coordinator.ParseKey([]byte(raw))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", log.Path, err)
			}
			if key.Kind == coordinator.KindCommit && value != nil {
				keys = append(keys, key)
			}
		}
	}
	return keys, nil
}

// Tombstones returns the batches that delete commits, as a coordinator does when their topic is deleted.
func Tombstones(keys []coordinator.Key) (batches []Batch) {
	size := 0
	for _, key := range keys {
		if len(batches) == 0 || batches[len(batches)-1].Group != key.Group || size > tombstoneBatchBytes {
			batches, size = append(batches, Batch{Group: key.Group}), 0
		}
		last, encoded := &batches[len(batches)-1], coordinator.CommitKey(key.Group, key.Topic, key.Partition)
		last.Records, size = append(last.Records, record.Record{Key: encoded}), size+len(encoded)
	}
	return batches
}
