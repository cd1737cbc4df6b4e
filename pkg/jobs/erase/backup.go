package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/rewrite"
	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/repository"
)

// BackupOptions say what to erase from a backup.
type BackupOptions struct {
	// Query has passed its CheckRepeatable.
	Query  records.Query
	Filter filter.Filter
	Limits record.Limits
	// Recipients are the public keys that the user has named.
	Recipients []repository.Recipient
	// Wait is how long the old files wait for a running backup to end.
	Wait     time.Duration
	Progress *ui.Meter
}

// backupSearch finds the matching records in a repository's extents, on several goroutines.
type backupSearch struct {
	BackupOptions
	ctx context.Context

	mutex      sync.Mutex
	idle       []*records.Selector
	unexamined map[repository.LogID]Sample
	keys       map[repository.LogID]*keySet
	// newest has the latest copy of each log of the selected topics.
	newest map[repository.LogID]savedLog
}

type savedLog struct {
	repository.Partition
	mayBeCompacted bool
}

// DecideInBackup searches every snapshot. It writes nothing. ctx must last until the plan has been applied.
func DecideInBackup(ctx context.Context, r *repository.Repository, options BackupOptions) (*BackupPlan, error) {
	ctx, stop := context.WithCancel(ctx)
	s := &backupSearch{
		BackupOptions: options, ctx: ctx,
		unexamined: map[repository.LogID]Sample{}, keys: map[repository.LogID]*keySet{}, newest: map[repository.LogID]savedLog{},
	}
	p := &BackupPlan{Path: r.String(), search: s, stop: stop}
	if err := p.decide(ctx, r); err != nil {
		stop()
		return nil, withRemedy(err)
	}
	return p, nil
}

func (p *BackupPlan) decide(ctx context.Context, r *repository.Repository) (err error) {
	s := p.search
	if err := s.findLogs(ctx, r); err != nil {
		return err
	}
	if p.erasure, err = r.PlanErase(ctx, repository.EraseOptions{
		HasTopic: s.Filter.MatchTopic, Find: s.find, Recipients: s.Recipients, Wait: s.Wait,
		NewThinner: func() record.Thinner { return rewrite.NewThinner(s.Limits) },
		Start: func(step string, totalBytes int64) (func(int64), func()) {
			progress := s.Progress.Start(step, totalBytes)
			return progress.Add, progress.Done
		},
	}); err != nil {
		return err
	}
	p.uncovered = map[repository.LogID]*Uncovered{}
	for log, keys := range s.keys {
		if p.uncovered[log], err = s.uncoveredIn(ctx, r, log, keys); err != nil && !repository.IsDamage(err) {
			return err
		}
	}
	p.sumUp()
	return nil
}

func withRemedy(err error) error {
	switch {
	case errors.Is(err, repository.ErrNeedsSameRecipients):
		return failure.Invalid("%w; pass each of those public keys with --recipient", err)
	case errors.Is(err, repository.ErrUnknownFiles):
		return fmt.Errorf("%w; kdir backups verify names such snapshots, and kdir backups prune --snapshot deletes them", err)
	case errors.Is(err, repository.ErrCannotDelete):
		return fmt.Errorf("%w; run this with the rights of kdir backups prune", err)
	case errors.Is(err, repository.ErrOtherErase):
		return fmt.Errorf("%w; run this again when that has ended", err)
	}
	return err
}

// findLogs fails if the filter names a topic or a partition that no snapshot has, or offsets of more logs than it names.
func (s *backupSearch) findLogs(ctx context.Context, r *repository.Repository) error {
	var all []store.TopicPartition
	seen := map[store.TopicPartition]bool{}
	err := r.EachSnapshot(ctx, func(snapshot *repository.Snapshot) {
		for _, t := range snapshot.Topics {
			policy, known := t.InForce[config.CleanupPolicy]
			for _, p := range t.Partitions {
				if tp := (store.TopicPartition{Topic: t.Name, Partition: p.Number}); !seen[tp] {
					all, seen[tp] = append(all, tp), true
				}
				if s.Filter.Match(t.Name, p.Number) {
					log := repository.LogID{Topic: t.Name, TopicID: t.ID, Partition: p.Number}
					s.newest[log] = savedLog{p, !known || strings.Contains(policy, "compact")}
				}
			}
		}
	})
	if err != nil {
		return err
	}
	selected, err := filter.Apply(s.Filter, store.Distinct(all))
	if err != nil {
		return fmt.Errorf("in the snapshots of %s: %w", r, err)
	}
	if err := checkOffsetsFit(s.Query, s.Filter, selected); err != nil {
		return err
	}
	if s.Query.ByOffsetAlone() && len(s.newest) > len(selected) {
		return failure.Invalid("the backup also has an earlier topic of that name, in which the offsets are other records; " +
			"add --from-time or --to-time, or a filter such as --key")
	}
	return nil
}

func (s *backupSearch) takeSelector() *records.Selector {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.idle) == 0 {
		return records.NewSelector(s.ctx, s.Query, s.Limits)
	}
	selector := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return selector
}

func (s *backupSearch) find(
	log repository.LogID,
	batches iter.Seq2[*record.Batch, error],
	found func(*record.Batch, *record.Record),
) error {
	if !s.Filter.Match(log.Topic, log.Partition) {
		return nil
	}
	tp, selector := partitionOf(log), s.takeSelector()
	wantsKeys := s.newest[log].mayBeCompacted && !s.Query.TakesWholeKeys()
	var unexamined Sample
	var keys []keyHash
	defer func() { s.note(log, selector, unexamined, keys) }()
	for b, err := range batches {
		var all []record.Record
		if err == nil {
			all, err = selector.Records(b)
		}
		if err != nil {
			return err
		}
		for i := range all {
			switch r := &all[i]; selector.Examine(tp, r) {
			case records.Unexamined:
				unexamined.add(r.Offset)
			case records.Selected:
				if found(b, r); wantsKeys && r.Key != nil {
					keys = append(keys, hashOf(r.Key))
				}
			}
		}
	}
	return selector.Err()
}

// note takes in what one extent had, and its selector.
func (s *backupSearch) note(log repository.LogID, selector *records.Selector, unexamined Sample, keys []keyHash) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.idle = append(s.idle, selector)
	if earlier, has := s.unexamined[log]; has && unexamined.Records > 0 {
		s.unexamined[log] = Sample{earlier.Records + unexamined.Records, min(earlier.FirstOffset, unexamined.FirstOffset)}
	} else if unexamined.Records > 0 {
		s.unexamined[log] = unexamined
	}
	if len(keys) > 0 {
		s.keys[log] = cmp.Or(s.keys[log], &keySet{states: map[keyHash]Uncovering{}})
		s.keys[log].add(keys...)
	}
}

func partitionOf(log repository.LogID) store.TopicPartition {
	return store.TopicPartition{Topic: log.Topic, Partition: log.Partition}
}

// uncoveredIn looks at the newest copy of a log, which is the one that a restore takes by default.
func (s *backupSearch) uncoveredIn(
	ctx context.Context,
	r *repository.Repository,
	log repository.LogID,
	keys *keySet,
) (*Uncovered, error) {
	p, outcomes := s.newest[log].Partition, store.NewOutcomes()
	batches := r.Batches(ctx, &p, p.Start, p.End)
	if p.Index == nil || p.Index.Transactional {
		for b, err := range batches {
			if err != nil {
				return nil, err
			}
			outcomes.Add(b)
		}
	}
	inOneLog := &search{selectors: s.idle}
	return inOneLog.uncovered(ctx, partitionOf(log), keys, p.Start, batches, outcomes.Aborted)
}

// Apply implements change.Plan.
func (p *BackupPlan) Apply(ctx context.Context, _ change.Env) (change.Report, error) {
	err := p.erasure.Apply(ctx)
	done := &BackupPlan{Path: p.Path, search: p.search, erasure: p.erasure, uncovered: p.uncovered, applied: true}
	if done.sumUp(); err != nil {
		done.failed = true
		return change.Outcome(done, withRemedy(err))
	}
	return done, done.Verdict()
}

// Close ends the selectors.
func (p *BackupPlan) Close() error {
	p.stop()
	return nil
}

func (p *BackupPlan) sumUp() {
	e, byLog := p.erasure, map[repository.LogID]*BackupPartition{}
	of := func(log repository.LogID) *BackupPartition {
		byLog[log] = cmp.Or(byLog[log], &BackupPartition{TopicPartition: partitionOf(log), TopicID: log.TopicID})
		return byLog[log]
	}
	for _, log := range e.Logs {
		part := of(log.LogID)
		part.Offsets, part.Uncovered = rangesOf(log.Ranges), p.uncovered[log.LogID]
		part.Erased = part.Offsets.records()
		p.Erased += part.Erased
	}
	for log, sample := range p.search.unexamined {
		of(log).Unexamined = sample
	}
	for _, log := range slices.SortedFunc(maps.Keys(byLog), repository.LogID.Compare) {
		p.Partitions = append(p.Partitions, byLog[log])
	}
	p.Snapshots, p.DeletedFiles, p.DeletedBytes, p.Remaining = e.Snapshots, e.Files, e.Bytes, p.remainders()
}

// rangesOf joins the ranges beyond the limit of a report. After a truncation, two records can have one offset.
func rangesOf(erased record.ErasedRanges) (ranges Ranges) {
	byOffset := func(a, b record.ErasedRange) int { return cmp.Compare(a.First, b.First) }
	for _, r := range slices.SortedFunc(slices.Values(erased), byOffset) {
		next := Range{change.Offsets{First: r.First, Last: r.End - 1}, int64(r.End - r.First)}
		if n := len(ranges); n > 0 && (n >= maxRangesOnNode || ranges[n-1].Last >= r.First-1) {
			ranges[n-1].Last = max(ranges[n-1].Last, next.Last)
			ranges[n-1].Records += next.Records
		} else {
			ranges = append(ranges, next)
		}
	}
	return ranges
}
