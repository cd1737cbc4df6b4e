package live

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/store"
	"kdir/store/record"
)

// ShareProgress is how far a share group has got on a partition. It never overstates the progress.
type ShareProgress struct {
	// Start is an offset below which it has finished with every record, or -1 if it has yet to finish with any.
	Start record.Offset
	// Finished counts the offsets from Start on that it has finished with. Kafka tells that from 4.2 on.
	Finished int64
}

// shareProgress asks for the high watermarks before the lags, so that a record which arrives in between counts as unread.
func (c *Client) shareProgress(ctx context.Context, group string) (map[store.TopicPartition]ShareProgress, error) {
	offsets, err := c.shareOffsets(ctx, group)
	if err != nil || len(offsets) == 0 {
		return nil, err
	}
	var names []string
	for _, tp := range slices.SortedFunc(maps.Keys(offsets), store.TopicPartition.Compare) {
		names = append(names, tp.Topic)
	}
	topics, _ := c.Topics(ctx, slices.Compact(names)) // without a watermark, only the start counts
	watermarks := c.Offsets(ctx, topics, HighWatermark)
	if offsets, err = c.shareOffsets(ctx, group); err != nil {
		return nil, err
	}
	progress := map[store.TopicPartition]ShareProgress{}
	for tp, o := range offsets {
		p := ShareProgress{Start: record.Offset(o.StartOffset)}
		switch end := watermarks[tp]; {
		case p.Start < 0 || o.Lag < 0 || end.Err != nil:
		case o.Lag == 0: // the stored start is from before the last acknowledgement
			p.Start = max(p.Start, end.Offset)
		default:
			p.Finished = max(int64(end.Offset-p.Start)-o.Lag, 0)
		}
		progress[tp] = p
	}
	return progress, nil
}

func (c *Client) shareOffsets(ctx context.Context, group string) (map[store.TopicPartition]kadm.ShareOffset, error) {
	described, err := kadm.NewClient(c.kafka).DescribeShareGroupOffsets(ctx, group)
	if err = cmp.Or(err, described[group].Err); err != nil {
		return nil, err
	}
	offsets := map[store.TopicPartition]kadm.ShareOffset{}
	for topic, partitions := range described[group].Offsets {
		for index, o := range partitions {
			tp := store.TopicPartition{Topic: topic, Partition: index}
			if o.Err != nil {
				return nil, fmt.Errorf("its progress on %s: %w", tp, o.Err)
			}
			offsets[tp] = o
		}
	}
	return offsets, nil
}
