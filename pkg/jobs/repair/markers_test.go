package repair_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kdir/pkg/jobs/repair"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
)

func answering(t testing.TB, answers ...string) repair.Options {
	outcomes, err := repair.ParseOutcomes(answers)
	storetest.Must(t, err)
	return repair.Options{Outcomes: outcomes}
}

// outcomes returns, by base offset, how the next marker of its producer ends each batch of a transaction.
func (s site) outcomes() map[record.Offset]string {
	outcomes, ending := map[record.Offset]string{}, map[int64]string{}
	for _, b := range slices.Backward(s.batches()) {
		switch marker, ok, _ := b.Marker(); {
		case ok && marker.Commit:
			ending[b.ProducerID] = "commit"
		case ok:
			ending[b.ProducerID] = "abort"
		case b.Transactional && !b.Control && ending[b.ProducerID] == "":
			outcomes[b.BaseOffset] = "open"
		case b.Transactional && !b.Control:
			outcomes[b.BaseOffset] = ending[b.ProducerID]
		}
	}
	return outcomes
}

// requireOutcomes asks the markers, which a recovery goes by, and the indexes and snapshots, which a fetch goes by.
func (s site) requireOutcomes(want map[record.Offset]string) {
	s.Helper()
	log, got := s.log(), s.outcomes()
	indexed, err := log.Outcomes()
	s.must(err)
	for _, b := range s.batches() {
		outcome, transactional := got[b.BaseOffset]
		if transactional && (outcome != want[b.BaseOffset] || indexed.Committed(&b.Batch) != (outcome == "commit")) {
			s.Fatalf("batch %v: want %s; the markers say %s, and the indexes say committed: %v", b, want[b.BaseOffset],
				outcome, indexed.Committed(&b.Batch))
		}
	}
	if first := indexed.FirstUndecided(1 << 60); first != 1<<60 && !slices.Contains(slices.Collect(maps.Values(want)), "open") {
		s.Fatalf("a transaction hangs at offset %d", first)
	}
}

// truth answers every question that a repair can ask.
func (s site) truth() repair.Options {
	var answers []string
	for offset, outcome := range s.outcomes() {
		answers = append(answers, fmt.Sprintf("%s:%d=%s", s.tp, offset, outcome))
	}
	return answering(s, answers...)
}

// repairOrAnswer repairs with no answers. If that is refused, it requires that nothing was written, and gives them.
func (s site) repairOrAnswer(truth repair.Options) (asked bool) {
	s.Helper()
	before := s.salvageable()
	_, err := s.tryRepair(repair.Options{})
	if err == nil {
		s.requireSound()
		return false
	}
	if !strings.Contains(err.Error(), "--outcome "+s.tp.String()+":") || !slices.EqualFunc(before, s.salvageable(), sameBytes) {
		s.Fatal(err)
	}
	s.repair(truth)
	return true
}

func markersOf(batches []stored) []stored {
	return slices.DeleteFunc(slices.Clone(batches), func(b stored) bool { return !b.Control })
}

func (s site) removeAll(kind store.FileKind) {
	for _, f := range s.log().Files {
		if f.Kind == kind {
			s.must(s.disk.Remove(f.Path()))
		}
	}
}

// ledger is the broker's own transactions, alone on a node so that a copy is cheap.
func ledger(t *testing.T) site {
	s := fixture(t, "kraft-4.4", "ledger")
	node, err := store.Open(s.options())
	s.must(err)
	for _, p := range node.Partitions() {
		if p.Topic == "ledger" || p.Topic == store.MetadataTopic {
			continue
		}
		log, err := p.Log()
		s.must(err)
		for _, f := range log.Files {
			s.must(s.disk.Remove(f.Path()))
		}
		s.must(s.disk.Remove(p.Path))
	}
	return s.clone()
}

// Each round damages the same byte of all markers, and no transaction index is left to help.
func TestAMarkerComesBackFromDamageToAnyByte(t *testing.T) {
	t.Parallel()
	intact := ledger(t)
	batches, want := intact.batches(), intact.outcomes()
	markers := markersOf(batches)
	for at := range len(markers[0].Raw) {
		stride := 1
		if at < firstCovered {
			stride = 3 // only its neighbours can tell these bytes
		}
		for first := range stride {
			s := intact.trial("byte %d, from marker %d", at, first)
			s.removeAll(store.TransactionIndex)
			for i := first; i < len(markers); i += stride {
				b := markers[i]
				s.put(b.path, b.Position+record.Position(at), []byte{b.Raw[at] ^ byte(1+i*37%255)})
			}
			if done := s.repair(repair.Options{}); len(done.Loss().Risks) > 0 {
				s.Fatal(done.Loss().Risks)
			}
			s.requireBatches(batches)
			s.requireOutcomes(want)
		}
	}
}

func TestWipedMarkersAreRebuiltFromTheIndex(t *testing.T) {
	t.Parallel()
	intact := ledger(t)
	batches, want, truth := intact.batches(), intact.outcomes(), intact.truth()
	for i := range batches {
		for _, count := range []int{1, 2, 5} {
			lost := batches[i:min(i+count, len(batches))]
			s := intact.trial("%v", lost)
			s.wipe(lost...)
			indexed := !slices.ContainsFunc(lost, func(b stored) bool {
				_, err := s.disk.Stat(sibling(b.path, store.TransactionIndex))
				return err != nil
			})
			if asked := s.repairOrAnswer(truth); asked && (indexed || len(markersOf(lost)) == 0) {
				s.Fatal("the user was asked what the disk shows")
			}
			s.requireOutcomes(want)
		}
	}
}

func TestADamagedIndexDecidesNoOutcome(t *testing.T) {
	t.Parallel()
	intact := ledger(t)
	want, truth := intact.outcomes(), intact.truth()
	for _, b := range markersOf(intact.batches())[:6] {
		path := sibling(b.path, store.TransactionIndex)
		index := intact.disk.ReadFile(path)
		damages := map[string]func(site){
			"deleted": func(s site) { s.must(s.disk.Remove(path)) },
			"emptied": func(s site) { s.cut(path, 0) },
			"torn":    func(s site) { s.cut(path, record.Position(len(index)-3)) },
			"padded":  func(s site) { s.put(path, record.Position(len(index)-store.AbortSize), make([]byte, store.AbortSize)) },
		}
		for at := 1; at < len(index); at += 8 {
			at -= at % store.AbortSize % 8 / 2 * 2 // the lowest byte of each field
			for _, bit := range []byte{1, 16} {
				damages[fmt.Sprint("byte ", at, " bit ", bit)] = func(s site) { s.put(path, record.Position(at), []byte{index[at] ^ bit}) }
			}
		}
		for name, damage := range damages {
			s := intact.trial("marker %v, index %s", b, name)
			s.wipe(b)
			damage(s)
			s.repairOrAnswer(truth)
			s.requireOutcomes(want)
		}
	}
}

// interleaved writes transactions whose markers raise no epoch, as before transactions v2. One may stay open.
func interleaved(random *rand.Rand) func(*storetest.Log) {
	return func(l *storetest.Log) {
		open := map[int64]bool{}
		for range 40 {
			producer, at := 1+random.Int64N(3), someTime+record.Timestamp(l.End)
			if open[producer] && random.IntN(2) == 0 {
				l.EndTransaction(producer, at, random.IntN(2) == 0)
				delete(open, producer)
			} else {
				open[producer] = true
				l.Append(
					storetest.Batch{
						Producer:      producer,
						Transactional: true,
						Records:       []record.Record{storetest.Record(at, "k", "some value")},
					},
				)
			}
			if random.IntN(12) == 0 {
				l.Roll()
			}
		}
		for producer := int64(1); producer < 3; producer++ {
			if open[producer] {
				l.EndTransaction(producer, someTime+100, random.IntN(2) == 0)
			}
		}
	}
}

func TestNoDamageReversesATransaction(t *testing.T) {
	t.Parallel()
	var asked, trials int
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 14))
		intact := built(t, false, interleaved(random))
		batches, want, truth := intact.batches(), intact.outcomes(), intact.truth()
		for round := range 24 {
			var lost []stored
			for range 1 + random.IntN(3) {
				i := random.IntN(len(batches))
				lost = append(lost, batches[i:min(i+1+random.IntN(4), len(batches))]...)
			}
			s := intact.trial("seed %d, round %d, without %v", seed, round, lost)
			s.wipe(lost...)
			switch round % 6 {
			case 0:
				s.removeAll(store.TransactionIndex)
			case 1:
				s.removeAll(store.ProducerSnapshot)
			case 2:
				s.must(s.disk.Remove(lost[0].path))
			}
			if len(s.log().Segments) == 0 || s.log().Segments[0].Base > 0 {
				continue // that looks like retention's work
			}
			if trials++; s.repairOrAnswer(truth) {
				asked++
			}
			s.requireOutcomes(want)
		}
	}
	if asked == 0 || asked > trials*2/3 {
		t.Errorf("the user was asked in %d of %d trials", asked, trials)
	}
}

func TestAnUnknownOutcomeIsTheUsersChoice(t *testing.T) {
	intact := ledger(t)
	marker := markersOf(intact.batches())[3] // commits 16-23
	intact.wipe(marker)
	intact.removeAll(store.TransactionIndex)
	for _, answers := range [][]string{nil, {"open"}, {"ledger-0:10=commit"}, {"ledger-1:16=commit"}} {
		if _, err := intact.tryRepair(answering(t, answers...)); err == nil ||
			!strings.Contains(err.Error(), "ledger-0:16 (producer 6, offsets 16-23)") {
			t.Errorf("with the answers %q: %v", answers, err)
		}
	}
	for want, answers := range map[string][]string{"commit": {"commit"}, "abort": {"commit", "ledger-0:16=abort"}} {
		s := intact.clone()
		if done := s.repair(answering(t, answers...)); s.outcomes()[16] != want || len(done.Loss().Risks) == 0 {
			t.Errorf("the answers %q give %s, with the risks %q", answers, s.outcomes()[16], done.Loss().Risks)
		}
	}
	for _, answers := range [][]string{{""}, {"yes"}, {"16=abort"}, {"ledger-0=abort"}, {"commit", "abort"}, {"t-0:1=open", "t-0:1=abort"}} {
		if _, err := repair.ParseOutcomes(answers); err == nil {
			t.Errorf("the answers %q were accepted", answers)
		}
	}
}

func TestAnAnswerDoesNotOverruleTheDisk(t *testing.T) {
	s := ledger(t)
	want := s.outcomes()
	s.wipe(markersOf(s.batches())[2:4]...)
	s.repair(answering(t, "abort"))
	s.requireOutcomes(want)
}

func TestTheOnlyCopyIsNotTruncatedInsideATransactionUnasked(t *testing.T) {
	s := ledger(t)
	s.wipe(markersOf(s.batches())[3])
	if _, err := s.tryRepair(repair.Options{Truncate: true}); err == nil || !strings.Contains(err.Error(), "offsets 16-23") {
		t.Errorf("the error is %v", err)
	}
}

// Its leader brings the markers back, and until then no outcome may be left over from what was cut.
func TestATruncatedReplicaWaitsForItsLeadersMarkers(t *testing.T) {
	s := built(t, false, transactional)
	writer, err := store.Lock(s.options())
	s.must(err)
	s.must(
		writer.AppendMetadata(
			someTime.Time(),
			[]kraft.Encodable{&kraft.PartitionRecord{TopicID: storetest.OK(s.log().TopicID()), Partition: kraft.Partition{
				Replicas: []int32{1, 2}, ISR: []int32{1, 2}, Leader: 2, Directories: make([]kraft.UUID, 2),
			}}},
		),
	)
	s.must(writer.Close())
	batches := s.batches()
	s.wipe(batches[3])
	s.repair(answering(t, "commit"))
	s.requireBatches(batches[:3])
	s.requireOutcomes(map[record.Offset]string{0: "open", 2: "open", 4: "open"})
}

func TestTheLastMarkerOfALogComesBack(t *testing.T) {
	for _, killed := range []bool{false, true} {
		intact := built(t, killed, transactional)
		batches, flipped, torn := intact.batches(), intact.clone(), intact.clone()
		last := batches[len(batches)-1]
		flipped.spoil(last)
		flipped.repair(repair.Options{})
		flipped.requireBatches(batches)
		if killed {
			continue // there half a marker is a write that never completed
		}
		torn.cut(last.path, last.End()-5)
		if done := torn.repair(repair.Options{}); lostOffsets(done) != "" ||
			done.Partitions[0].LogEndOffset != last.LastOffset+1 {
			t.Errorf("%+v", done.Partitions[0])
		}
		torn.requireOutcomes(intact.outcomes())
	}
}

func TestCrashWhileRebuildingMarkers(t *testing.T) {
	t.Parallel()
	intact := built(t, false, transactional)
	want, s := intact.outcomes(), intact.clone()
	markers := markersOf(intact.batches())
	s.spoil(markers[0])
	s.wipe(markers[2], markers[3], markers[len(markers)-1])
	opts, whole := intact.truth(), s.clone()
	whole.repair(opts)
	whole.requireOutcomes(want)
	s.sweep(t, opts, whole.batches(), nil)
}
