package store

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Each calls visit for every item on several goroutines, and returns the results in the items' order.
// It is for the many small reads of a node with thousands of partitions.
func Each[Item, Result any](items []Item, visit func(Item) Result) []Result {
	results := make([]Result, len(items))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(items), 2*runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				results[i] = visit(items[i])
			}
		})
	}
	workers.Wait()
	return results
}

// firstError spares the user a thousand lines that all say the disk is full.
func firstError(errs []error) error {
	if at := slices.IndexFunc(errs, func(err error) bool { return err != nil }); at >= 0 {
		return errs[at]
	}
	return nil
}
