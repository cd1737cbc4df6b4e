//go:build interop

package interop

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

// dropInTriplets are three clones of a node. They get the same command lines: through
// Kafka's tools, through the links on a broker, and through the links on disk.
type dropInTriplets struct {
	t                    *testing.T
	links                dropInLinks
	oracle               *dropInOracle
	theirs, ours, onDisk *kafka.Node
	changes              int
	lines                int
	facts                clusterFacts // of theirs, after the last line
	reported             string       // the last difference in facts, which later lines would repeat
}

// settle returns once both brokers have applied every earlier change. It makes one
// more, which none of the compared lines shows, and waits to see it.
func (d *dropInTriplets) settle() {
	d.changes++
	entity := kadm.ClientQuotaEntity{{Type: "client-id", Name: new(markerClient)}}
	change := kadm.AlterClientQuotaEntry{
		Entity: entity,
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: float64(d.changes)}},
	}
	marker := []kadm.DescribeClientQuotaComponent{{Type: "client-id", MatchName: new(markerClient)}}
	for _, node := range []*kafka.Node{d.theirs, d.ours} {
		_, err := node.Admin().AlterClientQuotas(node.Context(), []kadm.AlterClientQuotaEntry{change})
		must(d.t, err)
		kafka.Eventually(d.t, "the broker to catch up", func() error {
			quotas, err := node.Admin().DescribeClientQuotas(node.Context(), true, marker)
			if err != nil || len(quotas) == 0 || quotas[0].Values[0].Value != float64(d.changes) {
				return fmt.Errorf("the quotas are %v: %w", quotas, err)
			}
			return nil
		})
	}
}

// play compares each line of a script in testdata, in the form that seen gives to an output.
func (d *dropInTriplets) play(script string, fill *strings.Replacer, seen func(dropInOutput) dropInOutput) {
	for line := range strings.Lines(string(storetest.OK(os.ReadFile(filepath.Join("testdata", script))))) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			d.compare(line, fill, seen)
		}
	}
}

// addressed fills in a node's addresses, and adds --bootstrap-server to a line that names none.
func addressed(words []string, node *kafka.Node) []string {
	_, port, _ := strings.Cut(node.Addr, ":")
	_, controller, _ := strings.Cut(node.Property("listeners"), "CONTROLLER://")
	fill := strings.NewReplacer("$BROKER", node.Addr, "$PORT", port, "$CONTROLLER", controller)
	line := strings.Join(words, "\t")
	if fill.Replace(line) == line {
		line += "\t--bootstrap-server\t$BROKER"
	}
	return strings.Split(fill.Replace(line), "\t")
}

func (d *dropInTriplets) compare(line string, fill *strings.Replacer, seen func(dropInOutput) dropInOutput) {
	d.lines++
	command, liveOnly := strings.CutPrefix(line, "live ")
	command, stricter := strings.CutPrefix(command, "stricter ")
	words := strings.Fields(fill.Replace(command))
	want := seen(d.oracle.run(addressed(words, d.theirs)...))
	files := fileSizes(d.t, d.onDisk.LogDir())
	results := map[string]kafka.Result{"live": d.links.run("KDIR_OUTPUT=json", addressed(words, d.ours)...)}
	if !liveOnly {
		results["disk"] = d.links.run("KDIR_SERVER_PROPERTIES="+d.onDisk.Properties, words...)
	}
	reportsError := want.Code != 0 || strings.Contains(strings.ToLower(want.Stdout), "error: ")
	for backEnd, result := range results {
		got := seen(dropInSeen(result))
		agrees := got == want
		if stricter {
			agrees = want.Code == 0 && reportsError && got.Code == 1
		}
		if !agrees || got.Code != 0 && result.Stderr == "" {
			d.t.Errorf("%s: %s\nKafka exits %d with\n%s%s\nkdir exits %d with\n%s%s",
				backEnd, line, want.Code, want.Stdout, want.Notices, got.Code, got.Stdout, result.Stderr)
		}
		if strings.Contains(result.Stdout+result.Stderr, "-secret") {
			d.t.Errorf("%s: %s\na password was printed:\n%s%s", backEnd, line, result.Stdout, result.Stderr)
		}
	}
	before := d.facts
	if mayWrite.MatchString(line) {
		d.settle()
		d.compareFacts(line, d.ours)
	}
	wroteNothing := slices.Equal(before, d.facts) && (reportsError || !mayWrite.MatchString(line))
	if wroteNothing && files != fileSizes(d.t, d.onDisk.LogDir()) {
		d.t.Errorf("disk: %s\nkdir has written where Kafka has not", line)
	}
}

var mayWrite = regexp.MustCompile(`-(create|alter|delete|reset-offsets)\b`)

// compareFacts requires that kdir's lines have made of a node what Kafka's have made of theirs.
func (d *dropInTriplets) compareFacts(after string, node *kafka.Node) {
	var got clusterFacts
	kafka.Eventually(d.t, "the brokers to answer", func() (err error) {
		var gotErr error
		d.facts, err = factsOf(d.theirs)
		got, gotErr = factsOf(node)
		return errors.Join(err, gotErr)
	})
	difference := fmt.Sprintf("only Kafka's has\n%sonly kdir's has\n%s", d.facts.without(got), got.without(d.facts))
	if len(got) == 0 || !slices.Equal(got, d.facts) && difference != d.reported {
		d.t.Errorf("after %s\n%s", after, difference)
		d.reported = difference
	}
}

func newDropInTriplets(t *testing.T, prepare func(*kafka.Node)) *dropInTriplets {
	d := &dropInTriplets{t: t, links: installDropInLinks(t), oracle: startDropInOracle(t)}
	d.theirs = kafka.Start(t, kafka.V4, "offsets.retention.check.interval.ms=86400000")
	prepare(d.theirs)
	d.theirs.Stop()
	d.ours, d.onDisk = d.theirs.Clone(), d.theirs.Clone()

	// A health check fails at once while the broker is down, and an init script's first line waits for it.
	for _, node := range []*kafka.Node{d.theirs, d.ours} {
		check := addressed([]string{"kafka-broker-api-versions"}, node)
		want, got := d.oracle.run(check...), dropInSeen(d.links.run("KDIR_TIMEOUT=1h", check...))
		if got != want || got.Code != 1 {
			t.Errorf("with the broker down, Kafka gives %+v and kdir %+v", want, got)
		}
	}
	d.theirs.Start()
	var listed strings.Builder
	wait := d.links.command("KDIR_TIMEOUT=5m", addressed([]string{"kafka-topics", "--list"}, d.ours)...)
	wait.Stdout = &listed
	must(t, wait.Start())
	d.ours.Start()
	if err := wait.Wait(); err != nil || !strings.Contains(listed.String(), "orders\n") {
		t.Errorf("a --list that began before the broker printed %q: %v", &listed, err)
	}
	d.compareFacts("the start", d.ours)
	return d
}

// join makes a member of a group, and commits the first record of each partition of orders.
func join(t *testing.T, node *kafka.Node, group string, options ...kgo.Opt) *kgo.Client {
	member := node.Client(append(options,
		kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit(),
	)...)
	first := map[int32]*kgo.Record{}
	for len(first) < 3 {
		fetches := member.PollFetches(node.Context())
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { first[r.Partition] = cmp.Or(first[r.Partition], r) })
	}
	must(t, member.CommitRecords(node.Context(), slices.Collect(maps.Values(first))...))
	return member
}

func consumerProtocol(t *testing.T) kgo.Opt {
	//nolint:staticcheck // the client's own key
	return kgo.WithContext(context.WithValue(t.Context(), "opt_in_kafka_next_gen_balancer_beta", true))
}

func writeTempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// dropInFiles are the files that the scripts name.
var dropInFiles = map[string]string{
	"$CONFIG_FILE":      "# from a file\r\nsegment.ms = 77777\r\nmessage.timestamp.type:LogAppendTime\r\n",
	"$BRACKETS_FILE":    "cleanup.policy=[compact,delete]\n",
	"$EMPTY_FILE":       "",
	"$OFFSETS_FILE":     "orders,0,7\norders,2,1\n",
	"$GROUPS_FILE":      "billing,orders,0,2\r\nbilling,orders,1,99\r\n",
	"$TITLED_FILE":      "topic,partition,offset\norders,0,3\n",
	"$SEMICOLON_FILE":   "orders;0;3\n",
	"$DELETE_FILE":      `{"version":1,"partitions":[{"topic":"orders","partition":0,"offset":4},{"topic":"orders","partition":1,"offset":-1}]}`,
	"$NO_DELETION_FILE": `{"partitions":[]}`,
	"$CAPITALS_FILE":    `{"Partitions":[{"Topic":"orders","Partition":2,"Offset":4}]}`,
	"$VERSION_2_FILE":   `{"version":2,"partitions":[{"topic":"orders","partition":2,"offset":4}]}`,
	"$TWICE_FILE":       `{"partitions":[{"topic":"orders","partition":2,"offset":4},{"topic":"orders","partition":2,"offset":5}]}`,
	"$PAST_END_FILE":    `{"partitions":[{"topic":"orders","partition":2,"offset":1},{"topic":"orders","partition":0,"offset":99}]}`,
}

// TestDropInLines holds kdir's links to Kafka's own tools: in output, notices, exit code and effect.
func TestDropInLines(t *testing.T) {
	t.Parallel()
	var id kadm.TopicID
	d := newDropInTriplets(t, func(node *kafka.Node) {
		node.CreateTopic("orders", 3, "retention.ms=-1")
		node.CreateTopic("empty", 1)
		producer := node.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
		for i := range int64(30) {
			r := &kgo.Record{Topic: "orders", Partition: int32(i % 3), Timestamp: time.UnixMilli(1700000000000 + i/3*1000)}
			must(t, producer.ProduceSync(node.Context(), r).FirstErr())
		}
		commitGroupOffsets(t, &node.Clients, "billing", "orders", 3, 10, 6)
		commitGroupOffsets(t, &node.Clients, "shipping", "orders", 1)
		join(t, node, "modern", consumerProtocol(t)).Close()
		join(t, node, "connect-cluster", kgo.GroupProtocol("connect")).Close()
		id = storetest.OK(node.Admin().ListTopicsWithInternal(node.Context()))["__consumer_offsets"].ID
	})
	pairs := []string{"$OFFSETS_ID", base64.RawURLEncoding.EncodeToString(id[:])}
	for name, content := range dropInFiles {
		pairs = append(pairs, name, writeTempFile(t, content))
	}
	fill := strings.NewReplacer(pairs...)
	d.play("dropin-lines.txt", fill, dropInOutput.anonymous)
	d.play("dropin-more-lines.txt", fill, dropInOutput.unordered)

	// A broker must find in the directory what the same lines made of the other.
	d.onDisk.Start()
	d.compareFacts("all lines on disk", d.onDisk)
	d.onDisk.CheckWritable()
	d.onDisk.CheckLog()
	d.onDisk.Kill()

	d.playWithMembers(fill)
	if t.Logf("compared %d lines", d.lines); d.lines < 300 {
		t.Error("that is too few")
	}
}

// playWithMembers plays the lines that have an effect only on a running broker.
func (d *dropInTriplets) playWithMembers(fill *strings.Replacer) {
	for _, node := range []*kafka.Node{d.theirs, d.ours} {
		producer := node.Client()
		for partition := range int32(3) { // the earlier lines have emptied one
			must(d.t, producer.ProduceSync(node.Context(), &kgo.Record{Topic: "orders", Partition: partition}).FirstErr())
		}
		join(d.t, node, "classic")
		join(d.t, node, "next", consumerProtocol(d.t))
		join(d.t, node, "workers", kgo.GroupProtocol("connect"))
		commitGroupOffsets(d.t, &node.Clients, "stale", "orders", 0)
	}
	d.compareFacts("the joins", d.ours)
	memberID := regexp.MustCompile(`(kgo-)?[0-9a-f-]{36}|\S{22}(==)? +/`)
	d.play("dropin-live-lines.txt", fill, func(o dropInOutput) dropInOutput {
		o.Stdout = memberID.ReplaceAllStringFunc(o.Stdout, func(id string) string { return strings.Repeat("x", len(id)) })
		return o.unordered()
	})
}
