//go:build interop && full

package interop

import (
	"strings"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// The broker must agree that a transaction hangs, and the line that kdir prints must end it.
func TestTransactionsAbortLineEndsAHangingOne(t *testing.T) {
	t.Parallel()
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "payments", Fill: func(log *storetest.Log) {
		yesterday := record.TimestampOf(time.Now().Add(-20 * time.Hour))
		log.Add(storetest.Record(yesterday, "k", "before"))
		log.Append(
			storetest.Batch{
				Records:       []record.Record{storetest.Record(yesterday, "k", "hangs")},
				Producer:      7,
				Transactional: true,
			},
		)
		log.Add(storetest.Record(yesterday, "k", "after"))
	}}}})
	node := kafka.Open(t, kafka.V4, dir)
	var listing struct {
		Transactions []struct {
			Status       string
			HeldBack     int64  `json:"held_back_offsets"`
			AbortCommand string `json:"abort_command"`
		}
	}
	node.Kdir("transactions", "list", "-o", "json").OK().JSON(&listing)
	if len(listing.Transactions) != 1 || listing.Transactions[0].Status != "hanging" || listing.Transactions[0].HeldBack != 2 {
		t.Fatalf("got %+v, want one hanging transaction that holds back 2 offsets", listing)
	}
	node.Start()
	if visible := node.Consume(kafka.Committed); len(visible) != 1 {
		t.Errorf("a read_committed consumer got %d records, want 1", len(visible))
	}
	found := kafka.V4.Tool(t, "transactions", "--bootstrap-server", node.Addr, "find-hanging", "--topic", "payments").OK()
	if !strings.Contains(found.Stdout, "payments") {
		t.Errorf("Kafka finds no hanging transaction:\n%s", found.Stdout)
	}

	words := strings.Fields(strings.Replace(listing.Transactions[0].AbortCommand, "HOST:PORT", node.Addr, 1))
	kafka.V4.Tool(t, "transactions", words[1:]...).OK()
	if visible := node.Consume(kafka.Committed); len(visible) != 2 {
		t.Errorf("after the abort a read_committed consumer got %d records, want 2", len(visible))
	}
	if node.Kdir("transactions", "list", "-o", "json").OK().JSON(&listing); len(listing.Transactions) > 0 {
		t.Errorf("after the abort kdir still lists %+v", listing)
	}
}
