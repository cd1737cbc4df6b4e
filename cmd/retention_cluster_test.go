package cmd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/storetest"
)

// sendAged appends one batch, with a record that is so many days old for each number. The topic keeps a week.
func (c *fakeCluster) sendAged(topic string, days ...int) {
	var records []*kgo.Record
	for _, age := range days {
		records = append(records, stamped(topic, time.Now().AddDate(0, 0, -age), 1)...)
	}
	c.send(records)
}

func (c *fakeCluster) logStart(topic string) int64 {
	client := storetest.OK(kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...)))
	defer client.Close()
	return storetest.OK(kadm.NewClient(client).ListStartOffsets(c.t.Context(), topic))[topic][0].Offset
}

func (c *fakeCluster) requireStart(topic string, want int64) {
	c.t.Helper()
	if start := c.logStart(topic); start != want {
		c.t.Fatalf("%s starts at %d, want %d", topic, start, want)
	}
}

func withAgedOrders(t *testing.T) *fakeCluster {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	c.sendAged("orders", 30, 20, 10, 3, 30, 1)
	return c
}

func TestRetentionOnAClusterStopsAtTheFirstYoungRecord(t *testing.T) {
	c := withAgedOrders(t)
	c.kdir(exitDone, "retention explain", "Due now offsets 0-2", "Blocker offset 3", "--bootstrap-server")
	c.kdir(exitDone, "retention explain -o json", `"cause":"time"`, `"due_offsets":{"first":0,"last":2}`, `"due_segments":null`)
	c.kdir(exitDone, "retention run --dry-run", "Would delete the records at 3 offsets")
	c.kdir(exitInvalid, "retention run --until-free 20%", "--server-properties")
	c.kdir(exitInvalid, "retention run --backup-dir "+t.TempDir(), "--backup-dir cannot copy")
	c.requireStart("orders", 0)
	audit := filepath.Join(t.TempDir(), "audit.jsonl")
	c.kdir(exitDone, "retention run -o json --audit-log "+audit, `"deleted_offsets":3`, `"freed_bytes":null`,
		`"log_start_offset":3`)
	c.requireStart("orders", 3)
	if logged := storetest.OK(os.ReadFile(audit)); !bytes.Contains(logged, []byte(`"offsets":{"first":0,"last":2}`)) {
		t.Errorf("the audit log lacks the offsets:\n%s", logged)
	}
	c.kdir(exitDone, "retention run", "No record is due")
	if said := c.kdir(exitDone, "retention run --quiet"); said != "" {
		t.Errorf("a quiet run with nothing to do says %q", said)
	}
}

func TestALineForOneNodeDoesNotChangeTheWholeCluster(t *testing.T) {
	c := withAgedOrders(t)
	variables := map[string]string{"KDIR_BOOTSTRAP_SERVER": c.ListenAddrs()[0]}
	c.kdirWith(variables, exitInvalid, "retention run --yes", "pass --bootstrap-server "+c.ListenAddrs()[0])
	c.kdirWith(variables, exitInvalid, "compact run --roll --yes", "no directory was named")
	c.kdirWith(variables, exitDone, "retention explain", "Due now offsets 0-2")
	c.kdir(exitInvalid, "retention run --live-only", "about one broker")
	c.kdir(exitInvalid, "retention run --override log.retention.hours=9999", "about one broker")
	c.requireStart("orders", 0)
}

func TestRetentionOnAClusterObeysTheGuards(t *testing.T) {
	c := withAgedOrders(t)
	c.kdir(exitDone, "groups reset-offsets --group slow --topic orders --to-offset 1 --yes")
	c.kdir(exitDone, "retention explain --keep-unread -o json", `"cause":"keep_unread"`)
	c.kdir(exitDone, "retention run --keep-unread", "orders-0 keeps offsets 1-2 past retention, unread by slow")
	c.requireStart("orders", 1)
	c.kdir(exitDone, "retention run --topic orders --config retention.ms=15d", "slow orders-0 1 1 record")
	c.requireStart("orders", 2)
	c.kdir(exitFailed, "retention run --topic orders --config retention.ms=2d", "offsets 3-4",
		"is not the topic's stored policy", "--yes")
	c.requireStart("orders", 2)
	c.kdir(exitDone, "retention run --config retention.ms=2d", "does not apply")
	c.requireStart("orders", 3)
	c.kdir(exitDone, "retention run --topic orders --config retention.ms=2d --yes")
	c.requireStart("orders", 5)
}

func TestRetentionOnAClusterStopsAtAnOpenTransaction(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "payments"))
	c.sendAged("payments", 30, 30)
	c.send(stamped("payments", time.Now().AddDate(0, 0, -20), 3), kgo.TransactionalID("pay"),
		kgo.TransactionTimeout(10*time.Minute))
	c.kdir(exitDone, "retention explain", "open from offset 2 on")
	c.kdir(exitDone, "retention run", "An open transaction keeps expired records")
	c.requireStart("payments", 2)
}

// A leader finds no young record at all if the first one lies below the log start, in a segment of old ones.
func TestADeletedRecordDoesNotHideTheYoungOnes(t *testing.T) {
	weekAgo := time.Now().AddDate(0, 0, -7).UTC().Format(time.RFC3339)
	for _, line := range []string{"retention run", "records delete --topic orders --yes --before-time " + weekAgo} {
		t.Run(strings.Fields(line)[0], func(t *testing.T) {
			c := withAgedOrders(t)
			c.answer(kmsg.ListOffsets, func(request kmsg.Request) kmsg.Response {
				if request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp <= 0 {
					return nil
				}
				response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
				response.Topics = []kmsg.ListOffsetsResponseTopic{
					{Topic: "orders", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: -1, Timestamp: -1}}},
				}
				return response
			})
			c.kdir(exitDone, line)
			c.requireStart("orders", 3)
		})
	}
}

func TestRetentionOnAClusterLeavesRecordsWithoutTimestamps(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	c.sendAged("orders", 30, 30)
	c.send(stamped("orders", time.UnixMilli(-1), 2))
	c.sendAged("orders", 1)
	c.kdir(exitDone, "retention explain -o json", `"due_offsets":{"first":0,"last":1}`)
	c.kdir(exitDone, "retention run", "Records without a timestamp")
	c.requireStart("orders", 2)
}

func TestRetentionOnAClusterAsksIfTheClockIsAhead(t *testing.T) {
	c := withAgedOrders(t)
	c.always(kmsg.ApiVersions, func(r kmsg.Response) {
		for key := range kmsg.DescribeQuorum + 10 {
			if request := key.Request(); request != nil {
				versions := &r.(*kmsg.ApiVersionsResponse).ApiKeys
				*versions = append(*versions,
					kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: min(request.MaxVersion(), 7)})
			}
		}
	})
	c.always(kmsg.DescribeQuorum, func(r kmsg.Response) {
		voter := kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			LastCaughtUpTimestamp: time.Now().AddDate(0, 0, -9).UnixMilli(),
		}
		r.(*kmsg.DescribeQuorumResponse).Topics = []kmsg.DescribeQuorumResponseTopic{{
			Partitions: []kmsg.DescribeQuorumResponseTopicPartition{
				{CurrentVoters: []kmsg.DescribeQuorumResponseTopicPartitionReplicaState{voter}},
			},
		}}
	})
	c.kdir(exitFailed, "retention run", "ahead of the controller's clock", "--yes")
	c.requireStart("orders", 0)
}

// withReplicas has orders-0 on the brokers 0 and 1, which give it the configs that they inherit.
// The leader has 1 GB of it.
func withReplicas(t *testing.T, followerBytes int64, configs ...map[string]string) *modelCluster {
	t.Parallel()
	m := newModelCluster(t, 2, kfake.SeedTopics(1, "orders"))
	m.sendAged("orders", 30, 20, 10, 3)
	handle(m, func(request *kmsg.DescribeLogDirsRequest, response *kmsg.DescribeLogDirsResponse) {
		m.topics["orders"].partitions[0].bytes = []int64{1e9, followerBytes}[m.CurrentNode()]
		m.describeLogDirs(request, response)
	})
	m.model().place("orders", 0, 0, 1)
	m.answer(kmsg.DescribeConfigs, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
		for _, asked := range request.(*kmsg.DescribeConfigsRequest).Resources {
			told := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
			for name, value := range configs[m.CurrentNode()] {
				told.Configs = append(
					told.Configs,
					kmsg.DescribeConfigsResponseResourceConfig{
						Name:   name,
						Value:  &value,
						Source: kmsg.ConfigSourceStaticBrokerConfig,
					},
				)
			}
			response.Resources = append(response.Resources, told)
		}
		return response
	})
	return m
}

func TestTheBrokerThatKeepsLongestDecides(t *testing.T) {
	for name, test := range map[string]struct {
		follower map[string]string
		start    int64
	}{
		"shorter":   {map[string]string{"retention.ms": "1000"}, 3},
		"longer":    {map[string]string{"retention.ms": "1296000000"}, 2},
		"unlimited": {map[string]string{"retention.ms": "-1"}, 0},
		"compacted": {map[string]string{"cleanup.policy": "compact"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			m := withReplicas(t, 1e9, nil, test.follower)
			if said := m.kdir(exitDone, "retention explain", "The longer limit holds here"); strings.Contains(said, "much more") {
				t.Errorf("equal replicas are called uneven:\n%s", said)
			}
			m.kdir(exitDone, "retention run", "The longer limit holds where")
			m.requireStart("orders", test.start)
		})
	}
}

func TestABrokerThatIsDownMayKeepLonger(t *testing.T) {
	m := withReplicas(t, 1e9, nil, nil)
	m.change(func() { m.down = []int32{1} })
	m.kdir(exitFailed, "retention explain", "(assumed)", "? on broker 1 (out of sync)")
	m.kdir(exitFailed, "retention run --yes", "broker 1 did not give its configs", "--assume-defaults")
	m.requireStart("orders", 0)
	m.kdir(exitDone, "retention run --assume-defaults")
	m.requireStart("orders", 3)
}

func TestAnOversizedReplicaIsNamed(t *testing.T) {
	for policy, says := range map[string][2]string{"delete": {"retention", "retention_blocked"}, "compact": {"compact", "cleaner_stalled"}} {
		t.Run(policy, func(t *testing.T) {
			configs := map[string]string{"cleanup.policy": policy}
			m := withReplicas(t, 9e9, configs, configs)
			m.kdir(exitDone, says[0]+" explain", "1 GB on broker 0, 9 GB on broker 1 (much more than the rest)")
			m.kdir(exitFound, "doctor", says[1]+": orders-0 holds 9 GB on broker 1",
				"kdir "+says[0]+" explain --topic orders --partition 0 --bootstrap-server")
		})
	}
}

func TestExplainOnAClusterNamesAFutureTimestamp(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "first", "later"))
	micros := time.UnixMilli(time.Now().UnixMilli() * 4)
	c.sendAged("first", 30)
	c.sendAged("later", 1)
	for _, topic := range []string{"first", "later"} {
		c.send(stamped(topic, micros, 1))
		c.sendAged(topic, 30)
	}
	c.kdir(exitDone, "retention explain --topic first", "future timestamp", "offset 1, from producer", "--before-offset 2")
	c.kdir(exitDone, "retention explain --topic later --scan -o json", `"cause":"unknown"`, `"looks_like":"future"`,
		`"file":null`)
	c.kdir(exitFound, "doctor"+anySpace, "wrote the first such batch, at offset 1")
	c.kdir(exitDone, "retention run", "A timestamp in the future keeps all that follows")
	c.requireStart("first", 1)
}

func TestDeletedRecordsStayAsLongAsAFutureTimestampOfTheirSegment(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	c.send(stamped("orders", time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC), 1))
	c.sendAged("orders", 1)
	c.kdir(exitDone, "records delete --topic orders --partition 0 --before-offset 1 --dry-run", "retention check after 2200-01-")
}

func TestAppendRefusesATimestampThatTheClientWouldChange(t *testing.T) {
	c := newFakeCluster(t)
	c.kdir(exitDone, "topics create --topic orders --partitions 1 --config message.timestamp.after.max.ms=9223372036854775807")
	c.stdin = `{"value":"a","timestamp":9223372036854}` + "\n" + `{"value":"b","timestamp":9223372036855}`
	c.kdir(exitInvalid, "records append --topic orders --input json", "past the year 2262")
	c.stdin = `{"value":"a","timestamp":9223372036854}`
	c.kdir(exitDone, "records append --topic orders --input json")
	c.kdir(exitDone, "records read --topic orders -o json", `"offset":0`, "9223372036854")
}

func TestCompactExplainOnACluster(t *testing.T) {
	c := newFakeCluster(t)
	c.kdir(exitDone, "topics create --topic plain")
	c.kdir(exitDone, "topics create --topic table --partitions 1 --config cleanup.policy=compact")
	var lines strings.Builder
	const keys = 60_000 // more than the least --memory holds
	for i := range keys + 500 {
		fmt.Fprintf(&lines, "%d:v\n", min(i, keys-1))
	}
	c.stdin = lines.String()
	c.kdir(exitDone, "records append --topic table --key-separator :")
	open := &kgo.Record{Topic: "table", Key: []byte("0"), Value: []byte("v")}
	c.send([]*kgo.Record{open}, kgo.TransactionalID("pay"), kgo.TransactionTimeout(10*time.Minute))

	c.kdir(exitFailed, "compact explain --topic plain", "lacks compact")
	c.kdir(exitDone, "compact explain", "behind an open transaction", "since offset 60500", "dirty ratio is unknown")
	c.kdir(exitDone, "compact explain -o json", `"dirty_ratio":null`, `"due":null`, `"freed_bytes":null`,
		`"kind":"open_transaction"`)
	var scanned struct {
		Freed      int64 `json:"freed_bytes"`
		Partitions []struct {
			Result struct {
				Before  int `json:"records_before"`
				After   int `json:"records_after"`
				Rounds  int
				TopKeys []struct {
					Key     string
					Records int
				} `json:"top_keys"`
			}
		}
	}
	storetest.Must(t, json.Unmarshal([]byte(c.kdir(exitDone, "compact explain --scan --memory 1MiB -o json")), &scanned))
	if r := scanned.Partitions[0].Result; r.Before != keys+500 || r.After != keys || r.Rounds < 2 || scanned.Freed <= 0 ||
		fmt.Sprint(r.TopKeys) != "[{59999 501}]" {
		t.Errorf("the scan found %+v", scanned)
	}
}
