package backup

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/repository"
	"kdir/store/storetest"
)

// busyCluster is an origin whose producers take a few steps between any two things that a run reads.
// Each transaction writes its name, and the number of its parts, to some of the partitions.
type busyCluster struct {
	*run
	random    *rand.Rand
	clock     record.Timestamp
	logs      [4][]record.Batch
	producers [3]busyProducer
	// hidden makes the coordinators show nothing.
	hidden bool
}

type busyProducer struct {
	coordinator.Transaction
	name                string
	unwritten, unmarked []int32
}

func (c *busyCluster) append(partition int32, producer int64, control bool, r record.Record) {
	r.Offset, r.Timestamp = record.Offset(len(c.logs[partition])), c.clock
	head, builder := record.Template(r.Offset, 0), record.NewBuilder()
	head.ProducerID, head.Transactional, head.Control = producer, true, control
	builder.Reset(head)
	builder.Add(r)
	c.logs[partition] = append(c.logs[partition], storetest.OK(builder.Finish()))
}

func (c *busyCluster) goOn() {
	for range c.random.IntN(5) {
		id := c.random.IntN(len(c.producers))
		p := &c.producers[id]
		switch c.clock++; {
		case !p.State.Unfinished():
			p.unwritten = []int32{0, 1, 2, 3}
			c.random.Shuffle(4, func(i, j int) { p.unwritten[i], p.unwritten[j] = p.unwritten[j], p.unwritten[i] })
			p.unwritten = p.unwritten[:2+c.random.IntN(3)]
			p.State = coordinator.Ongoing
			p.Started = c.clock
			p.unmarked = slices.Clone(p.unwritten)
			p.name = fmt.Sprint(len(p.unwritten), " parts from ", c.clock)
		case len(p.unwritten) > 0:
			c.append(p.unwritten[0], int64(id), false, record.Record{Value: []byte(p.name)})
			p.unwritten = p.unwritten[1:]
		case p.State == coordinator.Ongoing:
			p.State = []coordinator.TransactionState{coordinator.PrepareCommit, coordinator.PrepareCommit, coordinator.PrepareAbort}[c.random.IntN(3)]
		case len(p.unmarked) > 0:
			c.append(p.unmarked[0], int64(id), true,
				record.MarkerRecord(0, 0, record.Marker{Commit: p.State == coordinator.PrepareCommit}))
			p.unmarked = p.unmarked[1:]
		default:
			p.State += coordinator.CompleteCommit - coordinator.PrepareCommit
		}
	}
}

func (c *busyCluster) describe(context.Context) (tasks []*task) {
	topic := c.startTopic("t", kraft.UUID{})
	for number := range int32(len(c.logs)) {
		t := &task{TopicPartition: store.TopicPartition{Topic: "t", Partition: number}, topic: topic}
		t.open = func(context.Context) (*sourceLog, error) {
			return &sourceLog{
				end: t.end, authoritative: true, holds: func(_, _ record.Offset, _ int64) (bool, bool) { return true, true },
				batches: func(_ context.Context, from, to record.Offset, _ bool) iter.Seq2[store.Batch, error] {
					return func(yield func(store.Batch, error) bool) {
						for at := from; at < to && yield(store.Batch{Batch: &c.logs[number][at]}, nil); at++ {
						}
					}
				},
			}, nil
		}
		tasks = append(tasks, t)
	}
	return tasks
}

func (c *busyCluster) readEnds(_ context.Context, tasks []*task) {
	for _, t := range tasks {
		c.goOn()
		t.end = record.Offset(len(c.logs[t.Partition]))
	}
}

func (c *busyCluster) coordinators(context.Context) (map[int64]coordinator.Transaction, error) {
	shown := map[int64]coordinator.Transaction{}
	for id := range c.producers {
		if c.goOn(); !c.hidden {
			t := c.producers[id].Transaction
			t.Partitions = map[string][]int32{"t": c.producers[id].unmarked}
			shown[int64(id)] = t
		}
	}
	return shown, nil
}

func (*busyCluster) existing(context.Context) (map[string]*kraft.Topic, func(string) bool) {
	return nil, func(string) bool { return false }
}
func (*busyCluster) prepare(context.Context, []*task)                {}
func (*busyCluster) recheck(context.Context, []*task)                {}
func (*busyCluster) acls(context.Context) ([]kraft.ACL, bool, error) { return nil, false, nil }

func (c *busyCluster) backUp(
	t *testing.T,
	storage repository.Storage,
	node *store.Node,
) (*repository.Repository, *repository.Snapshot) {
	repo := storetest.OK(repository.OpenOrNew(t.Context(), storage, repository.Options{}))
	c.run = &run{View: view.New(view.Source{Nodes: store.Cluster{node}, Now: c.clock.Time()}), asOf: c.clock, report: &Report{}}
	c.writer = storetest.OK(repo.Begin(t.Context(), repository.RunOptions{}))
	storetest.OK(c.takeSnapshot(t.Context(), c))
	storetest.Must(t, c.writer.Close())
	return repo, storetest.OK(repo.Load(t.Context(), ""))
}

// brokenTransactions returns the producers of which a read_committed consumer would get a part of a transaction.
func brokenTransactions(t *testing.T, repo *repository.Repository, s *repository.Snapshot) (broken []int64, whole int) {
	parts, owners := map[string]int{}, map[string]int64{}
	for _, p := range s.Topics[0].Partitions {
		open := map[int64]string{}
		for batch, err := range repo.Batches(t.Context(), &p, p.Start, p.End) {
			storetest.Must(t, err)
			if marker, isMarker, _ := batch.Marker(); !isMarker {
				name := string(storetest.OK(record.NewDecoder(record.Limits{}).Records(batch))[0].Value)
				open[batch.ProducerID], owners[name] = name, batch.ProducerID
			} else if name := open[batch.ProducerID]; marker.Commit {
				parts[name]++
				delete(open, batch.ProducerID)
			} else {
				delete(open, batch.ProducerID)
			}
		}
		for producer, name := range open {
			if p.Committed(producer) {
				parts[name]++
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		if parts[name] != int(name[0]-'0') {
			broken = append(broken, owners[name])
		}
	}
	return broken, len(parts) - len(broken)
}

func newBusyCluster(t *testing.T) (*busyCluster, repository.Storage, *store.Node) {
	disk := storetest.LoadDisk(t, storetest.Build(t, storetest.Node{}))
	node := storetest.OK(store.Open(disk.Options()))
	node.Dirs[0].State = store.Running
	c := &busyCluster{
		random: rand.New(rand.NewPCG(1, 2)),
		clock:  record.TimestampOf(time.Date(2026, 12, 25, 6, 0, 0, 0, time.UTC)),
	}
	return c, store.RepositoryDir(disk.Root+"/backup", disk.Options()), node
}

func TestASnapshotHoldsEachTransactionWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	c, storage, node := newBusyCluster(t)
	withdrawn, completed, whole := 0, 0, 0
	for range 100 {
		repo, s := c.backUp(t, storage, node)
		var broken []int64
		if broken, whole = brokenTransactions(t, repo, s); len(broken)+len(s.Unproved) > 0 {
			t.Fatalf("snapshot %s breaks a transaction of %v, and doubts %v", s.ID, broken, s.Unproved)
		}
		for _, p := range s.Topics[0].Partitions {
			if withdrawn += len(
				p.Withdrawn,
			); slices.ContainsFunc(p.Producers, func(p repository.Producer) bool { return p.Committed }) {
				completed++
			}
		}
	}
	if withdrawn == 0 || completed == 0 || whole < 100 {
		t.Errorf("the load was too light: %d commits withdrawn, %d completed, %d transactions whole", withdrawn, completed, whole)
	}
}

func TestWithoutCoordinatorsASnapshotNamesWhatMayBeBroken(t *testing.T) {
	t.Parallel()
	c, storage, node := newBusyCluster(t)
	c.hidden = true
	seen := 0
	for range 50 {
		repo, s := c.backUp(t, storage, node)
		broken, _ := brokenTransactions(t, repo, s)
		for _, producer := range broken {
			if seen++; !slices.ContainsFunc(s.Unproved, func(u repository.Unproved) bool { return u.ProducerID == producer }) {
				t.Fatalf("snapshot %s breaks a transaction of %d, and names only %v", s.ID, producer, s.Unproved)
			}
		}
	}
	if seen == 0 {
		t.Error("no transaction was broken, so nothing was checked")
	}
}
