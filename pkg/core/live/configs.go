package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/core/config"
	"kdir/store"
)

// AnyBroker leaves it to the client which broker answers.
const AnyBroker int32 = -1

// TopicConfigs returns every config of the named topics, sorted, as one broker
// has them: what a topic inherits may differ between brokers. Along with an error it returns the configs that it did get.
func (c *Client) TopicConfigs(ctx context.Context, broker int32, names []string) (map[string][]config.Value, error) {
	return c.describeConfigs(ctx, c.broker(broker), kmsg.ConfigResourceTypeTopic, names, nil, true)
}

// TopicValues is TopicConfigs without the synonyms, which are most of the broker's work.
func (c *Client) TopicValues(ctx context.Context, names []string) (map[string][]config.Value, error) {
	return c.describeConfigs(ctx, c.home, kmsg.ConfigResourceTypeTopic, names, nil, false)
}

// TopicLayers is TopicConfigs in the form from which settings are resolved.
func (c *Client) TopicLayers(ctx context.Context, broker int32, names []string) (map[string]config.Layers, error) {
	described, err := c.TopicConfigs(ctx, broker, names)
	layers := make(map[string]config.Layers, len(described))
	for name, values := range described {
		layers[name] = layersOf(values)
		addUnlisted(layers[name], values)
	}
	return layers, err
}

// TopicSettings is TopicLayers for only a few keys, and without their sources. That is far less work.
func (c *Client) TopicSettings(ctx context.Context, names, keys []string) (map[string]config.Layers, error) {
	described, err := c.describeConfigs(ctx, c.home, kmsg.ConfigResourceTypeTopic, names,
		append(slices.Clip(keys), "message.format.version", config.InternalSegmentBytes), false)
	layers := make(map[string]config.Layers, len(described))
	for name, values := range described {
		own := config.Layers{Topic: map[string]string{}, Version: layersOf(values).Version}
		for _, v := range values {
			if !v.Null {
				own.Topic[v.Name] = v.Value
			}
		}
		layers[name] = own
	}
	return layers, err
}

// BrokerConfigs returns every config of a broker or, for AnyBroker, the cluster's dynamic defaults.
func (c *Client) BrokerConfigs(ctx context.Context, broker int32) ([]config.Value, error) {
	if err := c.checkUp(broker); err != nil {
		return nil, err
	}
	described, err := c.describeConfigs(ctx, c.broker(broker), kmsg.ConfigResourceTypeBroker,
		[]string{brokerResource(broker)}, nil, true)
	return described[brokerResource(broker)], err
}

// BrokerLayers is BrokerConfigs in the form from which settings are resolved.
func (c *Client) BrokerLayers(ctx context.Context, broker int32) (config.Layers, error) {
	values, err := c.BrokerConfigs(ctx, broker)
	return layersOf(values), err
}

// BrokerValues returns one config as each broker that is up has it. It leaves out the brokers that lack the key.
func (c *Client) BrokerValues(ctx context.Context, key string) ([]string, error) {
	each, errs := store.TryEach(c.up, func(b Broker) ([]config.Value, error) {
		described, err := c.describeConfigs(ctx, c.broker(b.ID), kmsg.ConfigResourceTypeBroker,
			[]string{brokerResource(b.ID)}, []string{key}, false)
		return described[brokerResource(b.ID)], err
	})
	if err := cmp.Or(errs...); errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return nil, &MissingRightError{
			Operation: kmsg.ACLOperationDescribeConfigs,
			Resource:  kmsg.ACLResourceTypeCluster,
			Effect:    key + " is unknown",
		}
	} else if err != nil {
		return nil, fmt.Errorf("the brokers' %s: %w", key, err)
	}
	var values []string
	for _, v := range slices.Concat(each...) {
		if v.Name == key && !v.Null {
			values = append(values, v.Value)
		}
	}
	return values, nil
}

func brokerResource(id int32) string {
	if id == AnyBroker {
		return ""
	}
	return strconv.Itoa(int(id))
}

// errDown means that the cluster does not list a broker as alive.
var errDown = errors.New("it is down")

func (c *Client) checkUp(id int32) error {
	switch {
	case id == AnyBroker || slices.ContainsFunc(c.up, func(b Broker) bool { return b.ID == id }):
		return nil
	case c.OnControllers():
		return errors.New("it is no controller; reach it with --bootstrap-server")
	}
	return errDown
}

func (c *Client) broker(id int32) kmsg.Requestor {
	if controller := c.controllers[id]; controller != nil {
		return controller
	}
	if id == AnyBroker || len(c.up) == 1 && c.up[0].ID == id {
		return c.home
	}
	return c.kafka.Broker(int(id))
}

func (c *Client) describeConfigs(
	ctx context.Context,
	to kmsg.Requestor,
	kind kmsg.ConfigResourceType,
	names, keys []string,
	synonyms bool,
) (map[string][]config.Value, error) {
	// A topic's configs take about 4 kB, and a response must stay far below 100 MB.
	perRequest := 2000
	if keys != nil {
		perRequest = 50_000
	}
	described := make(map[string][]config.Value, len(names))
	var errs []error
	for part := range slices.Chunk(names, perRequest) {
		request := &kmsg.DescribeConfigsRequest{IncludeSynonyms: synonyms}
		for _, name := range part {
			request.Resources = append(request.Resources,
				kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name, ConfigNames: keys})
		}
		response, err := ask[*kmsg.DescribeConfigsResponse](ctx, c, to, request)
		if err != nil {
			return described, err
		}
		for _, resource := range response.Resources {
			if err := refusal(resource.ErrorCode, resource.ErrorMessage); err != nil {
				errs = append(errs, fmt.Errorf("the configs of %s: %w", cmp.Or(resource.ResourceName, "the cluster"), err))
			} else {
				described[resource.ResourceName] = valuesOf(resource.Configs)
			}
		}
	}
	return described, errors.Join(errs...)
}

// sourceOf gives Kafka's name, which kmsg shortens for two sources.
func sourceOf(source kmsg.ConfigSource) config.Source {
	if source == kmsg.ConfigSourceGroupConfig || source == kmsg.ConfigSourceClientMetricsConfig {
		return config.Source("DYNAMIC_" + source.String())
	}
	return config.Source(source.String())
}

func valuesOf(configs []kmsg.DescribeConfigsResponseResourceConfig) []config.Value {
	values := make([]config.Value, len(configs))
	for i, c := range configs {
		v := config.Value{Name: c.Name, Value: text(c.Value), Null: c.Value == nil, Source: sourceOf(c.Source), Key: c.Name}
		for _, s := range c.ConfigSynonyms {
			v.Synonyms = append(v.Synonyms, config.Synonym{Key: s.Name, Value: text(s.Value), Source: sourceOf(s.Source)})
		}
		if len(v.Synonyms) > 0 {
			v.Key = v.Synonyms[0].Key
		}
		values[i] = v
	}
	slices.SortFunc(values, func(a, b config.Value) int { return cmp.Compare(a.Name, b.Name) })
	return values
}

// layersOf sorts every synonym back into its level.
func layersOf(values []config.Value) config.Layers {
	layers := config.Layers{
		Topic:   map[string]string{},
		Broker:  map[string]string{},
		Cluster: map[string]string{},
		Static:  map[string]string{},
		Version: config.Version44,
	}
	levels := map[config.Source]map[string]string{
		config.SourceTopic:   layers.Topic,
		config.SourceBroker:  layers.Broker,
		config.SourceCluster: layers.Cluster,
		config.SourceStatic:  layers.Static,
	}
	for _, v := range values {
		if v.Name == "message.format.version" || v.Name == "log.message.format.version" {
			layers.Version = config.Version39 // Kafka 4 has dropped the key
		}
		for _, s := range v.Synonyms {
			if level := levels[s.Source]; level != nil && !v.Null {
				level[s.Key] = s.Value
			}
		}
	}
	return layers
}

// addUnlisted makes layers give a topic the values that the broker reported. It can
// leave out the synonyms in other units, and then a log.retention.hours in its
// file shows only in the value.
func addUnlisted(layers config.Layers, values []config.Value) {
	for _, v := range values {
		if _, listed := layers.Topic[v.Name]; !listed && !v.Null && v.Source == config.SourceTopic {
			layers.Topic[v.Name] = v.Value // or a default would decide what is deleted
		}
		brokerKey := config.BrokerKey(v.Name)
		if brokerKey == "" || v.Null || v.Source == config.SourceTopic {
			continue
		}
		if resolved, err := layers.Get(v.Name); err != nil || resolved.Value != v.Value {
			layers.Static[brokerKey] = v.Value
		}
	}
}

// AlterTopicConfigs sets configs, or deletes those that are nil.
func (c *Client) AlterTopicConfigs(ctx context.Context, topic string, changes map[string]*string, validateOnly bool) error {
	return c.alterConfigs(ctx, c.home,
		kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}, changes,
		validateOnly)
}

// AlterBrokerConfigs is AlterTopicConfigs for a broker or, for AnyBroker, the cluster's defaults.
func (c *Client) AlterBrokerConfigs(ctx context.Context, broker int32, changes map[string]*string, validateOnly bool) error {
	if err := c.checkUp(broker); err != nil {
		return err
	}
	resource := kmsg.IncrementalAlterConfigsRequestResource{
		ResourceType: kmsg.ConfigResourceTypeBroker,
		ResourceName: brokerResource(broker),
	}
	return c.alterConfigs(ctx, c.broker(broker), resource, changes, validateOnly)
}

func (c *Client) alterConfigs(
	ctx context.Context,
	to kmsg.Requestor,
	resource kmsg.IncrementalAlterConfigsRequestResource,
	changes map[string]*string,
	validateOnly bool,
) error {
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{
			Name:  name,
			Value: changes[name],
			Op:    kmsg.IncrementalAlterConfigOpSet,
		}
		if change.Value == nil {
			change.Op = kmsg.IncrementalAlterConfigOpDelete
		}
		resource.Configs = append(resource.Configs, change)
	}
	request := &kmsg.IncrementalAlterConfigsRequest{
		Resources:    []kmsg.IncrementalAlterConfigsRequestResource{resource},
		ValidateOnly: validateOnly,
	}
	response, err := ask[*kmsg.IncrementalAlterConfigsResponse](ctx, c, to, request)
	if err != nil {
		return err
	}
	answer, err := only(response.Resources)
	return cmp.Or(err, refusal(answer.ErrorCode, answer.ErrorMessage))
}

// only returns the answer to a request about one thing.
func only[Answer any](answers []Answer) (answer Answer, err error) {
	if len(answers) != 1 {
		return answer, fmt.Errorf("the broker gave %d answers to one question", len(answers))
	}
	return answers[0], nil
}
