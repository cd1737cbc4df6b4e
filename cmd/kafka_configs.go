package cmd

import (
	"github.com/spf13/cobra"

	"kdir/cmd/dropin"
)

func kafkaConfigs(a *app) *cobra.Command {
	return a.dropIn(dropin.Configs(), spec{
		long: `
Take the command line of kafka-configs.sh, also as "kdir configs" with an action
in place of a verb. Values may have units, such as retention.bytes=10GB; what
each means is printed on standard error. Minutes are written min, not m.`,
		examples: `
kdir kafka-configs --log-dir /var/lib/kafka --alter --entity-type topics --entity-name orders --add-config retention.bytes=10737418240
kdir configs --log-dir /var/lib/kafka --describe --entity-type brokers --entity-default`,
		writes:  true,
		removes: removesDamage,
	}, a.runJob(dropin.ConfigsJob))
}
