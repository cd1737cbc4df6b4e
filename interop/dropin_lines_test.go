//go:build interop

package interop

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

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
}

// settle returns once both brokers have applied every earlier change. It makes one
// more, which none of the compared lines shows, and waits to see it.
func (d *dropInTriplets) settle() {
	d.changes++
	entity := kadm.ClientQuotaEntity{{Type: "client-id", Name: new("marker")}}
	change := kadm.AlterClientQuotaEntry{
		Entity: entity,
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: float64(d.changes)}},
	}
	marker := []kadm.DescribeClientQuotaComponent{{Type: "client-id", MatchName: new("marker")}}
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
	var lines, failures int
	for line := range strings.Lines(string(storetest.OK(os.ReadFile(filepath.Join("testdata", script))))) {
		line, liveOnly := strings.CutPrefix(line, "live ")
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		for i, word := range words {
			words[i] = fill.Replace(word)
		}
		want := seen(d.oracle.run(append(words, "--bootstrap-server", d.theirs.Addr)...))
		results := map[string]kafka.Result{
			"live": d.links.run("KDIR_OUTPUT=json", append(words, "--bootstrap-server", d.ours.Addr)...),
		}
		if !liveOnly {
			results["disk"] = d.links.run("KDIR_SERVER_PROPERTIES="+d.onDisk.Properties, words...)
		}
		for backEnd, result := range results {
			if got := seen(dropInSeen(result)); got != want || got.Code != 0 && result.Stderr == "" {
				d.t.Errorf(
					"%s: %sKafka exits %d with\n%s\nkdir exits %d with\n%s\n%s",
					backEnd,
					line,
					want.Code,
					want.Stdout,
					got.Code,
					got.Stdout,
					result.Stderr,
				)
			}
			if strings.Contains(result.Stdout+result.Stderr, "-secret") {
				d.t.Errorf("%s: %sa password was printed:\n%s%s", backEnd, line, result.Stdout, result.Stderr)
			}
		}
		if lines++; want.Code != 0 {
			failures++
		}
		if !strings.Contains(line, "--describe") && !strings.Contains(line, "--list") {
			d.settle()
		}
	}
	if d.t.Logf("%s: %d lines, of which %d fail", script, lines, failures); lines < 40 || failures == 0 || failures == lines {
		d.t.Error("that is too few to show anything")
	}
}

func newDropInTriplets(t *testing.T, prepare func(*kafka.Node)) *dropInTriplets {
	d := &dropInTriplets{t: t, links: installDropInLinks(t), oracle: startDropInOracle(t), theirs: kafka.Start(t, kafka.V4)}
	prepare(d.theirs)
	d.theirs.Stop()
	d.ours, d.onDisk = d.theirs.Clone(), d.theirs.Clone()
	d.theirs.Start()
	d.ours.Start()
	return d
}

// verifyServed requires that a broker finds in the directory what the same lines made of the other.
func (d *dropInTriplets) verifyServed(seen func(dropInOutput) dropInOutput, lines ...string) {
	d.ours.Kill()
	d.onDisk.Start()
	for _, line := range lines {
		want := seen(d.oracle.run(strings.Fields(line + " --bootstrap-server " + d.theirs.Addr)...))
		kafka.Eventually(d.t, "a broker on kdir's directory to load it", func() error {
			if got := seen(
				d.oracle.run(strings.Fields(line + " --bootstrap-server " + d.onDisk.Addr)...),
			); got != want ||
				got.Code != 0 {
				return fmt.Errorf("%s prints\n%s\nwant\n%s", line, got.Stdout, want.Stdout)
			}
			return nil
		})
	}
	d.onDisk.CheckWritable()
	d.onDisk.CheckLog()
}

func writeTempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func TestDropInLines(t *testing.T) {
	t.Parallel()
	var id kadm.TopicID
	d := newDropInTriplets(t, func(node *kafka.Node) {
		node.CreateTopic("__consumer_offsets", 2)
		id = storetest.OK(node.Admin().ListTopicsWithInternal(node.Context()))["__consumer_offsets"].ID
	})
	d.play("dropin-lines.txt", strings.NewReplacer(
		"$CONFIG_FILE", writeTempFile(t, "# from a file\r\nsegment.ms = 77777\r\nmessage.timestamp.type:LogAppendTime\r\n"),
		"$OFFSETS_ID", base64.RawURLEncoding.EncodeToString(id[:]),
	), dropInOutput.anonymous)
	d.verifyServed(dropInOutput.anonymous, "kafka-topics --describe")
}
