package metadata

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
	"kdir/store/storetest/property"
)

const controllerProperties = "process.roles=controller\nnode.id=100\ncontroller.listener.names=CONTROLLER\n" +
	"listeners=CONTROLLER://c1:9093\ncontroller.quorum.voters=100@c1:9093\nlog.dirs=controller\n"

var (
	now              = time.Date(2026, 12, 25, 6, 0, 0, 0, time.UTC)
	ordersID, nextID = derivedID("test", "orders"), derivedID("test", "next")
)

// copyOf is a copy of orders-0.
func copyOf(epoch int32, end record.Offset) Replica {
	return Replica{
		TopicPartition: store.TopicPartition{Topic: "orders"},
		Name:           "orders-0",
		PartitionSummary: store.PartitionSummary{
			TopicID:       ordersID,
			End:           end,
			HighWatermark: end,
			Bytes:         int64(end),
			LastEpoch:     epoch,
			HighestEpoch:  epoch,
			Producer:      -1,
		},
	}
}

func (r Replica) but(change func(*Replica)) Replica {
	change(&r)
	return r
}

func asStray(r *Replica) { r.Role, r.Name = store.Stray, r.Name+".0-stray" }
func ofNext(r *Replica)  { r.TopicID = nextID }

func broker(id int32, replicas ...Replica) *Survivor {
	return &Survivor{ClusterID: "test", NodeID: id, Taken: now, AllDirs: true, Dirs: []Dir{{Path: "data", Replicas: replicas}}}
}

// knowing gives the survivor a copy of the metadata with one topic of one partition.
func (s *Survivor) knowing(id kraft.UUID, end store.LogPoint, partition kraft.Partition) *Survivor {
	state := kraft.NewState()
	for _, r := range []kraft.Encodable{
		&kraft.FeatureLevelRecord{Name: kraft.FeatureMetadataVersion, Level: kraft.LevelLatest}, &kraft.FeatureLevelRecord{Name: kraft.FeatureELR, Level: 1},
		&kraft.TopicRecord{Name: "orders", ID: id}, &kraft.PartitionRecord{TopicID: id, Partition: partition},
	} {
		_ = state.ApplyRecord(r) // the order is right
	}
	s.Copy = &Copy{End: end, HighestEpoch: end.Epoch, state: state}
	return s
}

func planFrom(t *testing.T, options Options, survivors ...*Survivor) (*Plan, error) {
	dir := t.TempDir()
	for i, s := range survivors {
		options.From = append(options.From, filepath.Join(dir, fmt.Sprint(i)))
		storetest.Must(t, os.WriteFile(options.From[i], storetest.OK(s.encode()), 0o600))
	}
	opened := store.Options{ServerProperties: filepath.Join(dir, "server.properties"), KeepUnreadable: true}
	storetest.Must(t, os.WriteFile(opened.ServerProperties, []byte(controllerProperties), 0o644))
	options.Now = now
	return NewPlan(t.Context(), storetest.OK(store.Open(opened)), opened, options)
}

func TestWhoLeads(t *testing.T) {
	all := []int32{1, 2, 3}
	inSync := kraft.Partition{Replicas: all, ISR: all, Leader: 1, LeaderEpoch: 5}
	running := func(s *Survivor) *Survivor { s.Running = true; return s }
	for name, c := range map[string]struct {
		was     kraft.Partition
		brokers []*Survivor
		lost    []int32
		want    string
	}{
		"equal copies stay as they are": {inSync,
			[]*Survivor{broker(1, copyOf(5, 9)), broker(2, copyOf(5, 9)), broker(3, copyOf(5, 9))}, nil, "leader 1, ISR [1 2 3] of [1 2 3]"},
		"a follower that is behind leaves the ISR": {inSync,
			[]*Survivor{broker(1, copyOf(5, 9)), broker(2, copyOf(5, 9)), broker(3, copyOf(5, 4))}, nil, "leader 1, ISR [1 2] of [1 2 3]"},
		"an election that the metadata missed": {inSync,
			[]*Survivor{broker(1, copyOf(5, 20)), broker(2, copyOf(6, 9)), broker(3, copyOf(6, 12))}, nil, "leader 3, ISR [3] of [1 2 3]"},
		"a deposed leader's unreplicated records do not count": {kraft.Partition{Replicas: all, ISR: []int32{2, 3}, Leader: 2, LeaderEpoch: 6},
			[]*Survivor{broker(1, copyOf(5, 20)), broker(2, copyOf(5, 9)), broker(3, copyOf(5, 9))}, nil, "leader 2, ISR [2 3] of [1 2 3]"},
		"an emptied leader": {inSync,
			[]*Survivor{broker(1), broker(2, copyOf(5, 9)), broker(3, copyOf(5, 9))}, nil, "leader 2, ISR [2] of [1 2 3]"},
		"only a stray has the records": {inSync,
			[]*Survivor{broker(1, copyOf(-1, 0)), broker(2, copyOf(-1, 0), copyOf(5, 9).but(asStray)), broker(3)}, nil, "leader 2, ISR [2] of [1 2 3]"},
		"a leader that was not given stays": {inSync,
			[]*Survivor{broker(2, copyOf(5, 9)), broker(3, copyOf(5, 4))}, nil, "leader 1, ISR [1 2] of [1 2 3]"},
		"lost brokers give way": {kraft.Partition{Replicas: all, ELR: []int32{1, 3}, Leader: kraft.NoLeader, LeaderEpoch: 6},
			[]*Survivor{broker(2, copyOf(5, 9))}, []int32{1, 3}, "leader 2, ISR [2] of [1 2 3]"},
		"a lost broker's backup gives only its metadata": {inSync,
			[]*Survivor{broker(1, copyOf(5, 9)), broker(2, copyOf(5, 9)), broker(3, copyOf(5, 9))}, []int32{1}, "leader 2, ISR [2] of [1 2 3]"},
		"a running leader that was read first stays": {inSync,
			[]*Survivor{running(broker(1, copyOf(5, 9))), running(broker(2, copyOf(5, 30))), running(broker(3, copyOf(5, 30)))}, nil, "leader 1, ISR [1 2 3] of [1 2 3]"},
		"a move that the metadata missed": {kraft.Partition{Replicas: []int32{1}, ISR: []int32{1}, Leader: 1},
			[]*Survivor{broker(1), broker(2, copyOf(2, 9))}, nil, "leader 2, ISR [2] of [1 2]"},
		"a copy left behind by a move": {kraft.Partition{Replicas: []int32{1}, ISR: []int32{1}, Leader: 1, LeaderEpoch: 5},
			[]*Survivor{broker(1, copyOf(5, 9)), broker(2, copyOf(2, 4))}, nil, "leader 1, ISR [1] of [1]"},
	} {
		t.Run(name, func(t *testing.T) {
			c.brokers[0].knowing(ordersID, store.LogPoint{Offset: 10, Epoch: 1}, c.was)
			p := storetest.OK(planFrom(t, Options{LostBrokers: c.lost}, c.brokers...))
			state := p.state.Topics["orders"].Partitions[0]
			if got := fmt.Sprintf("leader %d, ISR %v of %v", state.Leader, state.ISR, state.Replicas); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

// Whatever the copies and their order, the best leads alone, above every epoch and producer id, from the same bytes.
func TestRebuildingIsSafeAndRepeatable(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		var brokers []*Survivor
		var copies []Replica
		for id := range rapid.Int32Range(1, 4).Draw(r, "brokers") {
			c := copyOf(rapid.Int32Range(0, 3).Draw(r, "epoch"), record.Offset(rapid.IntRange(1, 3).Draw(r, "end")))
			c.HighestEpoch += rapid.Int32Range(0, 5000).Draw(r, "idle epochs")
			c.Producer = rapid.Int64Range(-1, 1<<40).Draw(r, "producer")
			brokers, copies = append(brokers, broker(id, c)), append(copies, c)
		}
		p := storetest.OK(planFrom(t, Options{}, brokers...))
		state := p.state.Topics["orders"].Partitions[0]
		leader := copies[state.ISR[0]]
		for _, c := range copies {
			ahead := c.LastEpoch > leader.LastEpoch || c.LastEpoch == leader.LastEpoch && c.End > leader.End
			if ahead || c.HighestEpoch >= state.LeaderEpoch || c.Producer+producerStep > p.state.NextProducerID {
				r.Fatalf("%+v is not safe beside %+v, with next producer id %d", state, c, p.state.NextProducerID)
			}
		}
		if len(state.ISR) != 1 || state.Leader != kraft.NoLeader || len(state.Replicas) != len(copies) ||
			p.state.TopicConfigs["orders"]["retention.ms"] != "-1" {
			r.Fatalf("got %+v with %v", state, p.state.TopicConfigs)
		}
		shuffled := storetest.OK(planFrom(t, Options{}, rapid.Permutation(brokers).Draw(r, "order")...))
		if shuffled.Snapshot.SHA256 != p.Snapshot.SHA256 {
			r.Fatal("the order of the survivors changes the snapshot")
		}
	})
}

func TestDifferentSnapshotsGetDifferentNames(t *testing.T) {
	one := storetest.OK(planFrom(t, Options{}, broker(1, copyOf(1, 9))))
	other := storetest.OK(planFrom(t, Options{}, broker(2, copyOf(1, 9))))
	if one.Snapshot.Offset == other.Snapshot.Offset {
		t.Errorf("both are at offset %d", one.Snapshot.Offset)
	}
}

func TestAFreshHistoryDoesNotBeatTheOldOne(t *testing.T) {
	alone := kraft.Partition{Replicas: []int32{1}, ISR: []int32{1}, Leader: 1, LeaderEpoch: 1}
	p := storetest.OK(planFrom(
		t,
		Options{},
		broker(1, copyOf(1, 9).but(asStray),
			copyOf(-1, 0).but(ofNext)).knowing(nextID, store.LogPoint{Offset: 5e9, Epoch: 7e6 + 1}, alone),
		broker(2).knowing(ordersID, store.LogPoint{Offset: 10, Epoch: 1}, alone),
	))
	if p.Copies[0].NodeID != 2 || !strings.Contains(p.Copies[1].Reason, "formatted again") ||
		p.state.Topics["orders"].ID != ordersID {
		t.Errorf("ranked %+v", p.Copies)
	}
	if p.Snapshot.Offset < 6e9 || p.Snapshot.Epoch < 8e6 {
		t.Errorf("the snapshot at %+v is not ahead of the copy that lost", p.Snapshot.LogPoint)
	}
}

func TestTwoTopicsOfOneNameNeedADecision(t *testing.T) {
	brokers := []*Survivor{broker(1, copyOf(1, 9)), broker(2, copyOf(0, 3).but(ofNext))}
	if _, err := planFrom(t, Options{}, brokers...); err == nil || !strings.Contains(err.Error(), "--topic-id="+nextID.String()) {
		t.Fatalf("got %v", err)
	}
	p := storetest.OK(planFrom(t, Options{TopicIDs: []kraft.UUID{nextID}}, brokers...))
	want := []LeftOut{{1, "data/orders-0", ordersID, 9, "another topic has its name"}}
	if diff := cmp.Diff(want, p.LeftOut); diff != "" || p.state.Topics["orders"].ID != nextID {
		t.Errorf("left out:\n%s", diff)
	}
}

func TestADeletedTopicStaysDeleted(t *testing.T) {
	s := broker(1, copyOf(1, 9).but(func(r *Replica) { r.Topic, r.TopicID = "gone", nextID })).
		knowing(ordersID, store.LogPoint{Offset: 10, Epoch: 1}, kraft.Partition{Replicas: []int32{1}, ISR: []int32{1}, Leader: 1})
	s.Copy.Removed = []kraft.UUID{nextID}
	p := storetest.OK(planFrom(t, Options{}, s))
	if p.state.Topics["gone"] != nil || len(p.LeftOut) != 1 || len(p.Empty) != 1 {
		t.Errorf("topics %v, left out %v, empty %v", p.state.Topics, p.LeftOut, p.Empty)
	}
}

func TestAShortCoordinatorTopicIsRefused(t *testing.T) {
	s := broker(1, copyOf(1, 9).but(func(r *Replica) { r.Topic, r.Partition = store.OffsetsTopic, 47 }))
	if _, err := planFrom(t, Options{}, s); err == nil || !strings.Contains(err.Error(), "--partitions __consumer_offsets=N") {
		t.Fatalf("got %v", err)
	}
	p := storetest.OK(planFrom(t, Options{Partitions: map[string]int32{store.OffsetsTopic: 50}}, s))
	if got := len(p.state.Topics[store.OffsetsTopic].Partitions); got != 50 || len(p.Empty) != 49 ||
		p.state.TopicConfigs[store.OffsetsTopic]["cleanup.policy"] != "compact" {
		t.Errorf("%d partitions, %d empty, configs %v", got, len(p.Empty), p.state.TopicConfigs)
	}
}

func FuzzParseVoters(f *testing.F) {
	f.Add("1@a:1, 2@[::1]:2:" + ordersID.String())
	f.Fuzz(func(t *testing.T, list string) {
		voters, err := parseVoters(list)
		if err != nil {
			return
		}
		var recorded []kraft.Voter
		for _, v := range voters {
			recorded = append(recorded, v.kraft())
		}
		if again, err := parseVoters(kraft.VotersText(recorded)); err != nil || !slices.Equal(voters, again) {
			t.Errorf("%v reads back as %v: %v", voters, again, err)
		}
	})
}

func TestARebuildKeepsTheTransactionVersion(t *testing.T) {
	for valueVersion, want := range map[byte]int16{0: 0, 1: 2} {
		dir := storetest.Build(
			t,
			storetest.Node{Topics: []storetest.Topic{{Name: store.TransactionsTopic, Fill: func(l *storetest.Log) {
				l.Add(record.Record{Key: []byte("id"), Value: []byte{0, valueVersion, 7}})
			}}}},
		)
		storetest.Must(t, os.RemoveAll(filepath.Join(dir, "data", logName)))
		s := storetest.OK(Open(t.Context(), filepath.Join(dir, "data"), store.Options{}, now))
		p := storetest.OK(planFrom(t, Options{Partitions: map[string]int32{store.TransactionsTopic: 1}}, s))
		if got := p.state.Features["transaction.version"]; got != want {
			t.Errorf("with values of version %d, transaction.version is %d, want %d", valueVersion, got, want)
		}
	}
}

func TestACopyThatNoBrokerConfirmsMayHaveAnOldRetention(t *testing.T) {
	knowing := func(s *Survivor) *Survivor {
		return s.knowing(ordersID, store.LogPoint{Offset: 10, Epoch: 1},
			kraft.Partition{Replicas: []int32{1}, ISR: []int32{1}, Leader: 1})
	}
	controller := knowing(&Survivor{ClusterID: "test", NodeID: 9, Taken: now})
	for want, b := range map[bool]*Survivor{true: broker(1, copyOf(1, 9)), false: knowing(broker(1, copyOf(1, 9)))} {
		risks := strings.Join(storetest.OK(planFrom(t, Options{}, controller, b)).Loss().Risks, "\n")
		if strings.Contains(risks, "retention was raised") != want {
			t.Errorf("want a warning: %v, in %s", want, risks)
		}
	}
}
