package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"kdir/internal/remedy"
	"kdir/internal/view"
	"kdir/pkg/config"
	"kdir/pkg/live"
	"kdir/pkg/ui"
	"kdir/pkg/units"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/manifest"
	"kdir/store/record"
)

// limitKeys are the settings by which a broker removes records.
var limitKeys = []string{config.CleanupPolicy, config.RetentionMs, config.RetentionBytes}

// Options say where a backup goes.
type Options struct {
	To string
	// Deleted takes -delete and -stray directories, and not the current ones.
	Deleted bool
	DryRun  bool
}

// run is one backup.
type run struct {
	*view.View
	target *store.BackupTarget
	report *Report
	// asOf is when the node last knew the cluster's state.
	asOf record.Timestamp
	// current are the commits of the topics that exist, and why there may be more.
	current func() (map[string][]manifest.Commit, []error)
}

// task is the copying of one partition.
type task struct {
	source *source
	topic  *manifest.Topic
	dir    *store.Partition
}

// outcome is what came of a task.
type outcome struct {
	store.Copied
	// logEnd is the source's, which lies beyond the copy's if a part was not committed yet.
	logEnd record.Offset
}

// Run copies the selected topics into a backup, or brings the one that is there up to date.
// Beside an error it may return what it did copy.
func Run(ctx context.Context, v *view.View, opts Options) (_ *Report, err error) {
	sources, notes, err := selectSources(v, opts.Deleted)
	if err != nil {
		return nil, err
	}
	r := &run{View: v, report: &Report{Path: opts.To, DryRun: opts.DryRun, Notes: notes}}
	r.asOf = record.TimestampOf(v.Now)
	if metadata, err := v.Node().Metadata(); err == nil && v.HasPeers() && !v.Node().Running() {
		r.asOf = min(r.asOf, metadata.Time)
		r.report.note("This broker is stopped, so the copy is as of %s. Other replicas may have later records.", units.FormatTimestamp(int64(r.asOf)))
	}
	if r.target, err = v.Node().BackupTarget(opts.To); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.target.Close()) }()
	if !opts.DryRun {
		if err := r.target.Begin(); err != nil {
			return nil, err
		}
	}
	r.current = sync.OnceValues(func() (map[string][]manifest.Commit, []error) {
		groups, unseen := v.Groups(ctx, nil)
		return commitsByTopic(groups), unseen
	})
	// The commits are read first, so that none is ahead of the records.
	tasks := r.describeAll(ctx, sources)
	topics := r.copyAll(ctx, tasks)
	if !opts.DryRun {
		if err := r.target.Commit(topics); err != nil {
			return nil, err
		}
	}
	return r.report, cmp.Or(r.report.Skipped.Err(), ctx.Err())
}

func (r *run) describeAll(ctx context.Context, sources []*source) (tasks []task) {
	for _, s := range sources {
		earlier := r.target.Manifest.Topic(s.name)
		if earlier != nil && !earlier.ID.IsZero() && !s.id.IsZero() && earlier.ID != s.id {
			for _, dir := range s.dirs {
				r.report.Skipped.Add(dir.TopicPartition, fmt.Errorf("the backup holds another topic of that name, with the id %s, and keeps it; use another directory", earlier.ID))
			}
			continue
		}
		topic := r.describe(ctx, s, cmp.Or(earlier, &manifest.Topic{}))
		for _, dir := range s.longest() {
			tasks = append(tasks, task{s, topic, dir})
		}
	}
	return tasks
}

// describe returns a topic with the earlier backup's partitions. What is out of sight now stays as it was known then.
func (r *run) describe(ctx context.Context, s *source, earlier *manifest.Topic) *manifest.Topic {
	t := new(*earlier)
	t.Name, t.ID, t.Time, t.Partitions = s.name, cmp.Or(s.id, t.ID), record.TimestampOf(r.Now), slices.Clone(t.Partitions)
	if r.MayBeStale() {
		t.Time = max(r.asOf, earlier.Time)
	}
	// What another broker has saved since this one stopped is newer.
	outdated := r.MayBeStale() && earlier.Time > r.asOf && !s.disowned
	t.Limits = map[string]string{}
	maps.Copy(t.Limits, earlier.Limits)
	if s.shape != nil {
		t.PartitionCount = max(t.PartitionCount, int32(len(s.shape.Partitions)))
		if first := s.shape.Partitions[0]; first != nil {
			t.ReplicationFactor = int32(len(first.Replicas) - len(first.Adding))
		}
	}
	if !outdated {
		r.describeConfigs(ctx, s, t)
	} else if earlier.CommitsComplete {
		return t
	}
	commits, unseen := r.commitsOf(ctx, s)
	if t.CommitsComplete = len(unseen) == 0; !t.CommitsComplete {
		r.noteUnseenCommits(s, unseen)
	}
	// Of two commits of one group and partition, the first stays.
	switch {
	case outdated:
		commits = slices.Concat(earlier.Commits, commits)
	case !t.CommitsComplete:
		commits = slices.Concat(commits, earlier.Commits)
	}
	slices.SortStableFunc(commits, byGroup)
	t.Commits = slices.CompactFunc(commits, func(a, b manifest.Commit) bool { return byGroup(a, b) == 0 })
	return t
}

// commitsOf returns a topic's commits, and why there may be more.
func (r *run) commitsOf(ctx context.Context, s *source) (commits []manifest.Commit, unseen view.Gaps) {
	switch {
	case s.removed != nil:
		commits, unseen = commitsBefore(ctx, r.View, s.removed)
	case s.disowned && s.shape == nil:
		unseen = []error{errors.New("the metadata no longer shows when it was deleted")}
		if r.Node().Partition(store.TopicPartition{Topic: s.name}) == nil {
			all, _ := r.current() // a stray keeps its commits
			commits = all[s.name]
		}
	default:
		var all map[string][]manifest.Commit
		all, unseen = r.current()
		commits = all[s.name]
	}
	return commits, unseen
}

func (r *run) noteUnseenCommits(s *source, unseen view.Gaps) {
	switch {
	case !store.IsElsewhere(unseen[0]):
		r.report.note("Some groups' commits may be missing: %s.", remedy.Text(unseen.Err()))
	case s.disowned:
		r.report.note("Some groups' commits are on other brokers. Run this there too, into the same directory.")
	default:
		r.report.note("Some groups' commits are on other brokers. Add --bootstrap-server to get them.")
	}
}

func (r *run) describeConfigs(ctx context.Context, s *source, t *manifest.Topic) {
	layers := r.LayersOf(view.OfTopic(s.name))
	switch {
	case s.removed != nil:
		t.Configs, layers.Topic = s.removed.Configs, s.removed.Configs
	case s.shape != nil:
		t.Configs = map[string]string{}
		maps.Copy(t.Configs, layers.Topic)
		if r.Client != nil && !s.disowned && !r.Node().Running() {
			r.askConfigs(ctx, t)
		}
	case s.disowned:
		return
	case r.Client != nil:
		r.askConfigs(ctx, t)
	}
	for _, key := range limitKeys {
		if s.removed == nil {
			if setting, err := r.Get(s.name, key); err == nil {
				t.Limits[key] = setting.Value.Value
			}
		} else if value, err := layers.Get(key); err == nil && (r.Node().ServerProperties != nil || !value.YieldsToFile()) {
			t.Limits[key] = value.Value
		}
	}
}

// askConfigs is for a node whose metadata is old, or in ZooKeeper. What the cluster does not tell stays unknown.
func (r *run) askConfigs(ctx context.Context, t *manifest.Topic) {
	if told, known := r.Cluster().TopicConfigs(t.Name); known {
		t.Configs = map[string]string{}
		maps.Copy(t.Configs, told)
	}
	topics, _ := r.LiveTopics(ctx)
	if at := slices.IndexFunc(topics, func(topic live.Topic) bool { return topic.Name == t.Name && len(topic.Partitions) > 0 }); at >= 0 {
		// A cluster lists the old and the new replicas of a partition that is being reassigned.
		fewest := slices.MinFunc(topics[at].Partitions, func(a, b kraft.Partition) int { return cmp.Compare(len(a.Replicas), len(b.Replicas)) })
		t.PartitionCount, t.ReplicationFactor = int32(len(topics[at].Partitions)), int32(len(fewest.Replicas))
	}
}

// copyAll returns every topic of the backup afterwards. A partition that fails keeps its earlier copy.
func (r *run) copyAll(ctx context.Context, tasks []task) []manifest.Topic {
	progress := r.Progress("Copying", 0)
	outcomes, errs := store.TryEach(tasks, func(t task) (outcome, error) {
		return store.Reread(func() (outcome, error) { return r.copy(ctx, t, progress) })
	})
	progress.Done()
	topics := map[string]manifest.Topic{}
	for _, t := range r.target.Manifest.Topics {
		topics[t.Name] = t
	}
	for i, t := range tasks {
		if errs[i] != nil {
			r.report.Skipped.Add(store.TopicPartition{Topic: t.topic.Name, Partition: t.dir.Partition}, errs[i])
			continue
		}
		copied := outcomes[i].Partition
		earlier := r.target.Manifest.Topic(t.topic.Name).Partition(copied.Number)
		// A broker that stopped long ago does not make a later copy older.
		if copied.Time = r.asOf; earlier != nil && r.MayBeStale() {
			copied.Time = max(r.asOf, earlier.Time)
		}
		at, replaces := slices.BinarySearchFunc(t.topic.Partitions, copied.Number, func(p manifest.Partition, n int32) int { return cmp.Compare(p.Number, n) })
		if replaces {
			t.topic.Partitions[at] = copied
		} else {
			t.topic.Partitions = slices.Insert(t.topic.Partitions, at, copied)
		}
		topics[t.topic.Name] = *t.topic
		if log, err := t.dir.Log(); err == nil && !t.source.disowned && r.Cluster().Serving() && !r.Cluster().InSync(log) {
			r.report.note("Some of this broker's replicas of %s are not in sync, so the leaders have later records.", t.topic.Name)
		}
		r.report.add(t, outcomes[i], earlier)
	}
	r.report.sumUp()
	return slices.SortedFunc(maps.Values(topics), func(a, b manifest.Topic) int { return cmp.Compare(a.Name, b.Name) })
}

func (r *run) copy(ctx context.Context, t task, progress *ui.Progress) (done outcome, err error) {
	if err := ctx.Err(); err != nil {
		return outcome{}, err
	}
	from, firstOffset, err := r.locate(t)
	if err != nil {
		return outcome{}, err
	}
	from.Name, from.Config, from.Progress = t.topic.Name, r.LogConfig(t.topic.Name), progress.Add
	if done.logEnd, err = from.EndOffset(); err != nil {
		return outcome{}, err
	}
	if done.Copied, err = r.target.Copy(ctx, from); err != nil {
		return outcome{}, err
	}
	done.RemoteOffsets = int64(max(from.Start-firstOffset, 0))
	return done, nil
}

// locate returns what to copy, and the log's first offset, which in a tiered log may lie before that.
func (r *run) locate(t task) (from store.CopySource, firstOffset record.Offset, err error) {
	if t.source.disowned {
		if from.Log, from.Start, err = t.dir.DisownedLog(); err != nil {
			return from, 0, err
		}
		firstOffset = from.Start
		if epochs, _ := from.LeaderEpochs(); len(epochs) > 0 && isTiered(t.topic.Configs) {
			firstOffset = epochs[0].Start
		}
		from.Watermark, err = from.EndOffset()
		return from, firstOffset, err
	}
	if twin := r.Node().Twin(t.dir); twin != nil {
		return from, 0, fmt.Errorf("it is in both %s and %s; run kdir log-dirs check", t.dir.Dir.Path, twin.Dir.Path)
	}
	if from.Log, err = t.dir.Log(); err != nil {
		return from, 0, err
	}
	local, localErr := from.LocalStartOffset()
	firstOffset, startErr := r.Cluster().Start(from.Log)
	from.Start = max(local, firstOffset)
	from.Watermark, err = r.watermark(from.Log)
	return from, firstOffset, cmp.Or(localErr, startErr, err)
}

// watermark takes the leader's only for a replica that is in sync: another may hold records that the leader never had.
func (r *run) watermark(log *store.Log) (record.Offset, error) {
	if r.Cluster().InSync(log) {
		if watermark, err := r.Cluster().Watermark(log); err == nil {
			return watermark, nil
		}
	}
	return log.HighWatermark()
}

func isTiered(configs map[string]string) bool {
	return config.Canonical(config.RemoteStorageEnable, configs[config.RemoteStorageEnable]) == "true"
}
