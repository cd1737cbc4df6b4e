package retention

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/units"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/record"
)

// Limits above these are how people write "forever": a century, and a petabyte in one partition.
const (
	foreverMillis = 100 * 365 * 24 * 60 * 60 * 1000
	foreverBytes  = 1e15
)

// source is what one partition could give towards a FreeTarget.
type source struct {
	partition    *store.Partition
	selected     bool  // by PastPolicy
	err          error // why it gives no segment, or none past policy
	hasLeftovers bool
	// leftoverBytes is what removing the leftovers gains.
	leftoverBytes int64
	// A running broker is about to remove this many of the oldest segments by itself.
	leavingSegments int
	leavingBytes    int64

	// due holds every segment that may go, with a step for each. The first
	// allowed are within policy, and the first taken do go.
	due            *policy.Due
	unread         *Spared
	steps          []step
	allowed, taken int
	// spared says why a wildcard passed the partition over.
	spared                   string
	heldByMinAge, heldUnread bool
}

// step is the deletion of a source's next segment.
type step struct {
	source *source
	// newest never falls from one step of a source to the next, so sorting by it keeps their order.
	newest               record.Timestamp
	sizeBytes, diskBytes int64
}

// loss ranks a step that loses no record first.
func (s step) loss() int {
	if s.source.due.Rules.Tiered {
		return 0
	}
	return 1
}

func (s step) take() (freed int64) {
	s.source.taken++
	return s.diskBytes
}

func (f *freeing) examine(p *store.Partition) *source {
	s := &source{partition: p, selected: len(f.PastPolicy.Topics) > 0 && f.PastPolicy.Match(p.Topic, p.Partition)}
	// What --config says about a topic is not meant for the partitions that --partition leaves out.
	leftOut := f.PastPolicy.MatchTopic(p.Topic) && !f.PastPolicy.Match(p.Topic, p.Partition)
	if !leftOut {
		s.due, s.unread, s.err = dueIn(f.view, f.plan.guard, p)
	}
	if s.due == nil { // it can still give its leftovers
		log, err := p.Log()
		if err != nil {
			s.err = err
			return s
		}
		start, _ := f.view.Policy.Cluster().Start(log) // only for the report
		s.due = &policy.Due{Log: log, Start: start}
	}
	log := s.due.Log
	if f.plan.Through != nil {
		s.leavingSegments, s.leavingBytes = leaving(log, s.due.Start)
	} else {
		s.hasLeftovers = len(log.Debris) > 0 && log.CheckEditable() == nil
	}
	if s.err == nil && s.due.Rules.Tiered && f.plan.Through == nil {
		s.err = s.due.Pass(policy.Uploaded, func(*store.Segment) (string, error) { return "in remote storage too", nil })
	}
	s.allowed = len(s.due.Segments)
	if s.err == nil && s.selected && !s.due.Rules.Tiered {
		s.err = f.extend(s)
	}
	if s.err != nil {
		s.due.Segments = s.due.Segments[:s.allowed]
	}
	s.measure()
	s.chargeRecovery(f.view.Policy.LogConfig(p.Topic))
	return s
}

// extend adds to a cut the closed segments that may go past policy.
func (f *freeing) extend(s *source) error {
	c, topic := s.due, s.partition.Topic
	named := f.PastPolicy.NamesLiterally(topic)
	switch {
	case store.IsInternal(topic) && named:
		return errors.New("it is one of Kafka's own topics, which lose records only to compaction; try kdir compact run")
	case !c.Rules.Deletes() && named:
		return errors.New("its cleanup.policy lacks delete, so old segments may hold the only value of a key; " +
			"try kdir compact run, or accept that with --config cleanup.policy=delete --config retention.ms=-1")
	case store.IsInternal(topic):
		s.spared = "internal"
	case !c.Rules.Deletes():
		s.spared = "compact-only"
	case !named && mayKeepForEver(c.Rules):
		s.spared = "kept forever"
	}
	if s.spared != "" || len(c.Kept()) < 2 {
		return nil
	}
	if err := f.view.Policy.CheckLog(c.Log); err != nil {
		return err
	}
	return c.Pass(policy.PastPolicy, func(segment *store.Segment) (string, error) {
		if segment.Next() == nil {
			return "", nil
		}
		s.heldUnread = segment.Next().Base > f.plan.guard.KeepsFrom(c.Log.TopicPartition, c.Start)
		if s.heldUnread {
			return "", nil
		}
		newest, err := writtenBy(segment, c.Now)
		age := int64(c.Now - newest)
		if f.MinAge > 0 && err == nil {
			s.heldByMinAge, err = age < f.MinAge.Milliseconds(), segment.CheckTimeIndex()
		}
		if s.heldByMinAge || err != nil {
			return "", err
		}
		return units.FormatRoughly(max(age, 0)) + " old; policy would keep it", nil
	})
}

// mayKeepForEver is true unless a limit is known to be in force.
func mayKeepForEver(r policy.Rules) bool {
	millis, timed := policy.InForce(r.Millis)
	bytes, sized := policy.InForce(r.Bytes)
	return (!timed || millis >= foreverMillis) && (!sized || bytes >= foreverBytes)
}

// writtenBy is policy.NewestIn, but goes by the file for a segment stamped in the
// future: that is often the very segment which filled the disk.
func writtenBy(s *store.Segment, now record.Timestamp) (record.Timestamp, error) {
	newest, _, err := policy.NewestIn(s)
	if newest > now {
		newest = record.TimestampOf(s.Log.ModTime())
	}
	return newest, err
}

func (s *source) measure() {
	log, snapshots := s.due.Log, s.due.Log.Snapshots()
	var newest record.Timestamp
	for _, segment := range log.Segments[:len(s.due.Segments)] {
		written, _ := writtenBy(segment, s.due.Now) // a size rule may take a segment of unknown age
		newest = max(newest, written)
		next := step{source: s, newest: newest, sizeBytes: segment.Size, diskBytes: store.DiskBytes(segment.Files())}
		for len(snapshots) > 0 && (snapshots[0].Base <= segment.Base || segment.Next() != nil && snapshots[0].Base < segment.Next().Base) {
			next.diskBytes, snapshots = next.diskBytes+snapshots[0].DiskBytes(), snapshots[1:]
		}
		if len(s.steps) < s.leavingSegments {
			next.diskBytes = 0 // leavingBytes has counted it
		}
		s.steps = append(s.steps, next)
	}
}

// chargeRecovery counts the space that recovering a killed node's log takes against the first change to it.
func (s *source) chargeRecovery(config store.LogConfig) {
	switch {
	case s.hasLeftovers:
		s.leftoverBytes = store.DiskBytes(s.due.Log.Debris) - s.due.Log.RecoveryBytes(config)
	case len(s.steps) > 0:
		s.steps[0].diskBytes -= s.due.Log.RecoveryBytes(config)
	}
}

// obstacles says what else holds space on a volume that stays short, and what would release it.
func (f *freeing) obstacles(v *Volume, sources []*source) []string {
	var obstacles []string
	unselected, spared := map[string]int64{}, map[string]int64{}
	var young, unread, uncommitted, waiting, strays int64
	for _, s := range sources {
		if s.due == nil || s.err != nil || len(s.due.Kept()) < 2 {
			continue
		}
		switch topic, closed := s.partition.Topic, s.due.KeptBytes()-s.due.Log.Active().Size; {
		case s.due.Rules.Tiered:
			waiting += closed
		case s.spared != "":
			spared[topic+", "+s.spared] += closed
		case s.heldByMinAge:
			young += closed
		case s.heldUnread:
			unread += closed
		case s.due.HeldByWatermark:
			uncommitted += closed
		case !s.selected && s.due.Rules.Deletes() && !store.IsInternal(topic):
			unselected[topic] += closed
		}
	}
	for _, dir := range v.dirs {
		for _, p := range dir.Leftovers {
			if log, err := p.Log(); err == nil && p.Role == store.Stray {
				strays += log.DiskBytes()
			}
		}
	}
	say := func(holds bool, format, what string) {
		if holds {
			obstacles = append(obstacles, fmt.Sprintf(format, what))
		}
	}
	say(len(unselected) > 0,
		"To go past policy in a topic, add it with --topic. Those with the most records in closed segments: %s.",
		largest(unselected))
	say(len(spared) > 0, "A wildcard skips: %s.", largest(spared))
	say(young > 0, "--min-age spares %s.", units.FormatSize(young))
	say(unread > 0, "--keep-unread spares %s.", units.FormatSize(unread))
	say(uncommitted > 0, "%s lie above the high watermark.", units.FormatSize(uncommitted))
	say(waiting > 0, "Tiered topics hold %s in closed segments that only the broker can upload or remove.",
		units.FormatSize(waiting))
	say(strays > 0, "Strays hold %s; kdir log-dirs repair deletes those that you name.", units.FormatSize(strays))
	return obstacles
}

func largest(bytesByName map[string]int64) string {
	const maxNamed = 5
	names := slices.SortedFunc(maps.Keys(bytesByName), func(a, b string) int {
		return cmp.Or(cmp.Compare(bytesByName[b], bytesByName[a]), cmp.Compare(a, b))
	})
	names = names[:min(len(names), maxNamed)]
	for i, name := range names {
		names[i] = name + " (" + units.FormatSize(bytesByName[name]) + ")"
	}
	return strings.Join(names, "; ")
}
