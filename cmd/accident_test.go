package cmd

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"pgregory.net/rapid"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
	"kdir/store/storetest/property"
)

// TestAccidents runs the commands that write, with their default flags and without --yes, on random
// arguments, between accidents. No step may lose or alter a record that the stored policy protects.
func TestAccidents(t *testing.T) {
	// Flags on the command line win, for a longer search: -rapid.seed=0 -rapid.checks=1000
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.checks": "20", "rapid.steps": "40", "rapid.nofailfile": "true"} {
		if !given[name] {
			storetest.Must(t, flag.Set(name, value))
		}
	}
	template, scratch := bakeAccidentNode(t), t.TempDir()
	property.Check(t, func(r *rapid.T) {
		n := &accidentNode{t: r, root: storetest.OK(os.MkdirTemp(scratch, "")), now: template.now}
		defer func() { _ = os.RemoveAll(n.root) }() // the test's own clean-up reports a failure
		n.check(os.CopyFS(n.root, os.DirFS(template.root)))
		n.writeProperties()
		n.held, n.policies = n.readRecords(), n.readPolicies()
		actions := map[string]func(*rapid.T){}
		for name, command := range writingCommands {
			actions[name] = func(*rapid.T) { command(n, name); n.requireProtected() }
		}
		// These have the most ways to go wrong, so they are drawn more often.
		for _, name := range []string{"configs alter", "retention run", "compact run", "records append"} {
			actions[name+", again"], actions[name+", once more"] = actions[name], actions[name]
		}
		for name, accident := range accidents {
			actions[name] = func(*rapid.T) { accident(n); n.held, n.policies = n.readRecords(), n.readPolicies() }
		}
		r.Repeat(actions)
	})
}

func TestEveryCommandThatWritesMeetsAccidents(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(c *cobra.Command) {
		name := strings.TrimPrefix(c.CommandPath(), "kdir ")
		if c.Flags().Lookup("audit-log") != nil && writingCommands[name] == nil {
			t.Errorf("%s writes, and is not in writingCommands", name)
		}
		for _, child := range c.Commands() {
			visit(child)
		}
	}
	visit(Root())
}

// accidentNode is a one-node cluster with two log dirs, and what it held before the current step.
type accidentNode struct {
	t    rapid.TB
	root string
	now  time.Time

	held     heldRecords
	policies map[string]config.Layers
	// snapshots are the backups that have not been pruned, each with what the node held when it was taken.
	snapshots map[string]heldRecords
}

// heldRecord is a record that a consumer can read. A nil key or value is null.
type heldRecord struct {
	offset     record.Offset
	timestamp  record.Timestamp
	key, value []byte
}

func (r heldRecord) sameBytes(other heldRecord) bool {
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	return same(r.key, other.key) && same(r.value, other.value)
}

func (r heldRecord) equal(other heldRecord) bool {
	return r.offset == other.offset && r.timestamp == other.timestamp && r.sameBytes(other)
}

type heldRecords map[store.TopicPartition][]heldRecord

// accidentTopics are the topics and the configs that they are created with.
var accidentTopics = map[string]string{
	"events": "retention.ms=3d", "table": "cleanup.policy=compact", "vault": "retention.ms=-1", "plain": "segment.ms=1d",
}

func bakeAccidentNode(t *testing.T) *accidentNode {
	n := &accidentNode{t: t, root: t.TempDir(), now: time.Now()}
	if code, out := n.run("", "topics create --topic spare --log-dir "+n.path("a")); code != exitDone {
		t.Fatal(out)
	}
	identity := storetest.OK(os.ReadFile(n.path("a", "meta.properties")))
	n.check(os.Mkdir(n.path("b"), 0o755))
	n.check(os.WriteFile(n.path("b", "meta.properties"), fmt.Appendf(identity, "\ndirectory.id=%s\n", kraft.NewUUID()), 0o644))
	n.writeProperties()
	for _, topic := range slices.Sorted(maps.Keys(accidentTopics)) {
		n.must("", "topics create --partitions 2 --topic "+topic+" --config "+accidentTopics[topic])
		for _, age := range []int{9, 5, 1} {
			var lines strings.Builder
			for i := range 6 {
				// Values that are not UTF-8 show whether a copy keeps the bytes.
				fmt.Fprintf(&lines, `{"key":"k%d","value_base64":"/wA%d%dAAA","timestamp":%d}`+"\n", (i+age)%8, age, i,
					n.now.AddDate(0, 0, -age).UnixMilli())
			}
			n.must(lines.String(), "records append --input json --topic "+topic)
			n.must("", "segments roll --topic "+topic)
		}
		n.must("", "groups reset-offsets --group readers --to-offset 3 --topic "+topic)
	}
	return n
}

func (n *accidentNode) path(names ...string) string {
	return filepath.Join(append([]string{n.root}, names...)...)
}

func (n *accidentNode) check(err error) {
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *accidentNode) writeProperties() {
	n.check(os.WriteFile(n.path("server.properties"), fmt.Appendf(nil, `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:2
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:1,CONTROLLER://127.0.0.1:2
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
log.dirs=%s,%s
`, n.path("a"), n.path("b")), 0o644))
}

// run runs a command line that names its own target, and returns its exit code and standard output, or else all its output.
func (n *accidentNode) run(stdin, line string) (int, string) {
	var out, errOut bytes.Buffer
	a := newApp(ui.Streams{In: strings.NewReader(stdin), Out: &out, Err: &errOut}, func(string) string { return "" },
		func() time.Time { return n.now })
	code := a.execute(context.Background(), append(commandWords(line), "--settings", os.DevNull))
	n.t.Logf("kdir %s: exit %d\n%.600s", strings.ReplaceAll(line, n.root+"/", ""), code, &errOut)
	if code != exitDone {
		return code, out.String() + errOut.String()
	}
	return code, out.String()
}

// kdir runs a command on the node. It may refuse.
func (n *accidentNode) kdir(stdin, line string) (int, string) {
	return n.run(stdin, line+" --server-properties "+n.path("server.properties"))
}

func (n *accidentNode) must(stdin, line string) string {
	code, out := n.kdir(stdin, line)
	if code != exitDone {
		n.t.Fatalf("kdir %s exits %d:\n%s", line, code, out)
	}
	return out
}

func (n *accidentNode) open() *store.Node {
	return storetest.OK(store.Open(store.Options{ServerProperties: n.path("server.properties")}))
}

func (n *accidentNode) readRecords() heldRecords { return recordsOf(n.open()) }

// recordsOf reads what it can. Damage hides the rest of its segment.
func recordsOf(node *store.Node) heldRecords {
	held := heldRecords{}
	for _, p := range node.Partitions() {
		log, err := p.Log()
		if err != nil || store.IsInternal(p.Topic) {
			continue
		}
		start, _ := log.StartOffset() // 0 if its checkpoint is damaged
		decoder := log.NewDecoder()
		for batch, err := range log.Batches(start, store.Checked) {
			if err != nil || batch.Control {
				continue
			}
			for _, r := range storetest.OK(decoder.Records(batch.Batch)) {
				if r.Offset >= start {
					held[p.TopicPartition] = append(held[p.TopicPartition],
						heldRecord{r.Offset, r.Timestamp, bytes.Clone(r.Key), bytes.Clone(r.Value)})
				}
			}
		}
	}
	return held
}

func (n *accidentNode) readPolicies() map[string]config.Layers {
	node, policies := n.open(), map[string]config.Layers{}
	for topic := range storetest.OK(node.Metadata()).Topics {
		policies[topic] = storetest.OK(config.ForTopic(node, topic))
	}
	return policies
}

// protected reports whether a topic's policy keeps a record, given the records that follow it.
func (n *accidentNode) protected(policy config.Layers, r heldRecord, later []heldRecord) bool {
	const mostBytesPerRecord = 100 // with a batch header of its own
	get := func(key string) config.Value { return storetest.OK(policy.Get(key)) }
	cleanup, millis, size := get(config.CleanupPolicy), get(config.RetentionMs).Int(), get(config.RetentionBytes).Int()
	// Consent is asked for as of the broker's next pass, which is at most five minutes away.
	age := n.now.Add(5*time.Minute).UnixMilli() - int64(r.timestamp)
	if cleanup.Has("delete") && (millis >= 0 && age > millis || size >= 0 && int64(len(later))*mostBytesPerRecord >= size) {
		return false
	}
	superseded := slices.ContainsFunc(later, func(next heldRecord) bool { return bytes.Equal(next.key, r.key) })
	return !cleanup.Has("compact") || r.key != nil && r.value != nil && !superseded
}

// requireProtected holds the node against what it held, and the policies that it had, before the step.
func (n *accidentNode) requireProtected() {
	policies := n.readPolicies()
	if !maps.EqualFunc(policies, n.policies,
		func(a, b config.Layers) bool { return maps.Equal(a.Topic, b.Topic) && maps.Equal(a.Cluster, b.Cluster) }) {
		// The broker's next pass shows what the new configs have condemned.
		n.kdir("", "retention run")
		n.kdir("", "compact run --force --roll")
	}
	after := n.readRecords()
	for tp, before := range n.held {
		for i, r := range before {
			if policy, exists := n.policies[tp.Topic]; exists && n.protected(policy, r, before[i+1:]) &&
				!slices.ContainsFunc(after[tp], r.equal) {
				n.t.Fatalf("%s has lost or altered the record at offset %d, which its policy %v protects", tp, r.offset,
					policy.Topic)
			}
		}
	}
	n.held, n.policies = after, policies
}

// consent releases a topic's records, for a step in which the user agreed to their loss.
func (n *accidentNode) consent(topic string) {
	maps.DeleteFunc(n.held, func(tp store.TopicPartition, _ []heldRecord) bool { return tp.Topic == topic })
}
