package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/kraft"
)

// disk answers from a node's files. Without readable metadata it knows only the
// topics that have directories, and none of their configs. Without a node it
// stands for the one that store.Format would make.
type disk struct{ *View }

// Image returns the node's copy of the cluster's metadata, or nil if that is unreadable.
func (v *View) Image() *kraft.Image {
	switch {
	case v.node == nil:
		return kraft.NewImage()
	case v.Policy.MetadataErr() != nil:
		return nil
	}
	metadata, _ := v.node.Metadata() // it is readable
	return metadata.Image
}

func (v *View) id() int32 {
	if v.node == nil {
		return store.FormattedNodeID
	}
	identity, _ := v.node.Identity() // MetadataErr reports it
	return identity.NodeID
}

// damage returns why the metadata is missing, unless that is in the nature of the directory.
func (d disk) damage() error {
	if store.IsMetadataAbsent(d.Policy.MetadataErr()) {
		return nil
	}
	return d.Policy.MetadataErr()
}

func (d disk) info(context.Context) (Info, error) {
	info := Info{Brokers: []int32{d.id()}, Unstarted: d.Policy.Layers().Version == config.VersionUnknown}
	if image := d.Image(); image != nil && len(image.Brokers) > 0 {
		info.Brokers = slices.Sorted(maps.Keys(image.Brokers))
	}
	switch err := d.Policy.MetadataErr(); {
	case d.node == nil:
	case err != nil && d.damage() == nil:
		info.Warnings = append(info.Warnings, failure.Text(err))
	case err == nil && d.Policy.ControllerOnly():
		info.Warnings = append(
			info.Warnings,
			policy.ErrController.Error()+"; what topics inherit from them is unknown, so ask a broker's directory or --bootstrap-server",
		)
	case err == nil && d.node.ServerProperties == nil:
		info.Warnings = append(info.Warnings,
			"no server.properties was seen, and it may override what is shown as Kafka's default; pass --server-properties")
	}
	info.Warnings = append(info.Warnings, d.Policy.Layers().NearMisses()...)
	return info, nil
}

func (d disk) topicNames(context.Context) ([]string, error) {
	if image := d.Image(); image != nil {
		return slices.Sorted(maps.Keys(image.Topics)), nil
	}
	return d.topicsWithDirectories(), nil
}

func (d disk) topicsWithDirectories() (names []string) {
	for _, p := range d.node.Partitions() {
		names = append(names, p.Topic)
	}
	return slices.Compact(names)
}

func (d disk) topics(_ context.Context, names []string) ([]Topic, error) {
	image, topics := d.Image(), make([]Topic, len(names))
	for i, name := range names {
		if image != nil && image.Topics[name] == nil {
			return nil, fmt.Errorf("there is no topic %q", name)
		}
		topics[i] = d.topic(name)
	}
	return topics, d.damage()
}

func (d disk) topic(name string) Topic {
	image := d.Image()
	if image == nil || image.Topics[name] == nil {
		return d.topicFromDirectories(name)
	}
	from := image.Topics[name]
	topic := Topic{Name: name, ID: Known(from.ID)}
	for _, index := range slices.Sorted(maps.Keys(from.Partitions)) {
		p := *from.Partitions[index]
		// A stopped single node has given up its leaderships, and takes them back as it starts.
		if p.Leader == kraft.NoLeader && d.node.Standalone() &&
			slices.Contains(slices.Concat(p.ISR, p.ELR, p.LastKnownELR), d.id()) {
			p.Leader, p.ISR, p.ELR, p.LastKnownELR = d.id(), []int32{d.id()}, nil, nil
		}
		topic.Partitions = append(topic.Partitions,
			Partition{TopicPartition: store.TopicPartition{Topic: name, Partition: index}, State: Known(&p)})
	}
	return topic
}

func (d disk) topicFromDirectories(name string) Topic {
	topic, all := Topic{Name: name}, d.node.Partitions()
	first, _ := slices.BinarySearchFunc(all, name,
		func(p *store.Partition, name string) int { return cmp.Compare(p.Topic, name) })
	for _, p := range all[first:] {
		if p.Topic != name {
			break
		}
		if !topic.ID.Known {
			id, err := p.TopicID()
			topic.ID = Fact[kraft.UUID]{id, !id.IsZero(), err}
		}
		topic.Partitions = append(topic.Partitions,
			Partition{TopicPartition: p.TopicPartition, State: Unknown[*kraft.Partition](d.Policy.MetadataErr())})
	}
	return topic
}

func (d disk) measure(_ context.Context, topics []Topic, detail Detail) error {
	ids := map[string]Fact[kraft.UUID]{}
	var partitions []*Partition
	for _, topic := range topics {
		ids[topic.Name] = topic.ID
		for i := range topic.Partitions {
			partitions = append(partitions, &topic.Partitions[i])
		}
	}
	return failure.Join(store.Each(partitions, func(p *Partition) error { return d.measureReplica(p, ids[p.Topic], detail) })...)
}

func (d disk) measureReplica(p *Partition, topicID Fact[kraft.UUID], detail Detail) error {
	dir := d.node.Partition(p.TopicPartition)
	if dir == nil {
		return nil
	}
	log, err := dir.Log()
	if err != nil {
		return err
	}
	r := reading{Replica: Replica{TopicPartition: p.TopicPartition, Dir: dir.Dir.Path}}
	if detail >= Offsets {
		var id kraft.UUID
		id, r.err = dir.TopicID()
		if topicID.Known && !id.IsZero() && id != topicID.Value {
			detail = Sizes
			r.err = fmt.Errorf("%s holds an earlier topic of that name (id %s), which the broker will set aside", dir.Path, id)
		}
	}
	if r.read(log, detail); detail >= Offsets {
		r.Tier = d.TierOf(log)
	}
	p.Replica = r.Replica
	return r.err
}

func (d disk) dirSizes(ctx context.Context, _ func(int32) bool, _ func(string) bool) (*Snapshot, error) {
	return d.snapshot(ctx, Request{})
}
