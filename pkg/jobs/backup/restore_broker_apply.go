package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// errNotTaken means that the broker serves something other than the files that were placed.
var errNotTaken = errors.New("did not take the restored files")

// brokerRun applies a Restore beside a running broker.
type brokerRun struct {
	*Restore
	client  *live.Client
	staging *store.Staging
}

func (r *Restore) applyBesideBroker(ctx context.Context, env change.Env) (err error) {
	run := &brokerRun{Restore: r, client: r.view.Client}
	if run.staging, err = r.broker.node.BeginStaging(); err == nil {
		defer func() { err = errors.Join(err, run.staging.Close()) }()
		err = run.withdrawAbandoned()
	}
	if err == nil {
		err = r.stage(ctx, env, run.staging)
	}
	if err != nil {
		r.forget("")
		return err
	}
	var problems failure.List
	var serving []*arrival
	for _, a := range r.broker.arrivals {
		if err := run.bringIn(ctx, env, a); err != nil {
			problems.Add(err)
			r.Commits = slices.DeleteFunc(r.Commits, func(c Commit) bool { return c.Topic == a.Topic.Name })
			continue
		}
		serving, r.Checked = append(serving, a), append(r.Checked, a.Topic.Name)
	}
	// Before the replicas, which can take long, since consumers may come back at any time.
	uncommitted := map[string]bool{}
	for _, t := range r.source.topics {
		err := r.commitThroughCluster(ctx, t.as)
		uncommitted[t.as] = err != nil
		problems.Add(err)
	}
	for _, a := range serving {
		err := run.complete(ctx, env, a)
		if err != nil {
			err = fmt.Errorf("%s has its records, but not yet all of its replicas and configs; run this again: %w",
				a.Topic.Name, err)
		} else if !uncommitted[a.Topic.Name] {
			err = run.staging.RemoveJournal(a.Topic.Name)
		}
		problems.Add(err)
	}
	return problems.Err()
}

func (r *brokerRun) withdrawAbandoned() error {
	for _, a := range r.broker.arrivals {
		for _, dir := range a.abandoned {
			if err := r.staging.Withdraw(dir.Dir, dir.TopicPartition); err != nil {
				return err
			}
		}
	}
	return nil
}

// bringIn ends with a topic whose one replica serves the records, or with none. If the
// cluster does not answer, it leaves the journal for the next run.
func (r *brokerRun) bringIn(ctx context.Context, env change.Env, a *arrival) error {
	if a.Checked {
		return nil
	}
	name := a.Topic.Name
	if !a.Topic.resumed {
		err := ctx.Err()
		if err == nil {
			// Ctrl-C waits for these few requests, so that it leaves no directory without its topic.
			err = r.create(context.WithoutCancel(ctx), a)
		}
		if err != nil {
			r.forget(name)
			return fmt.Errorf("%s was not restored: %w", name, err)
		}
	}
	topic, err := r.awaitLeaders(ctx, name, a.Topic.Partitions)
	if err == nil && !a.ID.IsZero() && a.ID != topic.ID {
		err = errors.New("it was deleted and created again meanwhile")
	}
	if err == nil {
		a.ID = topic.ID
		err = a.save(r.staging)
	}
	if err == nil {
		err = r.check(ctx, env, a, topic)
	}
	if errors.Is(err, errNotTaken) {
		return r.takeBack(ctx, a, topic, err)
	}
	if err == nil {
		a.Checked = true
		err = a.save(r.staging)
	}
	if err != nil {
		return fmt.Errorf("%s is created, but its records are not checked yet; run this again: %w", name, err)
	}
	return nil
}

// create gives the staged logs their names, and then creates the topic.
func (r *brokerRun) create(ctx context.Context, a *arrival) error {
	var staged []*store.Staged
	for _, p := range r.Partitions {
		if s := p.staged; p.Topic == a.Topic.Name {
			staged = append(staged, s)
			a.Partitions = append(a.Partitions,
				placedPartition{p.Partition, r.broker.paths[p.dir], s.Start, s.End, s.Markers, p.Bytes, s.Digest})
		}
	}
	err := a.save(r.staging)
	if err == nil && r.broker.severalDirs {
		err = failure.Join(store.Each(staged, func(s *store.Staged) error { return r.chooseDir(ctx, s) })...)
	}
	for _, s := range staged {
		if err == nil {
			err = s.Place(kraft.UUID{})
		}
	}
	if err == nil {
		if _, err = r.client.CreateTopic(ctx, r.firstShape(a.journal), false); err == nil {
			return nil
		}
		if _, refused := errors.AsType[*live.Refusal](err); !refused || errors.Is(err, kerr.RequestTimedOut) {
			return fmt.Errorf("the cluster may still create it; run this again: %w", err)
		}
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		err = fmt.Errorf(
			"a client has created the topic meanwhile, and it may show restored records; stop its clients, delete it, and run this again: %w",
			err,
		)
		topic, waitErr := r.awaitLeaders(ctx, a.Topic.Name, 1)
		if waitErr != nil {
			return errors.Join(err, waitErr)
		}
		return errors.Join(err, r.withdrawUnloaded(ctx, a, topic))
	}
	return errors.Join(err, r.withdrawUnloaded(ctx, a, live.Topic{}))
}

// chooseDir tells the broker where a partition is. The broker answers that it has no such partition, but remembers the dir.
func (r *brokerRun) chooseDir(ctx context.Context, s *store.Staged) error {
	if err := r.client.MoveToDir(ctx, r.broker.id, s.TopicPartition,
		r.broker.paths[s.Dir]); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	return nil
}

// withdrawUnloaded removes the placed directories that the broker has not loaded, and then the journal.
// With a partition in two dirs the broker would not start again. The topic is zero if none exists.
func (r *brokerRun) withdrawUnloaded(ctx context.Context, a *arrival, topic live.Topic) error {
	var loaded map[int32]string
	err := r.await(ctx, func() (err error) {
		loaded, err = r.loaded(ctx, a.Topic)
		for _, p := range topic.Partitions {
			if p.Index < a.Topic.Partitions && slices.Contains(p.Replicas, r.broker.id) && loaded[p.Index] == "" {
				return cmp.Or(err, fmt.Errorf("broker %d has not opened %s-%d", r.broker.id, topic.Name, p.Index))
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	for dir, path := range r.broker.paths {
		for _, p := range a.Partitions {
			if p.Dir == path && loaded[p.Number] != path {
				err = errors.Join(err, r.staging.Withdraw(dir, store.TopicPartition{Topic: a.Topic.Name, Partition: p.Number}))
			}
		}
	}
	if err != nil {
		return err
	}
	return r.staging.RemoveJournal(a.Topic.Name)
}

// check reads every restored batch from the broker, as a consumer would.
func (r *brokerRun) check(ctx context.Context, env change.Env, a *arrival, topic live.Topic) error {
	var bytes int64
	for _, p := range a.Partitions {
		bytes += p.Bytes
	}
	progress := env.Progress.Start("Checking "+topic.Name, bytes)
	defer progress.Done()
	err := failure.Join(store.Each(a.Partitions, func(p placedPartition) error {
		if err := r.checkPartition(ctx, topic, p, progress.Add); err != nil {
			return fmt.Errorf("%s-%d: %w", topic.Name, p.Number, err)
		}
		return nil
	})...)
	if err != nil {
		return err
	}
	stable := r.client.Offsets(ctx, []live.Topic{topic}, live.LastStable)
	for _, p := range a.Partitions {
		if listed := stable[store.TopicPartition{Topic: topic.Name, Partition: p.Number}]; listed.Err == nil &&
			listed.Offset < p.End {
			return r.notTaken("in %s-%d it has a transaction open at offset %d", topic.Name, p.Number, listed.Offset)
		}
	}
	return stable.Err()
}

func (r *brokerRun) notTaken(format string, args ...any) error {
	return fmt.Errorf("broker %d %w: %s", r.broker.id, errNotTaken, fmt.Sprintf(format, args...))
}

func (r *brokerRun) checkPartition(ctx context.Context, topic live.Topic, p placedPartition, progress func(int64)) error {
	var log *live.ReplicaLog
	err := r.await(ctx, func() (err error) {
		if log, err = r.client.OpenReplica(ctx, r.broker.id, topic, p.Number); err == nil && log.Watermark < min(log.End, p.End) {
			err = fmt.Errorf("its high watermark stays at %d", log.Watermark)
		}
		return err
	})
	if err != nil {
		return err
	}
	if log.Start != p.Start || log.End < p.End {
		return r.notTaken("its offsets are %s, instead of %s", offsetRange(log.Start, log.End), offsetRange(p.Start, p.End))
	}
	var digest store.BatchDigest
	for batch, err := range log.Batches(ctx, p.Start, p.End) {
		if _, corrupt := errors.AsType[*record.CorruptError](err); corrupt {
			return r.notTaken("%v", err)
		} else if err != nil {
			return err
		}
		digest = digest.Add(batch)
		progress(batch.Size)
	}
	if digest != p.Digest {
		return r.notTaken("it serves other batches than were written")
	}
	return nil
}

// takeBack deletes a topic that lacks its records, unless clients have written to it.
func (r *brokerRun) takeBack(ctx context.Context, a *arrival, topic live.Topic, cause error) error {
	ends, restored := r.client.LogEnds(ctx, []live.Topic{topic}), map[int32]record.Offset{}
	if err := ends.Err(); err != nil {
		return errors.Join(cause, fmt.Errorf("%s is incomplete; run this again to delete it: %w", topic.Name, err))
	}
	for _, p := range a.Partitions {
		restored[p.Number] = p.End
	}
	for tp, end := range ends {
		if end.Offset != 0 && end.Offset != restored[tp.Partition] {
			return errors.Join(
				cause,
				r.withdrawUnloaded(ctx, a, topic),
				fmt.Errorf(
					"%s is incomplete, and was not deleted since a client may have written to %s; delete it, or restore under another name with --as",
					topic.Name,
					tp,
				),
			)
		}
	}
	var id *kraft.UUID
	if !topic.ID.IsZero() {
		id = &topic.ID
	}
	// The directories first, while the broker still tells which of them it has loaded.
	err := r.withdrawUnloaded(ctx, a, topic)
	if deleteErr := r.guard.DeleteTopic(ctx, topic.Name, id); deleteErr != nil {
		return errors.Join(cause, err, fmt.Errorf("%s is incomplete, and must be deleted: %w", topic.Name, deleteErr))
	}
	r.forget(topic.Name)
	// The broker removes its own. Any that are still there only seemed to be in its dirs.
	closed := r.await(ctx, func() error {
		loaded, err := r.loaded(ctx, a.Topic)
		if len(loaded) > 0 {
			return fmt.Errorf("broker %d has not closed the logs of %s", r.broker.id, topic.Name)
		}
		return err
	})
	if err = errors.Join(err, closed); err == nil {
		err = r.withdrawUnloaded(ctx, a, live.Topic{})
	}
	return errors.Join(
		cause,
		err,
		fmt.Errorf(
			"%s was not restored, and is deleted again; check that the directories given are those that broker %d runs on, and that it has not restarted",
			topic.Name,
			r.broker.id,
		),
	)
}

// complete gives a topic that serves its records its replicas, and then its own configs.
func (r *brokerRun) complete(ctx context.Context, env change.Env, a *arrival) error {
	if err := r.replicate(ctx, env, a); err != nil {
		return err
	}
	name, changes := a.Topic.Name, a.lastConfigs()
	if err := r.client.AlterTopicConfigs(ctx, name, changes, false); err != nil {
		return err
	}
	// The next line of a script may come before the broker has learned of them.
	return r.await(ctx, func() error {
		told, err := r.client.TopicLayers(ctx, live.AnyBroker, []string{name})
		for key := range interimConfigs {
			if value, set := told[name].Topic[key]; set != (changes[key] != nil) ||
				set && config.Canonical(key, value) != config.Canonical(key, *changes[key]) {
				return cmp.Or(err, fmt.Errorf("the cluster does not show its %s yet", key))
			}
		}
		return err
	})
}

// replicate waits for as long as the copying takes, but not for a broker that is down.
func (r *brokerRun) replicate(ctx context.Context, env change.Env, a *arrival) error {
	name, sizes, total := a.Topic.Name, map[int32]int64{}, int64(0)
	for _, p := range a.Partitions {
		sizes[p.Number], total = p.Bytes, total+p.Bytes
	}
	progress := env.Progress.Start("Replicating "+name, total)
	defer progress.Done()
	for pause, asked := 5*time.Millisecond, false; ; pause = min(pause+pause/4, time.Second) {
		var topic live.Topic
		if err := r.await(ctx, func() (err error) { topic, err = r.whileServed(ctx, a); return err }); err != nil {
			return err
		}
		pending, wrongLeader := map[store.TopicPartition][]int32{}, []store.TopicPartition{}
		for _, p := range topic.Partitions[:len(a.Replicas)] {
			switch tp, wanted := (store.TopicPartition{Topic: name, Partition: p.Index}), a.Replicas[p.Index]; {
			case !slices.Equal(p.Replicas, wanted) || len(p.ISR) < len(wanted):
				pending[tp] = wanted
				continue
			case p.Leader != wanted[0]:
				wrongLeader = append(wrongLeader, tp)
			}
			progress.Add(sizes[p.Index])
			delete(sizes, p.Index)
		}
		if len(pending) == 0 {
			_, _ = r.client.ElectPreferred(ctx, wrongLeader) // the cluster does so too, within minutes
			return nil
		}
		if !asked {
			refused, err := r.client.Reassign(ctx, pending)
			for tp, why := range refused {
				return fmt.Errorf("%s: %w", tp, why)
			}
			if asked = true; err != nil {
				return err
			}
		}
		if !live.Pause(ctx, pause) {
			return ctx.Err()
		}
	}
}

// whileServed returns the topic, and fails if it is gone or one of its brokers is down.
func (r *brokerRun) whileServed(ctx context.Context, a *arrival) (live.Topic, error) {
	serving, servingErr := r.client.Serving(ctx)
	topics, err := r.client.Topics(ctx, []string{a.Topic.Name})
	switch {
	case servingErr != nil || err != nil:
		return live.Topic{}, cmp.Or(servingErr, err)
	case len(topics) != 1 || topics[0].ID != a.ID || len(topics[0].Partitions) < len(a.Replicas):
		return live.Topic{}, errors.New("it was deleted meanwhile")
	}
	for _, p := range topics[0].Partitions[:len(a.Replicas)] {
		if p.Leader == kraft.NoLeader {
			return live.Topic{}, fmt.Errorf("partition %d: %w", p.Index, live.ErrNoLeader)
		}
		for _, id := range a.Replicas[p.Index] {
			if !slices.Contains(serving, id) {
				return live.Topic{}, fmt.Errorf("broker %d is down", id)
			}
		}
	}
	return topics[0], nil
}
