package cmd

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/storetest"
)

// outage is a cluster of the brokers 0, 1 and 2 whose one partition, orders-0, is as a test says.
type outage struct {
	*fakeCluster
	sync.Mutex
	replicas, isr []int32
	leader        int32
	// logs has the leader epoch of each record, by broker.
	logs map[int32][]int32
	// lone adds orders-1, whose only replica was on broker 7.
	lone bool
	// refusal is the error with which a broker answers for its offsets.
	refusal map[int32]int16
}

func epochs(epochAndCount ...int) (log []int32) {
	for pair := range slices.Chunk(epochAndCount, 2) {
		log = append(log, slices.Repeat([]int32{int32(pair[0])}, pair[1])...)
	}
	return log
}

// newOutage has lost broker 7, the last replica in sync.
func newOutage(t *testing.T, logs map[int32][]int32) *outage {
	o := &outage{
		fakeCluster: newFakeCluster(t, kfake.NumBrokers(3), kfake.SeedTopics(1, "orders")),
		replicas:    []int32{7, 0, 1},
		isr:         []int32{7},
		leader:      -1,
		logs:        logs,
	}
	client := storetest.OK(kgo.NewClient(kgo.SeedBrokers(o.ListenAddrs()...)))
	metadata := storetest.OK(kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client))
	client.Close()
	on := func(key kmsg.Key, fill func(kmsg.Request, kmsg.Response)) {
		o.answer(key, func(request kmsg.Request) kmsg.Response {
			o.Lock()
			defer o.Unlock()
			response := request.ResponseKind()
			fill(request, response)
			return response
		})
	}
	on(kmsg.Metadata, func(_ kmsg.Request, r kmsg.Response) {
		told, orders := r.(*kmsg.MetadataResponse), metadata.Topics[0]
		orders.Partitions = []kmsg.MetadataResponseTopicPartition{
			{Leader: o.leader, LeaderEpoch: 9, Replicas: o.replicas, ISR: o.isr},
		}
		if o.lone {
			orders.Partitions = append(orders.Partitions,
				kmsg.MetadataResponseTopicPartition{Partition: 1, Leader: -1, Replicas: []int32{7}, ISR: []int32{7}})
		}
		told.Brokers, told.ClusterID, told.Topics = metadata.Brokers, metadata.ClusterID, []kmsg.MetadataResponseTopic{orders}
	})
	on(kmsg.DescribeCluster, func(_ kmsg.Request, r kmsg.Response) {
		r.(*kmsg.DescribeClusterResponse).Brokers = []kmsg.DescribeClusterResponseBroker{{NodeID: 7, IsFenced: true}}
	})
	on(kmsg.ListOffsets, func(request kmsg.Request, r kmsg.Response) {
		listed := kmsg.ListOffsetsResponseTopicPartition{ErrorCode: o.refusal[o.CurrentNode()]}
		if request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp == -1 {
			listed.Offset = int64(len(o.logs[o.CurrentNode()]))
		}
		r.(*kmsg.ListOffsetsResponse).Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: "orders", Partitions: []kmsg.ListOffsetsResponseTopicPartition{listed}},
		}
	})
	on(kmsg.Fetch, func(request kmsg.Request, r kmsg.Response) {
		log, asked := o.logs[o.CurrentNode()], request.(*kmsg.FetchRequest).Topics[0]
		answer := kmsg.NewFetchResponseTopicPartition()
		end, _ := slices.BinarySearch(log, asked.Partitions[0].LastFetchedEpoch+1)
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = 0, int64(end)
		if asked.Partitions[0].LastFetchedEpoch > log[len(log)-1] {
			answer.ErrorCode = kerr.OffsetOutOfRange.Code
		}
		r.(*kmsg.FetchResponse).Topics = []kmsg.FetchResponseTopic{
			{TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}},
		}
	})
	on(kmsg.AlterPartitionAssignments, func(request kmsg.Request, _ kmsg.Response) {
		o.replicas = request.(*kmsg.AlterPartitionAssignmentsRequest).Topics[0].Partitions[0].Replicas
	})
	on(kmsg.ElectLeaders, func(request kmsg.Request, _ kmsg.Response) {
		if request.(*kmsg.ElectLeadersRequest).ElectionType == 1 {
			o.leader = o.replicas[slices.IndexFunc(o.replicas, func(id int32) bool { return id != 7 })]
			o.isr = []int32{o.leader}
		}
	})
	return o
}

func (o *outage) setLone(lone bool) {
	o.Lock()
	defer o.Unlock()
	o.lone = lone
}

func (o *outage) state() string {
	o.Lock()
	defer o.Unlock()
	return fmt.Sprint("leader ", o.leader, " of ", o.replicas)
}

func TestAnUncleanElectionPicksTheBestSurvivor(t *testing.T) {
	for name, test := range map[string]struct {
		first, second []int32
		leader        int
		shown         string
	}{
		"the longer":           {epochs(0, 100), epochs(0, 200), 1, "1 (0, 200), 0 (0, 100) 7 any from 200 on"},
		"the first, if longer": {epochs(0, 50, 4, 150), epochs(0, 50, 4, 50), 0, "0 (4, 200), 1 (4, 100) 7 any from 200 on"},
		"the later epoch":      {epochs(2, 150), epochs(2, 10, 9, 20), 1, "1 (9, 30), 0 (2, 150) 7 10-149, and any after"},
		"not an empty one":     {nil, epochs(0, 1), 1, "1 (0, 1), 0 (-1, 0)"},
		"the first of equals":  {epochs(3, 5), epochs(3, 5), 0, "0 (3, 5), 1 (3, 5)"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOutage(t, map[int32][]int32{0: test.first, 1: test.second})
			o.kdir(exitDone, "replicas elect --unclean --dry-run", test.shown, "Would elect")
			o.kdir(exitFailed, "replicas elect --unclean", "orders-0 permanently loses whatever it held from offset", "--yes")
			if got := o.state(); got != "leader -1 of [7 0 1]" {
				t.Fatalf("without consent: %s", got)
			}
			o.kdir(exitDone, "replicas elect --unclean --yes", "Elected the best survivor of 1 partition")
			if got, want := o.state(), fmt.Sprintf("leader %d of [7 0 1]", test.leader); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			o.kdir(exitDone, "replicas elect --unclean", "Every selected partition has a leader")
		})
	}
}

func TestNoUncleanElectionWhileASurvivorIsUnknown(t *testing.T) {
	o := newOutage(t, map[int32][]int32{0: epochs(0, 100), 1: epochs(0, 200)})
	o.Lock()
	o.refusal = map[int32]int16{1: kerr.NotLeaderForPartition.Code}
	o.Unlock()
	o.kdir(exitFailed, "replicas elect --unclean --yes", "broker 1 does not tell how far its replica reaches")
	if got := o.state(); got != "leader -1 of [7 0 1]" {
		t.Errorf("got %s", got)
	}
	o.kdir(exitInvalid, "replicas elect --unclean --away-from 1", "does not go with")
}

func TestDoctorDoesNotStartAWipedBrokerOverItsSurvivors(t *testing.T) {
	o := newOutage(t, map[int32][]int32{0: epochs(0, 100), 1: epochs(0, 200)})
	o.kdir(exitFound, "doctor"+anySpace, "It was the last replica in sync", "kdir replicas elect --unclean",
		"log-dirs check --bootstrap-server")
	dir := t.TempDir()
	properties := filepath.Join(dir, "server.properties")
	storetest.Must(t, os.Mkdir(filepath.Join(dir, "data"), 0o755))
	storetest.Must(t, os.WriteFile(properties, []byte("process.roles=broker\nnode.id=7\ncontroller.listener.names=CONTROLLER\n"+
		"controller.quorum.voters=100@127.0.0.1:1\nlisteners=PLAINTEXT://127.0.0.1:2\nlog.dirs="+filepath.Join(dir, "data")+"\n"), 0o644))
	doctor := "doctor --server-properties " + properties + anySpace
	said := o.kdir(exitFound, doctor, "orders-0 ends at offset 0 here, and at 200 on broker 1", "Do not start node 7 yet",
		"kdir replicas elect --unclean --bootstrap-server")
	if !strings.HasPrefix(said, "CRITICAL start_loses_records") || strings.Contains(said, "Start node 7") {
		t.Errorf("the step before the start does not come first:\n%s", said)
	}
	o.setLone(true)
	said = o.kdir(exitFound, doctor, "Do not start node 7 yet", "the only replica of orders-1")
	if strings.Index(said, "the only replica") < strings.Index(said, "Do not start node 7 yet") {
		t.Errorf("what is lost already comes before what can be saved:\n%s", said)
	}
	o.setLone(false)
	o.kdir(exitDone, "replicas elect --unclean --yes")
	if said := o.kdir(exitFound, doctor); strings.Contains(said, "start_loses_records") {
		t.Errorf("after the election:\n%s", said)
	}
}

func TestDoctorHasEveryStartCheckedAgainstTheCluster(t *testing.T) {
	o := newOutage(t, map[int32][]int32{0: epochs(0, 100), 1: epochs(0, 200)})
	o.kdir(exitDone, "replicas elect --unclean --yes")
	o.kdir(exitFound, "doctor"+anySpace, "Broker 7 is down", "Start it.", "log-dirs check --bootstrap-server")
}

func TestDoctorKnowsTheLastReplicaInSyncWhileItStillLeads(t *testing.T) {
	o := newOutage(t, map[int32][]int32{0: epochs(0, 100), 1: epochs(0, 200)})
	o.Lock()
	o.leader = 7
	o.Unlock()
	o.kdir(exitFound, "doctor --timeout 1s"+anySpace, "It was the last replica in sync")
}

func TestAnUpgradeIsNotFinishedWhileABrokerIsDown(t *testing.T) {
	o := newOutage(t, map[int32][]int32{0: epochs(0, 100), 1: epochs(0, 200)})
	o.kdir(exitDone, "replicas elect --unclean --yes")
	o.runs(21, 33, 33, 33)
	if said := o.kdir(exitFound, "doctor"+anySpace, "may still run the older release"); strings.Contains(said, "kafka-features") {
		t.Errorf("doctor would finish the upgrade:\n%s", said)
	}
}

func TestReplicasCheck(t *testing.T) {
	o := newOutage(t, nil)
	o.kdir(exitFound, "replicas check", "orders-0 7,0,1 7 0 1 offline")
	set := func(replicas, isr []int32) {
		o.Lock()
		defer o.Unlock()
		o.replicas, o.isr, o.leader = replicas, isr, isr[0]
	}
	set([]int32{0, 1, 2}, []int32{0, 1, 2})
	o.kdir(exitDone, "replicas check --without 0 --without 1", "Yes: nodes 0, 1 may stop now")
	o.kdir(exitFound, "replicas check --without 0,1,2", "No: do not stop", "offline")
	o.kdir(exitInvalid, "replicas check --without 5", "no broker or controller 5")
	o.kdir(exitDone, "configs alter --topic orders --add-config min.insync.replicas=2")
	o.kdir(exitDone, "replicas check --without 0 -o json", `"safe":true`)
	o.kdir(exitFound, "replicas check --without 0 --without 1 -o json", `"state":"under_min_isr"`, `"isr_after":[2]`)
	set([]int32{0, 1, 2}, []int32{0, 1})
	o.kdir(exitDone, "replicas check --without 2")
	o.kdir(exitFound, "replicas check --without 1", "under its minimum", "kdir doctor")
	set([]int32{0, 1, 7}, []int32{0, 1, 7}) // the ISR has yet to show that broker 7 is down
	o.kdir(exitFound, "replicas check --without 1", "under its minimum")
	set([]int32{0}, []int32{0})
	o.kdir(exitDone, "replicas check --without 1")
	o.kdir(exitFound, "replicas check --without 0", "no replica to spare")
	o.always(kmsg.DescribeACLs, func(r kmsg.Response) {
		r.(*kmsg.DescribeACLsResponse).ErrorCode = kerr.ClusterAuthorizationFailed.Code
	})
	o.kdir(exitFailed, "replicas check --without 1", "It is unknown whether node 1 may stop", "DESCRIBE on")
	o.kdir(exitFailed, "replicas elect --unclean --yes", "DESCRIBE on")
	o.kdir(exitFailed, "replicas elect", "DESCRIBE on")
}

func TestBalanceDoesNotAskABrokerThatHasLeft(t *testing.T) {
	c := newFakeCluster(t, kfake.NumBrokers(3))
	c.withOneDir(0)
	client := storetest.OK(kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...)))
	metadata := storetest.OK(kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client))
	client.Close()
	listed := metadata.Brokers // only to the first request
	c.always(kmsg.Metadata, func(r kmsg.Response) {
		told := r.(*kmsg.MetadataResponse)
		told.Brokers, told.ClusterID = listed, metadata.ClusterID
		listed = slices.DeleteFunc(slices.Clone(listed), func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == 2 })
	})
	c.kdir(exitDone, "replicas balance --dry-run", "Broker 2 is down")
}
