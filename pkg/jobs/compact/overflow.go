package compact

import (
	"context"
	"math"
	"sync"
	"unsafe"

	"kdir/pkg/base/pipeline"
	"kdir/pkg/base/spill"
)

const (
	// Each shard spills into so many bins, of which one at a time must fit in memory.
	binCount = 16
	// blockSlots is how much of a bin is written at once.
	blockSlots = 1024
)

// blockFile holds full blocks of sightings. The first one makes the file.
type blockFile struct {
	dir string

	mu   sync.Mutex
	file *spill.File
	err  error // once it is set, sightings are lost
}

func bytesOf(block []sighting) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&block[0])), len(block)*slotBytes)
}

func (b *blockFile) write(block []sighting) (at int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil && b.file == nil {
		b.file, b.err = spill.NewFile(b.dir, spill.Optional)
	}
	if b.err == nil {
		at = b.file.Size()
		_, b.err = b.file.Write(bytesOf(block))
	}
	return at
}

func (b *blockFile) failure() error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// overflow is the sightings of a shard that has outgrown its table.
type overflow struct {
	*blockFile
	dirty, clean []bin
}

// bin is the sightings of a part of the keys: blocks in the scratch file, and a rest.
type bin struct {
	blocks []int64
	rest   []sighting
}

func (o *overflow) begin(slots []sighting) {
	o.dirty, o.clean = make([]bin, binCount), make([]bin, binCount)
	o.add(o.dirty, slots)
}

func (o *overflow) add(bins []bin, seen []sighting) {
	for _, one := range seen {
		if one.at == 0 {
			continue
		}
		b := &bins[one.hash.Hi/shardCount%binCount]
		if b.rest = append(b.rest, one); len(b.rest) == blockSlots {
			b.blocks, b.rest = append(b.blocks, o.write(b.rest)), b.rest[:0]
		}
	}
}

func (o *overflow) read(b *bin, visit func([]sighting)) error {
	block := make([]sighting, blockSlots)
	for _, at := range b.blocks {
		if _, err := o.file.ReadAt(bytesOf(block), at); err != nil {
			return err
		}
		visit(block)
	}
	visit(b.rest)
	return nil
}

// markOverflow marks the survivors among the keys that were spilled, a bin at a time on each worker.
func (c *cleaning) markOverflow(ctx context.Context) error {
	type job struct {
		*overflow
		bin int
	}
	var jobs []job
	for i := range c.keys.shards {
		for bin := 0; bin < binCount && c.keys.shards[i].spilled(); bin++ {
			jobs = append(jobs, job{c.keys.shards[i].overflow, bin})
		}
	}
	if len(jobs) == 0 {
		return nil
	}
	c.keys.close()
	tables := make([]shard, len(c.workers))
	for i := range tables {
		tables[i].init(c.Memory/int64(2*len(tables)), false) // a table is held twice while it is rebuilt
		defer tables[i].free()
	}
	var marking sync.Mutex
	return pipeline.Run(ctx, len(tables), make([]job, 2*len(tables)), pipeline.Stages[job]{
		Fill: func(_ context.Context, _ int, next *job) (bool, error) {
			if len(jobs) == 0 {
				return false, nil
			}
			*next, jobs = jobs[0], jobs[1:]
			return true, nil
		},
		Work:  func(worker int, j *job) error { return c.markBin(j.overflow, j.bin, &tables[worker], &marking) },
		Drain: func(*job) error { return nil },
	})
}

// markBin reads a bin again for each round, if even its keys do not fit.
func (c *cleaning) markBin(o *overflow, bin int, table *shard, marking *sync.Mutex) error {
	for table.turnTo(0, math.MaxUint64); ; table.turnTo(table.to+1, table.nextEnd()) {
		if err := o.read(&o.dirty[bin], table.putAll); err != nil {
			return err
		}
		marking.Lock()
		table.each(c.markLatest)
		err := o.read(&o.clean[bin], func(seen []sighting) { table.eachAbsent(seen, c.markUnlessExpired) })
		marking.Unlock()
		if err != nil || table.to == math.MaxUint64 {
			return err
		}
	}
}
