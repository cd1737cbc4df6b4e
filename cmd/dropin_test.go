package cmd

import (
	"io"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/ui"
)

func TestLiveEachToolWaitsAsLongAsKafkas(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	for line, want := range map[string]time.Duration{
		"kafka-topics --list":                                          time.Minute,
		"kafka-topics --list --timeout=90000":                          90 * time.Second,
		"kafka-configs --describe --topic orders":                      time.Minute,
		"kafka-configs --alter --topic orders --add-config flush.ms=5": 30 * time.Second,
		"kafka-consumer-groups --list":                                 30 * time.Second,
		"kafka-consumer-groups --list -timeout 45000":                  45 * time.Second,
		"kafka-broker-api-versions --timeout 1h":                       0,
		"topics list --timeout 20s":                                    20 * time.Second,
	} {
		a := newApp(ui.Streams{Out: io.Discard, Err: io.Discard}, func(string) string { return "" }, time.Now)
		args := append(commandWords(line), "--settings", os.DevNull, "--bootstrap-server", c.ListenAddrs()[0])
		exit := a.execute(t.Context(), args)
		if got := a.waitForBroker(); exit != exitDone || got != want {
			t.Errorf("%s exits %d and would wait for %v, want %v", line, exit, got, want)
		}
	}
}

func TestLiveIfNotExistsAcceptsATopicCreatedMeanwhile(t *testing.T) {
	c := newFakeCluster(t)
	// Another client wins before the plan is validated, or else just after.
	c.answer(kmsg.CreateTopics, func(request kmsg.Request) kmsg.Response {
		asked := request.(*kmsg.CreateTopicsRequest)
		if asked.ValidateOnly && asked.Topics[0].Topic == "late" {
			return nil
		}
		response := asked.ResponseKind().(*kmsg.CreateTopicsResponse)
		response.Topics = []kmsg.CreateTopicsResponseTopic{
			{Topic: asked.Topics[0].Topic, ErrorCode: kerr.TopicAlreadyExists.Code},
		}
		return response
	})
	for _, topic := range []string{"early", "late"} {
		flags := " --timeout 2s --topic " + topic
		if said := c.kdir(exitDone, "kafka-topics --create --if-not-exists"+flags); said != "" {
			t.Errorf("for %s it prints %q", topic, said)
		}
		c.kdir(exitDone, "topics create --if-not-exists"+flags, "Topic "+topic+" already exists.", "Nothing was changed.")
		c.kdir(exitFailed, "kafka-topics --create"+flags, "already exists")
	}
}

func TestLiveIfExistsAcceptsATopicDeletedMeanwhile(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	c.answer(kmsg.DeleteTopics, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.DeleteTopicsResponse)
		response.Topics = []kmsg.DeleteTopicsResponseTopic{{ErrorCode: kerr.UnknownTopicID.Code}}
		return response
	})
	const flags = " --timeout 1s --topic orders"
	c.kdir(exitDone, "kafka-topics --delete --if-exists"+flags)
	c.kdir(exitDone, "topics delete --if-exists --yes"+flags, "Topic orders has been deleted already.")
	c.kdir(exitFailed, "kafka-topics --delete"+flags, "was deleted after the plan was made")
}

func TestLiveADryRunKnowsThatDeletionIsDisabled(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	var roles atomic.Pointer[string]
	c.answer(kmsg.DescribeConfigs, func(request kmsg.Request) kmsg.Response {
		asked := request.(*kmsg.DescribeConfigsRequest).Resources[0]
		if asked.ResourceType != kmsg.ConfigResourceTypeBroker {
			return nil
		}
		response := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
		response.Resources = []kmsg.DescribeConfigsResponseResource{{
			ResourceType: asked.ResourceType, ResourceName: asked.ResourceName,
			Configs: []kmsg.DescribeConfigsResponseResourceConfig{
				{Name: "delete.topic.enable", Value: new("false")}, {Name: "process.roles", Value: roles.Load()},
			},
		}}
		return response
	})
	for given, exit := range map[string]int{"broker,controller": exitFailed, "": exitFailed, "broker": exitDone} {
		roles.Store(&given)
		c.kdir(exit, "kafka-topics --delete --topic orders --dry-run")
	}
}

func TestLiveAGroupIsDeletedAlthoughTheFirstAnswerWasLost(t *testing.T) {
	c := newFakeCluster(t).withOrders()
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders --to-earliest --yes")
	requests := 0
	c.ControlKey(kmsg.DeleteGroups.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		if requests++; requests == 1 {
			return nil, io.EOF, true
		}
		response := request.ResponseKind().(*kmsg.DeleteGroupsResponse)
		response.Groups = []kmsg.DeleteGroupsResponseGroup{{Group: "billing", ErrorCode: kerr.GroupIDNotFound.Code}}
		return response, nil, true
	})
	c.kdir(exitDone, "kafka-consumer-groups --delete --group billing", "('billing') was successful")
}

func TestLiveAUsersQuotaNeedsNoRightToCredentials(t *testing.T) {
	c := newFakeCluster(t)
	c.answer(kmsg.DescribeUserSCRAMCredentials, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.DescribeUserSCRAMCredentialsResponse)
		response.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return response
	})
	c.kdir(exitDone, "kafka-configs --alter --user ann --add-config producer_byte_rate=1024", "Completed updating")
	c.kdir(exitDone, "configs alter --user ann --add-config producer_byte_rate=2048", "was 1024")
	c.kdir(exitFailed, "kafka-configs --describe --user ann", "producer_byte_rate=2048.0", "CLUSTER_AUTHORIZATION_FAILED")
}

// controller returns the command line's end for a cluster whose one node answers as a controller.
func (c *fakeCluster) controller() string {
	port := c.port()
	c.answer(kmsg.DescribeCluster, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.DescribeClusterResponse)
		response.ControllerID = 0
		response.Brokers = []kmsg.DescribeClusterResponseBroker{{Host: "127.0.0.1", Port: port}}
		return response
	})
	return " --bootstrap-controller " + c.ListenAddrs()[0]
}

func TestLiveTheGuardsHoldThroughAController(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	alter := "kafka-configs --alter --topic orders" + c.controller() + " --add-config "
	kdirOutput(t, exitDone, alter+"retention.ms=5000")
	kdirOutput(t, exitFailed, alter+"retention.ms=1 --keep-unread")
	kdirOutput(t, exitFailed, alter+"retention.ms=1 --backup-dir "+t.TempDir())
	kdirOutput(t, exitFailed, alter+"retention.ms=1s")
	kdirOutput(t, exitDone, alter+"retention.ms=1 --dry-run")
	kdirOutput(t, exitDone, alter+"segment.ms=1h --keep-unread")
	c.kdir(exitDone, "kafka-configs --describe --topic orders", "retention.ms=5000 ", "segment.ms=3600000 ")
}
