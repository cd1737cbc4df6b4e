package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/core/filter"
	"kdir/store"
)

// ErrStarting means that a broker answers before it has heard of the cluster, as one under ZooKeeper does.
var ErrStarting = errors.New("the broker is still starting, and does not know the cluster's brokers and topics yet")

const topicsMayBeHidden = "some topics may be hidden"

// HiddenTopics is what a list of all topics leaves out.
type HiddenTopics struct {
	// Names are topics that exist, and that this user may not describe.
	Names []string
	// Unproven says why there may be others, or is nil.
	Unproven error
}

// Among returns why a list of the matching topics may be incomplete, or nil if the list is complete.
func (h HiddenTopics) Among(match func(topic string) bool) error {
	if names := slices.DeleteFunc(slices.Clone(h.Names), func(name string) bool { return !match(name) }); len(names) > 0 {
		return cannotDescribe("some topics are hidden", kmsg.ACLResourceTypeTopic, names...)
	}
	return h.Unproven
}

// HiddenTopics checks an answer of AllTopics, in a few requests for each broker.
//
// The brokers' log dirs name every topic that has a replica on a working disk, whatever the
// ACLs on it. Where a replica may lie elsewhere, only the right to describe every name shows that the list is complete.
func (c *Client) HiddenTopics(ctx context.Context, listed []Topic) HiddenTopics {
	patterns, err := c.aclPatterns(ctx, kmsg.ACLResourceTypeTopic, topicsMayBeHidden)
	if patterns == nil {
		return HiddenTopics{Unproven: err}
	}
	brokers, everyBroker := c.registeredBrokers(ctx)
	stored, everyDir := c.storedTopics(ctx, brokers)
	for _, t := range listed {
		delete(stored, t.Name)
	}
	var hidden HiddenTopics
	// A topic that is not denied was created or deleted between the two requests.
	hidden.Names, hidden.Unproven = c.deniedTopics(ctx, slices.Collect(maps.Keys(stored)))
	if hidden.Unproven == nil && (!everyBroker || !everyDir) {
		denied, err := c.deniedTopics(ctx, slices.Collect(maps.Keys(patterns)))
		hidden.Unproven = cmp.Or(err, deniedPatterns(topicsMayBeHidden, kmsg.ACLResourceTypeTopic, patterns, denied))
	}
	return hidden
}

// MissingTopics says why an answer of AllTopics may lack topics that a filter selects. It returns nil if the list is complete.
func (c *Client) MissingTopics(ctx context.Context, listed []Topic, f filter.Filter) error {
	if f.IsLiteral() {
		return c.checkTopicsVisible(ctx, Unmatched(f.Topics, listed))
	}
	return c.HiddenTopics(ctx, listed).Among(f.MatchTopic)
}

// Select returns the topics that a filter selects, each with only its selected partitions. It fails if some may be hidden.
func (c *Client) Select(ctx context.Context, f filter.Filter) ([]Topic, error) {
	topics, err := c.AllTopics(ctx)
	if err == nil {
		err = c.MissingTopics(ctx, topics, f)
	}
	if err != nil {
		return nil, err
	}
	return Selected(topics, f)
}

// Selected returns a copy of the topics with only the partitions that a filter selects, which must exist.
func Selected(topics []Topic, f filter.Filter) ([]Topic, error) {
	if _, err := filter.Apply(f, PartitionsOf(topics)); err != nil {
		return nil, err
	}
	return Keep(topics, func(tp store.TopicPartition) bool { return f.Match(tp.Topic, tp.Partition) }), nil
}

// Unmatched returns the names and patterns that match none of the topics, which are in order.
func Unmatched(patterns []string, topics []Topic) []string {
	return slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool {
		if filter.IsPattern(pattern) {
			return slices.ContainsFunc(topics, func(t Topic) bool { return filter.Glob(pattern, t.Name) })
		}
		_, found := slices.BinarySearchFunc(topics, pattern, func(t Topic, name string) int { return cmp.Compare(t.Name, name) })
		return found
	})
}

// checkTopicsVisible fails if this user may not describe some of the topics, whether or not they exist.
func (c *Client) checkTopicsVisible(ctx context.Context, names []string) error {
	denied, err := c.deniedTopics(ctx, names)
	if len(denied) > 0 {
		return cannotDescribe("the topic is hidden, if it exists", kmsg.ACLResourceTypeTopic, denied...)
	}
	return err
}

// deniedTopics returns the names that this user may not describe, sorted.
func (c *Client) deniedTopics(ctx context.Context, names []string) (denied []string, _ error) {
	if len(names) == 0 {
		return nil, nil
	}
	metadata, err := ask[*kmsg.MetadataResponse](ctx, c, c.home, metadataOf(names))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", topicsMayBeHidden, err)
	}
	for _, t := range metadata.Topics {
		if t.ErrorCode == kerr.TopicAuthorizationFailed.Code {
			denied = append(denied, text(t.Topic))
		}
	}
	slices.Sort(denied)
	return denied, nil
}

// storedTopics returns the topics that have a log on some brokers, and whether every log dir answered.
func (c *Client) storedTopics(ctx context.Context, brokers []Broker) (names map[string]bool, everyDir bool) {
	dirs, err := c.logDirs(ctx, IDsOf(brokers), nil)
	names, everyDir = map[string]bool{}, err == nil
	for _, dir := range dirs {
		everyDir = everyDir && dir.Err == nil
		for _, r := range dir.Replicas {
			names[r.Topic] = true
		}
	}
	return names, everyDir
}

// awaitTopics distinguishes an empty cluster from a starting broker, which has logs of topics that it does not know yet.
func (c *Client) awaitTopics(ctx context.Context) ([]Topic, error) {
	for deadline := time.Now().Add(c.timeout); ; {
		stored, _ := c.storedTopics(ctx, c.up)
		if len(stored) == 0 {
			return nil, nil
		}
		denied, err := c.deniedTopics(ctx, slices.Collect(maps.Keys(stored)))
		if err != nil {
			return nil, err
		}
		topics, err := c.topics(ctx, c.home, &kmsg.MetadataRequest{})
		if err != nil || len(topics) > 0 || len(denied) == len(stored) {
			return topics, err
		}
		if time.Now().After(deadline) || !Pause(ctx, startPause) {
			return nil, ErrStarting
		}
	}
}

// startPause is the time between two questions to a broker that is starting.
const startPause = 100 * time.Millisecond
