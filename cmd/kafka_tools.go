package cmd

import (
	"github.com/spf13/cobra"

	"kdir/cmd/dropin"
)

func kafkaConsumerGroups(a *app) *cobra.Command {
	return dropIn(a, dropin.ConsumerGroups(), spec{
		long: `
Take the command line of kafka-consumer-groups.sh. Like that tool, it exits 0
after it has printed that a group does not exist or is active.`,
		examples: `
kdir kafka-consumer-groups --log-dir /var/lib/kafka --describe --group billing
kdir kafka-consumer-groups --log-dir /var/lib/kafka --reset-offsets --group billing --all-topics --to-earliest --execute`,
		writes: true,
	}, func(line dropin.Line) (dropin.Job, error) { return dropin.ConsumerGroupsJob(line, a.ui.Warn) })
}

func kafkaGetOffsets(a *app) *cobra.Command {
	return dropIn(a, dropin.GetOffsets(), spec{
		long:     "Take the command line of kafka-get-offsets.sh. It never writes.",
		examples: "kdir kafka-get-offsets --log-dir /var/lib/kafka --topic orders --time earliest",
	}, dropin.GetOffsetsJob)
}

func kafkaDeleteRecords(a *app) *cobra.Command {
	return dropIn(a, dropin.DeleteRecordsTool(), spec{
		long: `
Take the command line of kafka-delete-records.sh. Unlike that tool, it exits 1
if a partition fails.`,
		examples: "kdir kafka-delete-records --server-properties /etc/kafka/server.properties --offset-json-file offsets.json",
		writes:   true,
		removes:  removesRecords,
		policy:   policyFromFile,
	}, dropin.DeleteRecordsJob)
}

func kafkaTopics(a *app) *cobra.Command {
	return dropIn(a, dropin.Topics(), spec{
		long: `
Take the command line of kafka-topics.sh. As there, --topic is a regular
expression that can match Kafka's own topics, and a failure is also printed on
standard output. Configs may have units, such as retention.ms=7d; what each
means is printed on standard error. Minutes are written min, not m.`,
		examples: `
kdir kafka-topics --log-dir /var/lib/kafka --create --topic my-topic --config retention.ms=86400000
kdir topics --log-dir /var/lib/kafka --describe --under-replicated-partitions`,
		writes:  true,
		removes: removesRecords,
	}, dropin.TopicsJob)
}

func kafkaConfigs(a *app) *cobra.Command {
	return dropIn(a, dropin.Configs(), spec{
		long: `
Take the command line of kafka-configs.sh, also as "kdir configs" with an action
in place of a verb. Values may have units, such as retention.bytes=10GB; what
each means is printed on standard error. Minutes are written min, not m.`,
		examples: `
kdir kafka-configs --log-dir /var/lib/kafka --alter --entity-type topics --entity-name orders --add-config retention.bytes=10737418240
kdir configs --log-dir /var/lib/kafka --describe --entity-type brokers --entity-default`,
		writes:  true,
		removes: mayLoseRecords,
	}, dropin.ConfigsJob)
}

func kafkaLogDirs(a *app) *cobra.Command {
	return dropIn(a, dropin.LogDirs(), spec{
		long: "Take the command line of kafka-log-dirs.sh. It never writes.",
		examples: `
kdir kafka-log-dirs --log-dir /var/lib/kafka --describe --topic-list orders
kdir log-dirs --log-dir /var/lib/kafka --describe`,
	}, dropin.LogDirsJob)
}
