package cmd

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/logdirs"
)

func logDirsDescribe(a *app) *cobra.Command {
	options := logdirs.Options{By: logdirs.ByTopic, Sort: logdirs.Size}
	var levels *freespace.Levels
	var topicList []string
	var watch bool
	interval := 2 * time.Second

	describe := func(snapshot *view.Snapshot) (err error) {
		if options.Levels, err = levels.With(snapshot.ServerProperties); err != nil {
			return err
		}
		description := logdirs.Describe(snapshot, options)
		if watch {
			a.ui.ClearScreen()
		}
		if err := a.ui.Render(description); err != nil {
			return err
		}
		for _, warning := range description.Warnings() {
			a.ui.Warn("%s", warning)
		}
		return snapshot.Err()
	}

	command := a.command(spec{
		use:   "describe",
		short: "Show what fills each log dir, and how much space is free",
		live:  liveInstead,
		long: `
Show each log dir with its free space, then its topics or partitions, largest
first, then the leftovers that hold space but belong to no log.

SIZE is Kafka's own measure: the record batches alone. ON DISK is every block
used: indexes and leftovers too, and for a dir the metadata log. OFFSETS counts
from log start to log end, so it includes transaction markers and what
compaction has removed. OLDEST is the age of the first record, and NEWEST that
of the latest in the last segment. JSON has exact timestamps, and always lists
dirs, topics and partitions.

A dir under the free-space warning level gets a warning; to make that an exit
code, use "kdir capacity check".`,
		examples: `
kdir log-dirs describe --log-dir /var/lib/kafka
kdir log-dirs describe --log-dir /var/lib/kafka --by partition --top 10
kdir log-dirs describe --log-dir /var/lib/kafka --topic-list orders -o kafka`,
		filters: byPartition,
		finishFlags: func() error {
			if options.Top < 0 {
				return failure.Invalid("--top is %d: give a number of rows, or 0 for all", options.Top)
			}
			for _, topic := range topicList {
				topic = strings.TrimSpace(topic)
				if topic != "" {
					a.filter.Topics = append(a.filter.Topics, topic)
				}
			}
			return nil
		},
	}, func(ctx context.Context, _ []string) error {
		if !watch {
			return a.lookAtSnapshot(ctx, view.Request{}, describe)
		}
		return a.watch(ctx, func() (time.Duration, error) { return interval, a.lookAtSnapshot(ctx, view.Request{}, describe) })
	})
	flags := command.Flags()
	flags.Var(choiceFlag(&options.By, logdirs.ByDir, logdirs.ByTopic, logdirs.ByPartition), "by",
		"a row for each dir, topic or partition")
	flags.Var(
		choiceFlag(&options.Sort, logdirs.Size, logdirs.Disk, logdirs.Name, logdirs.Segments, logdirs.Offsets, logdirs.Oldest,
			logdirs.Newest),
		"sort",
		"order by size, disk, name, segments, offsets, oldest or newest",
	)
	flags.BoolVar(&options.Reverse, "reverse", false, "turn the order round")
	flags.IntVar(&options.Top, "top", 0, "print only the first `N` rows")
	flags.StringSliceVar(&topicList, "topic-list", nil, "only these `TOPICS`, separated by commas")
	flags.BoolVar(&watch, "watch", false, "refresh until interrupted")
	flags.Var(intervalFlag(&interval), "interval", "time between refreshes with --watch")
	levels = addFreeSpaceFlags(flags)
	return command
}
