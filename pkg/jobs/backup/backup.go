package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/cleaner"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/repository"
)

// copiers is how many logs are copied at once. Each copier holds one data file and two fetch responses in memory.
const copiers = 3

// Options say where a backup goes.
type Options struct {
	Location
	// Recipients are the public keys of age to which the records are encrypted.
	Recipients []string
	// Source names the node or the cluster in the snapshot.
	Source string
	// Deleted takes -delete and -stray directories, and not the current ones.
	Deleted bool
	// Recheck looks for files that the repository has lost. A large repository is otherwise checked only once a day.
	Recheck bool
	DryRun  bool
}

// origin is a node's files or a running cluster, with the topics that the user selected.
type origin interface {
	// describe returns the selected topics, and a task for each of their logs.
	describe(ctx context.Context) []*task
	// existing returns the cluster's topics, or nil if they are unknown. isSure reports whether a name cannot be hidden from that list.
	existing(ctx context.Context) (topics map[string]*kraft.Topic, isSure func(topic string) bool)
	// readEnds sets the end of each task's log, or its error.
	readEnds(ctx context.Context, tasks []*task)
	// coordinators returns the transactions by producer. A transaction that cannot be seen is left out.
	// An error means that asking again may show more.
	coordinators(ctx context.Context) (map[int64]coordinator.Transaction, error)
	// prepare runs after the last readEnds, and recheck runs after the copying. Both may mark tasks as failed.
	prepare(ctx context.Context, tasks []*task)
	recheck(ctx context.Context, tasks []*task)
	acls(ctx context.Context) (acls []kraft.ACL, known bool, err error)
}

// run is one backup.
type run struct {
	*view.View
	options Options
	writer  *repository.Run
	report  *Report
	// asOf is when the origin last knew the cluster's state.
	asOf  record.Timestamp
	began time.Time
	// commits returns the groups' commits by topic, and why there may be more.
	commits func() (map[string][]repository.Commit, view.Gaps)
}

// task is the copying of one partition.
type task struct {
	store.TopicPartition
	topic *repository.Topic
	// earlier is the parent snapshot's copy of the same topic's partition, or nil.
	earlier *repository.Partition
	// open lists the log anew.
	open func(context.Context) (*sourceLog, error)
	// lagging is set if the log's end is not the partition's at the time when it is read.
	lagging bool
	// endLags is set if end may lie below records that were acknowledged long ago.
	endLags bool
	// number is the task's index in the run.
	number int

	end    record.Offset
	result copied
	err    error
}

// Run adds a snapshot of the selected topics to a repository. Along with an error it may return what it did copy.
func Run(ctx context.Context, v *view.View, options Options) (_ *Report, err error) {
	r := &run{
		View:    v,
		options: options,
		asOf:    record.TimestampOf(v.Now),
		began:   time.Now(),
		report:  &Report{Path: options.Path, DryRun: options.DryRun},
	}
	r.commits = sync.OnceValues(func() (map[string][]repository.Commit, view.Gaps) {
		groups, gaps := v.GroupPositions(ctx)
		var sharing []string
		for _, g := range groups {
			if slices.ContainsFunc(g.Progress, func(c view.Commit) bool { return v.Filter.MatchTopic(c.Topic) }) {
				sharing = append(sharing, g.Name)
			}
		}
		sayOfNames(r.report.note, sharing, "Left out: the progress of the share groups %s.")
		return commitsByTopic(groups), gaps
	})
	if at := slices.IndexFunc(v.Filter.Topics, isInternal); at >= 0 {
		return nil, failure.Invalid(
			"%s is Kafka's own, and cannot be restored as a topic; each topic's backup has its groups' commits",
			v.Filter.Topics[at],
		)
	}
	recipients, err := parseRecipients(options.Recipients)
	if err != nil {
		return nil, err
	}
	storage, err := options.storage()
	if err != nil {
		return nil, err
	}
	var from origin
	if v.Mode == view.OnCluster {
		if dir, isDir := storage.(*repository.Dir); isDir {
			dir.Withhold(0o077) // no user of this host is known to have a right to the records
		}
		from, err = r.openCluster(ctx)
	} else {
		var node *nodeOrigin
		if node, err = r.openNode(); err != nil {
			return nil, err
		}
		defer node.release()
		if from = node; !options.InBucket() {
			storage, err = v.Node().RepositoryDir(options.Path, node.logs())
		}
	}
	if err != nil {
		return nil, err
	}
	repo, err := repository.OpenOrNew(ctx, storage, repository.Options{Limits: v.Limits})
	if err != nil {
		return nil, err
	}
	if r.writer, err = repo.Begin(ctx,
		repository.RunOptions{Recipients: recipients, Recheck: options.Recheck, DryRun: options.DryRun}); err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, r.writer.Close()) }()
	return r.takeSnapshot(ctx, from)
}

// undoCompactRun keeps the settings that a compact run makes for a while from becoming a restored topic's own for ever.
func (r *run) undoCompactRun(ctx context.Context, tasks []*task) {
	undoer := cleaner.NewUndoer(ctx, r.View)
	for _, task := range tasks {
		t := task.topic
		for _, key := range undoer.Undo(t.Name, t.ID, t.Configs) {
			delete(t.InForce, key)
			if was, own := t.Configs[key]; own && t.InForce != nil {
				t.InForce[key] = was
			}
		}
	}
}

func (r *run) takeSnapshot(ctx context.Context, from origin) (*Report, error) {
	for _, err := range r.writer.SkippedSnapshots {
		r.report.fallShort("A newer snapshot was passed over: %s.", failure.Text(err))
	}
	// The commits are read first, so that none is ahead of the records.
	tasks := from.describe(ctx)
	r.undoCompactRun(ctx, tasks)
	for i, t := range tasks {
		if earlier := r.writer.Parent.Topic(t.Topic); earlier != nil && earlier.SameTopic(t.topic) {
			t.earlier = earlier.Partition(t.Partition)
		}
		t.number = i
	}
	snapshot := &repository.Snapshot{ACLs: r.readACLs(ctx, from)}
	snapshot.Time, snapshot.Source, snapshot.ClusterID = record.TimestampOf(r.Now), r.options.Source, r.clusterID()
	cut := findCut(ctx, from, tasks, r.maxWait())
	from.prepare(ctx, succeeding(tasks))
	r.copyAll(ctx, succeeding(tasks), cut)
	if err := r.writer.Err(); err != nil {
		return nil, err
	}
	// An interrupted run keeps the partitions that it has finished.
	from.recheck(context.WithoutCancel(ctx), succeeding(tasks))
	if ctx.Err() != nil && len(succeeding(tasks)) == 0 {
		return nil, ctx.Err()
	}
	cut.markUnproved(succeeding(tasks), r.asOf, r.Node() != nil && !r.Node().Running() && !r.HasPeers())
	r.tellOfHiddenCoordinators(ctx, succeeding(tasks))
	existing, isSure := from.existing(ctx)
	r.assemble(snapshot, tasks, existing, isSure)
	r.checkCoverage(snapshot, tasks, existing)
	snapshot.NewBytes, snapshot.Shortfalls = r.report.NewBytes, slices.Clone(r.report.Shortfalls)
	if err := r.report.Skipped.Err(); err != nil {
		snapshot.Shortfalls = append(snapshot.Shortfalls,
			fmt.Sprintf("Skipped %s.", ui.Count(len(r.report.Skipped), "partition")))
	}
	if err := r.writer.Commit(snapshot); err != nil {
		return nil, err
	}
	r.report.finish(snapshot)
	return r.report, cmp.Or(ctx.Err(), r.report.Skipped.Err(), r.report.verdict())
}

// succeeding returns the tasks that have not failed.
func succeeding(tasks []*task) []*task {
	return slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.err != nil })
}

func (r *run) clusterID() string {
	if r.Client != nil {
		return r.Client.ClusterID
	}
	identity, _ := r.Node().Identity() // a node from before Kafka 2.4 has none
	return identity.ClusterID
}

// readACLs keeps the parent snapshot's ACLs if the current ones are unknown, or older than those.
func (r *run) readACLs(ctx context.Context, from origin) []kraft.ACL {
	acls, known, err := from.acls(ctx)
	if err != nil {
		r.report.fallShort("The ACLs could not be read: %s.", failure.Text(err))
	}
	if parent := r.writer.Parent; !known || r.isOutdated(parent.Time) && parent.ACLs != nil {
		return parent.ACLs
	}
	return append([]kraft.ACL{}, acls...) // not nil, which means unknown
}

// isOutdated reports whether something that was saved at the given time is newer than this stopped broker's state.
func (r *run) isOutdated(saved record.Timestamp) bool {
	return r.MayBeStale() && saved > r.asOf
}

// startTopic returns a topic filled in from the parent snapshot. The caller overwrites whatever it can read now.
func (r *run) startTopic(name string, id kraft.UUID) *repository.Topic {
	t := &repository.Topic{Name: name, ID: id}
	if earlier := r.writer.Parent.Topic(name); earlier != nil && earlier.SameTopic(t) {
		*t = earlier.Clone()
	}
	t.ID, t.Deleted = cmp.Or(id, t.ID), false
	return t
}

// setCommits keeps the earlier commits of groups that may be hidden.
func (r *run) setCommits(t *repository.Topic, commits []repository.Commit, gaps view.Gaps) {
	if t.CommitsComplete = gaps.Whole(); t.CommitsComplete {
		t.Commits = nil
	}
	t.Commits = repository.JoinCommits(commits, t.Commits)
}

func (r *run) reportHiddenGroups(gaps view.Gaps) {
	switch {
	case gaps.Whole():
	case store.IsNotLocal(gaps[0]):
		r.report.fallShort("Some groups' commits are on other brokers. Add --bootstrap-server to get them.")
	default:
		r.report.fallShort("Some groups' commits may be missing: %s.", failure.Text(gaps.Err()))
	}
}

// copyAll hands out the tasks in order, so that a copier's data file fills with one topic.
func (r *run) copyAll(ctx context.Context, tasks []*task, cut cut) {
	progress := r.Progress.Start("Copying", 0)
	defer progress.Done()
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(copiers, len(tasks)) {
		workers.Go(func() {
			packer := r.writer.NewPacker()
			defer packer.Flush()
			for i := next.Add(1) - 1; i < int64(len(tasks)); i = next.Add(1) - 1 {
				t := tasks[i]
				t.result, t.err = store.Reread(func() (copied, error) {
					c := &logCopy{run: r, task: t, cut: cut, packer: packer, progress: progress}
					result, err := c.copy(ctx)
					_, dropErr := packer.Take() // what a failed copy has written
					return result, errors.Join(err, dropErr)
				})
			}
		})
	}
	workers.Wait()
}
