package segments

import (
	"context"
	"iter"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/store"
	"kdir/store/record"
)

// Summary is the default result of segments inspect.
type Summary struct {
	Files []File `json:"files"`
}

// File sums up one file. Members that its kind lacks are left out.
type File struct {
	Path      string `json:"path"`
	Kind      string `json:"kind"`
	SizeBytes int64  `json:"size_bytes"`
	*Contents

	// EntryCount is set for indexes and producer snapshots; the entries, if asked for.
	EntryCount    *int          `json:"entry_count,omitempty"`
	OffsetEntries []OffsetEntry `json:"offset_entries,omitzero"`
	TimeEntries   []TimeEntry   `json:"time_entries,omitzero"`
	Aborts        []Abort       `json:"aborted_transactions,omitzero"`
	Producers     []Producer    `json:"producers,omitzero"`

	Error string `json:"error,omitempty"`
}

// Contents sums up the sound batches of a log or metadata snapshot. Offsets and
// timestamps are -1 if there is none.
type Contents struct {
	Batches           int64            `json:"batches"`
	Records           int64            `json:"records"` // without control records
	ControlRecords    int64            `json:"control_records"`
	Tombstones        int64            `json:"tombstones"`
	FirstOffset       record.Offset    `json:"first_offset"`
	LastOffset        record.Offset    `json:"last_offset"`
	MinTimestamp      record.Timestamp `json:"min_timestamp"`
	MaxTimestamp      record.Timestamp `json:"max_timestamp"`
	KeyBytes          int64            `json:"key_bytes"`
	ValueBytes        int64            `json:"value_bytes"`
	LargestBatchBytes int64            `json:"largest_batch_bytes"`
	Codecs            []string         `json:"codecs"`
	Magics            []int            `json:"magics"`
}

// OffsetEntry is an entry of an offset index.
type OffsetEntry struct {
	Offset   record.Offset   `json:"offset"`
	Position record.Position `json:"position"`
}

// TimeEntry is an entry of a time index.
type TimeEntry struct {
	Timestamp record.Timestamp `json:"timestamp"`
	Offset    record.Offset    `json:"offset"`
}

// Abort is an entry of a transaction index.
type Abort struct {
	ProducerID int64         `json:"producer_id"`
	First      record.Offset `json:"first_offset"`
	Marker     record.Offset `json:"last_offset"`
	LastStable record.Offset `json:"last_stable_offset"`
}

// Producer is an entry of a producer snapshot. Members without a value are -1.
type Producer struct {
	ID               int64            `json:"producer_id"`
	Epoch            int16            `json:"producer_epoch"`
	LastSequence     int32            `json:"last_sequence"`
	LastOffset       record.Offset    `json:"last_offset"`
	OffsetDelta      int32            `json:"offset_delta"`
	Timestamp        record.Timestamp `json:"timestamp"`
	CoordinatorEpoch int32            `json:"coordinator_epoch"`
	TransactionStart record.Offset    `json:"transaction_first_offset"`
}

var kindNames = map[store.FileKind]string{
	store.LogFile:          "log",
	store.OtherFile:        "log",
	store.OffsetIndex:      "offset_index",
	store.TimeIndex:        "time_index",
	store.TransactionIndex: "transaction_index",
	store.ProducerSnapshot: "producer_snapshot",
	store.MetadataSnapshot: "metadata_snapshot",
}

// Summarize reads the files through. It lists the entries of indexes and
// snapshots that were named, or of all if allEntries is set. Along with an error, it
// returns all that it could read.
func Summarize(ctx context.Context, targets []Target, allEntries bool) (*Summary, error) {
	files, errs := store.TryEach(targets, func(t Target) (File, error) {
		file, err := summarize(ctx, t, allEntries || t.named)
		if err != nil {
			file.Error = failure.Text(err)
		}
		return file, err
	})
	return &Summary{Files: files}, failure.Join(errs...)
}

func summarize(ctx context.Context, t Target, keepEntries bool) (file File, err error) {
	file = File{Path: t.Path(), Kind: kindNames[t.Kind], SizeBytes: t.Size()}
	if t.holdsBatches() {
		file.Contents, err = sumBatches(ctx, t)
		return file, err
	}
	entries := file
	switch t.Kind {
	case store.OffsetIndex:
		entries.OffsetEntries, err = collect(t.OffsetEntries(), func(e store.OffsetEntry) OffsetEntry { return OffsetEntry(e) })
	case store.TimeIndex:
		entries.TimeEntries, err = collect(t.TimeEntries(), func(e store.TimeEntry) TimeEntry { return TimeEntry(e) })
	case store.TransactionIndex:
		entries.Aborts, err = collect(t.Aborts(), func(e store.Abort) Abort { return Abort(e) })
	default:
		entries.Producers, err = readProducers(t)
	}
	if keepEntries {
		file = entries
	}
	file.EntryCount = new(len(entries.OffsetEntries) + len(entries.TimeEntries) + len(entries.Aborts) + len(entries.Producers))
	if t.File.Partition().Vanished(err) {
		err = nil
	}
	return file, err
}

func readProducers(t Target) ([]Producer, error) {
	read, err := t.Producers()
	producers := make([]Producer, len(read))
	for i, p := range read {
		producers[i] = Producer(p)
	}
	return producers, err
}

func collect[In, Out any](entries iter.Seq2[In, error], convert func(In) Out) ([]Out, error) {
	all := []Out{}
	for entry, err := range entries {
		if err != nil {
			return all, err
		}
		all = append(all, convert(entry))
	}
	return all, nil
}

func sumBatches(ctx context.Context, t Target) (*Contents, error) {
	c := &Contents{FirstOffset: -1, LastOffset: -1, MinTimestamp: record.NoTimestamp, MaxTimestamp: record.NoTimestamp}
	var problems failure.List
	err := walk(ctx, t, Everywhere(), true, &problems, func(v *visit) error {
		if v.sound {
			c.add(v.batch, v.records)
		}
		return nil
	})
	problems.Add(err)
	return c, problems.Err()
}

func (c *Contents) add(b *record.Batch, records []record.Record) {
	if c.Batches++; c.Batches == 1 {
		c.FirstOffset = b.BaseOffset
		if b.Magic < 2 {
			c.FirstOffset = records[0].Offset
		}
	}
	c.LastOffset, c.LargestBatchBytes = b.LastOffset, max(c.LargestBatchBytes, b.Size)
	c.Codecs, c.Magics = with(c.Codecs, b.Codec.String()), with(c.Magics, int(b.Magic))
	for i := range records {
		r := &records[i]
		if r.Timestamp >= 0 && (c.MinTimestamp < 0 || r.Timestamp < c.MinTimestamp) {
			c.MinTimestamp = r.Timestamp
		}
		c.MaxTimestamp = max(c.MaxTimestamp, r.Timestamp)
		if b.Control {
			c.ControlRecords++
			continue
		}
		c.Records++
		c.KeyBytes += int64(len(r.Key))
		c.ValueBytes += int64(len(r.Value))
		if r.Value == nil {
			c.Tombstones++
		}
	}
}

func with[T comparable](set []T, item T) []T {
	if slices.Contains(set, item) {
		return set
	}
	return append(set, item)
}
