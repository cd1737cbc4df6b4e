package cmd

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/erase"
	"kdir/pkg/jobs/records"
	"kdir/store"
)

const recordsEraseHelp = `Remove the records that pass every filter from the files of a stopped broker.
All other offsets, timestamps, transactions and producers stay as they are.
With only --bootstrap-server, --dry-run shows which replicas still hold them.
With --from, it erases in every snapshot of a backup instead.

It is for a leaked secret, a person's data, or a record that kills a consumer.
It also searches the active segment, aborted transactions, the part below the
log start, deleted segments, what a repair saved, and directories that are
deleted, stray or half moved. It needs spare disk for one segment, and --yes.
It makes no backup. No report and no audit log shows a record or a filter.

In a cluster, run the same command on one stopped broker after another. With
--bootstrap-server it also reads the other replicas, names the next broker,
and tells if this one lags and would fetch a record again. It refuses filters
that would select other records on each replica, empty ones, and common slips
in --where. Offsets alone need an end, and --partition if there are several.

It says when a compacted topic's key would be left with an older value. Kafka's
own topics need their exact name in --topic.

In a backup the snapshots keep their ids, and later backups leave the records
out. It needs the right to delete. An encrypted backup needs --identity, and
--recipient for each of its other keys. The bytes remain, and the exit code is
1, in a versioned bucket and while a backup is running.

The exit code is 1 if a matching record may remain: in remote storage, in a
damaged log, in a file that is not Kafka's, on a replica that cannot be read,
or where --where fails or cannot decode. After a crash or Ctrl-C the broker
starts, and running the command again completes it.`

// maxEraseWorkers keeps the decoders' buffers within 100 MB.
const maxEraseWorkers = 8

type recordsEraseFlags struct {
	search   searchFlags
	decoding decodingFlags
	backup   eraseBackupFlags
}

func recordsErase(a *app) *cobra.Command {
	o := &recordsEraseFlags{search: searchFlags{Query: records.Everything()}}
	c := a.command(spec{
		use:   "erase",
		short: "Remove single records from every file of a broker",
		long:  recordsEraseHelp,
		examples: `
kdir records erase --bootstrap-server localhost:9092 --topic orders --key user-7 --dry-run
kdir records erase --server-properties /etc/kafka/server.properties --topic orders --key user-7 --yes
kdir records erase --from /mnt/spare/topics --topic orders --key user-7 --dry-run`,
		args:    noSearchWords,
		filters: byPartition,
		live:    liveBeside,
		scans:   true,
		writes:  true,
		removes: mayLoseRecords,
		policy:  policyFillsGaps,
	}, func(ctx context.Context, _ []string) error { return o.run(ctx, a) })

	flags := c.Flags()
	o.search.addTo(flags)
	o.decoding.addTo(flags)
	o.backup.addTo(flags, a)
	flags.Lookup("from-time").Usage = "only records stamped at or after this `TIME`"
	// These stay known, so that each gets its reason.
	for _, refused := range []string{"tail", "max-messages", "isolation-level", "partitioner", "backup-dir", "no-backup"} {
		flags.Lookup(refused).Hidden = true
	}
	c.SetFlagErrorFunc(explainWithoutSearchText)
	return c
}

// explainWithoutSearchText is explainFlagError, but for the errors that quote what may be part of a secret.
func explainWithoutSearchText(c *cobra.Command, err error) error {
	if invalid, isInvalid := errors.AsType[*pflag.InvalidValueError](err); isInvalid {
		switch invalid.GetFlag().Name {
		case "where":
			return errors.New("--where takes one expression; join several with and")
		case "output": // any word that begins with -o
			return errors.New("--output (-o) has no such format; quote a text that has spaces")
		}
	}
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	switch {
	case errors.As(err, new(*pflag.InvalidSyntaxError)), isUnknown && unknown.GetSpecifiedShortnames() != "":
		return errStrayWord
	case isUnknown:
		hint := strings.TrimPrefix(explainFlagError(c, err).Error(), err.Error())
		return errors.New("unknown flag, not shown as it may be part of a text that needs quotes" + hint)
	}
	return explainFlagError(c, err)
}

var errStrayWord = errors.New("unexpected argument: this command takes only flags, so quote a text that has spaces, and any *")

// noSearchWords is noArguments for a command whose stray word may be part of a secret.
func noSearchWords(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errStrayWord
	}
	return nil
}

func (o *recordsEraseFlags) run(ctx context.Context, a *app) error {
	query, err := o.query(a)
	if err := cmp.Or(err, o.backup.check(a)); err != nil {
		return err
	}
	if o.backup.Path != "" {
		return o.backup.run(ctx, a, query, &o.decoding)
	}
	if a.live() && !a.namesDirs() {
		if !a.dryRun {
			return failure.Invalid("a running cluster cannot erase a record; add --dry-run to see which brokers hold it, " +
				"and then run this on each of them while it is stopped, with --server-properties")
		}
		a.spec.live = liveInstead
	}
	if dir := a.guards.BackupDir; dir != "" {
		a.ui.Warn("Nothing is copied to the backup-dir %s, but earlier copies there may hold the records.", dir)
		a.guards.BackupDir = ""
	}
	return a.runPlan(ctx, func(v *view.View, guard *removal.Guard) (_ change.Plan, err error) {
		query.KeyDecoder, query.ValueDecoder, err = o.decoding.decoders(ctx, a, schemaSource(v), query.Where != nil)
		if err != nil {
			return nil, err
		}
		return erase.Decide(ctx, v, guard, erase.Options{Query: query, Workers: min(runtime.GOMAXPROCS(0), maxEraseWorkers)})
	})
}

// schemaSource prefers the cluster, which gives every broker the same schemas. It does not open a locked node again.
func schemaSource(v *view.View) *view.View {
	source := v.Source
	source.Reopen = func() (store.Cluster, error) { return v.Nodes, nil }
	if v.Mode.HasCluster() {
		source.Nodes = nil
	}
	return view.New(source)
}

// query returns the filters, if they select the same records on each replica and in each run.
func (o *recordsEraseFlags) query(a *app) (records.Query, error) {
	switch {
	case len(a.filter.Topics) == 0:
		return records.Query{}, failure.Invalid("name the topic to erase from with --topic")
	case a.typed["backup-dir"]:
		return records.Query{}, failure.Invalid("--backup-dir would keep the bytes that are to be erased; leave it out")
	case o.search.partitioner != "":
		return records.Query{}, failure.Invalid(
			"--partitioner would miss a key that was written elsewhere; leave it out, or pass --partition",
		)
	}
	for _, m := range []moment{o.search.from, o.search.to} {
		if m.ago != nil {
			return records.Query{}, failure.Invalid("a relative time selects other records on each replica; write it as %s",
				units.FormatTime(m.resolve(a.now()).Truncate(time.Second)))
		}
	}
	if _, err := decodeKeys(o.search.binaryKeys); err != nil {
		return records.Query{}, failure.Invalid("a value of --key-base64 is not base64")
	}
	if _, err := records.ParseWhere(o.search.where); err != nil && a.running.Flags().Changed("where") {
		return records.Query{}, failure.Invalid("--where is not a valid filter; kdir records read says why")
	}
	query, err := o.search.finish(a)
	if err != nil {
		return query, err
	}
	return query, query.CheckRepeatable(o.search.where)
}
