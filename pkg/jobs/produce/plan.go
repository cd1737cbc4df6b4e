package produce

import (
	"context"
	"fmt"
	"io"
	"math"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/store/record"
)

// Options say where the records go, and how.
type Options struct {
	Topic    string
	Batching Batching
	Levels   freespace.Levels
}

// Plan is an append whose whole input has been read and checked. Close frees the records that it holds.
// The Input's File must stay open until then.
type Plan struct {
	*Report

	topic       *topic
	destination destination
	batching    Batching
	now         record.Timestamp
	held        *spool
	// checked are the batches to append: the spool's, or those of a second reading.
	checked func(context.Context) batches
	rereads bool
	digest  inputDigest
	risks   []string
}

// destination is a node's files, or a running cluster.
type destination interface {
	// rehearse runs the input through every check, passes its batches through the plan's keeping, and completes the report.
	rehearse(ctx context.Context, p *Plan, input batches) error
	append(ctx context.Context, p *Plan, env change.Env) (*Report, error)
	ifInterrupted() string
	// mayReread reports whether append can take its records back, should the input have changed by then.
	mayReread() bool
}

// NewPlan reads the input to its end. It writes nothing but a temporary file.
func NewPlan(ctx context.Context, v *view.View, in Input, options Options) (_ *Plan, err error) {
	p := &Plan{
		Report:   &Report{Topic: options.Topic},
		topic:    &topic{view: v, name: options.Topic},
		batching: options.Batching,
		now:      in.Now,
		held:     &spool{},
	}
	if err := checkNotInternal(options.Topic); err != nil {
		return nil, err
	}
	if v.Live() {
		p.destination, err = inCluster(ctx, p.topic)
	} else {
		p.destination, err = onDisk(p.topic, options.Levels)
	}
	if err != nil {
		return nil, err
	}
	if in.Partition >= p.topic.partitions {
		return nil, failure.Invalid("--partition %d: %s has %s, numbered from 0", in.Partition, p.Topic,
			ui.Count(p.topic.partitions, "partition"))
	}
	placer := newPlacer(ctx, p.topic, &in)
	p.checked = p.held.batches
	isPlain := p.batching.codecFor(p.topic) == record.None // compressing twice would cost more than the copy
	if isPlain && in.File != nil && in.File.Size() > spoolMemory && p.destination.mayReread() {
		in.Reader = p.rereading(in, placer)
	}
	input := p.batched(ctx, func(take func(*entry) error) error { return p.read(ctx, in, placer, take) })
	if err := p.destination.rehearse(ctx, p, input); err != nil {
		p.held.close()
		return nil, err
	}
	if p.Codec != p.batching.Codec.String() && p.batching.Codec != record.None {
		p.note("The topic's compression.type takes the place of %s.", p.batching.Codec)
	}
	return p, nil
}

// read hands take every record of the input, checked and with its partition.
func (p *Plan) read(ctx context.Context, in Input, placer *placer, take func(*entry) error) error {
	rules, lines := &p.topic.rules, &parser{Input: in}
	var expired, restamped int64
	err := lines.each(ctx, rules.maxLine(), func(e *entry) error {
		if err := rules.check(e, in.Now); err != nil {
			return err
		}
		if err := placer.place(e); err != nil {
			return err
		}
		switch {
		case rules.logAppendTime && e.Timestamp != in.Now:
			restamped++
		case rules.retention >= 0 && e.Timestamp >= 0 && int64(in.Now-e.Timestamp) > rules.retention:
			expired++
		}
		p.digest.add(e, in.Now)
		return take(e)
	})
	if err != nil {
		return err
	}
	p.Aborted, p.Notes, p.risks = lines.aborted, append(lines.notes(), placer.notes()...), placer.risks()
	if expired > 0 {
		p.note("The timestamps of %s are already past the topic's retention of %s, so the broker may soon delete them.",
			ui.Count(expired, "record"), units.FormatMillis(rules.retention))
	}
	if restamped > 0 {
		p.note("The topic has message.timestamp.type=LogAppendTime, which replaces the timestamps of %s.",
			ui.Count(restamped, "record"))
	}
	return placer.checkCopy(string(lines.topic))
}

// rereading has the plan read its file a second time, and keep no copy. It returns the reader for the first time.
func (p *Plan) rereading(in Input, placer *placer) io.Reader {
	outer, start, _ := in.File.Outer() // the file may grow while it is read
	file := &checkedFile{file: io.NewSectionReader(outer, start, math.MaxInt64-start)}
	p.rereads = true
	p.checked = func(ctx context.Context) batches {
		lines := &parser{Input: in, again: true}
		lines.Reader, placer.turn = file.again(), AnyPartition
		return newBatcher(p.topic, p.batching, p.now).batches(ctx, func(take func(*entry) error) error {
			return lines.each(ctx, p.topic.rules.maxLine(), func(e *entry) error {
				if err := placer.place(e); err != nil {
					return err
				}
				return take(e)
			})
		})
	}
	return io.TeeReader(in.Reader, file)
}

// keeping passes the batches on, and keeps what Apply needs of them.
func (p *Plan) keeping(input batches) batches {
	if p.rereads {
		return input
	}
	return p.held.keeping(input)
}

// batched gathers records into batches, and counts in the report those that were taken.
func (p *Plan) batched(ctx context.Context, source records) batches {
	return func(take takeBatch) error {
		tally, b := make([]Appended, p.topic.partitions), newBatcher(p.topic, p.batching, p.now)
		err := b.batches(ctx, source)(func(partition int32, batch *record.Batch) error {
			tally[partition].Records += int64(batch.Count)
			tally[partition].Bytes += batch.Size
			return take(partition, batch)
		})
		p.Codec, p.largestBatch = b.template.Codec.String(), int64(b.largest)
		p.setPartitions(tally)
		return err
	}
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// Loss implements change.Plan. An append removes no record.
func (p *Plan) Loss() change.Loss { return change.Risky(p.risks...) }

// Verdict implements change.Plan.
func (p *Plan) Verdict() error { return nil }

// Warnings implements change.Warner.
func (p *Plan) Warnings() []string { return p.Notes }

// IfInterrupted implements change.Interruptible.
func (p *Plan) IfInterrupted() string { return p.destination.ifInterrupted() }

// Apply implements change.Plan.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	done, err := p.destination.append(ctx, p, env)
	if done == nil {
		return nil, err
	}
	return done, err
}

// Close implements io.Closer.
func (p *Plan) Close() error {
	p.held.close()
	return nil
}

// heldBatches returns the checked batches, and moves a progress bar along with them.
func (p *Plan) heldBatches(ctx context.Context, env change.Env) batches {
	return func(take takeBatch) error {
		progress := env.Progress.Start("Appending", p.Bytes)
		defer progress.Done()
		return p.checked(ctx)(func(partition int32, batch *record.Batch) error {
			progress.Add(batch.Size)
			return take(partition, batch)
		})
	}
}
