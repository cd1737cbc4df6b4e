package cmd

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
)

func groupsDescribe(a *app) *cobra.Command {
	var selection view.Selection
	var history, members bool
	var limit int
	command := a.command(spec{
		use:   "describe",
		short: "Show each group's committed offsets and lag",
		live:  liveInstead,
		long: `
Show where each group has committed, and how far that is from the log end. A
commit made in a transaction counts once the transaction has committed. Like
Kafka's, the lag counts offsets, so it includes transaction markers and what
compaction has removed. A share group's offset is the first that it has not
finished with.

A commit that the log no longer holds is flagged, with what each value of the
consumer's auto.offset.reset would skip or replay. A partition that a consumer
was given and has no commit on is shown too: it may be stuck there.

--history shows how each offset moved, and marks rewinds: records that the
group was to handle a second time. It reaches back only as far as compaction
has left the commits. A consumer that read again without committing a lower
offset leaves no trace.

On a cluster, a group and its topics may be on different nodes. Repeat
--log-dir with the dirs of several nodes to join them; of several replicas,
the one with the latest leader epoch and then the most records is used.`,
		examples: `
kdir groups describe --log-dir /var/lib/kafka
kdir groups describe --log-dir /var/lib/kafka --group billing --history`,
		filters:    byPartition,
		joinsNodes: true,
		scans:      true,
	}, func(ctx context.Context, _ []string) error {
		if limit < 1 {
			return failure.Invalid("--history-limit is %d: give 1 or more", limit)
		}
		if history && !a.onDisk() {
			return failure.Invalid("--history needs the commits on disk: name a directory instead of --bootstrap-server")
		}
		return a.lookAtGroups(ctx, selection, func(v *view.View, facts *view.GroupOffsets) error {
			if members {
				list, err := groups.ListMembers(facts)
				if err != nil {
					return err
				}
				return a.report(list, facts.Err())
			}
			description, err := groups.Describe(facts, a.filter)
			if err != nil {
				return errors.Join(err, facts.Err())
			}
			if history {
				err = description.AddHistory(ctx, v, selection, limit)
			}
			return a.report(description, cmp.Or(facts.Err(), err))
		})
	})
	flags := command.Flags()
	addGroupFlag(flags, &selection)
	flags.Bool("all-groups", false, "every group, as without --group")
	flags.BoolVar(&history, "history", false, "show the commits over time, with rewinds marked")
	flags.BoolVar(&members, "members", false, "show the connected consumers and their partitions instead")
	flags.IntVar(&limit, "history-limit", 20, "show the last `N` moves on each partition, and as many earlier rewinds")
	command.MarkFlagsMutuallyExclusive("group", "all-groups")
	command.MarkFlagsMutuallyExclusive("members", "history")
	return command
}
