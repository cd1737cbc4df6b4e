package trim

import (
	"context"
	"math"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Hidden is the deleted records that stay on a replica's disk, in the segment that the new log start cuts in two.
type Hidden struct {
	// Bytes are whole batches. AtMost is set in a running cluster, which does not tell where its segments begin.
	Bytes  int64 `json:"size_bytes"`
	AtMost bool  `json:"at_most"`
	// Until is the latest time at which retention.ms takes that segment. It is null if that is never, or unknown.
	Until *record.Timestamp `json:"until"`
}

// expiry adds limits to a time. A limit that is negative, which means none, gives nil.
func expiry(from record.Timestamp, limits ...int64) *record.Timestamp {
	for _, limit := range limits {
		if limit < 0 || limit > math.MaxInt64/4 || from > math.MaxInt64/2 {
			return nil
		}
		from += record.Timestamp(limit)
	}
	return &from
}

// millisOf returns -1 for a setting that is not known.
func millisOf(value config.Value, err error) int64 {
	if err != nil || value.Null {
		return -1
	}
	return value.Int()
}

// hiddenOnDisk returns nil if no deleted record stays.
func hiddenOnDisk(v *view.View, log *store.Log, newStart record.Offset) (*Hidden, error) {
	segment, bytes, err := log.CutAt(newStart)
	if err != nil || bytes == 0 {
		return nil, err
	}
	setting := func(key string) int64 {
		setting, err := v.Policy.Get(log.Topic, key)
		return millisOf(setting.Value, err)
	}
	newest, _, err := policy.NewestIn(segment)
	if err != nil {
		return &Hidden{Bytes: bytes}, nil // only the time is unknown
	}
	limits := []int64{setting(config.RetentionMs)}
	if segment.Next() == nil {
		limits = append(limits, setting("segment.ms")) // it takes newer records until it rolls
	}
	return &Hidden{Bytes: bytes, Until: expiry(newest, limits...)}, nil
}

// boundHidden gives each cut in a running cluster the most that can stay of it: one segment, or all of a smaller log.
func (p *Plan) boundHidden(ctx context.Context, v *view.View, layers map[string]config.Layers) {
	if len(p.Partitions) == 0 {
		return
	}
	largest := map[store.TopicPartition]int64{}
	isCut := func(topic string) bool { _, cut := layers[topic]; return cut }
	// Without the sizes, segment.bytes is the bound.
	if sizes, err := v.DirSizes(ctx, func(int32) bool { return true }, isCut); err == nil {
		for _, replica := range sizes.Partitions {
			largest[replica.TopicPartition] = max(largest[replica.TopicPartition], replica.SizeBytes.Value)
		}
	}
	topics, _ := v.LiveTopics(ctx) // without them the time is unknown
	topics = live.Keep(topics, func(tp store.TopicPartition) bool { return isCut(tp.Topic) })
	newest := v.Client.Offsets(ctx, topics, live.NewestRecord)
	for i := range p.Partitions {
		cut := &p.Partitions[i]
		setting := func(key string) int64 { return millisOf(layers[cut.Topic].Get(key)) }
		bytes, segmentBytes := largest[cut.TopicPartition], setting(config.SegmentBytes)
		if bytes == 0 || segmentBytes > 0 && segmentBytes < bytes {
			bytes = max(segmentBytes, 0)
		}
		cut.Hidden = &Hidden{Bytes: bytes, AtMost: true}
		// A segment is as young as its newest timestamp, even one that is in the future and has been deleted.
		if listed, asked := newest[cut.TopicPartition]; asked && listed.Err == nil {
			from := max(record.TimestampOf(v.Now), listed.Timestamp)
			cut.Hidden.Until = expiry(from, setting(config.RetentionMs), setting("segment.ms"))
		}
	}
}

func (p *Plan) printHidden(page *ui.Page) {
	cuts := slices.DeleteFunc(slices.Clone(p.Partitions), func(cut Cut) bool { return cut.Hidden == nil })
	if len(cuts) == 0 {
		return
	}
	var bytes int64
	var latest record.Timestamp
	for _, cut := range cuts {
		if bytes += cut.Hidden.Bytes; cut.Hidden.Until == nil {
			latest = math.MaxInt64
		} else {
			latest = max(latest, *cut.Hidden.Until)
		}
	}
	size, disk := units.FormatSize(bytes), "on disk"
	if cuts[0].Hidden.AtMost {
		size, disk = "Up to "+size, "on the disk of each replica"
	}
	until := "No retention.ms is known to delete that segment, so they stay until its other records go."
	if latest < math.MaxInt64 {
		until = "They go with that segment, at the latest in the first retention check after " + units.FormatTimestamp(
			int64(latest),
		) + "."
	}
	page.Styled(ui.Caution, "%s of them %s %s, hidden, in the segment with the new log start. %s",
		size, page.Tense("stay", "would stay"), disk, until)
	page.Line("To remove a secret or a person's data from the files now, use kdir records erase.")
}
