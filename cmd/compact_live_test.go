package cmd

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/store"
	"kdir/store/storetest"
)

const dirtyRatio = "min.cleanable.dirty.ratio"

func (c *cleanerCluster) set(name string, keysAndValues ...string) (all map[string]map[string]string) {
	c.change(func() {
		for pair := range slices.Chunk(keysAndValues, 2) {
			if c.configs[name] == nil {
				c.configs[name] = map[string]string{}
			}
			c.configs[name][pair[0]] = pair[1]
		}
		all = c.copyOfConfigs()
	})
	return all
}

func (c *cleanerCluster) requireHeld(topic, want string, brokers ...int) {
	c.t.Helper()
	if brokers == nil {
		brokers = []int{0, 1, 2}
	}
	for _, broker := range brokers {
		if got := c.held(topic, broker); got != want {
			c.t.Fatalf("broker %d holds %.200q of %s, want %.200q", broker, got, topic, want)
		}
	}
}

func (c *cleanerCluster) requireTidy(configs map[string]map[string]string) {
	c.t.Helper()
	var diff string
	c.change(func() { diff = cmp.Diff(configs, c.configs) + cmp.Diff(map[string]bool{}, c.notes) })
	if diff != "" {
		c.t.Fatalf("the configs and the notes:\n%s", diff)
	}
}

func TestLiveCompactionRollsOnlyIfAsked(t *testing.T) {
	c := newCleanerCluster(t, "table", "plain")
	c.set("plain", "cleanup.policy", "delete")
	configs := c.set("table", dirtyRatio, "0.9", "segment.jitter.ms", "5000")
	c.write("table", "a b a | c b | "+strings.Repeat("c ", 40))
	c.kdir(exitDone, "compact run --roll --dry-run", "would compact 3 replicas", "would take one offset", "segment.jitter.ms")
	c.kdir(exitDone, "compact run", "Compacted 3 replicas", "--roll includes it")
	c.requireHeld("table", "a | c b |"+strings.Repeat(" c", 40))
	c.kdir(exitDone, "compact run", "can remove no record from 3 replicas")

	var report struct {
		Partitions []struct {
			Markers  int
			Replicas []struct {
				State string
				End   int64 `json:"first_uncleanable_offset"`
			}
		}
		Settings []struct{ Key, Outcome string }
	}
	storetest.Must(t, json.Unmarshal([]byte(c.kdir(exitDone, "compact run --roll --quiet -o json")), &report))
	const want = "{[{1 [{compacted 45} {compacted 45} {compacted 45}]}] " +
		"[{max.compaction.lag.ms put_back} {segment.jitter.ms put_back} {min.cleanable.dirty.ratio put_back}]}"
	if got := fmt.Sprint(report); got != want {
		t.Errorf("the report is %s", got)
	}
	if said := c.kdir(exitDone, "compact run --roll --quiet"); said != "" {
		t.Errorf("with nothing to do, it says %q", said)
	}
	c.requireHeld("table", "a | b | c | marker")
	c.requireTidy(configs)
	c.kdir(exitFailed, "compact run --topic plain", "lacks compact")
	c.kdir(exitInvalid, "compact run --config min.compaction.lag.ms=0", "--config cannot apply")
	c.kdir(exitInvalid, "compact run --backup-dir "+t.TempDir(), "--backup-dir cannot copy")
}

func TestLiveCompactionFindsOneRepeatAmongMoreKeysThanFit(t *testing.T) {
	c := newCleanerCluster(t, "table")
	var keys []string
	for i := range 12_000 {
		keys = append(keys, fmt.Sprint(i))
	}
	c.change(func() { c.fetchBytes = 1 << 20 })
	c.write("table", strings.Join(keys, " ")+" |")
	c.write("table", "new")
	c.kdir(exitDone, "compact run --memory 1MiB --dry-run", "can remove no record from 3 replicas")
	c.write("table", "0 | newest")
	c.kdir(exitDone, "compact run --memory 1MiB --dry-run", "would compact 3 replicas")
}

func TestLiveCompactionSaysWhatHoldsTheCleanersBack(t *testing.T) {
	c := newCleanerCluster(t, "young", "hanging", store.TransactionsTopic)
	configs := c.set("young", "min.compaction.lag.ms", "86400000")
	c.change(func() { c.open["hanging"] = 3 })
	for _, topic := range []string{"young", "hanging", store.TransactionsTopic} {
		c.write(topic, "a a | a a | a")
	}
	c.kdir(exitDone, "compact run --roll", "young-0: records younger than min.compaction.lag.ms, 1d",
		"hanging-0: a transaction is open", "__transaction_state-0: kdir does not roll")
	c.requireHeld("young", "a a | a a | a")
	c.requireHeld("hanging", "a | a a | a")
	c.requireHeld(store.TransactionsTopic, "| a | a")
	c.requireTidy(configs)
}

func TestLiveCompactionNamesABrokerWithoutAWorkingCleaner(t *testing.T) {
	c := newCleanerCluster(t, "table")
	configs := c.set("1", "log.cleaner.threads", "0")
	c.change(func() { c.dead = []int32{1, 2} })
	c.write("table", "a a")
	c.kdir(exitFailed, "compact run --roll --wait 100ms", "Compacted 1 replica",
		"the cleaner of broker 1 is off, as log.cleaner.threads is 0", "the cleaner of broker 2 has made no progress",
		"Stop broker 2, and run on its host: kdir compact run --server-properties FILE --force --roll --topic table")
	c.requireHeld("table", "a | marker", 0)
	c.requireTidy(configs)

	c.change(func() { c.down = []int32{2} })
	c.kdir(exitFailed, "compact run", "the replica on broker 2 is down or not in sync")
	if out := c.kdir(exitFailed, "compact explain"); strings.Count(out, "broker 2:") != 1 {
		t.Errorf("explain does not report the broker once:\n%s", out)
	}
}

func TestLiveCompactionObeysKeepUnread(t *testing.T) {
	c := newCleanerCluster(t, "table")
	c.write("table", "a a | a a")
	c.kdir(exitDone, "groups reset-offsets --group slow --topic table --to-offset 1 --yes")
	c.kdir(exitFailed, "compact run --keep-unread", "unread by slow")
	c.kdir(exitDone, "groups reset-offsets --group slow --topic table --to-offset 2 --yes")
	c.kdir(exitFailed, "compact run --keep-unread --roll", "unread by slow")
	c.requireHeld("table", "a a | a a")
	c.kdir(exitDone, "compact run --keep-unread")
	c.requireHeld("table", "a | a a")
}

func TestLiveRollAsksIfRetentionWouldFollow(t *testing.T) {
	c := newCleanerCluster(t, "table")
	c.write("table", "a a")
	for _, limit := range []string{"retention.ms", "retention.bytes"} {
		c.set("table", "cleanup.policy", "compact,delete", "retention.ms", "-1", limit, "60000")
		c.kdir(exitFailed, "compact run --roll", "past its "+limit, "--yes")
	}
	c.requireHeld("table", "a a")
	c.set("table", "retention.ms", "86400000", "retention.bytes", "-1")
	c.kdir(exitDone, "compact run --roll")
}

func TestLiveCompactionPutsTheConfigsBackAfterEachStep(t *testing.T) {
	for _, kill := range []bool{false, true} {
		t.Run(fmt.Sprint("kill=", kill), func(t *testing.T) {
			c := newCleanerCluster(t, "table", "other")
			configs := c.set("table", dirtyRatio, "0.9")
			for step, stopped := 1, true; stopped; step++ {
				c.change(func() { c.logs["table"] = &[3]modelLog{{nil}, {nil}, {nil}} })
				c.write("table", "a a")
				if stopped = c.stopAt(step, kill, "compact run --roll --topic table"); kill {
					c.kdir(exitDone, "compact run --topic other")
				}
				if c.requireTidy(configs); !stopped && step < 10 {
					t.Fatalf("a run has only %d steps", step)
				}
			}
		})
	}
}

// leaveRatio kills a run while the topic has its dirty ratio.
func (c *cleanerCluster) leaveRatio(topic string) {
	for step := 1; c.set(topic)[topic][dirtyRatio] != "0"; step++ {
		if c.write(topic, "a a | a"); !c.stopAt(step, true, "compact run --topic "+topic) {
			c.t.Fatal("no kill leaves the ratio")
		}
	}
}

func TestCopiesOfTheConfigsLeaveOutWhatARunHasSet(t *testing.T) {
	for _, own := range []string{"", "0.9"} {
		t.Run("own="+own, func(t *testing.T) {
			c, backup := newCleanerCluster(t, "table", "eager"), t.TempDir()
			if c.set("eager", dirtyRatio, "0"); own != "" {
				c.set("table", dirtyRatio, own)
			}
			c.leaveRatio("table")
			c.kdir(exitDone, "topics export --topic eager", `"`+dirtyRatio+`" = "0"`)
			c.run(t.Context(), "topics backup --topic table --to "+backup) // the model has no groups, so it falls short
			restore := "topics restore --dry-run --topic table --from " + backup + " --log-dir " + t.TempDir()
			for _, said := range []string{c.kdir(exitDone, "topics export --topic table"), c.kdirWith(nil, exitDone, restore)} {
				if strings.Contains(said, dirtyRatio) != (own != "") || !strings.Contains(said, own) {
					t.Errorf("the topic's own ratio is %q, but its copy has:\n%s", own, said)
				}
			}
		})
	}
}

func TestLiveCompactionLeavesWhatOthersHaveSet(t *testing.T) {
	c := newCleanerCluster(t, "table")
	c.leaveRatio("table")
	c.kdir(exitDone, "compact run --dry-run", "Would put back min.cleanable.dirty.ratio of table")
	configs := c.set("table", dirtyRatio, "0.3")
	c.kdir(exitDone, "compact run")
	c.requireTidy(configs)

	c.leaveRatio("table")
	c.change(func() { c.topics["table"].id[0]++ }) // a new topic, whose own value it is
	configs = c.set("table")
	c.kdir(exitDone, "compact run")
	c.requireTidy(configs)

	c.set("table", dirtyRatio, "0.3")
	c.write("table", "a a | a")
	c.change(func() {
		c.afterChange = func() {
			if c.configs["table"][dirtyRatio] == "0" {
				c.configs["table"][dirtyRatio] = "0.7"
			}
		}
	})
	c.kdir(exitFailed, "compact run --wait 100ms", "Somebody has changed min.cleanable.dirty.ratio",
		"before the cleaner came to it")
	configs["table"][dirtyRatio] = "0.7"
	c.requireTidy(configs)
}

func TestLiveCompactionLeavesATopicThatChangedWhileItWasNoted(t *testing.T) {
	for said, madeAnew := range map[string]bool{"was deleted after the plan": true, "has just changed its configs": false} {
		t.Run(said, func(t *testing.T) {
			c := newCleanerCluster(t, "table")
			configs := c.set("table", dirtyRatio, "0.9")
			c.write("table", "a a | a")
			accident := sync.OnceFunc(func() {
				if c.configs["table"][dirtyRatio] = "0.4"; madeAnew {
					c.topics["table"].id[0]++
				}
			})
			c.change(func() {
				c.afterChange = func() {
					for note := range c.notes {
						if strings.Contains(note, dirtyRatio) {
							accident()
						}
					}
				}
			})
			c.kdir(exitFailed, "compact run", said)
			configs["table"][dirtyRatio] = "0.4"
			c.requireTidy(configs)
		})
	}
}

func TestALiveCompactionTakesOverFromAnother(t *testing.T) {
	c := newCleanerCluster(t, "table")
	configs := c.set("table", dirtyRatio, "0.9")
	c.write("table", "a a | a")
	waiting := make(chan struct{})
	signal := sync.OnceFunc(func() { close(waiting) })
	c.change(func() {
		c.dead = []int32{0, 1, 2}
		// A run that fetches has confirmed its change. Before that, it would put the ratio back itself.
		c.onFetch = func() {
			if c.configs["table"][dirtyRatio] == "0" {
				signal()
			}
		}
		c.afterChange = func() {
			select {
			case <-waiting:
				if c.configs["table"][dirtyRatio] != "0" { // the second run has put the first one's ratio back
					c.dead = nil
				}
			default:
			}
		}
	})
	var first sync.WaitGroup
	first.Go(func() {
		if exit, said := c.run(t.Context(), "compact run"); exit != exitFailed || !strings.Contains(said, "has taken over") {
			t.Errorf("the first run exits %d:\n%s", exit, said)
		}
	})
	<-waiting
	c.kdir(exitDone, "compact run", "Put back min.cleanable.dirty.ratio", "Compacted 3 replicas")
	first.Wait()
	c.requireTidy(configs)
}

func TestLiveCompactionGoesPastARunningNodeThatWasNotTyped(t *testing.T) {
	c, dir := newCleanerCluster(t, "table"), filepath.Join(storetest.Build(t, storetest.Node{}), "data")
	holdLock(t, dir)
	c.write("table", "a a | a")
	variables, line := map[string]string{"KDIR_LOG_DIR": dir}, "compact run --bootstrap-server "+c.ListenAddrs()[0]
	c.kdirWith(variables, exitInUse, line, "add --yes")
	c.requireHeld("table", "a a | a")
	c.kdirWith(variables, exitDone, line+" --yes")
	c.requireHeld("table", "a | a")
}

// TestAccidentsThroughTheCluster stops runs at random steps, between writes and changes by others. Once a run
// has ended by itself, the configs are those that people set, and each key has its last value.
func TestAccidentsThroughTheCluster(t *testing.T) {
	topics := []string{"one", "two"}
	c, random := newCleanerCluster(t, topics...), rand.New(rand.NewPCG(1, 1))
	configs, written := c.set(""), map[string][]string{}
	for round := range 12 {
		for range 4 {
			topic := topics[random.IntN(2)]
			key := fmt.Sprint("k", random.IntN(4))
			c.write(topic, "| "+key+" "+key) // with the roll, no run waits for a young segment
			written[topic] = append(slices.DeleteFunc(written[topic], func(old string) bool { return old == key }), key)
			if random.IntN(3) == 0 {
				value := fmt.Sprint("0.", 1+random.IntN(9))
				c.set(topic, dirtyRatio, value)
				configs[topic][dirtyRatio] = value
			}
			flags := []string{"", " --roll", " --roll --topic " + topic}[random.IntN(3)]
			c.stopAt(1+random.IntN(16), random.IntN(3) > 0, "compact run"+flags)
		}
		c.kdir(exitDone, "compact run --roll")
		c.requireTidy(configs)
		for _, topic := range topics {
			got := slices.DeleteFunc(strings.Fields(c.held(topic, round%3)), func(word string) bool { return word[0] != 'k' })
			if !slices.Equal(got, written[topic]) {
				t.Fatalf("round %d: %s holds %v, want %v", round, topic, got, written[topic])
			}
		}
	}
}
