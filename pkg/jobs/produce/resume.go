package produce

import (
	"context"
	"fmt"

	"github.com/zeebo/xxh3"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// inputDigest reports whether two runs were given the same records for the same partitions.
type inputDigest uint64

func (d *inputDigest) add(e *entry, now record.Timestamp) {
	sum := mix(mix(uint64(*d), contentHash(&e.Record)), uint64(e.partition))
	if e.Timestamp != now { // else the line had none
		sum = mix(sum, uint64(e.Timestamp))
	}
	*d = inputDigest(sum)
}

// contentHash covers the key, the value and the headers.
func contentHash(r *record.Record) uint64 {
	sum := mixBytes(mixBytes(1, r.Key), r.Value)
	for _, header := range r.Headers {
		sum = mixBytes(mixBytes(sum, header.Key), header.Value)
	}
	return sum
}

func mixBytes(sum uint64, p []byte) uint64 {
	if p == nil {
		return mix(sum, 0)
	}
	return mix(sum, xxh3.Hash(p))
}

func mix(sum, next uint64) uint64 {
	sum = (sum ^ next) * 0x9e3779b97f4a7c15
	return sum ^ sum>>32
}

// remainder returns the input without the records that the interrupted run has already appended.
func (d *disk) remainder(ctx context.Context, p *Plan, whole *spool) (batches, error) {
	if d.interrupted.Input != uint64(p.digest) {
		if d.interruptedRunWrote(ctx) {
			p.risks = append(
				p.risks,
				fmt.Sprintf(
					"An append of another input to %s was interrupted. Run that again first: after this one, it would repeat the records that it has left.",
					d.name,
				),
			)
		}
		return whole.batches(ctx), nil
	}
	done, err := d.countDone(ctx, whole)
	if err != nil {
		return nil, fmt.Errorf("cannot tell how far an interrupted append came: %w", err)
	}
	for _, count := range done {
		p.Resumed += count
	}
	if p.Resumed > 0 {
		p.note("An interrupted run had appended %s of this input, which are not repeated.", ui.Count(p.Resumed, "record"))
	}
	return p.batched(ctx, func(take func(*entry) error) error {
		return whole.batches(ctx).eachRecord(func(partition int32, r record.Record) error {
			if done[partition] > 0 {
				done[partition]--
				return nil
			}
			return take(&entry{Record: r, partition: partition})
		})
	}), nil
}

// interruptedRunWrote is true also where a log cannot tell.
func (d *disk) interruptedRunWrote(ctx context.Context) bool {
	for number, start := range d.interrupted.Partitions {
		if written, _, err := d.hashesFrom(ctx, d.partition(number), start.Offset); err != nil || len(written) > 0 ||
			start.Done > 0 {
			return true
		}
	}
	return false
}

// countDone compares the logs with the input, since a broker may have written to them after the crash.
// It returns how many of each partition's records are there, and carries that over into this run's journal.
func (d *disk) countDone(ctx context.Context, whole *spool) (map[int32]int64, error) {
	written, ends := map[int32][]uint64{}, map[int32]record.Offset{}
	for number, start := range d.interrupted.Partitions {
		var err error
		if written[number], ends[number], err = d.hashesFrom(ctx, d.partition(number), start.Offset); err != nil {
			return nil, err
		}
	}
	seen, done := map[int32]int64{}, map[int32]int64{}
	err := whole.batches(ctx).eachRecord(func(partition int32, r record.Record) error {
		index := seen[partition]
		seen[partition]++
		at := index - d.interrupted.Partitions[partition].Done
		if index == done[partition] &&
			(at < 0 || at < int64(len(written[partition])) && written[partition][at] == contentHash(&r)) {
			done[partition]++
		}
		return nil
	})
	for number, count := range done {
		d.journal.Partitions[number] = store.AppendStart{Offset: ends[number], Done: count}
	}
	return done, err
}

// hashesFrom returns the hashes of the records from an offset on, up to the first that kdir cannot have written, and the log end.
func (d *disk) hashesFrom(
	ctx context.Context,
	tp store.TopicPartition,
	from record.Offset,
) (hashes []uint64, end record.Offset, err error) {
	partition := d.node.Partition(tp)
	if partition == nil {
		return nil, 0, fmt.Errorf("%s is in none of the log dirs given", tp)
	}
	feed, decoder := view.FeedsOf([]*store.Partition{partition})[0], partition.NewDecoder()
	if end, err = feed.End(ctx, view.Written); err != nil {
		return nil, 0, err
	}
	for batch, err := range feed.Batches(ctx, from, end) {
		if err == nil {
			err = batch.Check()
		}
		if err != nil || batch.ProducerID != record.NoProducer {
			return hashes, end, err
		}
		records, err := batch.Records(decoder)
		for i := range records {
			if records[i].Offset != from+record.Offset(len(hashes)) {
				return hashes, end, nil
			}
			hashes = append(hashes, contentHash(&records[i]))
		}
		if err != nil {
			return nil, 0, err
		}
	}
	return hashes, end, nil
}
