package admin

import (
	"context"
	"errors"
	"maps"
	"slices"

	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

// Apply implements backEnd. The metadata append is the commit: before it
// nothing is lost, and after it the broker or a second run finishes the directories.
// Only a second run finishes the commits, so they come first.
func (d *diskBackEnd) Apply(ctx context.Context, w *store.Writer, steps []*Step) error {
	d.writer = w
	e := &edit{diskBackEnd: d, load: map[*store.Dir]int{}}
	for _, step := range steps {
		if err := errors.Join(ctx.Err(), e.add(step)); err != nil {
			return err
		}
	}
	committed, now := false, d.clock()
	var commitsErr error
	err := d.guard.DeletePartitions(d.writer, e.removed, func() error {
		if err := d.writer.ClearNames(e.created); err != nil {
			return err
		}
		err := d.writer.AppendMetadata(now, e.batches...)
		if committed = err == nil; committed {
			commitsErr = d.deleteCommits(steps, now)
		}
		return err
	})
	if !committed {
		return err
	}
	if commitsErr != nil { // on a full disk there is room now
		commitsErr = d.deleteCommits(steps, now)
	}
	for _, step := range steps {
		step.Done = true
	}
	return errors.Join(err, commitsLeft(steps, commitsErr), d.writer.CreatePartitions(e.created))
}

// edit gathers what steps come to on disk.
type edit struct {
	*diskBackEnd
	batches [][]kraft.Encodable // one for each step
	created []store.NewPartition
	removed []*store.Partition
	dirs    []*store.Dir       // that take new partitions
	load    map[*store.Dir]int // partitions placed so far
}

func (e *edit) add(step *Step) error {
	topic := e.image.Topics[step.Name]
	var records []kraft.Encodable
	switch step.Action {
	case CreateTopic:
		topic = &kraft.Topic{Name: step.Name, ID: kraft.NewUUID()}
		records = append(records, &kraft.TopicRecord{Name: topic.Name, ID: topic.ID})
		records = append(records, unsetting(topic.Name, e.image.ConfigKeysOfRemoved(topic.Name))...)
	case DeleteTopic:
		e.remove(step.Name, topic)
		return nil
	case FinishTopic:
		return e.finish(topic)
	}
	resource := kraft.ResourceBroker
	if step.Type == view.TopicEntity {
		resource = kraft.ResourceTopic
	}
	// The controller adds a ClearElr to a change of min.insync.replicas. Here that
	// would leave the partitions of a stopped node with nobody to lead them.
	for _, c := range step.Configs {
		records = append(records, &kraft.ConfigRecord{Resource: resource, Name: step.Name, Key: c.Name, Value: c.Value})
	}
	for index := step.OldPartitions; index < step.Partitions; index++ {
		dir, err := e.place(topic, index, kraft.UUID{})
		if err != nil {
			return err
		}
		here := []int32{e.id}
		records = append(records, &kraft.PartitionRecord{TopicID: topic.ID, Partition: kraft.Partition{
			Index: index, Replicas: here, ISR: here, Leader: e.id, Directories: []kraft.UUID{dir},
		}})
	}
	e.batches = append(e.batches, records)
	return nil
}

// place puts a partition in the dir with the assigned id or else, as the broker
// does, in the one with the fewest partitions. It returns the id to record.
func (e *edit) place(topic *kraft.Topic, index int32, assigned kraft.UUID) (kraft.UUID, error) {
	if e.dirs == nil {
		var err error
		if e.dirs, err = e.node.DirsForNewPartitions(); err != nil {
			return kraft.UUID{}, err
		}
	}
	dir := slices.MinFunc(e.dirs,
		func(a, b *store.Dir) int { return len(a.Partitions) + e.load[a] - len(b.Partitions) - e.load[b] })
	if at := slices.IndexFunc(e.node.Dirs, func(d *store.Dir) bool { return !assigned.IsZero() && d.ID() == assigned }); at >= 0 {
		dir = e.node.Dirs[at]
	}
	e.load[dir]++
	e.created = append(e.created, store.NewPartition{
		TopicPartition: store.TopicPartition{Topic: topic.Name, Partition: index}, TopicID: topic.ID, DirPath: dir.Path,
	})
	if dir.ID().IsZero() {
		return kraft.DirUnassigned, nil
	}
	return dir.ID(), nil
}

func (e *edit) finish(topic *kraft.Topic) error {
	for _, p := range e.neverMade(topic) {
		if _, err := e.place(topic, p.Index, p.Directory(e.id)); err != nil {
			return err
		}
	}
	return nil
}

func (e *edit) remove(name string, topic *kraft.Topic) {
	e.removed = append(e.removed, e.directoriesOf(name)...)
	if topic != nil {
		records := unsetting(name, slices.Sorted(maps.Keys(e.image.TopicConfigs[name])))
		e.batches = append(e.batches, append(records, &kraft.RemoveTopicRecord{ID: topic.ID}))
	}
}

// unsetting deletes a topic's configs one by one. A RemoveTopic should do that,
// but a broker that replays it in the same catch-up as the configs keeps them,
// and hands them to the next topic of that name.
func unsetting(topic string, keys []string) []kraft.Encodable {
	var records []kraft.Encodable
	for _, key := range keys {
		records = append(records, &kraft.ConfigRecord{Resource: kraft.ResourceTopic, Name: topic, Key: key})
	}
	return records
}
