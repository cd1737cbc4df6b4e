package live

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
)

// Refusals are the partitions of one request that a broker turned down.
type Refusals map[store.TopicPartition]error

// add ignores the codes that mean there was nothing to do.
func (r Refusals) add(topic string, partition int32, err error, harmless ...error) {
	if err != nil && !slices.ContainsFunc(harmless, func(code error) bool { return errors.Is(err, code) }) {
		r[store.TopicPartition{Topic: topic, Partition: partition}] = err
	}
}

func numbersByTopic(partitions []store.TopicPartition) map[string][]int32 {
	numbers := map[string][]int32{}
	for _, tp := range partitions {
		numbers[tp.Topic] = append(numbers[tp.Topic], tp.Partition)
	}
	return numbers
}

// Serving returns the ids of the brokers that are up now.
func (c *Client) Serving(ctx context.Context) ([]int32, error) {
	metadata, err := ask[*kmsg.MetadataResponse](ctx, c, c.home, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil {
		return nil, err
	}
	ids := make([]int32, len(metadata.Brokers))
	for i, b := range metadata.Brokers {
		ids[i] = b.NodeID
	}
	return ids, nil
}

// Reassignment is a change of replicas that is in flight. Replicas includes both the added and the removed replicas.
type Reassignment struct{ Replicas, Adding, Removing []int32 }

// Reassignments returns all that are in flight, as the controller has them.
func (c *Client) Reassignments(ctx context.Context) (map[store.TopicPartition]Reassignment, error) {
	response, err := askController(ctx, c, &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: c.timeoutMillis()},
		func(r *kmsg.ListPartitionReassignmentsResponse) int16 { return r.ErrorCode })
	if err != nil {
		return nil, err
	}
	moving := map[store.TopicPartition]Reassignment{}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			moving[store.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = Reassignment{
				p.Replicas,
				p.AddingReplicas,
				p.RemovingReplicas,
			}
		}
	}
	return moving, refusal(response.ErrorCode, response.ErrorMessage)
}

// Reassign gives partitions new replicas. Nil cancels a partition's reassignment, if it has one.
func (c *Client) Reassign(ctx context.Context, targets map[store.TopicPartition][]int32) (Refusals, error) {
	refused := Refusals{}
	if len(targets) == 0 {
		return refused, nil
	}
	request := &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: c.timeoutMillis(), AllowReplicationFactorChange: true}
	for topic, numbers := range numbersByTopic(slices.Collect(maps.Keys(targets))) {
		t := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: topic}
		for _, n := range numbers {
			replicas := targets[store.TopicPartition{Topic: topic, Partition: n}]
			t.Partitions = append(t.Partitions,
				kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: n, Replicas: replicas})
		}
		request.Topics = append(request.Topics, t)
	}
	response, err := askController(ctx, c, request, func(r *kmsg.AlterPartitionAssignmentsResponse) int16 { return r.ErrorCode })
	if err != nil {
		return nil, err
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			refused.add(t.Topic, p.Partition, refusal(p.ErrorCode, p.ErrorMessage), kerr.NoReassignmentInProgress)
		}
	}
	return refused, refusal(response.ErrorCode, response.ErrorMessage)
}

// MoveToDir makes a broker copy its replica to one of its log dirs. Naming the dir
// that the replica is in cancels a copy. A replica that is yet to come will be created there.
func (c *Client) MoveToDir(ctx context.Context, broker int32, tp store.TopicPartition, dir string) error {
	request := &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: tp.Topic, Partitions: []int32{tp.Partition}}}},
	}}
	response, err := ask[*kmsg.AlterReplicaLogDirsResponse](ctx, c, c.broker(broker), request)
	if err != nil {
		return err
	}
	topic, topicErr := only(response.Topics)
	answer, partitionErr := only(topic.Partitions)
	if answer.ErrorCode == kerr.ReplicaNotAvailable.Code {
		return nil
	}
	return cmp.Or(topicErr, partitionErr, refusal(answer.ErrorCode, nil))
}

// ElectPreferred makes the first replica of each partition its leader, if that is in sync.
func (c *Client) ElectPreferred(ctx context.Context, partitions []store.TopicPartition) (Refusals, error) {
	return c.elect(ctx, 0, partitions)
}

// ElectUnclean gives each partition that has no leader to the first of its replicas that is up, whatever that lacks.
func (c *Client) ElectUnclean(ctx context.Context, partitions []store.TopicPartition) (Refusals, error) {
	return c.elect(ctx, 1, partitions)
}

func (c *Client) elect(ctx context.Context, electionType int8, partitions []store.TopicPartition) (Refusals, error) {
	refused := Refusals{}
	if len(partitions) == 0 {
		return refused, nil // a request without partitions would mean all of them
	}
	request := &kmsg.ElectLeadersRequest{ElectionType: electionType, TimeoutMillis: c.timeoutMillis()}
	for topic, numbers := range numbersByTopic(partitions) {
		request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: numbers})
	}
	// A ZooKeeper broker that is not the controller says so for each partition.
	response, err := askController(ctx, c, request, func(r *kmsg.ElectLeadersResponse) int16 {
		if r.ErrorCode == 0 && len(r.Topics) > 0 && len(r.Topics[0].Partitions) > 0 {
			return r.Topics[0].Partitions[0].ErrorCode
		}
		return r.ErrorCode
	})
	if err != nil {
		return nil, err
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			refused.add(t.Topic, p.Partition, refusal(p.ErrorCode, p.ErrorMessage), kerr.ElectionNotNeeded)
		}
	}
	return refused, refusal(response.ErrorCode, nil)
}
