package produce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"kdir/internal/partitioner"
	"kdir/internal/view"
	"kdir/pkg/failure"
	"kdir/pkg/filter"
	"kdir/pkg/freespace"
	"kdir/pkg/ui"
	"kdir/pkg/units"
	"kdir/store"
	"kdir/store/record"
)

// topic is what is known of the target, wherever it is.
type topic struct {
	name       string
	partitions int32
	rules      Rules
	// firstTurn picks the partition for the first record without a key.
	firstTurn func() int32
}

func checkNotInternal(topic string) error {
	if store.IsInternal(topic) {
		return fmt.Errorf("%s is Kafka's own topic, to which a broker lets no producer write", topic)
	}
	return nil
}

func noSuchTopic(name string, existing []string) error {
	_, err := filter.Filter{Topics: []string{name}}.SelectTopics(existing)
	return errors.Join(err, failure.Invalid("--topic takes the name of one topic that exists; kdir topics create makes one"))
}

// read hands take every record of the input, checked and with its partition, and returns notes about them.
func (t *topic) read(ctx context.Context, in Input, take func(*entry) error) ([]string, error) {
	if in.Partition >= t.partitions {
		return nil, failure.Invalid("--partition %d: %s has %s, numbered from 0", in.Partition, t.name, ui.Count(t.partitions, "partition"))
	}
	p, place, deal := &parser{Input: in}, in.Partitioner.For(t.partitions), t.dealer()
	var expired, misplaced int64
	err := p.each(ctx, t.rules.maxLine(), func(e *entry) error {
		if err := t.rules.check(e, in.Now); err != nil {
			return err
		}
		if e.partition >= t.partitions {
			return failure.Invalid("it names partition %d, but %s has %s; --repartition places records by their keys", e.partition, t.name, ui.Count(t.partitions, "partition"))
		}
		switch home, placed := place(e.Key); {
		case e.partition != AnyPartition:
			if placed && home != e.partition && e.named {
				misplaced++
			}
		case placed || t.partitions == 1:
			e.partition = home
		default:
			e.partition = deal()
		}
		if r := &t.rules; r.retention >= 0 && !r.logAppendTime && e.Timestamp >= 0 && int64(in.Now-e.Timestamp) > r.retention {
			expired++
		}
		return take(e)
	})
	notes := p.notes()
	if misplaced > 0 {
		notes = append(notes, fmt.Sprintf("The input puts %s in another partition than the %s partitioner does, so later records of the same keys will not follow them. "+
			"--repartition places records by their keys, and --partitioner says how.", ui.Count(misplaced, "record"), cmp.Or(in.Partitioner, partitioner.Java)))
	}
	if expired > 0 {
		notes = append(notes, fmt.Sprintf("The timestamps of %s are already past the topic's retention of %s, so the broker may soon delete them.",
			ui.Count(expired, "record"), units.FormatMillis(t.rules.retention)))
	}
	return notes, err
}

// dealer deals out the records that go anywhere in turn.
func (t *topic) dealer() func() int32 {
	turn := AnyPartition
	return func() int32 {
		if turn == AnyPartition {
			turn = t.firstTurn()
		} else {
			turn = (turn + 1) % t.partitions
		}
		return turn
	}
}

// batch reads the input into batches, and reports on those that emit took.
func (t *topic) batch(ctx context.Context, in Input, batching Batching, emit func(int32, *record.Batch) error) (*Report, error) {
	tally := make([]Appended, t.partitions)
	b := newBatcher(t, batching, in.Now, func(partition int32, batch *record.Batch) error {
		tally[partition].Records += int64(batch.Count)
		tally[partition].Bytes += batch.Size
		return emit(partition, batch)
	})
	notes, err := t.read(ctx, in, b.add)
	if err == nil {
		err = b.flushAll()
	}
	if err != nil {
		return nil, err
	}
	if b.template.Codec != batching.Codec && batching.Codec != record.None {
		notes = append(notes, fmt.Sprintf("The topic's compression.type takes the place of %s.", batching.Codec))
	}
	report := &Report{Topic: t.name, Codec: b.template.Codec.String(), Notes: notes, largestBatch: int64(b.largest)}
	report.setPartitions(tally)
	return report, nil
}

// Destination is a topic that takes records, in a node's files or in a running cluster.
type Destination struct {
	disk    *Disk
	cluster *Cluster
}

// Into finds the topic in a view.
func Into(ctx context.Context, v *view.View, name string, levels freespace.Levels) (d Destination, err error) {
	if v.Live() {
		d.cluster, err = InCluster(ctx, v.Client, name)
	} else {
		d.disk, err = OnDisk(v.Node(), name, levels)
	}
	return d, err
}

// Risks returns what the user must confirm first.
func (d Destination) Risks(now time.Time) []string {
	if d.disk == nil {
		return nil
	}
	return d.disk.Risks(now)
}

// IfInterrupted says what a Ctrl-C during Append leaves.
func (d Destination) IfInterrupted() string {
	if d.disk == nil {
		return "nothing is sent before the input ends; if it had ended, the acknowledged records are listed, and others may have arrived"
	}
	return "nothing was appended"
}

// Rehearse reads and checks the whole input, and writes nothing.
func (d Destination) Rehearse(ctx context.Context, in Input, batching Batching) (*Report, error) {
	if d.disk == nil {
		return d.cluster.Rehearse(ctx, in, batching)
	}
	return d.disk.Rehearse(ctx, in, batching)
}

// Append adds the input. Only a node's files need the writer.
func (d Destination) Append(ctx context.Context, writer *store.Writer, in Input, batching Batching) (*Report, error) {
	if d.disk == nil {
		return d.cluster.Append(ctx, in, batching)
	}
	return d.disk.Append(ctx, writer, in, batching)
}
