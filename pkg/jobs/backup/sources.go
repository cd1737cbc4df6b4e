package backup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

// source is a topic and its directories on this node.
type source struct {
	name string
	id   kraft.UUID
	dirs []*store.Partition
	// leftover is set if the broker has marked the directories as deleted or stray, or will when it starts.
	leftover bool
	// shape is nil if the metadata does not know the topic, and removed is nil if it does not show the deletion.
	shape   *kraft.Topic
	removed *store.RemovedTopic
}

// inventory is the topics that have directories on a node.
type inventory struct {
	current map[string]*source
	// leftovers are the deleted and stray topics, in the order of their deletion.
	leftovers []*source
	metadata  *store.Metadata // nil if it cannot be read
}

// isInternal includes the topic of upload states, though Kafka treats it as an ordinary one.
func isInternal(topic string) bool {
	return store.IsInternal(topic) || topic == store.RemoteLogMetadataTopic
}

func takeInventory(node *store.Node, withInternal bool) *inventory {
	inv := &inventory{current: map[string]*source{}}
	if metadata, err := node.Metadata(); err == nil {
		inv.metadata = metadata
	}
	var dirs []*store.Partition
	for _, dir := range node.Dirs {
		dirs = slices.Concat(dirs, dir.Partitions, dir.Leftovers)
	}
	dirs = slices.DeleteFunc(dirs, func(p *store.Partition) bool {
		return p.Role == store.Future || p.Topic == store.StagingTopic || isInternal(p.Topic) && !withInternal
	})
	slices.SortStableFunc(dirs, func(a, b *store.Partition) int { return a.Compare(b.TopicPartition) })
	ids, _ := store.TryEach(dirs, (*store.Partition).TopicID) // the copy reports a bad file
	for i, p := range dirs {
		inv.add(p, ids[i])
	}
	return inv
}

func (inv *inventory) add(p *store.Partition, id kraft.UUID) {
	var shape *kraft.Topic
	if inv.metadata != nil {
		shape = inv.metadata.Topics[p.Topic]
	}
	if p.Role == store.Current && (inv.metadata == nil || shape != nil && (id.IsZero() || id == shape.ID)) {
		s := cmp.Or(inv.current[p.Topic], &source{name: p.Topic, shape: shape})
		if shape != nil {
			id = shape.ID
		}
		s.id, s.dirs, inv.current[p.Topic] = cmp.Or(s.id, id), append(s.dirs, p), s
		return
	}
	at := slices.IndexFunc(inv.leftovers, func(s *source) bool { return s.id == id && (!id.IsZero() || s.name == p.Topic) })
	if at < 0 {
		at, inv.leftovers = len(inv.leftovers), append(inv.leftovers, &source{name: p.Topic, id: id, leftover: true})
	}
	inv.leftovers[at].dirs = append(inv.leftovers[at].dirs, p)
}

// readHistory gives each leftover topic its full name, its partitions and its deletion, from the metadata log.
func (inv *inventory) readHistory(node *store.Node) (removed []store.RemovedTopic, err error) {
	if inv.metadata != nil {
		removed, err = node.RemovedTopics()
	}
	byID := map[kraft.UUID]*store.RemovedTopic{}
	for i, r := range removed {
		byID[r.ID] = &removed[i]
	}
	for _, s := range inv.leftovers {
		if r := byID[s.id]; r != nil {
			s.name, s.shape, s.removed = r.Name, r.Topic, r
		}
		if inv.metadata != nil && inv.metadata.TopicByID(s.id) != nil { // a replica that has moved away
			s.shape, s.removed = inv.metadata.TopicByID(s.id), nil
			s.name = s.shape.Name
		}
	}
	slices.SortStableFunc(inv.leftovers, func(a, b *source) int { return cmp.Compare(a.deletedAt(), b.deletedAt()) })
	return removed, err
}

func (s *source) deletedAt() int64 {
	if s.removed != nil {
		return int64(s.removed.Time)
	}
	return s.dirs[0].Renamed().UnixMilli()
}

// lastLeftover returns the topic of that name or id that was deleted last, or nil.
func (inv *inventory) lastLeftover(nameOrID string) *source {
	for _, s := range slices.Backward(inv.leftovers) {
		if s.name == nameOrID || s.id.String() == nameOrID {
			return s
		}
	}
	return nil
}

func (inv *inventory) exists(topic string) bool {
	return inv.current[topic] != nil || inv.metadata != nil && inv.metadata.Topics[topic] != nil
}

// selectSources returns the topics to copy, by name. A deleted topic is selected if the user names it and no current topic has that name, or if onlyDeleted is set.
func selectSources(v *view.View, onlyDeleted bool) (selected []*source, notes []string, err error) {
	inv, chosen := takeInventory(v.Node(), false), map[string]*source{}
	if onlyDeleted ||
		slices.ContainsFunc(v.Filter.Topics, func(name string) bool { return !inv.exists(name) }) && len(inv.leftovers) > 0 {
		if _, err := inv.readHistory(v.Node()); err != nil {
			notes = append(notes, fmt.Sprintf("The history of the metadata cannot be read: %v.", err))
		}
	}
	if !onlyDeleted {
		maps.Copy(chosen, inv.current)
	}
	for _, s := range inv.leftovers {
		switch {
		case v.Filter.NamesLiterally(s.id.String()):
			chosen[s.id.String()] = s
		case onlyDeleted, v.Filter.NamesLiterally(s.name) && !inv.exists(s.name):
			chosen[s.name] = s
		}
	}
	for _, name := range v.Filter.Topics {
		if chosen[name] == nil && inv.exists(name) {
			return nil, nil, errNotHere(name, onlyDeleted)
		}
	}
	names, err := v.Filter.SelectTopics(slices.Sorted(maps.Keys(chosen)))
	taken := map[string]bool{}
	for _, name := range names {
		s := chosen[name]
		if taken[s.name] {
			return nil, nil, failure.Invalid("two of the topics are named %s; give each a directory of its own", s.name)
		}
		taken[s.name] = true
		selected, notes = append(selected, s), append(notes, inv.sameNameNotes(s, " and another directory")...)
	}
	if err == nil && len(selected) == 0 {
		err = errors.New("this node has no topic to back up")
	}
	return selected, notes, err
}

func errNotHere(topic string, deleted bool) error {
	if deleted {
		return fmt.Errorf("this node has no -delete or -stray directory of %s", topic)
	}
	return fmt.Errorf(
		"no partition of %s is on this node; run this on a broker that has one, or pass --deleted for its -delete and -stray directories",
		topic,
	)
}

// sameNameNotes returns a note for each other deleted topic with the name of s. how is appended to the advice.
func (inv *inventory) sameNameNotes(s *source, how string) (notes []string) {
	for _, other := range inv.leftovers {
		if s.leftover && other != s && other.name == s.name {
			notes = append(
				notes,
				fmt.Sprintf("Another deleted topic was named %s too. To take that one, pass --topic=%s%s.", s.name, other.id,
					how),
			)
		}
	}
	return notes
}

// longest keeps one directory of each partition: of several that were left over time, the one that reaches furthest.
func (s *source) longest() (dirs []*store.Partition) {
	end := func(p *store.Partition) int64 {
		log, _, err := p.LeftoverLog()
		if err != nil {
			return -1
		}
		end, _ := log.EndOffset() // LeftoverLog has read it
		return int64(end)
	}
	for _, p := range slices.SortedStableFunc(slices.Values(s.dirs), func(a, b *store.Partition) int { return cmp.Compare(a.Partition, b.Partition) }) {
		switch last := len(dirs) - 1; {
		case last < 0 || dirs[last].Partition != p.Partition:
			dirs = append(dirs, p)
		case dirs[last].Role != store.Current && (p.Role == store.Current || end(p) > end(dirs[last])):
			dirs[last] = p
		}
	}
	return dirs
}
