package config

import "fmt"

// ReleaseOf names the release that introduced a level of metadata.version.
// That is also the release of a broker whose highest level it is.
func ReleaseOf(level int16) string {
	for _, r := range releases {
		if level <= r.level {
			return r.name
		}
	}
	return "newer than " + releases[len(releases)-1].name
}

// MetadataVersionName returns Kafka's name for a level of metadata.version, such as 3.9-IV0.
func MetadataVersionName(level int16) string {
	const first33 = 4 // the levels before it are those of the previews of KRaft
	first := int16(first33)
	for _, r := range releases {
		if first <= level && level <= r.level {
			return fmt.Sprintf("%s-IV%d", r.name, level-first)
		}
		first = r.level + 1
	}
	return fmt.Sprint("level ", level)
}
