// Package view is what kdir knows of a cluster: its topics, configs, replicas,
// dirs and groups, from a node's files, from the running brokers, or from both.
//
// cmd builds one View for each command, and a job asks it without caring where
// the answer comes from. What cannot be seen is a [Fact] that is unknown, and
// says why, and a list that may be short comes with its [Gaps]. The View never guesses a setting before records are removed.
package view

import (
	"context"
	"sync"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/settings"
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

	Filter filter.Filter
	// Limits bound the batches that are read.
	Limits record.Limits
	Now    time.Time
	// Suggest writes the commands that answers offer.
	Suggest Suggesters
	// Progress, if set, starts a bar for a long read.
	Progress func(label string, totalBytes int64) *ui.Progress
}

// View answers for one command. It is safe for concurrent use.
type View struct {
	Source

	node *store.Node // the first of Nodes, or nil
	// liveTopics and brokers are the running cluster's, as first seen. A change goes by those topics' ids.
	liveTopics     func(context.Context) ([]live.Topic, error)
	listedTopics   func(context.Context) ([]live.Topic, error) // liveTopics, even if the Filter names a hidden one
	hiddenTopics   func(context.Context) (live.HiddenTopics, error)
	brokers        func(context.Context) ([]live.Broker, error)
	controllerOnly func() bool
	ledgerFeeds    func() ([]func() (remotelog.Ledger, error), error)

	options Options
	// nodeLayers are the levels that the node's broker obeys, and why the dynamic ones are out of sight.
	nodeLayers func() (config.Layers, error)
	// unused lists the keys of Overrides that lost to a known value.
	unused *sync.Map
	rules  *sync.Map // of func() (Rules, error), by topic
	// evidence and stored depend on the rules.
	evidence func() evidence
	stored   func() *View
}

// New returns a view. It reads nothing yet.
func New(source Source) *View {
	v := &View{Source: source, options: Options{Settings: &settings.File{}}, unused: &sync.Map{}}
	v.forgetRules()
	v.controllerOnly = sync.OnceValue(func() bool { return v.node != nil && isControllerOnly(v.node) })
	v.ledgerFeeds = sync.OnceValues(v.openLedgers)
	v.nodeLayers = sync.OnceValues(v.readLayers)
	v.listedTopics, v.liveTopics, v.brokers = askOnce(source.Client.AllTopics), askOnce(v.visibleTopics), askOnce(source.Client.Brokers)
	v.hiddenTopics = askOnce(func(ctx context.Context) (live.HiddenTopics, error) {
		listed, err := v.listedTopics(ctx)
		return v.Client.HiddenTopics(ctx, listed), err
	})
	if len(source.Nodes) > 0 {
		v.node = source.Nodes[0]
	}
	if v.Progress == nil {
		v.Progress = func(string, int64) *ui.Progress { return nil }
	}
	return v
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

// Live tells whether changes go through the running cluster, and not to files.
func (v *View) Live() bool { return v.node == nil && v.Client != nil || v.options.Cluster.Serving() }

// LiveTopics returns the running cluster's topics, as they were when the view first asked.
func (v *View) LiveTopics(ctx context.Context) ([]live.Topic, error) {
	if v.options.Cluster != nil {
		return v.options.Cluster.Topics(), nil
	}
	return v.liveTopics(ctx)
}

// Partitions returns the node's partitions that the user selected.
func (v *View) Partitions() ([]*store.Partition, error) { return v.Filter.Select(v.node) }

// At returns a view that decides as if it were another time.
func (v *View) At(now time.Time) *View {
	at := *v
	at.Now = now
	return &at
}
