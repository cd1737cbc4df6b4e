package policy

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/store"
)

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

// ErrNoServerProperties is the cause of an UnknownError that the broker's file would settle.
var ErrNoServerProperties = errors.New("it may be set in a server.properties that kdir has not seen")

// Is implements errors.Is.
func (e *UnknownError) Is(target error) bool {
	return target == ErrNoServerProperties && e.cause == target.Error()
}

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

// Get returns a topic's setting for a decision that removes records. It fails
// with an *UnknownError rather than guess.
func (p *Policy) Get(topic, key string) (Setting, error) {
	setting, unknown, err := p.resolve(topic, key)
	switch {
	case unknown != nil && !p.mayAssume(key):
		return Setting{}, unknown
	case err == nil && setting.fromStartUp() && p.options.Getenv != nil && !p.options.Cluster.Serving():
		err = p.layersOfTopic(topic).CheckVariables(key, p.options.Getenv)
	}
	return setting, err
}

// Guess returns a topic's setting as far as it is known, for a use in which a wrong value loses nothing.
func (p *Policy) Guess(topic, key string) Setting {
	setting, _, err := p.resolve(topic, key)
	if err != nil {
		setting.Value, _ = config.Layers{Version: p.Layers().Version}.Get(key) // a default always parses
		setting.Origin, setting.Assumed = config.SourceDefault.Place(), true
	}
	return setting
}

// LogConfig returns what store needs to edit one of the topic's logs.
func (p *Policy) LogConfig(topic string) store.LogConfig {
	return store.LogConfig{IndexIntervalBytes: p.Guess(topic, "index.interval.bytes").Int()}
}

// Broker returns a setting of the broker itself, such as log.cleaner.enable, as far as it is known.
func (p *Policy) Broker(key string) (Setting, error) {
	value, err := p.Layers().GetBroker(key)
	return Setting{
		Value:   value,
		Origin:  value.Origin(),
		Assumed: value.YieldsToFile() && (p.node.ServerProperties == nil || p.ControllerOnly()),
	}, err
}

func (p *Policy) mayAssume(key string) bool {
	if p.options.Cluster != nil {
		return p.options.AssumeDefaults
	}
	if errors.Is(p.MetadataErr(), store.ErrZooKeeper) {
		return p.options.AssumeDefaults && key != config.CleanupPolicy
	}
	return p.options.AssumeDefaults && p.MetadataErr() == nil
}

func (p *Policy) layersOfTopic(topic string) config.Layers {
	layers := p.Layers()
	if p.node != nil && p.MetadataErr() == nil && layers.Topic == nil {
		metadata, _ := p.node.Metadata() // it is readable
		layers.Topic = metadata.TopicConfigs[topic]
	}
	if p.options.Cluster != nil {
		return p.options.Cluster.layersOf(topic, layers)
	}
	return layers
}

func (p *Policy) resolve(topic, key string) (Setting, *UnknownError, error) {
	value, err := p.layersOfTopic(topic).Get(key)
	unknown := p.doubt(key, value, err)
	stored := Setting{Value: value, Origin: value.Origin(), Assumed: unknown != nil, Stated: value.Overridden()}
	if key == config.CleanupPolicy && keepsState(topic) {
		if _, told := p.options.Cluster.TopicConfigs(topic); told || p.MetadataErr() == nil {
			return stored, unknown, err
		}
		value, err = supplied(key, "compact")
		return Setting{Value: value, Origin: "the policy that Kafka creates the topic with"}, nil, err
	}
	text, place, given := p.given(topic, key)
	if !given {
		return stored, unknown, err
	}
	typed, typedErr := supplied(key, text)
	switch {
	case unknown != nil || err != nil:
		return Setting{Value: typed, Origin: place, Stated: true}, nil, typedErr
	case p.options.fillOnly:
	case p.options.Filter.NamesLiterally(topic):
		return Setting{
			Value:    typed,
			Origin:   place,
			Stated:   true,
			Replaces: typed.Value != value.Value || stored.fromStartUp(),
		}, nil, typedErr
	case place == "--config":
		if more, isTyped := keepingMore(value, typed); isTyped {
			return Setting{Value: more, Origin: place, Stated: true, Replaces: true}, nil, typedErr
		}
		if typed.Value != value.Value {
			p.unused.Store(key, true)
		}
	}
	return stored, nil, nil
}

func (p *Policy) given(topic, key string) (typed, place string, found bool) {
	if topic == store.ShareStateTopic {
		return "", "", false // the broker trims it by its own bookkeeping
	}
	typed, found = p.options.Overrides[key]
	if found && p.options.Filter.MatchTopic(topic) {
		return typed, "--config", true
	}
	if len(p.options.Settings.Topics) == 0 {
		return "", "", false
	}
	typed, found = p.options.Settings.Topic(topic).Configs[key]
	return typed, p.options.Settings.Path, found
}

// doubt says why a value found among the visible levels may not be the broker's.
func (p *Policy) doubt(key string, value config.Value, err error) *UnknownError {
	supply := "pass --config " + key + "=VALUE, or put a policy in kdir.toml"
	switch cluster := p.options.Cluster; {
	case cluster.Serving(), cluster != nil && value.Source == config.SourceTopic:
	case cluster != nil && p.MetadataErr() != nil:
		return &UnknownError{
			key,
			"this broker's own dynamic configs cannot be read while it is stopped",
			supply + ", or pass --assume-defaults if they do not set it",
		}
	case errors.Is(p.MetadataErr(), store.ErrZooKeeper) && key != config.CleanupPolicy:
		return &UnknownError{
			key,
			"ZooKeeper holds the topic's configs",
			supply + ", or pass --assume-defaults if ZooKeeper does not set it",
		}
	case errors.Is(p.MetadataErr(), store.ErrZooKeeper):
		return &UnknownError{key, "ZooKeeper holds the topic's configs", supply}
	case p.MetadataErr() != nil:
		return &UnknownError{key, failure.Text(p.MetadataErr()), "or " + supply}
	case p.SetByOtherBrokers(value):
		return &UnknownError{
			key,
			ErrController.Error(),
			"use a broker's directory, or pass --assume-defaults if the brokers do not set it",
		}
	case err == nil && p.node.ServerProperties != nil && p.node.Static.NamesNoNode() && config.BrokerKey(key) != "" &&
		(value.YieldsToFile() || value.Source == config.SourceStatic && !value.Overridden()):
		return &UnknownError{
			key,
			p.node.Static.Path + " has no node.id or broker.id, so it is not the file that a broker starts on",
			"pass the broker's own file as --server-properties, or --assume-defaults if the broker has no other settings",
		}
	case err == nil && value.YieldsToFile() && p.node.ServerProperties == nil && config.BrokerKey(key) != "":
		return &UnknownError{key, ErrNoServerProperties.Error(),
			"pass --server-properties FILE, or --assume-defaults if the broker has no such setting"}
	}
	return nil
}

// Version returns the release that the node's files point to.
func (p *Policy) Version() config.Version { return p.Layers().Version }

// DeleteDelay returns how long the broker leaves a topic's deleted files on disk.
func (p *Policy) DeleteDelay(topic string) time.Duration {
	const longest = math.MaxInt64 / int64(time.Millisecond)
	return time.Duration(min(p.Guess(topic, "file.delete.delay.ms").Int(), longest)) * time.Millisecond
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
