package cmd

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
)

// refusalOf returns what a command line prints, and fails the test if the command gets to run.
func refusalOf(t *testing.T, environ []string, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	a := newApp(ui.Streams{In: strings.NewReader(""), Out: &out, Err: &out}, func(string) string { return "" }, time.Now)
	a.environ = environ
	if code := a.execute(t.Context(), args); code == exitDone || a.running != nil {
		t.Errorf("%q kdir %q ran, and exits %d: %s", environ, args, code, &out)
	}
	return out.String()
}

func TestEveryEmptyFlagIsRefused(t *testing.T) {
	forEachValueFlag(Root(), func(command string, flag *pflag.Flag) {
		said := refusalOf(t, nil, append(strings.Fields(command), "--"+flag.Name+"=")...)
		if !strings.Contains(said, "--"+flag.Name) {
			t.Errorf("%s --%s= says %s", command, flag.Name, said)
		}
	})
	for _, args := range [][]string{
		{"--log-dir", "", "version"}, {"topics", "--delete", "-topic", ""}, {"kafka-consumer-groups", "--list", "--state", ""},
		{"topics", "delete", "--topic", "a", "--topic", ""}, {"topics", "delete", "--backup-dir", " "}, {"metrics", "-f", ""},
	} {
		if said := refusalOf(t, nil, args...); !strings.Contains(said, "is empty") {
			t.Errorf("%q says %s", args, said)
		}
	}
}

func TestEveryEmptyOrMisspeltVariableIsRefused(t *testing.T) {
	root := Root()
	for _, flag := range flagNames(root, func(f *pflag.Flag) bool { return has(f, isShared) }) {
		name := variableOf(flag)
		for variable, want := range map[string]string{
			name + "=": name + " is empty", name + "X=x": "did you mean", strings.ToLower(name) + "=x": "did you mean " + name, "KDRI" + name[4:] + "=x": "did you mean " + name,
		} {
			if err := checkVariables([]string{variable}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s gives %v", variable, err)
			}
		}
	}
	for _, command := range []string{"version", "kafka-topics"} {
		if said := refusalOf(t, []string{"KDIR_KEEP_UNRAED=true"},
			command); !strings.Contains(said, "did you mean KDIR_KEEP_UNREAD") {
			t.Errorf("%s says %s", command, said)
		}
	}
}

func TestVariablesOfOthersAreLeftAlone(t *testing.T) {
	environ := strings.Fields(
		"KDIR=/bin/kdir KDIR_VERSION=1 KDIR_BINARY=a KDIR_PATH=a KDIR_HOME= KDIR_IMAGE=a KDIR_PORT=1 KDIR_SERVICE_HOST=a KDIR_ACTIVE_HELP=0 LOG_DIR=",
	)
	if err := checkVariables(environ); err != nil {
		t.Error(err)
	}
}
