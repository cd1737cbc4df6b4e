package transactions_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/transactions"
	"kdir/store"
	"kdir/store/storetest"
)

func list(t *testing.T, dir string, now time.Time) []view.Transaction {
	t.Helper()
	cluster, err := store.OpenCluster(storetest.Options(dir))
	storetest.Must(t, err)
	producers, err := view.New(view.Source{Nodes: cluster, Now: now}).Producers(t.Context())
	storetest.Must(t, err)
	listing := transactions.Of(producers)
	storetest.Must(t, listing.Err())
	return listing.Transactions
}

func TestPaymentsHoldsBackWhatTheCommittedConsumerMissed(t *testing.T) {
	for _, name := range storetest.SingleNodeFixtures() {
		dir := storetest.Fixture(t, name)
		open := list(t, dir, storetest.ExpectedNow(t, dir))
		if len(open) != 1 || open[0].Topic != "payments" || open[0].TransactionalID == nil ||
			open[0].Status != view.TransactionOpen {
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
	expect := func(want view.TransactionStatus) {
		t.Helper()
		if got := list(t, dir, later)[0].Status; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect(view.TransactionOverdue)

	coordinators := []string{
		filepath.Join(dir, "data", "__transaction_state-0"),
		filepath.Join(dir, "data", "__transaction_state-1"),
	}
	for _, path := range coordinators {
		storetest.Must(t, os.RemoveAll(path))
	}
	expect(view.TransactionUnknown)

	for _, path := range coordinators {
		storetest.Must(t, os.Mkdir(path, 0o755))
	}
	expect(view.TransactionHanging)
}
