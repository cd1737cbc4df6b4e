//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"

	"kdir/interop/internal/kafka"
)

func TestTopicsCreateAndConfigsAlter(t *testing.T) {
	node := kafka.Start(t, kafka.V4)
	node.CreateTopic("orders", 3)
	runs := 0
	// Each run makes a change of its own, so that none finds nothing to do.
	create := func() []string { runs++; return []string{"--topic", fmt.Sprint("topic-", runs), "--partitions", "3"} }
	alter := func() []string {
		runs++
		return []string{
			"--entity-type",
			"topics",
			"--entity-name",
			"orders",
			"--add-config",
			fmt.Sprint("retention.ms=", 86400000+runs),
		}
	}
	peer := func(tool, verb string, args func() []string) cost {
		return bestOf(3, func() cost {
			return measure(t, kafka.V4.Command(t, tool, append(args(), "--"+verb, "--bootstrap-server", node.Addr)...))
		})
	}
	kdir := func(tool, verb string, args func() []string) cost {
		return bestOf(3, func() cost {
			return measure(t,
				kafka.KdirCommand(t, slices.Concat([]string{tool, verb, "--server-properties", node.Properties}, args())...))
		})
	}
	peerCreate, peerAlter := peer("topics", "create", create), peer("configs", "alter", alter)
	node.Stop()
	report(
		t,
		row{
			Name:     "topics create",
			Peer:     "kafka-topics --create",
			Aim:      fasterBy(30),
			PeerTime: peerCreate.Time,
			Kdir:     kdir("topics", "create", create),
		},
	)
	report(
		t,
		row{
			Name:     "configs alter",
			Peer:     "kafka-configs --alter",
			Aim:      fasterBy(30),
			PeerTime: peerAlter.Time,
			Kdir:     kdir("configs", "alter", alter),
		},
	)
}
