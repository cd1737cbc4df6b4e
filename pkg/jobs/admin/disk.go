package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"kdir/pkg/core/config"
	"kdir/store"
	"kdir/store/kraft"
)

// diskBackEnd writes the changes to one node's files.
type diskBackEnd struct {
	base
	writer *store.Writer // holds the node's locks, during Apply
	clock  func() time.Time

	node    *store.Node  // nil for a node that is yet to be made
	id      int32        // the node's
	image   *kraft.Image // nil if unreadable
	layers  config.Layers
	byTopic map[string][]*store.Partition // see directories
	commits *groupCommits                 // see readCommits
}

// newDiskBackEnd stands, in a view without a node, for the one that store.Format would make.
func newDiskBackEnd(b base, clock func() time.Time) *diskBackEnd {
	d := &diskBackEnd{base: b, clock: clock, node: b.view.Node(), id: store.FormattedNodeID, image: b.view.Image()}
	if d.layers.Static = b.view.NewNodeSettings; d.node != nil {
		d.id = b.view.NodeID().Value
		d.layers, _ = config.ForNode(d.node) // after an error the image is nil
	}
	return d
}

// neverMade returns the partitions that have no directory, and that no controller has touched since they were created.
func (d *diskBackEnd) neverMade(topic *kraft.Topic) []*kraft.Partition {
	var missing []*kraft.Partition
	for _, index := range slices.Sorted(maps.Keys(topic.Partitions)) {
		if p := topic.Partitions[index]; p.PartitionEpoch == 0 &&
			d.node.Partition(store.TopicPartition{Topic: topic.Name, Partition: index}) == nil {
			missing = append(missing, p)
		}
	}
	return missing
}

// halfCreated reports whether a topic lacks directories that it never had.
func (d *diskBackEnd) halfCreated(topic string) bool {
	return len(d.neverMade(d.image.Topics[topic])) > 0 && d.node.CheckAllDirs() == nil
}

// halfDeleted returns the deleted topics that still have directories, or groups' commits.
func (d *diskBackEnd) halfDeleted(ctx context.Context) []string {
	if d.image == nil || d.node == nil {
		return nil
	}
	names := d.topicsWithOnlyCommits(ctx)
	for name, directories := range d.directories() {
		if d.image.Topics[name] == nil && slices.ContainsFunc(directories, d.goesWithTopic) {
			names = append(names, name)
		}
	}
	return names
}

// directories returns the partition directories of every role, by topic.
func (d *diskBackEnd) directories() map[string][]*store.Partition {
	if d.byTopic == nil {
		d.byTopic = map[string][]*store.Partition{}
		for _, dir := range d.node.Dirs {
			for _, p := range slices.Concat(dir.Partitions, dir.Leftovers) {
				d.byTopic[p.Topic] = append(d.byTopic[p.Topic], p)
			}
		}
	}
	return d.byTopic
}

// directoriesOf returns what deleting a topic removes.
func (d *diskBackEnd) directoriesOf(topic string) []*store.Partition {
	return slices.DeleteFunc(slices.Clone(d.directories()[topic]), func(p *store.Partition) bool { return !d.goesWithTopic(p) })
}

// goesWithTopic is false for the directory of another topic with the same name: nobody has asked to delete that.
// A topic that was created again by accident is often deleted to make room for undeleting the earlier one.
func (d *diskBackEnd) goesWithTopic(p *store.Partition) bool {
	id, _ := p.TopicID() // zero if unreadable
	topic := d.image.Topics[p.Topic]
	switch {
	case topic == nil:
		return p.Role == store.Deleting || d.image.WasRemoved(id)
	case id.IsZero():
		return p.Role != store.Stray && p.Role != store.Deleting
	}
	return id == topic.ID
}
