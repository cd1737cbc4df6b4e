package retention_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/retention"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

const day = 24 * time.Hour

var dayOne = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func viewOf(node *store.Node, now time.Time, options policy.Options) *view.View {
	return storetest.OK(view.New(view.Source{Nodes: store.Cluster{node}, Filter: options.Filter, Now: now}).WithPolicy(options))
}

func noGuards(v *view.View) *removal.Guard {
	return removal.New(context.Background(), v, removal.Options{Now: v.Now})
}

func decide(v *view.View, target *retention.FreeTarget) *retention.Plan {
	return storetest.OK(retention.Decide(context.Background(), v, noGuards(v), target))
}

func explain(v *view.View, searchAll bool) *retention.Explanation {
	return storetest.OK(retention.Explain(context.Background(), v, noGuards(v), searchAll)).Explanation
}

func runRetention(node store.Options, now time.Time, topics ...string) (*retention.Plan, error) {
	writer, err := store.Lock(node)
	if err != nil {
		return nil, err
	}
	v := viewOf(writer.Node, now, policy.Options{Filter: filter.Filter{Topics: topics}})
	done, err := decide(v, nil).Apply(context.Background(), change.Env{Writer: writer})
	return done.(*retention.Plan), errors.Join(err, writer.Close())
}

// basesByPartition lists every partition's segments.
func basesByPartition(node store.Options) map[string][]record.Offset {
	bases := map[string][]record.Offset{}
	for _, p := range storetest.OK(store.Open(node)).Partitions() {
		for _, s := range storetest.OK(p.Log()).Segments {
			bases[p.String()] = append(bases[p.String()], s.Base)
		}
	}
	return bases
}

// segmentsAt writes one segment for each time, with as many equal batches as units says.
func segmentsAt(times []time.Time, units ...int) func(*storetest.Log) {
	return func(log *storetest.Log) {
		for i, at := range times {
			if i > 0 {
				log.Roll()
			}
			for range append(units, slices.Repeat([]int{1}, len(times))...)[i] {
				log.Add(storetest.Record(record.TimestampOf(at), "k", unitValue))
			}
		}
	}
}

// unitValue makes a batch of exactly 100 bytes.
var unitValue = strings.Repeat("v", 31)

func days(numbers ...int) (times []time.Time) {
	for _, n := range numbers {
		times = append(times, dayOne.Add(time.Duration(n-1)*day))
	}
	return times
}

func oneTopic(t *testing.T, configs string, fill func(*storetest.Log)) string {
	topic := storetest.Topic{Name: "t", Configs: map[string]string{}, Fill: fill}
	for pair := range strings.FieldsSeq(configs) {
		key, value, _ := strings.Cut(pair, "=")
		topic.Configs[key] = value
	}
	return storetest.Build(t, storetest.Node{Topics: []storetest.Topic{topic}})
}

func TestRules(t *testing.T) {
	const threeDays = "retention.ms=259200000 "
	fiveDays, dayFive := segmentsAt(days(1, 2, 3, 4, 5)), days(5)[0]
	sixSegments := segmentsAt(days(5, 5, 5, 5, 5, 5), 10, 10, 10, 10, 10, 15)
	startAt := func(start record.Offset) func(*storetest.Log) {
		return func(log *storetest.Log) { fiveDays(log); log.Start = start }
	}
	for name, test := range map[string]struct {
		configs string
		fill    func(*storetest.Log)
		now     time.Time
		want    []record.Offset
	}{
		"65 units under a limit of 50 lose only the first": {"retention.bytes=5000", sixSegments, dayFive, []record.Offset{10, 20, 30, 40, 50}},
		"exactly the limit may remain":                     {"retention.bytes=4500", sixSegments, dayFive, []record.Offset{20, 30, 40, 50}},
		"one byte more keeps a segment":                    {"retention.bytes=4501", sixSegments, dayFive, []record.Offset{10, 20, 30, 40, 50}},
		"a size of 0 takes the active segment":             {"retention.bytes=0", sixSegments, dayFive, []record.Offset{65}},
		"the start of day 5 removes one":                   {threeDays, fiveDays, dayFive, []record.Offset{1, 2, 3, 4}},
		"a millisecond later, two":                         {threeDays, fiveDays, dayFive.Add(time.Millisecond), []record.Offset{2, 3, 4}},
		"the end of day 5, still two":                      {threeDays, fiveDays, dayFive.Add(day - time.Millisecond), []record.Offset{2, 3, 4}},
		"everything expires":                               {threeDays, fiveDays, days(99)[0], []record.Offset{5}},
		"a young segment shields older ones":               {threeDays, segmentsAt(days(1, 9, 1, 1)), days(9)[0], []record.Offset{1, 2, 3}},
		"-1 keeps forever":                                 {"retention.ms=-1", fiveDays, days(999)[0], []record.Offset{0, 1, 2, 3, 4}},
		"compact ignores both limits":                      {threeDays + "retention.bytes=0 cleanup.policy=compact", fiveDays, days(99)[0], []record.Offset{0, 1, 2, 3, 4}},
		"compact,delete obeys them":                        {threeDays + "cleanup.policy=compact,delete", fiveDays, days(6)[0], []record.Offset{2, 3, 4}},
		"the log start applies to compact too":             {"cleanup.policy=compact", startAt(2), dayFive, []record.Offset{2, 3, 4}},
		"the log start spares the active segment":          {"retention.ms=-1", startAt(5), dayFive, []record.Offset{4}},
		"an empty log keeps its segment":                   {"retention.ms=0 retention.bytes=0", nil, days(9999)[0], []record.Offset{0}},
	} {
		t.Run(name, func(t *testing.T) {
			node := storetest.Options(oneTopic(t, test.configs, test.fill))
			storetest.OK(runRetention(node, test.now))
			if got := basesByPartition(node)["t-0"]; !slices.Equal(got, test.want) {
				t.Errorf("segments %v, want %v", got, test.want)
			}
			if again := storetest.OK(runRetention(node, test.now)); len(again.Partitions) > 0 {
				t.Errorf("a second run changed %+v", again.Partitions)
			}
		})
	}
}

// state is what a broker reads of a partition beside its batches.
type state struct {
	Bases      []record.Offset
	Start, End record.Offset
	FirstEpoch record.Offset
	Snapshots  []record.Offset
}

func stateOf(log *store.Log) state {
	s := state{Start: storetest.OK(log.StartOffset()), End: storetest.OK(log.EndOffset())}
	if epochs := storetest.OK(log.LeaderEpochs()); len(epochs) > 0 {
		s.FirstEpoch = epochs[0].Start
	}
	for _, segment := range log.Segments {
		s.Bases = append(s.Bases, segment.Base)
	}
	for _, snapshot := range log.Snapshots() {
		if snapshot.Base >= s.Start { // a starting broker drops the others
			s.Snapshots = append(s.Snapshots, snapshot.Base)
		}
	}
	return s
}

func TestLeavesWhatTheBrokerLeft(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	storetest.OK(runRetention(storetest.Options(dir), storetest.ExpectedNow(t, dir)))
	ours := storetest.OK(store.Open(storetest.Options(dir)))
	for _, p := range storetest.OK(store.Open(storetest.Options(storetest.Fixture(t, "kraft-4.4/after-retention")))).Partitions() {
		want, got := stateOf(storetest.OK(p.Log())), stateOf(storetest.OK(ours.Partition(p.TopicPartition).Log()))
		if p.Topic == "sessions" { // the broker's cleaner, which trims compact,delete, was off
			want = state{want.Bases[3:], 401, want.End, 401, want.Snapshots[2:]}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-broker +kdir):\n%s", p, diff)
		}
	}
}

func TestFreesADiskWithNoByteFree(t *testing.T) {
	for _, fixture := range []string{"kraft-4.4", "kraft-4.4-jbod-killed"} {
		dir := storetest.Fixture(t, fixture)
		now := storetest.ExpectedNow(t, dir)
		// In "expired" even the active segment goes.
		for _, topics := range [][]string{nil, {"expired"}} {
			roomy, full := storetest.LoadDisk(t, dir), storetest.LoadDisk(t, dir)
			full.SetFree(0)
			storetest.OK(runRetention(roomy.Options(), now, topics...))
			done, err := runRetention(full.Options(), now, topics...)
			if err != nil || storetest.OK(full.Space(dir)).Free == 0 || done.SegmentCount == 0 {
				t.Errorf("%s %v: %d bytes free, %v", fixture, topics, storetest.OK(full.Space(dir)).Free, err)
			}
			if diff := cmp.Diff(basesByPartition(roomy.Options()), basesByPartition(full.Options())); diff != "" {
				t.Errorf("%s %v: %s", fixture, topics, diff)
			}
		}
	}
}

func TestSurvivesACrashAtEveryWrite(t *testing.T) {
	for _, killed := range []bool{false, true} {
		for now, wantStart := range map[int]record.Offset{6: 2, 99: 5} {
			t.Run(fmt.Sprintf("killed=%v/day=%d", killed, now), func(t *testing.T) {
				dir := storetest.Build(t, storetest.Node{Killed: killed, Topics: []storetest.Topic{{
					Name: "t", Configs: map[string]string{"retention.ms": "259200000"},
					Fill: func(log *storetest.Log) { segmentsAt(days(1, 2, 3, 4, 5))(log); log.Start = 1 },
				}}})
				logOn := func(disk *storetest.Disk) *store.Log {
					return storetest.OK(storetest.OK(store.Open(disk.Options())).Partitions()[0].Log())
				}
				storetest.Sweep{
					Run: func(disk *storetest.Disk) error {
						_, err := runRetention(disk.Options(), days(now)[0])
						return err
					},
					Survived: func(t *testing.T, disk *storetest.Disk) { wantUnbrokenFrom(t, logOn(disk), wantStart) },
					Completed: func(t *testing.T, disk *storetest.Disk) {
						log := logOn(disk)
						if got := stateOf(log); got.Bases[0] != wantStart || got.FirstEpoch != wantStart || len(log.Debris) > 0 {
							t.Errorf("%+v with %d leftover files, want all from %d", got, len(log.Debris), wantStart)
						}
					},
				}.Over(t, storetest.LoadDisk(t, dir))
			})
		}
	}
}

// wantUnbrokenFrom requires offsets without a hole up to 5, from no later than start, and none below the old log start.
func wantUnbrokenFrom(t *testing.T, log *store.Log, start record.Offset) {
	next := storetest.OK(log.StartOffset())
	if next < 1 || next > start {
		t.Errorf("the log starts at %d", next)
	}
	for batch, err := range log.Batches(next, store.Checked) {
		if err != nil || batch.BaseOffset != next {
			t.Fatalf("at offset %d: %v", next, err)
		}
		next++
	}
	if end := storetest.OK(log.EndOffset()); next != 5 || end != 5 {
		t.Errorf("records end at %d and the log at %d", next, end)
	}
}

func TestAStaleTimeIndexDeletesNothing(t *testing.T) {
	dir := oneTopic(t, "retention.ms=259200000", func(log *storetest.Log) {
		for _, at := range days(1, 1, 1, 9) {
			log.Add(storetest.Record(record.TimestampOf(at), "k", strings.Repeat("v", 3000)))
		}
		log.Roll()
	})
	if err := os.Truncate(filepath.Join(dir, "data/t-0/00000000000000000000.timeindex"), 12); err != nil {
		t.Fatal(err)
	}
	done, err := runRetention(storetest.Options(dir), days(9)[0])
	if err == nil || !strings.Contains(err.Error(), ".timeindex is damaged") || done.SegmentCount > 0 {
		t.Errorf("deleted %d segments; %v", done.SegmentCount, err)
	}
}

func TestExplainNamesTheUnitAndTheProducer(t *testing.T) {
	now := days(5)[0]
	millis := record.TimestampOf(now)
	for want, stamp := range map[retention.Unit]record.Timestamp{
		retention.Seconds:      millis / 1000,
		retention.Microseconds: millis * 1000,
		retention.Nanoseconds:  millis * 1e6,
		retention.Future:       record.TimestampOf(now.Add(4000 * day)),
	} {
		dir := oneTopic(t, "retention.ms=86400000", func(log *storetest.Log) {
			log.Add(storetest.Record(millis, "k", unitValue))
			log.Append(storetest.Batch{Producer: 77, Records: []record.Record{storetest.Record(stamp, "k", "v")}})
			log.Roll()
			segmentsAt(days(1, 5))(log)
		})
		v := viewOf(storetest.OK(store.Open(storetest.Options(dir))), now, policy.Options{})
		h := explain(v, false).Partitions[0]
		if len(h.OddStamps) != 1 {
			t.Fatalf("%s: %+v", want, h.OddStamps)
		}
		if odd := h.OddStamps[0]; odd.LooksLike != want || odd.ProducerID.Value != 77 || odd.BaseOffset != 1 ||
			odd.Position.Value != 100 {
			t.Errorf("%s: %+v", want, odd)
		}
		if ahead := want != retention.Seconds; (h.Cause == retention.StampedAhead) != ahead || h.OverdueBytes.Value != 100 {
			t.Errorf("%s: cause %s, %d bytes overdue", want, h.Cause, h.OverdueBytes.Value)
		}
	}
}

func TestExplainsDateIsWhenARunDeletes(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	v := viewOf(storetest.OK(store.Open(storetest.Options(dir))), storetest.ExpectedNow(t, dir), policy.Options{})
	dated := 0
	for _, h := range explain(v, false).Partitions {
		if h.GoesAt == nil {
			continue
		}
		dated++
		for at, want := range map[record.Timestamp]bool{*h.GoesAt - 1: false, *h.GoesAt: true} {
			v.Now = at.Time()
			plan := decide(v, nil)
			goes := slices.ContainsFunc(plan.Partitions, func(trim retention.Trim) bool {
				return trim.TopicPartition == h.TopicPartition && trim.NewStart > h.Blocker.BaseOffset
			})
			if goes != want {
				t.Errorf("%s at %d: the blocker goes: %v", h.TopicPartition, at, goes)
			}
		}
	}
	if dated != 6 {
		t.Errorf("%d partitions have a date, want 6", dated)
	}
}
