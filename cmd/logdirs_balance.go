package cmd

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"kdir/internal/balance"
	"kdir/internal/view"
	"kdir/pkg/change"
	"kdir/pkg/failure"
	"kdir/pkg/move"
	"kdir/store"
)

func logDirsBalance(a *app) *cobra.Command {
	f := newBalanceFlags()
	var drain []string
	c := a.command(spec{
		use:   "balance",
		short: "Even out a broker's log dirs by bytes, or drain one",
		long: `
Gives each log dir of a broker a share of the bytes that fits its disk, with as
few bytes moved as it can. Dirs on one volume share it evenly, and a cordoned
dir is left as it is. --drain moves only what is in that dir.

With --bootstrap-server the running broker copies the partitions, in small waves
and under --throttle. Without --broker, each broker evens out its own dirs. On a
stopped node kdir moves the files, as kdir log-dirs move does.

If it is stopped, run it again. With a running broker, --cancel undoes what is
in flight, and -o kafka only prints the plan, for kafka-reassign-partitions.`,
		examples: `
kdir log-dirs balance --bootstrap-server localhost:9092 --broker 1 --dry-run

# Empty a disk of a stopped node
kdir log-dirs balance --server-properties /etc/kafka/server.properties --drain /disk2/kafka`,
		filters: byTopic,
		scans:   true,
		writes:  true,
		live:    liveThrough,
	}, func(ctx context.Context, _ []string) error {
		if slices.Contains(drain, "") {
			return failure.Invalid("--drain is empty: give it a log dir")
		}
		switch broker, err := a.chooseBroker(f.broker); {
		case err != nil:
			return err
		case a.live() || f.cancel:
			return f.balanceLiveDirs(ctx, a, broker, balance.DirGoal{Drain: drain})
		}
		f.Filter = a.filter
		a.onlyPlanForKafka()
		return a.write(ctx, func(v *view.View) (plan, error) { return a.balanceOnDisk(ctx, v.Node(), drain, f.Options) })
	})
	c.Flags().StringArrayVar(&drain, "drain", nil, "empty this log `DIR`; repeatable")
	f.addBroker(c.Flags())
	f.addPlanFlags(c.Flags())
	f.addRunFlags(c.Flags())
	return c
}

// balanceOnDisk hands the balance's moves to the job that moves files, one target after the other.
func (a *app) balanceOnDisk(ctx context.Context, node *store.Node, drain []string, options balance.Options) (plan, error) {
	p, err := balance.PlanOnDisk(node, drain, options)
	if err != nil {
		return plan{}, err
	}
	var moves []*move.Plan
	var skipped change.Skips
	var risks []string
	var bytes int64
	for _, dir := range slices.Sorted(maps.Keys(p.Arrivals)) {
		m, err := move.NewPlanFor(node, p.Arrivals[dir], dir)
		if err != nil {
			return plan{}, err
		}
		moves, skipped, risks, bytes = append(moves, m), append(skipped, m.Skipped...), append(risks, m.Risks()...), bytes+m.Bytes
	}
	apply := func(w *store.Writer) (change.Report, error) {
		progress := a.ui.Progress("Copying and verifying", 2*bytes)
		defer progress.Done()
		var skipped change.Skips
		for _, m := range moves {
			done, _ := m.Apply(ctx, w, a.clock(), progress) // each failure is among the skipped
			skipped = append(skipped, done.Skipped...)
		}
		return p.Leave(skipped), skipped.Err()
	}
	return plan{preview: p.Leave(skipped), verdict: skipped.Err(), risks: risks, apply: apply}, nil
}
