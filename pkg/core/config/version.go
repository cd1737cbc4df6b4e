package config

import (
	"slices"

	"kdir/store/kraft"
)

// Version is the minor release of Kafka that a node runs, or the span of those that it may run.
// A span reads values as its newest release does, and accepts only what every release in it accepts.
type Version int

// Each release is one bit.
const (
	// VersionUnknown reads what any release would, and accepts what all from 3.9 to 4.4 do,
	// as a directory that kdir has made must.
	VersionUnknown Version = 0
	Version39      Version = 1 << (iota - 1)
	Version44
	version33
	version34
	version35
	version36
	version37
	version38
	version40
	version41
	version42
	version43

	anyRelease = version43<<1 - 1
)

type release struct {
	Version
	name string
	// level is the highest metadata.version that it runs on, and testingLevel
	// the highest with unstable.feature.versions.enable.
	level, testingLevel int16
}

var releases = []release{
	{version33, "3.3", 7, 7}, {version34, "3.4", 8, 8}, {version35, "3.5", 11, 11}, {version36, "3.6", 14, 14},
	{version37, "3.7", 19, 20}, {version38, "3.8", 20, 21}, {Version39, "3.9", kraft.Level39, 23},
	{version40, "4.0", 25, 26}, {version41, "4.1", 27, 29}, {version42, "4.2", 29, 30}, {version43, "4.3", 30, 31},
	{Version44, "4.4", kraft.LevelLatest, 34},
}

func releasesWhere(holds func(release) bool) (v Version) {
	for _, r := range releases {
		if holds(r) {
			v |= r.Version
		}
	}
	return v
}

// between returns the releases from first to last, inclusive. An empty name leaves that end open.
func between(first, last string) Version {
	return releasesWhere(func(r release) bool { return r.name >= first && (last == "" || r.name <= last) })
}

// VersionKnowing returns the release of a broker whose highest metadata.version is level.
// One that is newer than kdir counts as 4.4.
func VersionKnowing(level int16) Version {
	if exact := releasesWhere(func(r release) bool { return r.level == level }); exact != 0 {
		return exact
	}
	return versionRunningOn(level)
}

// versionRunningOn returns the releases that start on a metadata.version.
func versionRunningOn(level int16) Version {
	return releasesWhere(func(r release) bool { return r.level >= min(level, kraft.LevelLatest) })
}

// candidates returns the releases that a new value must suit, oldest first.
func (v Version) candidates() []release {
	if v == VersionUnknown {
		v = between("3.9", "")
	}
	return slices.DeleteFunc(slices.Clone(releases), func(r release) bool { return r.Version&v == 0 })
}

func (v Version) String() string {
	all := v.candidates()
	if len(all) == 1 {
		return all[0].name
	}
	return all[0].name + " to " + all[len(all)-1].name
}

// unknownReleaseNote returns the end of an error message, for a value that only some of the possible releases refuse.
func (v Version) unknownReleaseNote() string {
	if len(v.candidates()) == 1 {
		return ""
	}
	return ", and until a broker has shown its release here kdir writes only what all from " + v.String() + " take"
}
