package live

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/kraft"
)

// NewTopic asks for a topic.
type NewTopic struct {
	Name                          string
	Partitions, ReplicationFactor int32     // 0 for the cluster's default
	Assignment                    [][]int32 // the replicas of each partition, instead of those two
	Configs                       map[string]*string
}

// CreateTopic returns the topic with the cluster's defaults filled in.
func (c *Client) CreateTopic(ctx context.Context, topic NewTopic, validateOnly bool) (NewTopic, error) {
	const unset = -1
	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic.Name, NumPartitions: unset, ReplicationFactor: unset}
	if len(topic.Assignment) == 0 {
		wanted.NumPartitions = cmp.Or(topic.Partitions, unset)
		wanted.ReplicationFactor = cmp.Or(int16(topic.ReplicationFactor), unset)
	}
	for partition, replicas := range topic.Assignment {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: replicas})
	}
	for _, name := range slices.Sorted(maps.Keys(topic.Configs)) {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: topic.Configs[name]})
	}
	request := &kmsg.CreateTopicsRequest{
		Topics:        []kmsg.CreateTopicsRequestTopic{wanted},
		TimeoutMillis: c.timeoutMillis(),
		ValidateOnly:  validateOnly,
	}
	response, err := askController(ctx, c, request, func(r *kmsg.CreateTopicsResponse) int16 {
		answer, _ := only(r.Topics)
		return answer.ErrorCode
	})
	if err != nil {
		return topic, err
	}
	answer, err := only(response.Topics)
	if answer.NumPartitions > 0 {
		topic.Partitions, topic.ReplicationFactor = answer.NumPartitions, int32(answer.ReplicationFactor)
	}
	return topic, cmp.Or(err, refusal(answer.ErrorCode, answer.ErrorMessage))
}

// GrowTopic raises a topic's partitions to count. An assignment lists the replicas of the new ones.
func (c *Client) GrowTopic(ctx context.Context, name string, count int32, assignment [][]int32, validateOnly bool) error {
	wanted := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
	for _, replicas := range assignment {
		wanted.Assignment = append(wanted.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	request := &kmsg.CreatePartitionsRequest{
		Topics:        []kmsg.CreatePartitionsRequestTopic{wanted},
		TimeoutMillis: c.timeoutMillis(),
		ValidateOnly:  validateOnly,
	}
	response, err := askController(ctx, c, request, func(r *kmsg.CreatePartitionsResponse) int16 {
		answer, _ := only(r.Topics)
		return answer.ErrorCode
	})
	if err != nil {
		return err
	}
	answer, err := only(response.Topics)
	return cmp.Or(err, refusal(answer.ErrorCode, answer.ErrorMessage))
}

// DeleteTopic deletes a topic, by its id if that is known, so that a new one
// of the same name is spared. The protocol has no way only to validate that.
func (c *Client) DeleteTopic(ctx context.Context, name string, id *kraft.UUID) error {
	topic := kmsg.DeleteTopicsRequestTopic{Topic: &name}
	if id != nil {
		topic = kmsg.DeleteTopicsRequestTopic{TopicID: *id}
	}
	request := &kmsg.DeleteTopicsRequest{
		TopicNames:    []string{name},
		Topics:        []kmsg.DeleteTopicsRequestTopic{topic},
		TimeoutMillis: c.timeoutMillis(),
	}
	response, err := askController(ctx, c, request, func(r *kmsg.DeleteTopicsResponse) int16 {
		answer, _ := only(r.Topics)
		return answer.ErrorCode
	})
	if err != nil {
		return err
	}
	answer, err := only(response.Topics)
	return cmp.Or(err, refusal(answer.ErrorCode, answer.ErrorMessage))
}

// CheckDeletable fails if the brokers' settings or this user's rights show that DeleteTopic would be refused.
// It passes where those cannot be seen, as the settings of a dedicated controller cannot.
func (c *Client) CheckDeletable(ctx context.Context, topics []string) error {
	if c.deletionIsDisabled(ctx) {
		return errors.New("the brokers set delete.topic.enable=false, so no topic may be deleted")
	}
	// All on the cluster allows every deletion. A broker does not list Delete among those rights, but does list Alter.
	if c.CheckClusterRight(ctx, "", kmsg.ACLOperationAlter) == nil {
		return nil
	}
	return errors.Join(store.Each(topics, func(topic string) error {
		err := c.CheckTopicRights(ctx, "the deletion would be refused", topic, kmsg.ACLOperationDelete)
		if errors.As(err, new(*MissingRightError)) {
			return err
		}
		return nil
	})...)
}

// deletionIsDisabled reports whether every broker forbids deleting topics, and one of them is the controller.
func (c *Client) deletionIsDisabled(ctx context.Context) bool {
	enabled, _ := c.BrokerValues(ctx, "delete.topic.enable")
	allows := func(value string) bool { return !strings.EqualFold(value, "false") }
	if len(enabled) == 0 || slices.ContainsFunc(enabled, allows) {
		return false
	}
	roles, err := c.BrokerValues(ctx, "process.roles") // it is empty under ZooKeeper
	return err == nil && (strings.Join(roles, "") == "" || strings.Contains(strings.Join(roles, ","), "controller"))
}
