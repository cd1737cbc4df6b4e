package erase

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

const secret = "hunter2"

var allCodecs = []record.Codec{record.None, record.Gzip, record.Snappy, record.LZ4, record.Zstd}

func containing(text string) Options {
	q := records.Everything()
	q.Contains = [][]byte{[]byte(text)}
	return Options{Query: q, Workers: 2}
}

func between(first, last record.Offset) Options {
	q := records.Everything()
	q.FromOffset, q.ToOffset = first, last
	q.FromTime = record.NoTimestamp // every record passes, but offsets alone would need a partition
	return Options{Query: q}
}

func holdsSecret(r record.Record) bool { return bytes.Contains(r.Value, []byte(secret)) }

func planOn(t testing.TB, node *store.Node, topic string, options Options) (*Plan, error) {
	v := view.New(view.Source{Nodes: store.Cluster{node}, Filter: filter.Filter{Topics: []string{topic}}})
	return Decide(t.Context(), v, removal.New(t.Context(), v, removal.Options{}), options)
}

// run is records erase --yes.
func run(t testing.TB, disk *storetest.Disk, topic string, options Options) (_ *Plan, err error) {
	writer, err := store.Lock(disk.Options())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	plan, err := planOn(t, writer.Node, topic, options)
	if err != nil {
		return nil, err
	}
	done, err := plan.Apply(t.Context(), change.Env{Writer: writer})
	return done.(*Plan), err
}

func openLog(disk *storetest.Disk, topic string) *store.Log {
	return storetest.OK(storetest.OK(store.Open(disk.Options())).Partition(store.TopicPartition{Topic: topic}).Log())
}

// content lists all that erasing must keep of a log, with the records that are not to go.
func content(log *store.Log, goes func(record.Record) bool) (lines []string) {
	decoder := log.NewDecoder()
	for b, err := range log.Batches(0, store.Checked) {
		if storetest.OK(b, err).Magic == 2 {
			lines = append(lines, fmt.Sprint("batch ", b.BaseOffset, b.LastOffset, b.LeaderEpoch, b.ProducerID, b.ProducerEpoch,
				b.BaseSequence, b.Transactional, b.Control, b.LogAppendTime))
		}
		for _, r := range storetest.OK(b.Records(decoder)) {
			if b.Control || !goes(r) {
				lines = append(lines, fmt.Sprintf("%d %d %q %q %t %q %s v%d",
					r.Offset, r.Timestamp, r.Key, r.Value, r.Value == nil, r.Headers, b.Codec, b.Magic))
			}
		}
	}
	for _, p := range storetest.OK(log.Producers()) {
		lines = append(lines, fmt.Sprint("producer ", p.ID, p.Epoch, p.LastSequence, p.LastOffset, p.TransactionStart))
	}
	return append(lines, fmt.Sprint(storetest.OK(log.StartOffset()), storetest.OK(log.EndOffset()), storetest.OK(log.Aborts())))
}

func none(record.Record) bool { return false }

// filesWithSecret searches every file under a directory, as it is and with its batches unpacked.
func filesWithSecret(disk *storetest.Disk, dir string) (paths []string) {
	decoder := record.NewDecoder(record.Limits{})
	for _, entry := range storetest.OK(disk.List(dir)) {
		path := filepath.Join(dir, entry.Name)
		if entry.Mode.IsDir() {
			paths = append(paths, filesWithSecret(disk, path)...)
			continue
		}
		rest := disk.ReadFile(path)
		found := bytes.Contains(rest, []byte(secret))
		for b, err := record.ParseBatch(rest); err == nil; b, err = record.ParseBatch(rest) {
			all, _ := decoder.Records(&b)
			found, rest = found || slices.ContainsFunc(all, holdsSecret), rest[b.Size:]
		}
		if found {
			paths = append(paths, path)
		}
	}
	return paths
}

// workload describes a random log of the topic "t", of plain, idempotent and transactional producers.
type workload struct {
	Seed    uint64
	Batches int
	// OneIn so many records holds the secret.
	OneIn  int
	RollAt int64
	Start  record.Offset
	Killed bool
}

func (w workload) build(t testing.TB) *storetest.Disk {
	return storetest.LoadDisk(t,
		storetest.Build(t, storetest.Node{Killed: w.Killed, Topics: []storetest.Topic{{Name: "t", Fill: w.fill}}}))
}

func (w workload) fill(log *storetest.Log) {
	random, at := rand.New(rand.NewPCG(w.Seed, 0)), record.Timestamp(1_700_000_000_000)
	for range w.Batches {
		if log.Size >= w.RollAt {
			log.Roll()
		}
		batch := storetest.Batch{Codec: allCodecs[random.IntN(len(allCodecs))], Producer: random.Int64N(4)}
		batch.Transactional = batch.Producer >= 2
		for range 1 + random.IntN(5) {
			value := fmt.Sprint("value-", random.Int())
			if random.IntN(w.OneIn) == 0 {
				value += secret
			}
			r := storetest.Record(at+record.Timestamp(random.IntN(1000)), fmt.Sprint("key-", random.IntN(9)), value)
			r.Headers = []record.Header{{Key: []byte("h")}}[:random.IntN(2)]
			batch.Records = append(batch.Records, r)
		}
		if log.Append(batch); batch.Transactional && random.IntN(2) == 0 {
			log.EndTransaction(batch.Producer, at, random.IntN(2) == 0)
		}
	}
	log.Start = min(w.Start, log.End)
}

func topicOf(t testing.TB, policy string, fill func(*storetest.Log)) *storetest.Disk {
	topic := storetest.Topic{Name: "t", Configs: map[string]string{"cleanup.policy": policy}, Fill: fill}
	return storetest.LoadDisk(t, storetest.Build(t, storetest.Node{Topics: []storetest.Topic{topic}}))
}
