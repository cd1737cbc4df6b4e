//go:build interop && full

package interop

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// TestRollingRestart follows that runbook under load, and then those that move replicas, each with its own ACLs.
func TestRollingRestart(t *testing.T) {
	t.Parallel()
	r := startRunbookCluster(t, kafka.FormatCluster(t, kafka.V4, 3, append([]string{kafka.LongSession}, runbookAuthorizer...)...))
	r.CreateReplicatedTopic("orders", 3, 3, "min.insync.replicas=2")
	r.place("lone", []int32{2})
	r.until(3, "lone-0 2 2 0 1 offline", func() kafka.Result { return r.as("restart", "replicas check --without 2") })
	r.says(r.as("restart", "replicas check --without 2 --topic orders"), 0, "Yes: node 2 may stop now")
	r.says(r.as("restart", "replicas check --without 1 --without 3 --topic orders"), 3, "under its minimum",
		"1 of 3 controllers would be left")
	r.says(r.as("restart", "replicas check --without 4"), 2, "no broker or controller 4")
	r.write("lone", 50)
	r.says(r.as("balance", "replicas balance --topic lone --replication-factor 3 --yes"), 0)

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	acknowledged := 0
	producer := r.Client()
	load.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if err := producer.ProduceSync(t.Context(),
				&kgo.Record{Topic: "orders", Partition: int32(acknowledged % 3)}).FirstErr(); err != nil {
				t.Error(err)
				return
			}
			acknowledged++
		}
	})
	defer load.Wait()
	defer stop()
	inSync := []string{"brokers_down == 0", "controllers_down == 0", "under_replicated_partitions == 0"}
	r.says(r.as("restart", "assert --wait 2m", inSync...), 0)
	for i, node := range r.Nodes {
		r.says(r.as("restart", fmt.Sprint("replicas check --without ", i+1)), 0, "may stop now")
		node.Stop()
		next := fmt.Sprint("replicas check --timeout 30s --without ", (i+1)%3+1)
		if result := r.as("restart", next); result.Code == 0 {
			t.Errorf("right after a stop, the next node may stop too:\n%s", result.Stdout)
		}
		r.until(3, "1 of 3 controllers would be left", func() kafka.Result { return r.as("restart", next) })
		r.says(r.as("restart", "assert --wait 1s", inSync...), 3)
		node.Start()
		r.says(r.as("restart", "assert --wait 2m", inSync...), 0)
	}
	stop()
	load.Wait()
	if got := len(r.Consume(kafka.Uncommitted, "orders")); got != acknowledged || got == 0 {
		t.Errorf("%d records were acknowledged, and %d are there", acknowledged, got)
	}
	for _, node := range r.Nodes {
		if strings.Contains(node.Log(), "NotEnoughReplicas") {
			t.Errorf("the broker on %s refused writes", node.Addr)
		}
	}

	// The lossless way out of a full disk, when every broker has the topic: drop, free, add again.
	third := r.Nodes[2]
	third.Stop()
	r.awaitISR("lone", 1, 2)
	r.says(r.as("balance", "replicas balance --drain 3 --topic lone --replication-factor 2 --yes"), 0)
	r.says(r.on(third, "retention run --until-free 100% --yes"), 1, "Removed this node's copy of lone-0",
		"Drop this broker's replicas of orders", "--drain 3 --topic orders --replication-factor 2")
	third.Start()
	r.says(r.as("restart", "assert --wait 2m", inSync...), 0)
	r.says(r.as("balance", "replicas balance --topic lone --replication-factor 3 --yes"), 0)
	r.awaitISR("lone", 1, 2, 3)
	r.says(r.as("outage", "replicas compare --topic lone"), 0)
	r.says(r.as("elect", "replicas elect"), 0)
	if got := len(r.Consume(kafka.Uncommitted, "lone")); got != 50 {
		t.Errorf("lone has %d of its 50 records", got)
	}
}
