//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

// The other tests trust the harness to see what Kafka's own consumer sees, to
// stay silent on a healthy node and to speak up on a damaged one.

func TestHarnessSeesWhatTheJavaConsumerSaw(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "kraft-4.4")
	node := kafka.Open(t, kafka.V4, dir)
	node.Start()
	if diff := kafka.Diff(storetest.ExpectedRecords(t, dir), node.Consume(kafka.Uncommitted)); diff != "" {
		t.Error(diff)
	}
	if diff := kafka.Diff(storetest.ExpectedCommitted(t, dir), node.Consume(kafka.Committed)); diff != "" {
		t.Error(diff)
	}
	node.Stop()
	node.CheckLog()

	must(t, os.Remove(filepath.Join(node.LogDir(), ".kafka_cleanshutdown")))
	node.Start()
	if complaints := strings.Join(node.Complaints(), ""); !strings.Contains(complaints, "Recovering") {
		t.Errorf("a recovery after a clean stop went unnoticed; complaints: %s", complaints)
	}
	node.Kill()

	must(t, os.Mkdir(filepath.Join(node.LogDir(), "lost+found"), 0o755))
	if err := node.TryStart(); err == nil || !strings.Contains(err.Error(), "lost+found") {
		t.Errorf("a start beside a foreign directory gave %v", err)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
