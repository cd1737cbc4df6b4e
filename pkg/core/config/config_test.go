package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/base/failure"
	"kdir/store/properties"
)

// level reads "key=value" words.
func level(text string) map[string]string {
	values := map[string]string{}
	for _, word := range strings.Fields(text) {
		key, value, _ := strings.Cut(word, "=")
		values[key] = value
	}
	return values
}

func TestPrecedence(t *testing.T) {
	for _, c := range []struct {
		layers    Layers
		key, want string
	}{
		{Layers{}, RetentionMs, "604800000 DEFAULT_CONFIG log.retention.hours"},
		{Layers{Static: level("log.retention.hours=1")}, RetentionMs, "3600000 STATIC_BROKER_CONFIG log.retention.hours"},
		{Layers{Static: level("log.retention.hours=1 log.retention.minutes=2")}, RetentionMs, "120000 STATIC_BROKER_CONFIG log.retention.minutes"},
		{Layers{Static: level("log.retention.minutes=2 log.retention.ms=3")}, RetentionMs, "3 STATIC_BROKER_CONFIG log.retention.ms"},
		{Layers{Static: level("log.retention.hours=-1")}, RetentionMs, "-1 STATIC_BROKER_CONFIG log.retention.hours"},
		{Layers{Static: level("log.retention.hours=2147483647")}, RetentionMs, "7730941129200000 STATIC_BROKER_CONFIG log.retention.hours"},
		{Layers{Static: map[string]string{"log.retention.ms": "5 \t"}}, RetentionMs, "5 STATIC_BROKER_CONFIG log.retention.ms"},
		{Layers{Static: level("log.retention.ms=3"), Cluster: level("log.retention.ms=4")}, RetentionMs, "4 DYNAMIC_DEFAULT_BROKER_CONFIG log.retention.ms"},
		{Layers{Cluster: level("log.retention.ms=4"), Broker: level("log.retention.ms=5")}, RetentionMs, "5 DYNAMIC_BROKER_CONFIG log.retention.ms"},
		{Layers{Broker: level("log.retention.ms=5"), Topic: level("retention.ms=0")}, RetentionMs, "0 DYNAMIC_TOPIC_CONFIG retention.ms"},
		{Layers{Static: level("log.retention.ms=3"), Broker: level("log.retention.hours=1")}, RetentionMs, "3 STATIC_BROKER_CONFIG log.retention.ms"},
		{Layers{Static: level("log.retention.ms=${x}"), Topic: level("retention.ms=1")}, RetentionMs, "1 DYNAMIC_TOPIC_CONFIG retention.ms"},
		{Layers{Static: level("log.roll.hours=2")}, "segment.ms", "7200000 STATIC_BROKER_CONFIG log.roll.hours"},
		{Layers{Topic: level("min.cleanable.dirty.ratio=.00010")}, "min.cleanable.dirty.ratio", "1.0E-4 DYNAMIC_TOPIC_CONFIG min.cleanable.dirty.ratio"},
		{Layers{Version: Version39}, "message.timestamp.after.max.ms", "9223372036854775807 DEFAULT_CONFIG log.message.timestamp.after.max.ms"},
		{Layers{Version: Version44}, "message.timestamp.after.max.ms", "3600000 DEFAULT_CONFIG log.message.timestamp.after.max.ms"},
		{Layers{Topic: level("internal.segment.bytes=99")}, SegmentBytes, "99 DYNAMIC_TOPIC_CONFIG internal.segment.bytes"},
		{Layers{Topic: level("internal.segment.bytes=99"), Version: Version39}, SegmentBytes, "1073741824 DEFAULT_CONFIG log.segment.bytes"},
	} {
		v, err := c.layers.Get(c.key)
		if got := v.Value + " " + string(v.Source) + " " + v.Key; err != nil || got != c.want {
			t.Errorf("%s in %+v is %s (%v), want %s", c.key, c.layers, got, err, c.want)
		}
	}
}

func TestABadValueIsNamed(t *testing.T) {
	for static, want := range map[string]string{
		"log.retention.hours=${HOURS}":   `log.retention.hours="${HOURS}" in server.properties holds an unexpanded ${...}`,
		"log.retention.hours=7d":         `log.retention.hours="7d" in server.properties must be a whole number`,
		"log.retention.ms=":              `log.retention.ms="" in server.properties must be a whole number`,
		"log.retention.hours=0":          "must be -1 (forever) or at least 1",
		"log.retention.hours=2147483648": "does not fit in 32 bits",
		"log.cleanup.policy=${P}":        "unexpanded",
		"log.cleanup.policy=Delete":      "must be a list of compact and delete",
	} {
		if _, err := (Layers{Static: level(static)}).AllTopic(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", static, err, want)
		}
	}
}

func TestMisspelt(t *testing.T) {
	for key, meant := range map[string]string{
		"log.retentions.hours": "log.retention.hours", "log.retention.hour": "log.retention.hours", "Log.Retention.Ms": "log.retention.ms",
		"log.retention.days": "log.retention.ms", "log.retention.seconds": "log.retention.ms", "retention.ms": "log.retention.ms",
		"retention.hours": "log.retention.hours", "cleanup.policy": "log.cleanup.policy", "KAFKA_LOG_RETENTION_HOURS": "log.retention.hours",
		"log.delete.retention.ms": "log.cleaner.delete.retention.ms", "log.retention.ms\u00c2\u00a0": "log.retention.ms",
		properties.BOM + "log.retention.ms": "log.retention.ms",
	} {
		got := Misspelt(map[string]string{key: "1"})
		// Days and seconds are as near to one unit as to another.
		if len(got) != 1 || got[0].meant != meant && !strings.HasSuffix(key, "days") {
			t.Errorf("%q gave %v, want %s", key, got, meant)
		}
	}
}

func TestRealKeysAreNotMisspelt(t *testing.T) {
	const beyondTheTables = `log.cleanup.interval.mins log.delete.delay.ms log.retention.hours.per.topic log.retention.bytes.per.topic
		log.roll.hours.per.topic log.segment.bytes.per.topic log.flush.interval.ms.per.topic host.name port advertised.host.name advertised.port
		controller.message.queue.size replica.lag.max.messages quota.producer.default quota.consumer.default zookeeper.sync.time.ms
		offsets.topic.retention.minutes log.dirs.free.space.threshold log.dirs.free.space.warning.threshold super.users
		allow.everyone.if.no.acl.found listener.name.internal.ssl.key.password config.providers.file.class rsm.config.storage.root
		rlmm.config.remote.log.metadata.topic.retention.ms confluent.log.placement.constraints num.partitons`
	static := level(beyondTheTables + " " + strings.Join(brokerKeys().names(), " ") + " " + properties.BOM + "#")
	if got := Misspelt(static); len(got) > 0 {
		t.Errorf("false alarms: %v", got)
	}
}

func TestParsePairs(t *testing.T) {
	for text, want := range map[string]string{
		"retention.ms=7d,retention.bytes=10GB":                 "retention.ms=604800000 retention.bytes=10000000000",
		"retention.ms=-1, segment.bytes = 1GiB,":               "retention.ms=-1 segment.bytes=1073741824",
		"cleanup.policy=[compact,delete],segment.ms=36h":       "cleanup.policy=compact,delete segment.ms=129600000",
		"cleanup.policy=compact,delete,retention.ms=1":         "cleanup.policy=compact,delete retention.ms=1",
		"cleanup.policy=[]":                                    "cleanup.policy=",
		"leader.replication.throttled.replicas=0:1,1:1":        "leader.replication.throttled.replicas=0:1,1:1",
		"leader.replication.throttled.rate=1MB,plugin.ms=a=7d": "leader.replication.throttled.rate=1000000 plugin.ms=a=7d",
	} {
		got, err := ParsePairs([]string{text})
		if diff := cmp.Diff(level(want), got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", text, err, diff)
		}
	}
	for _, text := range []string{
		"retention.ms", "=1", "retention.ms=1,000", "retention.ms=1GB", "retention.bytes=10G", "cleanup.policy=[compact",
		"cleanup.policy=compact,retention.ms", "cleanup.policy=[compact],delete", "retention.ms=1,retention.ms=2", "ssl.key.password=hun,ter2",
	} {
		if got, err := ParsePairs([]string{text}); !failure.IsInvalid(err) || strings.Contains(err.Error(), "ter2") {
			t.Errorf("%s gave %v, %v", text, got, err)
		}
	}
}

func FuzzSplitPairs(f *testing.F) {
	f.Add("cleanup.policy=[compact,delete],retention.ms=7d,,x")
	f.Fuzz(func(t *testing.T, text string) {
		configs, err := ParsePairs([]string{text})
		if err != nil && !failure.IsInvalid(err) {
			t.Errorf("%v is not marked as wrong usage", err)
		}
		_ = Layers{Topic: configs}.CheckTopic(nil)
		_ = Misspelt(configs)
	})
}

func TestCheckTopic(t *testing.T) {
	for _, c := range []struct {
		version              Version
		before, after, wants string
	}{
		{Version44, "", "retention.mss=1", "did you mean retention.ms?"},
		{Version44, "", "log.retention.hours=1", "did you mean retention.ms?"},
		{Version44, "", "segment.bytes=1024", "set internal.segment.bytes"},
		{Version39, "", "segment.bytes=1024", ""},
		{version40, "", "segment.bytes=1024", ""},
		{version40, "", "internal.segment.bytes=1024", "Kafka 4.0 has no"},
		{between("4.0", ""), "", "segment.bytes=1024", "all from 4.0 to 4.4"},
		{between("4.0", ""), "", "internal.segment.bytes=1024", "Kafka 4.0 has no"},
		{version42, "", "max.decompressed.message.bytes=5", "Kafka 4.2.0 has no"},
		{version37, "", "compression.gzip.level=5", "Kafka 3.7 has no"},
		{version33, "", "message.format.version=3.4", "up to 3.3"},
		{version35, "", "retention.ms=-1 local.retention.ms=5", "before Kafka 3.6"},
		{version36, "", "retention.ms=-1 local.retention.ms=5", ""},
		{Version39, "", "internal.segment.bytes=1024", "Kafka 3.9 has no"},
		{VersionUnknown, "", "message.format.version=2.8", "all from 3.9 to 4.4"},
		{VersionUnknown, "", "remote.copy.lag.ms=1", "all from 3.9 to 4.4"},
		{Version44, "segment.bytes=1024", "segment.bytes=1024 retention.ms=1", ""},
		{Version44, "max.compaction.lag.ms=1", "max.compaction.lag.ms=1 min.compaction.lag.ms=2", "is above"},
		{Version44, "", "remote.storage.enable=true", "remote.log.storage.system.enable"},
		{Version44, "remote.storage.enable=true", "", "remote.log.delete.on.disable"},
		{Version44, "remote.storage.enable=true", "remote.log.delete.on.disable=true", ""},
	} {
		err := Layers{Version: c.version, Topic: level(c.after)}.CheckTopic(level(c.before))
		if (err == nil) != (c.wants == "") || err != nil && (!failure.IsInvalid(err) || !strings.Contains(err.Error(), c.wants)) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestIsSecret(t *testing.T) {
	for name, want := range map[string]bool{
		"ssl.key.password": true, "listener.name.a.ssl.keystore.key": true, "listener.name.a.scram-sha-256.sasl.jaas.config": true,
		"plugin.anything": true, "listener.name.a.ssl.keystore.location": false, "retention.ms": false, "leader.replication.throttled.rate": false,
	} {
		if IsSecret(name) != want {
			t.Errorf("IsSecret(%s) is not %t", name, want)
		}
	}
}

func BenchmarkGet(b *testing.B) {
	layers := Layers{Topic: level("cleanup.policy=delete"), Static: level("log.retention.hours=120"), Version: Version44}
	for b.Loop() {
		if _, err := layers.Get(RetentionMs); err != nil {
			b.Fatal(err)
		}
	}
}

func TestCheckStatic(t *testing.T) {
	for _, c := range []struct {
		version       Version
		static, wants string
	}{
		{Version44, "log.retention.ms=7d num.partitions=x plugin.key=y", "log.retention.ms num.partitions"},
		{Version44, "log.retention.hours=0", "log.retention.hours"},
		{Version44, "log.retention.hours=0 log.retention.ms=1", ""},
		{Version44, "log.retention.ms=${env:KEEP} config.providers=env", ""},
		{Version44, "log.retention.ms=${env:KEEP} config.providers=file", "log.retention.ms"},
		{Version44, "log.segment.bytes=1024", "log.segment.bytes"},
		{Version39, "log.segment.bytes=1024", ""},
		{VersionUnknown, "log.segment.bytes=1024 log.cleanup.policy=delet", "log.cleanup.policy"},
	} {
		var keys []string
		for _, invalid := range (Layers{Version: c.version, Static: level(c.static)}).CheckStatic(false) {
			keys = append(keys, invalid.Key)
		}
		if got := strings.Join(keys, " "); got != c.wants {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestListingManyTopicsGivesWhatListingEachDoes(t *testing.T) {
	for _, static := range []string{"", "log.retention.hours=5", "log.retention.hours=five"} {
		layers := Layers{Static: level(static)}
		allOf := layers.AllOfEachTopic()
		for _, own := range []string{"retention.ms=7 flush.ms=1", "internal.segment.bytes=100", "plugin=x", "flush.ms=y", ""} {
			layers.Topic = level(own)
			want, wantErr := layers.AllTopic()
			got, err := allOf(layers.Topic)
			if diff := cmp.Diff(want, got); diff != "" || fmt.Sprint(err) != fmt.Sprint(wantErr) {
				t.Errorf("%q over %q: %v, not %v\n%s", own, static, err, wantErr, diff)
			}
		}
	}
}
