package cmd

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kdir/pkg/base/ui"
)

func TestCredentialsGoOnlyToTheirOwnCluster(t *testing.T) {
	settings := filepath.Join(t.TempDir(), "kdir.toml")
	text := "[contexts.prod]\nbootstrap-server = 'prod'\ncommand-config = '/prod'\n[contexts.test]\nbootstrap-server = 'test'\n"
	if err := os.WriteFile(settings, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	both := map[string]string{"KDIR_BOOTSTRAP_SERVER": "variable", "KDIR_COMMAND_CONFIG": "/variable"}
	for _, c := range []struct {
		flags     string
		variables map[string]string
		want      string
	}{
		{"--context prod", both, "prod /prod"},
		{"--context test", both, "test "},
		{"--context test", map[string]string{"KDIR_COMMAND_CONFIG": "/variable"}, "test "},
		{"--context prod --bootstrap-server typed", nil, "typed "},
		{"--context prod --bootstrap-server prod", nil, "prod /prod"},
		{"--context prod --command-config /typed", nil, "prod /typed"},
		{"--bootstrap-server typed", both, "typed "},
		{"--bootstrap-server typed", map[string]string{"KDIR_COMMAND_CONFIG": "/variable"}, "typed /variable"},
		{"", map[string]string{"KDIR_CONTEXT": "prod", "KDIR_BOOTSTRAP_SERVER": "variable"}, "variable "},
	} {
		a := newApp(ui.Streams{Out: io.Discard, Err: io.Discard}, func(name string) string { return c.variables[name] }, time.Now)
		// No address has a port, so none is dialled.
		a.execute(t.Context(), append([]string{"topics", "list", "--settings", settings}, strings.Fields(c.flags)...))
		if got := a.cluster.Servers + " " + a.cluster.CommandConfig; got != c.want {
			t.Errorf("%q with %v leads to %q, want %q", c.flags, c.variables, got, c.want)
		}
	}
}
