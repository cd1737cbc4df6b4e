package cmd

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"kdir/pkg/failure"
	"kdir/pkg/replicas"
	"kdir/store"
)

func replicasCompare(a *app) *cobra.Command {
	var salvage string
	c := a.command(spec{
		use:   "compare DIR DIR...",
		short: "Find replicas that are behind or have diverged, and save what they would lose",
		long: `
Compare the copies of each partition in the log dirs of several nodes. A DIR may
also be a node's server.properties, or the directory that holds it. Run this
before a failed broker starts again: it truncates the evidence as it rejoins.

The reference is the copy with the latest leader epoch, and then the longest.
Each other copy is identical, behind, or diverged at some offset and epoch.
Records are compared by offset over the range that both retain, whatever their
segments and codecs. Where compaction has gone further on one, each key's final
value must agree.

--salvage writes the records that diverged replicas would truncate, in the form
of "records read -o json", for "records append" to send again. It leaves out
aborted and open transactions, and Kafka's own topics unless --topic names them.`,
		examples: `
# After node 1 died as leader
kdir replicas compare /mnt/node1/kafka /mnt/node2/kafka /mnt/node3/kafka

# Save what it is about to lose
kdir replicas compare /mnt/node1/kafka /mnt/node2/kafka --topic orders --salvage lost.jsonl`,
		args:    cobra.ArbitraryArgs,
		filters: byPartition,
		finds:   "a replica has diverged; being behind is not that",
	}, func(ctx context.Context, dirs []string) error {
		nodes, err := a.openReplicas(dirs)
		if err != nil {
			return err
		}
		salvaging := a.running.Flags().Changed("salvage")
		if salvage == standardStream {
			return failure.Invalid("--salvage takes a file, as the report goes to standard output")
		}
		if salvaging {
			if err := replicas.CheckSalvageFile(nodes, salvage); err != nil {
				return err
			}
		}
		progress := a.ui.Progress("Comparing", 0)
		comparison, err := replicas.Compare(ctx, nodes, a.filter, progress)
		progress.Done()
		if err != nil {
			return err
		}
		if salvaging && !a.dryRun {
			if err := comparison.Salvage(ctx, salvage); err != nil {
				return errors.Join(err, a.ui.Render(comparison))
			}
		}
		return a.report(comparison, comparison.Verdict())
	})
	c.Flags().StringVar(&salvage, "salvage", "", "write the records that would be truncated to this new `FILE`")
	return c
}

// openReplicas falls back on --log-dir, which a context in kdir.toml can supply.
func (a *app) openReplicas(dirs []string) (store.Cluster, error) {
	if len(dirs) < 2 {
		dirs = slices.Concat(a.logDirs, dirs)
	}
	if len(dirs) < 2 {
		return nil, failure.Invalid("a comparison needs the log dirs of at least two nodes: kdir replicas compare DIR DIR")
	}
	return store.OpenEach(dirs, store.Options{Limits: a.limits})
}
