// Package doctor says what is wrong with a node or a cluster, and what to do first.
//
// Each check turns the View's facts, or another job's result, into findings. A
// finding that follows from another becomes an effect of it, so that each cause is
// reported once. Causes are therefore looked for before their effects.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/settings"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/capacity"
	"kdir/store"
)

// cluster is the running cluster under examination.
type cluster struct {
	// View is unknown if no broker answers.
	View view.Fact[*view.View]
	ui.Suggester
}

// Options tune an examination.
type Options struct {
	Ignore Ignore
	Levels freespace.Levels
	// StalledAfter is how long work may wait before its group, retention or cleaner counts as stalled.
	StalledAfter time.Duration
	// Settings have the policies of kdir.toml.
	Settings *settings.File
	// Clock is the real time, whatever --now says.
	Clock time.Time
}

// exam is an examination under way.
type exam struct {
	Node    *node    // nil without a directory
	Cluster *cluster // nil without --bootstrap-server
	Options
	report Report
	listed index // of the report's findings

	// own is the id of the Node, and ownCause the finding that keeps it stopped, if one does.
	own      view.Fact[int32]
	ownCause *Finding
	// startUnchecked is set if it is unknown whether its start would truncate other replicas.
	startUnchecked bool
	// failingDir is what its files say of a log dir that it cannot use.
	failingDir *Finding
	// down and offlineDirs are the findings that explain a broker's missing replicas.
	down, offlineDirs map[int32]*Finding
	// hanging is the finding that holds a partition back.
	hanging map[store.TopicPartition]*Finding
}

// Examine runs every check that a node's files and a running cluster allow. One of the two may
// be nil. The cluster may be unknown only if there are files.
func Examine(ctx context.Context, files *view.View, running *view.Fact[*view.View], options Options) (_ *Report, err error) {
	e := &exam{
		Options: options, listed: index{},
		down: map[int32]*Finding{}, offlineDirs: map[int32]*Finding{}, hanging: map[store.TopicPartition]*Finding{},
	}
	if running != nil {
		e.Cluster = &cluster{*running, cmp.Or(running.Value, files).Suggest.Cluster}
	}
	var onDisk *view.Snapshot
	if files != nil {
		if e.Levels, err = e.Levels.With(&files.Node().Static); err != nil {
			return nil, err
		}
		if e.Node, err = e.readNode(ctx, files); err != nil {
			return nil, err
		}
		onDisk = e.examineNode(ctx)
	} else {
		e.skip(
			"what only a node's files show, such as a dead cleaner or a past unclean election; on each host, add --server-properties FILE",
		)
	}
	switch {
	case e.Cluster == nil:
		e.examineAlone(ctx, onDisk)
	case e.Cluster.View.Known:
		e.examineCluster(ctx, e.Cluster.View.Value)
	default:
		e.unreachable(e.Cluster.View.Reason)
	}
	if len(e.Ignore) > 0 {
		e.skip("what --ignore leaves out: " + strings.Join(e.Ignore, ", "))
	}
	r := &e.report
	r.Findings = ranked(r.Findings, e.Ignore)
	r.Healthy = r.Verdict() == nil
	return r, ctx.Err()
}

// examineNode returns the node's snapshot, or nil if there is none.
func (e *exam) examineNode(ctx context.Context) *view.Snapshot {
	v := e.Node.View.Value
	e.own = e.Node.WithCluster.NodeID()
	e.checkStart()
	e.checkRiskyStart(ctx)
	if !e.Node.View.Known {
		e.unknown(e.Node.View.Reason)
		return nil
	}
	s := e.snapshot(ctx, v, view.Request{})
	if s != nil {
		e.checkDirs(s, e.Node.Suggester)
		if e.Cluster == nil && e.Node.Start.Running {
			e.checkUploads(s)
		}
	}
	e.checkRetention(ctx, v)
	e.checkCleaner(v)
	e.checked("retention", "compaction")
	if !v.Standalone() {
		e.checkUncleanElections(ctx, v)
	}
	e.skip("damage inside the segments, which kdir segments verify finds")
	return s
}

// examineAlone takes from a node's files what a cluster would report more exactly. The snapshot may be nil.
func (e *exam) examineAlone(ctx context.Context, s *view.Snapshot) {
	if !e.Node.View.Known {
		return
	}
	v := e.Node.View.Value
	r, err := v.Replication(ctx)
	switch {
	case err == nil:
		e.checkBrokers(r)
		e.checkPartitions(r, nil)
		e.skip("the quorum, the groups' progress and the other nodes' disks; add --bootstrap-server HOST:PORT")
	case v.Standalone():
		e.skip("the groups' progress, as the node is stopped")
	default:
		e.skip("the rest of the cluster; add --bootstrap-server HOST:PORT")
	}
	if s != nil && s.ConfigGaps.Whole() {
		e.checkCleanupPolicies(s)
		e.checkShortRetention(s)
	}
	if upToDate := err == nil || v.Standalone(); s != nil && upToDate {
		e.checkMinISR(s, e.checkReleases(ctx, v, nil))
		e.checkCoordinatorTopics(ctx, v, s, func(key string) int64 {
			if setting, err := v.Policy.Broker(key); err == nil && !setting.Assumed {
				return setting.Int()
			}
			e.skip("whether the internal topics can be created, which a broker's server.properties decides")
			return 0
		})
	}
	if v.Standalone() {
		e.checkCommitsOnDisk(ctx, v)
	}
	producers, err := v.Producers(ctx)
	if err != nil {
		e.unknown(err)
		return
	}
	e.unknown(producers.Gaps...)
	if slices.ContainsFunc(producers.Open, func(t view.Transaction) bool { return t.Status == view.TransactionUnknown }) {
		e.skip("whether some open transactions hang, as their coordinators are on other nodes")
	}
	e.checkProducers(producers, v.Node().Running())
}

func (e *exam) examineCluster(ctx context.Context, v *view.View) {
	r, err := v.Replication(ctx)
	if err != nil {
		e.unknown(err)
		return
	}
	e.unknown(view.Health{Replication: view.Known(r)}.Problems()...)
	e.checkQuorum(r)
	e.checkBrokers(r)
	var s *view.Snapshot
	// Every further question would wait for a broker that does not answer.
	if !slices.ContainsFunc(r.Brokers, func(b view.Broker) bool { return b.Silence != nil }) {
		s = e.snapshot(ctx, v, view.Request{Lag: true, Transactions: true})
	}
	if s == nil {
		e.checkPartitions(r, nil)
		return
	}
	e.checkDirs(s, e.Cluster.Suggester)
	e.checkPartitions(r, s)
	e.checkLeaders(r)
	var open []view.Transaction
	if s.Health.Producers.Known {
		open = s.Health.Producers.Value.Open
		e.checkProducers(s.Health.Producers.Value, true)
	}
	e.checkCoordinators(slices.Concat(s.Gaps, s.Health.Problems()))
	e.checkLiveCommits(ctx, v, s.Health.Lags.Value)
	e.checkGroups(ctx, v, s.Health.Lags.Value, open)
	e.checkStamps(ctx, v, s)
	e.checkUploads(s)
	configs := e.brokerConfigs(ctx, v, r)
	e.checkCompactRun(ctx, v)
	e.checkCleaners(configs, s)
	e.checkReplicaSizes(s)
	e.checkCleanupPolicies(s)
	e.checkShortRetention(s)
	e.checkCoordinatorTopics(ctx, v, s, lowestOf(configs))
	e.checkMinISR(s, e.checkReleases(ctx, v, configs))
}

func (e *exam) brokerConfigs(ctx context.Context, v *view.View, r *view.Replication) []view.EntityConfigs {
	var brokers []view.Entity
	for _, b := range r.Brokers {
		if !b.Down() {
			brokers = append(brokers, view.OfBroker(b.ID))
		}
	}
	configs, err := v.Configs(ctx, brokers)
	e.unknown(err)
	return configs
}

// snapshot returns nil if there is none.
func (e *exam) snapshot(ctx context.Context, v *view.View, request view.Request) *view.Snapshot {
	request.Topics, request.TopicKeys = true, append(slices.Clip(uploadKeys), config.MinInsyncReplicas, dirtyRatioKey)
	capacity.Ask(&request)
	s, err := v.Snapshot(ctx, request)
	if err != nil {
		e.unknown(err)
		return nil
	}
	e.unknown(slices.Concat(s.Gaps, s.Health.Problems())...)
	return s
}

func (e *exam) add(f Finding) *Finding { return e.listed.merge(&e.report.Findings, f) }

func (e *exam) saw(format string, args ...any) {
	e.report.Seen = append(e.report.Seen, fmt.Sprintf(format, args...))
}

// checked notes what the verdict covers.
func (e *exam) checked(subjects ...string) {
	for _, subject := range subjects {
		if !slices.Contains(e.report.Checked, subject) {
			e.report.Checked = append(e.report.Checked, subject)
		}
	}
}

func (e *exam) skip(what string) {
	if !slices.Contains(e.report.NotChecked, what+".") {
		e.report.NotChecked = append(e.report.NotChecked, what+".")
	}
}

// unknown notes each line of the errors once.
func (e *exam) unknown(errs ...error) {
	const most = 100
	for _, err := range errs {
		if err == nil {
			continue
		}
		for line := range strings.SplitSeq(failure.Text(err), "\n") {
			if len(e.report.Unknown) < most && !slices.Contains(e.report.Unknown, line) {
				e.report.Unknown = append(e.report.Unknown, line)
			}
		}
	}
}

// onHost writes a command for a node's own host, where kdir may not know the path of the file.
func (e *exam) onHost(id int32, words ...string) string {
	if e.own == view.Known(id) {
		return e.Node.Command(words...)
	}
	return elsewhere.Command(words...)
}

// explain writes a command that takes a broker's files if they are at hand, and otherwise the cluster.
func (e *exam) explain(id int32, words ...string) string {
	if e.own == view.Known(id) {
		return e.Node.Command(words...)
	}
	return e.throughCluster(words...)
}

// onHostWithCluster is onHost for a command that must ask the cluster too.
func (e *exam) onHostWithCluster(id int32, words ...string) string {
	return e.onHost(id, slices.Concat(words, e.cluster().NodeFlags)...)
}

// startCheck is the command that checks a broker's start. Only with the cluster does it see what the broker would lead and fetch.
func (e *exam) startCheck(id int32) string {
	if e.Cluster == nil || !e.Cluster.View.Known {
		return e.onHost(id, "log-dirs", "check")
	}
	return e.onHostWithCluster(id, "log-dirs", "check")
}

var elsewhere = ui.Suggester{NodeFlags: []string{"--server-properties", "FILE"}}

// throughCluster writes a command that needs the running cluster.
func (e *exam) throughCluster(words ...string) string { return e.cluster().Command(words...) }

func (e *exam) cluster() ui.Suggester {
	if e.Cluster != nil {
		return e.Cluster.Suggester
	}
	return ui.Suggester{NodeFlags: []string{"--bootstrap-server", "HOST:PORT"}}
}

// change writes a command that changes a topic or a group. Only a stopped single node takes that on disk.
func (e *exam) change(words ...string) string {
	if e.Cluster == nil && !e.Node.Start.Running && e.Node.WithCluster.Standalone() {
		return e.Node.Command(words...)
	}
	return e.throughCluster(words...)
}

func brokerName(id int32) string { return "broker " + ui.Int(id) }

func only(tp store.TopicPartition) []store.TopicPartition { return []store.TopicPartition{tp} }

// about appends the flags that select a partition.
func about(tp store.TopicPartition, words ...string) []string {
	return append(words, "--topic", tp.Topic, "--partition", ui.Int(tp.Partition))
}
