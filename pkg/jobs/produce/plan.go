package produce

import (
	"context"
	"fmt"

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
type Plan struct {
	*Report

	topic       *topic
	destination destination
	batching    Batching
	now         record.Timestamp
	held        *spool
	digest      inputDigest
	risks       []string
}

// destination is a node's files, or a running cluster.
type destination interface {
	// rehearse runs the input through every check, keeps its batches in the plan's spool, and completes the report.
	rehearse(ctx context.Context, p *Plan, input batches) error
	append(ctx context.Context, p *Plan, env change.Env) (*Report, error)
	ifInterrupted() string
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
		return nil, failure.Invalid(
			"--partition %d: %s has %s, numbered from 0",
			in.Partition,
			p.Topic,
			ui.Count(p.topic.partitions, "partition"),
		)
	}
	input := p.batched(func(take func(*entry) error) error { return p.read(ctx, in, take) })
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
func (p *Plan) read(ctx context.Context, in Input, take func(*entry) error) error {
	rules, lines, placer := &p.topic.rules, &parser{Input: in}, newPlacer(ctx, p.topic, &in)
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
		p.note(
			"The timestamps of %s are already past the topic's retention of %s, so the broker may soon delete them.",
			ui.Count(expired, "record"),
			units.FormatMillis(rules.retention),
		)
	}
	if restamped > 0 {
		p.note(
			"The topic has message.timestamp.type=LogAppendTime, which replaces the timestamps of %s.",
			ui.Count(restamped, "record"),
		)
	}
	return placer.checkCopy(string(lines.topic))
}

// batched gathers records into batches, and counts in the report those that were taken.
func (p *Plan) batched(records func(take func(*entry) error) error) batches {
	return func(take takeBatch) error {
		tally := make([]Appended, p.topic.partitions)
		b := newBatcher(p.topic, p.batching, p.now, func(partition int32, batch *record.Batch) error {
			tally[partition].Records += int64(batch.Count)
			tally[partition].Bytes += batch.Size
			return take(partition, batch)
		})
		err := records(b.add)
		if err == nil {
			err = b.flushAll()
		}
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
		return p.held.batches(ctx)(func(partition int32, batch *record.Batch) error {
			progress.Add(batch.Size)
			return take(partition, batch)
		})
	}
}
