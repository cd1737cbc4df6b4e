package cmd

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/capacity"
)

const capacityPlanHelp = `With no directory this is a calculator, and shows its arithmetic:

  size bound  partitions x retention.bytes x replication factor
  time bound  daily ingest x days x replication factor
  required    the smaller bound + overhead
  peak        required + for each replica one more segment, the ingest of one
              retention check and one delete delay, and the indexes

Provide the peak: Kafka's limits are floors, and are applied late. A limit that
you leave out, or give as -1, is off. --brokers adds each broker's share, and
--disk answers the reverse: the retention that fits. A node or a cluster that only
a variable or kdir.toml names does not change a calculation.

With a directory it does the same for every topic, for this node and for the
cluster, from the real configs and the ingest of the last week's segments.
Ingest needs an hour of history, unless retention keeps less than that.
It also forecasts each volume, as filled by the selected topics. The other flags
then ask "what if" of every selected topic, and --disk resizes each volume.
A limit does not count where a timestamp in the future, or an upload that is
behind, blocks it.

--growth, --horizon, --add-brokers and --remove-broker ask about the future. With
--bootstrap-server, the planner of kdir replicas balance places the grown logs,
and the answer is how many brokers, or what disks, keep every disk under 90% with
one broker lost, and by when. Added brokers are like the one with the most space.
The calculator plans for the ingest at the horizon.

A tiered topic takes disk by its local limits, and remote storage for one copy by
its total ones. To see what tiering would save, pass
--config remote.storage.enable=true,local.retention.ms=1d.`

type capacityPlanFlags struct {
	whatIf  capacity.WhatIf
	outlook capacity.Outlook
	pairs   []string // of --config
	// limits holds the flags that stand for a config, by its key.
	limits map[string]string
}

func capacityPlan(a *app) *cobra.Command {
	f := capacityPlanFlags{limits: map[string]string{}, outlook: capacity.Outlook{Horizon: 365 * 24 * time.Hour}}
	f.whatIf.Cluster = capacity.DefaultCluster()
	command := a.command(spec{
		use:   "plan",
		short: "Work out the disk that topics need, and when it fills",
		live:  liveInstead,
		long:  capacityPlanHelp,
		examples: `
kdir capacity plan --partitions 3 --retention-bytes 10GB
kdir capacity plan --daily-ingest 100GB --retention 7d --replication-factor 3 --partitions 12 --brokers 4
kdir capacity plan --daily-ingest 100GB --replication-factor 3 --brokers 3 --disk 1TB
kdir capacity plan --server-properties /etc/kafka/server.properties
kdir capacity plan --server-properties /etc/kafka/server.properties --topic orders --config retention.ms=30d
kdir capacity plan --bootstrap-server localhost:9092 --growth 5% --horizon 1y --add-brokers 2`,
		filters: byTopic,
		policy:  policyFillsGaps,
	}, func(ctx context.Context, _ []string) (err error) {
		if f.whatIf.Configs, err = f.configs(); err != nil {
			return err
		}
		if !a.namesDirs() && a.onDisk() {
			return f.calculate(a)
		}
		if f.isFormula(a) {
			a.ui.Note("This is the calculator. To ask about real topics, add --topic, or name the node or the cluster by a flag.")
			return f.calculate(a)
		}
		request := view.Request{Topics: true}
		capacity.Ask(&request)
		return a.lookAtSnapshot(ctx, request, func(snapshot *view.Snapshot) error {
			survey, err := capacity.NewSurvey(snapshot, f.whatIf)
			if err == nil && asksOfFuture(a) {
				err = survey.Foresee(snapshot, f.outlook)
			}
			if err != nil {
				return err
			}
			return cmp.Or(a.ui.Render(survey), snapshot.Err())
		})
	})
	flags := command.Flags()
	flags.Var(countFlag(&f.whatIf.Partitions), "partitions", "partitions of the topic; 1 in the calculator")
	flags.Var(countFlag(&f.whatIf.ReplicationFactor), "replication-factor", "replicas of each partition; 1 in the calculator")
	flags.Var(countFlag(&f.whatIf.Brokers), "brokers", "brokers that share the replicas")
	flags.Var(amountFlag(&f.whatIf.DailyIngest), "daily-ingest", "what a topic takes in a day, as stored and before replication")
	flags.Var(amountFlag(&f.whatIf.DiskBytes), "disk", "the disk of each of --brokers, or else all there is")
	flags.Var(
		parsedFlag[float64]{
			&f.whatIf.OverheadPercent,
			"PERCENT",
			parseOverhead,
			func(p float64) string { return units.FormatPercent(p / 100) },
		},
		"overhead",
		"margin on top of the bound",
	)
	f.addLimit(flags, "retention-bytes", config.RetentionBytes, "`SIZE` limit of each partition", units.ParseSize)
	f.addLimit(flags, "retention", config.RetentionMs, "time limit, a `DURATION`", parseRetention)
	f.addLimit(flags, "segment-bytes", config.SegmentBytes, "`SIZE` of a segment; 1GiB in the calculator", units.ParseSize)
	flags.Var(
		parsedFlag[float64]{
			&f.outlook.MonthlyGrowthPercent,
			"PERCENT",
			units.ParsePercent,
			func(p float64) string { return units.FormatPercent(p / 100) },
		},
		"growth",
		"by how much the ingest rises each month",
	)
	flags.Var(intervalFlag(&f.outlook.Horizon), "horizon", "how far ahead to look")
	flags.Var(countFlag(&f.outlook.AddBrokers), "add-brokers", "what if this many brokers joined")
	addBrokerList(flags, &f.outlook.RemoveBrokers, "remove-broker", "what if the broker with this `ID` left; repeatable")
	addAssumeDefaults(flags, &a.policy.assumeDefaults)
	flags.StringArrayVar(&f.pairs, "config", nil, "what if every selected topic had this `KEY=VALUE`; repeatable")
	return command
}

func asksOfFuture(a *app) bool {
	return slices.ContainsFunc([]string{"growth", "horizon", "add-brokers", "remove-broker"}, a.running.Flags().Changed)
}

func (f *capacityPlanFlags) addLimit(flags *pflag.FlagSet, name, key, usage string, parse func(string) (int64, error)) {
	flags.Func(name, usage, func(text string) (err error) {
		limit := int64(capacity.Unlimited)
		if !slices.Contains([]string{"-1", "unlimited", "infinite"}, strings.ToLower(text)) {
			limit, err = parse(text)
		}
		f.limits[key] = strconv.FormatInt(limit, 10)
		return err
	})
}

// configs merges --config with the flags that stand for a config.
func (f *capacityPlanFlags) configs() (map[string]string, error) {
	pairs := slices.Clone(f.pairs)
	for _, key := range slices.Sorted(maps.Keys(f.limits)) {
		pairs = append(pairs, key+"="+f.limits[key])
	}
	configs, err := config.ParsePairs(pairs)
	if err != nil {
		return nil, failure.Invalid("%w", err)
	}
	return configs, capacity.CheckConfigs(configs)
}

// isFormula reports whether the command line is a whole calculation, which no variable or kdir.toml may change.
func (f *capacityPlanFlags) isFormula(a *app) bool {
	targets := []string{"log-dir", "server-properties", "override", "bootstrap-server", "context", "topic"}
	_, sized := f.whatIf.Configs[config.RetentionBytes]
	_, timed := f.whatIf.Configs[config.RetentionMs]
	switch ingest := f.whatIf.DailyIngest.Known; {
	case slices.ContainsFunc(targets, func(flag string) bool { return a.typed[flag] }),
		f.outlook.AddBrokers > 0 || len(f.outlook.RemoveBrokers) > 0,
		asksOfFuture(a) && !ingest:
		return false
	default:
		return sized || timed && ingest || f.whatIf.DiskBytes.Known
	}
}

func (f *capacityPlanFlags) hasFigures() bool {
	return len(f.whatIf.Configs) > 0 || f.whatIf.DailyIngest.Known || f.whatIf.DiskBytes.Known
}

func (f *capacityPlanFlags) calculate(a *app) (err error) {
	if a.typed["topic"] {
		return failure.Invalid("--topic needs a directory: pass --log-dir DIR or --server-properties FILE")
	}
	if !f.hasFigures() {
		return failure.Invalid(
			"there is nothing to plan from: pass --retention-bytes, or --daily-ingest with --retention or --disk, or name a node with --log-dir",
		)
	}
	if asksOfFuture(a) {
		if f.whatIf.DailyIngest, err = f.outlook.Ingest(f.whatIf.DailyIngest); err != nil {
			return err
		}
		a.ui.Note("In %s the ingest is %s a day.", units.FormatDuration(f.outlook.Horizon),
			units.FormatSize(f.whatIf.DailyIngest.Value))
	}
	calculation, err := capacity.Calculate(f.whatIf)
	if err != nil {
		return err
	}
	return a.ui.Render(calculation)
}

func amountFlag(target *capacity.Amount) pflag.Value {
	return parsedFlag[capacity.Amount]{target, "SIZE", func(text string) (capacity.Amount, error) {
		bytes, err := units.ParseSize(text)
		return view.Known(bytes), err
	}, func(amount capacity.Amount) string { return units.FormatSize(amount.Value) }}
}

// parseRetention wants a unit, since a bare 7 would as likely mean days as milliseconds.
func parseRetention(text string) (int64, error) {
	duration, err := units.ParseDuration(text)
	return duration.Milliseconds(), err
}

// parseOverhead takes 10% or 10, but not 0.1, which could be either.
func parseOverhead(text string) (float64, error) {
	if bare, err := strconv.ParseFloat(text, 64); err == nil && (bare == 0 || bare > 1) {
		text += "%"
	}
	return units.ParsePercent(text)
}
