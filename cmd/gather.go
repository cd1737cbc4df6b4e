package cmd

import (
	"context"

	"kdir/pkg/facts"
	"kdir/pkg/live"
	"kdir/pkg/policy"
)

// gather returns the facts behind log-dirs describe, capacity plan, assert and
// metrics. With options they include the topics and their configs.
func (a *app) gather(ctx context.Context, request facts.Request, options *policy.Options) (snapshot *facts.Snapshot, err error) {
	request.Filter, request.Now = a.filter, a.now()
	if a.isLive() {
		err = a.online(ctx, func(client *live.Client) error {
			snapshot, err = facts.Ask(ctx, client, request, options != nil)
			return err
		})
		return snapshot, err
	}
	node, err := a.open()
	if err != nil {
		return nil, err
	}
	if options != nil {
		// The resolver gets no filter, so kdir.toml only fills gaps and never hides a real value.
		options.Settings = a.settings
		if request.Resolver, err = policy.New(node, *options); err != nil {
			return nil, err
		}
	}
	return facts.Gather(ctx, node, request)
}
