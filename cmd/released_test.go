package cmd

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"kdir/store/storetest"
)

// upgradeSteps holds the released examples that no longer run, by a part of the line, with the words of their step in CHANGELOG.md.
var upgradeSteps = map[string]string{
	"--topic orders --input json --repartition":             "A tombstone for a topic whose keys lie elsewhere",
	"--topic profiles --key-separator : --null-marker NULL": "A tombstone for a topic whose keys lie elsewhere",
	"topics --topic orders --bootstrap-server broker1:9092": "`topics restore --bootstrap-server` on a topic that exists",
}

// TestReleasedExamplesRun runs the lines of the released help and manual that TestExamplesRun does not.
func TestReleasedExamplesRun(t *testing.T) {
	current := append(helpExamples(Root()), manualExamples(t)...)
	changelog := string(storetest.OK(os.ReadFile("../CHANGELOG.md")))
	for _, line := range commandLines(string(storetest.OK(os.ReadFile("testdata/examples-0.1.0.txt")))) {
		if slices.Contains(current, line) {
			continue
		}
		t.Run(exampleName(line), func(t *testing.T) {
			t.Parallel()
			for part, step := range upgradeSteps {
				if strings.Contains(line, part) {
					if !strings.Contains(changelog, step) {
						t.Errorf("%s: CHANGELOG.md lacks %q", line, step)
					}
					return
				}
			}
			runExample(t, line)
		})
	}
}

func TestWhatTheReleaseWroteOpensWhole(t *testing.T) {
	dir := t.TempDir()
	storetest.Must(t, exec.CommandContext(t.Context(), "tar", "xzf", "testdata/made-by-0.1.0.tar.gz", "-C", dir).Run())
	for line, want := range map[string]string{
		"records read --topic events -o kafka":                     "1\n1\n3\n3\n",
		"records read --topic profiles -o kafka":                   "3\n3\n",
		"segments verify":                                          "no damage",
		"log-dirs check -o json":                                   `"findings":[]`,
		"groups describe --group billing -o json":                  `"lag":4`,
		"configs describe --entity-type users --entity-name alice": "producer_byte_rate",
		"topics apply -f topics.toml --dry-run":                    "Nothing",
		"contexts list --settings settings.toml":                   "prod",
		"contexts list --settings overrides.toml":                  "prod",
		"assert -f rules.toml; test $? = 3":                        "1 passed, 4 failed",
	} {
		command := exec.CommandContext(t.Context(), "sh", "-c", "kdir "+line)
		command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "KDIR_LOG_DIR=data", "CLOCK=2026-12-25T06:00:00Z"}
		if output, err := command.CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: %v; want %q in:\n%s", line, err, want, output)
		}
	}
}
