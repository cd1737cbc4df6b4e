package cmd

import (
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"kdir/store/storetest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// answer replaces every answer to one kind of request.
func (c *fakeCluster) answer(key kmsg.Key, with func(kmsg.Request) kmsg.Response) {
	c.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		response := with(request)
		return response, nil, response != nil
	})
}

// withOneDir gives each broker a dir that is half full, or has failed.
func (c *fakeCluster) withOneDir(code int16) {
	c.answer(kmsg.DescribeLogDirs, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.DescribeLogDirsResponse)
		response.Dirs = []kmsg.DescribeLogDirsResponseDir{{Dir: "/data", ErrorCode: code, TotalBytes: 100e9, UsableBytes: 50e9}}
		return response
	})
}

// withDeadFollower has broker 1 hold a replica of orders-0, and be fenced.
func (c *fakeCluster) withDeadFollower() {
	port := c.port()
	c.answer(kmsg.DescribeCluster, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.DescribeClusterResponse)
		response.Brokers = []kmsg.DescribeClusterResponseBroker{{NodeID: 0}, {NodeID: 1, IsFenced: true}}
		return response
	})
	c.answer(kmsg.Metadata, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		response.ClusterID = new("fake-id")
		response.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 0, Host: "127.0.0.1", Port: port}}
		response.Topics = []kmsg.MetadataResponseTopic{
			{Topic: new("orders"), TopicID: [16]byte{1}, Partitions: []kmsg.MetadataResponseTopicPartition{
				{Leader: 0, LeaderEpoch: -1, Replicas: []int32{0, 1}, ISR: []int32{0}, OfflineReplicas: []int32{1}},
			}},
		}
		return response
	})
}

func (c *fakeCluster) port() int32 {
	return int32(netip.MustParseAddrPort(c.ListenAddrs()[0]).Port())
}

func TestLiveADeadBrokerIsUnknown(t *testing.T) {
	c := newFakeCluster(t).withOrders()
	c.withOneDir(0)
	c.kdir(exitDone, "assert 'free > 10%'")
	c.withDeadFollower()
	c.kdir(exitFailed, "assert 'free > 10%'", "broker 1")
	gauges := c.kdir(exitFailed, "metrics")
	for line := range strings.Lines(gauges) {
		if strings.HasPrefix(line, "kdir_log_end_offset") && strings.Contains(line, `broker="1"`) {
			t.Errorf("a dead follower has an offset: %s", line)
		}
	}
	if !strings.Contains(gauges, "kdir_log_end_offset{") {
		t.Errorf("the leader has no offset:\n%s", gauges)
	}
}

func TestLiveAnOfflineDirIsNotInUse(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	c.withOneDir(kerr.KafkaStorageError.Code)
	c.kdir(exitFailed, "assert 'free > 10%'")
	gauges := c.kdir(exitFailed, "metrics")
	for name, want := range map[string]string{"kdir_dir_offline": "1", "kdir_dir_in_use": "0"} {
		if !regexp.MustCompile(`(?m)^` + name + `\{.*\} ` + want + `$`).MatchString(gauges) {
			t.Errorf("%s is not %s:\n%s", name, want, gauges)
		}
	}
}

func TestLiveAThrottledFetchIsWaitedOut(t *testing.T) {
	c := newFakeCluster(t).withOrders()
	throttled := 0
	c.answer(kmsg.Fetch, func(request kmsg.Request) kmsg.Response {
		if throttled == 2 {
			return nil
		}
		throttled++
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = 100
		return response
	})
	c.kdir(exitDone, "assert --topic orders 'records == 5'")
}

func TestLiveAnAssignedPartitionWithoutACommitIsShown(t *testing.T) {
	c := newFakeCluster(t).withOrders()
	consumer := storetest.OK(
		kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.ConsumerGroup("stuck"), kgo.ConsumeTopics("orders"),
			kgo.DisableAutoCommit()),
	)
	defer consumer.Close()
	storetest.Must(t, consumer.PollFetches(t.Context()).Err())
	c.kdir(exitDone, "groups describe", "orders-0 - 0 5", "no commit; assigned to kgo")
	c.kdir(exitDone, "groups list", "stuck has no commit on 1 assigned partition")
	c.kdir(exitFailed, "assert --group stuck 'lag < 10'", "unknown", "reads orders-0 and has no commit there")
	c.kdir(exitDone, "metrics", `kdir_group_uncommitted_partitions{group="stuck"} 1`)
}

func TestLiveARestoreLeavesAGroupWithMembersAlone(t *testing.T) {
	c := newFakeCluster(t).withOrders()
	node, saved := " --log-dir "+filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "backup")
	kdirOutput(t, exitDone, "topics create --topic old --partitions 1"+node)
	kdirOutput(t, exitDone, "groups reset-offsets --group app --topic old --to-earliest --yes"+node)
	kdirOutput(t, exitDone, "topics backup --to "+saved+node)
	consumer := storetest.OK(
		kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.ConsumerGroup("app"), kgo.ConsumeTopics("orders")),
	)
	defer consumer.Close()
	storetest.Must(t, consumer.PollFetches(t.Context()).Err())
	c.kdir(exitDone, "topics restore --dry-run --topic old --as copy --from "+saved, "they get no commits on copy: app")
	c.kdir(exitFailed, "topics restore --dry-run --from "+saved, "stop their consumers first: app")
}
