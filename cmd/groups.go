package cmd

import (
	"context"

	"github.com/spf13/pflag"

	"kdir/pkg/groups"
	"kdir/pkg/live"
)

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
