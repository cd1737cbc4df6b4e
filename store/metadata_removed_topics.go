package store

import (
	"maps"

	"kdir/store/kraft"
	"kdir/store/record"
)

// RemovedTopic is a topic as it was when it was deleted.
type RemovedTopic struct {
	*kraft.Topic
	Configs map[string]string
	Time    record.Timestamp
}

// RemovedTopics returns the deletions that this copy of the metadata still shows, oldest first.
func (n *Node) RemovedTopics() (removed []RemovedTopic, err error) {
	newest, err := n.Metadata()
	if err != nil || newest.Log.Active() == nil {
		return nil, err
	}
	// The replay begins at the oldest snapshot from which the log goes on.
	log, image, from := newest.Log, kraft.NewImage(), record.Offset(0)
	decoder := log.NewDecoder()
	if starts := log.replayStarts(); log.Segments[0].Base > 0 && len(starts) > 0 {
		if err := starts[0].replaySnapshot(decoder, image.Apply); err != nil {
			return nil, err
		}
		from = starts[0].Base
	}
	apply := func(batch *record.Batch, records []record.Record) error {
		// Before the batch, since the configs may be deleted one by one in the same batch.
		removed = append(removed, topicsRemovedBy(image, batch, records)...)
		return image.Apply(batch, records)
	}
	for batch, err := range log.Batches(from, Checked) {
		if err == nil {
			err = batch.Segment.Log.replayBatch(batch.Batch, decoder, apply)
		}
		if err != nil {
			return nil, err
		}
	}
	return removed, nil
}

func topicsRemovedBy(m *kraft.Image, batch *record.Batch, records []record.Record) (removed []RemovedTopic) {
	if batch.Control {
		return nil
	}
	for _, r := range records {
		decoded, _ := kraft.Decode(r.Value) // the replay reports it
		if removal, is := decoded.(*kraft.RemoveTopicRecord); is && m.TopicByID(removal.ID) != nil {
			topic, configs := m.TopicByID(removal.ID), map[string]string{}
			maps.Copy(configs, m.TopicConfigs[topic.Name])
			removed = append(removed, RemovedTopic{topic, configs, batch.MaxTimestamp})
		}
	}
	return removed
}
