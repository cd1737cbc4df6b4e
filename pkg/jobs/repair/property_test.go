package repair_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kdir/pkg/jobs/repair"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// labelled says which case of a loop failed.
type labelled struct {
	testing.TB
	label string
}

func (l labelled) Fatal(args ...any) { l.Helper(); l.TB.Fatalf("%s: %s", l.label, fmt.Sprint(args...)) }

func (l labelled) Fatalf(format string, args ...any) {
	l.Helper()
	l.Fatal(fmt.Sprintf(format, args...))
}

func (s site) trial(format string, args ...any) site {
	return s.on(labelled{s.TB, fmt.Sprintf(format, args...)}, s.disk.Clone())
}

func nestedLog(t *testing.T, killed bool) site {
	return built(t, killed, func(l *storetest.Log) {
		plain(l, 1)
		nested(t, l)
		l.Roll()
		l.Epoch++
		plain(l, 1)
		nested(t, l)
	})
}

// firstCovered is the first byte of a v2 batch that the CRC is or covers.
const firstCovered = 17

// A flip before the CRC is put back, and any other costs that batch and no more.
func TestEveryFlippedBitIsFoundAndCostsAtMostItsBatch(t *testing.T) {
	t.Parallel()
	intact := nestedLog(t, false)
	batches := intact.batches()
	for i, b := range batches {
		for bit := range 8 * len(b.Raw) {
			if bit >= 8*firstCovered && bit%8 != (bit/8)%8 {
				continue // one bit of each byte will do under the CRC
			}
			s := intact.trial("bit %d of batch %v", bit, b)
			s.flip(b, bit)
			done := s.repair(repair.Options{})
			if len(done.Partitions) != 1 {
				s.Fatal("it was not found")
			}
			want, lost := batches, ""
			if bit >= 8*firstCovered {
				want, lost = without(batches, i), offsetsOf(b)
			}
			if s.requireBatches(want); lostOffsets(done) != lost {
				s.Fatalf("the loss is given as %q, want %q", lostOffsets(done), lost)
			}
		}
	}
}

func offsetsOf(b stored) string {
	if b.BaseOffset == b.LastOffset {
		return fmt.Sprint(b.BaseOffset)
	}
	return b.String()
}

// The broker's own batches: every format and codec, transactions, and compaction's gaps.
func TestFlippedBitsInFixtures(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 1))
	for name, topics := range map[string][]string{
		"zk-3.9": {"magic0", "magic1"}, "kraft-4.4/after-compaction": {"ledger", "profiles"}, "kraft-4.4-jbod-killed": {"codecs", "payments"},
	} {
		intact := fixture(t, name, "")
		node, err := store.Open(intact.options())
		intact.must(err)
		for _, p := range node.Partitions() {
			intact.tp = p.TopicPartition
			if slices.Contains(topics, p.Topic) {
				flipAtRandom(intact, random)
			}
		}
	}
}

func flipAtRandom(intact site, random *rand.Rand) {
	batches := intact.batches()
	for round := range 16 {
		i := random.IntN(len(batches))
		b := batches[i]
		bit := 64 + random.IntN(8*len(b.Raw)-64)
		if round%2 == 0 {
			bit = random.IntN(96) // the offset and the length
		}
		s := intact.trial("bit %d of batch %v in %s", bit, b, b.path)
		s.flip(b, bit)
		flipped, _ := record.ParseHeader(s.disk.ReadFile(b.path)[b.Position:])
		if bit < 64 && keepsOrder(batches, i, flipped) {
			continue
		}
		if done := s.repair(repair.Options{AllowHole: true}); len(done.Partitions) != 1 {
			s.Fatal("it was not found")
		}
		switch now := s.batches(); {
		case len(now) < len(batches):
			s.requireBatches(without(batches, i))
		case b.Control && bit < 64: // compaction's gaps hide the offset, so the marker is a new one
			s.requireBatches(slices.Replace(slices.Clone(batches), i, i+1, now[i]))
			s.requireOutcomes(intact.outcomes())
		default:
			s.requireBatches(batches)
		}
	}
}

// keepsOrder reports whether a changed offset is one that a broker could have written.
func keepsOrder(batches []stored, i int, b record.Batch) bool {
	return b.BaseOffset >= 0 && (i == 0 || b.BaseOffset > batches[i-1].LastOffset) &&
		(i == len(batches)-1 || b.LastOffset < batches[i+1].BaseOffset)
}

// Lost sectors take headers with them, so that only the search is left to go by.
func TestOverwrittenStretchesSpareEveryOtherBatch(t *testing.T) {
	t.Parallel()
	intact := built(t, false, func(l *storetest.Log) {
		l.End = 1000 // a wiped offset must not be one that the log could have
		l.Roll()
		for range 8 {
			nested(t, l)
			plain(l, 3)
		}
		l.Roll()
		plain(l, 1)
	})
	batches := intact.batches()
	path := batches[0].path
	original := intact.disk.ReadFile(path)
	random := rand.New(rand.NewPCG(7, 2))
	for round := range 1000 {
		junk := make([]byte, 1+random.IntN(600))
		for i := range len(junk) * (round % 2) {
			junk[i] = byte(random.Uint32())
		}
		at := random.IntN(len(original) - len(junk))
		s := intact.trial("round %d, %d bytes at %d", round, len(junk), at)
		if s.put(path, record.Position(at), junk); round%4 >= 2 {
			s.must(s.disk.Remove(sibling(path, store.OffsetIndex)))
		}
		damaged := s.disk.ReadFile(path)
		if exposesHeaderDecoy(original, at+len(junk)) {
			continue
		}
		s.repair(repair.Options{})
		got := s.batches()
		for _, b := range batches {
			untouched := b.path != path || string(damaged[b.Position:b.End()]) == string(b.Raw)
			if untouched && !slices.ContainsFunc(got, func(g stored) bool { return sameBytes(g, b) }) {
				s.Fatalf("the intact batch %v at %d is gone: %v", b, b.Position, got)
			}
		}
		for _, g := range got {
			if !slices.ContainsFunc(batches, func(b stored) bool { return sameBytes(g, b) }) {
				s.Fatalf("the batch %v was never one of the log's", g)
			}
		}
	}
}

// exposesHeaderDecoy reports whether a stretch ends right at the batch in a last
// record's last header. Then every trace of that record is gone, and the bytes are those of a sound log.
func exposesHeaderDecoy(file []byte, end int) bool {
	const length, zerosOfOffset = 2, 8
	return strings.Contains(string(file[max(end-len("original")-length-zerosOfOffset, 0):end]), "original")
}

func TestALogTornAnywhereKeepsItsWholeBatches(t *testing.T) {
	t.Parallel()
	for _, killed := range []bool{true, false} {
		intact := nestedLog(t, killed)
		batches := intact.batches()
		for i, b := range batches {
			for kept := 1; b.path == batches[len(batches)-1].path && kept < len(b.Raw); kept++ {
				s := intact.trial("killed %v, %d bytes of batch %v", killed, kept, b)
				s.cut(b.path, b.Position+record.Position(kept))
				if result := s.verify(); (result.Torn != nil) != killed || (len(result.Findings) == 0) != killed {
					s.Fatalf("torn tail %+v, findings %+v", result.Torn, result.Findings)
				}
				if done := s.repair(repair.Options{}); (len(done.Loss().Risks) == 0) != killed {
					s.Fatalf("risks: %q", done.Loss().Risks)
				}
				s.requireBatches(batches[:i])
			}
		}
	}
}
