package cmd

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/payload"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/segments"
	"kdir/store"
)

type segmentsInspectFlags struct {
	dump             segments.DumpOptions
	batches, entries bool
	files            []string
}

func segmentsInspect(a *app) *cobra.Command {
	o := &segmentsInspectFlags{dump: segments.DumpOptions{Range: segments.Everywhere(), Encoding: payload.Text}}
	c := a.command(spec{
		use:   "inspect [FILE|DIR...]",
		short: "Look inside segments, indexes and snapshots",
		long: `
Sum up what files hold, or print their batches or records. Name files,
partition directories or log dirs; a lone copy of a file works too. Without
any, --topic and --partition choose among the node's partitions.

An index or producer snapshot that you name is shown entry by entry. Unlike
records read, --records shows all that is in a file: markers, aborted records
and those below the log start. Records of Kafka's own topics are decoded. Those
of the KRaft metadata are only ever shown decoded, with secrets hidden.

-o json prints batches and records one per line. -o kafka prints what
kafka-dump-log does.

Damage is reported with its file and position, and the exit code is 1.`,
		examples: `
# What a partition's files hold
kdir segments inspect /var/lib/kafka/orders-0

# The batches of one segment
kdir segments inspect --batches /var/lib/kafka/orders-0/00000000000000000000.log

# The KRaft metadata, record by record
kdir segments inspect --records --log-dir /var/lib/kafka --topic __cluster_metadata

# As kafka-dump-log prints it
kdir segments inspect -o kafka --print-data-log /var/lib/kafka/orders-0/00000000000000000000.log`,
		args:    cobra.ArbitraryArgs,
		filters: byPartition,
		scans:   true,
	}, func(ctx context.Context, args []string) error { return o.run(ctx, a, slices.Concat(args, o.files)) })

	flags := c.Flags()
	flags.BoolVar(&o.batches, "batches", false, "print each batch's header")
	flags.BoolVar(&o.dump.Records, "records", false, "print each record")
	flags.BoolVar(&o.dump.Records, "print-data-log", false, "kafka-dump-log's name for --records")
	flags.BoolVar(&o.entries, "entries", false, "print the entries of all indexes and producer snapshots in a directory")
	flags.StringSliceVar(&o.files, "files", nil, "kafka-dump-log's way to name `FILES`, between commas")
	flags.Var(choiceFlag(&o.dump.DecodeAs, store.OffsetsTopic, store.TransactionsTopic, store.MetadataTopic), "decode-as",
		"decode a copied file as a segment of this internal `TOPIC`")
	addOffsetRange(flags, &o.dump.Range.From, &o.dump.Range.To)
	addRecordDisplay(flags, &o.dump.Encoding, &o.dump.Full)
	return c
}

func (o *segmentsInspectFlags) run(ctx context.Context, a *app, paths []string) error {
	dumps := o.batches || o.dump.Records || a.ui.Format == ui.FormatKafka
	if err := o.check(a, paths, dumps); err != nil {
		return err
	}
	if len(paths) > 0 {
		targets, err := segments.Find(paths, a.reading())
		return o.show(ctx, a, targets, err, dumps)
	}
	return a.look(ctx, func(v *view.View) error {
		partitions, err := segments.Select(v)
		if err != nil {
			return err
		}
		targets, err := segments.FilesOf(partitions)
		return o.show(ctx, a, targets, err, dumps)
	})
}

func (o *segmentsInspectFlags) show(ctx context.Context, a *app, targets []segments.Target, findErr error, dumps bool) error {
	if len(targets) == 0 && findErr != nil {
		return findErr
	}
	if dumps {
		return errors.Join(findErr, segments.Dump(ctx, a.ui, targets, o.dump))
	}
	summary, err := segments.Summarize(ctx, targets, o.entries)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(findErr, a.ui.Render(summary), err)
}

func (o *segmentsInspectFlags) check(a *app, paths []string, dumps bool) error {
	switch within := o.dump.Range; {
	case len(paths) == 0 && !a.namesDirs():
		return failure.Invalid("nothing was named: give a file or directory, or pass --log-dir DIR")
	case len(paths) > 0 && (a.running.Flags().Changed("topic") || a.running.Flags().Changed("partition")):
		return failure.Invalid("--topic and --partition choose within --log-dir: leave them out, or leave out %q", paths[0])
	case a.ui.Format != ui.FormatKafka && (o.batches && o.dump.Records || o.entries && dumps):
		return failure.Invalid("pass only one of --batches, --records and --entries")
	case within != segments.Everywhere() && !dumps:
		return failure.Invalid("--offset and --to-offset need --batches or --records")
	case within.From > within.To:
		return failure.Invalid("--offset %d is past --to-offset %d", within.From, within.To)
	}
	return nil
}
