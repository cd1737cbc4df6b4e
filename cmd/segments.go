package cmd

import (
	"context"

	"kdir/pkg/filter"
	"kdir/pkg/verify"
	"kdir/store"
)

// selectWithMetadataLog applies the filter, which may name the metadata log too.
func (a *app) selectWithMetadataLog() ([]*store.Partition, error) {
	node, err := a.open()
	if err != nil {
		return nil, err
	}
	var partitions []*store.Partition
	for _, dir := range node.Dirs {
		if log := dir.MetadataLog(); log != nil && a.filter.NamesLiterally(store.MetadataTopic) {
			partitions = append(partitions, log)
		}
	}
	return filter.Apply(a.filter, append(partitions, node.Partitions()...))
}

// verify checks targets under a progress bar.
func (a *app) verify(ctx context.Context, targets []verify.Target, opts verify.Options) ([]*verify.Result, error) {
	var total int64
	if a.ui.ShowsProgress() {
		total = verify.Size(targets)
	}
	progress := a.ui.Progress("Verifying", total)
	defer progress.Done()
	opts.Progress = progress.Add
	return verify.Check(ctx, targets, opts)
}
