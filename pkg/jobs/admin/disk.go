package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"kdir/pkg/core/config"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

// Disk is the Cluster whose changes kdir writes to one node's files.
type Disk struct {
	backEnd
	// Writer holds the node's locks. Only Apply needs it.
	Writer *store.Writer
	// Now is the time for which retention is forecast, and Clock stamps new records.
	Now   time.Time
	Clock func() time.Time

	node    *store.Node  // nil for a node that is yet to be made
	id      int32        // the node's
	image   *kraft.Image // nil if unreadable
	layers  config.Layers
	byTopic map[string][]*store.Partition // see directories
	commits *groupCommits                 // see readCommits
}

func newDisk(v *view.View, guard *removal.Guard) *Disk {
	node := v.Node()
	d := &Disk{backEnd: backEnd{v, guard}, node: node, Now: v.Now, Clock: time.Now}
	identity, _ := node.Identity() // ForNode reports it
	d.id = identity.NodeID
	layers, err := config.ForNode(node)
	d.layers = layers
	if err == nil {
		metadata, _ := node.Metadata()
		d.image = metadata.Image
	}
	return d
}

// NewBlankDisk stands in for the node that store.Format would make, so that a
// plan can be checked and shown before anything exists.
func NewBlankDisk() *Disk {
	return &Disk{backEnd: backEnd{view: view.New(view.Source{})}, id: store.FormattedNodeID, image: kraft.NewImage()}
}

// neverMade returns the partitions that have no directory, and that no controller has touched since they were created.
func (d *Disk) neverMade(topic *kraft.Topic) []*kraft.Partition {
	var missing []*kraft.Partition
	for _, index := range slices.Sorted(maps.Keys(topic.Partitions)) {
		if p := topic.Partitions[index]; p.PartitionEpoch == 0 && d.node.Partition(store.TopicPartition{Topic: topic.Name, Partition: index}) == nil {
			missing = append(missing, p)
		}
	}
	return missing
}

func (d *Disk) halfCreated(topic string) bool {
	return len(d.neverMade(d.image.Topics[topic])) > 0 && d.node.CheckAllDirs() == nil
}

func (d *Disk) halfDeleted(ctx context.Context) []string {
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
func (d *Disk) directories() map[string][]*store.Partition {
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
func (d *Disk) directoriesOf(topic string) []*store.Partition {
	return slices.DeleteFunc(slices.Clone(d.directories()[topic]), func(p *store.Partition) bool { return !d.goesWithTopic(p) })
}

// goesWithTopic is false for the directory of an unknown namesake: nobody has asked to delete that.
func (d *Disk) goesWithTopic(p *store.Partition) bool {
	if p.Role == store.Deleting {
		return true
	}
	id, _ := p.TopicID() // zero if unreadable
	topic := d.image.Topics[p.Topic]
	switch {
	case topic == nil:
		return d.image.WasRemoved(id)
	case id.IsZero():
		return p.Role != store.Stray
	}
	return id == topic.ID
}
