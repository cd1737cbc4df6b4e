package analyze

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// skewed has a few hot keys, and more cold ones than the table of keys holds.
func skewed() (records []record.Record) {
	random := rand.New(rand.NewPCG(1, 2))
	hot := rand.NewZipf(random, 1.2, 1, 1e6)
	for i := range 300_000 {
		key := fmt.Sprint("cold-", i)
		value := fmt.Sprintf(`{"n":%d,"amount":%d,"ref":"%x"}`, i, random.IntN(1000), random.Uint64())
		if i%2 == 0 {
			key = fmt.Sprint("hot-", hot.Uint64())
		}
		if i%50 == 0 {
			value = ""
		}
		records = append(records, storetest.Record(record.Timestamp(1e12+i), key, value))
	}
	return records
}

func logOf(t *testing.T, records []record.Record, codec record.Codec) (view.Feed, int64) {
	var size int64
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Fill: func(l *storetest.Log) {
		for batch := range slices.Chunk(records, 200) {
			l.Append(storetest.Batch{Records: batch, Codec: codec})
		}
		size = l.Size
	}}}})
	return view.FeedOf(storetest.OK(storetest.OK(store.Open(storetest.Options(dir))).Partitions()[0].Log())), size
}

func TestASkewedTopicAgreesWithAnExactCount(t *testing.T) {
	records := skewed()
	exact, latest := map[string]Weight{}, map[string]int{}
	for i, r := range records {
		w := exact[string(r.Key)]
		exact[string(r.Key)], latest[string(r.Key)] = Weight{
			Records: w.Records + 1,
			Bytes:   w.Bytes + int64(len(r.Key)+len(r.Value)),
		}, i
	}
	feed, size := logOf(t, records, record.None)
	progress := ui.New(ui.Streams{Out: io.Discard, Err: io.Discard}, os.Getenv).Progress.Start("", 0)
	got := storetest.OK(Analyze(t.Context(), []view.Feed{feed}, Options{Top: 10, Progress: progress})).Topics[0]
	if got.Records != 300_000 || got.Tombstones != 6000 || got.SizeBytes != size || len(exact) < maxEntries {
		t.Errorf("got %+v and %d tombstones from %d bytes with %d keys", got.Tally, got.Tombstones, size, len(exact))
	}
	for i, key := range slices.SortedFunc(maps.Keys(exact), func(a, b string) int { return cmp.Compare(exact[b].Bytes, exact[a].Bytes) })[:10] {
		if top := got.TopKeys[i]; *top.Key != key || top.Weight != exact[key] {
			t.Errorf("key %d is %s %+v, want %s %+v", i, *top.Key, top.Weight, key, exact[key])
		}
	}

	check := func(e Estimate, rewritten []record.Record, codec record.Codec) {
		_, real := logOf(t, rewritten, codec)
		off := float64(e.SizeBytes)/float64(real) - 1
		if t.Logf("%s: %+.1f%%", e.Name, 100*off); math.Abs(off) > 0.1 || !e.Estimated {
			t.Errorf("%+v, and rewritten it has %d bytes", e, real)
		}
	}
	for _, e := range got.Codecs {
		check(e, records, storetest.OK(record.ParseCodec(e.Name)))
	}
	var survivors []record.Record
	for i, r := range records {
		if latest[string(r.Key)] == i && r.Value != nil {
			survivors = append(survivors, r)
		}
	}
	check(got.Compacted, survivors, record.None)
}
