//go:build interop && full

package interop

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

var dropInAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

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

func TestDropInLinesOfClientsGroupsAndOffsets(t *testing.T) {
	t.Parallel()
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
		node.Version.Tool(t, "console-consumer", "--bootstrap-server", node.Addr, "--topic", "orders", "--group", "modern",
			"--from-beginning", "--max-messages", "30", "--command-property", "group.protocol=consumer").OK()
	})
	for _, node := range []*kafka.Node{d.theirs, d.ours} {
		for _, group := range []string{"billing", "shipping", "modern"} {
			fetchGroupOffsets(t, &node.Clients, group) // waits for the coordinator
		}
	}
	d.play("dropin-more-lines.txt", strings.NewReplacer(
		"$OFFSETS_FILE",
		writeTempFile(t, "orders,0,7\norders,2,1\n"),
		"$DELETE_FILE",
		writeTempFile(
			t,
			`{"version":1,"partitions":[{"topic":"orders","partition":0,"offset":4},{"topic":"orders","partition":1,"offset":-1}]}`,
		),
	), dropInOutput.unordered)

	// Members exist only on a running broker, so both tools ask the same one.
	for group, ctx := range map[string]context.Context{"classic": t.Context(), "next": context.WithValue(t.Context(), "opt_in_kafka_next_gen_balancer_beta", true)} { //nolint:staticcheck // the client's own key
		member := d.theirs.Client(
			kgo.WithContext(ctx),
			kgo.ConsumerGroup(group),
			kgo.ConsumeTopics("orders"),
			kgo.Balancers(kgo.RangeBalancer()),
			kgo.DisableAutoCommit(),
		)
		must(t, member.CommitRecords(t.Context(), member.PollRecords(t.Context(), 1).Records()...))
		for _, flags := range []string{"", "--verbose", "--members", "--members --verbose", "--state", "--state --verbose"} {
			words := strings.Fields(
				"kafka-consumer-groups --describe --bootstrap-server " + d.theirs.Addr + " --group " + group + " " + flags,
			)
			if want, got := d.oracle.run(
				words...).unordered(), dropInSeen(
				d.links.run("KDIR_OUTPUT=json", words...),
			).unordered(); got != want {
				t.Errorf("%v:\nKafka:\n%s\nkdir:\n%s", words, want.Stdout, got.Stdout)
			}
		}
		member.Close()
	}
	d.verifyServed(
		dropInOutput.unordered,
		"kafka-configs --describe --entity-type users",
		"kafka-configs --describe --entity-type users --entity-type clients",
		"kafka-configs --describe --entity-type ips",
		"kafka-configs --describe --group billing",
		"kafka-configs --describe --entity-type client-metrics",
		"kafka-consumer-groups --describe --group billing",
		"kafka-get-offsets --topic orders --time earliest",
	)
}
