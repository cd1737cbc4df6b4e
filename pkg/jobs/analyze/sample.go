package analyze

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"kdir/store/record"
)

// batchSample keeps copies of the batches whose place hashes lowest, so each is as likely as any other.
type batchSample struct {
	batches      []sampled
	bytes, total int64  // of those kept, and of all
	below        uint64 // the highest rank that is kept
}

type sampled struct {
	rank uint64
	record.Batch
}

const maxSampleBytes = 8 << 20

func newBatchSample() *batchSample { return &batchSample{below: math.MaxUint64} }

func (s *batchSample) add(partition int32, b *record.Batch) {
	s.total += b.Size
	var place [8]byte
	binary.BigEndian.PutUint64(place[:], uint64(b.BaseOffset))
	kept := sampled{xxh3.HashSeed(place[:], uint64(partition)), *b}
	if kept.rank > s.below {
		return
	}
	kept.Raw = bytes.Clone(b.Raw)
	if s.batches, s.bytes = append(s.batches, kept), s.bytes+b.Size; s.bytes <= maxSampleBytes {
		return
	}
	slices.SortFunc(s.batches, func(a, b sampled) int { return cmp.Compare(a.rank, b.rank) })
	count := len(s.batches)
	for ; s.bytes > maxSampleBytes/2 && count > 1; count-- {
		s.bytes -= s.batches[count-1].Size
	}
	s.batches, s.below = slices.Delete(s.batches, count, len(s.batches)), s.batches[count-1].rank
}

// estimates writes the sample again with each codec. Markers, which are never compressed, make up the rest of size.
func (s *batchSample) estimates(decoder *record.Decoder, builder *record.Builder, size int64) (estimates []Estimate, _ error) {
	codecs := []record.Codec{record.None, record.Gzip, record.Snappy, record.LZ4, record.Zstd}
	sizes := make([]int64, len(codecs))
	for i := range s.batches {
		records, err := decoder.Records(&s.batches[i].Batch)
		if err != nil {
			return nil, err
		}
		for j, codec := range codecs {
			template := record.Template(records[0].Offset, 0)
			template.Codec = codec
			builder.Reset(template)
			for _, r := range records {
				builder.Add(r)
			}
			written, err := builder.Finish()
			if err != nil {
				return nil, err
			}
			sizes[j] += written.Size
		}
	}
	for j, codec := range codecs {
		scaled := int64(math.Round(float64(sizes[j]) * float64(s.total) / float64(max(s.bytes, 1))))
		estimates = append(estimates, Estimate{codec.String(), scaled + size - s.total, s.bytes < s.total})
	}
	return estimates, nil
}
