package cmd

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/change"
	"kdir/pkg/compact"
	"kdir/pkg/failure"
	"kdir/pkg/policy"
	"kdir/store"
)

const compactRunHelp = `Keep the latest record of each key, at its offset, as the broker's cleaner would.
Only topics with compact in their cleanup.policy are touched, and retention
comes first. Aborted records and records without a key go too.

A log is due if more of it is dirty than min.cleanable.dirty.ratio, or if dirty
records are older than max.compaction.lag.ms. Cleaning stops before the active
segment, the high watermark, an open transaction, and segments younger than
min.compaction.lag.ms. A tombstone gets a delete horizon, delete.retention.ms
ahead, and only a later run past that time removes it.

--memory holds about 40,000 keys in each MiB. With more keys the log is read
several times, to the same result. Beyond it a run takes some 100 MB, and at
most a bit for each record.

It needs spare disk for one new segment, and checks first. Damage stops a
partition before any segment is replaced. After a crash or Ctrl-C the broker
starts, and running the command again completes it.

A partition is skipped, and the exit code is 1, if a deciding setting could come
from a server.properties that kdir has not seen, from ZooKeeper, or from
unreadable metadata. A node of a larger cluster needs --yes, or
--bootstrap-server, which takes the configs from the nodes that still run.`

const (
	minCompactMemory = 1 << 20
	maxWorkers       = 64
)

// compactFlags are those that run and explain share.
type compactFlags struct {
	policy      policyFlags
	force, roll bool
	memory      int64
	workers     int64
}

func (f *compactFlags) addTo(flags *pflag.FlagSet) {
	f.memory = compact.DefaultMemory
	f.policy.addTo(flags)
	flags.BoolVar(&f.roll, "roll", false, "include the active segment, by rolling it")
	flags.Var(limitFlag(&f.memory), "memory", "`SIZE` of the key map")
	flags.Var(wholeNumberFlag(&f.workers, 1), "workers", "use `N` cores (default: all, up to 8)")
	share(flags, "memory")
	share(flags, "workers")
}

func (f *compactFlags) check() error {
	switch {
	case f.memory < minCompactMemory:
		return failure.Invalid("--memory is %d bytes: give at least 1MiB, with its unit", f.memory)
	case f.workers > maxWorkers:
		return failure.Invalid("--workers is %d: give at most %d", f.workers, maxWorkers)
	}
	return nil
}

func (f *compactFlags) plan(ctx context.Context, a *app, resolver *policy.Resolver) (*compact.Plan, error) {
	options := compact.Options{
		Now: a.now(), Clock: a.clock(), Filter: a.filter, Force: f.force, Roll: f.roll, Memory: f.memory, Workers: int(f.workers),
	}
	if options.Workers == 0 {
		options.Workers = min(runtime.GOMAXPROCS(0), 8)
	}
	defer a.warnOf(resolver)
	return compact.NewPlan(ctx, resolver, options)
}

func compactRun(a *app) *cobra.Command {
	var flags compactFlags
	command := a.command(spec{
		use:   "run",
		short: "Compact logs now, as the broker's cleaner would",
		live:  liveBeside,
		long:  compactRunHelp,
		examples: `
kdir compact run --server-properties /etc/kafka/server.properties --dry-run
kdir compact run --server-properties /etc/kafka/server.properties
# All of __consumer_offsets, whatever its dirty ratio
kdir compact run --server-properties /etc/kafka/server.properties --topic __consumer_offsets --force --roll`,
		filters: byPartition,
		writes:  true,
		removes: true,
	}, func(ctx context.Context, _ []string) error {
		if err := flags.check(); err != nil {
			return err
		}
		return a.write(ctx, func(node *store.Node) (plan, error) { return a.planCompaction(ctx, node, &flags) })
	})
	flags.addTo(command.Flags())
	command.Flags().BoolVar(&flags.force, "force", false, "ignore the dirty ratio; the lag and tombstone rules still hold")
	return command
}

func (a *app) planCompaction(ctx context.Context, node *store.Node, flags *compactFlags) (plan, error) {
	resolver, err := a.consult(ctx, node, flags.policy)
	if err != nil {
		return plan{}, err
	}
	planned, err := flags.plan(ctx, a, resolver)
	if err != nil {
		return plan{}, err
	}
	p := plan{preview: planned, risks: planned.Risks(), apply: func(w *store.Writer) (change.Report, error) {
		progress := a.ui.Progress("Compacting", planned.Work())
		defer progress.Done()
		return planned.Apply(ctx, w, progress.Add)
	}}
	if a.dryRun {
		progress := a.ui.Progress("Scanning", planned.Work())
		defer progress.Done()
		p.preview, p.verdict = planned.Rehearse(ctx, progress.Add)
	}
	return p, ctx.Err()
}
