package repair_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/pkg/core/verify"
	"kdir/pkg/jobs/repair"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestAHoleSavesItsBytesAndKeepsTheFilesAge(t *testing.T) {
	s := fixture(t, "kraft-4.4", "orders")
	batches := s.batches()
	i := slices.IndexFunc(batches, func(b stored) bool { return b.BaseOffset == 164 })
	s.spoil(batches[i])
	damaged, age := s.disk.ReadFile(batches[i].path), s.log().Segments[1].Log.ModTime()

	done := s.repair(repair.Options{})
	s.requireBatches(without(batches, i))
	p := done.Partitions[0]
	if lostOffsets(done) != "164-187" || len(done.Loss().Risks) != 1 || p.MarkedUnclean || len(p.Warnings) > 0 {
		t.Errorf("lost %s, risks %q, %+v", lostOffsets(done), done.Loss().Risks, p)
	}
	if string(s.disk.ReadFile(p.Actions[0].SavedTo)) != string(damaged[batches[i].Position:batches[i].End()]) {
		t.Errorf("%s does not hold the cut bytes", p.Actions[0].SavedTo)
	}
	if got := s.log().Segments[1].Log.ModTime(); !got.Equal(age) {
		t.Errorf("the segment's time went from %v to %v", age, got)
	}
	if again := s.repair(repair.Options{}); len(again.Changes()) > 0 {
		t.Errorf("a second run changed %+v", again.Changes())
	}
}

func TestADonorRestoresEveryByte(t *testing.T) {
	for name, topic := range map[string]string{"kraft-4.4": "ledger", "kraft-4.4/after-compaction": "profiles", "zk-3.9": "magic1"} {
		intact := fixture(t, name, topic)
		batches, s := intact.batches(), intact.clone()
		for _, i := range []int{0, 2, 3, len(batches) - 1} {
			s.spoil(batches[i])
		}
		if done := s.repair(intact.donor()); len(done.Loss().Risks) > 0 || lostOffsets(done) != "" {
			t.Errorf("%s: risks %q, lost %s", name, done.Loss().Risks, lostOffsets(done))
		}
		s.requireBatches(batches)
	}
}

func TestAnUnfitDonorIsRefused(t *testing.T) {
	intact := built(t, false, transactional)
	b := intact.batches()[1]
	for want, spoil := range map[string]func(donor site){
		"another topic": func(d site) {
			d.put(filepath.Join(d.log().Path, "partition.metadata"), 21, []byte("AAAAAAAA"))
		},
		"leader epoch 1 and not 0": func(d site) { d.flip(b, 15*8) },
		"is damaged":               func(d site) { d.spoil(b) },
		"does not have them":       func(d site) { d.cut(b.path, b.Position) },
		"does not fit":             func(d site) { d.flip(b, 7*8) },
	} {
		s, donor := intact.clone(), intact.clone()
		s.spoil(b)
		spoil(donor)
		var err error
		writes := s.disk.Trace(func() { _, err = s.tryRepair(donor.donor()) })
		if err == nil || !strings.Contains(err.Error(), want) || len(writes) > 0 {
			t.Errorf("got %v and the writes %q, want %q and none", err, writes, want)
		}
	}
}

func TestWarningsOfTransactionsAndTombstones(t *testing.T) {
	intact := fixture(t, "kraft-4.4", "ledger")
	for _, marker := range []bool{true, false} {
		s, batches := intact.clone(), intact.batches()
		s.wipe(batches[slices.IndexFunc(batches, func(b stored) bool { return b.Control == marker })])
		warnings := strings.Join(s.repair(repair.Options{}).Partitions[0].Warnings, "\n")
		if strings.Contains(warnings, "a transaction") == marker || strings.Contains(warnings, "tombstone") == marker {
			t.Errorf("for a marker: %v, the warnings are %q", marker, warnings)
		}
	}
}

func TestEachLostBatchOfATransactionalLogLeavesItSound(t *testing.T) {
	intact := built(t, false, transactional)
	batches := intact.batches()
	for i, b := range batches {
		s := intact.trial("batch %v", b)
		s.spoil(b)
		s.repair(repair.Options{})
		if b.Control {
			s.requireBatches(batches)
		} else {
			s.requireBatches(without(batches, i))
		}
		s.requireOutcomes(intact.outcomes())
	}
}

func TestIndexesAndSnapshotsComeBackWithoutAWriteToTheLog(t *testing.T) {
	intact := built(t, false, transactional)
	for _, f := range intact.log().Files {
		if f.Kind == store.LogFile || f.Name() == "partition.metadata" || f.Size() == 0 {
			continue
		}
		for damage, spoil := range map[string]func(site){
			"deleted": func(s site) { s.must(s.disk.Remove(f.Path())) },
			"torn":    func(s site) { s.cut(f.Path(), record.Position(f.Size()-3)) },
			"zeroed":  func(s site) { s.put(f.Path(), 0, make([]byte, f.Size())) },
		} {
			if damage == "deleted" && f.Kind == store.ProducerSnapshot {
				continue // the broker replays from an older one
			}
			s := intact.trial("%s %s", f.Name(), damage)
			spoil(s)
			for _, write := range s.disk.Trace(func() { s.repair(repair.Options{}) }) {
				if strings.Contains(write, ".log") && !strings.HasPrefix(write, "sync") {
					s.Fatal(write)
				}
			}
			if got, want := s.disk.ReadFile(f.Path()), intact.disk.ReadFile(f.Path()); string(got) != string(want) {
				s.Fatalf("it is now %q, and was %q", got, want)
			}
		}
	}
}

func TestAnOpenTransactionOutlivesTheLossOfEverySnapshot(t *testing.T) {
	s := fixture(t, "kraft-4.4", "payments")
	want, err := s.log().Producers()
	s.must(err)
	for _, snapshot := range s.log().Snapshots() {
		s.must(s.disk.Remove(snapshot.Path()))
	}
	s.repair(repair.Options{})
	got, err := s.log().Snapshots()[0].Producers()
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("the snapshot has %+v (%v), want %+v", got, err, want)
	}
}

func overflowing(l *storetest.Log) {
	for range 3 {
		plain(l, 2)
		l.End += 1 << 31
	}
	plain(l, 2)
}

func TestAnOverflowingSegmentIsSplit(t *testing.T) {
	s := built(t, false, overflowing)
	batches := s.batches()
	if done := s.repair(repair.Options{}); len(done.Loss().Risks) > 0 || len(s.log().Segments) != 4 {
		t.Errorf("risks %q, %d segments", done.Loss().Risks, len(s.log().Segments))
	}
	s.requireBatches(batches)
}

func TestASegmentThatEndsBetweenBatchesIsNotTakenForCompacted(t *testing.T) {
	intact := built(t, false, func(l *storetest.Log) { transactional(l); plain(l, 1) })
	batches := intact.batches()
	for _, i := range []int{slices.IndexFunc(batches, func(b stored) bool { return b.path != batches[0].path }) - 1, len(batches) - 1} {
		s := intact.trial("batch %v", batches[i])
		s.cut(batches[i].path, batches[i].Position)
		if lost := lostOffsets(s.clone().repair(answering(t, "open"))); lost != offsetsOf(batches[i]) {
			s.Fatalf("lost %q", lost)
		}
		s.repair(intact.donor())
		s.requireBatches(batches)
	}
}

func TestALogFileThatIsGoneIsNotTakenForCompacted(t *testing.T) {
	intact := built(t, false, transactional)
	s, middle := intact.clone(), intact.log().Segments[1]
	s.must(s.disk.Remove(middle.Log.Path()))
	want := fmt.Sprintf("%d-%d", middle.Base, middle.Next().Base-1)
	if lost := lostOffsets(s.clone().repair(answering(t, "commit"))); lost != want {
		t.Errorf("lost %q, want %q", lost, want)
	}
	s.repair(intact.donor())
	s.requireBatches(intact.batches())
}

func TestWritesBehindATornBatchAreKept(t *testing.T) {
	intact := built(t, false, func(l *storetest.Log) { plain(l, 3) })
	batches := intact.batches()
	last := batches[2]
	written := stored{Batch: record.Batch{Raw: decoy(t, last.BaseOffset)}}
	for kept := record.HeaderSize; kept < len(last.Raw)-1; kept++ { // its last byte is the next one's first
		s := intact.trial("%d bytes", kept)
		s.cut(last.path, last.Position+record.Position(kept))
		s.put(last.path, last.Position+record.Position(kept), written.Raw)
		if done := s.repair(repair.Options{}); len(done.Loss().Risks) != 1 {
			s.Fatalf("risks: %q", done.Loss().Risks)
		}
		s.requireBatches(append(batches[:2:2], written))
	}
}

func TestSoundBatchesInTheWrongSegmentAreLeftToTheOperator(t *testing.T) {
	s := built(t, false, func(l *storetest.Log) { plain(l, 4); l.Roll(); plain(l, 1) })
	log := s.log()
	info, err := s.disk.Stat(log.Segments[0].Log.Path())
	s.must(err)
	_, err = s.disk.Create(filepath.Join(log.Path, fmt.Sprintf("%020d.log", 4)), info)
	s.must(err)
	if _, err := s.tryRepair(repair.Options{AllowHole: true}); err == nil || !strings.Contains(err.Error(), "batches are sound") {
		t.Errorf("got %v", err)
	}
}

func TestAFollowerIsTruncatedAndAnUnknownCopyRefused(t *testing.T) {
	s := fixture(t, "cluster-4.4/node2", "acks-all")
	batches := s.batches()
	s.spoil(batches[5])
	done := s.clone().repair(repair.Options{AllowHole: true})
	if lostOffsets(done) != offsetsOf(batches[5]) || done.Partitions[0].MarkedUnclean {
		t.Errorf("with a hole: %+v", done.Partitions[0])
	}

	done = s.repair(repair.Options{})
	s.requireBatches(batches[:5])
	if want := fmt.Sprintf("%d-%d", batches[5].BaseOffset, batches[len(batches)-1].LastOffset); lostOffsets(done) != want ||
		!done.Partitions[0].MarkedUnclean {
		t.Errorf("lost %s, want %s: %+v", lostOffsets(done), want, done.Partitions[0])
	}
	if watermark, _, err := s.log().Checkpoint(store.HighWatermarks); err != nil || watermark != batches[5].BaseOffset {
		t.Errorf("the high watermark is %d (%v)", watermark, err)
	}

	s = fixture(t, "zk-3.9", "orders")
	s.spoil(s.batches()[0])
	if _, err := s.tryRepair(repair.Options{}); err == nil ||
		!strings.Contains(err.Error(), "cannot tell whether other replicas exist") {
		t.Errorf("in a ZooKeeper dir: %v", err)
	}
}

func TestTheLastReplicaInSyncIsNotTruncatedUnasked(t *testing.T) {
	s := built(t, false, transactional)
	writer, err := store.Lock(s.options())
	s.must(err)
	id, err := s.log().TopicID()
	s.must(err)
	s.must(
		writer.AppendMetadata(someTime.Time(), []kraft.Encodable{&kraft.PartitionRecord{TopicID: id, Partition: kraft.Partition{
			Replicas: []int32{1, 2}, ISR: []int32{1}, Leader: 1, Directories: make([]kraft.UUID, 2),
		}}}),
	)
	s.must(writer.Close())
	batches := s.batches()
	s.spoil(batches[1])
	if _, err := s.tryRepair(repair.Options{}); err == nil || !strings.Contains(err.Error(), "no other replica is in sync") {
		t.Errorf("got %v", err)
	}
	s.repair(repair.Options{AllowHole: true})
	s.requireBatches(without(batches, 1))
}

func TestAMetadataLogIsRefilledOrLeftAlone(t *testing.T) {
	intact := fixture(t, "kraft-4.4-jbod-killed", store.MetadataTopic)
	s, batches := intact.clone(), intact.batches()
	s.spoil(batches[len(batches)/2])
	if _, err := s.tryRepair(repair.Options{AllowHole: true}); err == nil || !strings.Contains(err.Error(), "must lose nothing") {
		t.Errorf("got %v", err)
	}
	s.repair(intact.donor())
	s.requireBatches(batches)
}

func TestDamageBelowTheLogStartIsNoLoss(t *testing.T) {
	s := built(t, false, func(l *storetest.Log) { plain(l, 4); l.Start = 4 })
	s.spoil(s.batches()[1])
	if done := s.repair(repair.Options{}); len(done.Loss().Risks) > 0 || lostOffsets(done) != "" {
		t.Errorf("risks %q, lost %s", done.Loss().Risks, lostOffsets(done))
	}
}

func TestOffsetsBelowTheLogStartAreNotReusedUnasked(t *testing.T) {
	s := built(t, false, func(l *storetest.Log) { plain(l, 4); l.Start = l.End })
	s.spoil(s.salvageable()[3])
	done := s.repair(repair.Options{})
	if warnings := strings.Join(done.Partitions[0].Warnings, " "); len(done.Loss().Risks) != 1 ||
		!strings.Contains(warnings, "offsets from 6 on again") {
		t.Errorf("risks %q, warnings %q", done.Loss().Risks, warnings)
	}
}

func TestAFullDiskChangesNothing(t *testing.T) {
	s := built(t, false, transactional)
	batches := s.batches()
	s.spoil(batches[1])
	for _, free := range []int64{0, 4096} {
		s.disk.SetFree(free)
		if _, err := s.tryRepair(repair.Options{}); err == nil || !strings.Contains(err.Error(), "no space") ||
			s.log().Unfinished() {
			t.Errorf("with %d bytes free: %v, unfinished %v", free, err, s.log().Unfinished())
		}
		if !slices.EqualFunc(s.salvageable(), without(batches, 1), sameBytes) {
			t.Errorf("with %d bytes free, batches were lost", free)
		}
	}
}

func TestAPreallocatedTailIsNormal(t *testing.T) {
	intact := built(t, true, func(l *storetest.Log) { plain(l, 3) })
	batches := intact.batches()
	last := batches[2]
	for _, kept := range []record.Position{0, 10, 30, 70} {
		s := intact.trial("%d bytes", kept)
		s.cut(last.path, last.Position+kept)
		s.cut(last.path, 1<<20)
		if result := s.verify(); len(result.Findings) > 0 || result.Torn == nil {
			s.Fatalf("findings %+v", result.Findings)
		}
		s.repair(repair.Options{})
		s.requireBatches(batches[:2])
	}
}

func TestDeepFindsRecordsThatPassTheirCRC(t *testing.T) {
	s := built(t, false, func(l *storetest.Log) { plain(l, 3) })
	batches := s.batches()
	b := batches[1]
	raw := slices.Clone(b.Raw)
	raw[record.HeaderSize] += 2 // the first record's length
	binary.BigEndian.PutUint32(raw[firstCovered:], crc32.Checksum(raw[firstCovered+4:], crc32.MakeTable(crc32.Castagnoli)))
	s.put(b.path, b.Position, raw)
	if shallow, _ := verify.Check(t.Context(), verify.Targets(s.log().Partition),
		verify.Options{}); len(shallow[0].Findings) > 0 {
		t.Fatalf("the CRC is not good: %+v", shallow[0].Findings)
	}
	s.repair(repair.Options{})
	s.requireBatches(without(batches, 1))
}
