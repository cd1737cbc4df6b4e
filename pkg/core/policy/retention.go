package policy

import (
	"errors"
	"fmt"
	"sort"
	"sync"
	"time"

	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/store"
	"kdir/store/record"
)

// Reason is the rule by which a segment is deleted.
type Reason string

// The reasons, in the order of the passes.
const (
	BelowLogStart Reason = "log_start"
	OverSize      Reason = "size"
	Expired       Reason = "time"
	// PastPolicy is not one of the broker's: it is for --until-free.
	PastPolicy Reason = "until_free"
	// Uploaded is for --until-free too, and loses nothing.
	Uploaded Reason = "uploaded"
)

// Rules are a topic's settings that decide retention.
type Rules struct {
	Cleanup Setting
	// A limit is nil if it is unknown, or if Cleanup lacks delete.
	Millis, Bytes *Setting
	// Unknown is the limit that could not be applied, if the other one could.
	// Leaving it out is safe: a limit can only make the broker delete more.
	Unknown *UnknownError
	// Tiered makes the limits the local ones. Only uploaded segments go then, and the log start stays.
	Tiered, CopyDisabled bool
}

// Rules resolves a topic's rules once. It fails for a topic from which nothing may be removed.
func (p *Policy) Rules(topic string) (Rules, error) {
	resolve, found := p.rules.Load(topic)
	if !found {
		resolve, _ = p.rules.LoadOrStore(topic, sync.OnceValues(func() (Rules, error) { return p.resolveRules(topic) }))
	}
	return resolve.(func() (Rules, error))()
}

func (p *Policy) resolveRules(topic string) (r Rules, err error) {
	if err := p.CheckTopic(topic); errors.Is(err, store.ErrTiered) {
		r.Tiered, r.CopyDisabled = true, p.Guess(topic, "remote.log.copy.disable").Value.Value == "true"
	} else if err != nil {
		return r, err
	}
	r.Cleanup, err = p.Get(topic, config.CleanupPolicy)
	if err != nil || !r.Deletes() {
		return r, err
	}
	limit := func(key string) (*Setting, error) {
		setting, err := p.limit(topic, key, r.Tiered)
		unknown, isUnknown := errors.AsType[*UnknownError](err)
		switch {
		case !isUnknown:
			return &setting, err
		case r.Unknown != nil:
			return nil, r.Unknown
		}
		r.Unknown = unknown
		return nil, nil
	}
	if r.Millis, err = limit(config.RetentionMs); err == nil {
		r.Bytes, err = limit(config.RetentionBytes)
	}
	return r, err
}

func (p *Policy) limit(topic, key string, local bool) (Setting, error) {
	const sameAsTotal = -2
	if local {
		if setting, err := p.Get(topic, "local."+key); err != nil || setting.Int() != sameAsTotal {
			return setting, err
		}
	}
	return p.Get(topic, key)
}

// Deletes reports whether the topic's cleanup.policy has delete.
func (r Rules) Deletes() bool { return r.Cleanup.Has("delete") }

// InForce returns a limit's value, unless it is unknown or off.
func InForce(limit *Setting) (int64, bool) {
	if limit == nil {
		return 0, false
	}
	return limit.Int(), limit.Int() >= 0
}

// Segment is a segment that is deleted.
type Segment struct {
	BaseOffset record.Offset `json:"base_offset"`
	// LastOffset is the one before the next segment's base, or before the log end.
	LastOffset record.Offset `json:"last_offset"`
	File       string        `json:"file"`
	SizeBytes  int64         `json:"size_bytes"`
	Active     bool          `json:"active"`
	Reason     Reason        `json:"reason"`
	Detail     string        `json:"detail"`
}

// Due is those of a log's oldest segments that retention deletes now.
//
// The rules are those of Kafka's UnifiedLog.deleteOldSegments. Three passes run
// in turn: log start, size, time. Each goes oldest first and stops at the first
// segment that it must keep, so one young segment holds all that follow it.
type Due struct {
	Log   *store.Log
	Rules Rules
	Now   record.Timestamp

	Start    record.Offset
	Segments []Segment
	// HeldByWatermark is set if a rule wanted a segment that is not wholly committed.
	HeldByWatermark bool

	// HeldForUpload is set if a rule wanted a segment of a tiered log that is active, or not wholly in remote storage.
	HeldForUpload bool

	// allowed is the log start that the stored policy allows, and cause says why more is due.
	allowed     record.Offset
	cause       string
	cluster     *Consulted
	uploadedEnd func() (record.Offset, error)
}

// rule says why a segment is deleted, or "" if it stays.
type rule func(*store.Segment) (detail string, err error)

// Due returns what retention deletes from a log that may really be trimmed. The checks cost more than the
// rules, so they are made only where a segment is due.
func (p *Policy) Due(log *store.Log, now time.Time) (*Due, error) {
	d, err := p.Forecast(log, now)
	if err != nil || len(d.Segments) == 0 {
		return d, err
	}
	if d.Rules.Tiered {
		err = p.CheckUploaded(log, len(d.Segments))
	} else {
		err = p.CheckLog(log)
	}
	if err != nil {
		return nil, err
	}
	if len(log.Unrecovered()) > 0 { // CheckLog has read them through, and may have found newer timestamps
		if d, err = p.Forecast(log, now); err != nil {
			return nil, err
		}
	}
	if err := p.checkAgainstStored(d); err != nil {
		return nil, err
	}
	return d, nil
}

// DueIn is Due for a partition whose files have yet to be listed.
func (p *Policy) DueIn(partition *store.Partition, now time.Time) (*Due, error) {
	if _, err := p.Rules(partition.Topic); err != nil {
		return nil, err
	}
	log, err := partition.Log()
	if err != nil {
		return nil, err
	}
	return p.Due(log, now)
}

// Forecast is Due for a reader, without those checks.
func (p *Policy) Forecast(log *store.Log, now time.Time) (d *Due, err error) {
	d = &Due{Log: log, Now: record.TimestampOf(now), cluster: p.options.Cluster}
	d.uploadedEnd = sync.OnceValues(func() (record.Offset, error) { return p.UploadedEnd(log) })
	if d.Rules, err = p.Rules(log.Topic); err != nil {
		return nil, err
	}
	if d.Start, err = d.cluster.Start(log); err != nil {
		return nil, err
	}
	err = d.Pass(BelowLogStart, d.belowLogStart)
	if bytes, limited := InForce(d.Rules.Bytes); limited && err == nil {
		err = d.Pass(OverSize, d.overSize(bytes))
	}
	if millis, limited := InForce(d.Rules.Millis); limited && err == nil {
		err = d.Pass(Expired, d.expired(millis))
	}
	d.allowed = d.NewStart()
	return d, err
}

// NewStart returns the log start once the segments are gone.
func (d *Due) NewStart() record.Offset {
	if len(d.Segments) == 0 || d.Rules.Tiered {
		return d.Start
	}
	return max(d.Start, d.Segments[len(d.Segments)-1].LastOffset+1)
}

// KeepFrom takes back the segments that reach up to an offset or past it, and returns them.
func (d *Due) KeepFrom(offset record.Offset) (kept []Segment) {
	below := sort.Search(len(d.Segments), func(i int) bool { return d.Segments[i].LastOffset >= offset })
	d.Segments, kept = d.Segments[:below:below], d.Segments[below:]
	return kept
}

// AddLimits notes the limits by which segments are deleted.
func (r Rules) AddLimits(limits *Limits, topic string, segments []Segment) {
	for _, s := range segments {
		if limit := r.limitOf(s.Reason); limit != nil {
			limits.Add(topic, *limit)
		}
	}
}

// Kept returns the segments that stay.
func (d *Due) Kept() []*store.Segment { return d.Log.Segments[len(d.Segments):] }

// KeptBytes returns the size of the segments that stay.
func (d *Due) KeptBytes() int64 { return d.Log.Size() - SizeOf(d.Segments) }

// SizeOf returns the bytes of the segments' batches.
func SizeOf(segments []Segment) (bytes int64) {
	for _, s := range segments {
		bytes += s.SizeBytes
	}
	return bytes
}

// Pass adds the oldest of the kept segments for as long as a rule gives a reason.
func (d *Due) Pass(reason Reason, explain rule) error {
	for _, s := range d.Kept() {
		if s.Next() == nil && s.Size == 0 {
			return nil
		}
		detail, err := explain(s)
		if detail == "" || err != nil {
			return err
		}
		end, err := EndOf(d.Log, s)
		if err != nil {
			return err
		}
		if committed, err := d.committed(end); !committed {
			d.HeldByWatermark = err == nil
			return err
		}
		if held, err := d.awaitsUpload(s); held {
			d.HeldForUpload = err == nil
			return err
		}
		d.Segments = append(d.Segments, Segment{s.Base, end - 1, s.Log.Path(), s.Size, s.Next() == nil, reason, detail})
	}
	return nil
}

// EndOf returns the first offset past a segment.
func EndOf(log *store.Log, s *store.Segment) (record.Offset, error) {
	if next := s.Next(); next != nil {
		return next.Base, nil
	}
	return log.EndOffset()
}

func (d *Due) committed(end record.Offset) (bool, error) {
	watermark, err := d.cluster.Watermark(d.Log)
	return err == nil && end <= watermark, err
}

func (d *Due) awaitsUpload(s *store.Segment) (bool, error) {
	if !d.Rules.Tiered || s.Next() == nil {
		return d.Rules.Tiered, nil
	}
	end, err := d.uploadedEnd()
	return err != nil || s.Next().Base > end, err
}

func (d *Due) belowLogStart(s *store.Segment) (string, error) {
	if s.Next() == nil || s.Next().Base > d.Start {
		return "", nil
	}
	return fmt.Sprintf("below the log start %d", d.Start), nil
}

// overSize keeps at least limit bytes: the limit is a floor, not a ceiling.
func (d *Due) overSize(limit int64) rule {
	size := d.KeptBytes()
	return func(s *store.Segment) (string, error) {
		if size-s.Size < limit {
			return "", nil
		}
		detail := fmt.Sprintf("log of %s, limit %s", units.FormatSize(size), units.FormatSize(limit))
		size -= s.Size
		return detail, nil
	}
}

func (d *Due) expired(limit int64) rule {
	const year = 366 * 24 * 60 * 60 * 1000
	return func(s *store.Segment) (string, error) {
		newest, byFileTime, err := NewestIn(s)
		age := int64(d.Now - newest)
		if err != nil || age <= limit {
			return "", err
		}
		detail := fmt.Sprintf("%s old, limit %s", units.FormatRoughly(age), units.FormatMillis(limit))
		switch {
		case byFileTime:
			detail += ", by file time"
		case newest >= 1e9 && newest*1000 <= d.Now+year:
			detail += ", but stamped in seconds?"
		}
		return detail, s.CheckTimeIndex()
	}
}

// NewestIn returns the time that a segment's age counts from.
func NewestIn(s *store.Segment) (newest record.Timestamp, byFileTime bool, err error) {
	newest, err = s.LargestTimestamp()
	if err == nil && newest < 0 {
		return record.TimestampOf(s.Log.ModTime()), true, nil
	}
	return newest, false, err
}
