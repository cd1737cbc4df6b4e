package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/partitioner"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/remotelog"
)

// Tier is how a tiered partition is split between a broker's disk and remote storage.
type Tier struct {
	LocalStart Fact[int64] `json:"local_start_offset"`
	// RemoteBytes is the one copy that all replicas share.
	RemoteBytes Fact[int64] `json:"remote_bytes"`
	// UploadedEnd is the first offset that is not in remote storage.
	UploadedEnd Fact[int64] `json:"uploaded_end_offset"`
	// LagBytes are only local, the active segment among them.
	LagBytes Fact[int64] `json:"upload_lag_bytes"`
	// LastUpload is in Unix milliseconds, or -1 for never.
	LastUpload Fact[int64] `json:"last_upload_timestamp"`
}

// ledger returns the upload state that bears on a partition, from the running cluster if there is one.
func (v *View) ledger(p remotelog.Partition) (remotelog.Ledger, error) {
	feeds, err := v.ledgerFeeds()
	if err != nil {
		return nil, err
	}
	home, _ := partitioner.Java.For(int32(len(feeds)))(p.Key())
	return feeds[home]()
}

const ledgerElsewhere = "pass --bootstrap-server, to read which segments are uploaded from the running cluster"

// openLedgers returns a reader for each partition of the topic. A plan has no context, so the client's timeouts bound them.
func (v *View) openLedgers() (ledgers []func() (remotelog.Ledger, error), _ error) {
	ctx := context.Background()
	var feeds []Fact[Feed]
	if v.Mode.HasCluster() {
		all, err := cluster{v}.feeds(ctx, filter.Filter{Topics: []string{store.RemoteLogMetadataTopic}}, false)
		if err != nil {
			return nil, fmt.Errorf(
				"%w: the cluster shows no %s, as its user may not read that, or a plugin keeps the upload state",
				store.ErrTiered,
				store.RemoteLogMetadataTopic,
			)
		}
		for _, feed := range all {
			feeds = append(feeds, Known(feed))
		}
	} else if count, exact := v.Nodes.CoordinatorPartitions(store.RemoteLogMetadataTopic); exact {
		for i := range count {
			feeds = append(feeds, FactOf(v.ledgerOnDisk(i)))
		}
	}
	if len(feeds) == 0 {
		return nil, fmt.Errorf("%w; %s", store.ErrTiered, ledgerElsewhere)
	}
	var reading sync.Mutex // the feeds of a cluster share their offsets
	for _, feed := range feeds {
		ledgers = append(ledgers, sync.OnceValues(func() (remotelog.Ledger, error) {
			reading.Lock()
			defer reading.Unlock()
			return readLedger(ctx, feed)
		}))
	}
	return ledgers, nil
}

func (v *View) ledgerOnDisk(partition int32) (Feed, error) {
	tp := store.TopicPartition{Topic: store.RemoteLogMetadataTopic, Partition: partition}
	log, err := v.Nodes.RequireLog(tp)
	if store.IsNotLocal(err) {
		err = fmt.Errorf("the topic uses tiered storage, and its upload state is in %s, which is not on this node; %s", tp,
			ledgerElsewhere)
	}
	if err != nil {
		return nil, err
	}
	return FeedOf(log), policy.CheckTopicID(v.node, log)
}

func readLedger(ctx context.Context, feed Fact[Feed]) (remotelog.Ledger, error) {
	if !feed.Known {
		return nil, feed.Reason
	}
	ledger := remotelog.Ledger{}
	err := EachRecord(ctx, feed.Value, Replicated, func(r *record.Record) error {
		if err := ledger.Apply(r.Value); err != nil && r.Value != nil {
			return fmt.Errorf("offset %d: %w", r.Offset, err)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("the upload state in %s: %w", feed.Value.Identify(), err)
	}
	return ledger, nil
}

// uploads returns the whole copies in remote storage that are of this same log.
func (v *View) uploads(log *store.Log) ([]*remotelog.Segment, error) {
	id, idErr := log.TopicID()
	listed, epochsErr := log.LeaderEpochs()
	end, err := log.EndOffset()
	if err = cmp.Or(idErr, epochsErr, err); err != nil {
		return nil, err
	}
	epochs := make([]remotelog.Epoch, len(listed))
	for i, e := range listed {
		epochs[i] = remotelog.Epoch{Epoch: e.Epoch, Start: e.Start}
	}
	p := remotelog.Partition{TopicID: id, Index: log.TopicPartition.Partition}
	ledger, err := v.ledger(p)
	return slices.DeleteFunc(ledger.Finished(p), func(s *remotelog.Segment) bool { return !s.Within(epochs, end) }), err
}

// uploadedEnd returns the offset below which each record of a log that can still be read is in remote storage too.
func (v *View) uploadedEnd(log *store.Log) (record.Offset, error) {
	local, err := log.LocalStartOffset()
	if err != nil {
		return 0, err
	}
	uploads, err := v.uploads(log)
	return coveredFrom(local, uploads), err
}

func coveredFrom(offset record.Offset, uploads []*remotelog.Segment) record.Offset {
	for _, s := range uploads {
		if s.Start <= offset {
			offset = max(offset, s.End)
		}
	}
	return offset
}

func newTier(localStart Fact[int64], uploads []*remotelog.Segment, unknown error) *Tier {
	t := &Tier{LocalStart: localStart, RemoteBytes: FactOf[int64](0, unknown), LastUpload: FactOf[int64](-1, unknown)}
	for _, s := range uploads {
		t.RemoteBytes.Value, t.LastUpload.Value = t.RemoteBytes.Value+s.SizeBytes, max(t.LastUpload.Value, int64(s.Changed))
	}
	t.UploadedEnd = Fact[int64]{
		int64(coveredFrom(record.Offset(localStart.Value), uploads)),
		unknown == nil && localStart.Known,
		unknown,
	}
	t.LagBytes = Fact[int64]{Known: t.UploadedEnd.Known, Reason: unknown}
	return t
}

// TierOf returns nil for a log that is not tiered.
func (v *View) TierOf(log *store.Log) *Tier {
	if !log.Tiered() {
		return nil
	}
	local, localErr := log.LocalStartOffset()
	uploads, err := v.uploads(log)
	t := newTier(FactOf(int64(local), localErr), uploads, err)
	for _, s := range log.Segments {
		if s.Next() == nil || int64(s.Next().Base) > t.UploadedEnd.Value {
			t.LagBytes.Value += s.Size
		}
	}
	return t
}

// mayBeTiered is false only if no broker has tiered storage. Its upload state may be hidden, or kept by a plugin.
func (c cluster) mayBeTiered(ctx context.Context) bool {
	if all, _ := c.listedTopics(ctx); len(live.Unmatched([]string{store.RemoteLogMetadataTopic}, all)) == 0 {
		return true
	}
	enabled, err := c.Client.BrokerValues(ctx, "remote.log.storage.system.enable")
	return err != nil || slices.Contains(enabled, "true")
}

// tiers returns each tiered partition as its leader has it, given the leader's size.
// With orUnknown, a topic whose configs are hidden counts as tiered, and nothing is known of it.
func (c cluster) tiers(
	ctx context.Context,
	topics []live.Topic,
	size func(store.TopicPartition, int32) Fact[int64],
	orUnknown bool,
) map[store.TopicPartition]*Tier {
	if !c.mayBeTiered(ctx) {
		return nil
	}
	tiers := map[store.TopicPartition]*Tier{}
	settings, err := c.Client.TopicSettings(ctx, live.NamesOf(topics), []string{config.RemoteStorageEnable})
	for _, tp := range live.PartitionsOf(topics) {
		if _, seen := settings[tp.Topic]; !seen && orUnknown {
			hidden := cmp.Or(err, errors.New("the topic's configs are unknown"))
			tiers[tp] = newTier(Unknown[int64](hidden), nil, hidden)
		}
	}
	topics = live.Keep(topics, func(tp store.TopicPartition) bool {
		return settings[tp.Topic].Topic[config.RemoteStorageEnable] == "true"
	})
	starts := c.Client.Offsets(ctx, topics, live.LocalStart)
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			tp := store.TopicPartition{Topic: topic.Name, Partition: p.Index}
			key := remotelog.Partition{TopicID: topic.ID, Index: p.Index}
			ledger, err := c.ledger(key)
			uploads := ledger.Finished(key)
			t := newTier(FactOf(int64(starts[tp].Offset), starts[tp].Err), uploads, err)
			t.LagBytes = Add(t.LagBytes, size(tp, p.Leader))
			for _, s := range uploads {
				if s.Start >= starts[tp].Offset {
					t.LagBytes.Value = max(t.LagBytes.Value-s.SizeBytes, 0)
				}
			}
			tiers[tp] = t
		}
	}
	return tiers
}

// PartitionTier is a Tier with its partition's name.
type PartitionTier struct {
	store.TopicPartition
	*Tier
}

// TiersOf lists each tiered partition among replicas once.
func TiersOf(replicas []Replica) (tiers []PartitionTier) {
	for _, r := range replicas {
		if r.Tier != nil && (len(tiers) == 0 || tiers[len(tiers)-1].TopicPartition != r.TopicPartition) {
			tiers = append(tiers, PartitionTier{r.TopicPartition, r.Tier})
		}
	}
	return tiers
}
