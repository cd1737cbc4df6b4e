package groups_test

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestTargetsStayInsideTheLog(t *testing.T) {
	v, facts := gather(t, storetest.Options(build(t, func(log *storetest.Log) { log.Add(commit("g", 50)) })))
	for want, target := range map[string]groups.Target{
		"40 false":  groups.ToEarliest(),
		"100 false": groups.ToLatest(),
		"77 false":  groups.ToOffset(77),
		"45 false":  groups.ShiftBy(-5),
		"100 true":  groups.ShiftBy(math.MaxInt64),
		"40 true":   groups.ShiftBy(math.MinInt64),
		"61 false":  groups.ToTime(t.Context(), v, []store.TopicPartition{orders}, time.UnixMilli(60_001)),
	} {
		reset, err := groups.PlanReset(facts, "g", []store.TopicPartition{orders}, target)
		storetest.Must(t, err)
		if got := fmt.Sprint(reset.Offsets[0].New, reset.Offsets[0].Clamped); got != want {
			t.Errorf("got offset and clamping %s, want %s", got, want)
		}
	}
}

func resetToEarliest(t *testing.T, opts store.Options, group string) (err error) {
	writer, err := store.Lock(opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	v := view.New(view.Source{Nodes: store.Cluster{writer.Node}})
	reset, err := groups.NewReset(t.Context(), v, group, []filter.Filter{{}},
		func([]store.TopicPartition) groups.Target { return groups.ToEarliest() })
	if err != nil {
		return err
	}
	_, err = reset.Apply(t.Context(), change.Env{Writer: writer, Now: time.Now()})
	return err
}

func TestResetOutranksAnOpenTransaction(t *testing.T) {
	opts := storetest.Options(build(t, func(log *storetest.Log) {
		log.Add(commit("g", 40))
		log.Append(storetest.Batch{Records: []record.Record{commit("g", 90)}, Producer: 1, Transactional: true})
	}))
	if _, facts := gather(t, opts); len(facts.Groups[0].Pending) != 1 {
		t.Fatalf("no commit is pending: %+v", facts.Groups)
	}
	storetest.Must(t, resetToEarliest(t, opts, "g"))
	if _, facts := gather(t, opts); len(facts.Groups[0].Pending) != 0 {
		t.Errorf("the transaction can still move the group: %+v", facts.Groups)
	}
}

func TestACrashLeavesAllOfAResetOrNone(t *testing.T) {
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{
		{Name: "orders", Partitions: 2},
		{Name: store.OffsetsTopic, Fill: func(log *storetest.Log) {
			second := commit("g", 7)
			second.Key[len(second.Key)-1] = 1 // the partition
			log.Add(commit("g", 5), second)
		}},
	}})
	on := func(disk *storetest.Disk) store.Options {
		opts := storetest.Options(dir)
		opts.FS = disk
		return opts
	}
	offsets := func(t *testing.T, disk *storetest.Disk) string {
		_, facts := gather(t, on(disk))
		storetest.Must(t, facts.Err())
		return fmt.Sprint(facts.Groups[0].Commits[0].Offset, facts.Groups[0].Commits[1].Offset)
	}
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error { return resetToEarliest(t, on(disk), "g") },
		Survived: func(t *testing.T, disk *storetest.Disk) {
			if got := offsets(t, disk); got != "5 7" && got != "0 0" {
				t.Errorf("the offsets are %s", got)
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) {
			if got := offsets(t, disk); got != "0 0" {
				t.Errorf("the offsets are %s", got)
			}
		},
	}.Over(t, storetest.LoadDisk(t, dir))
}
