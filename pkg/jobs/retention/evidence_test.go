package retention_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/storetest"
)

// The fixture's broker ran with a dynamic default, so its files stand for a broker whose command line kept more than its file.
func TestALimitThatTheBrokerDidNotApply(t *testing.T) {
	const skipped, asks, deletes = "skipped", "asks", "deletes"
	for name, c := range map[string]struct {
		file, override string
		onDiskFor      time.Duration
		copied         bool
		want           string
	}{
		"overdue for days, and written after the stop":          {"log.retention.hours=24", "", -time.Hour, false, deletes},
		"overdue for days, and copied without its times":        {"log.retention.hours=24", "", -time.Hour, true, skipped},
		"overdue for an hour, and written just before the stop": {"log.retention.hours=120", "", 0, false, deletes},
		"overdue for an hour, and on disk for as long":          {"log.retention.hours=120", "", time.Hour, false, skipped},
		"overdue for days, and written just before the stop":    {"log.retention.hours=24", "", 0, false, skipped},
		"overdue for less than the time between passes":         {"log.retention.hours=120\nlog.retention.check.interval.ms=7200000", "", time.Hour, false, deletes},
		"over the size for an hour":                             {"log.retention.hours=-1\nlog.retention.bytes=100", "", time.Hour, false, skipped},
		"the user states the limit, and nothing contradicts it": {"log.retention.hours=24", "86400000", 0, false, deletes},
		"the user states a limit that the broker did not apply": {"log.retention.hours=24", "86400000", time.Hour, false, asks},
	} {
		t.Run(name, func(t *testing.T) {
			root := storetest.Fixture(t, "kraft-4.4")
			options := storetest.Options(root)
			options.ServerProperties = filepath.Join(root, "server.properties")
			original := storetest.OK(os.ReadFile(options.ServerProperties))
			storetest.Must(t, os.WriteFile(options.ServerProperties, append(original, "\n"+c.file...), 0o644))
			if c.override != "" {
				options.Overrides = map[string]string{"log.retention.ms": c.override}
			}
			node := storetest.OK(store.Open(options))
			stop, _ := node.Dirs[0].LastServed()
			touched := storetest.OK(filepath.Glob(filepath.Join(root, "data", "inherits-0", "*.log")))
			if c.onDiskFor < 0 { // the other topics are evidence too
				touched = storetest.OK(filepath.Glob(filepath.Join(root, "data", "*", "*.log")))
			}
			if c.copied {
				touched = append(touched, filepath.Join(root, "data", "meta.properties"))
			}
			for _, path := range touched {
				storetest.Must(t, os.Chtimes(path, stop, stop.Add(-c.onDiskFor)))
			}
			clear(storetest.OK(node.Metadata()).ClusterConfigs)
			// The evidence must not age away.
			plan := decide(
				viewOf(node, stop.Add(30*24*time.Hour), policy.Options{Filter: filter.Filter{Topics: []string{"inherits"}}}),
				nil,
			)
			got := "nothing"
			switch {
			case len(plan.Skipped) > 0 && strings.Contains(plan.Skipped[0].Reason, "pass the broker's own value as --override log.retention."):
				got = skipped
			case len(plan.Loss().Records) > 0:
				got = asks
			case plan.SegmentCount > 0:
				got = deletes
			}
			if got != c.want {
				t.Errorf("it %s, want it %s: %+v", got, c.want, plan.Skipped)
			}
		})
	}
}
