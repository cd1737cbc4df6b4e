package record_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/pierrec/lz4/v4"
	"pgregory.net/rapid"

	"kdir/store/record"
	"kdir/store/storetest/property"
)

var codecs = []record.Codec{record.None, record.Gzip, record.Snappy, record.LZ4, record.Zstd}

func asCorrupt(t *testing.T, err error) *record.CorruptError {
	t.Helper()
	var corrupt *record.CorruptError
	if !errors.As(err, &corrupt) {
		t.Fatalf("got %v, want a CorruptError", err)
	}
	return corrupt
}

// build makes a batch with one record of each value size.
func build(t testing.TB, base record.Offset, codec record.Codec, sizes ...int) record.Batch {
	t.Helper()
	template := record.Template(base, 0)
	template.Codec = codec
	builder := record.NewBuilder()
	builder.Reset(template)
	for i, size := range sizes {
		builder.Add(
			record.Record{
				Offset:    base + record.Offset(i),
				Timestamp: 1,
				Key:       []byte("key"),
				Value:     bytes.Repeat([]byte{'v'}, size),
			},
		)
	}
	batch, err := builder.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func TestBuiltBatchesDecodeToTheSameRecords(t *testing.T) {
	someBytes := rapid.Custom(func(t *rapid.T) []byte {
		seed := rapid.SliceOfN(rapid.Byte(), 0, 40).Draw(t, "seed")
		return bytes.Repeat(seed, rapid.SampledFrom([]int{1, 1, 1, 4000}).Draw(t, "repeats"))
	})
	field := rapid.OneOf(rapid.Just[[]byte](nil), someBytes)
	builder, decoder := record.NewBuilder(), record.NewDecoder(record.Limits{})
	property.Check(t, func(t *rapid.T) {
		offset := record.Offset(rapid.Int64Range(0, 1<<60).Draw(t, "base"))
		template := record.Template(offset, 7)
		template.Codec = rapid.SampledFrom(codecs).Draw(t, "codec")
		template.HasDeleteHorizon, template.BaseTimestamp = rapid.Bool().Draw(t, "horizon"), 1<<41
		builder.SetLevels(rapid.SampledFrom([]record.Levels{{}, {Gzip: 1, LZ4: 3, Zstd: 1}}).Draw(t, "levels"))
		builder.Reset(template)
		want := make([]record.Record, rapid.IntRange(1, 8).Draw(t, "count"))
		for i := range want {
			offset += record.Offset(rapid.IntRange(1, 1<<20).Draw(t, "gap"))
			r := record.Record{Offset: offset, Key: field.Draw(t, "key"), Value: field.Draw(t, "value")}
			r.Timestamp = record.Timestamp(rapid.Int64Min(-1).Draw(t, "time"))
			for range rapid.IntRange(0, 2).Draw(t, "headers") {
				r.Headers = append(r.Headers, record.Header{Key: someBytes.Draw(t, "name"), Value: field.Draw(t, "header")})
			}
			promised := builder.SizeWith(r)
			if builder.Add(r); builder.Size() != promised {
				t.Fatalf("size %d, promised %d", builder.Size(), promised)
			}
			want[i] = r
		}
		built, err := builder.Finish()
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := record.ParseBatch(built.Raw)
		if err != nil || parsed.CheckCRC() != nil || !reflect.DeepEqual(parsed, built) {
			t.Fatalf("parsed %+v, built %+v: %v", parsed, built, err)
		}
		if got, err := decoder.Records(&parsed); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v: %v", got, want, err)
		}
	})
}

func TestBuilderRefusesOffsetsOutOfOrder(t *testing.T) {
	for _, offsets := range [][]record.Offset{{9}, {10, 10}, {11, 10}, {10, 11 + math.MaxInt32}} {
		builder := record.NewBuilder()
		builder.Reset(record.Template(10, 0))
		for _, offset := range offsets {
			builder.Add(record.Record{Offset: offset})
		}
		if _, err := builder.Finish(); err == nil {
			t.Errorf("offsets %v were accepted", offsets)
		}
	}
}

func TestSequencesWrap(t *testing.T) {
	b := record.Batch{BaseOffset: 5, LastOffset: 8, BaseSequence: math.MaxInt32 - 1}
	if got := b.LastSequence(); got != 1 {
		t.Errorf("got %d, want 1", got)
	}
}

func TestScannerNamesTheDamageAndItsPosition(t *testing.T) {
	good := build(t, 0, record.None, 100).Raw
	withLength := func(length uint32) []byte {
		bad := bytes.Clone(good)
		binary.BigEndian.PutUint32(bad[8:], length)
		return bad
	}
	tests := map[string]struct {
		tail []byte
		want record.Damage
	}{
		"torn header":     {good[:30], record.Truncated},
		"torn records":    {good[:100], record.Truncated},
		"preallocated":    {make([]byte, 4096), record.Zeros},
		"text":            {bytes.Repeat([]byte("not a segment\n"), 9), record.BadHeader},
		"negative length": {withLength(1 << 31), record.BadHeader},
		"tiny length":     {withLength(20), record.BadHeader},
		"huge length":     {withLength(math.MaxInt32), record.Truncated},
		"over the limit":  {build(t, 1, record.None, 2000).Raw, record.OverLimit},
	}
	for name, test := range tests {
		s := scan(slices.Concat(good, test.tail), record.ScanOptions{Limits: record.Limits{BatchBytes: 1000}})
		if !s.Next() || s.Next() {
			t.Fatalf("%s: want exactly one batch", name)
		}
		if got := asCorrupt(t, s.Err()); got.Damage != test.want || int(got.Position) != len(good) {
			t.Errorf("%s: got %v, want %v at %d", name, got, test.want, len(good))
		}
	}
}

// meteredReader counts what is read, and fails from byte failAt on.
type meteredReader struct {
	data         []byte
	failAt       int64
	reads, bytes int
}

func (r *meteredReader) ReadAt(p []byte, at int64) (int, error) {
	if r.failAt > 0 && at+int64(len(p)) > r.failAt {
		return 0, io.ErrClosedPipe
	}
	r.reads++
	r.bytes += len(p)
	return bytes.NewReader(r.data).ReadAt(p, at)
}

func (r *meteredReader) scanAll(end int, opts record.ScanOptions) (batches int, err error) {
	s := record.NewScanner(r, 0, record.Position(end), opts)
	defer s.Close()
	for s.Next() {
		batches++
	}
	return batches, s.Err()
}

func TestScannerReadsNoMoreThanItNeeds(t *testing.T) {
	small := &meteredReader{data: bytes.Repeat(build(t, 0, record.None, 30).Raw, 10)}
	if n, err := small.scanAll(len(small.data), record.ScanOptions{}); n != 10 || err != nil || small.reads != 1 {
		t.Errorf("a small file: %d batches in %d reads: %v", n, small.reads, err)
	}
	large := &meteredReader{data: bytes.Repeat(build(t, 0, record.None, 300<<10).Raw, 10)}
	if n, err := large.scanAll(len(large.data), record.ScanOptions{HeadersOnly: true}); n != 10 || err != nil ||
		large.bytes > 16<<10 {
		t.Errorf("headers only: %d batches from %d bytes: %v", n, large.bytes, err)
	}
}

func TestScannerTellsFailedReadsFromDamage(t *testing.T) {
	data := bytes.Repeat(build(t, 0, record.None, 300<<10).Raw, 2)
	if _, err := (&meteredReader{data: data, failAt: 400 << 10}).scanAll(len(data),
		record.ScanOptions{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed read gave %v", err)
	}
	n, err := (&meteredReader{data: data[:400<<10]}).scanAll(len(data), record.ScanOptions{})
	if n != 1 || asCorrupt(t, err).Damage != record.Truncated {
		t.Errorf("a file that shrank gave %d batches and %v", n, err)
	}
}

func TestALargeLengthIsNotTrustedWithoutItsCRC(t *testing.T) {
	data := build(t, 0, record.None, 17<<20).Raw
	if n, err := (&meteredReader{data: data}).scanAll(len(data), record.ScanOptions{}); n != 1 || err != nil {
		t.Fatalf("a sound batch gave %d, %v", n, err)
	}
	data[1000]++
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := (&meteredReader{data: data}).scanAll(len(data), record.ScanOptions{})
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; asCorrupt(t, err).Damage != record.BadCRC || allocated > 1<<20 {
		t.Errorf("got %v after allocating %d bytes", err, allocated)
	}
}

func TestDecompressionStopsAtTheLimit(t *testing.T) {
	for _, codec := range codecs[1:] {
		bomb := build(t, 0, codec, 1<<20)
		_, err := record.NewDecoder(record.Limits{DecompressedBytes: 100_000}).Records(&bomb)
		if got := asCorrupt(t, err); got.Damage != record.OverLimit {
			t.Errorf("%s: got %v", codec, got)
		}
	}
}

// Clients other than Java's use the frame format's optional parts.
func TestReadsLZ4FramesWithChecksumsAndSize(t *testing.T) {
	plain := build(t, 0, record.None, 300<<10).Raw
	frame := bytes.NewBuffer(bytes.Clone(plain[:record.HeaderSize]))
	w := lz4.NewWriter(frame)
	err := w.Apply(lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(plain)-record.HeaderSize)),
		lz4.BlockSizeOption(lz4.Block256Kb))
	_, writeErr := w.Write(plain[record.HeaderSize:])
	if err := errors.Join(err, writeErr, w.Close()); err != nil {
		t.Fatal(err)
	}
	b := record.Batch{Magic: 2, Codec: record.LZ4, Count: 1, Size: int64(frame.Len()), Raw: frame.Bytes()}
	if got, err := record.NewDecoder(record.Limits{}).Records(&b); err != nil || len(got[0].Value) != 300<<10 {
		t.Fatal(err)
	}
}

func TestDecodingAllocatesNothingOnceWarm(t *testing.T) {
	for _, codec := range codecs {
		raw, decoder := build(t, 0, codec, 100, 200, 300).Raw, record.NewDecoder(record.Limits{})
		allocations := testing.AllocsPerRun(20, func() {
			b, err := record.ParseBatch(raw)
			if err == nil {
				_, err = decoder.Records(&b)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations per batch", codec, allocations)
		}
	}
}
