package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/record"
)

// NoEpoch is the leader epoch of a log that has no records.
const NoEpoch int32 = -1

// Tip is how far one replica's log reaches.
type Tip struct {
	// Epoch is the leader epoch of the last record, or NoEpoch.
	Epoch int32 `json:"leader_epoch"`
	// End is the log end offset, which may be above the high watermark.
	End record.Offset `json:"log_end_offset"`
}

// Compare orders logs as Raft does: by the epoch of the last record, and then by length.
// A longer log of an older epoch ends in records that a later leader has replaced.
func (t Tip) Compare(other Tip) int {
	if t.Epoch == NoEpoch || other.Epoch == NoEpoch {
		return cmp.Or(cmp.Compare(t.End, other.End), cmp.Compare(t.Epoch, other.Epoch))
	}
	return cmp.Or(cmp.Compare(t.Epoch, other.Epoch), cmp.Compare(t.End, other.End))
}

// Tips asks one broker about its own replicas, which need no leader. Each partition is in one of the two results.
//
// No request tells a follower's last epoch, so this searches for the first epoch that
// ends where the log does. Every round of the search is one request for all partitions.
func (c *Client) Tips(ctx context.Context, broker int32, topics []Topic) (map[store.TopicPartition]Tip, Refusals) {
	partitions := PartitionsOf(topics)
	starts, startsErr := c.listOffsets(ctx, c.broker(broker), debuggingID, partitions, LogStart)
	ends, endsErr := c.listOffsets(ctx, c.broker(broker), debuggingID, partitions, HighWatermark)
	type interval struct{ low, high int32 }
	tips, failed, searching := map[store.TopicPartition]Tip{}, Refusals{}, map[store.TopicPartition]interval{}
	for tp, p := range EachPartition(topics) {
		end, answered := ends[tp]
		switch err := cmp.Or(startsErr, endsErr, starts[tp].Err, end.Err); {
		case err != nil || !answered:
			failed[tp] = cmp.Or(err, errNoAnswer)
		case end.Offset <= starts[tp].Offset:
			tips[tp] = Tip{NoEpoch, end.Offset}
		default:
			searching[tp] = interval{0, max(p.LeaderEpoch, 0)}
		}
	}
	for len(searching) > 0 {
		guesses := map[store.TopicPartition]int32{}
		for tp, in := range searching {
			if in.low < in.high {
				guesses[tp] = in.low + (in.high-in.low)/2
			} else {
				tips[tp] = Tip{in.low, ends[tp].Offset}
				delete(searching, tp)
			}
		}
		for tp, end := range c.EpochEnds(ctx, broker, topics, guesses) {
			switch {
			case end.Err != nil:
				failed[tp] = end.Err
				delete(searching, tp)
			case end.Offset >= ends[tp].Offset:
				searching[tp] = interval{searching[tp].low, guesses[tp]}
			default:
				searching[tp] = interval{guesses[tp] + 1, searching[tp].high}
			}
		}
	}
	return tips, failed
}

// EpochEnds asks one broker, leader or not, where some leader epochs end in its own logs.
// An epoch that is newer than any in the log ends at math.MaxInt64.
//
// OffsetForLeaderEpoch is for leaders only. But any replica answers a Fetch from
// beyond the end of the fetcher's last epoch with that end, and with no records.
func (c *Client) EpochEnds(ctx context.Context, broker int32, topics []Topic, epochs map[store.TopicPartition]int32) Offsets {
	if len(epochs) == 0 {
		return nil
	}
	request, names := kmsg.NewPtrFetchRequest(), map[[16]byte]string{}
	request.ReplicaID, request.MaxBytes = consumerID, 1
	numbers := numbersByTopic(slices.Collect(maps.Keys(epochs)))
	for _, t := range topics {
		wanted := kmsg.FetchRequestTopic{Topic: t.Name, TopicID: t.ID}
		for _, n := range numbers[t.Name] {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.PartitionMaxBytes = n, math.MaxInt64, 1
			p.LastFetchedEpoch = epochs[store.TopicPartition{Topic: t.Name, Partition: n}]
			wanted.Partitions = append(wanted.Partitions, p)
		}
		if len(wanted.Partitions) > 0 {
			request.Topics, names[t.ID] = append(request.Topics, wanted), t.Name
		}
	}
	response, err := askWithinQuota(ctx, c, c.broker(broker), request, func(r *kmsg.FetchResponse) bool {
		return r.ThrottleMillis > 0 && r.ErrorCode == 0 && len(r.Topics) == 0
	})
	const firstWithEpochs = 12
	switch {
	case err != nil:
	case response.Version < firstWithEpochs:
		err = fmt.Errorf("a broker before Kafka 2.7 does not tell its leader epochs: %w", errors.ErrUnsupported)
	default:
		err = refusal(response.ErrorCode, nil)
	}
	ends := Offsets{}
	for tp := range epochs {
		ends[tp] = Listed{Err: cmp.Or(err, errNoAnswer)}
	}
	if err != nil {
		return ends
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			end := Listed{Offset: record.Offset(p.DivergingEpoch.EndOffset), Err: refusal(p.ErrorCode, nil)}
			if errors.Is(end.Err, kerr.OffsetOutOfRange) {
				end = Listed{Offset: math.MaxInt64}
			}
			tp := store.TopicPartition{Topic: cmp.Or(t.Topic, names[t.TopicID]), Partition: p.Partition}
			if _, asked := epochs[tp]; asked {
				ends[tp] = end
			}
		}
	}
	return ends
}
