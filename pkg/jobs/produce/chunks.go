package produce

import (
	"context"
	"errors"
	"iter"
	"math"
	"runtime"

	"kdir/pkg/base/pipeline"
	"kdir/store/record"
)

const (
	// chunkBytes is how much goes from one core to the next at a time.
	chunkBytes = 256 << 10
	// maxCompressors keep up with the one core that reads.
	maxCompressors = 4
)

// chunk is a run of batches that owns their bytes.
type chunk struct {
	partitions []int32
	batches    []record.Batch
	raw        []byte
}

func (c *chunk) reset() {
	if cap(c.raw) > 4*chunkBytes {
		*c = chunk{} // it held a large record
	}
	c.partitions, c.batches, c.raw = c.partitions[:0], c.batches[:0], c.raw[:0]
}

func (c *chunk) add(partition int32, batch *record.Batch) {
	own, start := *batch, len(c.raw)
	c.raw = append(c.raw, batch.Raw...)
	own.Raw = c.raw[start:]
	c.partitions, c.batches = append(c.partitions, partition), append(c.batches, own)
}

// compressor turns plain batches into those of its template's codec.
type compressor struct {
	rules    *Rules
	template record.Batch
	decoder  *record.Decoder
	builder  *record.Builder
	spare    chunk
}

func newCompressor(rules *Rules, template record.Batch) *compressor {
	c := &compressor{rules: rules, template: template, decoder: newUnlimitedDecoder(), builder: record.NewBuilder()}
	c.builder.SetLevels(rules.levels)
	return c
}

func newUnlimitedDecoder() *record.Decoder {
	return record.NewDecoder(record.Limits{BatchBytes: math.MaxInt32, DecompressedBytes: math.MaxInt32})
}

// finish returns the batch as the topic stores it, or refuses its size. The result is valid until the next call.
func (c *compressor) finish(batch record.Batch) (record.Batch, error) {
	plainBytes := int(batch.Size)
	if batch.Codec != c.template.Codec {
		records, err := c.decoder.Records(&batch)
		if err != nil {
			return batch, err
		}
		c.builder.Reset(c.template)
		for _, r := range records {
			c.builder.Add(r)
		}
		if batch, err = c.builder.Finish(); err != nil {
			return batch, err
		}
	}
	return batch, c.rules.checkSize(&batch, plainBytes)
}

func (c *compressor) finishChunk(plain *chunk) error {
	if c.template.Codec == record.None {
		return nil
	}
	c.spare.reset()
	for i, batch := range plain.batches {
		if batch.Codec == record.None {
			var err error
			if batch, err = c.finish(batch); err != nil {
				return err
			}
		}
		c.spare.add(plain.partitions[i], &batch)
	}
	*plain, c.spare = c.spare, *plain
	return nil
}

var errNoMoreWanted = errors.New("no more batches are wanted")

// finished compresses the plain batches among the source's. Reading, compressing and taking them run side by side.
func (source batches) finished(ctx context.Context, rules *Rules, template record.Batch) batches {
	return func(take takeBatch) error {
		var sourceErr error
		next, stop := iter.Pull2(func(yield func(int32, *record.Batch) bool) {
			sourceErr = source(func(partition int32, batch *record.Batch) error {
				if !yield(partition, batch) {
					return errNoMoreWanted
				}
				return nil
			})
		})
		defer stop()
		compressors := make([]*compressor, min(runtime.GOMAXPROCS(0), maxCompressors))
		for i := range compressors {
			compressors[i] = newCompressor(rules, template)
		}
		return pipeline.Run(ctx, len(compressors), make([]chunk, len(compressors)+2), pipeline.Stages[chunk]{
			Fill: func(_ context.Context, _ int, c *chunk) (bool, error) {
				for c.reset(); len(c.raw) < chunkBytes; {
					partition, batch, more := next()
					if !more {
						return len(c.batches) > 0, sourceErr
					}
					c.add(partition, batch)
				}
				return true, nil
			},
			Work: func(worker int, c *chunk) error { return compressors[worker].finishChunk(c) },
			Drain: func(c *chunk) (err error) {
				for i := 0; err == nil && i < len(c.batches); i++ {
					err = take(c.partitions[i], &c.batches[i])
				}
				return err
			},
		})
	}
}
