// Package policy gives the settings that are in force on a node, and the rules
// by which a broker removes records: retention, tiering, and what forbids either.
//
// It never guesses a setting before records are removed: see [Policy.Get].
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/settings"
	"kdir/store"
	"kdir/store/record"
)

// Options are what the user supplied beside the directory.
type Options struct {
	Filter filter.Filter
	// Overrides (--config) and then the policies in Settings (kdir.toml) fill unknown values. They
	// replace known ones for a topic that Filter names literally, and Overrides also where they keep more records.
	Overrides map[string]string
	Settings  *settings.File
	// AssumeDefaults says that what kdir cannot see changes nothing.
	AssumeDefaults bool
	// Cluster, if set, replaces the node's copy of the configs, which may be stale.
	Cluster *Consulted
	// Getenv, if set, reads the variables by which a container image configures its broker.
	Getenv func(string) string

	// fillOnly keeps Overrides and Settings from replacing any known value.
	fillOnly bool
}

// Policy is the settings and rules of one node. It is safe for concurrent use.
type Policy struct {
	// UploadedEnd returns the offset below which a tiered log's records are in remote storage too.
	UploadedEnd func(*store.Log) (record.Offset, error)
	// ControllerOnly reports whether the node is a dedicated controller.
	ControllerOnly func() bool

	node    *store.Node // nil for a running cluster, which hides no setting
	options Options
	// nodeLayers are the levels that the node's broker obeys, and why the dynamic ones are unknown.
	nodeLayers func() (config.Layers, error)
	// unused lists the keys of Overrides that lost to a known value.
	unused *sync.Map
	rules  *sync.Map // of func() (Rules, error), by topic
	// evidence and stored depend on the rules.
	evidence func() evidence
	stored   func() *Policy
}

// New returns what a node's own files say. It reads nothing yet.
func New(node *store.Node) *Policy {
	p := &Policy{node: node, options: Options{Settings: &settings.File{}}, unused: &sync.Map{}}
	p.UploadedEnd = func(*store.Log) (record.Offset, error) { return 0, store.ErrTiered }
	p.ControllerOnly = sync.OnceValue(func() bool { return node != nil && isControllerOnly(node) })
	p.nodeLayers = sync.OnceValues(p.readLayers)
	p.forgetRules()
	return p
}

// With returns a policy that fills gaps in the node's settings with what the user supplied.
func (p *Policy) With(options Options) (*Policy, error) {
	options.Settings = cmp.Or(options.Settings, &settings.File{})
	if err := checkConfigs("--config", options.Overrides); err != nil {
		return nil, err
	}
	for _, topic := range options.Settings.Topics {
		if err := checkConfigs(fmt.Sprintf("%s: [topics.%q]", options.Settings.Path, topic.Name), topic.Configs); err != nil {
			return nil, err
		}
	}
	if p.node != nil {
		if _, err := p.node.Identity(); err != nil {
			return nil, err
		}
	}
	with := p.changed()
	with.options = options
	return with, nil
}

func (p *Policy) readLayers() (config.Layers, error) {
	if p.node == nil {
		return config.Layers{}, nil
	}
	layers, err := config.ForNode(p.node)
	if p.ControllerOnly() {
		layers.Static = nil // no broker reads this file
	}
	return layers, err
}

// Layers returns the levels that hold for every topic.
func (p *Policy) Layers() config.Layers {
	layers, _ := p.nodeLayers() // server.properties is there even without metadata
	return layers
}

// MetadataErr says why the topics' own configs are unknown.
func (p *Policy) MetadataErr() error {
	_, err := p.nodeLayers()
	return err
}

// changed returns a copy whose settings may differ.
func (p *Policy) changed() *Policy {
	changed := *p
	changed.forgetRules()
	return &changed
}

func (p *Policy) forgetRules() {
	p.rules, p.evidence = &sync.Map{}, sync.OnceValue(p.gatherEvidence)
	p.stored = sync.OnceValue(func() *Policy {
		stored := p.changed()
		stored.options.fillOnly = true
		return stored
	})
}

// Stored returns the topics' stored policies, in which the user's values only fill what is unknown.
func (p *Policy) Stored() *Policy { return p.stored() }

// Assuming returns a policy for explanations, which assumes defaults and marks each one that it does.
func (p *Policy) Assuming() *Policy {
	assuming := p.changed()
	assuming.options.AssumeDefaults = true
	return assuming
}

// Supposing returns a policy that answers as if the node had other configs.
// If layers.Topic is set, it stands for those of every topic.
func (p *Policy) Supposing(layers config.Layers) *Policy {
	supposing := p.changed()
	supposing.nodeLayers = func() (config.Layers, error) { return layers, p.MetadataErr() }
	return supposing
}

// Cluster returns what the running cluster said of the node, or nil.
func (p *Policy) Cluster() *Consulted { return p.options.Cluster }

// Flags returns the selection and the overrides as typed, so that a suggested
// command acts on what was shown and no more.
func (p *Policy) Flags() (words []string) {
	for _, topic := range p.options.Filter.Topics {
		words = append(words, "--topic", topic)
	}
	for _, partition := range p.options.Filter.Partitions {
		words = append(words, "--partition", fmt.Sprint(partition))
	}
	for _, key := range slices.Sorted(maps.Keys(p.options.Overrides)) {
		words = append(words, "--config", key+"="+p.options.Overrides[key])
	}
	return words
}

// ErrController means that the directory given is not a broker's.
var ErrController = errors.New("this is a controller's directory, which holds neither the brokers' settings nor their records")

// isControllerOnly tells a dedicated controller from a node that has a broker.
func isControllerOnly(node *store.Node) bool {
	if roles := node.Static.Values["process.roles"]; roles != "" || len(node.Partitions()) > 0 {
		return len(node.Partitions()) == 0 && !strings.Contains(roles, "broker")
	}
	metadata, err := node.Metadata()
	identity, _ := node.Identity()
	return err == nil && len(metadata.Brokers) > 0 && metadata.Brokers[identity.NodeID] == nil &&
		slices.Contains(metadata.VoterIDs, identity.NodeID)
}

// SetByOtherBrokers reports whether a topic's value depends on the settings of brokers that are on other nodes.
func (p *Policy) SetByOtherBrokers(value config.Value) bool {
	return p.ControllerOnly() && value.Source == config.SourceDefault && config.BrokerKey(value.Name) != ""
}
