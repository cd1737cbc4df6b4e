package store

import (
	"iter"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Each calls visit for every item on several goroutines, and returns the results in the items' order.
// It is for the many small reads of a node with thousands of partitions.
func Each[Item, Result any](items []Item, visit func(Item) Result) []Result {
	results := make([]Result, len(items))
	inParallel(len(items), func(i int) { results[i] = visit(items[i]) })
	return results
}

// TryEach is Each for a visit that can fail. Both slices are as long as items.
func TryEach[Item, Result any](items []Item, visit func(Item) (Result, error)) ([]Result, []error) {
	results, errs := make([]Result, len(items)), make([]error, len(items))
	inParallel(len(items), func(i int) { results[i], errs[i] = visit(items[i]) })
	return results, errs
}

// EachInParts is Each for a caller that copies the results. It visits a part of the items at a time,
// so that a large node's results are not in memory twice.
func EachInParts[Item, Result any](items []Item, visit func(Item) Result) iter.Seq2[Item, Result] {
	const partSize = 2000
	return func(yield func(Item, Result) bool) {
		for part := range slices.Chunk(items, partSize) {
			for i, result := range Each(part, visit) {
				if !yield(part[i], result) {
					return
				}
			}
		}
	}
}

func inParallel(count int, visit func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(count, 2*runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(count); i = next.Add(1) - 1 {
				visit(int(i))
			}
		})
	}
	workers.Wait()
}

// firstError spares the user a thousand lines that all say the disk is full.
func firstError(errs []error) error {
	if at := slices.IndexFunc(errs, func(err error) bool { return err != nil }); at >= 0 {
		return errs[at]
	}
	return nil
}
