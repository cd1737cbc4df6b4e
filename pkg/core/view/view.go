// Package view is what kdir knows of a cluster: its topics, configs, replicas,
// dirs and groups, from a node's files, from the running brokers, or from both.
//
// cmd builds one View for each command, and a job asks it without caring where
// the answer comes from. What cannot be seen is a [Fact] that is unknown, and
// says why, and a list that may be short comes with its [Gaps].
// The View gives no advice and prints nothing.
package view

import (
	"context"
	"sync"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/remotelog"
)

// Source says where a View looks. It has nodes, a client, or both.
type Source struct {
	// Nodes are the directories given. Only some reading commands take those of several nodes.
	Nodes  store.Cluster
	Client *live.Client
	// Reopen lists the Nodes again, for a reader that follows a running broker.
	Reopen func() (store.Cluster, error)
	// Unreached says why there is no Client, although a cluster was named.
	Unreached error
	// NewNodeSettings are the overrides of a node that is yet to be made, in a View with neither Nodes nor a Client.
	NewNodeSettings map[string]string

	Filter filter.Filter
	// Limits bound the batches that are read.
	Limits record.Limits
	Now    time.Time
	// Suggest writes the commands that the jobs offer.
	Suggest  ui.Suggesters
	Progress *ui.Meter // nil for no progress bar
}

// Mode says where a View's answers come from, and who makes a change.
type Mode int

// The modes.
const (
	OnDisk         Mode = iota // a node's files, or those that store.Format would make
	OnCluster                  // a running cluster
	DiskAndCluster             // a node's files, and the cluster for what they cannot tell
	ThroughBroker              // the same, but the node's broker runs and so makes the changes
)

// HasCluster reports whether there is a running cluster to ask.
func (m Mode) HasCluster() bool { return m != OnDisk }

// View answers for one command. It is safe for concurrent use.
type View struct {
	Source
	Mode Mode
	// Policy is the settings in force on the node, and the rules that follow from them.
	Policy *policy.Policy

	node *store.Node // the first of Nodes, or nil
	// liveTopics and brokers are the running cluster's, as first seen. A change goes by those topics' ids.
	liveTopics   func(context.Context) ([]live.Topic, error)
	listedTopics func(context.Context) ([]live.Topic, error) // liveTopics, even if the Filter names a hidden one
	hiddenTopics func(context.Context) (live.HiddenTopics, error)
	brokers      func(context.Context) ([]live.Broker, error)
	ledgerFeeds  func() ([]func() (remotelog.Ledger, error), error)
}

// New returns a view. It reads nothing yet.
func New(source Source) *View {
	v := &View{Source: source}
	if len(source.Nodes) > 0 {
		v.node = source.Nodes[0]
	}
	if source.Client != nil && v.node == nil {
		v.Mode = OnCluster
	} else if source.Client != nil {
		v.Mode = DiskAndCluster
	}
	v.Policy = policy.New(v.node)
	v.Policy.UploadedEnd = v.uploadedEnd
	v.ledgerFeeds = sync.OnceValues(v.openLedgers)
	v.listedTopics = askOnce(source.Client.AllTopics)
	v.liveTopics = askOnce(v.visibleTopics)
	v.brokers = askOnce(source.Client.Brokers)
	v.hiddenTopics = askOnce(func(ctx context.Context) (live.HiddenTopics, error) {
		listed, err := v.listedTopics(ctx)
		return v.Client.HiddenTopics(ctx, listed), err
	})
	return v
}

// WithPolicy returns a view that fills gaps in the node's settings with what the user supplied.
func (v *View) WithPolicy(options policy.Options) (_ *View, err error) {
	with := *v
	if with.Policy, err = v.Policy.With(options); err != nil {
		return nil, err
	}
	if options.Cluster.Serving() {
		with.Mode = ThroughBroker
	}
	return &with, nil
}

// Assuming returns a view for explanations: see [policy.Policy.Assuming].
func (v *View) Assuming() *View {
	assuming := *v
	assuming.Policy = v.Policy.Assuming()
	return &assuming
}

func askOnce[T any](ask func(context.Context) (T, error)) func(context.Context) (T, error) {
	var once sync.Once
	var answer T
	var err error
	return func(ctx context.Context) (T, error) {
		once.Do(func() { answer, err = ask(ctx) })
		return answer, err
	}
}

// Node returns the node whose directories were given, or nil.
func (v *View) Node() *store.Node { return v.node }

// Live reports whether changes go through the running cluster, and not to files.
func (v *View) Live() bool { return v.Mode == OnCluster || v.Mode == ThroughBroker }

// LiveBrokers returns the running cluster's brokers, as they were when the view first asked.
func (v *View) LiveBrokers(ctx context.Context) ([]live.Broker, error) { return v.brokers(ctx) }

// LiveTopics returns the running cluster's topics, as they were when the view first asked.
func (v *View) LiveTopics(ctx context.Context) ([]live.Topic, error) {
	if v.Policy.Cluster() != nil {
		return v.Policy.Cluster().Topics(), nil
	}
	return v.liveTopics(ctx)
}

// Partitions returns the node's partitions that the user selected.
func (v *View) Partitions() ([]*store.Partition, error) { return v.Filter.Select(v.node) }
