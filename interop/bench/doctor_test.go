//go:build bench

package bench

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestDoctor(t *testing.T) {
	// One segment each: a broker holds every segment open, and hosts often allow it only 20,000 files.
	topics := make([]storetest.Topic, 100)
	for i := range topics {
		topics[i] = storetest.Topic{Name: fmt.Sprintf("topic-%03d", i), Partitions: scaled(100), Fill: func(log *storetest.Log) {
			log.Add(storetest.Record(record.TimestampOf(time.Now().Add(-time.Hour)), "key", "value"))
		}}
	}
	doctor := []string{
		"doctor",
		"--free-space-warn",
		"1MB",
		"--ignore",
		"upgrade_unfinished",
	} // the node is built at 3.9's metadata.version
	node := kafka.Open(t, kafka.V4, storetest.Build(t, storetest.Node{Topics: topics}), kafka.LongSession)
	stopped := timeKdir(t, append(doctor, "--server-properties", node.Properties)...)
	node.Start()
	live := slices.Concat(doctor, []string{"--bootstrap-server", node.Addr, "--timeout", "1m"})
	kafka.Eventually(t, "every partition to serve", func() error {
		if result := kafka.Kdir(t, live...); result.Code != 0 {
			return errors.New(result.Stdout + result.Stderr)
		}
		return nil
	})
	peer := bestOf(3, func() cost {
		return measure(t, kafka.V4.Command(t, "topics", "--bootstrap-server", node.Addr, "--describe"))
	})
	for _, r := range []row{{Name: "doctor, live, many partitions", Kdir: timeKdir(t, live...)}, {Name: "doctor, on disk, many partitions", Kdir: stopped}} {
		r.Peer, r.PeerTime, r.Aim, r.MaxMemory = "kafka-topics --describe", peer.Time, fasterBy(1), 150e6
		report(t, r)
	}
	explain := func(name string, command ...string) {
		report(t, row{
			Name: name, Kdir: timeKdir(t, append(command, "--bootstrap-server", node.Addr, "--timeout", "1m")...),
			Peer: "kafka-topics --describe", PeerTime: peer.Time, Aim: fasterBy(1), MaxMemory: 100e6,
		})
	}
	explain("retention explain, live, many partitions", "retention", "explain")
	explain("retention explain -o json, live, many partitions", "retention", "explain", "-o", "json")
	kafka.Kdir(
		t, "configs", "alter", "--topic", "topic-*", "--add-config", "cleanup.policy=compact", "--yes",
		"--bootstrap-server", node.Addr, "--timeout", "1m",
	).OK()
	kafka.Eventually(t, "the new policy", func() error {
		if policy := node.Configs(topics[len(topics)-1].Name)["cleanup.policy"]; policy != "compact" {
			return errors.New(policy)
		}
		return nil
	})
	explain("compact explain, live, many partitions", "compact", "explain")
}
