package cmd

import (
	"github.com/spf13/cobra"

	"kdir/cmd/dropin"
)

func kafkaConsumerGroups(a *app) *cobra.Command {
	return a.dropIn(dropin.ConsumerGroups(), spec{
		long: `
Take the command line of kafka-consumer-groups.sh. Like that tool, it exits 0
after it has printed that a group does not exist or is active.`,
		examples: `
kdir kafka-consumer-groups --log-dir /var/lib/kafka --describe --group billing
kdir kafka-consumer-groups --log-dir /var/lib/kafka --reset-offsets --group billing --all-topics --to-earliest --execute`,
		writes: true,
	}, a.runJob(func(line dropin.Line) (dropin.Job, error) { return dropin.ConsumerGroupsJob(line, a.ui.Warn) }))
}

func kafkaGetOffsets(a *app) *cobra.Command {
	return a.dropIn(dropin.GetOffsets(), spec{
		long:     "Take the command line of kafka-get-offsets.sh. It never writes.",
		examples: "kdir kafka-get-offsets --log-dir /var/lib/kafka --topic orders --time earliest",
	}, a.runJob(dropin.GetOffsetsJob))
}

func kafkaDeleteRecords(a *app) *cobra.Command {
	return a.dropIn(dropin.DeleteRecordsTool(), spec{
		long: `
Take the command line of kafka-delete-records.sh. Unlike that tool, it exits 1
if a partition fails.`,
		examples: "kdir kafka-delete-records --server-properties /etc/kafka/server.properties --offset-json-file offsets.json",
		writes:   true,
		removes:  removesRecords,
		policy:   policyFromFile,
	}, a.runJob(dropin.DeleteRecordsJob))
}
