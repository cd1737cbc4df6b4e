package cmd

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/groups"
	"kdir/pkg/live"
	"kdir/store"
)

func groupsList(a *app) *cobra.Command {
	var selection groups.Selection
	command := a.command(spec{
		use:   "list",
		short: "List consumer groups with their total lag",
		live:  liveInstead,
		long: `
List the groups in __consumer_offsets: classic, consumer, share and streams.
MEMBERS is what the coordinator last wrote down, so on a stopped broker it
counts those that were connected then.

On a cluster each node holds some of the groups. Repeat --log-dir with the dirs
of several nodes to join them.`,
		examples: `
kdir groups list --log-dir /var/lib/kafka
kdir groups list --log-dir /var/lib/kafka --group 'bill*' -o json`,
	}, func(ctx context.Context, _ []string) error {
		_, facts, err := a.gatherGroups(ctx, selection)
		if err != nil {
			return err
		}
		return a.report(groups.List(facts), facts.Err())
	})
	addGroupFlag(command.Flags(), &selection)
	return command
}

func addGroupFlag(flags *pflag.FlagSet, selection *groups.Selection) {
	flags.StringArrayVar((*[]string)(selection), "group", nil, "only the group `NAME`, in which * is a wildcard; repeatable")
}

// gatherGroups reads the selected groups, and the logs that they have committed on.
// A running cluster has no Source.
func (a *app) gatherGroups(ctx context.Context, selection groups.Selection) (*groups.Source, *groups.Facts, error) {
	if a.isLive() {
		facts, err := a.askGroups(ctx, selection)
		return nil, facts, err
	}
	cluster, err := a.openCluster()
	if err != nil {
		return nil, nil, err
	}
	source := groups.Find(cluster, selection)
	facts, err := a.readGroups(ctx, source)
	if err != nil {
		return nil, nil, err
	}
	if err := facts.Select(selection); err != nil {
		return nil, nil, err
	}
	source.Locate(facts, facts.Committed())
	if missing := facts.Elsewhere(); missing != "" {
		a.ui.Warn("%s", missing)
	}
	return source, facts, nil
}

func (a *app) askGroups(ctx context.Context, selection groups.Selection) (facts *groups.Facts, err error) {
	err = a.online(ctx, func(client *live.Client) error {
		var cluster *groups.Live
		if cluster, facts, err = groups.Ask(ctx, client, selection); err != nil {
			return err
		}
		if err := facts.Select(selection); err != nil {
			return err
		}
		cluster.Locate(ctx, facts, facts.Committed())
		return nil
	})
	return facts, err
}

func (a *app) readGroups(ctx context.Context, source *groups.Source) (*groups.Facts, error) {
	progress := a.ui.Progress("Reading commits", source.Size())
	defer progress.Done()
	return source.Read(ctx, progress)
}

// openCluster is open for a command that joins the dirs of several nodes.
func (a *app) openCluster() (store.Cluster, error) {
	options, err := a.storeOptions()
	if err != nil {
		return nil, err
	}
	return store.OpenCluster(options)
}
