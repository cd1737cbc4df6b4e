package record_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"kdir/store/record"
	"kdir/store/storetest"
)

// eachBatch visits every batch that a broker wrote in a fixture.
func eachBatch(t testing.TB, dir string, visit func(partition string, b *record.Batch)) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*", "*", "*.log"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no segments in %s: %v", dir, err)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		s := scan(data, record.ScanOptions{})
		for s.Next() {
			visit(filepath.Base(filepath.Dir(file)), s.Batch())
		}
		if s.Err() != nil {
			t.Fatalf("%s: %v", file, s.Err())
		}
		s.Close()
	}
}

func scan(data []byte, opts record.ScanOptions) *record.Scanner {
	return record.NewScanner(bytes.NewReader(data), 0, record.Position(len(data)), opts)
}

func TestDecodesWhatTheJavaConsumerRead(t *testing.T) {
	formats := map[string]bool{}
	for _, name := range storetest.SingleNodeFixtures() {
		dir := storetest.Fixture(t, name)
		want := map[string]storetest.ExpectedRecord{}
		for _, r := range storetest.ExpectedRecords(t, dir) {
			want[fmt.Sprintf("%s-%d@%d", r.Topic, r.Partition, r.Offset)] = r
		}
		decoder := record.NewDecoder(record.Limits{})
		eachBatch(t, dir, func(partition string, b *record.Batch) {
			if err := b.CheckCRC(); err != nil {
				t.Fatal(err)
			}
			records, err := decoder.Records(b)
			if err != nil {
				t.Fatal(err)
			}
			for _, r := range records {
				id := fmt.Sprintf("%s@%d", partition, r.Offset)
				if expected, ok := want[id]; ok {
					if got := asExpected(expected, r); !reflect.DeepEqual(got, expected) {
						t.Fatalf("%s %s:\n got %+v\nwant %+v", name, id, got, expected)
					}
					formats[fmt.Sprint(b.Magic, b.Codec)] = true
					delete(want, id)
				}
			}
		})
		if len(want) > 0 {
			t.Errorf("%s: %d records were not found", name, len(want))
		}
	}
	if len(formats) != 4+4+5 {
		t.Errorf("the fixtures cover only %v", formats)
	}
}

func asExpected(in storetest.ExpectedRecord, r record.Record) storetest.ExpectedRecord {
	in.Timestamp, in.Key, in.Value, in.Headers = int64(r.Timestamp), r.Key, r.Value, []storetest.ExpectedHeader{}
	for _, h := range r.Headers {
		in.Headers = append(in.Headers, storetest.ExpectedHeader{Key: string(h.Key), Value: h.Value})
	}
	return in
}

func TestRebuildsKafkasBytes(t *testing.T) {
	decoder, builder := record.NewDecoder(record.Limits{}), record.NewBuilder()
	seen := map[string]int{}
	eachBatch(t, storetest.Fixture(t, "kraft-4.4/after-compaction"), func(partition string, b *record.Batch) {
		// An append stamps LogAppendTime over records that keep the producer's times.
		if b.Codec != record.None || b.LogAppendTime {
			return
		}
		records, err := decoder.Records(b)
		if err != nil {
			t.Fatal(err)
		}
		if m, ok, _ := b.Marker(); ok {
			records = []record.Record{record.MarkerRecord(b.BaseOffset, b.MaxTimestamp, m)}
			seen[fmt.Sprint("commit ", m.Commit)]++
		}
		builder.Reset(*b)
		builder.KeepLastOffset()
		for _, r := range records {
			builder.Add(r)
		}
		rebuilt, err := builder.Finish()
		if err != nil || !bytes.Equal(rebuilt.Raw, b.Raw) {
			t.Fatalf("%s offset %d: %v\n got %x\nwant %x", partition, b.BaseOffset, err, rebuilt.Raw, b.Raw)
		}
		seen[fmt.Sprint("horizon ", b.HasDeleteHorizon)]++
	})
	if len(seen) != 4 {
		t.Errorf("the fixture covers only %v", seen)
	}
}

func FuzzScanAndDecode(f *testing.F) {
	seeded := map[string]bool{}
	eachBatch(f, storetest.Fixture(f, "zk-3.9"), func(_ string, b *record.Batch) {
		if kind := fmt.Sprint(b.Magic, b.Codec, b.Control); !seeded[kind] && b.Size < 4096 {
			seeded[kind] = true
			f.Add(bytes.Clone(b.Raw))
		}
	})
	decoder := record.NewDecoder(record.Limits{DecompressedBytes: 1 << 20})
	f.Fuzz(func(t *testing.T, data []byte) {
		s := scan(data, record.ScanOptions{})
		defer s.Close()
		for s.Next() {
			_, decodeErr := decoder.Records(s.Batch())
			_, _, markerErr := s.Batch().Marker()
			for _, err := range []error{decodeErr, markerErr, s.Batch().CheckCRC()} {
				if err != nil && asCorrupt(t, err).Position != s.Batch().Position {
					t.Fatalf("%v is not at %d", err, s.Batch().Position)
				}
			}
		}
		if s.Err() != nil && asCorrupt(t, s.Err()).Position != s.Position() {
			t.Fatalf("%v is not at %d", s.Err(), s.Position())
		}
		again := scan(data[:s.Position()], record.ScanOptions{HeadersOnly: true})
		defer again.Close()
		for again.Next() {
		}
		if again.Err() != nil || again.Position() != s.Position() {
			t.Fatalf("the good prefix of %d bytes ends at %d: %v", s.Position(), again.Position(), again.Err())
		}
	})
}
