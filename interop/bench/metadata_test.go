//go:build bench

package bench

import (
	"os"
	"path/filepath"
	"testing"

	"kdir/interop/internal/kafka"
)

const newController = `process.roles=controller
node.id=100
controller.listener.names=CONTROLLER
listeners=CONTROLLER://127.0.0.1:9094
controller.quorum.voters=100@127.0.0.1:9094
log.dirs=data
`

// Each run makes a new controller, synced, from the broker's metadata and all its partitions.
func TestMetadataRecover(t *testing.T) {
	broker := manyPartitions(t)
	report(t, row{
		Name:     "metadata recover, many partitions",
		Peer:     "du -s",
		Aim:      within(3),
		PeerTime: timeTool(t, "du", "-s", broker.LogDir()),
		Kdir: bestOf(3, func() cost {
			properties := filepath.Join(t.TempDir(), "server.properties")
			must(t, os.WriteFile(properties, []byte(newController), 0o644))
			return measure(
				t,
				kafka.KdirCommand(t, "metadata", "recover", "--server-properties", properties, "--from", broker.Properties(),
					"--yes"),
			)
		}),
	})
}
