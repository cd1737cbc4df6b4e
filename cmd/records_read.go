package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/payload"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/records"
)

type recordsReadFlags struct {
	search     searchFlags
	decoding   decodingFlags
	encoding   payload.Encoding
	properties []string
	full       bool
	follow     bool
}

func recordsRead(a *app) *cobra.Command {
	o := &recordsReadFlags{search: searchFlags{Query: records.Everything()}, encoding: payload.Text}
	c := a.command(spec{
		use:   "read",
		short: "Print, follow, search and decode records",
		long: `
Print the records of each partition in turn, from its log start. Kafka's own
topics are left out unless --topic matches them. It never joins a group.

By default that is everything on disk, even above the high watermark, and
records of aborted transactions are marked, as in JSON are those of open ones.
With --isolation-level read_committed it is what such a consumer gets: nothing
that was aborted, and nothing from the oldest open transaction on.

-o json prints one record per line and loses nothing: bytes that are not UTF-8
go in key_base64 or value_base64. With --encoding base64 it prints every key and
value as its bytes, and only --where sees them decoded. -o kafka prints what
kafka-console-consumer does, and takes its --property values.

A damaged batch is skipped and reported with its file and position. The records
around it are printed, and the exit code is 1.

--follow prints only what is below the high watermark, which a broker of a
cluster writes to disk every 5 seconds. It ends on Ctrl-C, or at --max-messages
or --to-offset. If the log is truncated, it warns and goes on from there.

A record must pass every filter. With --partitioner, --key reads only the key's
own partition, which misses what was written elsewhere.

The format auto decodes JSON objects and the schema registry's framing, and is
the default with --where or a source of schemas. Schemas come from a file, from
--schema-registry, or else from the topic _schemas on the same disk or cluster.
Apicurio's and Glue's framing and Avro's single-object encoding need a file.
A record that cannot be decoded, or that fits two readings, is shown raw with
the reason. --where sees Protobuf's 64-bit integers as numbers.`,
		examples: `
kdir records read --log-dir /var/lib/kafka --topic orders --tail 10
kdir records read --bootstrap-server localhost:9092 --topic orders --follow --from-time 1h
kdir records read --log-dir /var/lib/kafka --topic profiles --key user-7 -o json
kdir records read --log-dir /var/lib/kafka --topic orders --where '.value.n > 100'
kdir records read --log-dir /var/lib/kafka --topic orders -o kafka --property print.key=true`,
		filters:     byPartition,
		live:        liveInstead,
		prefersDirs: true,
		scans:       true,
	}, func(ctx context.Context, _ []string) error { return o.run(ctx, a) })

	flags := c.Flags()
	o.search.addTo(flags)
	o.decoding.addTo(flags)
	flags.BoolVarP(&o.follow, "follow", "f", false, "go on printing records as they arrive")
	flags.StringArrayVar(&o.properties, "property", nil,
		"with -o kafka, a formatter's `KEY=VALUE`, such as print.key=true; repeatable")
	addRecordDisplay(flags, &o.encoding, &o.full)
	return c
}

func (o *recordsReadFlags) run(ctx context.Context, a *app) error {
	query, err := o.search.finish(a)
	if err != nil {
		return err
	}
	output, err := o.output(a.ui)
	if err != nil {
		return err
	}
	return a.look(ctx, func(v *view.View) (err error) {
		if query.KeyDecoder, query.ValueDecoder, err = o.decoding.decoders(ctx, a, v, query.Where != nil); err != nil {
			return err
		}
		return o.read(ctx, a, v, query, output)
	})
}

func (o *recordsReadFlags) read(ctx context.Context, a *app, v *view.View, query records.Query, output records.Output) error {
	feeds, err := v.Feeds(ctx, a.filter)
	if err == nil && !o.follow {
		feeds, err = o.search.homesOfKeys(ctx, v, feeds)
	}
	if err != nil {
		return err
	}
	for _, caveat := range records.Caveats(v, feeds, query) {
		a.ui.Warn("%s", caveat)
	}
	reader := records.NewReader(query, output, a.limits)
	if o.follow {
		err = reader.Follow(ctx, feeds, func() ([]view.Feed, error) { return v.FreshFeeds(ctx, a.filter) }, a.ui.Warn)
	} else {
		err = reader.Read(ctx, feeds)
	}
	for _, warning := range reader.Warnings() {
		a.ui.Warn("%s", warning)
	}
	if err == nil && reader.Printed() == 0 && a.ui.Format == ui.FormatTable {
		a.ui.Note("No records match.")
	}
	return err
}

func (o *recordsReadFlags) output(u *ui.UI) (records.Output, error) {
	switch {
	case u.Format == ui.FormatKafka:
		return records.Console(u, o.properties)
	case len(o.properties) > 0:
		return nil, failure.Invalid("--property shapes the console consumer's text: add -o kafka")
	case u.Format == ui.FormatJSON:
		return records.JSON(u.Out, o.encoding), nil
	}
	return records.Table(u, o.full), nil
}
