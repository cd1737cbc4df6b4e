package cmd

import (
	"bufio"
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/store/storetest"
)

// probe is a plan that lets a test act while a change is under way.
type probe struct{ during func() }

func (probe) Print(*ui.Page) {}
func (probe) Changes() []change.Change {
	return []change.Change{{Action: "append_records", Topic: "orders"}}
}
func (probe) Loss() change.Loss { return change.Loss{} }
func (probe) Verdict() error    { return nil }

func (p probe) Apply(context.Context, change.Env) (change.Report, error) {
	p.during()
	return p, nil
}

func runAudited(t *testing.T, auditLog string, during func()) error {
	a := newApp(ui.Streams{Out: &strings.Builder{}, Err: &strings.Builder{}}, func(string) string { return "" }, time.Now)
	a.auditLog, a.running = auditLog, &cobra.Command{Use: "probe"}
	return a.applyPlan(t.Context(), probe{during}, nil, nil)
}

// So even kill -9 leaves a trace.
func TestTheIntentIsLoggedBeforeTheChange(t *testing.T) {
	path, logged := filepath.Join(t.TempDir(), "audit.jsonl"), ""
	storetest.Must(t, runAudited(t, path, func() { logged = string(storetest.OK(os.ReadFile(path))) }))
	if !strings.Contains(logged, `"will":"append records","topic":"orders"`) || strings.Contains(logged, "end_run") {
		t.Errorf("during the change the log held %s", logged)
	}
}

func TestACollectorThatLeavesAfterTheIntentFailsTheRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "collector")
	storetest.Must(t, syscall.Mkfifo(path, 0o600))
	collector := storetest.OK(os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0))
	err := runAudited(t, path, func() {
		storetest.OK(bufio.NewReader(collector).ReadString('\n'))
		storetest.Must(t, collector.Close())
	})
	if err == nil || !strings.Contains(err.Error(), "the audit log lacks them") ||
		!strings.Contains(err.Error(), `"action":"append_records"`) {
		t.Errorf("got %v", err)
	}
}
