package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
)

// Brokers is the policy of each broker of a running cluster. What a topic inherits may differ between them.
// One goroutine uses it at a time.
type Brokers struct {
	byID map[int32]*Policy
	// failures says why a broker did not give the configs of some topics.
	failures map[int32]error
	assuming bool
	// recent has each broker's rules for recentTopic. Those of all topics would be most of a command's memory.
	recentTopic string
	recent      map[int32]Rules
}

// OnBrokers puts what the user supplied over the topics' configs, as each broker gave them.
func (p *Policy) OnBrokers(topics []live.Topic, told map[int32]map[string]config.Layers, failures map[int32]error) *Brokers {
	byName := make(map[string]live.Topic, len(topics))
	for _, topic := range topics {
		byName[topic.Name] = topic
	}
	b := &Brokers{byID: map[int32]*Policy{}, failures: failures, assuming: p.options.AssumeDefaults}
	for id, layers := range told {
		own := p.changed()
		own.options.Cluster = &Consulted{nodeID: id, serving: true, topics: byName, layers: layers}
		b.byID[id] = own
	}
	return b
}

// Stored is [Policy.Stored] for every broker.
func (b *Brokers) Stored() *Brokers {
	stored := &Brokers{byID: map[int32]*Policy{}, failures: b.failures, assuming: b.assuming}
	for id, p := range b.byID {
		stored.byID[id] = p.Stored()
	}
	return stored
}

// Of returns a broker's policy, if the broker gave the topic's configs.
func (b *Brokers) Of(id int32, topic string) (*Policy, error) {
	if p := b.byID[id]; p != nil {
		if _, told := p.options.Cluster.TopicConfigs(topic); told {
			return p, nil
		}
	}
	return nil, fmt.Errorf("broker %d did not give its configs: %w", id, cmp.Or(b.failures[id], errors.New("it was not asked")))
}

// SharedRules are the rules for a deletion from every replica of a partition: those of the broker that keeps records longest.
type SharedRules struct {
	Rules
	// Policy is that broker's.
	Policy *Policy
	// Differs says how another replica's broker keeps less, or is "".
	Differs string
	// Doubt says why a broker that did not answer may keep more. It is nil if the user lets kdir assume that it does not.
	Doubt error
}

// Rules returns the rules for a partition with these replicas. Among equals, the first replica's broker gives them.
func (b *Brokers) Rules(topic string, replicas []int32) (shared SharedRules, err error) {
	type answer struct {
		id    int32
		rules Rules
	}
	var answers []answer
	var silence error
	for _, id := range replicas {
		p, err := b.Of(id, topic)
		if err != nil {
			silence = cmp.Or(silence, err)
			continue
		}
		rules, err := b.rulesOn(id, p, topic)
		if err != nil {
			return shared, err
		}
		answers = append(answers, answer{id, rules})
	}
	if len(answers) == 0 {
		return shared, cmp.Or(silence, errors.New("the partition has no replica"))
	}
	byLifetime := func(a, b answer) int { return cmp.Compare(a.rules.lifetime(), b.rules.lifetime()) }
	longest, shortest := slices.MaxFunc(answers, byLifetime), slices.MinFunc(answers, byLifetime)
	shared = SharedRules{Rules: longest.rules, Policy: b.byID[longest.id]}
	if byLifetime(longest, shortest) != 0 {
		shared.Differs = fmt.Sprintf("broker %d has %s, and broker %d has %s",
			longest.id, longest.rules.describeLifetime(), shortest.id, shortest.rules.describeLifetime())
	}
	if silence != nil {
		shared.markInherited(silence, b.assuming)
	}
	return shared, nil
}

func (b *Brokers) rulesOn(id int32, p *Policy, topic string) (Rules, error) {
	if topic != b.recentTopic {
		b.recentTopic, b.recent = topic, map[int32]Rules{}
	}
	if rules, resolved := b.recent[id]; resolved {
		return rules, nil
	}
	rules, err := p.resolveRules(topic)
	if err == nil {
		b.recent[id] = rules
	}
	return rules, err
}

// markInherited marks as assumed the settings that a silent broker could have its own value for.
func (s *SharedRules) markInherited(silence error, assuming bool) {
	deciding := []*Setting{&s.Cleanup}
	if s.Millis != nil {
		s.Millis = new(*s.Millis) // the broker's own rules share it
		deciding = append(deciding, s.Millis)
	}
	for _, setting := range deciding {
		setting.Assumed = setting.Source != config.SourceTopic
		if setting.Assumed && !assuming {
			s.Doubt = &UnknownError{
				setting.Name,
				"the topic inherits it, and " + silence.Error(),
				"pass --assume-defaults if that broker has the same settings as the others",
			}
		}
	}
}

// lifetime returns the milliseconds for which the time limit keeps a record.
func (r Rules) lifetime() int64 {
	if millis, timed := InForce(r.Millis); timed {
		return millis
	}
	return math.MaxInt64
}

func (r Rules) describeLifetime() string {
	setting := cmp.Or(r.Millis, &r.Cleanup)
	return fmt.Sprintf("%s (%s)", Pair(setting.Name, setting.Value.Value), setting.Origin)
}
