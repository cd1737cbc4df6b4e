package cmd

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/ui"
	"kdir/store/record"
	"kdir/store/storetest"
)

// The fake's disk has no real size.
const anySpace = " --free-space-warn 0B"

// send leaves a transaction open, if it is given the options for one.
func (c *fakeCluster) send(records []*kgo.Record, transactional ...kgo.Opt) {
	client := storetest.OK(
		kgo.NewClient(
			append(transactional, kgo.SeedBrokers(c.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...),
	)
	defer client.Close()
	if len(transactional) > 0 {
		storetest.Must(c.t, client.BeginTransaction())
	}
	storetest.Must(c.t, client.ProduceSync(c.t.Context(), records...).FirstErr())
}

func stamped(topic string, at time.Time, count int) (records []*kgo.Record) {
	for range count {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte("v"), Timestamp: at})
	}
	return records
}

// always makes the brokers give one answer to every request of a kind.
func (c *fakeCluster) always(key kmsg.Key, fill func(kmsg.Response)) {
	c.answer(key, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind()
		fill(response)
		return response
	})
}

// withOpenTransaction leaves three records in payments-0 without a marker.
func withOpenTransaction(t *testing.T) *fakeCluster {
	c := newFakeCluster(t, kfake.SeedTopics(1, "payments"))
	c.send(stamped("payments", time.Now().Add(-time.Hour), 3), kgo.TransactionalID("pay"), kgo.TransactionTimeout(10*time.Minute))
	return c
}

// pastMaxTimeout makes every write so far older than the brokers' transaction.max.timeout.ms.
func (c *fakeCluster) pastMaxTimeout() {
	const key = "transaction.max.timeout.ms"
	c.answer(kmsg.DescribeConfigs, func(request kmsg.Request) kmsg.Response {
		asked := request.(*kmsg.DescribeConfigsRequest).Resources
		if len(asked) != 1 || !slices.Contains(asked[0].ConfigNames, key) {
			return nil
		}
		response := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
		response.Resources = []kmsg.DescribeConfigsResponseResource{
			{
				ResourceName: asked[0].ResourceName,
				Configs:      []kmsg.DescribeConfigsResponseResourceConfig{{Name: key, Value: new("1")}},
			},
		}
		return response
	})
	time.Sleep(3 * time.Millisecond)
}

const abortPayments = "transactions abort --topic payments --partition 0 --start-offset 0"

func TestDoctorAsksAsOftenForManyTopicsAsForFew(t *testing.T) {
	c := newFakeCluster(t, kfake.NumBrokers(3), kfake.SeedTopics(60, "orders"))
	records := stamped("orders", time.Now(), 60)
	for i := range records { // so that every broker leads a partition with records
		records[i].Partition = int32(i)
	}
	c.send(records)
	c.kdir(exitDone, "groups reset-offsets --group billing --topic orders --to-earliest --yes")
	var counting sync.Mutex
	counts := map[string]int{}
	c.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		counting.Lock()
		defer counting.Unlock()
		counts[kmsg.NameForKey(request.Key())]++
		return nil, nil, false
	})
	requests := func() map[string]int {
		counting.Lock()
		clear(counts)
		counting.Unlock()
		c.kdir(exitDone, "doctor"+anySpace, "No problem found in what was checked.", "3 of 3 brokers are up")
		counting.Lock()
		defer counting.Unlock()
		return maps.Clone(counts)
	}
	few := requests()
	client := storetest.OK(kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...)))
	create := kmsg.NewPtrCreateTopicsRequest()
	for i := range 2500 {
		create.Topics = append(create.Topics,
			kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint("topic-", i), NumPartitions: 1, ReplicationFactor: 3})
	}
	storetest.OK(create.RequestWith(t.Context(), client))
	client.Close()
	c.kdir(exitDone, "assert 'topics > 2500'")
	many := requests()
	// The Kafka client adds a few of these as it opens connections.
	for _, name := range []string{"Metadata", "ApiVersions"} {
		if many[name] > few[name]+10 {
			t.Errorf("%d %s requests have become %d", few[name], name, many[name])
		}
		many[name] = few[name]
	}
	if diff := cmp.Diff(few, many); diff != "" || few["ListOffsets"] == 0 {
		t.Errorf("requests (-one topic +2,501 topics):\n%s", diff)
	}
}

func TestATransactionThatItsCoordinatorKnowsIsLeftAlone(t *testing.T) {
	c := withOpenTransaction(t)
	c.kdir(exitDone, "transactions list", "payments-0 open")
	c.kdir(exitDone, "transactions list -o json", `"held_back_bytes":null`, `"held_back_offsets":3`)
	c.kdir(exitFailed, abortPayments+" --yes", `does not hang: its coordinator knows it as "pay"`)
	c.kdir(exitFailed, "transactions abort --topic payments --partition 0 --start-offset 2 --yes", "those that are open: 0")
	c.kdir(exitInvalid, "transactions abort --topic 'pay*' --partition 0 --start-offset 0 --yes", "name one transaction")
	c.kdir(exitDone, "doctor"+anySpace)
	c.kdir(exitDone, "assert 'hanging_transactions == 0' 'transaction_age < 10m'")
	c.kdir(exitDone, "metrics", `kdir_transaction_open_age_seconds{partition="0",topic="payments"}`,
		"kdir_transactions_hanging 0")
}

func TestNoTransactionHangsBeforeTheMaxTimeout(t *testing.T) {
	c := withOpenTransaction(t)
	c.always(kmsg.ListTransactions, func(kmsg.Response) {}) // as an authorizer hides its id
	c.kdir(exitFailed, abortPayments+" --yes", "may still end", "transaction.max.timeout.ms is 15m")
	c.kdir(exitDone, "doctor"+anySpace)
	c.kdir(exitDone, "transactions list", "payments-0 open")
}

func TestATransactionIsLeftAloneWhileACoordinatorIsUnseen(t *testing.T) {
	hidden := kmsg.DescribeTransactionsResponseTransactionState{
		TransactionalID: "~kdir",
		ErrorCode:       kerr.TransactionalIDAuthorizationFailed.Code,
	}
	c := withOpenTransaction(t)
	c.pastMaxTimeout()
	c.always(kmsg.ListTransactions, func(kmsg.Response) {})
	c.always(kmsg.DescribeTransactions, func(r kmsg.Response) {
		r.(*kmsg.DescribeTransactionsResponse).TransactionStates = []kmsg.DescribeTransactionsResponseTransactionState{hidden}
	})
	c.kdir(exitFailed, abortPayments+" --yes", "cannot tell whether the transaction hangs")
	c.kdir(exitFailed, "doctor"+anySpace, "lacks the right DESCRIBE on TRANSACTIONAL_ID *")
	c.kdir(exitFailed, "assert 'hanging_transactions == 0'", "unknown")
}

func TestDoctorBlamesAHangingTransactionForTheGroupBehindIt(t *testing.T) {
	c := withOpenTransaction(t)
	c.kdir(exitDone, "groups reset-offsets --group ledger --topic payments --to-earliest --yes")
	c.pastMaxTimeout()
	c.always(kmsg.ListTransactions, func(kmsg.Response) {})
	var report struct {
		Findings []struct {
			Kind, Fix string
			Effects   []struct{ Kind, Subject string }
		}
	}
	storetest.Must(
		t,
		json.NewDecoder(strings.NewReader(c.kdir(exitFound, "doctor --stalled-after 100ms -o json"+anySpace))).Decode(&report),
	)
	want := fmt.Sprintf("[{hanging_transaction kdir %s --bootstrap-server %s --settings /dev/null [{group_stalled ledger}]}]",
		abortPayments, c.ListenAddrs()[0])
	if got := fmt.Sprint(report.Findings); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	c.kdir(exitFound, "assert --topic payments 'hanging_transactions == 0'")
	c.kdir(exitDone, abortPayments+" --dry-run", "none knows this producer", "Would abort")
	c.kdir(exitFailed, abortPayments, "--yes")
	c.kdir(exitDone, abortPayments+" --yes", "Target: cluster fake-id", "Aborted")
}

func TestDoctorTellsAStalledGroupFromOneThatIsMerelyBehind(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "old", "fresh"))
	c.send(append(stamped("old", time.Now().Add(-time.Hour), 5), stamped("fresh", time.Now().Add(time.Minute), 7)...))
	c.kdir(exitDone, "groups reset-offsets --group busy --topic fresh --to-earliest --yes")
	c.kdir(exitDone, "groups reset-offsets --group test-1 --topic old --to-earliest --yes")
	const doctor = "doctor --stalled-after 100ms" + anySpace
	c.kdir(exitFound, doctor, `group_stalled: Group "test-1"`, "5 offsets behind", "no members", "found 1 problem")
	if printed := c.kdir(exitDone, doctor+" --quiet --ignore 'group_stalled:test-*'"); printed != "" {
		t.Errorf("--quiet prints %q", printed)
	}
	c.kdir(exitDone, "assert 'lag == 7' 'brokers_up == 1' 'offline_partitions == 0'")
	c.kdir(exitDone, "assert --group test-1 'lag == 5'")
	c.kdir(exitFailed, "assert --group tset 'lag < 5'", `no group matches "tset"`)
	c.kdir(exitDone, "records delete --topic old --partition 0 --before-offset 2 --yes")
	c.kdir(exitFound, doctor, `group_lost_records: Group "test-1" has lost the records at 2 offsets`,
		"groups reset-offsets --group test-1 --to-earliest")
}

func TestDoctorFindsWhatBlocksRetentionAndFloodsTheBroker(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "orders"))
	c.send(stamped("orders", time.Now().AddDate(50, 0, 0), 1))
	c.always(kmsg.DescribeProducers, func(r kmsg.Response) {
		idle := make([]kmsg.DescribeProducersResponseTopicPartitionActiveProducer, 10_000)
		for i := range idle {
			idle[i].ProducerID, idle[i].CurrentTxnStartOffset = int64(i), -1
		}
		r.(*kmsg.DescribeProducersResponse).Topics = []kmsg.DescribeProducersResponseTopic{
			{Topic: "orders", Partitions: []kmsg.DescribeProducersResponseTopicPartition{{ActiveProducers: idle}}},
		}
	})
	c.kdir(exitFound, "doctor"+anySpace, "retention_blocked: orders-0", "orders-0 remembers 10,000 producer ids")
}

func TestADeadBrokerIsOneFinding(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(2, "orders"))
	client := storetest.OK(kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...)))
	metadata := storetest.OK(kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client))
	client.Close()
	for i := range metadata.Topics[0].Partitions {
		if p := &metadata.Topics[0].Partitions[i]; p.Partition == 0 {
			p.Replicas = []int32{0, 7}
		} else {
			p.Leader, p.Replicas, p.ISR = -1, []int32{7}, []int32{7}
		}
	}
	c.always(kmsg.Metadata, func(r kmsg.Response) {
		told := r.(*kmsg.MetadataResponse)
		told.Brokers, told.ClusterID, told.Topics = metadata.Brokers, metadata.ClusterID, metadata.Topics
	})
	c.answer(kmsg.DescribeCluster, func(request kmsg.Request) kmsg.Response { // as a release that does not list fenced brokers
		if !request.(*kmsg.DescribeClusterRequest).IncludeFencedBrokers {
			return nil
		}
		response := request.ResponseKind().(*kmsg.DescribeClusterResponse)
		response.ErrorCode = kerr.UnsupportedVersion.Code
		return response
	})
	c.kdir(exitFound, "doctor"+anySpace, "CRITICAL broker_down: Broker 7 is down. - There is no leader", "found 1 problem")
	c.kdir(exitFound, "doctor --ignore broker_down"+anySpace, "CRITICAL offline_partition", "found 1 problem")
	c.kdir(exitFailed, "metrics", `kdir_broker_up{broker="7"} 0`, `kdir_topic_offline_partitions{topic="orders"} 1`,
		`kdir_topic_under_replicated_partitions{topic="orders"} 2`)
	c.kdir(exitFound, "assert 'brokers_down == 0'", "found 1")
	c.kdir(exitFailed, "capacity check"+anySpace, "broker 7 is down")
	if got := c.kdir(exitDone,
		"topics describe --unavailable-partitions -o kafka"); strings.Count(got, "Topic: orders") != 1 ||
		!strings.Contains(got, "Partition: 1") {
		t.Errorf("want only partition 1:\n%s", got)
	}
}

func TestLiveCapacityCheck(t *testing.T) {
	c := newFakeCluster(t)
	c.always(kmsg.DescribeLogDirs, func(r kmsg.Response) {
		r.(*kmsg.DescribeLogDirsResponse).Dirs = []kmsg.DescribeLogDirsResponseDir{{Dir: "/a", TotalBytes: 1000, UsableBytes: 70}}
	})
	c.kdir(exitFound, "capacity check", "/a on broker 0 warn")
	c.kdir(exitDone, "capacity check --free-space-warn 6%", "/a on broker 0 ok")
	c.kdir(exitFound, "doctor", "WARNING disk_filling: /a on node 0 has 70 B free (7%)")
}

func TestAlertRulesUseGaugesThatExist(t *testing.T) {
	t.Parallel()
	source := string(
		storetest.OK(os.ReadFile("../pkg/jobs/metrics/metrics.go")),
	) + string(storetest.OK(os.ReadFile("../pkg/jobs/metrics/health.go")))
	used := regexp.MustCompile(
		`kdir_\w+`,
	).FindAllString(string(storetest.OK(os.ReadFile("../packaging/examples/kdir.rules.yml"))), -1)
	for _, name := range used {
		if !strings.Contains(source, `"`+name+`"`) {
			t.Errorf("there is no gauge %s", name)
		}
	}
	if len(used) == 0 {
		t.Error("the rules use no gauge")
	}
}

func TestDoctorHasAnActiveSegmentRollBeforeItsRecordsAreDeleted(t *testing.T) {
	t.Parallel()
	for rolled, want := range map[bool]string{false: "--add-config segment.bytes=1048576", true: "kdir retention explain"} {
		dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "stamped", Fill: func(l *storetest.Log) {
			l.Add(storetest.Record(record.TimestampOf(time.Now().AddDate(100, 0, 0)), "k", "v"))
			if rolled {
				l.Roll()
			}
		}}}})
		var out strings.Builder
		a := newApp(ui.Streams{In: strings.NewReader(""), Out: &out, Err: &out}, func(string) string { return "" }, time.Now)
		a.execute(t.Context(),
			[]string{"doctor", "--settings", os.DevNull, "--server-properties", filepath.Join(dir, "server.properties")})
		if !strings.Contains(out.String(), want) {
			t.Errorf("rolled=%t: want %q in:\n%s", rolled, want, &out)
		}
	}
}
