package records

import (
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Caveats says in what ways a node's files are not the partitions that a consumer would read.
func Caveats(v *view.View, feeds []view.Feed, q Query) (caveats []string) {
	if v.Live() {
		return nil
	}
	var partitions []*store.Partition
	for _, feed := range feeds {
		p := v.Node().Partition(feed.Identify())
		if len(partitions) > 0 && partitions[len(partitions)-1] == p {
			caveats = append(
				caveats,
				fmt.Sprintf("%s has more than one directory, and each is printed in turn: %s and %s", p.TopicPartition,
					p.Path, v.Node().Duplicate(p).Path),
			)
		} else {
			partitions = append(partitions, p)
		}
	}
	if note := RemoteNote(partitions, q); note != "" {
		caveats = append(caveats, note)
	}
	if absent := onOtherBrokers(v, partitions); len(absent) > 0 {
		caveats = append(
			caveats,
			fmt.Sprintf("Not on this node, and so left out: %s. Read the whole topic with --bootstrap-server.",
				ui.List(absent, maxAbsentNamed)),
		)
	}
	return caveats
}

const maxAbsentNamed = 5

// onOtherBrokers names the selected partitions of the same topics that the node lacks.
func onOtherBrokers(v *view.View, read []*store.Partition) (names []string) {
	metadata, err := v.Node().Metadata()
	if err != nil || !v.HasPeers() {
		return nil
	}
	for _, p := range slices.CompactFunc(slices.Clone(read), func(a, b *store.Partition) bool { return a.Topic == b.Topic }) {
		topic := metadata.Topics[p.Topic]
		if topic == nil {
			continue
		}
		for number := range int32(len(topic.Partitions)) {
			if tp := (store.TopicPartition{Topic: p.Topic, Partition: number}); v.Filter.Match(tp.Topic, number) &&
				v.Node().Partition(tp) == nil {
				names = append(names, tp.String())
			}
		}
	}
	return names
}

// RemoteNote says what Read leaves out because it is in remote storage, or returns "".
func RemoteNote(partitions []*store.Partition, q Query) string {
	var first string
	count := 0
	for _, p := range partitions {
		log, err := p.Log()
		if err != nil {
			continue // Read reports it
		}
		start, _ := log.StartOffset()
		local, _ := log.LocalStartOffset()
		if max(start, q.FromOffset) >= local {
			continue
		}
		if count++; count == 1 {
			first = fmt.Sprintf("Offsets %d to %d of %s", start, local-1, p.TopicPartition)
		}
	}
	switch count {
	case 0:
		return ""
	case 1:
	default:
		first += fmt.Sprintf(", and the oldest of %s,", ui.Count(count-1, "other partition"))
	}
	return first + " are in remote storage. Only the records on disk are read."
}
