package cmd

import (
	"github.com/spf13/cobra"

	"kdir/cmd/dropin"
)

func kafkaConsumerGroups(a *app) *cobra.Command {
	return dropIn(a, dropin.ConsumerGroups(), spec{
		long: `
Take the command line of kafka-consumer-groups.sh. Like that tool, it exits 0
after it has printed that a group or a topic does not exist, or that a group is
active. Unlike it, it exits 1 on any other failure, and --dry-run holds for
every action.`,
		examples: `
kdir kafka-consumer-groups --log-dir /var/lib/kafka --describe --group billing
kdir kafka-consumer-groups --log-dir /var/lib/kafka --reset-offsets --group billing --all-topics --to-earliest --execute`,
		writes: true,
	}, func(line dropin.Line) (dropin.Job, error) { return dropin.ConsumerGroupsJob(line, a.ui) })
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
	}, func(line dropin.Line) (dropin.Job, error) { return dropin.TopicsJob(line, a.ui) })
}

func kafkaConfigs(a *app) *cobra.Command {
	return dropIn(a, dropin.Configs(), spec{
		long: `
Take the command line of kafka-configs.sh, also as "kdir configs" with an action
in place of a verb. Values may have units, such as retention.bytes=10GB; what
each means is printed on standard error. Minutes are written min, not m.

Through --bootstrap-controller it describes the controllers' configs and log
levels, and alters those of any entity but users, clients and IPs. A controller
cannot tell which records a change removes, so there keep-unread and backup-dir
refuse every change of retention or cleanup.`,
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

func kafkaBrokerAPIVersions(a *app) *cobra.Command {
	return dropIn(a, dropin.BrokerAPIVersions(), spec{
		long: `
Take the command line of kafka-broker-api-versions.sh, as in a health check.
Like that tool, it fails at once if no server is up, and exits 0 after it has
printed ERROR for a broker that the cluster lists and that does not answer.`,
		examples:     "kdir kafka-broker-api-versions --bootstrap-server localhost:9092",
		needsCluster: true,
	}, dropin.BrokerAPIVersionsJob)
}
