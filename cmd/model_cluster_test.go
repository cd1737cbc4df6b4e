package cmd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/ui"
	"kdir/store/storetest"
)

const modelDiskBytes = 100e9

// modelCluster adds what kfake lacks: replicas that lie on brokers and in log dirs, and moves of them.
// A move shows as in flight once, and is done at the next look.
type modelCluster struct {
	*fakeCluster
	mutex   sync.Mutex
	brokers []kmsg.MetadataResponseBroker
	topics  map[string]*modelTopic
	dirs    []string // of every broker
	down    []int32
	// whileMoving, if set, is called in place of finishing the moves.
	whileMoving func()
}

type modelTopic struct {
	id         [16]byte
	partitions []*modelPartition
}

type modelPartition struct {
	leader        int32
	replicas, isr []int32
	bytes         int64
	dir, future   map[int32]string // by broker; a replica without an entry is in the first dir
	target        []int32          // of a reassignment in flight
	seenMoving    bool
}

// newModelCluster starts the brokers 0 to count-1. Until model is called it is plain kfake.
func newModelCluster(t *testing.T, count int, options ...kfake.Opt) *modelCluster {
	cluster := storetest.OK(
		kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(count), kfake.ClusterID("fake-id")}, options...)...),
	)
	t.Cleanup(cluster.Close)
	return &modelCluster{
		fakeCluster: &fakeCluster{Cluster: cluster, t: t},
		topics:      map[string]*modelTopic{},
		dirs:        []string{"/disk1"},
	}
}

// model takes over the topics that exist now, with every replica on broker 0.
func (m *modelCluster) model() *modelCluster {
	client := storetest.OK(kgo.NewClient(kgo.SeedBrokers(m.ListenAddrs()...)))
	defer client.Close()
	metadata := storetest.OK(kmsg.NewPtrMetadataRequest().RequestWith(m.t.Context(), client))
	m.brokers = metadata.Brokers
	for _, topic := range metadata.Topics {
		m.topics[*topic.Topic] = &modelTopic{id: topic.TopicID, partitions: make([]*modelPartition, len(topic.Partitions))}
		for i := range topic.Partitions {
			m.place(*topic.Topic, i, 0)
		}
	}
	handle(m, func(request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) {
		response.ClusterID, response.ControllerID = metadata.ClusterID, metadata.ControllerID
		m.metadata(request, response)
	})
	handle(m, func(_ *kmsg.DescribeClusterRequest, response *kmsg.DescribeClusterResponse) {
		for _, b := range m.brokers {
			response.Brokers = append(
				response.Brokers,
				kmsg.DescribeClusterResponseBroker{
					NodeID:   b.NodeID,
					Host:     b.Host,
					Port:     b.Port,
					IsFenced: slices.Contains(m.down, b.NodeID),
				},
			)
		}
	})
	handle(m, m.describeLogDirs)
	handle(m, m.alterLogDirs)
	handle(m, m.reassign)
	handle(m, m.listReassignments)
	handle(m, m.elect)
	return m
}

// handle has the model answer one kind of request.
func handle[Request kmsg.Request, Response kmsg.Response](m *modelCluster, fill func(Request, Response)) {
	var kind Request
	m.answer(kmsg.Key(kind.Key()), func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind()
		m.change(func() { fill(request.(Request), response.(Response)) })
		return response
	})
}

// change runs with the model locked.
func (m *modelCluster) change(edit func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	edit()
}

// place gives a partition of 1 GB its replicas, all in sync, of which the first leads.
func (m *modelCluster) place(topic string, partition int, replicas ...int32) {
	storetest.Must(m.t, m.MoveTopicPartition(topic, int32(partition), replicas[0]))
	m.SetFollowers(topic, int32(partition), replicas[1:])
	m.change(func() {
		m.topics[topic].partitions[partition] = &modelPartition{
			leader:   replicas[0],
			replicas: replicas,
			isr:      replicas,
			bytes:    1e9,
			dir:      map[int32]string{},
			future:   map[int32]string{},
		}
	})
}

func (m *modelCluster) eachPartition(visit func(topic string, index int32, p *modelPartition)) {
	for _, name := range slices.Sorted(maps.Keys(m.topics)) {
		for i, p := range m.topics[name].partitions {
			visit(name, int32(i), p)
		}
	}
}

func notIn(ids, others []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(others, id) })
}

// holders are the replicas, and those that a reassignment is adding.
func (p *modelPartition) holders() []int32 {
	return slices.Concat(p.target, notIn(p.replicas, p.target))
}

func (m *modelCluster) metadata(request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) {
	response.Brokers = slices.DeleteFunc(slices.Clone(m.brokers),
		func(b kmsg.MetadataResponseBroker) bool { return slices.Contains(m.down, b.NodeID) })
	var names []string
	for _, asked := range request.Topics {
		if asked.Topic != nil {
			names = append(names, *asked.Topic)
			continue
		}
		for name, topic := range m.topics {
			if topic.id == asked.TopicID {
				names = append(names, name)
			}
		}
	}
	if request.Topics == nil {
		names = slices.Sorted(maps.Keys(m.topics))
	}
	for _, name := range names {
		told := kmsg.NewMetadataResponseTopic()
		told.Topic, told.ErrorCode = &name, kerr.UnknownTopicOrPartition.Code
		if topic := m.topics[name]; topic != nil {
			told.ErrorCode, told.TopicID = 0, topic.id
			for i, p := range topic.partitions {
				told.Partitions = append(told.Partitions, kmsg.MetadataResponseTopicPartition{
					Partition: int32(i), Leader: p.leader, LeaderEpoch: -1, Replicas: p.holders(), ISR: notIn(p.isr, m.down),
				})
			}
		}
		response.Topics = append(response.Topics, told)
	}
}

func (m *modelCluster) describeLogDirs(request *kmsg.DescribeLogDirsRequest, response *kmsg.DescribeLogDirsResponse) {
	broker := m.CurrentNode()
	for _, path := range m.dirs {
		dir := kmsg.DescribeLogDirsResponseDir{Dir: path, TotalBytes: modelDiskBytes, UsableBytes: modelDiskBytes}
		m.eachPartition(func(topic string, index int32, p *modelPartition) {
			future := p.future[broker] == path
			if !slices.Contains(p.holders(), broker) || !future && cmp.Or(p.dir[broker], m.dirs[0]) != path {
				return
			}
			replica := kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: p.bytes, IsFuture: future}
			if future || !slices.Contains(p.replicas, broker) {
				replica.Size /= 2
			}
			dir.UsableBytes -= replica.Size
			if request.Topics == nil ||
				slices.ContainsFunc(request.Topics,
					func(asked kmsg.DescribeLogDirsRequestTopic) bool { return asked.Topic == topic }) {
				dir.Topics = append(
					dir.Topics,
					kmsg.DescribeLogDirsResponseDirTopic{
						Topic:      topic,
						Partitions: []kmsg.DescribeLogDirsResponseDirTopicPartition{replica},
					},
				)
			}
		})
		response.Dirs = append(response.Dirs, dir)
	}
}

func (m *modelCluster) alterLogDirs(request *kmsg.AlterReplicaLogDirsRequest, response *kmsg.AlterReplicaLogDirsResponse) {
	broker, path, asked := m.CurrentNode(), request.Dirs[0].Dir, request.Dirs[0].Topics[0]
	p := m.topics[asked.Topic].partitions[asked.Partitions[0]]
	answer := kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: asked.Partitions[0]}
	switch {
	case !slices.Contains(p.holders(), broker):
		p.dir[broker], answer.ErrorCode = path, kerr.ReplicaNotAvailable.Code
	case cmp.Or(p.dir[broker], m.dirs[0]) == path:
		delete(p.future, broker)
	default:
		p.future[broker], p.seenMoving = path, false
	}
	response.Topics = []kmsg.AlterReplicaLogDirsResponseTopic{
		{Topic: asked.Topic, Partitions: []kmsg.AlterReplicaLogDirsResponseTopicPartition{answer}},
	}
}

func (m *modelCluster) reassign(request *kmsg.AlterPartitionAssignmentsRequest, _ *kmsg.AlterPartitionAssignmentsResponse) {
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			p := m.topics[topic.Topic].partitions[asked.Partition]
			if p.target, p.seenMoving = asked.Replicas, false; len(notIn(p.target, p.replicas)) == 0 {
				p.finishReassignment()
			}
		}
	}
}

func (p *modelPartition) finishReassignment() {
	if p.target == nil {
		return
	}
	p.replicas, p.isr, p.target = p.target, notIn(p.target, notIn(p.replicas, p.isr)), nil
	if !slices.Contains(p.replicas, p.leader) {
		p.leader = p.replicas[0]
	}
}

func (m *modelCluster) listReassignments(
	_ *kmsg.ListPartitionReassignmentsRequest,
	response *kmsg.ListPartitionReassignmentsResponse,
) {
	m.eachPartition(func(topic string, index int32, p *modelPartition) {
		switch {
		case p.target == nil && len(p.future) == 0:
		case m.whileMoving != nil:
			m.whileMoving()
		case p.seenMoving:
			p.finishReassignment()
			maps.Copy(p.dir, p.future)
			clear(p.future)
		default:
			p.seenMoving = true
		}
		if p.target != nil {
			response.Topics = append(
				response.Topics,
				kmsg.ListPartitionReassignmentsResponseTopic{
					Topic: topic,
					Partitions: []kmsg.ListPartitionReassignmentsResponseTopicPartition{
						{
							Partition:        index,
							Replicas:         p.holders(),
							AddingReplicas:   notIn(p.target, p.replicas),
							RemovingReplicas: notIn(p.replicas, p.target),
						},
					},
				},
			)
		}
	})
}

func (m *modelCluster) elect(request *kmsg.ElectLeadersRequest, _ *kmsg.ElectLeadersResponse) {
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			if p := m.topics[topic.Topic].partitions[index]; slices.Contains(p.isr, p.replicas[0]) {
				p.leader = p.replicas[0]
			}
		}
	}
}

// withBrokerConfigs gives each broker dynamic configs of its own, which kfake shares. The cluster's have the name "".
func (m *modelCluster) withBrokerConfigs() map[string]map[string]string {
	configs := map[string]map[string]string{"": {}}
	for _, b := range m.brokers {
		configs[fmt.Sprint(b.NodeID)] = map[string]string{}
	}
	m.answer(kmsg.IncrementalAlterConfigs, func(request kmsg.Request) kmsg.Response {
		asked := request.(*kmsg.IncrementalAlterConfigsRequest).Resources[0]
		if asked.ResourceType != kmsg.ConfigResourceTypeBroker {
			return nil
		}
		m.change(func() {
			for _, c := range asked.Configs {
				if delete(configs[asked.ResourceName], c.Name); c.Op == kmsg.IncrementalAlterConfigOpSet {
					configs[asked.ResourceName][c.Name] = *c.Value
				}
			}
		})
		response := request.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
		response.Resources = []kmsg.IncrementalAlterConfigsResponseResource{
			{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName},
		}
		return response
	})
	m.answer(kmsg.DescribeConfigs, func(request kmsg.Request) kmsg.Response {
		resources := request.(*kmsg.DescribeConfigsRequest).Resources
		if len(resources) == 0 || resources[0].ResourceType != kmsg.ConfigResourceTypeBroker {
			return nil
		}
		told := kmsg.DescribeConfigsResponseResource{
			ResourceType: kmsg.ConfigResourceTypeBroker,
			ResourceName: resources[0].ResourceName,
		}
		source := kmsg.ConfigSourceDynamicBrokerConfig
		if told.ResourceName == "" {
			source = kmsg.ConfigSourceDynamicDefaultBrokerConfig
		}
		m.change(func() {
			for key, value := range configs[told.ResourceName] {
				told.Configs = append(told.Configs,
					kmsg.DescribeConfigsResponseResourceConfig{Name: key, Value: &value, Source: source})
			}
		})
		response := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
		response.Resources = []kmsg.DescribeConfigsResponseResource{told}
		return response
	})
	return configs
}

// interrupt runs a command until Kafka is at work on its moves, which then stay in flight.
func (m *modelCluster) interrupt(line string) {
	m.t.Helper()
	ctx, stop := context.WithCancel(m.t.Context())
	defer stop()
	m.change(func() { m.whileMoving = stop })
	var out strings.Builder
	a := newApp(ui.Streams{In: strings.NewReader(""), Out: &out, Err: &out}, func(string) string { return "" }, time.Now)
	exit := a.execute(ctx, append(commandWords(line), "--settings", os.DevNull, "--bootstrap-server", m.ListenAddrs()[0]))
	if exit != exitFailed || !strings.Contains(out.String(), "--cancel") {
		m.t.Fatalf("kdir %s exits %d when it is interrupted:\n%s", line, exit, &out)
	}
}
