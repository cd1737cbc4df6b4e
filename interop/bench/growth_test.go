//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
)

// growthLines run in this order on one copy of a node. WORK is the directory that holds its two log dirs.
var growthLines = slices.Concat(readingLines, writingLines)

var readingLines = []string{
	"doctor",
	"topics list",
	"topics describe",
	"topics export",
	"configs describe",
	"log-dirs describe",
	"log-dirs check",
	"metrics",
	"capacity plan",
	"segments list",
	"segments verify",
	"records read -o json",
	"records analyze",
	"records audit --topic t --id key",
	"retention explain",
	"compact explain",
	"groups list",
	"groups describe",
	"transactions list",
	"replicas digest",
	"replicas audit",
	"metadata describe",
	"metadata history --all",
}

var writingLines = []string{
	"metadata backup --to WORK/node.kdir",
	"topics backup --to WORK/backup",
	"topics restore --from WORK/backup --topic t --as restored --yes",
	"configs alter --topic t --add-config retention.ms=-1",
	"segments repair",
	"log-dirs repair --recover",
	"segments roll",
	"compact run --force",
	"retention run",
	"groups reset-offsets --group new --topic t --to-latest --yes",
	"groups delete --group * --yes",
	"log-dirs move --topic t --to WORK/disk2",
	"log-dirs balance --yes",
	"records delete --topic t --before-time 2100-01-01 --yes",
	"topics delete --topic t --yes",
	"metadata recover --yes",
}

// dimension is a kind of node that has much of one thing.
type dimension struct {
	name   string
	size   int
	topics func(n int) []storetest.Topic
}

func dimensions() []dimension {
	now := record.TimestampOf(time.Now())
	topic := func(fill func(*storetest.Log)) storetest.Topic {
		return storetest.Topic{
			Name:    "t",
			Configs: map[string]string{"cleanup.policy": "compact,delete", "internal.segment.bytes": "1000"},
			Fill:    fill,
		}
	}
	pair := func(n int) []record.Record {
		return []record.Record{
			storetest.Record(now, "same", fmt.Sprintf("%350d", n)),
			storetest.Record(now, fmt.Sprint(n), fmt.Sprintf("%350d", n)),
		}
	}
	one := topic(func(l *storetest.Log) { l.Add(pair(0)...) })
	commits := func(n int, reader func(i int) (group, topic string)) storetest.Topic {
		offsets := emptyOffsetsTopic()
		offsets.Fill = func(l *storetest.Log) {
			for i := range n {
				group, topic := reader(i)
				commit := coordinator.Commit{Version: 3, Time: now}
				l.Add(record.Record{Timestamp: now, Key: coordinator.CommitKey(group, topic, 0), Value: commit.Encode()})
			}
		}
		return offsets
	}
	return []dimension{
		{"segments", scaled(2500), func(n int) []storetest.Topic {
			return []storetest.Topic{topic(func(l *storetest.Log) {
				for i := range n {
					l.Add(pair(i)...)
					l.Roll()
				}
			})}
		}},
		// Kafka creates at most 10,000 partitions at once, and so does a restore.
		{"partitions", min(scaled(2400), 10_000), func(n int) []storetest.Topic {
			wide := one
			wide.Partitions = n
			return []storetest.Topic{wide}
		}},
		{"groups", scaled(20_000), func(n int) []storetest.Topic {
			return []storetest.Topic{one, commits(n, func(i int) (group, topic string) { return fmt.Sprint("group-", i), "t" })}
		}},
		{"producer ids", scaled(100_000), func(n int) []storetest.Topic {
			return []storetest.Topic{topic(func(l *storetest.Log) {
				for i := range n {
					l.Append(storetest.Batch{Records: pair(i)[1:], Producer: int64(i + 1)})
				}
			})}
		}},
		{"topics", scaled(2000), func(n int) []storetest.Topic {
			topics := []storetest.Topic{one}
			for i := range n {
				topics = append(topics,
					storetest.Topic{Name: fmt.Sprint("topic-", i), Configs: map[string]string{"retention.ms": "-1"}})
			}
			return append(topics, commits(n, func(i int) (group, topic string) { return "reader", fmt.Sprint("topic-", i) }))
		}},
		{"metadata records", scaled(200_000), func(n int) []storetest.Topic {
			restarted := one
			restarted.Partitions, restarted.Outages = 50, n/100
			return []storetest.Topic{restarted}
		}},
	}
}

func emptyOffsetsTopic() storetest.Topic {
	return storetest.Topic{Name: store.OffsetsTopic, Configs: map[string]string{"cleanup.policy": "compact"}}
}

// build writes a node with n of the thing, and an empty second log dir.
func (d dimension) build(t *testing.T, n int) dataset {
	topics := d.topics(n)
	if topics[len(topics)-1].Name != store.OffsetsTopic {
		topics = append(topics, emptyOffsetsTopic())
	}
	node := dataset{storetest.Build(t, storetest.Node{Topics: topics, Properties: "log.dirs=data,disk2\n"})}
	meta, err := os.ReadFile(filepath.Join(node.LogDir(), "meta.properties"))
	must(t, err)
	meta = fmt.Appendf(meta, "directory.id=%s\n", kraft.NewUUID())
	must(t, os.Mkdir(filepath.Join(node.Dir, "disk2"), 0o755))
	must(t, os.WriteFile(filepath.Join(node.Dir, "disk2", "meta.properties"), meta, 0o644))
	return node
}

// command returns kdir with one of growthLines, and more arguments.
func (d dataset) command(t *testing.T, line string, more ...string) *exec.Cmd {
	args := append(strings.Fields(strings.ReplaceAll(line, "WORK", d.Dir)), "--server-properties", d.Properties())
	return kafka.KdirCommand(t, append(args, more...)...)
}

// TestGrowth runs every command on two nodes, of which one has ten times as much of one thing.
// The row is the command whose processor time grows the most.
// On ext4 without a journal, set TMPDIR to a tmpfs: there each new file searches the recently deleted ones.
func TestGrowth(t *testing.T) {
	for _, dimension := range dimensions() {
		t.Run(dimension.name, func(t *testing.T) {
			n := dimension.size
			small, large := growthCosts(t, dimension.build(t, n/10)), growthCosts(t, dimension.build(t, n))
			worst := 0
			growth := func(i int) float64 { return large[i].CPU.Seconds() / small[i].CPU.Seconds() }
			for i, line := range growthLines {
				t.Logf("%-65s %8.3f s %8.3f s %5.1f", line, small[i].CPU.Seconds(), large[i].CPU.Seconds(), growth(i))
				if growth(i) > growth(worst) {
					worst = i
				}
			}
			command, _, _ := strings.Cut(growthLines[worst], " -")
			report(t, row{
				Name: fmt.Sprintf("%s, CPU for %d %s", command, n, dimension.name), Peer: "the same for a tenth", Aim: within(12),
				Kdir: cost{Time: large[worst].CPU, Memory: large[worst].Memory}, PeerTime: small[worst].CPU,
			})
		})
	}
}

func growthCosts(t *testing.T, node dataset) (costs []cost) {
	for _, line := range growthLines {
		costs = append(costs, measure(t, node.command(t, line)))
	}
	return costs
}
