// Package analyze says why a topic is big or a partition hot.
//
// It reads every record once. Totals are exact. The heaviest keys and producers
// come from a table of fixed size, and savings from samples, so memory is bounded.
package analyze

import (
	"bytes"
	"context"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/store/record"
)

// Report is the result for each topic.
type Report struct {
	Topics []*Topic `json:"topics"`
}

// Topic is what one topic's records are made of. Record bytes are keys, values and headers, unpacked.
type Topic struct {
	Name string `json:"topic"`
	Tally
	Tombstones int64       `json:"tombstones"`
	Keyless    int64       `json:"records_without_key"`
	Aborted    int64       `json:"aborted_records"`
	Partitions []Partition `json:"partitions"`
	// Skew is the largest partition's size as a multiple of the mean.
	Skew         float64    `json:"skew"`
	TopKeys      []Key      `json:"top_keys"`
	TopProducers []Producer `json:"top_producers"`

	RecordSizes  Spread `json:"record_bytes"`
	BatchSizes   Spread `json:"batch_bytes"`
	BatchRecords Spread `json:"batch_records"`

	// Codecs are the sizes if each batch, as it is, had that codec.
	Codecs    []Estimate `json:"codecs"`
	Compacted Estimate   `json:"compacted"`
}

// Tally counts records, and the bytes that they take as stored and unpacked.
type Tally struct {
	Records       int64 `json:"records"`
	SizeBytes     int64 `json:"size_bytes"`
	UnpackedBytes int64 `json:"unpacked_bytes"`
}

// Partition is one partition's part.
type Partition struct {
	Partition int32 `json:"partition"`
	Tally
}

// Weight is what one key or producer has written. If it is Estimated, the true figures are higher.
type Weight struct {
	Records   int64 `json:"records"`
	Bytes     int64 `json:"bytes"`
	Estimated bool  `json:"estimated"`
}

// Key is a key with its record bytes. A long one is cut short.
type Key struct {
	Key       *string `json:"key,omitempty"`
	Base64    []byte  `json:"key_base64,omitempty"`
	Partition int32   `json:"partition"` // of its first record
	Weight
}

// Producer is a producer id with its stored bytes. All producers that are not idempotent share the id -1.
type Producer struct {
	ID int64 `json:"producer_id"`
	Weight
}

// Estimate is a size that the topic could have. It is exact if the sample was everything.
type Estimate struct {
	Name      string `json:"name"`
	SizeBytes int64  `json:"size_bytes"`
	Estimated bool   `json:"estimated"`
}

// Options tune an analysis.
type Options struct {
	Top      int
	From     record.Timestamp
	Limits   record.Limits
	Progress *ui.Progress
}

// Analyze reads on past damage, and returns the damage as an error along with the report.
func Analyze(ctx context.Context, feeds []view.Feed, options Options) (*Report, error) {
	report := &Report{}
	var problems failure.List
	var s *scan
	// All topics share these, since setting up the codecs takes longer than analyzing a small topic.
	decoder, builder := record.NewDecoder(options.Limits), record.NewBuilder()
	for i, feed := range feeds {
		if s == nil {
			s = newScan(feed.Identify().Topic, options, decoder)
		}
		s.read(ctx, feed, &problems)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if i == len(feeds)-1 || feeds[i+1].Identify().Topic != s.Name {
			problems.Add(s.conclude(builder))
			report.Topics, s = append(report.Topics, s.Topic), nil
		}
	}
	return report, problems.Err()
}

// scan is the reading of one topic.
type scan struct {
	*Topic
	Options
	decoder *record.Decoder

	keys      *heaviest[Key]
	producers *heaviest[int64]
	latest    *latestSample
	sample    *batchSample

	recordSizes, batchSizes, batchRecords histogram
}

func newScan(name string, options Options, decoder *record.Decoder) *scan {
	return &scan{
		Topic: &Topic{Name: name}, Options: options, decoder: decoder,
		keys: newHeaviest[Key](), producers: newHeaviest[int64](), latest: newLatestSample(), sample: newBatchSample(),
	}
}

func (s *scan) read(ctx context.Context, feed view.Feed, problems *failure.List) {
	start, err := feed.Start(ctx, s.From)
	if err != nil {
		problems.Add(err)
		return
	}
	p := Partition{Partition: feed.Identify().Partition}
	for batch, err := range feed.Batches(ctx, start, view.PastTheEnd) {
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			err = batch.Check()
		}
		if err == nil {
			err = s.add(&p, batch, start)
		}
		problems.Add(err)
	}
	s.Partitions = append(s.Partitions, p)
	s.Tally = Tally{s.Records + p.Records, s.SizeBytes + p.SizeBytes, s.UnpackedBytes + p.UnpackedBytes}
}

func (s *scan) add(p *Partition, batch view.FeedBatch, start record.Offset) error {
	s.Progress.Add(batch.Size)
	p.SizeBytes += batch.Size
	if batch.Control {
		return nil
	}
	records, err := batch.Records(s.decoder)
	if err != nil || len(records) == 0 {
		return err
	}
	s.sample.add(p.Partition, batch.Batch)
	s.batchSizes.add(batch.Size)
	s.batchRecords.add(int64(len(records)))
	s.producers.add(uint64(batch.ProducerID), int64(len(records)), batch.Size, func() int64 { return batch.ProducerID })
	var unpacked int64
	for i := range records {
		unpacked += sizeOf(&records[i]) + 1
	}
	for i := range records {
		if r := &records[i]; r.Offset >= start {
			s.addRecord(p, r, batch.Aborted, float64(batch.Size)*float64(sizeOf(r)+1)/float64(unpacked))
		}
	}
	return nil
}

func sizeOf(r *record.Record) int64 {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return int64(size)
}

// addRecord is given the record's part of its batch's stored bytes.
func (s *scan) addRecord(p *Partition, r *record.Record, aborted bool, stored float64) {
	size := sizeOf(r)
	p.Records, p.UnpackedBytes = p.Records+1, p.UnpackedBytes+size
	s.recordSizes.add(size)
	if aborted {
		s.Aborted++
	}
	if r.Value == nil {
		s.Tombstones, stored = s.Tombstones+1, 0
	}
	if r.Key == nil {
		s.Keyless++
		return
	}
	hash := xxh3.Hash(r.Key)
	s.keys.add(hash, 1, size, func() Key { return newKey(r.Key, p.Partition) })
	if !aborted {
		s.latest.put(hash+uint64(p.Partition)*0x9e3779b97f4a7c15, stored)
	}
}

func newKey(key []byte, partition int32) Key {
	const maxBytes = 200
	short := key[:min(len(key), maxBytes)]
	if utf8.Valid(key) {
		return Key{Key: new(strings.ToValidUTF8(string(short), "")), Partition: partition}
	}
	return Key{Base64: bytes.Clone(short), Partition: partition}
}

func (s *scan) conclude(builder *record.Builder) (err error) {
	for _, p := range s.Partitions {
		s.Skew = max(s.Skew, math.Round(100*float64(p.SizeBytes)*float64(len(s.Partitions))/float64(max(s.SizeBytes, 1)))/100)
	}
	for _, entry := range s.keys.top(s.Top) {
		entry.label.Weight = entry.Weight
		s.TopKeys = append(s.TopKeys, entry.label)
	}
	for _, entry := range s.producers.top(s.Top) {
		s.TopProducers = append(s.TopProducers, Producer{entry.label, entry.Weight})
	}
	s.RecordSizes, s.BatchSizes, s.BatchRecords = s.recordSizes.spread(), s.batchSizes.spread(), s.batchRecords.spread()
	s.Compacted = Estimate{"compacted", min(s.latest.total(), s.SizeBytes), true}
	s.Codecs, err = s.sample.estimates(s.decoder, builder, s.SizeBytes)
	return err
}
