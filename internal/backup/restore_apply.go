package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/internal/commits"
	"kdir/internal/view"
	"kdir/pkg/live"
	"kdir/pkg/ui"
	"kdir/store"
	"kdir/store/record"
)

// Apply follows the creation of the topics in Created. Afterwards the plan lists only what was done.
// The records come before the commits, so no group is ever ahead of its log.
func (r *Restore) Apply(ctx context.Context, w *store.Writer, now time.Time) error {
	if r.view.Live() {
		return r.commitThroughCluster(ctx)
	}
	var partitions []store.TopicPartition
	var bytes int64
	for _, p := range r.Partitions {
		partitions, bytes = append(partitions, p.TopicPartition), bytes+p.Bytes
	}
	if err := commits.MakeMissing(w, partitions); err != nil {
		r.Partitions, r.Commits, r.NextSteps = nil, nil, nil
		return err
	}
	after, progress := view.New(view.Source{Nodes: store.Cluster{w.Node}}), r.view.Progress("Restoring", bytes)
	errs := store.Each(r.Partitions, func(p RestoredPartition) error {
		if p.Action == store.Present {
			return nil
		}
		log, err := w.Partition(p.TopicPartition).Log()
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		return w.Restore(ctx, p.plan, log, after.LogConfig(p.Topic), progress.Add)
	})
	progress.Done()
	planned := r.Partitions
	r.Partitions = nil
	for i, p := range planned {
		if errs[i] != nil {
			r.Skipped.Add(p.TopicPartition, errs[i])
		} else {
			r.Partitions = append(r.Partitions, p)
		}
	}
	err := errors.Join(w.Flush(), r.Skipped.Err())
	if err == nil {
		err = commitOnDisk(w, r.Commits, now)
	}
	if err != nil {
		r.Commits, r.NextSteps = nil, []string{"Run this again before the broker starts, and before a client writes to the topic."}
	}
	return err
}

func (r *Restore) commitThroughCluster(ctx context.Context) error {
	planned := r.Commits
	r.Commits = nil
	var errs []error
	byGroup := map[string][]Commit{}
	for _, c := range planned {
		byGroup[c.Group] = append(byGroup[c.Group], c)
	}
	for _, group := range groupsOf(planned) {
		offsets := map[store.TopicPartition]record.Offset{}
		for _, c := range byGroup[group] {
			offsets[c.TopicPartition] = c.Offset
		}
		moved, err := commitSoon(ctx, r.view, group, offsets)
		errs = append(errs, err)
		for _, tp := range moved {
			r.Commits = append(r.Commits, Commit{Group: group, TopicPartition: tp, Offset: offsets[tp]})
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%s not restored; run this again: %w", ui.Count(len(planned)-len(r.Commits), "commit"), err)
	}
	return nil
}

// commitSoon waits for a group's coordinator to learn of a topic that was created just now.
func commitSoon(ctx context.Context, v *view.View, group string, offsets map[store.TopicPartition]record.Offset) ([]store.TopicPartition, error) {
	const attempts, pause = 60, 500 * time.Millisecond
	for attempt := 1; ; attempt++ {
		moved, err := v.Client.Commit(ctx, group, offsets)
		unknown := errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID)
		if !unknown || attempt == attempts || !live.Pause(ctx, pause) {
			return moved, err
		}
	}
}
