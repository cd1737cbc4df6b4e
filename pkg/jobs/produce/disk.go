package produce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/record"
)

// spaceCheckBytes is how much is written between two looks at the free space.
const spaceCheckBytes = 1 << 20

// disk appends to a topic in a stopped node's files.
type disk struct {
	*topic
	node   *store.Node
	levels freespace.Levels
	// interrupted is the journal of an earlier run that a crash ended, or nil. journal is this run's.
	interrupted *store.AppendJournal
	journal     store.AppendJournal
}

// onDisk finds the topic, and refuses one that takes no records offline.
func onDisk(t *topic, levels freespace.Levels) (*disk, error) {
	d := &disk{topic: t, node: t.view.Node()}
	metadata, err := d.node.Metadata()
	if err != nil {
		return nil, policy.UnknownReplicas(err)
	}
	known := metadata.Topics[t.name]
	if known == nil {
		return nil, noSuchTopic(t.name, slices.Sorted(maps.Keys(metadata.Topics)))
	}
	t.partitions, t.firstTurn = int32(len(known.Partitions)), sync.OnceValue(d.chooseFirstTurn)
	if err := d.checkSomeSoleReplica(); err != nil {
		return nil, err
	}
	d.journal = store.AppendJournal{TopicID: known.ID, Partitions: map[int32]store.AppendStart{}}
	if d.interrupted, err = d.node.InterruptedAppend(known.ID); err != nil {
		return nil, err
	}
	layers, err := config.ForTopic(d.node, t.name)
	if err == nil {
		t.rules, err = RulesOf(layers)
	}
	if err == nil {
		d.levels, err = levels.With(&d.node.Static)
	}
	return d, err
}

// checkSomeSoleReplica saves reading the input for a topic of which no partition would take it.
func (d *disk) checkSomeSoleReplica() error {
	err := fmt.Errorf("%s has no partitions", d.name)
	for partition := d.partitions - 1; partition >= 0 && err != nil; partition-- {
		if err = policy.SoleReplica(d.node, d.partition(partition)); err != nil {
			err = fmt.Errorf("%s: %w", d.partition(partition), err)
		}
	}
	return err
}

func (d *disk) partition(number int32) store.TopicPartition {
	return store.TopicPartition{Topic: d.name, Partition: number}
}

// nextInTurn carries on where earlier runs stopped, so that many short ones spread evenly too.
func (d *disk) nextInTurn() int32 {
	var total record.Offset
	for number := range d.partitions {
		if p := d.node.Partition(d.partition(number)); p != nil {
			if log, err := p.Log(); err == nil { // a fault is reported if the partition gets a record
				end, _ := log.EndOffset()
				total += end
			}
		}
	}
	return int32(total % record.Offset(d.partitions))
}

// chooseFirstTurn repeats the choice of an interrupted run, so that the same input falls the same way.
func (d *disk) chooseFirstTurn() int32 {
	if d.interrupted != nil {
		d.journal.FirstTurn = d.interrupted.FirstTurn % d.partitions
	} else {
		d.journal.FirstTurn = d.nextInTurn()
	}
	return d.journal.FirstTurn
}

func (d *disk) risks(now time.Time) []string {
	if d.node.Standalone() {
		return nil
	}
	metadata, _ := d.node.Metadata() // onDisk has read it
	return []string{
		fmt.Sprintf(
			"This node may be part of a larger cluster, and its copy of the metadata is %s old. If %s has gained a replica since, the replicas will diverge.",
			units.FormatDuration(max(now.Sub(metadata.Time.Time()), 0).Round(time.Second)),
			d.name,
		),
	}
}

// mayReread is false after an interrupted run, whose remainder is found in a spool.
func (d *disk) mayReread() bool { return d.interrupted == nil }

func (*disk) ifInterrupted() string { return "nothing was appended" }

func (d *disk) rehearse(ctx context.Context, p *Plan, input batches) error {
	if d.interrupted != nil {
		whole := &spool{}
		defer whole.close()
		if err := input(whole.add); err != nil {
			return err
		}
		var err error
		if input, err = d.remainder(ctx, p, whole); err != nil {
			return err
		}
	}
	sink := d.newSink((*store.Log).RehearseAppend)
	sink.rehearsal = true
	if err := p.keeping(input)(sink.add); err != nil {
		return err
	}
	for i := range p.Partitions {
		added := &p.Partitions[i]
		log := sink.logs[added.Partition]
		added.FirstOffset = new(log.End() - record.Offset(added.Records))
		added.LastOffset = new(log.End() - 1)
		added.NewSegments = new(len(log.Opened()))
		d.journal.Partitions[added.Partition] = store.AppendStart{
			Offset: *added.FirstOffset,
			Done:   d.journal.Partitions[added.Partition].Done,
		}
	}
	d.journal.Input, p.risks = uint64(p.digest), append(p.risks, d.risks(p.now.Time())...)
	return sink.admitAll()
}

// append adds all of the input or, on an error, none.
func (d *disk) append(ctx context.Context, p *Plan, env change.Env) (*Report, error) {
	if len(d.journal.Partitions) == 0 {
		return p.Report, nil
	}
	err := env.Writer.AppendJournaled(d.journal, d.journalDir(), func(run *store.AppendRun) error {
		sink := d.newSink(run.To)
		// This also recovers the logs that an interrupted run has already filled.
		for _, partition := range slices.Sorted(maps.Keys(d.journal.Partitions)) {
			if err := sink.ensureOpen(partition); err != nil {
				return err
			}
		}
		if err := p.heldBatches(ctx, env)(sink.add); err != nil {
			return err
		}
		return sink.admitAll()
	})
	if err != nil && !errors.Is(err, store.ErrAppendUnsettled) {
		return nil, err
	}
	return p.Report, err
}

// journalDir is one that the append writes to anyway.
func (d *disk) journalDir() *store.Dir {
	return d.node.Partition(d.partition(slices.Min(slices.Collect(maps.Keys(d.journal.Partitions))))).Dir
}

func (d *disk) newSink(open func(*store.Log, store.AppendConfig) (*store.Appender, error)) *diskSink {
	return &diskSink{disk: d, open: open, logs: make([]*openLog, d.partitions), pending: map[*store.Dir]int64{}}
}

// diskSink opens each partition when its first batch comes.
type diskSink struct {
	*disk
	open      func(*store.Log, store.AppendConfig) (*store.Appender, error)
	rehearsal bool
	logs      []*openLog
	// pending is what a rehearsal has not written, by dir.
	pending   map[*store.Dir]int64
	unchecked int64
}

type openLog struct {
	*store.Appender
	dir *store.Dir
}

func (s *diskSink) ensureOpen(partition int32) (err error) {
	if s.logs[partition] != nil {
		return nil
	}
	if s.logs[partition], err = s.openLog(s.partition(partition)); err != nil {
		return fmt.Errorf("%s: %w\nNothing was appended", s.partition(partition), err)
	}
	return nil
}

func (s *diskSink) add(partition int32, batch *record.Batch) error {
	if err := s.ensureOpen(partition); err != nil {
		return err
	}
	log := s.logs[partition]
	if s.rehearsal {
		s.pending[log.dir] += batch.Size
	}
	if err := log.Add(batch); err != nil {
		return err
	}
	s.unchecked += batch.Size
	if s.unchecked < spaceCheckBytes {
		return nil
	}
	s.unchecked = 0
	return s.admit(log.dir)
}

func (s *diskSink) admitAll() error {
	admitted := map[*store.Dir]bool{}
	for _, log := range s.logs {
		if log == nil || admitted[log.dir] {
			continue
		}
		if err := s.admit(log.dir); err != nil {
			return err
		}
		admitted[log.dir] = true
	}
	return nil
}

func (s *diskSink) admit(dir *store.Dir) error {
	if err := s.levels.Admit(dir, s.pending[dir]); err != nil {
		return fmt.Errorf("the records do not fit: %w\nNothing was appended", err)
	}
	return nil
}

func (s *diskSink) openLog(tp store.TopicPartition) (*openLog, error) {
	if err := policy.SoleReplica(s.node, tp); err != nil {
		return nil, err
	}
	partition := s.node.Partition(tp)
	if partition == nil {
		return nil, errors.New(
			"its directory is in none of the log dirs given; pass them all, or let the broker start once to make it",
		)
	}
	log, err := partition.Log()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(policy.CheckTopicID(s.node, log), log.CheckEditable(), s.levels.Admit(log.Dir, 0)); err != nil {
		return nil, err
	}
	appender, err := s.open(log, s.rules.Log)
	return &openLog{appender, log.Dir}, err
}
