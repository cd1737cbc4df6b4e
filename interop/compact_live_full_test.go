//go:build interop && full

package interop

import (
	"testing"

	"kdir/interop/internal/kafka"
)

func TestCompactThroughTheClusterOnKafka3(t *testing.T) {
	t.Parallel()
	compactThroughTheCluster(t, kafka.V3)
}
