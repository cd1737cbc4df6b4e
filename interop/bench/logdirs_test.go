//go:build bench

package bench

import "testing"

func TestLogDirsDescribe(t *testing.T) {
	reportAgainstDu(t, "log-dirs describe", 2, "log-dirs", "describe")
}

// reportAgainstDu times a command that reads every partition of a large node.
func reportAgainstDu(t *testing.T, name string, factor float64, args ...string) {
	t.Helper()
	node := manyPartitions(t)
	report(t, row{
		Name:     name + ", many partitions",
		Peer:     "du -s",
		Aim:      within(factor),
		PeerTime: timeTool(t, "du", "-s", node.LogDir()),
		Kdir:     timeKdir(t, append(args, "--server-properties", node.Properties())...),
	})
}

func TestMetrics(t *testing.T) {
	reportAgainstDu(t, "metrics", 3, "metrics")
}

func TestCapacityPlan(t *testing.T) {
	reportAgainstDu(t, "capacity plan", 3, "capacity", "plan")
}
