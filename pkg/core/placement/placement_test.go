package placement

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"kdir/store"
)

// shape describes a random cluster.
type shape struct {
	brokers, empty, racks, partitions int
	uneven                            bool    // disks differ in size and number
	fill                              float64 // of the fullest disk
}

func generate(random *rand.Rand, s shape) *Cluster {
	c := &Cluster{}
	for id := range s.brokers + s.empty {
		b, dirs := Broker{ID: int32(id)}, 2
		if s.racks > 0 {
			b.Rack = fmt.Sprint("rack", id%s.racks)
		}
		if s.uneven {
			dirs = 1 + random.IntN(3)
		}
		for i := range dirs {
			d := Dir{Path: fmt.Sprint("/d", i), Volume: uint64(i), TotalBytes: 1}
			if s.uneven {
				d.TotalBytes += random.Int64N(3)
			}
			b.Dirs = append(b.Dirs, d)
		}
		c.Brokers = append(c.Brokers, b)
	}
	for i := range s.partitions {
		p := Partition{TopicPartition: store.TopicPartition{Topic: fmt.Sprint("t", i/10), Partition: int32(i % 10)}}
		bytes := int64(1e6*math.Exp(1.3*random.NormFloat64())) * int64(min(1, random.IntN(10)))
		for factor := min(1+random.IntN(3), s.brokers); len(p.Replicas) < factor; {
			b := c.Brokers[int(float64(s.brokers)*math.Pow(random.Float64(), 1.5))]
			if p.On(b.ID) == nil {
				p.Replicas = append(p.Replicas,
					Replica{Broker: b.ID, Dir: b.Dirs[random.IntN(1+random.IntN(len(b.Dirs)))].Path, Bytes: bytes})
			}
		}
		c.Partitions = append(c.Partitions, p)
	}
	loads, unit := c.Loads(), 1.0
	for place, load := range loads {
		unit = max(unit, float64(load.Bytes)/s.fill/float64(c.Broker(place.Broker).Dir(place.Dir).TotalBytes))
	}
	for _, b := range c.Brokers {
		for i := range b.Dirs {
			d := &b.Dirs[i]
			d.TotalBytes *= int64(unit) + 1
			d.FreeBytes = d.TotalBytes - loads[Place{b.ID, d.Path}].Bytes
		}
	}
	return c
}

var usual = Options{Tolerance: DefaultTolerance, KeepFree: func(total int64) int64 { return total / 20 }}

func racksOf(c *Cluster, ids []int32) int {
	racks := map[string]bool{}
	for _, id := range ids {
		racks[c.Broker(id).Rack] = true
	}
	return len(racks)
}

// checkRules returns the bytes that the plan copies between brokers.
func checkRules(t testing.TB, before *Cluster, plan *Plan, options Options) (copied int64) {
	t.Helper()
	var staying []int32
	for _, b := range before.Brokers {
		if !b.Draining {
			staying = append(staying, b.ID)
		}
	}
	arriving := map[Place]int64{}
	for i, was := range before.Partitions {
		now, factor := plan.After.Partitions[i], len(was.Replicas)
		if was.Pinned {
			if !slices.Equal(was.Replicas, now.Replicas) {
				t.Errorf("%v is pinned, but became %v", was, now)
			}
			continue
		}
		if options.ReplicationFactor > 0 {
			factor = options.ReplicationFactor
		}
		if distinct := slices.Compact(slices.Sorted(slices.Values(now.Brokers()))); len(distinct) != factor ||
			len(now.Replicas) != factor {
			t.Errorf("%v became %v, not %d replicas", was, now, factor)
		}
		if racksOf(before, now.Brokers()) < min(racksOf(before, was.Brokers()), factor, racksOf(before, staying)) {
			t.Errorf("%v lost a rack: %v", was, now)
		}
		for _, r := range now.Replicas {
			b, old := before.Broker(r.Broker), was.On(r.Broker)
			if b.Draining || b.Dir(r.Dir).Draining {
				t.Errorf("%v is not drained", now)
			}
			if old == nil {
				copied += r.Bytes
			}
			if old == nil || old.Dir != r.Dir {
				arriving[Place{r.Broker, r.Dir}] += r.Bytes
			}
		}
	}
	for place, bytes := range arriving {
		if d := before.Broker(place.Broker).Dir(place.Dir); d.Closed || bytes > d.FreeBytes-options.KeepFree(d.TotalBytes) {
			t.Errorf("%d bytes arrive in %+v", bytes, d)
		}
	}
	return copied
}

func samePlaces(a, b *Cluster) bool {
	return slices.EqualFunc(a.Partitions, b.Partitions, func(a, b Partition) bool { return slices.Equal(a.Replicas, b.Replicas) })
}

func TestNoRuleIsBrokenAndASecondPlanIsEmpty(t *testing.T) {
	var planned, again int
	for seed := range uint64(600) {
		random := rand.New(rand.NewPCG(seed, 1))
		c := generate(
			random,
			shape{
				1 + random.IntN(7),
				random.IntN(2),
				random.IntN(4),
				1 + random.IntN(120),
				seed%2 == 0,
				0.1 + 0.89*random.Float64(),
			},
		)
		options, planner := usual, Brokers
		some := &c.Brokers[random.IntN(len(c.Brokers))]
		switch seed % 7 {
		case 0:
			some.Draining = true
		case 1:
			options.ReplicationFactor = 1 + random.IntN(4)
		case 2:
			planner = Dirs
		case 3:
			planner, some.Dirs[0].Draining = Dirs, true
		case 4:
			some.Dirs[0].Closed = true
			for i := range c.Partitions {
				c.Partitions[i].Pinned = random.IntN(3) == 0
			}
		}
		plan, err := planner(c, options)
		if err != nil {
			if seed%7 > 3 || seed%7 == 2 {
				t.Errorf("seed %d: nothing had to move, yet: %v", seed, err)
			}
			continue
		}
		planned++
		checkRules(t, c, plan, options)
		second, err := planner(plan.After, options)
		if err != nil || !samePlaces(plan.After, second.After) {
			if again++; !plan.Again {
				t.Errorf("a second plan is not empty: %v", err)
			}
		}
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
	t.Logf("%d plans, of which %d had to wait for space", planned, again)
	if planned < 450 || again > planned/20 {
		t.Error("too few plans were whole")
	}
}

func TestManyPartitionsEndEvenWithFewBytesMoved(t *testing.T) {
	for seed := range uint64(20) {
		c := generate(rand.New(rand.NewPCG(seed, 2)), shape{brokers: 9, empty: 1, partitions: 1500, fill: 0.8})
		plan, err := Brokers(c, usual)
		if err != nil {
			t.Fatal(err)
		}
		before, after, leaders := map[int32]int64{}, map[int32]int64{}, map[int32]int{}
		var mean, bound int64
		for place, load := range c.Loads() {
			before[place.Broker] += load.Bytes
			mean += load.Bytes / 10
		}
		for place, load := range plan.After.Loads() {
			after[place.Broker] += load.Bytes
			leaders[place.Broker] += load.Leaders
			if load.Bytes > mean/2*11/10 {
				t.Errorf("seed %d: %v holds %d, and the mean is %d", seed, place, load.Bytes, mean/2)
			}
		}
		for id := range int32(10) {
			bound += max(0, before[id]-mean)
			if math.Abs(float64(after[id])/float64(mean)-1) > DefaultTolerance || leaders[id] < 140 || leaders[id] > 158 {
				t.Errorf("seed %d: broker %d holds %d of a mean of %d, and leads %d", seed, id, after[id], mean, leaders[id])
			}
		}
		if copied := checkRules(t, c, plan, usual); copied > bound*12/10 || !plan.Even {
			t.Errorf("seed %d: %d bytes move, and the bound is %d; even: %t", seed, copied, bound, plan.Even)
		}
	}
}

// small builds brokers with one disk of 1,000 bytes, and a partition of each size on the first of them.
func small(racks string, factor int, sizes ...int64) *Cluster {
	c := &Cluster{}
	for id, rack := range racks {
		c.Brokers = append(c.Brokers,
			Broker{ID: int32(id), Rack: string(rack), Dirs: []Dir{{Path: "/d", TotalBytes: 1000, FreeBytes: 1000}}})
	}
	for i, size := range sizes {
		p := Partition{TopicPartition: store.TopicPartition{Topic: "t", Partition: int32(i)}}
		for id := range factor {
			p.Replicas = append(p.Replicas, Replica{Broker: int32(id), Dir: "/d", Bytes: size})
			c.Brokers[id].Dirs[0].FreeBytes -= size
		}
		c.Partitions = append(c.Partitions, p)
	}
	return c
}

func TestANewBrokerSharesItsRacksBytes(t *testing.T) {
	c := small("abca", 3, 100, 100, 100, 100)
	plan, err := Brokers(c, usual)
	if err != nil || checkRules(t, c, plan, usual) != 200 || plan.After.Loads()[Place{3, "/d"}].Bytes != 200 || plan.Even {
		t.Errorf("got %+v, %v", plan.After, err)
	}
}

func TestAnImpossibleRequestSaysWhy(t *testing.T) {
	for why, change := range map[string]func(*Cluster, *Options){
		"needs 4 brokers for its replicas, and only 3": func(_ *Cluster, o *Options) { o.ReplicationFactor = 4 },
		"needs 2 brokers for its replicas, and only 1": func(c *Cluster, _ *Options) { c.Brokers[0].Draining, c.Brokers[2].Draining = true, true },
		"t-0 needs 500 B, and no broker":               func(c *Cluster, _ *Options) { c.Brokers[0].Draining, c.Brokers[2].Dirs[0].FreeBytes = true, 520 },
	} {
		c, options := small("abc", 2, 500), usual
		change(c, &options)
		if _, err := Brokers(c, options); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %q", err, why)
		}
	}
}

func TestALowerFactorKeepsTheReplicaInSync(t *testing.T) {
	c := small("abc", 3, 100)
	c.Partitions[0].Replicas[0].Lagging, c.Partitions[0].Replicas[1].Lagging = true, true
	plan, err := Brokers(c, Options{ReplicationFactor: 1})
	if err != nil || !slices.Equal(plan.After.Partitions[0].Brokers(), []int32{2}) {
		t.Errorf("got %+v, %v", plan.After, err)
	}
}

func TestGuessVolumes(t *testing.T) {
	for name, test := range map[string]struct {
		free  [2]int64
		apart bool
	}{"one volume": {[2]int64{800, 800}, false}, "free space differs": {[2]int64{800, 700}, true}, "more logs than one holds": {[2]int64{900, 900}, true}} {
		c := small("ab", 1, 100, 100)
		c.Partitions[1].Replicas[0].Dir = "/e"
		c.Brokers[0].Dirs = []Dir{
			{Path: "/d", TotalBytes: 1000, FreeBytes: test.free[0]},
			{Path: "/e", TotalBytes: 1000, FreeBytes: test.free[1]},
		}
		c.Brokers[1].Dirs = append(c.Brokers[1].Dirs, Dir{Path: "/e", TotalBytes: 1000, FreeBytes: 1000})
		c.GuessVolumes()
		for _, b := range c.Brokers {
			if apart := b.Dirs[0].Volume != b.Dirs[1].Volume; apart != test.apart {
				t.Errorf("%s: broker %d has %+v", name, b.ID, b.Dirs)
			}
		}
	}
}

// BenchmarkPlan reports the bytes moved as a multiple of those by which brokers exceed their share.
func BenchmarkPlan(b *testing.B) {
	for name, racks := range map[string]int{"no racks": 0, "5 racks": 5} {
		b.Run(name, func(b *testing.B) {
			c := generate(rand.New(rand.NewPCG(1, 3)), shape{brokers: 95, empty: 5, partitions: 100_000, fill: 0.7})
			for i := range c.Brokers {
				if racks > 0 {
					c.Brokers[i].Rack = fmt.Sprint(i % racks)
				}
			}
			if racks > 0 { // Kafka has spread the replicas over the racks already
				s := newState(c, usual)
				s.spreadOverRacks()
				c = s.plan(false, false).After
			}
			var plan *Plan
			for b.Loop() {
				plan, _ = Brokers(c, usual) // nothing is forced, so nothing fails
			}
			held, replicas := map[int32]int64{}, 0
			var mean, bound int64
			for place, load := range c.Loads() {
				held[place.Broker] += load.Bytes
				mean, replicas = mean+load.Bytes/100, replicas+load.Replicas
			}
			for _, bytes := range held {
				bound += max(0, bytes-mean)
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			if !plan.Even {
				b.Error("the plan is not even")
			}
			b.ReportMetric(float64(checkRules(b, c, plan, usual))/float64(bound), "moved/bound")
			b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB")
			b.ReportMetric(float64(replicas), "replicas")
		})
	}
}
