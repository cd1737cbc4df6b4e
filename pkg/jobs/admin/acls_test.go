package admin

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"kdir/pkg/core/acl"
	"kdir/pkg/core/change"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/storetest"
)

func TestAChangeOfACLsIsWholeAfterACrashAtEveryWrite(t *testing.T) {
	request := acl.Request{AllowPrincipals: []string{"User:ann"}, Topics: []string{"t"}, Groups: []string{"g"}, Consumer: true}
	changeACLs := func(disk *storetest.Disk, removes bool) (err error) {
		w, err := store.Lock(optionsOn(disk))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, w.Close()) }()
		v := view.New(view.Source{Nodes: store.Cluster{w.Node}})
		plan, err := PlanAddACLs(t.Context(), v, storetest.OK(request.ACLs()))
		if removes {
			plan, err = PlanRemoveACLs(t.Context(), v, request)
		}
		if err == nil {
			_, err = plan.Apply(t.Context(), change.Env{Writer: w, Now: time.Now()})
		}
		return err
	}
	holds := func(counts ...int) func(*testing.T, *storetest.Disk) {
		return func(t *testing.T, disk *storetest.Disk) {
			node, _ := checkLoadable(t, disk)
			if m := storetest.OK(node.Metadata()); !slices.Contains(counts, len(m.ACLs)) || m.Refusal() != nil {
				t.Errorf("the metadata has %d ACLs, want one of %v: %v", len(m.ACLs), counts, m.Refusal())
			}
		}
	}
	disk := storetest.LoadDisk(t, storetest.Build(t, storetest.Node{}))
	for _, step := range []struct {
		removes bool
		left    int
	}{{false, 3}, {true, 0}} {
		run := func(disk *storetest.Disk) error { return changeACLs(disk, step.removes) }
		storetest.Sweep{Run: run, Survived: holds(0, 3), Completed: holds(step.left)}.Over(t, disk)
		storetest.Must(t, run(disk))
	}
}

func TestThePlanRefusesMoreACLsThanOneBatchHolds(t *testing.T) {
	request := acl.Request{AllowPrincipals: []string{"User:" + strings.Repeat("a", 30_000)}}
	for i := range 300 {
		request.Topics = append(request.Topics, strconv.Itoa(i))
	}
	_, err := PlanAddACLs(t.Context(), view.New(view.Source{}), storetest.OK(request.ACLs()))
	if err == nil || !strings.Contains(err.Error(), "split it") {
		t.Errorf("got %v", err)
	}
}
