package groups_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
	"kdir/store/storetest"
)

var orders = store.TopicPartition{Topic: "orders"}

func gather(t testing.TB, opts store.Options) (*view.View, *view.GroupOffsets) {
	t.Helper()
	cluster, err := store.OpenCluster(opts)
	storetest.Must(t, err)
	v := view.New(view.Source{Nodes: cluster})
	facts, err := groups.Read(t.Context(), v, nil)
	storetest.Must(t, err)
	return v, facts
}

func describe(t testing.TB, facts *view.GroupOffsets) *groups.Description {
	t.Helper()
	d, err := groups.Describe(facts, filter.Filter{})
	storetest.Must(t, err)
	return d
}

// commit is a group's commit on orders-0; a negative offset deletes it.
func commit(group string, offset record.Offset) record.Record {
	r := record.Record{Timestamp: 1_700_000_000_000, Key: coordinator.CommitKey(group, "orders", 0)}
	if offset >= 0 {
		r.Value = coordinator.Commit{Version: 3, Offset: offset, Time: r.Timestamp}.Encode()
	}
	return r
}

// build makes a node whose orders-0 holds the offsets 40 to 99.
func build(t testing.TB, commits func(*storetest.Log)) string {
	return storetest.Build(t, storetest.Node{Topics: []storetest.Topic{
		{Name: store.OffsetsTopic, Fill: commits},
		{Name: "orders", Fill: func(log *storetest.Log) {
			for log.Start = 40; log.End < 100; {
				log.Add(storetest.Record(record.Timestamp(1000*log.End), "k", "v"))
			}
		}},
	}})
}

func TestCommitsAndLagEqualTheAdminClients(t *testing.T) {
	for _, name := range storetest.SingleNodeFixtures() {
		dir := storetest.Fixture(t, name)
		state, want := storetest.ExpectedState(t, dir), map[string]string{}
		for _, c := range state.Commits {
			for _, p := range state.Partitions {
				if p.Topic == c.Topic && p.Partition == c.Partition {
					want[fmt.Sprint(c.Group, "/", c.Topic, "/", c.Partition)] = fmt.Sprint(c.Offset, p.LogEndOffset-c.Offset)
				}
			}
		}
		_, facts := gather(t, storetest.Options(dir))
		got := map[string]string{}
		for _, p := range describe(t, facts).Offsets {
			got[fmt.Sprint(p.Group, "/", p.Topic, "/", p.Partition)] = fmt.Sprint(p.Offset, *p.Lag)
		}
		if diff := cmp.Diff(want, got); diff != "" || len(want) != len(state.Commits) || len(facts.Gaps) > 0 {
			t.Errorf("%s: unseen %v\n%s", name, facts.Gaps, diff)
		}
	}
}

func TestCommitsOutsideTheLogSayWhatAResetDoes(t *testing.T) {
	_, facts := gather(t, storetest.Options(build(t, func(log *storetest.Log) {
		log.Add(commit("at-end", 100), commit("at-start", 40), commit("behind", 25), commit("beyond", 101))
	})))
	got := map[string]*groups.AutoReset{}
	for _, p := range describe(t, facts).Offsets {
		got[p.Group+" "+string(p.Status)] = p.Reset
	}
	want := map[string]*groups.AutoReset{
		"at-end ok": nil, "at-start ok": nil,
		"behind below_log_start": {EarliestSkips: 15, LatestSkips: 75},
		"beyond beyond_log_end":  {EarliestReplays: 60},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestHistoryKeepsOldRewindsAndIgnoresAborts(t *testing.T) {
	v, facts := gather(t, storetest.Options(build(t, func(log *storetest.Log) {
		log.Add(commit("g", 50), commit("g", 50), commit("g", 42))
		log.Append(storetest.Batch{Records: []record.Record{commit("g", 0)}, Producer: 1, Transactional: true})
		log.EndTransaction(1, 0, false)
		for offset := range record.Offset(30) {
			log.Add(commit("g", 60+offset))
		}
	})))
	d := describe(t, facts)
	storetest.Must(t, d.AddHistory(t.Context(), v, nil, 2))
	h := d.Offsets[0].History
	var moves []string
	for _, m := range h.Moves {
		moves = append(moves, fmt.Sprint(m.Offset, *m.Change, m.Rewind))
	}
	if got, want := fmt.Sprint(h.Commits, h.Rewinds, h.Replayed,
		moves), "33 1 8 [42 -8 true 88 1 false 89 1 false]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDamageHidesOnlyItsOwnPartitionsGroups(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	path := filepath.Join(dir, "data", "__consumer_offsets-1", "00000000000000000005.log")
	data, err := os.ReadFile(path)
	storetest.Must(t, err)
	data[80] ^= 1
	storetest.Must(t, os.WriteFile(path, data, 0o644))

	_, facts := gather(t, storetest.Options(dir))
	if err := facts.Err(); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("the error does not name the file: %v", err)
	}
	if _, err := groups.Select(facts.Groups, facts.Gaps, view.Selection{"billing"}); len(facts.Groups) == 0 || err == nil {
		t.Errorf("want some groups, but not billing; got %v", facts.Groups)
	}
	if removal.NewReaders(view.CommitsOf(facts.Groups, facts.Gaps)).Incomplete == nil {
		t.Error("the readers claim to be complete")
	}
}

func TestReadersCountOnlyWhatIsNewlyLost(t *testing.T) {
	_, facts := gather(t, storetest.Options(build(t, func(log *storetest.Log) {
		log.Add(commit("behind", 10), commit("caught-up", 60), commit("gone", 45), commit("inside", 55), commit("gone", -1))
	})))
	want := []removal.Unread{{Group: "behind", Offset: 10, Count: 20}, {Group: "inside", Offset: 55, Count: 5}}
	if diff := cmp.Diff(want, removal.NewReaders(view.CommitsOf(facts.Groups, facts.Gaps)).Losing(orders, 40, 60)); diff != "" {
		t.Error(diff)
	}
}
