package cleaner

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"kdir/pkg/core/change"
)

type runner struct {
	*Plan
	env    change.Env
	keeper *keeper
}

func (r *runner) tell(format string, args ...any) {
	if r.env.Note != nil {
		r.env.Note(format, args...)
	}
}

// Apply implements change.Plan. Whatever happens, it ends by putting the configs back.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	if p.applied = true; len(p.replicas((*Replica).isDue)) == 0 && !p.tidies {
		return p, p.Verdict()
	}
	lasting := context.WithoutCancel(ctx)
	k, err := claim(lasting, p.view.Client, p.options.Clock())
	if err != nil {
		return nil, err
	}
	err = (&runner{p, env, k}).run(ctx)
	releaseErr := k.release(lasting)
	p.Settings, p.Leftovers = k.changed, k.leftovers
	p.sumUp()
	if ctx.Err() != nil {
		return change.Outcome(p, errors.Join(ctx.Err(), releaseErr))
	}
	return p, errors.Join(err, releaseErr, p.Verdict())
}

func (r *runner) run(ctx context.Context) error {
	// A leftover that cannot be put back is no reason to stop. The end of the run tries again, and reports it.
	if err := r.keeper.restore(ctx); errors.Is(err, errReplaced) || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if err := r.roll(ctx); err != nil {
		return err
	}
	if err := r.set(ctx, (*topic).isDue, func(*topic) map[string]string { return forceSettings }); err != nil {
		return err
	}
	return r.await(ctx)
}

// set changes the configs of the wanted topics, and gives up on a topic for which the cluster refuses.
func (r *runner) set(ctx context.Context, wanted func(*topic) bool, valuesOf func(*topic) map[string]string) error {
	values := map[*topic]map[string]string{}
	for _, t := range r.topics {
		if wanted(t) {
			values[t] = valuesOf(t)
		}
	}
	if maps.DeleteFunc(values, func(_ *topic, own map[string]string) bool { return len(own) == 0 }); len(values) == 0 {
		return nil
	}
	refused, err := r.keeper.set(ctx, values)
	for t, refusal := range refused {
		if refusal != nil && ctx.Err() == nil {
			t.fail(refusal)
		}
	}
	return err
}

func (t *topic) compare(other *topic) int { return cmp.Compare(t.Name, other.Name) }
