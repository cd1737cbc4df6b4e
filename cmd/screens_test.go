package cmd

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
	"kdir/store/storetest"
)

// TestScreens replays the sessions in testdata/screens and compares all that they print.
// UPDATE_SCRIPTS=1 rewrites them; to add a screen, add its "$ kdir" line and read the diff.
//
// A session's first line names its fixture, and BROKER stands for the example cluster.
// Lines of standard error start with "! ".
func TestScreens(t *testing.T) {
	for _, path := range screenFiles(t) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want := string(storetest.OK(os.ReadFile(path)))
			got := replay(t, want)
			if os.Getenv("UPDATE_SCRIPTS") != "" {
				storetest.Must(t, os.WriteFile(path, []byte(got), 0o644))
			} else if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
				t.Errorf("the screens have changed (-want +got); UPDATE_SCRIPTS=1 accepts that:\n%s", diff)
			}
		})
	}
}

func TestEveryCommandHasAScreen(t *testing.T) {
	var sessions string
	for _, path := range screenFiles(t) {
		sessions += string(storetest.OK(os.ReadFile(path)))
	}
	var check func(*cobra.Command)
	check = func(c *cobra.Command) {
		for _, child := range c.Commands() {
			check(child)
		}
		// These print the build, a shell's script and the help, which have their own tests.
		exempt := regexp.MustCompile(`^kdir (version|completion|help)`).MatchString(c.CommandPath())
		if !c.HasSubCommands() && !exempt && !strings.Contains(sessions, "\n$ "+c.CommandPath()) {
			t.Errorf("%s has no screen in testdata/screens", c.CommandPath())
		}
	}
	check(Root())
}

func screenFiles(t *testing.T) []string {
	paths := storetest.OK(filepath.Glob(filepath.Join(storetest.OK(filepath.Abs("../testdata/screens")), "*.txt")))
	if len(paths) == 0 {
		t.Fatal("testdata/screens has no sessions")
	}
	return paths
}

// unsteady is what differs between runs and machines, and what a screen has in its place.
var unsteady = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`\b(\d{6})-[a-z2-7]{8}\b`), "$1-RANDOMID"},
	{regexp.MustCompile(`(?m)^(10\d  c\d:9093  )\S{22}$`), "${1}ID"},
	{regexp.MustCompile(`(Producer     |that producer )\d+`), "${1}ID"},
	{regexp.MustCompile(`(Last write   |--now is )\S+`), "${1}TIME"},
	{regexp.MustCompile(`in \d+ files of`), "in N files of"},
	{regexp.MustCompile(`That took .* to map`), "That took TIME to map"},
	{regexp.MustCompile(`(kdir_dir_(free|total)_bytes\S+) \S+`), "$1 SIZE"},
	{
		regexp.MustCompile(
			`(node\.kdir \(|files of |[Ff]reed? |log, |Metadata takes |Leftovers hold |dir has )` + sizePattern + `( free \([\d.]+%\))?`,
		),
		"${1}SIZE",
	},
}

const sizePattern = `[\d.]+ [kMGTP]?B\b`

var (
	volumeTable = regexp.MustCompile(`(?m)^(DIR|TOPIC|PARTITION|BROKER) .* (ON DISK|FREE|OF)\b.*\n(.+\n)*`)
	volumeCell  = regexp.MustCompile(sizePattern + `|[\d.]+%`)
	padding     = regexp.MustCompile(`  +`)
)

// steady masks what the file system and chance decide. A table with such sizes loses its alignment too.
func steady(screen string, onDisk bool) string {
	for _, u := range unsteady {
		screen = u.pattern.ReplaceAllString(screen, u.with)
	}
	if !onDisk {
		return screen
	}
	return volumeTable.ReplaceAllStringFunc(screen, func(table string) string {
		return padding.ReplaceAllString(volumeCell.ReplaceAllString(table, "SIZE"), "  ")
	})
}

func replay(t *testing.T, session string) string {
	heading, _, _ := strings.Cut(session, "\n")
	dir := storetest.OK(filepath.EvalSymlinks(storetest.Fixture(t, strings.TrimPrefix(heading, "fixture "))))
	t.Chdir(dir)
	writeExampleFiles(t, dir)
	now, broker := time.Date(2026, 12, 25, 6, 0, 0, 0, time.UTC), ""
	if _, err := os.Stat("expected/now"); err == nil {
		now = storetest.ExpectedNow(t, dir)
	}
	if strings.Contains(session, "--bootstrap-server BROKER") {
		broker = newExampleCluster(t, "data", now).ListenAddrs()[0]
	}
	screens := heading + "\n"
	for _, match := range regexp.MustCompile(`(?m)^\$ kdir (.*)$`).FindAllStringSubmatch(session, -1) {
		env := map[string]string{"KDIR_SETTINGS": os.DevNull}
		if !namesTarget.MatchString(match[1]) {
			env["KDIR_SERVER_PROPERTIES"] = "server.properties"
		}
		var out, errs strings.Builder
		a := newApp(ui.Streams{In: strings.NewReader(""), Out: &out, Err: &errs},
			func(name string) string { return env[name] }, func() time.Time { return now })
		exit := a.execute(t.Context(), commandWords(strings.ReplaceAll(match[1], "BROKER", broker)))
		for line := range strings.Lines(errs.String()) {
			out.WriteString("! " + line)
		}
		if exit != exitDone {
			fmt.Fprintf(&out, "[exit %d]\n", exit)
		}
		screen := strings.ReplaceAll(out.String(), dir, "WORK")
		if broker != "" {
			screen = strings.ReplaceAll(screen, broker, "BROKER")
		}
		screens += "\n" + match[0] + "\n" + steady(screen, broker == "")
	}
	return screens
}
