package config_test

import (
	"strings"
	"testing"

	"kdir/pkg/core/config"
)

func TestMetadataVersionsHaveKafkasNames(t *testing.T) {
	// As MetadataVersion.values() of Kafka 4.4.0 prints them, from level 7 on.
	names := strings.Fields(
		`3.3-IV3 3.4-IV0 3.5-IV0 3.5-IV1 3.5-IV2 3.6-IV0 3.6-IV1 3.6-IV2 3.7-IV0 3.7-IV1 3.7-IV2 3.7-IV3 3.7-IV4
		3.8-IV0 3.9-IV0 4.0-IV0 4.0-IV1 4.0-IV2 4.0-IV3 4.1-IV0 4.1-IV1 4.2-IV0 4.2-IV1 4.3-IV0 4.4-IV0 4.4-IV1 4.4-IV2`,
	)
	for i, want := range names {
		level := int16(7 + i)
		if name, release := config.MetadataVersionName(level), config.ReleaseOf(level); name != want || release != want[:3] {
			t.Errorf("level %d is %s of release %s, want %s", level, name, release, want)
		}
	}
	if name, release := config.MetadataVersionName(99), config.ReleaseOf(99); name != "level 99" || release != "newer than 4.4" {
		t.Errorf("an unknown level is %q of release %q", name, release)
	}
}
