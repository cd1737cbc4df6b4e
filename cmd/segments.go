package cmd

import (
	"context"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/verify"
	"kdir/pkg/core/view"
	"kdir/store"
)

// lookAtLogs applies the filter, which may name the metadata log too.
func (a *app) lookAtLogs(ctx context.Context, use func(*view.View, []*store.Partition) error) error {
	return a.look(ctx, func(v *view.View) error {
		var logs []*store.Partition
		for _, dir := range v.Node().Dirs {
			if log := dir.MetadataLog(); log != nil && a.filter.NamesLiterally(store.MetadataTopic) {
				logs = append(logs, log)
			}
		}
		selected, err := filter.Apply(a.filter, append(logs, v.Node().Partitions()...))
		if err != nil {
			return err
		}
		return use(v, selected)
	})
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
