package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/jobs/capacity"
)

func capacityPartitions(a *app) *cobra.Command {
	throughput := capacity.Throughput{ReplicationFactor: 1, Segments: 10}
	command := a.command(spec{
		use:   "partitions",
		short: "Work out how many partitions a throughput needs",
		long: `
Divide the target rate by what one partition takes from a producer, and by what
one consumer handles, and round the larger up. Rates are a second, and either
all plain numbers or all sizes. It needs no directory.

The cost is shown as open files and memory maps: a broker keeps every segment's
log file open, and maps its two indexes.`,
		examples: `
kdir capacity partitions --target-rate 40 --producer-rate 10 --consumer-rate 5
kdir capacity partitions --target-rate 1GB/s --consumer-rate 20MB/s --replication-factor 3`,
	}, func(context.Context, []string) error {
		count, err := capacity.PartitionsFor(throughput)
		if err != nil {
			return err
		}
		return a.ui.Render(count)
	})
	flags := command.Flags()
	addRate := func(name string, target *capacity.Rate, usage string) {
		flags.Var(parsedFlag[capacity.Rate]{target, "RATE", capacity.ParseRate, capacity.Rate.String}, name, usage)
	}
	addRate("target-rate", &throughput.Target, "what the topic must carry")
	addRate("producer-rate", &throughput.Producer, "what one partition takes from a producer")
	addRate("consumer-rate", &throughput.Consumer, "what one consumer handles")
	flags.Var(countFlag(&throughput.ReplicationFactor), "replication-factor", "replicas of each partition")
	flags.Var(countFlag(&throughput.Segments), "segments", "segments that a replica keeps")
	_ = command.MarkFlagRequired("target-rate") // fails only for a flag that does not exist
	command.MarkFlagsOneRequired("producer-rate", "consumer-rate")
	return command
}
