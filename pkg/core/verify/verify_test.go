package verify_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/verify"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func open(t *testing.T, disk *storetest.Disk) *store.Node {
	t.Helper()
	node, err := store.Open(disk.Options())
	storetest.Must(t, err)
	return node
}

func findings(t *testing.T, targets []verify.Target, opts verify.Options) (all []verify.Finding) {
	t.Helper()
	results, err := verify.Check(t.Context(), targets, opts)
	storetest.Must(t, err)
	for _, r := range results {
		storetest.Must(t, r.Err)
		all = append(all, r.Findings...)
	}
	return all
}

func TestNoFindingOnAnIntactFixture(t *testing.T) {
	for _, name := range append(storetest.SingleNodeFixtures(),
		"kraft-4.4/after-retention", "kraft-4.4/after-compaction", "cluster-4.4/node1", "cluster-4.4/node2", "cluster-4.4/node3") {
		disk := storetest.LoadDisk(t, storetest.Fixture(t, name))
		targets, err := verify.Select(open(t, disk), filter.Filter{})
		storetest.Must(t, err)
		for _, target := range slices.Clone(targets) {
			copied, err := store.OpenPartition(target.Partition.Path, store.Options{FS: disk})
			storetest.Must(t, err)
			targets = append(targets, verify.Target{Partition: copied})
		}
		if found := findings(t, targets, verify.Options{Deep: true}); len(found) > 0 || len(targets) < 8 {
			t.Errorf("%s, with %d targets: %+v", name, len(targets), found)
		}
	}
}

// flipped returns what is found in a file's partition once one of its bits is flipped.
func flipped(t *testing.T, intact *storetest.Disk, f *store.File, bit int) []verify.Finding {
	t.Helper()
	disk := intact.Clone()
	file, err := disk.Update(f.Path())
	storetest.Must(t, err)
	_, err = file.WriteAt([]byte{intact.ReadFile(f.Path())[bit/8] ^ 1<<(bit%8)}, int64(bit/8))
	storetest.Must(t, err)
	return findings(t, verify.Targets(open(t, disk).Partition(f.Partition().TopicPartition)), verify.Options{})
}

func TestEveryFlippedBitOfAnIndexThatCouldMisleadIsFound(t *testing.T) {
	disk := storetest.LoadDisk(t, storetest.Fixture(t, "kraft-4.4"))
	var files []*store.File
	for _, topic := range []string{"ledger", "orders"} {
		log, err := open(t, disk).Partition(store.TopicPartition{Topic: topic}).Log()
		storetest.Must(t, err)
		files = append(files, log.Files...)
	}
	tried := map[store.FileKind]bool{}
	for _, f := range files {
		if tried[f.Kind] || f.Kind == store.LogFile || f.Kind == store.OtherFile || f.Size() == 0 {
			continue
		}
		tried[f.Kind] = true
		for bit := range 8 * min(int(f.Size()), 34) {
			if found := flipped(t, disk, f, bit); len(found) == 0 && !harmless(f.Kind, bit/8) ||
				len(found) > 0 && found[0].File != f.Path() {
				t.Errorf("bit %d of %s: %+v", bit, f.Name(), found)
			}
		}
	}
	if len(tried) != 4 {
		t.Errorf("tried only %v", tried)
	}
}

// harmless tells the bytes in which a flip may leave an entry that is still true.
func harmless(kind store.FileKind, at int) bool {
	switch kind {
	case store.OffsetIndex:
		return at%8 == 3 // another offset of a batch that a scan from there meets
	case store.TimeIndex:
		return at%12 == 11 // another offset of the same batch
	case store.TransactionIndex:
		return at == 33 // a lower last stable offset
	}
	return false
}

const someTime record.Timestamp = 1_790_000_000_000

func build(t *testing.T, fill func(*storetest.Log)) (partition string) {
	return filepath.Join(storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Fill: fill}}}), "data", "t-0")
}

func kinds(t *testing.T, path string) string {
	t.Helper()
	targets, err := verify.Locate([]string{path}, filter.Filter{}, store.Options{})
	storetest.Must(t, err)
	var all []string
	for _, f := range findings(t, targets, verify.Options{}) {
		all = append(all, fmt.Sprint(f.Kind, " ", f.Offsets.String()))
	}
	return strings.Join(all, ", ")
}

func TestAnAbortThatCrossesARollMustBeListed(t *testing.T) {
	partition := build(t, func(l *storetest.Log) {
		l.Append(
			storetest.Batch{Producer: 7, Transactional: true, Records: []record.Record{storetest.Record(someTime, "k", "v")}},
		)
		l.Roll()
		l.Add(storetest.Record(someTime, "k", "v"))
		l.Roll()
		l.EndTransaction(7, someTime, false)
	})
	if got := kinds(t, partition); got != "" {
		t.Errorf("intact: %s", got)
	}
	storetest.Must(t, os.Remove(filepath.Join(partition, "00000000000000000002.txnindex")))
	if got := kinds(t, partition); got != "transaction_index 0-2" {
		t.Errorf("without the index: %s", got)
	}
}

func TestTheEpochCheckpointIsComparedWithTheBatches(t *testing.T) {
	partition := build(t, func(l *storetest.Log) {
		for i := range 6 {
			l.Epoch = int32(i / 2)
			l.Add(storetest.Record(someTime, "k", "v"))
		}
	})
	for content, want := range map[string]string{
		"0\n3\n0 0\n1 2\n2 4\n":            "",
		"0\r\n3\r\n0 0\r\n1 2\r\n2 4\r\n":  "",
		"0\n4\n0 0\n1 2\n2 4\n5 6\n":       "",
		"0\n2\n0 0\n2 4\n":                 "epoch_checkpoint 2-3",
		"0\n3\n0 0\n1 3\n2 4\n":            "epoch_checkpoint 2-3",
		"0\n3\n0 0\n2 2\n1 4\n":            "epoch_checkpoint -",
		"":                                 "epoch_checkpoint -",
		"\x00\x00\x00\x00\x00\x00\x00\x00": "epoch_checkpoint -",
	} {
		storetest.Must(t, os.WriteFile(filepath.Join(partition, "leader-epoch-checkpoint"), []byte(content), 0o644))
		if got := kinds(t, partition); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

func TestAPaddedTimeIndexIsDamageOnlyAfterACleanStop(t *testing.T) {
	partition := build(t, func(l *storetest.Log) { l.Add(storetest.Record(someTime, "k", "v")) })
	storetest.Must(t, os.Truncate(filepath.Join(partition, "00000000000000000000.timeindex"), 12_000))
	if got := kinds(t, partition); got != "time_index 0" {
		t.Errorf("after a clean stop: %q", got)
	}
	storetest.Must(t, os.Remove(filepath.Join(partition, "..", ".kafka_cleanshutdown")))
	if got := kinds(t, partition); got != "" {
		t.Errorf("after a kill: %q", got)
	}
}

func TestALogWithoutItsFilesIsNotTakenForNew(t *testing.T) {
	partition := build(t, func(l *storetest.Log) {
		l.Add(storetest.Record(someTime, "k", "v"), storetest.Record(someTime, "k", "v"))
	})
	storetest.Must(t, os.Remove(filepath.Join(partition, "00000000000000000000.log")))
	if got := kinds(t, filepath.Dir(partition)); got != "missing_log 0-1" {
		t.Errorf("got %q", got)
	}
}

func TestALoneCopyThatEndsEarlyIsDamagedUnlessItWasBeingWritten(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(build(t, func(l *storetest.Log) {
		l.Add(storetest.Record(someTime, "k", "v"))
		l.Add(storetest.Record(someTime, "k", "v"))
	}), "00000000000000000000.log"))
	storetest.Must(t, err)
	copied := filepath.Join(t.TempDir(), "00000000000000000000")
	storetest.Must(t, os.WriteFile(copied+".log", data[:len(data)-3], 0o644))
	if got := kinds(t, copied+".log"); got != "truncated_batch 1" {
		t.Errorf("alone: %q", got)
	}
	storetest.Must(t, os.WriteFile(copied+".index", make([]byte, 8000), 0o644))
	if got := kinds(t, copied+".log"); got != "" {
		t.Errorf("with a preallocated index: %q", got)
	}
}

func TestEveryFileOfAPartitionMayBeNamedAndEachSegmentIsReadOnce(t *testing.T) {
	partition := build(t, func(l *storetest.Log) { l.Add(storetest.Record(someTime, "k", "v")) })
	paths, err := filepath.Glob(filepath.Join(partition, "*"))
	storetest.Must(t, err)
	targets, err := verify.Locate(append(paths, paths...), filter.Filter{}, store.Options{})
	storetest.Must(t, err)
	results, err := verify.Check(t.Context(), targets, verify.Options{})
	storetest.Must(t, err)
	if report := verify.NewReport(results, false, nil); report.Segments != 1 || report.Verdict() != nil {
		t.Errorf("got %+v", report)
	}
}

func TestASoundBatchOverTheLimitIsNotDamage(t *testing.T) {
	partition := build(t, func(l *storetest.Log) { l.Add(storetest.Record(someTime, "k", strings.Repeat("v", 2000))) })
	targets, err := verify.Locate([]string{partition}, filter.Filter{}, store.Options{Limits: record.Limits{BatchBytes: 1000}})
	storetest.Must(t, err)
	results, err := verify.Check(t.Context(), targets, verify.Options{})
	storetest.Must(t, err)
	if r := results[0]; len(r.Findings) > 0 || r.Err == nil || !strings.Contains(failure.Text(r.Err), "--max-batch-bytes") {
		t.Errorf("findings %+v, error %v", r.Findings, r.Err)
	}
}

func TestASlowRateHoldsReadingBackUntilTheContextEnds(t *testing.T) {
	partition := build(t, func(l *storetest.Log) {
		for range 8 {
			l.Add(storetest.Record(someTime, "k", strings.Repeat("v", 300_000)))
		}
	})
	targets, err := verify.Locate([]string{partition}, filter.Filter{}, store.Options{})
	storetest.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var read int64
	_, err = verify.Check(ctx, targets, verify.Options{Rate: 1, Progress: func(bytes int64) { read += bytes; cancel() }})
	if !errors.Is(err, context.Canceled) || read > 400_000 {
		t.Errorf("read %d bytes, then %v", read, err)
	}
}

// Whatever the bytes, the batches and the faults tile the file, and the offsets rise.
func FuzzSalvage(f *testing.F) {
	for name, partition := range map[string]string{"kraft-4.4": "data/ledger-0", "zk-3.9": "data/magic1-3"} {
		data, err := os.ReadFile(filepath.Join(storetest.Fixture(f, name), partition, "00000000000000000000.log"))
		storetest.Must(f, err)
		f.Add(data[:min(len(data), 1500)])
	}
	path := filepath.Join(f.TempDir(), "00000000000000000000.log")
	f.Fuzz(func(t *testing.T, data []byte) {
		storetest.Must(t, os.WriteFile(path, data, 0o644))
		file, err := store.OpenFile(path, store.Options{})
		storetest.Must(t, err)
		var at record.Position
		var end record.Offset
		storetest.Must(t, file.AsSegment().Salvage(store.Salvager{
			Batch: func(b *record.Batch) error {
				if b.Position != at || b.BaseOffset < end || b.CheckCRC() != nil {
					t.Fatalf("after position %d and offset %d: %+v", at, end, b)
				}
				at, end = b.End(), b.LastOffset+1
				return nil
			},
			Fault: func(fault *store.Fault) {
				if fault.Position != at || fault.End <= at || fault.Next < fault.First {
					t.Fatalf("after position %d: %+v", at, fault)
				}
				if fault.Patch == nil {
					at = fault.End
				}
			},
		}))
		if int(at) != len(data) {
			t.Fatalf("%d of %d bytes are accounted for", at, len(data))
		}
	})
}

func TestOnlyARunningBrokersNewestSnapshotMayBeHalfWritten(t *testing.T) {
	intact := storetest.LoadDisk(t, storetest.Fixture(t, "kraft-4.4"))
	for _, test := range []struct {
		snapshot string
		running  bool
		want     int
	}{{"937", true, 0}, {"758", true, 1}, {"937", false, 1}} {
		disk := intact.Clone()
		file, err := disk.Update(filepath.Join(disk.Root, "data/orders-0/00000000000000000"+test.snapshot+".snapshot"))
		storetest.Must(t, err)
		storetest.Must(t, file.Truncate(0))
		if test.running {
			storetest.OK(store.Lock(disk.Options()))
		}
		if found := findings(t, verify.Targets(open(t, disk).Partition(store.TopicPartition{Topic: "orders"})),
			verify.Options{}); len(found) != test.want {
			t.Errorf("%+v: %+v", test, found)
		}
	}
}
