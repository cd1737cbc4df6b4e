package cmd

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"kdir/store/storetest"
)

// TestExamplesRun runs every kdir line of the help and of the manual, each on a
// fresh copy of a broker-written directory that stands in for the paths shown.
// Servers of the test's own stand in for the brokers and buckets.
func TestExamplesRun(t *testing.T) {
	lines := append(helpExamples(Root()), manualExamples(t)...)
	slices.Sort(lines)
	lines = slices.Compact(lines)
	if len(lines) < 100 {
		t.Fatalf("found only %d examples", len(lines))
	}
	for _, line := range lines {
		t.Run(exampleName(line), func(t *testing.T) {
			t.Parallel()
			runExample(t, line)
		})
	}
}

func exampleName(line string) string {
	words := strings.Fields(strings.TrimPrefix(line, exportNode))
	return strings.Join(words[1:min(3, len(words))], " ")
}

// exportNode is what some runbooks ask for once, before all their commands.
const exportNode = "export KDIR_SERVER_PROPERTIES=/etc/kafka/server.properties; "

var kdirLine = regexp.MustCompile(`(^|[|;] )kdir `)

func commandLines(text string) (lines []string) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
		line = strings.TrimSpace(line)
		if kdirLine.MatchString(line) && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}

func helpExamples(c *cobra.Command) []string {
	lines := commandLines(c.Example)
	for _, child := range c.Commands() {
		lines = append(lines, helpExamples(child)...)
	}
	return lines
}

func manualExamples(t *testing.T) (lines []string) {
	pages, _ := filepath.Glob("../docs/*.md")
	runbooks, _ := filepath.Glob("../docs/runbooks/*.md")
	script, session := regexp.MustCompile("(?s)```sh\n(.*?)```"), regexp.MustCompile(`(?m)^\$ (.*)$`)
	for _, page := range slices.Concat(pages, runbooks, []string{"../README.md"}) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		exports := slices.Contains(runbooks, page) && strings.Contains(string(text), strings.TrimSuffix(exportNode, "; "))
		for _, match := range append(script.FindAllSubmatch(text, -1), session.FindAllSubmatch(text, -1)...) {
			for _, line := range commandLines(string(match[1])) {
				if exports && brokerFlag.MatchString(line) { // the others get the variable anyway
					line = exportNode + line
				}
				lines = append(lines, line)
			}
		}
	}
	return lines
}

var examplePaths = strings.NewReplacer(
	"/etc/kafka/server.properties", "server.properties",
	"/var/lib/kafka", "data",
	"/disk2/kafka", "disk2", "/mnt/broker2/data", "replica/data",
	"/mnt/node2/kafka --topic orders", "node2/data --topic acks-one",
	"/mnt/node1/kafka", "node1/data", "/mnt/node2/kafka", "node2/data", "/mnt/node3/kafka", "node3/data",
	"/mnt/spare", "spare",
	"--until-free 20%", "--until-free 1MB", // which any machine has
)

const exampleController = "process.roles=controller\ncontroller.listener.names=CONTROLLER\ncontroller.quorum.bootstrap.servers=c1:9093,c2:9093,c3:9093\n"

// exampleFiles are the inputs that examples name.
var exampleFiles = map[string]string{
	"topics.toml":            "[topics.orders]\npartitions = 3\nconfigs = { \"retention.ms\" = \"7d\" }\n",
	"controller.properties":  exampleController + "node.id=101\nlisteners=CONTROLLER://c1:9093\nlog.dirs=c1\n",
	"controller2.properties": exampleController + "node.id=102\nlisteners=CONTROLLER://c2:9093\nlog.dirs=c2\n",
	"offsets.json":           `{"partitions":[{"topic":"orders","partition":0,"offset":100}]}`,
	"client.properties":      "security.protocol=PLAINTEXT\n",
	"contexts.toml":          "context = \"test\"\n[contexts.test]\nlog-dir = \"data\"\n[contexts.prod]\nbootstrap-server = \"broker1:9092\"\n",
	"sent.txt":               "1\n2\n",
}

// examplePreludes make what an example takes for granted, by a word that it has.
var examplePreludes = map[string]string{
	"--topic 'test-*'":    "kdir topics create --log-dir data --topic test-1",
	"--from node.kdir":    "kdir metadata backup --log-dir data --to node.kdir",
	"--from broker1.kdir": "for n in 1 2 3; do kdir metadata backup --log-dir data --to broker$n.kdir; done",
	"recovered.kdir": "kdir metadata recover --server-properties controller.properties --from data --initial-controllers 101@c1:9093,102@c2:9093,103@c3:9093 --yes" +
		" && kdir metadata backup --server-properties controller.properties --to recovered.kdir",
	"--topic tiers":           "kdir topics create --log-dir data --topic tiers --partitions 3",
	"profiles-copy":           "kdir topics create --log-dir data --topic profiles-copy --partitions 3",
	"--group 'test-*'":        "kdir groups reset-offsets --bootstrap-server localhost:9092 --group test-1 --topic orders --to-earliest --yes",
	"append lost.jsonl":       `echo '{"value":"a"}' >lost.jsonl`,
	"orders-dlq":              "kdir topics create --log-dir data --topic orders-dlq",
	"diff before.json":        "kdir groups describe -o json >before.json",
	"from /mnt/spare/topics":  "kdir topics backup --log-dir data --topic orders --to spare/topics",
	"dir /mnt/spare/topics":   "kdir topics backup --log-dir data --topic orders --to spare/topics",
	"from /mnt/spare/removed": "kdir retention run --server-properties server.properties --topic orders --backup-dir spare/removed --yes",
}

func runExample(t *testing.T, line string) {
	script := examplePaths.Replace(line)
	if outside := regexp.MustCompile(`[ =]/[a-z]+/`).FindString(script); outside != "" {
		t.Fatalf("%s: %s has no stand-in in examplePaths", line, outside)
	}
	dir, now := exampleNode(t, script)
	for word, prelude := range examplePreludes {
		if strings.Contains(line, word) {
			script = prelude + " && " + script
		}
	}
	script, env := withExampleServers(t, script, dir, now)
	command := exec.CommandContext(t.Context(), "sh", "-c", script)
	command.Dir = dir
	command.Env = slices.Concat(env, []string{"PATH=" + os.Getenv("PATH"), "CLOCK=" + now.Format(time.RFC3339)})
	if !regexp.MustCompile(`--log-dir|--server-properties|--bootstrap-server|node1/|capacity`).MatchString(script) {
		command.Env = append(command.Env, "KDIR_SERVER_PROPERTIES=server.properties")
	}
	output, err := command.CombinedOutput()
	// Off a terminal, a command that would ask stops and says so.
	if code := command.ProcessState.ExitCode(); code != exitDone && code != exitFound &&
		!strings.Contains(string(output), "Pass --yes to go ahead") {
		t.Errorf("%s: %v\n%.1500s", line, err, output)
	}
}

func exampleNode(t *testing.T, script string) (dir string, now time.Time) {
	switch {
	case brokerFlag.MatchString(script) && !regexp.MustCompile(`data|server\.properties`).MatchString(script):
		dir, now = t.TempDir(), time.Now().Add(time.Hour) // well past the writes that kfake stamps
	case strings.Contains(script, "node1/"), strings.Contains(script, "node2/"):
		dir, now = storetest.Fixture(t, "cluster-4.4"), time.Date(2026, 12, 25, 6, 0, 0, 0, time.UTC)
	case strings.Contains(script, "disk2"):
		dir = storetest.Fixture(t, "kraft-4.4-jbod-killed")
	default:
		dir = storetest.Fixture(t, "kraft-4.4")
	}
	if now.IsZero() {
		now = storetest.ExpectedNow(t, dir)
	}
	if strings.Contains(script, "replica/") {
		if err := storetest.Unpack("kraft-4.4", filepath.Join(dir, "replica")); err != nil {
			t.Fatal(err)
		}
	}
	writeExampleFiles(t, dir)
	return dir, now
}
