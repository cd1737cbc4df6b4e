package replicas

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/erase"
	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// replica builds a log from words: k=v is a record and k= a tombstone, + joins
// records in one zstd batch, _ is a gap, | rolls, e2 begins an epoch, ^ raises the
// log start, t:k=v is transactional, and commit and abort are its markers. k=secret is erased if the last word is erase.
func replica(t *testing.T, policy, words string) string {
	t.Helper()
	fill := func(l *storetest.Log) {
		for word := range strings.FieldsSeq(words) {
			switch {
			case word == "erase":
			case word == "_":
				l.End++
			case word == "|":
				l.Roll()
			case word == "^":
				l.Start = l.End
			case word == "commit" || word == "abort":
				l.EndTransaction(7, 1, word == "commit")
			case !strings.Contains(word, "="):
				epoch, _ := strconv.Atoi(word[1:])
				l.Epoch = int32(epoch)
			default:
				l.Append(batchOf(word))
			}
		}
	}
	dir := storetest.Build(
		t,
		storetest.Node{Topics: []storetest.Topic{{Name: "t", Configs: map[string]string{"cleanup.policy": policy}, Fill: fill}}},
	)
	if strings.HasSuffix(words, "erase") {
		eraseSecrets(t, dir)
	}
	// Each built node has ids of its own.
	storetest.Must(t,
		os.WriteFile(filepath.Join(dir, "data", "meta.properties"), []byte("version=1\nnode.id=1\ncluster.id=c\n"), 0o644))
	storetest.Must(t, os.Remove(filepath.Join(dir, "data", "t-0", "partition.metadata")))
	return dir
}

func eraseSecrets(t *testing.T, dir string) {
	w, query := storetest.OK(store.Lock(storetest.Options(dir))), records.Everything()
	query.Contains = [][]byte{[]byte("secret")}
	source := view.Source{Nodes: store.Cluster{w.Node}, Filter: filter.Filter{Topics: []string{"t"}}}
	v := storetest.OK(view.New(source).WithPolicy(policy.Options{}))
	plan := storetest.OK(
		erase.Decide(t.Context(), v, removal.New(t.Context(), v, removal.Options{}), erase.Options{Query: query}),
	)
	storetest.OK(plan.Apply(t.Context(), change.Env{Writer: w}))
	storetest.Must(t, w.Close())
}

func batchOf(word string) (batch storetest.Batch) {
	word, batch.Transactional = strings.CutPrefix(word, "t:")
	if batch.Transactional {
		batch.Producer = 7
	}
	for pair := range strings.SplitSeq(word, "+") {
		key, value, _ := strings.Cut(pair, "=")
		batch.Records = append(batch.Records, storetest.Record(1, key, value))
	}
	if len(batch.Records) > 1 {
		batch.Codec = record.Zstd
	}
	return batch
}

func compare(t *testing.T, dirs ...string) *Comparison {
	t.Helper()
	nodes, err := store.OpenEach(dirs, store.Options{})
	storetest.Must(t, err)
	comparison, err := Copies{Nodes: nodes}.Compare(t.Context(), filter.Filter{}, nil)
	storetest.Must(t, err)
	return comparison
}

func outcomeText(r *Replica) string {
	text := string(r.Status)
	if d := r.Divergence; d != nil {
		text = fmt.Sprintf("%s at %d", d.Kind, d.Offset)
	}
	if r.TruncatesTo != nil {
		text += fmt.Sprint(", cut to ", *r.TruncatesTo)
	}
	return text
}

func TestStandingOfAReplica(t *testing.T) {
	for _, c := range []struct{ name, policy, reference, replica, want string }{
		{"other files", "delete", "a=1 b=2 | c=3", "a=1+b=2+c=3", "identical"},
		{"shorter", "delete", "a=1 e1 b=2", "a=1", "behind"},
		{"empty", "delete", "a=1", "", "behind"},
		{"retention has gone further", "delete", "_ _ | ^ c=3 d=4", "a=1+b=2+c=3 d=4", "identical"},
		{"start within a batch", "delete", "x=1 ^ b=2", "a=1+b=2", "identical"},
		{"no overlap", "delete", "_ _ _ | ^ d=4", "a=1", "behind"},
		{"old leader", "delete", "a=1 e1 x=1 y=2 z=3", "a=1 b=2", "epoch at 1, cut to 1"},
		{"longer old leader", "delete", "a=1 e1 x=1", "a=1 b=2 c=3 d=4", "epoch at 1, cut to 1"},
		{"same record under a new leader", "delete", "a=1 e1 b=2", "a=1 b=2", "epoch at 1, cut to 1"},
		{"an epoch that was never followed", "delete", "a=1 b=2 e2 c=3", "a=1 e1 x=1", "epoch at 1, cut to 1"},
		{"another value", "delete", "a=1 b=2 c=3", "a=1 b=9 c=3", "content at 1"},
		{"a hole", "delete", "a=1 a=2 a=3", "a=1 _ a=3", "content at 1"},
		{"a copy with a hole is not the reference", "delete", "a=1 _ a=3", "a=1 a=2 a=3", "reference"},
		{"a hole in the longer copy", "delete", "a=1 _ a=3 a=4", "a=1 a=2 a=3", "content at 1"},
		{"both faults", "delete", "a=1 b=2 e1 c=3", "a=9 b=2 x=1", "content at 0, cut to 2"},
		{"compacted on one side", "compact", "_ b=1 a=2", "a=1 b=1 a=2", "identical"},
		{"compacted on the other", "compact", "a=1 b=1 a=2", "_ b=1 a=2", "identical"},
		{"tombstone gone on one side", "compact", "_ _ b=1", "a=1 a= b=1", "identical"},
		{"newer value yet to come", "compact", "_ b=1 a=2", "a=1 b=1", "behind"},
		{"aborted records gone", "compact", "a=1 _ _ b=1", "a=1 t:a=2 abort b=1", "identical"},
		{"abort yet to come", "compact", "a=1 _ _ b=1", "a=1 t:a=2", "behind"},
		{"commit yet to come", "compact", "_ t:a=2 commit", "a=1 t:a=2", "behind"},
		{"missed a tombstone", "compact", "_ _ b=1", "a=1 _ b=1", "final_value at 0"},
		{"kept the older value", "compact", "_ a=2 b=1", "a=1 _ b=1", "final_value at 1"},
		{"divergence compacted away", "compact", "a=1 e1 | _ x=2", "a=1 b=2", "epoch at 1, cut to 1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			reference, other := replica(t, c.policy, c.reference), replica(t, c.policy, c.replica)
			if strings.Contains(c.reference, "e1 |") {
				writeEpochs(t, reference, "0\n2\n0 0\n1 1\n")
			}
			p := compare(t, reference, other).Partitions[0]
			if got := outcomeText(p.Replicas[1]); got != c.want {
				t.Errorf("got %s %s, want %s", got, p.Replicas[1].Error, c.want)
			}
			checkDigestsAgree(t, p.Replicas[1], reference, other)
		})
	}
}

func TestARollingEraseIsNotTakenForDamage(t *testing.T) {
	const log = "s=secret a=1+s=secret+b=2 | s=secret s=secret c=3 s=secret"
	for _, c := range []struct{ name, policy, reference, replica, want string }{
		{"erased here", "delete", log, log + " erase", "erased at 0: 5 here, 0 there"},
		{"erased there", "delete", log + " erase", log, "erased at 0: 0 here, 5 there"},
		{"erased on both", "delete", log + " erase", log + " erase", "identical: 0 here, 0 there"},
		{"a hole as well", "delete", "s=secret a=1 b=2", "s=secret _ b=2 erase", "content at 1: 1 here, 0 there"},
		{"a hole between erased batches", "delete", "s=secret a=1 s=secret", "s=secret _ s=secret erase", "content at 1: 2 here, 0 there"},
		{"compacted", "compact", log, log + " erase", "erased at 0: 5 here, 0 there"},
	} {
		t.Run(c.name, func(t *testing.T) {
			reference, other := replica(t, c.policy, c.reference), replica(t, c.policy, c.replica)
			check := func(with string) {
				r := compare(t, reference, other).Partitions[0].Replicas[1]
				got := fmt.Sprintf("%s: %d here, %d there", outcomeText(r), r.ErasedHere.Records, r.ErasedOnReference.Records)
				if got != c.want || r.mayBeDamaged() != strings.HasPrefix(c.want, "content") {
					t.Errorf("%s: got %s %s, want %s", with, got, r.Error, c.want)
				}
			}
			if check("with the nodes' lists"); c.policy == "delete" {
				for _, dir := range []string{reference, other} {
					storetest.Must(t, os.RemoveAll(filepath.Join(dir, "data", "t-0", "kdir-erased-offsets")))
				}
				check("by the batches alone, as a broker sends them")
			}
		})
	}
}

func TestEachCopyIsReadOnce(t *testing.T) {
	words := strings.Repeat("k="+strings.Repeat("v", 1000)+" ", 2000)
	dirs := []string{replica(t, "delete", words), replica(t, "delete", words), replica(t, "delete", words)}
	var read atomic.Int64
	nodes := storetest.OK(store.OpenEach(dirs, store.Options{Pace: func(bytes int64) { read.Add(bytes) }}))
	comparison := storetest.OK(Copies{Nodes: nodes}.Compare(t.Context(), filter.Filter{}, nil))
	size := storetest.OK(nodes[0].Partitions()[0].Log()).Size()
	if copies := float64(read.Load()) / float64(size); comparison.Partitions[0].Status != Identical || copies < 3 ||
		copies > 3.5 {
		t.Errorf("it read %.2f copies, and found them %s", copies, comparison.Partitions[0].Status)
	}
}

func writeEpochs(t *testing.T, dir, text string) {
	t.Helper()
	storetest.Must(t, os.WriteFile(filepath.Join(dir, "data", "t-0", "leader-epoch-checkpoint"), []byte(text), 0o644))
}

func TestANewLeaderNeedNotHaveWritten(t *testing.T) {
	old, elected := replica(t, "delete", "a=1 b=2"), replica(t, "delete", "a=1")
	writeEpochs(t, elected, "0\n2\n0 0\n1 1\n")
	if got := outcomeText(compare(t, old, elected).Partitions[0].Replicas[0]); got != "epoch at 1, cut to 1" {
		t.Errorf("got %s", got)
	}
}

func TestEpochsComeFromBatchesWhereTheCheckpointIsLost(t *testing.T) {
	old, elected := replica(t, "delete", "a=1 b=2 c=3"), replica(t, "delete", "a=1 e1 x=1")
	writeEpochs(t, elected, "")
	if got := outcomeText(compare(t, old, elected).Partitions[0].Replicas[0]); got != "epoch at 1, cut to 1" {
		t.Errorf("got %s", got)
	}
}

func TestSalvageHasEachCommittedRecordOnce(t *testing.T) {
	comparison := compare(t, replica(t, "delete", "a=1 e2 x=1"), replica(t, "delete", "a=1 b=2 e1 f=6"),
		replica(t, "delete", "a=1 b=2 c=3 t:no=1 abort t:d=4 commit t:open=1"))
	path := filepath.Join(t.TempDir(), "lost.jsonl")
	storetest.Must(t, comparison.Salvage(t.Context(), path))
	data, err := os.ReadFile(path)
	storetest.Must(t, err)
	var keys []string
	for _, line := range storetest.JSONLines[struct {
		Topic, Key, Value            string
		Partition, Offset, Timestamp int64
		Headers                      []struct{}
	}](t, data) {
		keys = append(keys, line.Key)
	}
	if !slices.Equal(keys, []string{"b", "f", "c", "d"}) || *comparison.Salvaged != (Salvage{path, 4, 2}) {
		t.Errorf("got %v and %+v", keys, comparison.Salvaged)
	}
}
