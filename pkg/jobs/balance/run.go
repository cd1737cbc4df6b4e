package balance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/pkg/core/placement"
	"kdir/pkg/core/view"
	"kdir/store"
)

// inFlight is what a run leaves when it stops early.
const inFlight = "the moves in flight go on under their throttle. The same command resumes, and with --cancel it undoes them"

var errReplaced = errors.New("another kdir has taken over this cluster's moves, or has cancelled them")

type runner struct {
	*Plan
	env      change.Env
	progress *ui.Progress
	journal  journal.Journal[note]
	own      note // that says this process is at work
	rated    map[rateNote]bool
	done     []*step
	skipped  change.Skips
	// stuck are the topics whose entries in the lists of throttled replicas the cluster refuses to remove.
	stuck map[string]error
}

func (r *runner) tell(format string, args ...any) {
	if r.env.Note != nil {
		r.env.Note(format, args...)
	}
}

// Apply implements change.Plan. It has Kafka make the moves, and waits for them.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	if len(p.waves) == 0 && !p.tidies {
		return p.Report, p.Verdict()
	}
	r := &runner{
		Plan:     p,
		env:      env,
		progress: env.Progress.Start("Moving", p.Bytes),
		rated:    map[rateNote]bool{},
		skipped:  slices.Clone(p.Skipped),
	}
	defer r.progress.Done()
	if err := r.claim(ctx); err != nil {
		return nil, err
	}
	err := r.run(ctx)
	outcome := p.outcome(r.done, r.skipped)
	switch {
	case errors.Is(err, errReplaced) || ctx.Err() != nil:
		return outcome, cmp.Or(ctx.Err(), err)
	case err != nil && len(stepsIn(r.journal)) > 0:
		return outcome, fmt.Errorf("%w; %s", err, inFlight)
	}
	down, finishErr := r.finish(ctx)
	for _, id := range down {
		outcome.note("Broker %d is down, so it keeps kdir's throttle. If it comes back, remove that with --cancel.", id)
	}
	if after, scanErr := scan(ctx, p.view); scanErr == nil { // the bars are no reason to fail
		outcome.measure(after.Placement(), p.concerns)
	}
	outcome.Even = p.Even && err == nil && len(outcome.Skipped) == 0
	outcome.whole = err == nil && len(outcome.Skipped) == 0
	return outcome, errors.Join(err, finishErr, r.stuckErr(), outcome.Verdict())
}

// claim stops any other kdir that is at work, and reads what it has left.
func (r *runner) claim(ctx context.Context) (err error) {
	r.own = note{Run: rand.Text()}
	if r.journal, err = journal.Claim(ctx, r.client, r.own); errors.Is(err, journal.ErrReplaced) {
		return errReplaced
	}
	return err
}

// settle waits until a broker has the journal as it is now, and so every change before it.
func (r *runner) settle(ctx context.Context, broker int32) error {
	replaced := false
	err := journal.Persist(ctx, r.client, func() error {
		shown, err := journal.Read[note](ctx, r.client, broker)
		if errors.Is(err, live.ErrBrokerLeft) && broker != live.AnyBroker {
			return nil // it reads the journal afresh when it returns
		}
		replaced = err == nil && r.journal.Has(r.own) && broker == live.AnyBroker && !shown.Has(r.own)
		if err == nil && !replaced && !maps.EqualFunc(shown, r.journal, func(_, _ note) bool { return true }) {
			return errors.New("the brokers do not show the latest changes")
		}
		return err
	})
	if replaced {
		return errReplaced
	}
	return err
}

func (r *runner) run(ctx context.Context) error {
	if err := r.resume(ctx); err != nil {
		return err
	}
	for i, wave := range r.waves {
		wave, err := r.check(ctx, wave)
		if err != nil {
			return err
		}
		r.tell("Wave %d of %d: %s, %s.", i+1, len(r.waves), ui.Count(len(wave), "partition"), units.FormatSize(bytesOf(wave)))
		if wave, err = r.start(ctx, wave); err != nil {
			return err
		}
		if err := r.complete(ctx, wave); err != nil {
			return err
		}
	}
	return nil
}

func bytesOf(steps []*step) (bytes int64) {
	for _, st := range steps {
		bytes += st.Bytes * int64(len(st.receivers()))
	}
	return bytes
}

// resume finishes what is in the journal, which may have changed since the plan read it.
func (r *runner) resume(ctx context.Context) error {
	if r.options.Throttle.Rate == 0 {
		if _, err := r.restoreRates(ctx); err != nil && !isRefusal(err) { // finish reports a refusal
			return err
		}
	}
	if len(stepsIn(r.journal)) == 0 {
		return nil
	}
	s, err := r.lookAt(ctx, stepsIn(r.journal))
	if err != nil {
		return err
	}
	if err := undo(ctx, r.client, s, r.undone); err != nil {
		return err
	}
	if err := r.checkUndone(ctx); err != nil {
		return err
	}
	var flying []*step
	for _, st := range stepsIn(r.journal) {
		isThis := func(other *step) bool { return journal.Text(note{Step: other}) == journal.Text(note{Step: st}) }
		if at := slices.IndexFunc(r.resumed, isThis); at >= 0 {
			flying = append(flying, r.resumed[at])
		} else if st.inFlight(s) && !slices.ContainsFunc(r.undone, isThis) {
			st.moves = st.movesIn(s)
			flying = append(flying, st)
		}
	}
	if len(flying) > 0 {
		r.tell("Resuming the moves of %s from an earlier run.", ui.Count(len(flying), "partition"))
	}
	if err := r.setRates(ctx, flying); err != nil {
		return err
	}
	return r.complete(ctx, flying)
}

// checkUndone skips each move that finished before it could be cancelled, since its replica is on a broker to be drained.
func (r *runner) checkUndone(ctx context.Context) error {
	if len(r.undone) == 0 {
		return nil
	}
	s, err := r.lookAt(ctx, r.undone)
	if err != nil {
		return err
	}
	for _, st := range r.undone {
		if st.To != nil && len(without(st.receivers(), s.Partitions[st.TopicPartition].Replicas)) == 0 {
			r.Cancelled--
			r.skipped.Add(
				st.TopicPartition,
				errors.New(
					"its move to a broker that is now drained finished before it could be cancelled; run the command again",
				),
			)
		}
	}
	return nil
}

// check leaves out the steps that the cluster has outgrown since the plan.
func (r *runner) check(ctx context.Context, wave []*step) ([]*step, error) {
	s, err := r.watch(ctx, wave)
	if err != nil {
		return nil, err
	}
	if err := checkAlone(s, nil, r.concerns); err != nil {
		return nil, err
	}
	promised := map[placement.Place]int64{}
	return slices.DeleteFunc(slices.Clone(wave), func(st *step) bool {
		err := r.checkStep(s, st, promised)
		if err != nil {
			r.skipped.Add(st.TopicPartition, err)
		}
		return err != nil
	}), nil
}

func (r *runner) checkStep(s *view.Layout, st *step, promised map[placement.Place]int64) error {
	p, exists := s.Partitions[st.TopicPartition]
	switch {
	case !exists:
		return errDeleted
	case st.To != nil && !slices.Equal(p.Replicas, st.From), st.To == nil && len(without(st.receivers(), p.Replicas)) > 0:
		return errChanged
	case len(st.To) < len(st.From) && len(without(st.To, p.ISR)) > len(st.receivers()):
		return errors.New("a replica that is to stay is not in sync; run the command again when it is")
	}
	for _, id := range st.receivers() {
		source := p.Leader
		if st.To == nil {
			source = id
		}
		bytes := max(st.Bytes, s.Current[view.ReplicaOn{TopicPartition: st.TopicPartition, Broker: source}].Bytes)
		at := slices.IndexFunc(s.Dirs,
			func(d live.LogDir) bool { return d.Broker == id && d.Path == cmp.Or(st.Dirs[id], d.Path) })
		if at < 0 || s.Dirs[at].Err != nil {
			return fmt.Errorf("its log dir on broker %d has gone offline", id)
		}
		d, place := s.Dirs[at], placement.Place{Broker: id, Dir: s.Dirs[at].Path}
		if d.TotalBytes >= 0 && promised[place]+bytes > d.FreeBytes-r.options.KeepFree.Of(d.TotalBytes) {
			return fmt.Errorf("%s on broker %d no longer has room for it; run the command again for a new plan", d.Path, id)
		}
		promised[place] += bytes
	}
	return nil
}

// start notes the steps, throttles them and hands them to Kafka. It returns those that Kafka took.
func (r *runner) start(ctx context.Context, wave []*step) ([]*step, error) {
	if err := r.setRates(ctx, wave); err != nil {
		return nil, err
	}
	lists, err := r.readLists(ctx, wave)
	if err != nil {
		return nil, err
	}
	if r.options.Throttle.Rate > 0 {
		chooseEntries(wave, lists)
	}
	notes := make([]note, len(wave))
	for i, st := range wave {
		notes[i].Step = st
	}
	if err := r.journal.Change(ctx, r.client, notes, nil); err != nil {
		return nil, err
	}
	unthrottled, err := r.addToLists(ctx, wave, lists)
	if err != nil {
		return nil, err
	}
	var started []*step
	targets := map[store.TopicPartition][]int32{}
	for _, st := range wave {
		if err := unthrottled[st.Topic]; err != nil && len(st.Throttled) > 0 {
			r.skipped.Add(st.TopicPartition, fmt.Errorf("the cluster refuses to throttle it: %w; %s", err, orUnthrottled))
			continue
		}
		if err := r.placeInDirs(ctx, st); errors.As(err, new(*live.Refusal)) {
			r.skipped.Add(st.TopicPartition, err)
			continue
		} else if err != nil {
			return nil, err
		}
		started = append(started, st)
		if st.To != nil {
			targets[st.TopicPartition] = st.To
		}
	}
	refused, err := r.client.Reassign(ctx, targets)
	return slices.DeleteFunc(started, func(st *step) bool {
		if refused[st.TopicPartition] != nil {
			r.skipped.Add(st.TopicPartition, refused[st.TopicPartition])
		}
		return refused[st.TopicPartition] != nil
	}), err
}

// placeInDirs comes before a reassignment, so that the new replica is created in its dir and copied only once.
func (r *runner) placeInDirs(ctx context.Context, st *step) error {
	for broker, dir := range st.Dirs {
		if err := r.client.MoveToDir(ctx, broker, st.TopicPartition, dir); err != nil {
			return fmt.Errorf("%s on broker %d: %w", dir, broker, err)
		}
	}
	return nil
}

// complete waits for steps, lets their preferred leaders lead, and lifts their throttles.
func (r *runner) complete(ctx context.Context, wave []*step) error {
	if err := r.await(ctx, wave); err != nil {
		return err
	}
	var reassigned []store.TopicPartition
	for _, st := range stepsIn(r.journal) {
		if st.To != nil {
			reassigned = append(reassigned, st.TopicPartition)
		}
	}
	// A partition that is refused keeps a leader that works.
	if _, err := r.client.ElectPreferred(ctx, reassigned); err != nil {
		return err
	}
	return r.releaseSteps(ctx)
}

// finish leaves nothing of the run in the cluster, but for the rates of the brokers that it returns, which are down.
func (r *runner) finish(ctx context.Context) (down []int32, err error) {
	if down, err = r.restoreRates(ctx); err != nil {
		err = fmt.Errorf("%w; --cancel removes what is left", err)
	}
	if err = errors.Join(err, r.journal.Change(ctx, r.client, nil, r.journal.Texts(note.IsRun))); err != nil {
		return down, err
	}
	// The next command may ask any broker. One that lags is no failure of this run.
	up, _ := r.client.Serving(ctx)
	store.Each(up, func(id int32) error { return r.settle(ctx, id) })
	return down, nil
}
