//go:build interop

package interop

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// dropInLinks is a directory that `make install-links` has filled.
type dropInLinks struct {
	t   *testing.T
	bin string
}

func installDropInLinks(t *testing.T) dropInLinks {
	t.Helper()
	bin := t.TempDir()
	if err := os.Symlink(kafka.KdirCommand(t).Path, filepath.Join(bin, "kdir")); err != nil {
		t.Fatal(err)
	}
	// -o keeps make from building kdir again under the other tests.
	kafka.Run(t, exec.CommandContext(t.Context(), "make", "-C", "..", "-o", "install", "install-links", "BINDIR="+bin)).OK()
	return dropInLinks{t, bin}
}

// run starts a link, or any other program with the links first in its path.
func (l dropInLinks) run(variable string, words ...string) kafka.Result {
	l.t.Helper()
	return kafka.Run(l.t, l.command(variable, words...))
}

func (l dropInLinks) command(variable string, words ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.t.Context(), "env", words...)
	cmd.Env = []string{"PATH=" + l.bin + ":" + os.Getenv("PATH"), kafka.LongKdirTimeout, variable}
	return cmd
}

// dropInOutput is what a script sees of a command.
type dropInOutput struct {
	Code   int
	Stdout string
	// Notices are the lines of standard error that a script may look for after a success.
	Notices string
}

var dropInNotice = regexp.MustCompile(`(?m)^(\n?(Warning: )?Consumer group '|WARN: |delete-config option).*\n`)

// dropInOracle is Kafka's own tools, in one JVM.
type dropInOracle struct {
	t        *testing.T
	requests io.Writer
	answers  *bufio.Reader
}

func startDropInOracle(t *testing.T) *dropInOracle {
	t.Helper()
	cmd := kafka.V4.Command(t, filepath.Join("testdata", "ToolServer.java"))
	requests, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	return &dropInOracle{t, requests, bufio.NewReader(answers)}
}

func (o *dropInOracle) run(words ...string) dropInOutput {
	o.t.Helper()
	class := map[string]string{
		"kafka-topics": "TopicCommand", "kafka-configs": "ConfigCommand", "kafka-log-dirs": "LogDirsCommand",
		"kafka-consumer-groups": "consumer.group.ConsumerGroupCommand", "kafka-get-offsets": "GetOffsetShell", "kafka-delete-records": "DeleteRecordsCommand",
		"kafka-broker-api-versions": "BrokerApiVersionsCommand",
		"kafka-acls":                "AclCommand",
	}[words[0]]
	fmt.Fprintln(o.requests, "org.apache.kafka.tools."+class+"\t"+strings.Join(words[1:], "\t"))
	answer, readErr := o.answers.ReadString('\n')
	status, encoded, _ := strings.Cut(strings.TrimSuffix(answer, "\n"), " ")
	encodedOut, encodedErr, _ := strings.Cut(encoded, " ")
	code, codeErr := strconv.Atoi(status)
	stdout, outErr := base64.StdEncoding.DecodeString(encodedOut)
	stderr, errErr := base64.StdEncoding.DecodeString(encodedErr)
	if err := errors.Join(readErr, codeErr, outErr, errErr); err != nil {
		o.t.Fatalf("%v: Kafka's tools gave no answer: %v", words, err)
	}
	return dropInSeen(kafka.Result{Code: code, Stdout: string(stdout), Stderr: string(stderr)})
}

var (
	dropInAddress  = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	dropInTopicID  = regexp.MustCompile(`TopicId: \S{22}`)
	dropInConfigs  = regexp.MustCompile(`\tConfigs: .*`)
	dropInConfig   = regexp.MustCompile(`[a-z0-9.]+=`)
	dropInReplicas = regexp.MustCompile(`\{"partition":[^]]*`)
	dropInLogDir   = regexp.MustCompile(`"logDir":"[^"]*/`)
	dropInSubject  = regexp.MustCompile(`^(?:\t?Topic: |(?:Dynamic|All) configs for )(\S+(?: \S+ are:)?)|^Default configs`)
)

// canonical undoes the orders that Kafka leaves to a hash map: of topics, of the
// configs in a topic's heading, and of a log dir's partitions.
func (o dropInOutput) canonical() dropInOutput {
	text := dropInConfigs.ReplaceAllStringFunc(o.Stdout, func(configs string) string {
		parted := dropInConfig.ReplaceAllString(strings.TrimPrefix(configs, "\tConfigs: ")+",", "\x00$0")
		return "\tConfigs: " + strings.Join(slices.Sorted(strings.SplitSeq(parted, "\x00")), "")
	})
	text = dropInReplicas.ReplaceAllStringFunc(text, func(replicas string) string {
		return strings.Join(slices.Sorted(strings.SplitAfterSeq(replicas+",", "},")), "")
	})
	type line struct{ subject, text string }
	var lines []line
	subject := ""
	for text := range strings.Lines(text) {
		if match := dropInSubject.FindStringSubmatch(text); match != nil {
			subject = match[1]
			if subject == "" {
				subject = "~" // the cluster's defaults come last
			}
		}
		lines = append(lines, line{subject, text})
	}
	slices.SortStableFunc(lines, func(a, b line) int { return strings.Compare(a.subject, b.subject) })
	o.Stdout = ""
	for _, l := range lines {
		o.Stdout += l.text
	}
	return o
}

// anonymous also hides what differs between clones of a node: new topics' ids, and the path.
func (o dropInOutput) anonymous() dropInOutput {
	o.Stdout = dropInLogDir.ReplaceAllString(dropInTopicID.ReplaceAllString(o.Stdout, "TopicId: ID"), `"logDir":"`)
	return o.canonical()
}

// unordered hides the order of lines and of quotas, which Kafka leaves to hash maps, and a broker's port.
func (o dropInOutput) unordered() dropInOutput {
	var lines []string
	for line := range strings.Lines(dropInAddress.ReplaceAllString(o.Stdout, "ADDRESS")) {
		if subject, values, found := strings.Cut(strings.TrimSuffix(line, "\n"), " are "); found {
			line = subject + " are " + strings.Join(slices.Sorted(strings.SplitSeq(values, ", ")), ", ") + "\n"
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	o.Stdout = strings.Join(lines, "")
	return o
}

func dropInSeen(r kafka.Result) dropInOutput {
	seen := dropInOutput{Code: r.Code, Stdout: r.Stdout}
	if r.Code == 0 {
		seen.Notices = strings.Join(dropInNotice.FindAllString(r.Stderr, -1), "")
	}
	return seen
}

// TestDropInWithABrokerDown compares the reports on partitions' health, which need replicas to differ.
func TestDropInWithABrokerDown(t *testing.T) {
	t.Parallel()
	links, oracle, cluster := installDropInLinks(t), startDropInOracle(t), kafka.StartCluster(t, kafka.V4, 3, kafka.LongSession)
	survivor := cluster.Nodes[0]
	for _, creation := range []string{
		"--topic spread --replica-assignment 1:2:3,2:1:3 --config min.insync.replicas=2",
		"--topic tight --replica-assignment 1:3,1:2 --config min.insync.replicas=2",
		"--topic lone --replica-assignment 3,1",
	} {
		links.run("KDIR_BOOTSTRAP_SERVER="+cluster.Addr, strings.Fields("kafka-topics.sh --create "+creation)...).OK()
		kafka.Eventually(t, "the topic to appear", func() error {
			if name := strings.Fields(creation)[1]; !slices.Contains(cluster.Topics(), name) {
				return fmt.Errorf("there is no %s", name)
			}
			return nil
		})
	}
	cluster.Offsets("lone")
	cluster.Nodes[2].Stop()

	for flags, partitions := range map[string]int{
		"": 6, "--under-replicated-partitions": 4, "--under-min-isr-partitions": 2, "--at-min-isr-partitions": 4,
		"--unavailable-partitions": 1, "--unavailable-partitions --at-min-isr-partitions --topic lone": 2,
	} {
		words := strings.Fields("kafka-topics --describe " + flags)
		// The ISRs may still be shrinking, so all three are asked again until they agree.
		kafka.Eventually(t, "kdir and Kafka to agree on "+flags, func() error {
			want := oracle.run(append(words, "--bootstrap-server", survivor.Addr)...).canonical()
			live := dropInSeen(links.run("KDIR_BOOTSTRAP_SERVER="+survivor.Addr, words...)).canonical()
			disk := dropInSeen(links.run("KDIR_SERVER_PROPERTIES="+survivor.Properties, words...)).canonical()
			if live != want || disk != want || strings.Count(want.Stdout, "\tPartition: ") != partitions {
				return fmt.Errorf("Kafka: %+v\nlive: %+v\ndisk: %+v", want, live, disk)
			}
			return nil
		})
	}
	for _, flags := range []string{"", "--broker-list 2 --topic-list tight", "--broker-list 1,3"} {
		words := strings.Fields("kafka-log-dirs --describe --bootstrap-server " + survivor.Addr + " " + flags)
		if want, got := oracle.run(
			words...).canonical(), dropInSeen(links.run("KDIR_LOG_DIR=unused", words...)).canonical(); got != want {
			t.Errorf("%v:\nKafka: %+v\nkdir: %+v", words, want, got)
		}
	}
	dropInCheckAudit(t, survivor)
}

// dropInCheckAudit holds `replicas audit` to what the wounded cluster really does with a write.
func dropInCheckAudit(t *testing.T, node *kafka.Node) {
	var audit struct {
		Topics []struct {
			Name    string
			AcksAll struct {
				Now int `json:"without_refusal_now"`
			} `json:"acks_all"`
		}
	}
	onDisk := node.Kdir("replicas", "audit", "-o", "json").Exits(3)
	if live := kafka.Kdir(t, "replicas", "audit", "-o", "json",
		"--bootstrap-server", node.Addr).Exits(3); live.Stdout != onDisk.Stdout {
		t.Errorf("the audit differs:\nlive %s\ndisk %s", live.Stdout, onDisk.Stdout)
	}
	onDisk.JSON(&audit)
	for _, topic := range audit.Topics[1:] { // the first has no leader to ask
		producer := node.Client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(1))
		err := producer.ProduceSync(node.Context(), &kgo.Record{Topic: topic.Name}).FirstErr()
		if refused := errors.Is(err, kerr.NotEnoughReplicas); refused != (topic.AcksAll.Now < 0) || err != nil && !refused {
			t.Errorf("%s: kdir says that %d more brokers may fail, and a write gives %v", topic.Name, topic.AcksAll.Now, err)
		}
	}
}

// TestDropInAsTyped runs five well-known lines through a shell, unchanged.
func TestDropInAsTyped(t *testing.T) {
	t.Parallel()
	const bootstrap = " --bootstrap-server localhost:9092"
	session := []struct{ line, prints string }{
		{
			"kafka-topics.sh --create --topic my-topic" + bootstrap + " --config retention.ms=86400000",
			"Created topic my-topic.\n",
		},
		{
			"kafka-configs.sh --alter --entity-type topics --entity-name my-topic" + bootstrap + " --add-config retention.bytes=10737418240",
			"Completed updating config for topic my-topic.\n",
		},
		{
			`kafka-configs.sh --alter --entity-type topics --entity-name config-data --add-config "cleanup.policy=compact,retention.bytes=1073741824"`,
			"Completed updating config for topic config-data.\n",
		},
		{
			"kafka-configs.sh --describe --entity-type topics --entity-name my-topic" + bootstrap,
			"Dynamic configs for topic my-topic are:\n  retention.bytes=10737418240 sensitive=false",
		},
		{
			"kafka-log-dirs.sh" + bootstrap + " --describe --topic-list my-topic",
			`"partitions":[{"partition":"my-topic-0","size":0,`,
		},
	}
	links := installDropInLinks(t)
	newDir := func() string {
		dir := filepath.Join(t.TempDir(), "kafka")
		links.run("KDIR_LOG_DIR="+dir, "kafka-topics", "--create", "--topic", "config-data").OK()
		return dir
	}
	check := func(variable, line, prints string) {
		result := links.run(variable, "sh", "-c", line).OK()
		if t.Logf("$ %s\n%s", line, result.Stdout); !strings.Contains(result.Stdout, prints) {
			t.Errorf("want %q", prints)
		}
	}
	dir := newDir()
	for _, step := range session {
		check("KDIR_LOG_DIR="+dir, strings.Replace(step.line, bootstrap, "", 1), step.prints)
	}

	node := kafka.OpenAsIs(t, kafka.V4, filepath.Join(newDir(), "server.properties"))
	node.Start()
	for _, step := range session {
		check("KDIR_BOOTSTRAP_SERVER="+node.Addr, step.line, step.prints) // the third line names no cluster
		// The broker makes its directory a moment after the creation.
		node.Offsets("my-topic")
	}
	if policy := node.Configs("config-data")["cleanup.policy"]; policy != "compact" {
		t.Errorf("config-data has the policy %s", policy)
	}
}
