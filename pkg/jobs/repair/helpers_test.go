package repair_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/verify"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/repair"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// site is one partition on a disk in memory.
type site struct {
	testing.TB
	disk *storetest.Disk
	tp   store.TopicPartition
}

func built(t *testing.T, killed bool, fill func(*storetest.Log)) site {
	dir := storetest.Build(t, storetest.Node{Killed: killed, Topics: []storetest.Topic{{Name: "t", Fill: fill}}})
	return site{t, storetest.LoadDisk(t, dir), store.TopicPartition{Topic: "t"}}
}

func fixture(t *testing.T, name, topic string) site {
	return site{t, storetest.LoadDisk(t, storetest.Fixture(t, name)), store.TopicPartition{Topic: topic}}
}

func (s site) on(t testing.TB, disk *storetest.Disk) site { return site{t, disk, s.tp} }

func (s site) clone() site { return s.on(s.TB, s.disk.Clone()) }

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) options() store.Options {
	return s.disk.Options()
}

func (s site) target(node *store.Node) []verify.Target {
	targets, err := verify.Select(node, filter.Filter{Topics: []string{s.tp.Topic}, Partitions: []int32{s.tp.Partition}})
	s.must(err)
	return targets
}

func (s site) log() *store.Log {
	s.Helper()
	node, err := store.Open(s.options())
	s.must(err)
	log, err := s.target(node)[0].Partition.Log()
	s.must(err)
	return log
}

func (s site) verify() *verify.Result {
	s.Helper()
	results, err := verify.Check(s.Context(), verify.Targets(s.log().Partition), verify.Options{Deep: true})
	s.must(errors.Join(err, results[0].Err))
	return results[0]
}

func (s site) requireSound() {
	s.Helper()
	if result := s.verify(); len(result.Findings) > 0 || result.Torn != nil || result.Log.Unfinished() {
		s.Fatalf("after the repair: findings %#v, torn tail %+v, unfinished %v", result.Findings, result.Torn,
			result.Log.Unfinished())
	}
}

func (s site) tryRepair(opts repair.Options) (done *repair.Plan, err error) {
	writer, err := store.Lock(s.options())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	v, err := view.New(view.Source{Nodes: store.Cluster{writer.Node}}).WithPolicy(policy.Options{})
	if err != nil {
		return nil, err
	}
	results, err := verify.Check(s.Context(), s.target(writer.Node), verify.Options{Deep: true})
	if err != nil {
		return nil, err
	}
	guard := removal.New(s.Context(), v, removal.Options{BackupDir: opts.BackupDir})
	report, err := repair.Decide(s.Context(), v, guard, results, opts).Apply(s.Context(), change.Env{Writer: writer})
	return report.(*repair.Plan), err
}

// repair also requires that nothing is left to find.
func (s site) repair(opts repair.Options) *repair.Plan {
	s.Helper()
	done, err := s.tryRepair(opts)
	s.must(err)
	s.requireSound()
	return done
}

func (s site) donor() repair.Options {
	s.Helper()
	donor, err := repair.OpenDonor(s.log().Dir.Path, store.Options{FS: s.disk})
	s.must(err)
	return repair.Options{Donors: []*repair.Donor{donor}}
}

// stored is a batch and where it lies.
type stored struct {
	record.Batch
	path string
}

func (b stored) String() string { return fmt.Sprintf("%d-%d", b.BaseOffset, b.LastOffset) }

// batches reads the log plainly, as the broker would.
func (s site) batches() (all []stored) {
	s.Helper()
	for batch, err := range s.log().Batches(0, store.Checked) {
		s.must(err)
		all = append(all, keep(batch.Batch, batch.Segment))
	}
	return all
}

// salvageable reads the log past any damage.
func (s site) salvageable() (all []stored) {
	s.Helper()
	for _, segment := range s.log().Segments {
		s.must(segment.Salvage(store.Salvager{Fault: func(*store.Fault) {}, Batch: func(batch *record.Batch) error {
			all = append(all, keep(batch, segment))
			return nil
		}}))
	}
	return all
}

func keep(batch *record.Batch, in *store.Segment) stored {
	b := stored{*batch, in.Log.Path()}
	b.Raw = slices.Clone(b.Raw)
	return b
}

func sameBytes(a, b stored) bool { return string(a.Raw) == string(b.Raw) }

func (s site) requireBatches(want []stored) {
	s.Helper()
	if got := s.batches(); !slices.EqualFunc(got, want, sameBytes) {
		s.Fatalf("the log has the batches\n%v, want\n%v", got, want)
	}
}

func without(batches []stored, i int) []stored { return slices.Delete(slices.Clone(batches), i, i+1) }

func (s site) put(path string, at record.Position, data []byte) {
	s.Helper()
	file, err := s.disk.Update(path)
	s.must(err)
	_, err = file.WriteAt(data, int64(at))
	s.must(errors.Join(err, file.Sync()))
}

func (s site) flip(b stored, bit int) {
	s.Helper()
	s.put(b.path, b.Position+record.Position(bit/8), []byte{b.Raw[bit/8] ^ 1<<(bit%8)})
}

// spoil flips a bit in the batch's records.
func (s site) spoil(b stored) { s.flip(b, 8*(len(b.Raw)-3)) }

// wipe leaves nothing of the batches.
func (s site) wipe(batches ...stored) {
	for _, b := range batches {
		s.put(b.path, b.Position, make([]byte, b.Size))
	}
}

func (s site) cut(path string, size record.Position) {
	s.Helper()
	file, err := s.disk.Update(path)
	s.must(err)
	s.must(errors.Join(file.Truncate(int64(size)), file.Sync()))
}

func sibling(log string, kind store.FileKind) string {
	return strings.TrimSuffix(log, ".log") + string(kind)
}

func lostOffsets(plan *repair.Plan) string {
	var ranges []string
	for _, p := range plan.Partitions {
		for _, lost := range p.Lost {
			ranges = append(ranges, lost.String())
		}
	}
	return strings.Join(ranges, " ")
}

const someTime record.Timestamp = 1_790_000_000_000

func plain(l *storetest.Log, batches int) {
	for range batches {
		at := someTime + record.Timestamp(l.End)
		l.Add(storetest.Record(at, "k", fmt.Sprint("value ", l.End)), storetest.Record(at, "", "another"))
	}
}

// transactional fills three segments with two producers' transactions, some of which cross a roll.
func transactional(l *storetest.Log) {
	for i := range 18 {
		producer, at := int64(1+i%2), someTime+record.Timestamp(i)
		l.Append(storetest.Batch{Producer: producer, Transactional: true, Records: []record.Record{
			storetest.Record(at, "k", strings.Repeat("v", 900)), storetest.Record(at, "k", fmt.Sprint(i)),
		}})
		if i%6 == 5 && i < 17 {
			l.Roll()
			l.Epoch++
		}
		if i%4 >= 2 || i >= 16 {
			l.EndTransaction(producer, at, i%3 == 0)
		}
	}
}

// decoy is a sound batch for a record to hold.
func decoy(t testing.TB, base record.Offset) []byte {
	builder := record.NewBuilder()
	builder.Reset(record.Template(base, 0))
	builder.Add(record.Record{Offset: base, Timestamp: someTime, Value: []byte("decoy")})
	batch, err := builder.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return slices.Clone(batch.Raw)
}

// nested appends batches that hold batches with the very offsets that a search would hope for.
func nested(t testing.TB, l *storetest.Log) {
	holding := func(values ...[]byte) (records []record.Record) {
		for _, value := range values {
			records = append(records, record.Record{Timestamp: someTime, Value: value})
		}
		return records
	}
	l.Add(holding(decoy(t, l.End), decoy(t, l.End+1), decoy(t, l.End+3))...)
	plain(l, 1)
	l.Add(holding([]byte("x"), slices.Concat([]byte("envelope"), decoy(t, l.End+1), decoy(t, l.End+2)))...)
	plain(l, 1)
	inHeader := holding([]byte("x"), []byte("y"))
	inHeader[1].Headers = []record.Header{{Key: []byte("original"), Value: decoy(t, l.End+1)}}
	l.Add(inHeader...)
	l.Append(storetest.Batch{Codec: record.LZ4, Records: holding(decoy(t, l.End+1))})
	l.Add(holding(decoy(t, l.End+1))...)
}
