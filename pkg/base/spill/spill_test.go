package spill

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"kdir/store/storetest/property"
)

func TestOrderIsThatOfAStableSortAtAnyBufferSize(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	entry := rapid.Custom(func(t *rapid.T) Entry {
		key := rapid.SliceOfN(rapid.ByteRange(0, 1), 0, 10).Draw(t, "key")
		return Entry{key, rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "value")}
	})
	property.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(entry, 0, 300).Draw(t, "entries")
		shared := rapid.SliceOfN(rapid.Byte(), 0, 9).Draw(t, "shared")
		padding := make([]byte, rapid.SampledFrom([]int{0, 0, blockBytes / 5}).Draw(t, "padding"))
		for i, e := range want {
			want[i] = Entry{slices.Concat(shared, e.Key), slices.Concat(e.Value, padding)}
		}
		sorter := New(rapid.IntRange(1, 8000+30*len(padding)).Draw(t, "limit"))
		defer sorter.Close()
		for _, e := range want {
			if err := sorter.Add(e.Key, e.Value); err != nil {
				t.Fatal(err)
			}
		}
		if names, _ := os.ReadDir(dir); len(names) > 0 {
			t.Fatalf("a killed process would leave %v", names)
		}
		slices.SortStableFunc(want, func(a, b Entry) int { return bytes.Compare(a.Key, b.Key) })
		for got, err := range sorter.Sorted() {
			if err != nil || len(want) == 0 || !bytes.Equal(got.Key, want[0].Key) || !bytes.Equal(got.Value, want[0].Value) {
				t.Fatalf("got %v, %v; still to come: %v", got, err, want)
			}
			want = want[1:]
		}
		if len(want) > 0 {
			t.Fatalf("%d entries were lost", len(want))
		}
	})
}

func TestUnusableTemporaryDirectoryIsNamed(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	sorter := New(1)
	_ = sorter.Add([]byte("fits"), nil)
	_ = sorter.Add([]byte("spills"), nil)
	if err := sorter.Add([]byte("waits for the spill"), nil); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("got %v", err)
	}
}
