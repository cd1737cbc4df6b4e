package store_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// tableWrite is a record, and what became of its transaction.
type tableWrite struct {
	key, value string
	outcome    *string
}

func TestTableEqualsAReplayOfRandomTransactions(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for seed := range uint64(30) {
		var writes []tableWrite
		dir := storetest.Build(t, storetest.Node{Killed: seed%2 == 0, Topics: []storetest.Topic{{
			Name: "table",
			Fill: func(log *storetest.Log) { writes = writeRandomTransactions(log, seed) },
		}}})
		want := store.Table{Values: map[string][]byte{}, Pending: map[string][]byte{}}
		for _, w := range writes {
			switch value := storetest.Record(0, w.key, w.value).Value; *w.outcome {
			case "open":
				want.Pending[w.key] = value
			case "committed":
				delete(want.Pending, w.key)
				want.Values[w.key] = value
				if value == nil {
					delete(want.Values, w.key)
				}
			}
		}

		runtime.GOMAXPROCS(1 + int(seed%5))
		got, err := loadTable(t, dir)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("seed %d: %v\n%s", seed, err, diff)
		}
	}
}

func writeRandomTransactions(log *storetest.Log, seed uint64) (writes []tableWrite) {
	random, open := rand.New(rand.NewPCG(seed, 0)), map[int64]*string{}
	for n := range 60 {
		producer := random.Int64N(3)
		w := tableWrite{fmt.Sprint(random.IntN(8)), []string{"", fmt.Sprint(n), fmt.Sprint(-n)}[random.IntN(3)], new("committed")}
		if producer > 0 {
			if open[producer] == nil {
				open[producer] = new("open")
			}
			w.outcome = open[producer]
		}
		writes = append(writes, w)
		log.Append(
			storetest.Batch{
				Records:       []record.Record{storetest.Record(1, w.key, w.value)},
				Producer:      producer,
				Transactional: producer > 0,
			},
		)
		if producer > 0 && random.IntN(3) == 0 {
			*w.outcome = []string{"committed", "aborted"}[random.IntN(2)]
			log.EndTransaction(producer, 1, *w.outcome == "committed")
			delete(open, producer)
		}
		if random.IntN(8) == 0 {
			log.Roll()
		}
	}
	return writes
}

func loadTable(t *testing.T, dir string) (store.Table, error) {
	cluster, err := store.OpenCluster(storetest.Options(dir))
	if err != nil {
		return store.Table{}, err
	}
	log, err := cluster.RequireLog(store.TopicPartition{Topic: "table"})
	if err != nil {
		return store.Table{}, err
	}
	return log.Table(t.Context(), func(int64) {})
}

func TestClusterPrefersTheNewLeaderToTheDivergedOne(t *testing.T) {
	dir := storetest.Fixture(t, "cluster-4.4")
	one, two := filepath.Join(dir, "node1", "data"), filepath.Join(dir, "node2", "data")
	cluster, err := store.OpenCluster(store.Options{LogDirs: []string{two, one}})
	if err != nil || len(cluster) != 2 {
		t.Fatalf("got %d nodes, %v", len(cluster), err)
	}
	if log, err := cluster.RequireLog(store.TopicPartition{Topic: "acks-one"}); err != nil || log.Dir.Path != two {
		t.Errorf("got %v, %v; want the replica in %s", log, err, two)
	}
	if _, err := cluster[:1].RequireLog(store.TopicPartition{Topic: "single-copy"}); !store.IsNotLocal(err) {
		t.Errorf("node 1 alone gave %v for a partition of node 2", err)
	}
	foreign := filepath.Join(storetest.Fixture(t, "kraft-4.4"), "data")
	if _, err := store.OpenCluster(store.Options{LogDirs: []string{two, foreign}}); err == nil {
		t.Error("the nodes of two clusters were joined")
	}
}
