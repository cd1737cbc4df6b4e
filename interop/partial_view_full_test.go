//go:build interop && full

package interop

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/coordinator"
)

func TestPartialViewsOfEveryUser(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		for _, allowEveryone := range []bool{false, true} {
			t.Run(fmt.Sprint("allow.everyone=", allowEveryone), func(t *testing.T) {
				startPartly(t, v, 1, allowEveryone).askEach(slices.Sorted(maps.Keys(lacking))...)
			})
		}
	})
}

func TestPartialViewsWithAFailedCoordinator(t *testing.T) {
	t.Parallel()
	node := kafka.Start(t, kafka.V4, partlyProperties...)
	p := fillPartly(t, node.Alone(), node.Addr)
	before := p.state()
	node.Stop()
	segment := filepath.Join(node.LogDir(), fmt.Sprint("__consumer_offsets-", coordinator.PartitionFor("hidden", 3)),
		"00000000000000000000.log")
	sound, err := os.ReadFile(segment)
	must(t, err)
	// The length of the group's name in its commit's key, which the coordinator then cannot parse.
	must(t, os.WriteFile(segment, bytes.ReplaceAll(sound, []byte("\x00\x06hidden"), []byte("\x7f\x06hidden")), 0o644))
	node.Start()
	node.WaitForLog(`Failed to load metadata from __consumer_offsets`)
	p.askAll("a failed coordinator", regexp.MustCompile(`(?i)coordinator`), "--timeout", "20s")

	node.Stop()
	must(t, os.WriteFile(segment, sound, 0o644))
	node.Start()
	p.requireState("a failed coordinator", before)
}

func TestPartialViewsOfAStartingBroker(t *testing.T) {
	t.Parallel()
	c := kafka.StartWithZooKeeper(t, partlyProperties...)
	p := fillPartly(t, c, c.Addr)
	before := p.state()
	zooKeeper := func(args ...string) {
		kafka.V3.Tool(t, "org.apache.zookeeper.ZooKeeperMain", append([]string{"-server", c.Controller.Addr}, args...)...).OK()
	}
	// A broker knows nothing until the controller tells it, and this controller never does.
	c.Nodes[0].Stop()
	zooKeeper("create", "/controller", `{"version":1,"brokerid":99,"timestamp":"0"}`)
	c.Nodes[0].Start()
	p.askAll("a starting broker", regexp.MustCompile(`still starting|no answer within`), "--timeout", "500ms")

	zooKeeper("delete", "/controller")
	kafka.Eventually(t, "the topics", func() error {
		if exit, said := p.ask("assert offline_partitions==0 topics>3"); exit != 0 {
			return fmt.Errorf("%s", said)
		}
		return nil
	})
	p.requireState("a starting broker", before)
}

// No broker that is up has a log of the hidden topic, and before Kafka 4 none names the broker that is down.
func TestPartialViewsOfATopicOnOneOtherBroker(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		c, addr := kafka.StartWithACLs(t, v, 3, []string{"all", "no-topic"})
		p := &partly{c, t, addr, t.TempDir()}
		p.grant(false)
		c.CreateTopicOn("secret", [][]int32{{3}})
		sendValues(t, &c.Clients, "secret", 1)
		check := func(line string, exit int, shows string) {
			t.Helper()
			kafka.Eventually(t, line, func() error {
				if got, said := p.ask(line, "--command-config", kafka.LoginFile(t, "all")); got != exit ||
					!regexp.MustCompile(shows).MatchString(said) {
					return fmt.Errorf("exit %d: %s", got, said)
				}
				return nil
			})
			if got, said := p.ask(
				line,
				"--command-config",
				kafka.LoginFile(t, "no-topic"),
			); got != exit && (got != 1 || !namesARight.MatchString(said)) ||
				got == 0 {
				t.Errorf("kdir %s exits %d: %s", line, got, said)
			}
		}
		check("replicas balance --drain 3 --dry-run", 0, "secret-0")
		check("replicas check --without 3", 3, "secret-0")
		c.Nodes[2].Stop()
		check("assert offline_partitions==0", 3, "found 1")
		check("assert brokers_down==0", 3, "found 1")
		check("kafka-topics --describe --unavailable-partitions", 0, "secret")
		check("replicas elect --unclean --dry-run", 1, "secret-0")
	})
}
