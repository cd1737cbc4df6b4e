package produce

import (
	"errors"
	"fmt"
	"math"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/record"
)

// Rules are a topic's configs, as far as they bear on an append.
type Rules struct {
	Log store.AppendConfig

	compacted      bool
	logAppendTime  bool
	codec          *record.Codec // nil keeps the producer's
	levels         record.Levels
	maxBatchBytes  int64
	maxRecordBytes int64 // once decompressed
	maxAge         int64 // milliseconds, as are the next two
	maxLead        int64
	retention      int64 // negative if age deletes nothing
	// viaProducer is set where a client sends the records, which measures them before compression.
	viaProducer bool
}

// RulesOf reads a topic's configs.
func RulesOf(layers config.Layers) (Rules, error) {
	log, err := policy.AppendConfig(layers)
	errs := []error{err}
	get := func(key string) config.Value {
		value, err := layers.Get(key)
		errs = append(errs, err)
		return value
	}
	policy := get(config.CleanupPolicy)
	r := Rules{
		Log:           log,
		compacted:     policy.Has("compact"),
		logAppendTime: get("message.timestamp.type").Value == "LogAppendTime",
		levels: record.Levels{
			Gzip: int(get("compression.gzip.level").Int()),
			LZ4:  int(get("compression.lz4.level").Int()),
			Zstd: int(get("compression.zstd.level").Int()),
		},
		maxBatchBytes:  get("max.message.bytes").Int(),
		maxRecordBytes: get("max.decompressed.message.bytes").Int(),
		maxAge:         get("message.timestamp.before.max.ms").Int(),
		maxLead:        get("message.timestamp.after.max.ms").Int(),
		retention:      -1,
	}
	if policy.Has("delete") {
		r.retention = get(config.RetentionMs).Int()
	}
	difference := get("message.timestamp.difference.max.ms").Int()
	r.maxAge, r.maxLead = orElse(r.maxAge, difference), orElse(r.maxLead, difference)
	if name := get("compression.type").Value; name != "producer" {
		codec, err := record.ParseCodec(name)
		r.codec, errs = &codec, append(errs, err)
	}
	return r, errors.Join(errs...)
}

// orElse lets the deprecated limit stand in for one that is at its default.
func orElse(limit, deprecated int64) int64 {
	if limit == math.MaxInt64 {
		return deprecated
	}
	return limit
}

// check refuses the records that Kafka's LogValidator does.
func (r *Rules) check(e *entry, now record.Timestamp) error {
	if r.compacted && e.Key == nil {
		return failure.Invalid("the topic is compacted, so every record needs a key; for lines, pass --key-separator")
	}
	if r.logAppendTime || e.Timestamp == record.NoTimestamp {
		return nil
	}
	switch age := int64(now - e.Timestamp); {
	case age > r.maxAge:
		return badTimestamp(e.Timestamp, "in the past", "message.timestamp.before.max.ms", r.maxAge)
	case -age > r.maxLead:
		return badTimestamp(e.Timestamp, "in the future", "message.timestamp.after.max.ms", r.maxLead)
	case r.viaProducer && e.Timestamp > live.MaxSentTimestamp:
		return failure.Invalid(
			"the timestamp %d is past the year 2262, the last that kdir can send to a broker; timestamps are in milliseconds",
			e.Timestamp,
		)
	}
	return nil
}

func badTimestamp(t record.Timestamp, side, key string, limit int64) error {
	return failure.Invalid("the timestamp %d is more than %s %s, the topic's %s; timestamps are in milliseconds", t,
		units.FormatMillis(limit), side, key)
}

// producerSlack is what a client adds to a batch when it measures one.
const producerSlack = 4

// batchRoom is the largest batch that the topic takes.
func (r *Rules) batchRoom() int64 { return min(r.maxBatchBytes, r.Log.SegmentBytes) }

// checkSize refuses a batch that the topic does not take.
func (r *Rules) checkSize(batch *record.Batch, plainBytes int) error {
	tooLarge := func(size, limit int64, key string) error {
		return failure.Invalid("the record takes %s, over the topic's %s of %s; raise that with kdir configs alter",
			byteCount(size), key, byteCount(limit))
	}
	size := batch.Size
	if r.viaProducer {
		size = max(size, int64(plainBytes)+producerSlack)
	}
	switch records := int64(plainBytes - record.HeaderSize); {
	case size > r.maxBatchBytes:
		return tooLarge(size, r.maxBatchBytes, "max.message.bytes")
	case size > r.Log.SegmentBytes:
		return tooLarge(size, r.Log.SegmentBytes, config.SegmentBytes)
	case batch.Codec != record.None && records > r.maxRecordBytes:
		return tooLarge(records, r.maxRecordBytes, "max.decompressed.message.bytes")
	}
	return nil
}

func byteCount(n int64) string { return fmt.Sprintf("%s bytes", units.FormatCount(n)) }

// maxLine allows for a record that is compressed, or that JSON spells with six bytes for one.
func (r *Rules) maxLine() int {
	const least, most = 64_000_000, 1_000_000_000
	return int(min(max(least, 6*r.maxBatchBytes), most))
}
