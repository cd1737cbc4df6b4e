package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
)

// checkReleases names the brokers' releases, and finds an upgrade that was left half done.
// Under ZooKeeper it goes by the brokers' configs.
func (e *exam) checkReleases(ctx context.Context, v *view.View, configs []view.EntityConfigs) view.Releases {
	releases, err := v.Releases(ctx)
	e.unknown(err)
	if len(releases.Brokers) == 0 {
		return releases
	}
	e.checked("the releases")
	byRelease := map[string][]int32{}
	for _, id := range slices.Sorted(maps.Keys(releases.Brokers)) {
		byRelease[releases.Brokers[id]] = append(byRelease[releases.Brokers[id]], id)
	}
	names := slices.Sorted(maps.Keys(byRelease))
	var running []string
	for _, name := range names {
		e.report.Releases = append(e.report.Releases, Release{name, byRelease[name]})
		running = append(
			running,
			fmt.Sprintf("Kafka %s runs on %s %s", name, ui.Plural(len(byRelease[name]), "broker"),
				ui.List(ui.Ints(byRelease[name]), 8)),
		)
	}
	summary := strings.Join(running, "; ")
	f := Finding{Kind: kindUpgradeUnfinished, Severity: warning, Subject: "cluster"}
	if level := releases.MetadataVersion; level > 0 {
		e.report.MetadataVersion = new(config.MetadataVersionName(level))
		e.saw("%s, and metadata.version is %s.", summary, *e.report.MetadataVersion)
		if config.ReleaseOf(level) != names[0] {
			f.Message = fmt.Sprintf(
				"The brokers run Kafka %s, but metadata.version is still %s, so the newer features are off.",
				names[0],
				*e.report.MetadataVersion,
			)
			flag := "--release-version"
			if names[0] < "4" {
				flag = "--metadata"
			}
			f.Advice = fmt.Sprintf(
				"Once the controllers run it too and you will not go back, finish with kafka-features.sh upgrade %s %s.",
				flag,
				names[0],
			)
		}
	} else {
		e.saw("%s.", summary)
		for _, broker := range configs {
			const key = "inter.broker.protocol.version"
			if protocol := valueOf(broker, key); protocol != "" && protocol < names[0] && names[0] < "4" {
				f.Message = fmt.Sprintf("The brokers run Kafka %s, but broker %s still has %s=%s.", names[0], broker.Name,
					key, protocol)
				f.Advice = "Once you will not go back, raise it and restart the brokers one at a time."
			}
		}
	}
	if f.Message != "" && len(names) == 1 && len(e.down) > 0 {
		e.skip("whether the upgrade can be finished, as a broker that is down may still run the older release")
		return releases
	}
	if len(names) > 1 {
		f.Message = "The brokers run different releases: " + summary + "."
		f.Advice = "Upgrade the rest, one at a time. To see whether the next may stop:"
		f.Fix = e.throughCluster("replicas", "check", "--without", ui.Int(byRelease[names[0]][0]))
	}
	if f.Message != "" {
		e.add(f)
	}
	return releases
}
