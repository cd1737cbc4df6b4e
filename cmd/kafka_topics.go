package cmd

import (
	"github.com/spf13/cobra"

	"kdir/cmd/dropin"
)

func kafkaTopics(a *app) *cobra.Command {
	return a.dropIn(dropin.Topics(), spec{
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
	}, a.runJob(dropin.TopicsJob))
}
