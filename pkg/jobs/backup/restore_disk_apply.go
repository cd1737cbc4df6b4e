package backup

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/kraft"
)

func (r *Restore) applyOnDisk(ctx context.Context, env change.Env) (err error) {
	w := env.Writer
	staging, err := w.BeginStaging()
	if err == nil {
		defer func() { err = errors.Join(err, staging.Close()) }()
		err = r.stage(ctx, env, staging)
	}
	if err == nil {
		err = r.createOnDisk(w, env.Now)
	}
	if err != nil {
		r.forget("")
		return err
	}
	if err = r.install(ctx, env); err == nil {
		err = commitOnDisk(w, r.Commits, env.Now)
	}
	if err != nil {
		r.Commits = nil
		r.NextSteps = []string{"Run this again before the broker starts, and before a client writes to the topic."}
	}
	return err
}

// createOnDisk writes the new topics to the metadata, each partition assigned to the dir where it is staged.
func (r *Restore) createOnDisk(w *store.Writer, now time.Time) error {
	if len(r.Created) == 0 {
		return nil
	}
	dirs, err := w.DirsForNewPartitions()
	if err != nil {
		return err
	}
	staged := map[store.TopicPartition]*store.Dir{}
	for _, p := range r.Partitions {
		staged[p.TopicPartition] = p.dir
	}
	var batches [][]kraft.Encodable
	var created []store.NewPartition
	var empty []store.TopicPartition
	for _, t := range r.Created {
		var partitions []kraft.Partition
		for number := range t.Partitions {
			tp := store.TopicPartition{Topic: t.Name, Partition: number}
			if created = append(created, store.NewPartition{TopicPartition: tp}); staged[tp] == nil {
				empty = append(empty, tp)
			}
			dir := cmp.Or(staged[tp], dirs[int(number)%len(dirs)])
			partitions = append(partitions,
				kraft.Partition{Index: number, Directories: []kraft.UUID{cmp.Or(dir.ID(), kraft.DirUnassigned)}})
		}
		records, err := topicRecords(w.Node, &kraft.TopicRecord{Name: t.Name, ID: kraft.NewUUID()}, t.Configs, partitions)
		if err != nil {
			return err
		}
		batches = append(batches, records)
	}
	if err := w.ClearNames(created); err != nil {
		return err
	}
	if err := w.AppendMetadata(now, batches...); err != nil {
		return err
	}
	return groups.MakeOffsetsTopic(w, empty)
}

// topicRecords returns the metadata records of a topic whose partitions have this node as their only replica.
func topicRecords(
	node *store.Node,
	topic *kraft.TopicRecord,
	configs map[string]string,
	partitions []kraft.Partition,
) ([]kraft.Encodable, error) {
	metadata, metadataErr := node.Metadata()
	identity, err := node.Identity()
	if err := cmp.Or(metadataErr, err); err != nil {
		return nil, err
	}
	records := []kraft.Encodable{topic}
	// A broker that replays a deletion in one catch-up keeps the configs of every topic that had the name.
	keys := slices.AppendSeq(metadata.ConfigKeysOfRemoved(topic.Name), maps.Keys(configs))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		set := &kraft.ConfigRecord{Resource: kraft.ResourceTopic, Name: topic.Name, Key: key}
		if value, has := configs[key]; has {
			set.Value = &value
		}
		records = append(records, set)
	}
	here := []int32{identity.NodeID}
	for _, p := range partitions {
		p.Replicas, p.ISR, p.Leader = here, here, identity.NodeID
		records = append(records, &kraft.PartitionRecord{TopicID: topic.ID, Partition: p})
	}
	return records, nil
}

// install puts the staged logs in place, and puts segments back.
func (r *Restore) install(ctx context.Context, env change.Env) error {
	w := env.Writer
	metadata, _ := w.Metadata() // nil under ZooKeeper, where every partition to fill has its directory
	var bytes int64
	for _, p := range r.Partitions {
		if p.Action == store.PutBack {
			bytes += p.Bytes
		}
	}
	progress := env.Progress.Start("Putting back", bytes)
	defer progress.Done()
	errs := store.Each(r.Partitions, func(p RestoredPartition) error {
		switch p.Action {
		case store.Present:
			return nil
		case store.Fill:
			var id kraft.UUID
			if metadata != nil {
				id = metadata.Topics[p.Topic].ID
			}
			return w.Install(p.staged, id, p.config.LogConfig)
		}
		log, err := w.Partition(p.TopicPartition).Log()
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		return w.Restore(ctx, p.plan, log, p.config, progress.Add)
	})
	planned := r.Partitions
	r.Partitions = nil
	for i, p := range planned {
		if errs[i] != nil {
			r.Skipped.Add(p.TopicPartition, errs[i])
		} else {
			r.Partitions = append(r.Partitions, p)
		}
	}
	return errors.Join(w.Flush(), r.Skipped.Err())
}

// SetNewNode implements admin.NodePlan.
func (r *Restore) SetNewNode(serverProperties string) { r.NewNode = serverProperties }
