package cmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"kdir/cmd/dropin"
	"kdir/pkg/core/view"
)

func kafkaLogDirs(a *app) *cobra.Command {
	return a.dropIn(dropin.LogDirs(), spec{
		long: "Take the command line of kafka-log-dirs.sh. It never writes.",
		examples: `
kdir kafka-log-dirs --log-dir /var/lib/kafka --describe --topic-list orders
kdir log-dirs --log-dir /var/lib/kafka --describe`,
	}, func(ctx context.Context, line dropin.Line) error {
		query, err := dropin.ParseLogDirs(line)
		if err != nil {
			return err
		}
		return a.look(ctx, func(v *view.View) error {
			snapshot, err := v.DirSizes(ctx, query.WantsBroker, query.WantsTopic)
			if err != nil {
				return err
			}
			description, err := query.Describe(snapshot)
			if err != nil {
				return err
			}
			return errors.Join(a.ui.Render(description), snapshot.Err())
		})
	})
}
