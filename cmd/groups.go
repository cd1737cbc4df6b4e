package cmd

import (
	"context"
	"slices"

	"github.com/spf13/pflag"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
)

func addGroupFlag(flags *pflag.FlagSet, selection *view.Selection) {
	flags.StringArrayVar((*[]string)(selection), "group", nil, "only the group `NAME`, in which * is a wildcard; repeatable")
}

// lookAtGroups reads the selected groups, and what the partitions hold that they read.
func (a *app) lookAtGroups(ctx context.Context, selection view.Selection, use func(*view.View, *view.GroupOffsets) error) error {
	return a.look(ctx, func(v *view.View) error {
		facts, err := groups.Read(ctx, v, selection)
		if err != nil {
			return err
		}
		a.warnOfGaps(slices.Concat(facts.Gaps, facts.CommitGaps))
		return use(v, facts)
	})
}
