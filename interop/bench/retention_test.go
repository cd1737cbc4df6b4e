//go:build bench

package bench

import "testing"

func TestRetentionDryRun(t *testing.T) {
	reportAgainstDu(t, "retention run --dry-run", 2, "retention", "run", "--dry-run")
}
