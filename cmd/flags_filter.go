package cmd

import (
	"slices"
	"strings"

	"kdir/pkg/base/failure"
)

// filterFlags select what a command works on.
var filterFlags = []string{"topic", "partition"}

// filterOrigins names, for each of the filterFlags that was not typed, the variable or settings file that gave it.
// The sources are ordered from the strongest.
func filterOrigins(typed flagSource, sources ...flagSource) map[string]string {
	origins := map[string]string{}
	for _, flag := range filterFlags {
		hasFlag := func(s flagSource) bool { return len(s.values[flag]) > 0 }
		if at := slices.IndexFunc(sources, hasFlag); at >= 0 && !hasFlag(typed) {
			origins[flag] = sources[at].label(flag)
		}
	}
	return origins
}

// requireTypedFilter is for a command that can lose records. To ignore such a setting would select more, so it refuses.
func (a *app) requireTypedFilter() error {
	for _, flag := range filterFlags {
		if origin, isSet := a.filterOrigins[flag]; isSet {
			return failure.Invalid(
				"%s is set, but a command that can lose records takes its selection only from the command line: pass --%s, or remove the setting",
				origin,
				flag,
			)
		}
	}
	return nil
}

// warnOfNarrowedBackup speaks even under --quiet, since the command line reads as a backup of all topics.
func (a *app) warnOfNarrowedBackup() {
	if origin, isSet := a.filterOrigins["topic"]; isSet && !slices.Contains(a.filter.Topics, "*") {
		a.ui.Warn("%s limits this backup to %s; pass --topic to choose, or --topic '*' for all topics", origin,
			strings.Join(a.filter.Topics, ", "))
	}
}
