package backup_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/jobs/backup"
	"kdir/pkg/jobs/erase"
	"kdir/store/bucket/buckettest"
	"kdir/store/repository"
	"kdir/store/storetest"
)

func TestAnEraseInABucketSaysWhenTheBytesRemain(t *testing.T) {
	t.Parallel()
	server := buckettest.Start(t)
	to := inBucket(server, "a")
	leaked(t, to)
	before := everySnapshot(t, to)
	remain := func(text, want string) {
		t.Helper()
		if done, err := eraseFrom(to, text); err == nil || !strings.Contains(fmt.Sprint(err, done.Remaining), want) {
			t.Errorf("want %q, got %v and %q", want, err, done.Remaining)
		}
	}

	server.SetFault(buckettest.Deny(http.MethodDelete))
	remain("hunter2", "nothing was erased, and the bytes remain")
	requireErased(t, to, before, "no record has this")

	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".tmp") {
			next.ServeHTTP(w, r)
		} else {
			buckettest.Deny(http.MethodDelete)(w, r, next)
		}
	})
	remain("hunter2", "the bytes remain in old files")
	requireErased(t, to, before, "hunter2")

	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if query := r.URL.Query(); query.Has("versioning") || query.Has("versions") {
			buckettest.Refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			next.ServeHTTP(w, r)
		}
	})
	remain("hunter2", "it is unknown whether the bucket keeps versions")
	server.SetFault(nil)
	if storetest.OK(eraseFrom(to, "hunter2")); server.Holds(t, "hunter2") {
		t.Error("an object still has the text")
	}

	server = buckettest.Start(t)
	server.KeepVersions(t)
	to = inBucket(server, "a")
	leaked(t, to)
	before = everySnapshot(t, to)
	if plan := storetest.OK(planErase(to, "hunter2")); plan.Verdict() == nil {
		t.Error("the dry run passes in a versioned bucket")
	}
	for range 2 {
		remain("hunter2", "remain in the versioned bucket")
	}
	requireErased(t, to, before, "hunter2")
}

// atEveryRequest runs one command before each listing and write of another, on a new backup each time.
// Afterwards a last erase must leave whole snapshots, with exactly the other records, and no object with the text.
func atEveryRequest(t *testing.T, outer, inner func(dir string, to backup.Location) error) {
	early := build(t, storetest.Topic{Name: "t", Fill: leaking(0, 6)})
	late := stageOf(t, early, leaking(6, 12))
	later := stageOf(t, early, leaking(6, 15))
	var allowed [][]string
	for _, dir := range []string{early, late, later} {
		allowed = append(allowed, without(written(t, storetest.Options(dir)), "hunter2"))
	}
	for n := int64(1); ; n++ {
		server := buckettest.StartWithPagesOf(t, 1000)
		to := inBucket(server, "a")
		storetest.OK(snapshotOf(early, to))
		storetest.OK(snapshotOf(late, to))
		var innerErr error
		var count atomic.Int64
		server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if readsFile := r.Method == http.MethodGet && r.URL.RawQuery == ""; !readsFile && count.Add(1) == n {
				innerErr = inner(later, to)
			}
			next.ServeHTTP(w, r)
		})
		outerErr := outer(later, to)
		if server.SetFault(nil); count.Load() < n {
			return
		}
		if v, err := verified(to); err != nil || len(v.Damaged) > 0 || outerErr != nil && innerErr != nil {
			t.Fatalf("at request %d, after %v and %v, verify gave %+v and %v", n, outerErr, innerErr, v, err)
		}
		if _, err := eraseFrom(to, "hunter2"); err != nil || server.Holds(t, "hunter2") {
			t.Fatalf("at request %d, the last erase gave %v, or left the text", n, err)
		}
		for id, lines := range everySnapshot(t, to) {
			if !slices.ContainsFunc(allowed, func(want []string) bool { return slices.Equal(lines, want) }) {
				t.Fatalf("at request %d, %s has %q", n, id, lines)
			}
		}
	}
}

func TestAnEraseIsSafeBesideOtherRuns(t *testing.T) {
	t.Parallel()
	erasing := func(text string) func(string, backup.Location) error {
		return func(_ string, to backup.Location) error {
			_, err := eraseFrom(to, text)
			return err
		}
	}
	backingUp := func(dir string, to backup.Location) error {
		_, err := snapshotOf(dir, to)
		return err
	}
	pruning := func(_ string, to backup.Location) error {
		_, err := prune(to, backup.PruneOptions{KeepLast: 1})
		return err
	}
	for name, pair := range map[string][2]func(string, backup.Location) error{
		"a backup within it": {erasing("hunter2"), backingUp},
		"within a backup":    {backingUp, erasing("hunter2")},
		"a prune within it":  {erasing("hunter2"), pruning},
		"within a prune":     {pruning, erasing("hunter2")},
		"within another":     {erasing("hunter2-4"), erasing("hunter2-8")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEveryRequest(t, pair[0], pair[1])
		})
	}
}

func TestAnEraseLeavesTheOldFilesToARunningBackup(t *testing.T) {
	t.Parallel()
	server := buckettest.Start(t)
	to := inBucket(server, "a")
	leaked(t, to)
	before := everySnapshot(t, to)
	run := storetest.OK(storetest.OK(backup.Open(t.Context(), to)).Begin(t.Context(), repository.RunOptions{}))
	if done, err := eraseFrom(to, "hunter2"); err == nil || !strings.Contains(done.Remaining[0], run.ID()) {
		t.Errorf("beside a backup: %v, %q", err, done.Remaining)
	}
	requireErased(t, to, before, "hunter2")
	storetest.OK(prune(to, backup.PruneOptions{KeepLast: 3}))
	plan := storetest.OK(planErase(to, "hunter2"))
	defer plan.Close()
	storetest.Must(t, errors.Join(run.Commit(&repository.Snapshot{Topics: run.Parent.Topics}), run.Close()))
	requireWhole(t, to)
	storetest.OK(plan.Apply(t.Context(), change.Env{}))
	if requireWhole(t, to); server.Holds(t, "hunter2") {
		t.Error("an object still has the text")
	}
}

func TestAnEraseWaitsForABackupAndErasesItsSnapshotToo(t *testing.T) {
	t.Parallel()
	server := buckettest.Start(t)
	to := inBucket(server, "a")
	leaked(t, to)
	r := storetest.OK(backup.Open(t.Context(), to))
	run := storetest.OK(r.Begin(t.Context(), repository.RunOptions{}))
	// The backup ends once the erase has written a snapshot, and has then seen the backup twice.
	var rewritten atomic.Bool
	var listings atomic.Int64
	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/snapshots/") {
			rewritten.Store(true)
		}
		query := r.URL.Query()
		if rewritten.Load() && query.Get("prefix") == "a/runs/" && !query.Has("continuation-token") && listings.Add(1) == 2 {
			if err := errors.Join(run.Commit(&repository.Snapshot{Topics: run.Parent.Topics}), run.Close()); err != nil {
				t.Error(err)
			}
		}
		next.ServeHTTP(w, r)
	})
	options := erase.BackupOptions{Query: containing("hunter2"), Wait: time.Hour}
	plan := storetest.OK(erase.DecideInBackup(t.Context(), r, options))
	defer plan.Close()
	done := storetest.OK(plan.Apply(t.Context(), change.Env{})).(*erase.BackupPlan)
	if requireWhole(t, to); server.Holds(t, "hunter2") || len(done.Snapshots) != 4 {
		t.Errorf("an object still has the text, or it erased in %v", done.Snapshots)
	}
}
