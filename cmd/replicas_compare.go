package cmd

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/jobs/replicas"
)

func replicasCompare(a *app) *cobra.Command {
	var salvage string
	c := a.command(spec{
		use:   "compare [DIR|DIGEST...]",
		short: "Find replicas that are behind or have diverged, and save what they would lose",
		long: `
Compare the copies of each partition. Run this before a failed broker starts
again: it truncates the evidence as it rejoins. A copy can come from:

  DIR                 a log dir, or a node's server.properties or its directory
  DIGEST              a file that kdir replicas digest wrote on another host
  --bootstrap-server  every broker that no DIR or DIGEST stands for, which sends
                      its own copy, up to its high watermark

The reference is the sound copy with the latest leader epoch, then the longest.
Each other copy is identical, behind, or diverged at some offset and epoch.
Records are compared by offset over the range that both retain, whatever their
segments and codecs. Where compaction has gone further on one, each key's final
value must agree. A digest cannot show that, and places a differing record only
within a range. Records that an unfinished "records erase" has taken from only
some copies are named as such.

--salvage writes the records that diverged replicas would truncate, in the form
of "records read -o json", for "records append" to send again. It leaves out
aborted and open transactions, and Kafka's own topics unless --topic names them.`,
		examples: `
# After node 1 died as leader
kdir replicas compare /mnt/node1/kafka /mnt/node2/kafka /mnt/node3/kafka

# Save what it is about to lose
kdir replicas compare /mnt/node1/kafka /mnt/node2/kafka --topic orders --salvage lost.jsonl

# On node 1's host, against the brokers that still run
kdir replicas compare /var/lib/kafka --bootstrap-server broker2:9092`,
		live:    liveBeside,
		args:    cobra.ArbitraryArgs,
		filters: byPartition,
		finds:   "a replica has diverged; being behind is not that",
		scans:   true,
	}, func(ctx context.Context, paths []string) error {
		copies, err := openCopies(ctx, a, paths)
		if err != nil {
			return err
		}
		defer copies.Client.Close()
		salvaging := a.running.Flags().Changed("salvage")
		if salvage == standardStream {
			return failure.Invalid("--salvage takes a file, as the report goes to standard output")
		}
		if salvaging {
			if err := cmp.Or(a.checkSaves(), replicas.CheckSalvageFile(copies.Nodes, salvage)); err != nil {
				return err
			}
		}
		progress := a.ui.Progress.Start("Comparing", 0)
		comparison, err := copies.Compare(ctx, a.filter, progress)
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

// openCopies falls back on --log-dir and --bootstrap-server, which a context in kdir.toml can supply.
func openCopies(ctx context.Context, a *app, paths []string) (copies replicas.Copies, err error) {
	if len(paths) < 2 {
		paths = slices.Concat(a.logDirs, paths)
	}
	// Two paths are a comparison by themselves, and a cluster joins it only on request.
	withCluster := a.live() && (len(paths) < 2 || a.typed["bootstrap-server"])
	if len(paths) == 0 && a.serverProperties != "" {
		paths = []string{a.serverProperties}
	}
	if len(paths) < 2 && !withCluster {
		return copies, failure.Invalid(
			"a comparison needs the log dirs or digests of at least two nodes, or --bootstrap-server: kdir replicas compare DIR DIR",
		)
	}
	if copies, err = replicas.OpenCopies(paths, a.reading()); err == nil && withCluster {
		copies.Client, err = a.connect(ctx, nil)
	}
	return copies, err
}
