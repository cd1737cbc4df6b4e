package view

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// ServedLog is a partition as a running cluster tells of it. No request tells its segments.
type ServedLog struct {
	store.TopicPartition
	State kraft.Partition

	// AskOffsets fills these. End is the high watermark, and Err says why the range is unknown.
	Range
	Err error
	// Oldest is the first record that has a timestamp, and Newest the one with the largest.
	// A leader cannot always find them, and Newest may lie below the log start.
	Oldest, Newest *Stamped

	// AskSizes fills these.
	Replicas []ReplicaSize
	Tier     *Tier

	topic  *live.Topic
	client *live.Client
}

// Stamped is a record's offset and timestamp.
type Stamped struct {
	Offset    record.Offset    `json:"offset"`
	Timestamp record.Timestamp `json:"timestamp"`
}

// ReplicaSize is the bytes of one replica's segments.
type ReplicaSize struct {
	Broker    int32       `json:"broker"`
	SizeBytes Fact[int64] `json:"size_bytes"`
	InSync    bool        `json:"in_sync"`
	// Oversized is set by MarkOversized.
	Oversized bool `json:"oversized"`
}

// ServedLogs are in the order of their partitions. Each question about them takes one request for each broker.
type ServedLogs []*ServedLog

// policyKeys are the configs that bear on retention and compaction.
var policyKeys = []string{
	config.CleanupPolicy, config.RetentionMs, config.RetentionBytes, config.SegmentBytes, "segment.ms",
	config.RemoteStorageEnable, "remote.log.copy.disable", "local." + config.RetentionMs, "local." + config.RetentionBytes,
	"min.cleanable.dirty.ratio", "min.compaction.lag.ms", "max.compaction.lag.ms", "delete.retention.ms",
}

// ServedLogs returns the selected partitions of the running cluster, and the policy of each broker that has a replica of one.
func (v *View) ServedLogs(ctx context.Context) (ServedLogs, *policy.Brokers, error) {
	topics, err := cluster{v}.selected(ctx)
	if err != nil {
		return nil, nil, err
	}
	hosted := map[int32][]string{}
	for tp, p := range live.EachPartition(topics) {
		for _, id := range p.Replicas {
			if names := hosted[id]; len(names) == 0 || names[len(names)-1] != tp.Topic {
				hosted[id] = append(names, tp.Topic)
			}
		}
	}
	ids := slices.Collect(maps.Keys(hosted))
	answers, errs := store.TryEach(ids, func(id int32) (map[string]config.Layers, error) {
		return v.Client.SomeTopicLayers(ctx, id, hosted[id], policyKeys)
	})
	told, failures := map[int32]map[string]config.Layers{}, map[int32]error{}
	for i, id := range ids {
		told[id], failures[id] = answers[i], errs[i]
	}
	return v.servedLogsOf(topics), v.Policy.OnBrokers(topics, told, failures), ctx.Err()
}

func (v *View) servedLogsOf(topics []live.Topic) (logs ServedLogs) {
	for i, topic := range topics {
		for _, p := range topic.Partitions {
			tp := store.TopicPartition{Topic: topic.Name, Partition: p.Index}
			logs = append(logs, &ServedLog{TopicPartition: tp, State: p, topic: &topics[i], client: v.Client})
		}
	}
	return logs
}

// Where returns the logs that are wanted.
func (logs ServedLogs) Where(wanted func(*ServedLog) bool) (kept ServedLogs) {
	for _, l := range logs {
		if wanted(l) {
			kept = append(kept, l)
		}
	}
	return kept
}

func (logs ServedLogs) topics() (topics []live.Topic) {
	states := make([]kraft.Partition, len(logs))
	for i, l := range logs {
		states[i] = l.State
		if len(topics) == 0 || topics[len(topics)-1].Name != l.Topic {
			topics = append(topics, live.Topic{Name: l.Topic, ID: l.topic.ID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = states[i-len(last.Partitions) : i+1 : i+1]
	}
	return topics
}

// Brokers returns the ids of those that have a replica of any of the logs, in order.
func (logs ServedLogs) Brokers() []int32 {
	ids := map[int32]bool{}
	for _, l := range logs {
		for _, id := range l.State.Replicas {
			ids[id] = true
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

// Offsets asks the leaders for the offset at a time, or at one of package live's special ones.
func (logs ServedLogs) Offsets(ctx context.Context, at record.Timestamp) live.Offsets {
	if len(logs) == 0 {
		return nil
	}
	return logs[0].client.Offsets(ctx, logs.topics(), at)
}

// LogEnds asks the leaders where their logs end, which may be above the high watermark.
func (logs ServedLogs) LogEnds(ctx context.Context) live.Offsets {
	if len(logs) == 0 {
		return nil
	}
	return logs[0].client.LogEnds(ctx, logs.topics())
}

// Producers asks the leaders what the partitions remember of their producers.
func (logs ServedLogs) Producers(ctx context.Context) map[store.TopicPartition]live.Producers {
	if len(logs) == 0 {
		return nil
	}
	return logs[0].client.Producers(ctx, logs.topics())
}

// AskOffsets fills each log's range and then its timestamps, which therefore cover the whole range.
func (logs ServedLogs) AskOffsets(ctx context.Context) {
	if len(logs) == 0 {
		return
	}
	starts, ends := logs[0].client.Range(ctx, logs.topics())
	for _, l := range logs {
		l.Range = Range{starts[l.TopicPartition].Offset, ends[l.TopicPartition].Offset}
		if err := ends[l.TopicPartition].Err; err != nil {
			l.Err = fmt.Errorf("its offsets are unknown: %w", err)
		}
	}
	filled := logs.Where((*ServedLog).HasRecords)
	var newest live.Offsets
	var asking sync.WaitGroup
	asking.Go(func() { newest = filled.Offsets(ctx, live.NewestRecord) })
	oldest := filled.Offsets(ctx, 0)
	asking.Wait()
	for _, l := range filled {
		l.Oldest, l.Newest = StampedOf(oldest[l.TopicPartition]), StampedOf(newest[l.TopicPartition])
	}
}

// StampedOf returns the record that a leader found, or nil.
func StampedOf(found live.Listed) *Stamped {
	if found.Err != nil || found.Offset < 0 || found.Timestamp < 0 {
		return nil
	}
	return &Stamped{found.Offset, found.Timestamp}
}

// AskSizes fills the sizes of each log's replicas, and the tiers of the logs that are tiered.
func (v *View) AskSizes(ctx context.Context, logs, tiered ServedLogs) Gaps {
	var dirs Snapshot
	sizeOf := sizesOf(dirs.askDirs(ctx, v.Client, logs.Brokers(), logs.topics()))
	for _, l := range logs {
		for _, id := range l.State.Replicas {
			size := ReplicaSize{Broker: id, SizeBytes: sizeOf(l.TopicPartition, id), InSync: slices.Contains(l.State.ISR, id)}
			l.Replicas = append(l.Replicas, size)
		}
	}
	if len(tiered) > 0 {
		tiers := cluster{v}.tiers(ctx, tiered.topics(), sizeOf, false)
		for _, l := range tiered {
			l.Tier = tiers[l.TopicPartition]
		}
	}
	return dirs.Gaps
}

// HasRecords reports whether the range is known, and not empty.
func (l *ServedLog) HasRecords() bool { return l.Err == nil && l.End > l.Start }

// Brokers returns those of the replicas, the leader first.
func (l *ServedLog) Brokers() []int32 {
	ids := slices.Clone(l.State.Replicas)
	if at := slices.Index(ids, l.State.Leader); at > 0 {
		ids[0], ids[at] = ids[at], ids[0]
	}
	return ids
}

// Size returns the bytes of the leader's segments, those below the log start included.
func (l *ServedLog) Size() Fact[int64] {
	if at := slices.IndexFunc(l.Replicas, func(r ReplicaSize) bool { return r.Broker == l.State.Leader }); at >= 0 {
		return l.Replicas[at].SizeBytes
	}
	return Fact[int64]{}
}

// FitsOneSegment reports whether neither limit of a segment would have made the log roll since its oldest record.
// All of it is then probably in the active segment.
func (l *ServedLog) FitsOneSegment(segmentBytes, segmentMillis int64) bool {
	return l.Size().Known && l.Size().Value <= segmentBytes && l.Oldest != nil && l.Newest != nil &&
		int64(l.Newest.Timestamp-l.Oldest.Timestamp) <= segmentMillis
}

// BatchAt fetches only the batch that holds an offset or, in a gap, the next one. It returns nil if there is none.
func (l *ServedLog) BatchAt(ctx context.Context, offset record.Offset) (*record.Batch, error) {
	return l.client.BatchAt(ctx, *l.topic, l.State, offset)
}

// Batches yields the batches from the log start up to an offset, with their CRCs checked.
// Only below stable does the leader say which were aborted.
func (l *ServedLog) Batches(ctx context.Context, to, stable record.Offset) iter.Seq2[live.Consumed, error] {
	return func(yield func(live.Consumed, error) bool) {
		for batch, err := range l.client.Consume(ctx, *l.topic, l.State, l.Start, to, stable) {
			if err == nil {
				if err = batch.CheckCRC(); err != nil {
					err = fmt.Errorf("the batch at offset %d on broker %d: %w", batch.BaseOffset, l.State.Leader, err)
				}
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

// MarkOversized marks the replicas that are larger than the smallest one in sync by more than their brokers' timing
// explains, and reports whether there are any. Each broker rolls, deletes and compacts by itself, so a replica may
// be a segment behind, and its cleaner waits for minDirtyRatio. That is 0 for a topic that is not compacted.
func MarkOversized(replicas []ReplicaSize, segmentBytes int64, minDirtyRatio float64) (found bool) {
	inSync := slices.DeleteFunc(slices.Clone(replicas), func(r ReplicaSize) bool { return !r.InSync || !r.SizeBytes.Known })
	if len(inSync) == 0 || minDirtyRatio >= 1 {
		return false
	}
	smallest := slices.MinFunc(inSync, func(a, b ReplicaSize) int { return cmp.Compare(a.SizeBytes.Value, b.SizeBytes.Value) })
	usual := float64(smallest.SizeBytes.Value)*max(2, 1/(1-minDirtyRatio)) + 2*float64(segmentBytes)
	for i, r := range replicas {
		replicas[i].Oversized = float64(r.SizeBytes.Value) > usual
		found = found || replicas[i].Oversized
	}
	return found
}
