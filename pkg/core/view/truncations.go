package view

import (
	"context"
	"maps"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// UncleanElection is the election of a leader that was not in sync.
type UncleanElection struct {
	store.TopicPartition
	Leader int32
	Time   record.Timestamp
}

// UncleanElections returns those in the node's metadata log since a time, oldest first.
// No request to a running cluster tells of them.
func (v *View) UncleanElections(ctx context.Context, since time.Time) (elections []UncleanElection, _ error) {
	metadata, err := v.node.Metadata()
	if err != nil || metadata.Log == nil {
		return nil, err
	}
	from, err := metadata.Log.OffsetAt(record.TimestampOf(since))
	if err != nil {
		return nil, err
	}
	decoder := metadata.Log.NewDecoder()
	for batch, err := range metadata.Log.Batches(from, store.Checked) {
		if err != nil || ctx.Err() != nil {
			return elections, err
		}
		if batch.Control {
			continue
		}
		records, err := batch.Records(decoder)
		if err != nil {
			return elections, err
		}
		for _, r := range records {
			decoded, _ := kraft.Decode(r.Value) // the replay reports a record that matters
			// The controller marks a leader as recovering only when it elects it uncleanly.
			change, isChange := decoded.(*kraft.PartitionChangeRecord)
			if !isChange || change.Leader == nil || change.RecoveryState == nil || *change.RecoveryState == 0 {
				continue
			}
			// A sole replica is elected that way after every crash, and has nobody to truncate.
			if t := metadata.TopicByID(change.TopicID); t != nil && t.Partitions[change.Index] != nil &&
				len(t.Partitions[change.Index].Replicas) > 1 {
				elections = append(
					elections,
					UncleanElection{
						store.TopicPartition{Topic: t.Name, Partition: change.Index},
						*change.Leader,
						batch.MaxTimestamp,
					},
				)
			}
		}
	}
	return elections, nil
}

// EpochOf is one leader epoch of a partition.
type EpochOf struct {
	store.TopicPartition
	Epoch int32
}

// EpochEnds asks the leaders where past epochs end. A commit beyond the end of its epoch is
// of records that the log has since lost. An epoch that has not ended is left out.
func (v *View) EpochEnds(ctx context.Context, epochs []EpochOf) (map[EpochOf]record.Offset, error) {
	topics, err := v.liveTopics(ctx)
	if err != nil || len(epochs) == 0 {
		return nil, err
	}
	states := maps.Collect(live.EachPartition(topics))
	// A request has room for one epoch of each partition.
	type request struct {
		leader int32
		round  int
	}
	requests, rounds, asked := map[request]map[store.TopicPartition]int32{}, map[store.TopicPartition]int{}, map[EpochOf]bool{}
	for _, e := range epochs {
		p := states[e.TopicPartition]
		if asked[e] || e.Epoch < 0 || e.Epoch >= p.LeaderEpoch || p.Leader == kraft.NoLeader {
			continue
		}
		key := request{p.Leader, rounds[e.TopicPartition]}
		if requests[key] == nil {
			requests[key] = map[store.TopicPartition]int32{}
		}
		requests[key][e.TopicPartition], asked[e] = e.Epoch, true
		rounds[e.TopicPartition]++
	}
	ends := map[EpochOf]record.Offset{}
	var problems failure.List
	for key, wanted := range requests {
		answers := v.Client.EpochEnds(ctx, key.leader, topics, wanted)
		problems.Add(answers.Err())
		for tp, end := range answers {
			if end.Err == nil && end.Offset >= 0 {
				ends[EpochOf{tp, wanted[tp]}] = end.Offset
			}
		}
	}
	return ends, problems.Err()
}
