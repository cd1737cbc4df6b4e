package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/lazy"
	"kdir/pkg/core/filter"
)

// maxValueLength is the longest value that a controller stores.
const maxValueLength = 32767

// Canonical returns a value as Kafka prints it, so that 0.50 compares equal to
// 0.5. A value that it cannot parse stays as it is.
func Canonical(name, value string) string {
	if k := anyKey(name); k != nil {
		if text, err := k.kind.canonical(trim(value)); err == nil {
			return text
		}
	}
	return value
}

// CheckTopic says why a controller would refuse to let a topic's configs go
// from before to l.Topic. Keys that keep their value are not checked individually, so that one bad value does not block the repair of another.
func (l Layers) CheckTopic(before map[string]string) error {
	var errs []error
	for _, name := range withKeysOf(nil, l.Topic) {
		if old, had := before[name]; !had || old != l.Topic[name] {
			errs = append(errs, l.Version.CheckTopicValue(name, l.Topic[name]))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return l.checkTogether(Canonical(RemoteStorageEnable, before[RemoteStorageEnable]) == "true")
}

// CheckTopicKey says why a release has no topic config of that name.
func (v Version) CheckTopicKey(name string) error {
	switch {
	case !IsTopicKey(name):
		return unknownTopicKey(name)
	case name == InternalSegmentBytes && v == VersionUnknown: // the only way to set a small segment size that every release accepts
		return nil
	}
	for _, r := range v.candidates() {
		if lacking := topicKeys().lackedBy(r, name); lacking != "" {
			return failure.Invalid("Kafka %s has no topic config %s%s; leave it out", lacking, name, v.unknownReleaseNote())
		}
	}
	return nil
}

func unknownTopicKey(name string) error {
	near := filter.Nearest(name, TopicKeys(VersionUnknown))
	for _, topicKey := range TopicKeys(VersionUnknown) {
		for _, member := range familyFrom(BrokerKey(topicKey)) {
			if name != "" && (name == member.name || "log."+name == member.name) {
				near = topicKey
			}
		}
	}
	if near == "" {
		return failure.Invalid("%.80q is not a topic config; `kdir configs describe --all` lists them", name)
	}
	return failure.Invalid("%.80q is not a topic config; did you mean %s?", name, near)
}

// CheckTopicValue says why a release would refuse one topic config.
func (v Version) CheckTopicValue(name, value string) error {
	if err := v.CheckTopicKey(name); err != nil {
		return err
	}
	for _, r := range v.candidates() {
		err := cmp.Or(topicKeys().find(r.Version, name), anyKey(name)).check(value, r)
		switch {
		case err == nil:
		case name != SegmentBytes || !SmallSegment(value):
			return failure.Invalid("%s %v", show(name, value), err)
		case v.CheckTopicKey(InternalSegmentBytes) == nil:
			return failure.Invalid("%s %v since Kafka 4.1; for smaller segments, as in a test, set %s", show(name, value),
				err, InternalSegmentBytes)
		default:
			return failure.Invalid("%s %v since Kafka 4.1%s", show(name, value), err, v.unknownReleaseNote())
		}
	}
	return nil
}

var (
	throttledReplicas = lazy.Regexp(`^(\*|(\d+:\d+)?(,(\d+:\d+)?)*)$`)
	// formatVersion groups the releases by their last -IV.
	formatVersion = lazy.Regexp(`^((0\.(8\.[012]|9\.0|10\.[012]|11\.0)|1\.[01]|2\.[0-8]|3\.\d)(\..*)?` +
		`|(0\.10\.2|1\.[01]|2\.[56]|3\.[12489])-IV0|(0\.10\.0|2\.[02348]|3\.0)-IV[01]|(0\.10\.1|0\.11\.0|2\.[17]|3\.[56])-IV[0-2]|3\.3-IV[0-3]|3\.7-IV[0-4])$`)
)

// check is parse with the rules that hold only for a new value.
func (k *key) check(value string, r release) error {
	text, err := k.parse(value)
	switch {
	case len(value) > maxValueLength:
		return fmt.Errorf("is longer than %d characters", maxValueLength)
	case err != nil:
		return err
	case strings.HasSuffix(k.name, ".throttled.replicas") && !throttledReplicas().MatchString(text):
		return errors.New("must be * or a list of PARTITION:BROKER, such as [0:1,1:1]")
	case strings.HasSuffix(k.name, "message.format.version") && (!formatVersion().MatchString(text) || text[:3] > r.name):
		return fmt.Errorf("must be a Kafka version up to %s, such as 2.8", r.name)
	}
	return nil
}

// merged reads the effective values that rules compare, and keeps the first error.
type merged struct {
	Layers
	err error
}

func (m *merged) get(name string) Value {
	value, err := m.Get(name)
	m.err = cmp.Or(m.err, err)
	return value
}

// require records an error unless the rule holds. Only the first error is kept.
func (m *merged) require(holds bool, format string, args ...any) {
	if !holds && m.err == nil {
		m.err = failure.Invalid(format, args...)
	}
}

// checkTogether applies the rules that span keys, to inherited values too.
func (l Layers) checkTogether(wasTiered bool) error {
	m := &merged{Layers: l}
	least, most := m.get("min.compaction.lag.ms").Int(), m.get("max.compaction.lag.ms").Int()
	m.require(least <= most, "min.compaction.lag.ms (%d) is above max.compaction.lag.ms (%d); change one of them", least, most)
	if l.Version&(version33|version34|version35) != 0 { // the controllers of these releases accept such values, and then no log loads
		for _, key := range []string{RetentionBytes, RetentionMs} {
			total, local := m.get(key).Int(), m.get("local."+key).Int()
			m.require(local <= total && (local != -1 || total == -1) || local == -2,
				"before Kafka 3.6, local.%s (%d) must be within %[1]s (%[3]d)", key, local, total)
		}
	}
	if !m.get(RemoteStorageEnable).Bool() {
		m.require(
			!wasTiered || m.get("remote.log.delete.on.disable").Bool(),
			"turning %s off deletes the remote data, which needs remote.log.delete.on.disable=true; to keep it, set remote.log.copy.disable=true instead",
			RemoteStorageEnable,
		)
		return m.err
	}
	system, err := l.GetBroker("remote.log.storage.system.enable")
	m.err = cmp.Or(m.err, err)
	m.require(system.Bool(), "%s needs remote.log.storage.system.enable=true in the broker's server.properties",
		RemoteStorageEnable)
	m.require(!m.get(CleanupPolicy).Has("compact"), "a compacted topic cannot use tiered storage; change %s or %s",
		CleanupPolicy, RemoteStorageEnable)
	m.checkLocalLimit("bytes")
	m.checkLocalLimit("ms")
	return m.err
}

func (m *merged) checkLocalLimit(unit string) {
	const unlimited, sameAsTotal = -1, -2
	totalKey, localKey, lagKey := "retention."+unit, "local.retention."+unit, "remote.copy.lag."+unit
	total, local, lag := m.get(totalKey).Int(), m.get(localKey).Int(), m.get(lagKey).Int()
	if local == sameAsTotal {
		local = total
	}
	m.require(total < 0 || local != unlimited && local <= total, "%s (%d) must be within %s (%d)", localKey, local, totalKey,
		total)
	m.require(local < 0 || lag <= local, "%s (%d) must be within %s (%d)", lagKey, lag, localKey, local)
	m.require(local == total || !m.get("remote.log.copy.disable").Bool(),
		"with remote.log.copy.disable=true, %s must equal %s", localKey, totalKey)
}

// SmallSegment reports whether a segment.bytes is accepted by Kafka 4.0 but keeps 4.1 from starting.
func SmallSegment(value string) bool {
	return CheckValue(version40, SegmentBytes, value) == nil && CheckValue(version41, SegmentBytes, value) != nil
}
