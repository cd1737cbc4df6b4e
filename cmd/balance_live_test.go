package cmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// lopsided is three brokers, of which the first has all six partitions of orders in its first dir.
type lopsided struct {
	*modelCluster
	configs map[string]map[string]string
}

func newLopsided(t *testing.T, dirs ...string) lopsided {
	t.Parallel()
	m := newModelCluster(t, 3, kfake.SeedTopics(6, "orders"))
	m.dirs = append(m.dirs, dirs...)
	return lopsided{m.model(), m.withBrokerConfigs()}
}

// requireReplicas compares the count of replicas in each dir, as in "0/disk1:6".
func (c lopsided) requireReplicas(want string) {
	c.t.Helper()
	counts := map[string]int{}
	c.change(func() {
		c.eachPartition(func(_ string, _ int32, p *modelPartition) {
			for _, id := range p.holders() {
				counts[fmt.Sprint(id, cmp.Or(p.dir[id], c.dirs[0]))]++
			}
			for id, dir := range p.future {
				counts[fmt.Sprint(id, dir, "-future")]++
			}
		})
	})
	if got := strings.Trim(fmt.Sprint(counts), "map[]"); got != want {
		c.t.Errorf("the replicas are %s, want %s", got, want)
	}
}

// throttles returns the rates, the lists of throttled replicas, and the notes of a run.
func (c lopsided) throttles() string {
	var found []string
	c.change(func() {
		for _, broker := range slices.Sorted(maps.Keys(c.configs)) {
			for _, key := range slices.Sorted(maps.Keys(c.configs[broker])) {
				found = append(found, fmt.Sprint(broker, ":", key, "=", c.configs[broker][key]))
			}
		}
	})
	described := c.kdir(exitDone,
		"kafka-configs --describe --topic orders") + c.kdir(exitDone, "kafka-configs --describe --entity-type clients")
	for word := range strings.FieldsSeq(described) {
		if strings.Contains(word, "throttled.replicas=") && !strings.Contains(word, "synonyms") ||
			strings.Contains(word, "kdir-balance") {
			found = append(found, word)
		}
	}
	return strings.Join(found, " ")
}

func (c lopsided) requireThrottles(want string) {
	c.t.Helper()
	if got := c.throttles(); got != want {
		c.t.Errorf("the throttles are %q, want %q", got, want)
	}
}

func (c lopsided) letMovesFinish() { c.change(func() { c.whileMoving = nil }) }

func TestBalanceEvensOutTheBrokers(t *testing.T) {
	c := newLopsided(t)
	c.kdir(exitDone, "replicas balance --dry-run", "Would move 4 replicas (4", "at 50")
	c.kdir(exitDone, "replicas balance -o kafka", `"version":1`, `"topic":"orders"`)
	c.requireReplicas("0/disk1:6")
	c.kdir(exitDone, "replicas balance --yes", "Moved 4 replicas", "is within")
	c.requireReplicas("0/disk1:2 1/disk1:2 2/disk1:2")
	c.requireThrottles("")
	c.kdir(exitDone, "replicas balance", "Nothing to move.")
	c.kdir(exitDone, "replicas balance --drain 2 --throttle unlimited --yes", "Moved 2 replicas")
	c.requireReplicas("0/disk1:3 1/disk1:3")
	c.kdir(exitInvalid, "replicas balance --drain 9", "no broker 9")
}

func TestBalanceChangesTheReplicationFactor(t *testing.T) {
	c := newLopsided(t)
	c.kdir(exitDone, "replicas balance --topic orders --replication-factor 3 --yes", "Moved 12 replicas")
	c.requireReplicas("0/disk1:6 1/disk1:6 2/disk1:6")
	c.kdir(exitDone, "configs alter --topic orders --add-config min.insync.replicas=2 --yes")
	c.kdir(exitFailed, "replicas balance --topic orders --replication-factor 1", "goes down to 1 replica",
		"min.insync.replicas=2", "--yes")
	c.requireReplicas("0/disk1:6 1/disk1:6 2/disk1:6")
	c.kdir(exitDone, "replicas balance --topic orders --replication-factor 1 --yes", "Removed 12 replicas")
	c.requireReplicas("0/disk1:2 1/disk1:2 2/disk1:2")
	c.requireThrottles("")
}

func TestAnInterruptedBalanceStaysThrottledAndResumes(t *testing.T) {
	c := newLopsided(t)
	c.interrupt("replicas balance --throttle 10MB/s --yes")
	left := c.throttles()
	for _, want := range []string{"0:leader.replication.throttled.rate=10000000", "follower.replication.throttled.replicas=", "kdir-balance/1"} {
		if !strings.Contains(left, want) {
			t.Errorf("the moves in flight lack %s: %s", want, left)
		}
	}
	c.kdir(exitDone, "replicas balance --dry-run", "Would finish what an earlier run began")
	c.letMovesFinish()
	c.kdir(exitDone, "replicas balance --yes", "Finished what an earlier run began")
	c.requireReplicas("0/disk1:2 1/disk1:2 2/disk1:2")
	c.requireThrottles("")
}

func TestCancelPutsBackTheReplicasAndTheOperatorsThrottles(t *testing.T) {
	c := newLopsided(t)
	c.kdir(exitDone, "replicas balance --cancel", "No move of kdir's is in flight.")
	c.change(func() { c.configs["0"]["leader.replication.throttled.rate"] = "7000" })
	c.kdir(exitDone, "configs alter --topic orders --add-config leader.replication.throttled.replicas=5:2")
	before := c.throttles()
	c.interrupt("replicas balance --throttle 10MB/s --yes")
	c.kdir(exitDone, "replicas balance --cancel --dry-run", "Would cancel", "Would remove kdir's throttles")
	c.kdir(exitDone, "replicas balance --cancel --yes", "Cancelled", "Removed kdir's throttles")
	c.requireReplicas("0/disk1:6")
	c.requireThrottles(before)

	c.letMovesFinish()
	c.change(func() { c.configs[""]["follower.replication.throttled.rate"] = "9000" })
	before = c.throttles()
	c.kdir(exitDone, "replicas balance --yes", "Broker 0 keeps its own leader.replication.throttled.rate=7000",
		"follower.replication.throttled.rate=9000 stays in force")
	c.requireThrottles(before)
}

func TestADrainUndoesMovesTowardsItsBroker(t *testing.T) {
	c := newLopsided(t)
	c.interrupt("replicas balance --drain 0 --drain 1 --yes")
	c.kdir(exitDone, "replicas balance --drain 2 --yes", "to a broker that is now drained")
	c.requireReplicas("0/disk1:6")
	c.requireThrottles("")
}

func TestADrainFailsIfMovesTowardsItsBrokerFinishFirst(t *testing.T) {
	c := newLopsided(t)
	c.interrupt("replicas balance --drain 0 --drain 1 --yes")
	c.letMovesFinish() // the plan still sees them in flight
	if output := c.kdir(exitFailed, "replicas balance --drain 2 --yes",
		"finished before it could be cancelled"); strings.Contains(output, "Cancelled") {
		t.Errorf("nothing was cancelled:\n%s", output)
	}
	c.kdir(exitDone, "replicas balance --drain 2 --yes")
	c.requireReplicas("0/disk1:3 1/disk1:3")
	c.requireThrottles("")
}

func TestBalanceRefusesBesideOtherMovesAndDeadBrokers(t *testing.T) {
	c := newLopsided(t)
	c.change(func() { c.whileMoving, c.topics["orders"].partitions[0].target = func() {}, []int32{1} })
	c.kdir(exitFailed, "replicas balance --yes", "a reassignment of orders-0 is in progress, and kdir did not start that")
	c.kdir(exitDone, "replicas balance --cancel --yes", "No move of kdir's")
	c.requireReplicas("0/disk1:6 1/disk1:1")

	c.letMovesFinish()
	c.place("orders", 0, 0, 1)
	c.change(func() { c.down = []int32{1} })
	c.kdir(exitFailed, "replicas balance --yes", "broker 1 is down", "--drain 1")
	c.kdir(exitDone, "replicas balance --drain 1 --yes", "Moved 1 replica")
	c.requireReplicas("0/disk1:6 2/disk1:1")
}

func TestBalanceMovesNothingThatItCannotThrottle(t *testing.T) {
	c := newLopsided(t)
	c.answer(kmsg.IncrementalAlterConfigs, func(request kmsg.Request) kmsg.Response {
		asked := request.(*kmsg.IncrementalAlterConfigsRequest).Resources[0]
		if asked.ResourceType != kmsg.ConfigResourceTypeTopic {
			return nil
		}
		response := request.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
		response.Resources = []kmsg.IncrementalAlterConfigsResponseResource{
			{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName, ErrorCode: kerr.PolicyViolation.Code},
		}
		return response
	})
	c.kdir(exitFailed, "replicas balance --yes", "refuses to throttle it", "--throttle unlimited")
	c.requireReplicas("0/disk1:6")
	c.requireThrottles("")
}

func TestLogDirsMoveAndBalanceThroughABroker(t *testing.T) {
	c := newLopsided(t, "/disk2")
	const move = "log-dirs move --topic orders --partition 0 --yes --to /disk2"
	c.kdir(exitInvalid, move, "--broker ID")
	c.kdir(exitInvalid, move+"x --broker 0", "not one of the log dirs of broker 0")
	c.kdir(exitFailed, move+" --broker 1", "broker 1 has no replica")

	c.interrupt(move + " --broker 0")
	c.requireReplicas("0/disk1:6 0/disk2-future:1")
	if left := c.throttles(); !strings.Contains(left, "0:replica.alter.log.dirs.io.max.bytes.per.second=50000000") {
		t.Errorf("the move is not throttled: %s", left)
	}
	c.kdir(exitDone, "log-dirs move --cancel --yes", "Cancelled 1 move")
	c.requireReplicas("0/disk1:6")

	c.letMovesFinish()
	c.kdir(exitDone, move+" --broker 0", "Moved 1 replica")
	c.kdir(exitDone, move+" --broker 0", "it is all in /disk2 already")
	c.kdir(exitDone, "log-dirs balance --yes", "Moved 2 replicas", "Each log dir is within")
	c.requireReplicas("0/disk1:3 0/disk2:3")
	c.kdir(exitDone, "log-dirs balance --broker 0 --drain /disk2 --yes", "Moved 3 replicas")
	c.requireReplicas("0/disk1:6")
	c.requireThrottles("")
}

func TestLeadersMoveAwayAndBack(t *testing.T) {
	c := newLopsided(t)
	leaders := func(want string) {
		t.Helper()
		led := make([]int, 3)
		c.change(func() { c.eachPartition(func(_ string, _ int32, p *modelPartition) { led[p.leader]++ }) })
		if got := fmt.Sprint(led); got != want {
			t.Errorf("the brokers lead %s partitions, want %s", got, want)
		}
	}
	c.kdir(exitFailed, "replicas elect --away-from 0 --yes", "no other replica is in sync")
	for i := range 6 {
		c.place("orders", i, 0, 1, 2)
	}
	c.kdir(exitDone, "replicas elect --away-from 0 --yes", "Elected the leader of 6 partitions", "--leaders-only")
	leaders("[0 3 3]")
	c.kdir(exitDone, "replicas balance --leaders-only --yes", "Changed the preferred leader of 2 partitions")
	leaders("[2 2 2]")
	c.change(func() { c.eachPartition(func(_ string, _ int32, p *modelPartition) { p.leader = 1 }) })
	c.kdir(exitDone, "replicas elect --yes", "Elected the leader of 4 partitions")
	leaders("[2 2 2]")
}
