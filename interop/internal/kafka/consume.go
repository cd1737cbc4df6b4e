package kafka

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/storetest"
)

// Record compares directly with a fixture's expected records, and with
// storetest.JSONLines of `records read -o json --encoding base64`.
type Record = storetest.ExpectedRecord

// Isolation is a consumer's isolation level.
type Isolation int8

// The isolation levels, by their numbers in the protocol.
const (
	Uncommitted Isolation = iota
	Committed
)

// Consume returns all that a consumer can read from the topics, by topic,
// partition and offset. No topics means all but the internal ones.
func (c *Clients) Consume(isolation Isolation, topics ...string) []Record {
	c.t.Helper()
	if len(topics) == 0 {
		topics = c.Topics()
	}
	var records []Record
	for _, topic := range topics {
		for p, offsets := range c.Offsets(topic) {
			records = append(records, c.fetch(topic, int32(p), offsets.Start, isolation)...)
		}
	}
	return records
}

// fetch reads from offset to the end. It makes its own requests, as a polling
// consumer cannot tell when a log ends in aborted or compacted-away records.
func (c *Clients) fetch(topic string, partition int32, offset int64, isolation Isolation) []Record {
	c.t.Helper()
	opts := kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition, Offset: offset}
	if isolation == Committed {
		opts.IsolationLevel = kgo.ReadCommitted()
	}
	var records []Record
	for {
		var response *kmsg.FetchResponseTopicPartition
		Eventually(c.t, "a fetch from "+topic, func() (err error) {
			response, err = c.fetchOnce(topic, partition, opts.Offset, isolation)
			if err == nil && len(response.RecordBatches) == 0 && c.isRemote(topic, partition, opts.Offset) {
				return errors.New("the read from remote storage has timed out")
			}
			return err
		})
		fetched, next := kgo.ProcessFetchPartition(opts, response, kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil {
			c.t.Fatalf("%s-%d: consume from offset %d: %v", topic, partition, next, fetched.Err)
		}
		for _, r := range fetched.Records {
			records = append(records, toRecord(r))
		}
		if next == opts.Offset || next >= fetched.HighWatermark {
			return records
		}
		opts.Offset = next
	}
}

func (c *Clients) isRemote(topic string, partition int32, offset int64) bool {
	listed, err := c.Admin().ListLocalLogStartOffsets(c.Context(), topic)
	local, known := listed.Lookup(topic, partition)
	return err == nil && known && local.Err == nil && offset < local.Offset
}

// fetchOnce returns an error only where trying again may help.
func (c *Clients) fetchOnce(
	topic string,
	partition int32,
	offset int64,
	isolation Isolation,
) (*kmsg.FetchResponseTopicPartition, error) {
	metadata, err := c.Admin().Metadata(c.Context(), topic)
	if err != nil {
		return nil, err
	}
	detail, known := metadata.Topics[topic].Partitions[partition]
	if !known || detail.Leader < 0 {
		return nil, fmt.Errorf("partition %d has no leader", partition)
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, offset, 8<<20
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = int8(isolation)
	request.Topics = []kmsg.FetchRequestTopic{{
		Topic: topic, TopicID: metadata.Topics[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted},
	}}
	response, err := request.RequestWith(c.Context(), c.shared().Broker(int(detail.Leader)))
	if err != nil {
		return nil, err
	}
	if len(response.Topics) == 0 {
		return nil, errors.Join(errors.New("the response is empty"), kerr.ErrorForCode(response.ErrorCode))
	}
	answer := &response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage) {
		return nil, err
	}
	return answer, nil
}

func toRecord(r *kgo.Record) Record {
	headers := []storetest.ExpectedHeader{}
	for _, h := range r.Headers {
		headers = append(headers, storetest.ExpectedHeader(h))
	}
	return Record{
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: unixMillis(r.Timestamp),
		Key: r.Key, Value: r.Value, Headers: headers,
	}
}

// unixMillis undoes the client's conversion to nanoseconds, which wraps when a
// producer has stamped microseconds. A million is 2^6 × 15625, and the odd
// factor has an inverse modulo 2^64, so all but the top six bits come back.
func unixMillis(t time.Time) int64 {
	const inverseOf15625 = 0x790fb65668c26139
	return int64(uint64(t.UnixNano())*inverseOf15625) >> 6
}

// Diff describes where two lists of records first differ, or returns "". It is
// far quicker and shorter than cmp.Diff on thousands of records.
func Diff(want, got []Record) string {
	describe := func(records []Record, i int) string {
		if i >= len(records) {
			return "nothing"
		}
		r := records[i]
		return fmt.Sprintf("%s-%d offset %d at %d, key %.60q, value %.60q, headers %q",
			r.Topic, r.Partition, r.Offset, r.Timestamp, r.Key, r.Value, r.Headers)
	}
	for i := range max(len(want), len(got)) {
		if i >= len(want) || i >= len(got) || !reflect.DeepEqual(want[i], got[i]) {
			return fmt.Sprintf("want %d records, got %d; at index %d\nwant %s\n got %s",
				len(want), len(got), i, describe(want, i), describe(got, i))
		}
	}
	return ""
}
