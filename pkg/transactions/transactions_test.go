package transactions_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"kdir/pkg/transactions"
	"kdir/store"
	"kdir/store/storetest"
)

func list(t *testing.T, dir string, now time.Time) []transactions.Transaction {
	t.Helper()
	cluster, err := store.OpenCluster(storetest.Options(dir))
	storetest.Must(t, err)
	listing, err := transactions.List(t.Context(), cluster, cluster.Partitions(), now)
	storetest.Must(t, err)
	storetest.Must(t, listing.Err())
	return listing.Transactions
}

func TestPaymentsHoldsBackWhatTheCommittedConsumerMissed(t *testing.T) {
	for _, name := range storetest.SingleNodeFixtures() {
		dir := storetest.Fixture(t, name)
		open := list(t, dir, storetest.ExpectedNow(t, dir))
		if len(open) != 1 || open[0].Topic != "payments" || open[0].TransactionalID == nil || open[0].Status != transactions.Open {
			t.Fatalf("%s: got %+v, want one open transaction on payments", name, open)
		}
		beyond := func(records []storetest.ExpectedRecord) (n int64) {
			for _, r := range records {
				if r.Topic == "payments" && r.Offset >= int64(open[0].FirstOffset) {
					n++
				}
			}
			return n
		}
		got := fmt.Sprint(beyond(storetest.ExpectedCommitted(t, dir)), beyond(storetest.ExpectedRecords(t, dir)))
		if want := fmt.Sprint(0, open[0].HeldBack); got != want {
			t.Errorf("%s: the committed and uncommitted consumers got %s records from its first offset, want %s", name, got, want)
		}
	}
}

func TestStatusFollowsTheCoordinator(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	later := storetest.ExpectedNow(t, dir).Add(time.Hour)
	expect := func(want transactions.Status) {
		t.Helper()
		if got := list(t, dir, later)[0].Status; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect(transactions.Overdue)

	coordinators := []string{filepath.Join(dir, "data", "__transaction_state-0"), filepath.Join(dir, "data", "__transaction_state-1")}
	for _, path := range coordinators {
		storetest.Must(t, os.RemoveAll(path))
	}
	expect(transactions.Unknown)

	for _, path := range coordinators {
		storetest.Must(t, os.Mkdir(path, 0o755))
	}
	expect(transactions.Hanging)
}
