package cmd

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/partitioner"
	"kdir/pkg/core/payload"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/produce"
	"kdir/store/record"
)

const recordsAppendHelp = `Append the records of FILE, or of standard input, to a topic. Each line is one
record's value, or its key and value around --key-separator.

Empty lines are skipped. With --input json each line is an object as
` + "`records read -o json`" + ` prints it: value (null for a tombstone), and if wanted
key, headers, timestamp and partition. A value that is a JSON object is stored
as its text, and the lines of kcat -J work too.

A copy from records read keeps every byte and leaves aborted records out. It is
refused if a key or value was decoded (read with --encoding base64 instead), or
if a transaction is still open (read with --isolation-level read_committed).

A record goes to the partition that it names, else to --partition, else where
--partitioner puts its key. Records without a key are spread evenly. kdir refuses
a copy whose partitions are not its keys' in this topic, and a tombstone if the
topic's keys lie elsewhere than the partitioner puts them.

Segments roll by segment.bytes and segment.ms, and the topic's limits on size,
timestamps and keys hold, as does its compression.type. A line may have 64 MB,
or six times max.message.bytes if that is more.

Nothing is written until the whole input has passed; over 8 MiB it waits in a
file under $TMPDIR. On disk and without compression, a file is read twice
instead, and nothing is appended if it has changed by then. A bad line is named
by its number. On disk, Ctrl-C keeps no record, and after a crash the same input
appends only what is missing.

A directory takes no records for a partition that has, or may have, another
replica, since the replicas would diverge; use --bootstrap-server, which sends
them with acks=all. If the cluster fails midway, the report lists what it
acknowledged.`

type recordsAppendFlags struct {
	topic      string
	input      produce.Input
	batching   produce.Batching
	partitions []int32
	nullMarker string
	headers    []string
	levels     *freespace.Levels
}

func recordsAppend(a *app) *cobra.Command {
	f := &recordsAppendFlags{batching: produce.Batching{Bytes: produce.DefaultBatchBytes}}
	command := a.command(spec{
		use:   "append [FILE]",
		short: "Append lines or JSON records to a topic",
		live:  liveInstead,
		long:  recordsAppendHelp,
		examples: `
echo 'hello' | kdir records append --log-dir /var/lib/kafka --topic orders
# A key and a tombstone
printf 'ann:gold\nbob:NULL\n' | kdir records append --log-dir /var/lib/kafka --topic tiers --key-separator : --null-marker NULL
# Copy the records of one topic to another, placed by their keys
kdir records read --log-dir /var/lib/kafka --topic profiles -o json | kdir records append --log-dir /var/lib/kafka --topic profiles-copy --input json --repartition`,
		args:   cobra.MaximumNArgs(1),
		writes: true,

		finishFlags: func() error { return f.finish(a.running.Flags()) },
	}, func(ctx context.Context, args []string) error {
		file, err := f.open(a, args)
		if err != nil {
			return err
		}
		defer file.Close()
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) { return f.plan(ctx, v) })
	})
	f.addTo(command.Flags())
	_ = command.MarkFlagRequired("topic") // it exists
	return command
}

func (f *recordsAppendFlags) addTo(flags *pflag.FlagSet) {
	flags.Var(onceFlag{&f.topic}, "topic", "the `NAME` of the topic")
	flags.Var(partitionsFlag{&f.partitions}, "partition", "put the records that name no partition in partition `N`")
	flags.BoolVar(&f.input.Repartition, "repartition", false, "ignore the partitions that the records name")
	flags.BoolVar(&f.input.KeepPartitions, "keep-partitions", false,
		"keep the partitions that a copy names, wherever its keys belong")
	flags.Var(choiceFlag(&f.input.Partitioner, partitioner.Names()...), "partitioner",
		"place keys as this `CLIENT` does: java, the default, librdkafka or sarama")
	flags.Var(choiceFlag(&f.input.Format, produce.Lines, produce.JSON), "input",
		"`FORMAT` of the input: lines, the default, or json")
	flags.Var(choiceFlag(&f.input.Encoding, payload.Text, payload.Base64), "encoding",
		"`ENCODING` of keys and values, if the lines name none: text or base64")
	flags.StringVar(&f.input.KeySeparator, "key-separator", "", "a line's key ends at the first `TEXT`; \\t is a tab")
	flags.StringVar(&f.nullMarker, "null-marker", "", "a line's key or value that is this `TEXT` is null")
	flags.BoolVar(&f.input.KeepEmptyLines, "keep-empty-lines", false, "make an empty line a record with an empty value")
	flags.StringArrayVar(&f.headers, "header", nil, "add the header `KEY=VALUE` to every record; repeatable")
	codecs := parsedFlag[record.Codec]{&f.batching.Codec, "CODEC", record.ParseCodec, record.Codec.String}
	flags.Var(choice{codecs, []string{"none", "gzip", "snappy", "lz4", "zstd"}}, "compression",
		"`CODEC` of the batches: none, gzip, snappy, lz4 or zstd")
	flags.Var(limitFlag(&f.batching.Bytes), "batch-size", "largest `SIZE` of a batch of several records, before compression")
	f.levels = addFreeSpaceFlags(flags)
}

// finish checks the flags against each other, and completes the input.
func (f *recordsAppendFlags) finish(flags *pflag.FlagSet) error {
	for _, name := range []string{"key-separator", "null-marker", "keep-empty-lines"} {
		if f.input.Format == produce.JSON && flags.Changed(name) {
			return failure.Invalid("--%s is for lines, and does not go with --input json", name)
		}
	}
	f.input.KeySeparator = strings.ReplaceAll(f.input.KeySeparator, `\t`, "\t")
	if flags.Changed("null-marker") {
		f.input.NullMarker = &f.nullMarker
	}
	if f.input.Repartition && f.input.KeepPartitions {
		return failure.Invalid("pass either --repartition or --keep-partitions")
	}
	if len(f.partitions) > 1 {
		return failure.Invalid("--partition takes one partition here")
	}
	f.input.Partition = append(f.partitions, produce.AnyPartition)[0]
	for _, header := range f.headers {
		key, value, found := strings.Cut(header, "=")
		if !found {
			return failure.Invalid("--header %q is not KEY=VALUE", header)
		}
		f.input.Headers = append(f.input.Headers, record.Header{Key: []byte(key), Value: []byte(value)})
	}
	return nil
}

func (f *recordsAppendFlags) open(a *app, args []string) (io.Closer, error) {
	f.input.Now = record.TimestampOf(a.now())
	if len(args) == 0 || args[0] == standardStream {
		f.input.Name, f.input.Reader = "standard input", a.ui.In
		return io.NopCloser(nil), nil
	}
	file, err := os.Open(args[0])
	f.input.Name, f.input.Reader = args[0], file
	return file, err
}

// plan reads the input under a progress bar, unless someone is typing it.
func (f *recordsAppendFlags) plan(ctx context.Context, v *view.View) (change.Plan, error) {
	in := f.input
	if file, isFile := in.Reader.(*os.File); isFile {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice == 0 {
			progress := v.Progress.Start("Reading "+in.Name, info.Size())
			defer progress.Done()
			in.Reader = io.TeeReader(file, progress)
			if start, err := file.Seek(0, io.SeekCurrent); err == nil && info.Mode().IsRegular() {
				in.File = io.NewSectionReader(file, start, info.Size()-start)
			}
		}
	}
	return produce.NewPlan(ctx, v, in, produce.Options{Topic: f.topic, Batching: f.batching, Levels: *f.levels})
}
