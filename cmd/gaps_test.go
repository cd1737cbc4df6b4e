package cmd

import (
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/storetest"
)

// starting answers so many Metadata requests with no topic, as a ZooKeeper-mode broker does before it has heard of any.
func (c *fakeCluster) starting(answers int64, knowsBrokers bool) {
	var answered atomic.Int64
	port := c.port()
	c.answer(kmsg.Metadata, func(request kmsg.Request) kmsg.Response {
		if answered.Add(1) > answers {
			return nil
		}
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		if knowsBrokers {
			response.Brokers = []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: port}}
		}
		return response
	})
}

func TestLiveAStartingBrokerIsNoEmptyCluster(t *testing.T) {
	for name, knowsBrokers := range map[string]bool{"no brokers": false, "no topics": true} {
		t.Run(name, func(t *testing.T) {
			c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
			c.starting(1<<30, knowsBrokers)
			c.kdir(exitFailed, "assert --timeout 2s 'brokers_down == 0' 'under_replicated_partitions == 0'", "still starting")
		})
		t.Run(name+" at first", func(t *testing.T) {
			c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
			c.starting(4, knowsBrokers)
			c.kdir(exitDone, "topics list", "orders")
		})
	}
}

func TestLiveAFailedCoordinatorIsNoLackOfGroups(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(31, "__consumer_offsets")).withOrders()
	const trim = "records delete --topic orders --partition 0 --before-offset 3 --keep-unread --dry-run"
	c.kdir(exitDone, trim)
	c.kdir(exitDone, "assert 'lag < 100'")
	c.answer(kmsg.DescribeGroups, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.DescribeGroupsResponse)
		for _, group := range request.(*kmsg.DescribeGroupsRequest).Groups {
			response.Groups = append(response.Groups, kmsg.DescribeGroupsResponseGroup{Group: group})
		}
		if len(response.Groups) > 7 || len(response.Groups) == 1 {
			response.Groups[7%len(response.Groups)].ErrorCode = kerr.NotCoordinator.Code
		}
		return response
	})
	c.kdir(exitFailed, trim, "the coordinator of __consumer_offsets-7: it has failed to load")
	c.kdir(exitFailed, "assert 'lag < 100'", "__consumer_offsets-7")
}

func TestLiveACoordinatorBehindItsEarlierLeaderMayHideCommits(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(3, store.OffsetsTopic)).withOrders()
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders --to-latest --yes")
	var refusals atomic.Int64
	c.answer(kmsg.ListOffsets, func(request kmsg.Request) kmsg.Response {
		asked := request.(*kmsg.ListOffsetsRequest).Topics
		if len(asked) != 1 || asked[0].Topic != store.OffsetsTopic || refusals.Add(-1) < 0 {
			return nil
		}
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: store.OffsetsTopic}}
		for _, p := range asked[0].Partitions {
			answer := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition}
			if p.Partition == coordinator.PartitionFor("billing", 3) {
				answer.ErrorCode = kerr.OffsetNotAvailable.Code
			}
			response.Topics[0].Partitions = append(response.Topics[0].Partitions, answer)
		}
		return response
	})
	for _, line := range []string{
		"records delete --topic orders --partition 0 --before-offset 3 --keep-unread --dry-run",
		"assert --topic orders --group billing 'lag == 0'",
	} {
		refusals.Store(2)
		c.kdir(exitDone, line)
		refusals.Store(1000)
		c.kdir(exitFailed, line+" --timeout 1s", "may hide commits")
	}
}

func TestLiveWithoutTheRightToDescribeTheCluster(t *testing.T) {
	c := newFakeCluster(t).withOrders()
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders --to-latest --yes")
	c.always(kmsg.DescribeCluster, func(r kmsg.Response) { r.(*kmsg.DescribeClusterResponse).ClusterAuthorizedOperations = 0 })
	for _, overAll := range []string{
		"assert 'lag < 100'", "assert 'offline_partitions == 0'", "metrics", "topics describe --unavailable-partitions", "topics delete --topic 'o*' --yes",
		"records delete --topic orders --partition 0 --before-offset 3 --keep-unread --yes", "groups delete --group billing --yes",
	} {
		c.kdir(exitFailed, overAll, "lacks the right DESCRIBE on CLUSTER")
	}
	c.kdir(exitDone, "assert --topic orders --group billing 'lag == 0' 'offline_partitions == 0'")
	c.kdir(exitDone, "topics list", "orders")
	c.kdir(exitDone, "groups list -o json", `"billing"`, `"complete":false`, "this list may be short")
}

func TestLiveAHiddenUploadStateIsUnknown(t *testing.T) {
	for name, topicCode := range map[string]int16{"no ledger": 0, "no configs": kerr.TopicAuthorizationFailed.Code} {
		t.Run(name, func(t *testing.T) {
			c := newFakeCluster(t).withOrders()
			const rule = "assert --topic orders 'upload_lag == 0'"
			c.kdir(exitDone, rule)
			c.answer(kmsg.DescribeConfigs, func(request kmsg.Request) kmsg.Response {
				response := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
				for _, asked := range request.(*kmsg.DescribeConfigsRequest).Resources {
					key, code := "remote.storage.enable", topicCode
					if asked.ResourceType == kmsg.ConfigResourceTypeBroker {
						key, code = "remote.log.storage.system.enable", 0
					}
					response.Resources = append(response.Resources, kmsg.DescribeConfigsResponseResource{
						ResourceName: asked.ResourceName,
						ErrorCode:    code,
						Configs:      []kmsg.DescribeConfigsResponseResourceConfig{{Name: key, Value: new("true")}},
					})
				}
				return response
			})
			c.kdir(exitFailed, rule, "upload_lag is unknown")
		})
	}
}

func TestAStoppedNodeCannotVouchForItsCluster(t *testing.T) {
	t.Parallel()
	node := " --server-properties " + filepath.Join(storetest.Fixture(t, "cluster-4.4"), "node1", "server.properties")
	for _, flag := range []string{"--under-replicated-partitions", "--under-min-isr-partitions", "--unavailable-partitions"} {
		kdirOutput(t, exitFailed, "topics describe "+flag+node)
		kdirOutput(t, exitFailed, "kafka-topics --describe "+flag+node)
	}
	kdirOutput(t, exitDone, "topics describe"+node)
}

func TestLiveMembersThatReadAHiddenTopicHideNoCommit(t *testing.T) {
	c := newFakeCluster(t).withOrders()
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders:0 --to-offset 3")
	c.answer(kmsg.DescribeGroups, func(request kmsg.Request) kmsg.Response {
		if request.(*kmsg.DescribeGroupsRequest).Groups[0] != "billing" {
			return nil
		}
		response := request.ResponseKind().(*kmsg.DescribeGroupsResponse)
		response.Groups = []kmsg.DescribeGroupsResponseGroup{{Group: "billing", ErrorCode: kerr.TopicAuthorizationFailed.Code}}
		return response
	})
	c.kdir(exitFailed, "assert 'lag < 100'", "lacks the right DESCRIBE on TOPIC *")
	c.kdir(exitDone, "records delete --topic orders --partition 0 --before-offset 3 --keep-unread --dry-run", "offsets 0-2")
}
