//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
)

func TestABrokerOnACopyLeavesTheBakedOriginalAlone(t *testing.T) {
	t.Parallel()
	golden, job := filepath.Join(t.TempDir(), "golden"), filepath.Join(t.TempDir(), "job")
	kafka.Kdir(t, "topics", "create", "--log-dir", golden, "--topic", "baked", "--override", "ssl.key.password=unused").OK()
	must(t, exec.Command("cp", "-a", golden, job).Run())

	// From inside the directory, on the file as it is.
	node := kafka.OpenAsIs(t, kafka.V4, filepath.Join(job, "server.properties"))
	node.Start()
	node.CreateTopic("copy-only", 1)
	node.CheckWritable("baked", "copy-only")
	node.Kdir("retention", "run", "--bootstrap-server", node.Addr).OK()
	node.Stop()
	node.CheckLog()
	if listed := node.Kdir("topics", "list").OK().Stdout; !strings.Contains(listed, "copy-only") {
		t.Errorf("the copy has only:\n%s", listed)
	}
	if _, err := os.Stat(filepath.Join(golden, "copy-only-0")); err == nil {
		t.Error("the copy's broker wrote to the original")
	}

	// From elsewhere, with the command that kdir prints.
	node.Dir = t.TempDir()
	node.Properties = filepath.Join(golden, "server.properties")
	node.Overrides = []string{"log.dirs=" + golden}
	node.Start()
	if topics := node.Topics(); !slices.Equal(topics, []string{"baked"}) || node.Offsets("baked")[0].End != 0 {
		t.Errorf("the original has the topics %v, and %+v", topics, node.Offsets("baked"))
	}
}
