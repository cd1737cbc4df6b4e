package records

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"kdir/pkg/core/payload"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
	"kdir/store/storetest/property"
)

func userPartitions(t *testing.T, dir string) []*store.Partition {
	t.Helper()
	node, err := store.Open(storetest.Options(dir))
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(slices.Clone(node.Partitions()), func(p *store.Partition) bool { return store.IsInternal(p.Topic) })
}

func readJSON(t *testing.T, partitions []*store.Partition, q Query) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := NewReader(q, JSON(&out, payload.Base64),
		partitions[0].Limits()).Read(t.Context(), view.FeedsOf(partitions)); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestReadEqualsTheJavaConsumer(t *testing.T) {
	for _, name := range storetest.SingleNodeFixtures() {
		dir := storetest.Fixture(t, name)
		for isolation, want := range map[Isolation][]storetest.ExpectedRecord{
			ReadUncommitted: storetest.ExpectedRecords(t, dir),
			ReadCommitted:   storetest.ExpectedCommitted(t, dir),
		} {
			q := Everything()
			q.Isolation = isolation
			got := storetest.JSONLines[storetest.ExpectedRecord](t, readJSON(t, userPartitions(t, dir), q))
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: the %d records differ from the consumer's %d", name, isolation, len(got), len(want))
			}
		}
	}
}

func TestQueriesSelectWhatAFilterOverEverythingWould(t *testing.T) {
	dir := storetest.Fixture(t, "zk-3.9")
	partitions := userPartitions(t, dir)
	everything := map[Isolation][]storetest.ExpectedRecord{
		ReadUncommitted: storetest.ExpectedRecords(t, dir), ReadCommitted: storetest.ExpectedCommitted(t, dir),
	}
	property.Check(t, func(rt *rapid.T) {
		p, q := rapid.SampledFrom(partitions).Draw(rt, "partition"), Everything()
		q.Isolation = rapid.SampledFrom([]Isolation{ReadUncommitted, ReadCommitted}).Draw(rt, "isolation")
		want := slices.DeleteFunc(slices.Clone(everything[q.Isolation]), func(r storetest.ExpectedRecord) bool {
			return r.Topic != p.Topic || r.Partition != p.Partition
		})
		narrow := func(name string, set func(pivot storetest.ExpectedRecord), drop func(r storetest.ExpectedRecord) bool) {
			if len(want) > 0 && rapid.IntRange(0, 2).Draw(rt, name) == 0 {
				set(want[rapid.IntRange(0, len(want)-1).Draw(rt, "pivot")])
				want = slices.DeleteFunc(want, drop)
			}
		}
		type row = storetest.ExpectedRecord
		narrow("from", func(r row) { q.FromOffset = record.Offset(r.Offset) },
			func(r row) bool { return r.Offset < int64(q.FromOffset) })
		narrow("to", func(r row) { q.ToOffset = record.Offset(r.Offset) },
			func(r row) bool { return r.Offset > int64(q.ToOffset) })
		narrow("since", func(r row) { q.FromTime = record.Timestamp(r.Timestamp) },
			func(r row) bool { return r.Timestamp < int64(q.FromTime) })
		narrow("until", func(r row) { q.ToTime = record.Timestamp(r.Timestamp) },
			func(r row) bool { return r.Timestamp >= int64(q.ToTime) })
		narrow("key", func(r row) { q.Keys = [][]byte{r.Key} },
			func(r row) bool { return r.Key == nil || !bytes.Equal(r.Key, q.Keys[0]) })
		q.Tail = rapid.Int64Range(-20, 40).Draw(rt, "tail")
		if q.Tail > 0 {
			want = want[max(0, len(want)-int(q.Tail)):]
		}
		q.Max = rapid.Int64Range(-20, 40).Draw(rt, "max")
		if q.Max > 0 {
			want = want[:min(len(want), int(q.Max))]
		}
		got := storetest.JSONLines[row](t, readJSON(t, []*store.Partition{p}, q))
		if len(got) != len(want) || len(got) > 0 && !reflect.DeepEqual(got, want) {
			rt.Fatalf("%s with %+v: got %d records, want %d", p, q, len(got), len(want))
		}
	})
}

func FuzzTextEncodingLosesNothing(f *testing.F) {
	for _, seed := range []string{"", `{"a":"b\\c"}`, "줄 바꿈\n\t\x1b[31m\x7f\u009b", "\xff", "\xed\xa0\x80", "\ufffd"} {
		for pad := range 9 {
			f.Add([]byte(strings.Repeat("x", pad) + seed + "trailing text"))
		}
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		value = append([]byte{}, value...)
		line := append(payload.AppendJSON([]byte("{"), &record.Record{Value: value}, payload.Text), '}')
		var got struct {
			Value  *string `json:"value"`
			Binary []byte  `json:"value_base64"`
		}
		if err := json.Unmarshal(line, &got); err != nil || (got.Value != nil) != utf8.Valid(value) {
			t.Fatalf("%q became %s: %v", value, line, err)
		}
		if got.Value != nil {
			got.Binary = []byte(*got.Value)
		}
		if !bytes.Equal(got.Binary, value) ||
			bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' || r >= 0x7f && r <= 0x9f }) {
			t.Fatalf("%q became %q", value, line)
		}
	})
}
