//go:build interop

package interop

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"testing"

	"kdir/interop/internal/kafka"
)

// nodeKind is a kind of node that people run. kdir is tried on its first broker.
type nodeKind struct {
	name     string
	start    func(*testing.T) *kafka.Cluster
	fullOnly bool
	tiered   bool
	// settle follows the workload, while the cluster runs.
	settle func(*site)
	// handicap holds while kdir works on the stopped broker.
	handicap func(*site) (undo func())
	// blind says that the topics' configs are not on disk, so kdir is told them.
	blind bool
	// onBroker is the kind's row of the table.
	onBroker row
	// onController is a second row, where kdir is also tried on the controller's dir.
	onController row
}

const (
	twoDirs    = "log.dirs=a,b"
	brokerUser = 4321
)

func combined(v kafka.Version, props ...string) func(*testing.T) *kafka.Cluster {
	return func(t *testing.T) *kafka.Cluster {
		return kafka.Start(t, v, append(props, kafka.LongSession)...).Alone()
	}
}

// startKafka40 keeps the usual session: 4.0 makes a restarted node wait one out, even after a clean stop.
func startKafka40(t *testing.T) *kafka.Cluster { return kafka.Start(t, kafka.V40, twoDirs).Alone() }

func withZooKeeper(t *testing.T) *kafka.Cluster { return kafka.StartWithZooKeeper(t, twoDirs) }

// container starts a node whose file would have it keep only an hour, in another dir.
func container(kdirUser uint32) func(*testing.T) *kafka.Cluster {
	return func(t *testing.T) *kafka.Cluster {
		if os.Geteuid() != 0 {
			t.Skip("only root can run a broker as another user")
		}
		node := kafka.Format(t, kafka.V4, twoDirs, kafka.LongSession)
		node.Set("log.dirs=unused", "log.retention.hours=1")
		node.Overrides = []string{twoDirs, "log.retention.hours=168"}
		node.RunAs(brokerUser)
		node.RunKdirAs(kdirUser, brokerUser)
		node.Start()
		return node.Alone()
	}
}

func startTiered(t *testing.T) *kafka.Cluster {
	node := kafka.FormatTiered(t, twoDirs, kafka.LongSession)
	node.Start(kafka.RunRetention)
	return node.Alone()
}

// awaitUploads waits until only the active segment of each tiered topic is local.
func awaitUploads(s *site) {
	kafka.Eventually(s.t, "the uploads", func() error {
		if slices.ContainsFunc(s.tieredTopics, func(topic string) bool { return len(s.segments(topic)) > 1 }) {
			return errors.New("a closed segment is still local")
		}
		return nil
	})
	s.remote = s.broker.RemoteSegments()
	if len(s.remote) < 2*len(s.tieredTopics) {
		s.t.Fatalf("the remote storage holds only %v", s.remote)
	}
}

// shareWithGroup does what Kubernetes' fsGroup does to a volume that it mounts.
func shareWithGroup(s *site) (undo func()) {
	kafka.Run(s.t, exec.Command("chmod", "-R", "g+rwX", s.broker.Dir)).OK()
	return func() {}
}

func dedicated(t *testing.T) *kafka.Cluster { return kafka.StartDedicated(t, kafka.V4, 3, twoDirs) }

// migrateAndUpgrade sets the small segments anew, as 4.4 does not start on a segment.bytes below 1 MiB.
func migrateAndUpgrade(s *site) {
	s.Migrate()
	for _, topic := range siteTopics {
		s.SetConfigs(topic.name, "segment.bytes=1048576")
	}
	s.Upgrade(kafka.V4)
	for _, topic := range siteTopics {
		s.SetConfigs(topic.name, kafka.V4.SegmentBytes(4096))
	}
}

// unmountLastDir leaves an empty mount point, as a disk does that did not come up.
func unmountLastDir(s *site) (undo func()) {
	dir := s.lastDir()
	must(s.t, os.Rename(dir, dir+".away"))
	must(s.t, os.Mkdir(dir, 0o755))
	return func() {
		must(s.t, os.Remove(dir)) // fails if kdir wrote there
		must(s.t, os.Rename(dir+".away", dir))
	}
}
