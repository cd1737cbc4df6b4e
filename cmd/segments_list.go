package cmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"kdir/pkg/filter"
	"kdir/pkg/segments"
	"kdir/store"
)

func segmentsList(a *app) *cobra.Command {
	return a.command(spec{
		use:   "list",
		short: "List segments with their offsets, sizes and ages",
		long: `
List each partition's segments, oldest first, without reading them through.

END is the first offset past the segment. NEWEST RECORD is the time from which
retention counts; where there is none, it counts from MODIFIED. The KRaft
metadata log is listed if you pass --topic __cluster_metadata.`,
		examples: `
kdir segments list --log-dir /var/lib/kafka --topic orders --partition 0
kdir segments list --log-dir /var/lib/kafka -o json`,
		filters: byPartition,
	}, func(context.Context, []string) error {
		partitions, err := a.selectWithMetadataLog()
		if err != nil {
			return err
		}
		listing, err := segments.List(partitions)
		return errors.Join(a.ui.Render(listing), err)
	})
}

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
	return filter.Apply(a.filter, append(partitions, node.Partitions()...), func(p *store.Partition) (string, int32) { return p.Topic, p.Partition })
}
