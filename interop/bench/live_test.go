//go:build bench

package bench

import (
	"fmt"
	"testing"

	"kdir/interop/internal/kafka"
)

func TestLiveTopicsDescribe(t *testing.T) {
	node := kafka.Start(t, kafka.V4)
	for i := range 20 {
		node.CreateTopic(fmt.Sprint("topic-", i), 6, "retention.ms=86400000")
	}
	// A broker in service has long since compiled the code that answers both.
	for range 50 {
		kafka.Kdir(t, "topics", "describe", "--bootstrap-server", node.Addr).OK()
	}
	peer := bestOf(3, func() cost {
		return measure(t, kafka.V4.Command(t, "topics", "--bootstrap-server", node.Addr, "--describe"))
	})
	report(t, row{
		Name:     "topics describe, live, with sizes and offsets",
		Peer:     "kafka-topics --describe",
		Aim:      fasterBy(30),
		Kdir:     timeKdir(t, "topics", "describe", "--bootstrap-server", node.Addr),
		PeerTime: peer.Time,
	})
}
