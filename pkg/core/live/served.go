package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/core/config"
	"kdir/store/kraft"
	"kdir/store/record"
)

// SomeTopicLayers is TopicLayers for a few keys. Topics with equal configs share one value, which nobody may change.
func (c *Client) SomeTopicLayers(ctx context.Context, broker int32, names, keys []string) (map[string]config.Layers, error) {
	const perRequest = 500 // with its synonyms, an answer takes far more memory than what is kept of it
	if err := c.checkUp(broker); err != nil {
		return nil, err
	}
	keys = append(slices.Clip(keys), "message.format.version", config.InternalSegmentBytes)
	layers, distinct := make(map[string]config.Layers, len(names)), map[string]config.Layers{}
	var failure error
	for part := range slices.Chunk(names, perRequest) {
		described, err := c.describeConfigs(ctx, c.broker(broker), kmsg.ConfigResourceTypeTopic, part, keys, true)
		for name, values := range described {
			key := fingerprint(values)
			if _, seen := distinct[key]; !seen {
				distinct[key] = layersOf(values)
				addUnlisted(distinct[key], values)
			}
			layers[name] = distinct[key]
		}
		if refused, isRefusal := errors.AsType[*Refusal](err); isRefusal {
			failure = refused // one stands for all: a list of every topic that was refused would not fit a message
		} else if err != nil {
			return layers, err
		}
	}
	return layers, failure
}

func fingerprint(values []config.Value) string {
	var text strings.Builder
	for _, v := range values {
		text.WriteString(v.Name + "\x00" + v.Value + "\x00" + string(v.Source) + "\x00")
		for _, s := range v.Synonyms {
			text.WriteString(s.Key + "\x00" + s.Value + "\x00" + string(s.Source) + "\x00")
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// BatchAt fetches only the batch that holds an offset or, in a gap, the next one. It returns nil if there is none.
func (c *Client) BatchAt(ctx context.Context, topic Topic, p kraft.Partition, offset record.Offset) (*record.Batch, error) {
	answer, err := c.fetch(ctx, p.Leader, topic, p.Index, offset, 1, readUncommitted)
	if err != nil {
		return nil, fmt.Errorf("the records of %s-%d: %w", topic.Name, p.Index, err)
	}
	for batch, err := range batchesIn(answer.RecordBatches, offset) {
		if err == nil {
			err = batch.CheckCRC()
		}
		if err != nil {
			return nil, fmt.Errorf("the batch at offset %d of %s-%d: %w", offset, topic.Name, p.Index, err)
		}
		return batch, nil
	}
	return nil, nil
}
