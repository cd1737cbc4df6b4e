//go:build interop && full

package interop

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
)

// reassignTool runs kafka-reassign-partitions on a plan.
func (s *skewed) reassignTool(plan string, args ...string) string {
	file := filepath.Join(s.t.TempDir(), "plan.json")
	must(s.t, os.WriteFile(file, []byte(plan), 0o644))
	return s.Nodes[0].Version.Tool(
		s.t,
		"reassign-partitions",
		append(args, "--bootstrap-server", s.Addr, "--reassignment-json-file", file)...).OK().Stdout
}

func TestBalanceThroughAClustersLife(t *testing.T) {
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		// A short session, so that the controller soon fences the broker that is killed.
		cluster := kafka.StartCluster(t, v, 4, append(smallFetches, twoDirs, "broker.session.timeout.ms=20000")...)
		s, all, fourth := newSkewed(t, cluster, 3), []string{"events", "single"}, cluster.Nodes[3]
		offFourth := func(p kadm.PartitionDetail) bool { return !slices.Contains(p.Replicas, 4) }

		fourth.Stop()
		kafka.Eventually(t, "three brokers", func() error { return s.brokersUp(3) })
		s.kdir("replicas balance").OK()
		s.requireEven(3)

		// The fourth joins. Ctrl-C leaves its moves in flight, and then the broker is killed.
		fourth.Start()
		kafka.Eventually(t, "four brokers", func() error { return s.brokersUp(4) })
		command, stderr := s.begin("replicas balance")
		must(t, command.Process.Signal(os.Interrupt))
		if err := command.Wait(); err == nil || !strings.Contains(stderr.String(), "--cancel") {
			t.Errorf("after Ctrl-C: %v\n%s", err, stderr)
		}
		command, stderr = s.begin("replicas balance")
		fourth.Kill()
		if err := command.Wait(); err == nil || !strings.Contains(stderr.String(), "broker 4") {
			t.Errorf("after a broker was killed: %v\n%s", err, stderr)
		}
		kafka.Eventually(t, "three brokers", func() error { return s.brokersUp(3) })
		liveWant(t, s.kdir("replicas balance").Exits(1).Stderr, "broker 4 is down")
		fourth.Start()
		kafka.Eventually(t, "four brokers", func() error { return s.brokersUp(4) })
		s.kdir("replicas balance").OK()
		s.requireIdle()
		s.requireEven(4)
		s.kdir("capacity plan --growth 5% --horizon 1y --remove-broker 4").OK()

		s.kdir("replicas balance --drain 4").OK()
		s.each("an empty fourth broker", all, offFourth)
		s.requireEven(3)

		// Kafka's tool fills it again.
		plan := s.kdir("replicas balance -o kafka").OK().Stdout
		s.each("a plan that changes nothing", all, offFourth)
		s.reassignTool(plan, "--execute", "--timeout", "120000")
		kafka.Eventually(t, "Kafka's tool to verify the plan", func() error {
			verified := s.reassignTool(plan, "--verify", "--preserve-throttles")
			if strings.Contains(verified, "in progress") || strings.Contains(verified, "rather than") ||
				strings.Contains(verified, "instead of") ||
				!strings.Contains(verified, "is completed") {
				return errors.New(verified)
			}
			return nil
		})
		s.requireEven(4)
		s.each("the plan's replicas in sync", all, func(p kadm.PartitionDetail) bool { return len(p.ISR) == len(p.Replicas) })
		s.kdir("replicas elect").OK() // Kafka's tool changes the preferred leaders, and elects none

		s.kdir("replicas balance --topic single --replication-factor 3").OK()
		s.each("three replicas in sync", all[1:],
			func(p kadm.PartitionDetail) bool { return len(p.Replicas) == 3 && len(p.ISR) == 3 })
		s.kdir("replicas elect --away-from 2").OK()
		s.each("no leader on broker 2", all, func(p kadm.PartitionDetail) bool { return p.Leader != 2 && p.Replicas[0] != 2 })
		s.kdir("replicas balance --leaders-only").OK()
		s.each("preferred leaders", all, func(p kadm.PartitionDetail) bool { return p.Leader == p.Replicas[0] })

		dirs := s.Nodes[0].LogDirs()
		s.beginAndKill("log-dirs balance --broker 1 --drain " + dirs[0])
		liveWant(t, s.kdir("log-dirs balance --cancel").OK().Stdout, "Cancelled")
		s.requireIdle()
		s.beginAndKill("log-dirs balance --broker 1 --drain " + dirs[0])
		liveWant(t, s.kdir("log-dirs balance --broker 1 --drain "+dirs[0]).Exits(1).Stderr, "still holds the node's metadata log")
		if sizes, _ := s.sizes(); sizes[1][dirs[0]] > 0 {
			t.Errorf("after the drain the sizes are %v", sizes)
		}
		s.requireIdle()

		// A dead broker is replaced from the other replicas.
		fourth.Kill()
		kafka.Eventually(t, "three brokers", func() error { return s.brokersUp(3) })
		s.kdir("replicas balance --drain 4").OK()
		s.each("an empty fourth broker", all, offFourth)
		s.kdir("replicas balance --topic single --replication-factor 2 --yes").OK()
		s.each("two replicas in sync", all[1:],
			func(p kadm.PartitionDetail) bool { return len(p.Replicas) == 2 && len(p.ISR) == 2 })
		s.requireEveryRecord()
	})
}

func TestBalanceUnderZooKeeper(t *testing.T) {
	t.Parallel()
	cluster := kafka.StartWithZooKeeper(t, twoDirs)
	cluster.CreateTopic("events", 4)
	want := cluster.Produce(kafka.Workload{Topic: "events"})
	s := &skewed{Cluster: cluster, t: t}
	s.kdir("log-dirs balance --drain " + cluster.Nodes[0].LogDir()).OK()
	if sizes, _ := s.sizes(); sizes[1][cluster.Nodes[0].LogDir()] > 0 {
		t.Errorf("after the drain the sizes are %v", sizes)
	}
	liveWant(t, s.kdir("log-dirs balance --cancel").OK().Stdout, "No move")
	if diff := kafka.Diff(want, cluster.Consume(kafka.Uncommitted, "events")); diff != "" {
		t.Error(diff)
	}
}
