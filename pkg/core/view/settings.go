package view

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/settings"
	"kdir/store"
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

// Setting is a config's value and where it comes from.
type Setting struct {
	config.Value
	// Origin names the source for people, such as "log.retention.hours in server.properties".
	Origin string
	// Assumed is set if a level that kdir has not seen could say otherwise.
	Assumed bool
	// Stated is set if the user gave the value, and Replaces if it differs from a value that is known.
	Stated, Replaces bool
}

// fromStartUp reports whether the broker takes the value from its file, its command line or a default.
func (s Setting) fromStartUp() bool {
	return s.Source == config.SourceStatic || s.Source == config.SourceDefault
}

// UnknownError says that a setting could come from a place that kdir has not seen.
type UnknownError struct {
	key    string
	cause  string
	remedy string
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("%s is unknown: %s; %s", e.key, e.cause, e.remedy)
}

// WithPolicy returns a view that fills gaps in the node's settings with what the user supplied.
func (v *View) WithPolicy(options Options) (*View, error) {
	if v.node == nil {
		return v, nil // a running cluster hides no setting
	}
	options.Settings = cmp.Or(options.Settings, &settings.File{})
	if err := checkConfigs("--config", options.Overrides); err != nil {
		return nil, err
	}
	for _, topic := range options.Settings.Topics {
		if err := checkConfigs(fmt.Sprintf("%s: [topics.%q]", options.Settings.Path, topic.Name), topic.Configs); err != nil {
			return nil, err
		}
	}
	if _, err := v.node.Identity(); err != nil {
		return nil, err
	}
	with := v.changed()
	with.options = options
	return with, nil
}

func (v *View) readLayers() (config.Layers, error) {
	if v.node == nil {
		return config.Layers{}, nil
	}
	layers, err := config.ForNode(v.node)
	if v.controllerOnly() {
		layers.Static = nil // no broker reads this file
	}
	return layers, err
}

func (v *View) layers() config.Layers {
	layers, _ := v.nodeLayers() // server.properties is there even without metadata
	return layers
}

// metadataErr says why the topics' own configs are out of sight.
func (v *View) metadataErr() error {
	_, err := v.nodeLayers()
	return err
}

// changed returns a copy whose settings may differ.
func (v *View) changed() *View {
	changed := *v
	changed.forgetRules()
	return &changed
}

func (v *View) forgetRules() {
	v.rules, v.evidence = &sync.Map{}, sync.OnceValue(v.gatherEvidence)
	v.stored = sync.OnceValue(func() *View {
		stored := v.changed()
		stored.options.fillOnly = true
		return stored
	})
}

// Stored returns a view of the topics' stored policies, in which the user's values only fill what is unknown.
func (v *View) Stored() *View { return v.stored().At(v.Now) }

func checkConfigs(place string, configs map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		if !config.IsTopicKey(key) {
			return fmt.Errorf("%s: %w", place, config.VersionUnknown.CheckTopicKey(key))
		}
		if _, err := supplied(key, configs[key]); err != nil {
			return failure.Invalid("%s: %w", place, err)
		}
	}
	return nil
}

// supplied reads a value as the user typed it.
func supplied(key, typed string) (config.Value, error) {
	plain, err := config.Normalize(key, typed)
	if err != nil {
		return config.Value{}, err
	}
	if err := config.CheckValue(config.Version39, key, plain); err != nil { // 3.9 allows the smaller segments
		return config.Value{}, err
	}
	return config.Layers{Topic: map[string]string{key: plain}}.Get(key)
}

// Cluster returns what the running cluster said of the node, or nil.
func (v *View) Cluster() *Consulted { return v.options.Cluster }

// Flags returns the selection and the overrides as typed, so that a suggested
// command acts on what was shown and no more.
func (v *View) Flags() (words []string) {
	for _, topic := range v.options.Filter.Topics {
		words = append(words, "--topic", topic)
	}
	for _, partition := range v.options.Filter.Partitions {
		words = append(words, "--partition", fmt.Sprint(partition))
	}
	for _, key := range slices.Sorted(maps.Keys(v.options.Overrides)) {
		words = append(words, "--config", key+"="+v.options.Overrides[key])
	}
	return words
}

// Assuming returns a view for explanations, which assumes defaults and marks each one that it does.
func (v *View) Assuming() *View {
	assuming := v.changed()
	assuming.options.AssumeDefaults = true
	return assuming
}

// Supposing returns a view that answers as if the node had other configs.
// If layers.Topic is set, it stands for those of every topic.
func (v *View) Supposing(layers config.Layers) *View {
	supposing := v.changed()
	supposing.nodeLayers = func() (config.Layers, error) { return layers, v.metadataErr() }
	return supposing
}

// Get returns a topic's setting for a decision that removes records. It fails
// with an *UnknownError rather than guess.
func (v *View) Get(topic, key string) (Setting, error) {
	setting, unknown, err := v.resolve(topic, key)
	switch {
	case unknown != nil && !v.mayAssume(key):
		return Setting{}, unknown
	case err == nil && setting.fromStartUp() && v.options.Getenv != nil && !v.options.Cluster.Serving():
		err = v.layersOfTopic(topic).CheckVariables(key, v.options.Getenv)
	}
	return setting, err
}

// Guess returns a topic's setting as far as it is known, for a use in which a wrong value loses nothing.
func (v *View) Guess(topic, key string) Setting {
	setting, _, err := v.resolve(topic, key)
	if err != nil {
		setting.Value, _ = config.Layers{Version: v.layers().Version}.Get(key) // a default always parses
		setting.Origin, setting.Assumed = config.SourceDefault.Place(), true
	}
	return setting
}

// LogConfig returns what store needs to edit one of the topic's logs.
func (v *View) LogConfig(topic string) store.LogConfig {
	return store.LogConfig{IndexIntervalBytes: v.Guess(topic, "index.interval.bytes").Int()}
}

// Broker returns a setting of the broker itself, such as log.cleaner.enable, as far as it is known.
func (v *View) Broker(key string) (Setting, error) {
	value, err := v.layers().GetBroker(key)
	return Setting{Value: value, Origin: value.Origin(), Assumed: value.YieldsToFile() && (v.node.ServerProperties == nil || v.controllerOnly())}, err
}

func (v *View) mayAssume(key string) bool {
	if v.options.Cluster != nil {
		return v.options.AssumeDefaults
	}
	if errors.Is(v.metadataErr(), store.ErrZooKeeper) {
		return v.options.AssumeDefaults && key != config.CleanupPolicy
	}
	return v.options.AssumeDefaults && v.metadataErr() == nil
}

func (v *View) layersOfTopic(topic string) config.Layers {
	layers := v.layers()
	if v.metadataErr() == nil && layers.Topic == nil {
		metadata, _ := v.node.Metadata() // it is readable
		layers.Topic = metadata.TopicConfigs[topic]
	}
	if v.options.Cluster != nil {
		return v.options.Cluster.layersOf(topic, layers)
	}
	return layers
}

func (v *View) resolve(topic, key string) (Setting, *UnknownError, error) {
	value, err := v.layersOfTopic(topic).Get(key)
	unknown := v.doubt(key, value, err)
	stored := Setting{Value: value, Origin: value.Origin(), Assumed: unknown != nil, Stated: value.Overridden()}
	if key == config.CleanupPolicy && keepsState(topic) {
		if _, told := v.options.Cluster.TopicConfigs(topic); told || v.metadataErr() == nil {
			return stored, unknown, err
		}
		value, err = supplied(key, "compact")
		return Setting{Value: value, Origin: "the policy that Kafka creates the topic with"}, nil, err
	}
	text, place, given := v.given(topic, key)
	if !given {
		return stored, unknown, err
	}
	typed, typedErr := supplied(key, text)
	switch {
	case unknown != nil || err != nil:
		return Setting{Value: typed, Origin: place, Stated: true}, nil, typedErr
	case v.options.fillOnly:
	case v.options.Filter.NamesLiterally(topic):
		return Setting{Value: typed, Origin: place, Stated: true, Replaces: typed.Value != value.Value || stored.fromStartUp()}, nil, typedErr
	case place == "--config":
		if more, isTyped := keepingMore(value, typed); isTyped {
			return Setting{Value: more, Origin: place, Stated: true, Replaces: true}, nil, typedErr
		}
		if typed.Value != value.Value {
			v.unused.Store(key, true)
		}
	}
	return stored, nil, nil
}

func (v *View) given(topic, key string) (typed, place string, found bool) {
	if topic == store.ShareStateTopic {
		return "", "", false // the broker trims it by its own bookkeeping
	}
	typed, found = v.options.Overrides[key]
	if found && v.options.Filter.MatchTopic(topic) {
		return typed, "--config", true
	}
	if len(v.options.Settings.Topics) == 0 {
		return "", "", false
	}
	typed, found = v.options.Settings.Topic(topic).Configs[key]
	return typed, v.options.Settings.Path, found
}

// doubt says why a value found among the visible levels may not be the broker's.
func (v *View) doubt(key string, value config.Value, err error) *UnknownError {
	supply := "pass --config " + key + "=VALUE, or put a policy in kdir.toml"
	switch cluster := v.options.Cluster; {
	case cluster.Serving(), cluster != nil && value.Source == config.SourceTopic:
	case cluster != nil && v.metadataErr() != nil:
		return &UnknownError{key, "this broker's own dynamic configs are out of sight while it is stopped", supply + ", or pass --assume-defaults if they do not set it"}
	case errors.Is(v.metadataErr(), store.ErrZooKeeper) && key != config.CleanupPolicy:
		return &UnknownError{key, "ZooKeeper holds the topic's configs", supply + ", or pass --assume-defaults if ZooKeeper does not set it"}
	case errors.Is(v.metadataErr(), store.ErrZooKeeper):
		return &UnknownError{key, "ZooKeeper holds the topic's configs", supply}
	case v.metadataErr() != nil:
		return &UnknownError{key, failure.Text(v.metadataErr()), "or " + supply}
	case v.isUnseenBrokers(value):
		return &UnknownError{key, errController.Error(), "use a broker's directory, or pass --assume-defaults if the brokers do not set it"}
	case err == nil && v.node.ServerProperties != nil && v.node.Static.NamesNoNode() && config.BrokerKey(key) != "" &&
		(value.YieldsToFile() || value.Source == config.SourceStatic && !value.Overridden()):
		return &UnknownError{key, v.node.Static.Path + " has no node.id or broker.id, so it is not the file that a broker starts on",
			"pass the broker's own file as --server-properties, or --assume-defaults if the broker has no other settings"}
	case err == nil && value.YieldsToFile() && v.node.ServerProperties == nil && config.BrokerKey(key) != "":
		return &UnknownError{key, "it may be set in a server.properties that kdir has not seen",
			"pass --server-properties FILE, or --assume-defaults if that file does not set it, or --config " + key + "=VALUE"}
	}
	return nil
}

// Version returns the release that the node's files point to.
func (v *View) Version() config.Version { return v.layers().Version }

// DeleteDelay returns how long the broker leaves a topic's deleted files on disk.
func (v *View) DeleteDelay(topic string) time.Duration {
	const longest = math.MaxInt64 / int64(time.Millisecond)
	return time.Duration(min(v.Guess(topic, "file.delete.delay.ms").Int(), longest)) * time.Millisecond
}

// AppendConfig returns what store needs to append to a topic's logs.
func AppendConfig(layers config.Layers) (store.AppendConfig, error) {
	var errs []error
	get := func(key string) config.Value {
		value, err := layers.Get(key)
		errs = append(errs, err)
		return value
	}
	c := store.AppendConfig{
		LogConfig:         store.LogConfig{IndexIntervalBytes: get("index.interval.bytes").Int()},
		SegmentBytes:      get(config.SegmentBytes).Int(),
		SegmentIndexBytes: get("segment.index.bytes").Int(),
		SegmentMillis:     get("segment.ms").Int(),
	}
	if get(config.CleanupPolicy).Has("compact") {
		c.SegmentMillis = min(c.SegmentMillis, get("max.compaction.lag.ms").Int())
	}
	return c, errors.Join(errs...)
}
