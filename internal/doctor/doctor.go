// Package doctor says what is wrong with a node or a cluster, and what to do first.
//
// Each check turns the View's facts, or another job's result, into findings. A
// finding that follows from another becomes an effect of it, so that one cause is
// told once. Causes are therefore looked for before their effects.
package doctor

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"kdir/internal/remedy"
	"kdir/internal/view"
	"kdir/pkg/freespace"
	"kdir/pkg/ui"
	"kdir/store"
)

// Patient is what to examine: a node, a cluster, or both.
type Patient struct {
	Node    *Node
	Cluster *Cluster
}

// Node is a node's files, and what other jobs have found in them.
type Node struct {
	// View is unknown if the node's identity cannot be read. Start then says more.
	View      view.Fact[*view.View]
	Start     Start
	Cleanings []Cleaning
	ui.Suggester
}

// Cluster is a running cluster.
type Cluster struct {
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
	// Ask adds to a request what Estimator needs. Both are capacity planning's.
	Ask       func(*view.Request)
	Estimator func(*view.Snapshot) func(fact string, topic *view.TopicFacts, dir *view.Dir) view.Fact[*big.Rat]
}

// exam is an examination under way.
type exam struct {
	Patient
	Options
	report Report
	listed index // of the report's findings

	// own is the id of the Node, and ownCause the finding that keeps it stopped, if one does.
	own      view.Fact[int32]
	ownCause *Finding
	// failingDir is what its files say of a log dir that it cannot use.
	failingDir *Finding
	// down and offlineDirs are the findings that explain a broker's missing replicas.
	down, offlineDirs map[int32]*Finding
	// hanging is the finding that holds a partition back.
	hanging map[store.TopicPartition]*Finding
}

// Examine runs every check that the patient allows.
func Examine(ctx context.Context, patient Patient, options Options) (*Report, error) {
	e := &exam{
		Patient: patient, Options: options, listed: index{},
		down: map[int32]*Finding{}, offlineDirs: map[int32]*Finding{}, hanging: map[store.TopicPartition]*Finding{},
	}
	if e.Node != nil {
		e.examineNode(ctx)
	} else {
		e.skip("what only a node's files show, such as a dead cleaner; on each host, add --server-properties FILE")
	}
	switch {
	case e.Cluster == nil:
		e.examineAlone(ctx)
	case e.Cluster.View.Known:
		e.examineCluster(ctx, e.Cluster.View.Value)
	default:
		e.unreachable(e.Cluster.View.Why)
	}
	r := &e.report
	r.Findings = ranked(r.Findings, e.Ignore)
	r.Healthy = r.Verdict() == nil
	return r, ctx.Err()
}

func (e *exam) examineNode(ctx context.Context) {
	v := e.Node.View.Value
	if e.Node.View.Known {
		identity, err := v.Node().Identity()
		e.own = view.FactOf(identity.NodeID, err)
	}
	e.checkStart()
	if !e.Node.View.Known {
		e.unknown(e.Node.View.Why)
		return
	}
	if s := e.snapshot(ctx, v, view.Request{}); s != nil {
		e.checkDirs(s, e.Node.Suggester)
		if e.Cluster == nil && e.Node.Start.Running {
			e.checkUploads(s)
		}
	}
	e.checkRetention(ctx, v)
	e.checkCleaner(v)
	e.skip("damage inside the segments, which kdir segments verify finds")
}

// examineAlone takes from a node's files what a cluster would tell better.
func (e *exam) examineAlone(ctx context.Context) {
	if !e.Node.View.Known {
		return
	}
	v := e.Node.View.Value
	if r, err := v.Replication(ctx); err == nil {
		e.checkBrokers(r)
		e.checkPartitions(r, nil)
		e.skip("the quorum, the groups and the other nodes' disks; add --bootstrap-server HOST:PORT")
	} else if v.Node().Standalone() {
		e.skip("the groups, as the node is stopped")
	} else {
		e.skip("the rest of the cluster; add --bootstrap-server HOST:PORT")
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
	e.checkGroups(ctx, v, s.Health.Lags.Value, open)
	e.checkStamps(s)
	e.checkUploads(s)
	e.checkCleaners(ctx, v, r, s)
}

// snapshot returns nil if there is none.
func (e *exam) snapshot(ctx context.Context, v *view.View, request view.Request) *view.Snapshot {
	request.Topics, request.TopicKeys = true, slices.Clip(uploadKeys)
	e.Ask(&request)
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
		for line := range strings.SplitSeq(remedy.Text(err), "\n") {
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

var elsewhere = ui.Suggester{NodeFlags: []string{"--server-properties", "FILE"}}

// throughCluster writes a command that needs the running cluster.
func (e *exam) throughCluster(words ...string) string {
	if e.Cluster != nil {
		return e.Cluster.Command(words...)
	}
	return ui.Suggester{NodeFlags: []string{"--bootstrap-server", "HOST:PORT"}}.Command(words...)
}

func brokerName(id int32) string { return "broker " + ui.Int(id) }

func only(tp store.TopicPartition) []store.TopicPartition { return []store.TopicPartition{tp} }

// about appends the flags that select a partition.
func about(tp store.TopicPartition, words ...string) []string {
	return append(words, "--topic", tp.Topic, "--partition", ui.Int(tp.Partition))
}
