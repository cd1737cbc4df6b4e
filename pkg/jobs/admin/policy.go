package admin

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
)

const (
	minCompactionLag = "min.compaction.lag.ms"
	deleteRetention  = "delete.retention.ms"
	uncleanElection  = "unclean.leader.election.enable"
)

// policyKeys are the topic configs that decide which records a broker removes.
var policyKeys = []string{
	config.CleanupPolicy,
	config.RetentionMs,
	config.RetentionBytes,
	minCompactionLag,
	deleteRetention,
	config.RemoteStorageEnable,
	uncleanElection,
}

// decides reports whether a change sets or deletes a topic config, or the broker config behind it.
func (c ConfigChange) decides(topicKey string) bool {
	return c.Name == topicKey || c.Name == config.BrokerKey(topicKey)
}

func changesPolicy(c ConfigChange) bool { return slices.ContainsFunc(policyKeys, c.decides) }

// inherits reports whether the step's outcome depends on the brokers' own levels.
func (s *Step) inherits() bool {
	return s.Type == view.BrokerEntity ||
		slices.ContainsFunc(s.Configs, func(c ConfigChange) bool { return c.Value == nil && changesPolicy(c) })
}

// levels are the configs that one broker applies to one topic.
type levels struct {
	config.Layers
	broker int32
	// fileUnknown is set if the broker's server.properties is unknown.
	fileUnknown bool
}

// levelsSource looks up the levels of the named topics. With eachBroker it gives those of every broker, which may differ.
type levelsSource func(ctx context.Context, topics []string, eachBroker bool) (func(topic string) []levels, error)

func (d *diskBackEnd) levels(context.Context, []string, bool) (func(string) []levels, error) {
	return func(topic string) []levels {
		return []levels{
			{d.view.LayersOf(view.OfTopic(topic)), d.id, d.node.ServerProperties == nil || d.node.Static.NamesNoNode()},
		}
	}, nil
}

// levels asks each broker for its own configs, because a topic's description leaves out a log.retention.hours that the topic overrides.
func (l *liveBackEnd) levels(ctx context.Context, topics []string, eachBroker bool) (func(string) []levels, error) {
	own, err := l.view.TopicLayers(ctx, topics...)
	if err != nil {
		return nil, err
	}
	var brokers []levels
	if eachBroker {
		info, err := l.view.Info(ctx)
		if err != nil {
			return nil, err
		}
		for _, id := range info.Brokers {
			if !slices.Contains(info.Down, id) {
				layers, err := l.client.BrokerLayers(ctx, id)
				brokers = append(brokers, levels{layers, id, err != nil})
			}
		}
	}
	return func(topic string) (all []levels) {
		for _, broker := range brokers {
			if broker.Topic = own[topic].Topic; broker.fileUnknown {
				broker.Layers = own[topic]
			}
			all = append(all, broker)
		}
		if len(all) == 0 {
			return []levels{{Layers: own[topic], broker: live.AnyBroker}}
		}
		return all
	}, nil
}

// unlimited stands for a limit that is off, so that a smaller number always removes more.
const unlimited = math.MaxInt64

// removalConfigs are the configs that decide which records a broker removes from a topic.
type removalConfigs struct {
	deletes, compacts, tiered, unclean bool
	// millis and bytes are unlimited if the topic does not delete.
	millis, bytes           int64
	minLag, deleteRetention int64
}

// policyChange is what one step does to the policy of one topic.
type policyChange struct {
	step          *Step
	before, after removalConfigs
	// guessed is set if the step exposes a value that kdir has not seen.
	guessed bool
}

// newPolicyChange assumes the worst of each value that the step touches and kdir has not seen:
// that it kept everything before, and keeps nothing afterwards.
func newPolicyChange(step *Step, before levels) policyChange {
	c := policyChange{step: step}
	after := step.over(before.Layers)
	seen := func(layers config.Layers, key string) (config.Value, bool) {
		value, err := layers.Get(key)
		return value, err == nil && (!before.fileUnknown || !value.YieldsToFile() || config.BrokerKey(key) == "")
	}
	values := func(key, keepsAll, keepsNothing string) (config.Value, config.Value) {
		old, oldSeen := seen(before.Layers, key)
		value, newSeen := seen(after, key)
		// A topic that starts to delete is exposed to limits that it had all along.
		exposed := c.after.deletes && !c.before.deletes && (key == config.RetentionMs || key == config.RetentionBytes)
		if !exposed && !slices.ContainsFunc(step.Configs, func(change ConfigChange) bool { return change.decides(key) }) {
			return old, value
		}
		if !oldSeen {
			old.Value = keepsAll
		}
		if !newSeen {
			value.Value, c.guessed = keepsNothing, true
		}
		return old, value
	}
	limit := func(value config.Value, deletes bool) int64 {
		if !deletes || value.Int() < 0 {
			return unlimited
		}
		return value.Int()
	}
	old, value := values(config.CleanupPolicy, "", "compact,delete")
	c.before.deletes = old.Has("delete")
	c.before.compacts = old.Has("compact")
	c.after.deletes = value.Has("delete")
	c.after.compacts = value.Has("compact")
	old, value = values(config.RetentionMs, "-1", "0")
	c.before.millis, c.after.millis = limit(old, c.before.deletes), limit(value, c.after.deletes)
	old, value = values(config.RetentionBytes, "-1", "0")
	c.before.bytes, c.after.bytes = limit(old, c.before.deletes), limit(value, c.after.deletes)
	old, value = values(minCompactionLag, strconv.FormatInt(unlimited, 10), "0")
	c.before.minLag, c.after.minLag = old.Int(), value.Int()
	old, value = values(deleteRetention, strconv.FormatInt(unlimited, 10), "0")
	c.before.deleteRetention, c.after.deleteRetention = old.Int(), value.Int()
	old, value = values(config.RemoteStorageEnable, "true", "false")
	c.before.tiered, c.after.tiered = old.Bool(), value.Bool()
	old, value = values(uncleanElection, "false", "true")
	c.before.unclean, c.after.unclean = old.Bool(), value.Bool()
	return c
}

func (c policyChange) tightensTime() bool { return c.after.millis < c.before.millis }
func (c policyChange) tightensSize() bool { return c.after.bytes < c.before.bytes }

// removesAnywhere reports whether records could go from any part of the log: by compaction, or with the remote part.
func (c policyChange) removesAnywhere() bool {
	tombstonesGo := c.after.deleteRetention < min(c.before.deleteRetention, nextPass.Milliseconds())
	return c.after.compacts && (!c.before.compacts || c.after.minLag < c.before.minLag || tombstonesGo) ||
		c.before.tiered && !c.after.tiered
}

func (c policyChange) tightensRemoval() bool {
	return c.tightensTime() || c.tightensSize() || c.removesAnywhere()
}

// tightens also counts unclean elections, by which a partition without a leader loses what its survivors lack.
func (c policyChange) tightens() bool {
	return c.tightensRemoval() || c.after.unclean && !c.before.unclean
}

// cause names the new configs, and the limits that they bring into force.
func (c policyChange) cause() string {
	var changed []string
	for _, one := range c.step.Configs {
		switch {
		case !changesPolicy(one):
		case one.Value == nil:
			changed = append(changed, one.Name+" is deleted")
		default:
			changed = append(changed, policy.Pair(one.Name, *one.Value))
		}
	}
	cause := strings.Join(changed, ", ")
	switch limit := policy.Pair(config.RetentionMs, strconv.FormatInt(c.after.millis, 10)); {
	case c.guessed:
		return cause + ", and the broker's own settings, which kdir has not seen, then apply"
	case c.tightensTime() && !strings.Contains(cause, limit):
		return cause + ", so " + limit + " applies"
	}
	return cause
}
