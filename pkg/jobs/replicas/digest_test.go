package replicas

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func openDirs(dirs ...string) store.Cluster {
	return storetest.OK(store.OpenEach(dirs, store.Options{}))
}

// digestOf goes through the file's text.
func digestOf(t *testing.T, dir string) *Digest {
	t.Helper()
	var text bytes.Buffer
	_ = storetest.OK(
		NewDigest(t.Context(), openDirs(dir)[0], filter.Filter{}, time.Now(), nil),
	).Write(&text) // damage is in the digest too
	return storetest.OK(ReadDigest(&text, dir))
}

func compareCopies(t *testing.T, copies Copies) []*Partition {
	t.Helper()
	return storetest.OK(copies.Compare(t.Context(), filter.Filter{}, nil)).Partitions
}

// checkDigestsAgree requires the verdict of the files, or else that the digests own up to what they could not compare.
func checkDigestsAgree(t *testing.T, want *Replica, reference, other string) {
	t.Helper()
	for _, copies := range []Copies{
		{Digests: []*Digest{digestOf(t, reference), digestOf(t, other)}},
		{Nodes: openDirs(reference), Digests: []*Digest{digestOf(t, other)}},
	} {
		got := compareCopies(t, copies)[0].Replicas[1]
		blind := want.Divergence != nil && want.Divergence.Kind == FinalValue && got.Divergence == nil && got.Unchecked > 0
		if outcomeText(got) != outcomeText(want) && !blind {
			t.Errorf("with %d digests: got %s %s, want %s", len(copies.Digests), outcomeText(got), got.Error, outcomeText(want))
		}
	}
}

func TestADamagedCopyIsNeverTheReference(t *testing.T) {
	damaged := replica(t, "delete", "a=1 b=2 | c=3 d=4")
	sound := replica(t, "delete", "a=1 b=2 c=3")
	short := replica(t, "delete", "a=1")
	file := filepath.Join(damaged, "data", "t-0", "00000000000000000002.log")
	data := storetest.OK(os.ReadFile(file))
	data[len(data)-2] ^= 1 // past the end of the others
	storetest.Must(t, os.WriteFile(file, data, 0o644))
	for _, copies := range []Copies{
		{Nodes: openDirs(damaged, sound, short)},
		{Digests: []*Digest{digestOf(t, damaged), digestOf(t, sound), digestOf(t, short)}},
	} {
		var got []string
		for _, r := range compareCopies(t, copies)[0].Replicas {
			got = append(got, outcomeText(r))
		}
		if !slices.Equal(got, []string{"unreadable", "reference", "behind"}) {
			t.Errorf("with %d digests: %v", len(copies.Digests), got)
		}
	}
}

func TestMarksAreFewAndCoverWhatReplicasShare(t *testing.T) {
	random := rand.New(rand.NewPCG(16, 0))
	for range 500 {
		start, length := record.Offset(random.Int64N(1<<40)), record.Offset(1<<20+random.Int64N(1<<random.IntN(40)))
		apart := record.Offset(1 + random.IntN(1000))
		ours, theirs := markOffsets(start, start+length), markOffsets(start+apart, start+length+apart)
		shared := slices.DeleteFunc(slices.Clone(ours), func(o record.Offset) bool { return !slices.Contains(theirs, o) })
		if missed := length - apart - (shared[len(shared)-1] - shared[0]); len(ours) > 200 || missed > 4*apart {
			t.Fatalf("%d offsets from %d, %d apart: %d marks, which miss %d offsets", length, start, apart, len(ours), missed)
		}
	}
}

func TestADigestPlacesADifferingRecord(t *testing.T) {
	var words []string
	for i := range 1000 {
		words = append(words, fmt.Sprint("k=", i))
	}
	reference := replica(t, "delete", strings.Join(words, " "))
	words[500] = "k=other"
	other := replica(t, "delete", strings.Join(words[:990], " "))
	r := compareCopies(t, Copies{Digests: []*Digest{digestOf(t, reference), digestOf(t, other)}})[0].Replicas[1]
	if outcomeText(r) != "content at 496" || !strings.Contains(r.Divergence.Detail, "below 512") {
		t.Errorf("got %s: %+v", outcomeText(r), r.Divergence)
	}
}

// The fixture is node 1 of cluster-4.4, as the first release with digests wrote it.
func TestVersion1DigestStillCompares(t *testing.T) {
	digest := storetest.OK(ReadDigest(bytes.NewReader(storetest.OK(os.ReadFile("testdata/version1.digest"))), "version1.digest"))
	nodes := openDirs(filepath.Join(storetest.Fixture(t, "cluster-4.4"), "node2"))
	got := map[string]string{}
	for _, p := range compareCopies(t, Copies{Nodes: nodes, Digests: []*Digest{digest}}) {
		if r := p.Replicas[len(p.Replicas)-1]; r.Source == FromDigest {
			got[p.Topic] = fmt.Sprint(outcomeText(r), ", unchecked ", r.Unchecked)
		}
	}
	if got["acks-all"] != "behind, unchecked 0" || !strings.HasPrefix(got["acks-one"], "epoch at 9958, cut to 9958") {
		t.Errorf("got %v", got)
	}
}

func TestBadDigestsAreRefused(t *testing.T) {
	good := string(storetest.OK(os.ReadFile("testdata/version1.digest")))
	for text, want := range map[string]string{
		"":                 "neither a log dir nor a whole digest",
		"{}":               "neither a log dir nor a digest",
		good[:len(good)/2]: "nor a whole digest",
		good + good:        "nor a whole digest",
		strings.Replace(good, `"version":1`, `"version":2`, 1):             "use a newer kdir",
		strings.Replace(good, `"partitions":[`, `"partitions":[null,`, 1):  "has no name",
		strings.Replace(good, `"marks":[{"o":0`, `"marks":[{"o":99999`, 1): "do not span",
	} {
		if _, err := ReadDigest(strings.NewReader(text), "x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzDigest(f *testing.F) {
	f.Add(storetest.OK(os.ReadFile("testdata/version1.digest")))
	f.Fuzz(func(t *testing.T, data []byte) {
		digest, err := ReadDigest(bytes.NewReader(data), "x")
		if err != nil {
			return
		}
		for _, p := range compareCopies(t, Copies{Digests: []*Digest{digest, digest}}) {
			if p.Status == Diverged {
				t.Errorf("%s differs from itself", p.TopicPartition)
			}
		}
	})
}
