package cmd

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/delivery"
	"kdir/pkg/jobs/records"
)

type recordsAuditFlags struct {
	id, prefix, expect, expectFile, deadLetter string
	isolation                                  records.Isolation
	maxRanges                                  int64
}

func recordsAudit(a *app) *cobra.Command {
	o := &recordsAuditFlags{isolation: records.ReadCommitted, maxRanges: 1000}
	c := a.command(spec{
		use:   "audit",
		short: "Find missing, duplicated and reordered messages by their ids",
		long: `
Read one topic to its log end, and count the ids that are missing, repeated or
out of order. The report says why duplicates were written, and which of at most,
at least and exactly once the evidence rules out. Give the dirs of several nodes
to cover all partitions, or --bootstrap-server, which joins no group.

An id of digits alone is a number, so 007 is 7. Any other id is text, and is
compared exactly. Only numbers form ranges and have an order: an id is reordered
if its first copy follows a higher id in its partition.

Say what was sent with --expect or --expect-file. The file has one id on each
line; blank lines, quotes, "# comments" and a title such as "id" are skipped.
With neither, numbers that fill over half of their span count as a sequence.

Memory stays bounded: beyond about 600,000 ids they are sorted through a
temporary file in $TMPDIR.`,
		examples: `
# Did all 30,000 numbered messages arrive, once each?
kdir records audit --log-dir /var/lib/kafka --topic orders --id key --expect 1..30000

# Against the producer's own list, with parked messages counted apart
kdir records audit --log-dir /var/lib/kafka --topic orders --id json:n --expect-file sent.txt --dead-letter orders-dlq`,
		filters:     byPartition,
		finds:       "ids are missing or duplicated",
		joinsNodes:  true,
		live:        liveInstead,
		prefersDirs: true,
		scans:       true,
	}, func(ctx context.Context, _ []string) error { return o.run(ctx, a) })

	flags := c.Flags()
	flags.StringVar(&o.id, "id", "", "`WHERE` the id is: key, value, header:NAME or json:PATH")
	flags.StringVar(&o.prefix, "id-prefix", "", "drop this `TEXT` from the front of ids, so that order-17 is the number 17")
	flags.Var(onceFlag{&o.expect}, "expect", "the ids that were sent, as `RANGES`: 1..30000 or 1..100,201..300")
	flags.Var(onceFlag{&o.expectFile}, "expect-file", "a `FILE` of the ids that were sent; - for standard input")
	flags.Var(onceFlag{&o.deadLetter}, "dead-letter", "count ids parked in this `TOPIC` apart from the missing")
	flags.Var(choiceFlag(&o.isolation, records.ReadCommitted, records.ReadUncommitted), "isolation-level",
		"`LEVEL`: read_uncommitted also counts aborted and open transactions")
	flags.Var(wholeNumberFlag(&o.maxRanges, 0), "max-ranges", "list at most `N` ranges of each kind in JSON; 0 for all")
	_ = c.MarkFlagRequired("id") // it is defined above
	c.MarkFlagsMutuallyExclusive("expect", "expect-file")
	return c
}

func (o *recordsAuditFlags) run(ctx context.Context, a *app) (err error) {
	options := delivery.Options{
		Prefix:      o.prefix,
		Uncommitted: o.isolation == records.ReadUncommitted,
		MaxRanges:   int(o.maxRanges),
	}
	if options.Source, err = delivery.ParseSource(o.id); err != nil {
		return err
	}
	switch given := a.running.Flags().Changed; {
	case given("expect"):
		if options.Expect, err = delivery.ParseRanges(o.expect); err != nil {
			return err
		}
	case o.expectFile == standardStream:
		options.List = &delivery.List{Name: "standard input", Reader: a.ui.In}
	case given("expect-file"):
		file, err := os.Open(o.expectFile)
		if err != nil {
			return failure.Invalid("--expect-file: %w", err)
		}
		defer file.Close()
		options.List = &delivery.List{Name: o.expectFile, Reader: file}
	}
	return a.look(ctx, func(v *view.View) error { return o.audit(ctx, a, v, options) })
}

func (o *recordsAuditFlags) audit(ctx context.Context, a *app, v *view.View, options delivery.Options) error {
	topic, deadLetters, err := delivery.TopicsIn(ctx, v, o.deadLetter)
	if err != nil {
		return err
	}
	size := topic.Size()
	if deadLetters != nil {
		size += deadLetters.Size()
	}
	options.Progress = a.ui.Progress.Start("Reading ids", size)
	report, err := delivery.Audit(ctx, topic, deadLetters, options)
	options.Progress.Done()
	if err != nil {
		return err
	}
	return a.report(report, report.Verdict())
}
