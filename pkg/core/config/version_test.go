package config

import (
	"testing"

	"kdir/store/kraft"
)

func TestANodesRelease(t *testing.T) {
	for _, c := range []struct {
		level, known int16 // known is 0 without a registration
		static, want string
	}{
		{7, 7, "", "3.3"},
		{7, 25, "", "4.0"},
		{21, 33, "", "4.4"},
		{25, 40, "", "4.4"},
		{7, 0, "", "3.3 to 4.4"},
		{21, 0, "", "3.9 to 4.4"},
		{25, 0, "", "4.0 to 4.4"},
		{33, 0, "", "4.4"},
		{27, 21, "", "4.1 to 4.4"},
		{27, 29, "", "4.2"},
		{27, 29, "unstable.feature.versions.enable=true", "4.1 to 4.2"},
	} {
		image := kraft.NewImage()
		image.Features[kraft.FeatureMetadataVersion] = c.level
		if c.known > 0 {
			image.Brokers[1] = &kraft.Broker{
				Features: map[string]kraft.VersionRange{kraft.FeatureMetadataVersion: {Min: 1, Max: c.known}},
			}
		}
		if got := (Layers{Static: level(c.static)}).versionOf(image, 1).String(); got != c.want {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}

func TestAReleaseIgnoresTheKeysThatItLacks(t *testing.T) {
	for _, c := range []struct {
		layers    Layers
		key, want string
	}{
		{Layers{Version: version33, Static: level("log.message.timestamp.after.max.ms=5")}, "message.timestamp.after.max.ms", "9223372036854775807"},
		{Layers{Version: version35, Static: level("log.local.retention.ms=5")}, "local.retention.ms", "-2"},
		{Layers{Version: version40, Topic: level("message.timestamp.difference.max.ms=5")}, "message.timestamp.difference.max.ms", "9223372036854775807"},
		{Layers{Version: version40, Topic: level("internal.segment.bytes=99")}, SegmentBytes, "1073741824"},
		{Layers{Version: version42, Topic: level("max.decompressed.message.bytes=5")}, "max.decompressed.message.bytes", "5"},
	} {
		if got, err := c.layers.Get(c.key); err != nil || got.Value != c.want {
			t.Errorf("%s on %s is %s (%v), want %s", c.key, c.layers.Version, got.Value, err, c.want)
		}
	}
	if got, err := (Layers{Version: version33}).GetBroker("producer.id.expiration.ms"); err != nil || got.Value != "604800000" {
		t.Errorf("3.3 keeps a producer for %s ms (%v), want 7 days", got.Value, err)
	}
}
