package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/compact"
)

const maxTopKeys = 1000

func compactExplain(a *app) *cobra.Command {
	var flags compactFlags
	var scan bool
	top := int64(10)
	command := a.command(spec{
		use:   "explain",
		short: "Say how dirty each compacted log is, and what holds it back",
		live:  liveBeside,
		long: `
For each partition of a compacted topic, show the clean and dirty bytes and what
keeps the cleaner from it: the dirty ratio, the compaction lag, an open
transaction and its producer, the high watermark, the active segment, damage, or
a disabled cleaner. A log that stays "due" beside a running broker has a cleaner
that is behind, or has died. With --bootstrap-server alone it explains the whole
cluster, from any host.

A cluster tells neither segments nor how far a cleaner has come, so there the
dirty ratio, and whether a log is due, are unknown. It shows the other causes,
each replica's size, and a replica that is much larger than the rest: its
cleaner is behind or dead.

--scan reads the cleanable part of each log through. It finds damage, the exact
bytes that compact run --force would free, and the most rewritten keys. In
__consumer_offsets those are shown as groups, topics and partitions. In a
cluster it reads the leader's log twice, the active segment too.`,
		examples: `
kdir compact explain --bootstrap-server localhost:9092
kdir compact explain --server-properties /etc/kafka/server.properties
# Which groups fill __consumer_offsets?
kdir compact explain --server-properties /etc/kafka/server.properties --topic __consumer_offsets --scan --roll`,
		filters: byPartition,
		policy:  policyWithFlags,
		removes: explainsRemoval,
		scans:   true,

		orCluster: true,
		finishFlags: func() error {
			if top > maxTopKeys {
				return failure.Invalid("--top is %d: give at most %d", top, maxTopKeys)
			}
			scan = scan || a.running.Flags().Changed("top")
			return flags.finish()
		},
	}, func(ctx context.Context, _ []string) error {
		if !a.onDisk() {
			defer a.collectEarly()() // the brokers' answers are large, and little of them is kept
		}
		return a.look(ctx, func(v *view.View) error {
			return flags.explain(ctx, a, v, scan, int(top))
		})
	})
	flags.addTo(command.Flags())
	command.Flags().Lookup("roll").Usage = "count the active segment in, as compact run --roll would"
	command.Flags().BoolVar(&scan, "scan", false, "read the logs, for damage, the bytes to gain and the most rewritten keys")
	command.Flags().Var(wholeNumberFlag(&top, 0), "top", "scan, and show `N` keys of each partition")
	return command
}

func (f *compactFlags) explain(ctx context.Context, a *app, v *view.View, scan bool, top int) error {
	v = v.Assuming()
	explanation, err := compact.Explain(ctx, v, a.guard(ctx, v), f.options(a, v))
	a.warnOf(v)
	if err != nil {
		return err
	}
	if scan {
		progress := a.ui.Progress.Start("Scanning", explanation.Work())
		err := explanation.Scan(ctx, top, progress.Add)
		progress.Done()
		if err != nil {
			return err
		}
	}
	return a.report(explanation, explanation.Err())
}
