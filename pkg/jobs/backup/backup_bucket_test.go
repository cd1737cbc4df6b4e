package backup_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"filippo.io/age"

	"kdir/pkg/jobs/backup"
	"kdir/store/bucket/buckettest"
	"kdir/store/repository"
	"kdir/store/storetest"
)

func inBucket(server *buckettest.Server, prefix string) backup.Location {
	return backup.Location{Path: "s3://" + buckettest.Bucket + "/" + prefix, Getenv: server.Getenv}
}

func newKey(t *testing.T) (recipient, identityFile string) {
	identity, path := storetest.OK(age.GenerateX25519Identity()), filepath.Join(t.TempDir(), "key")
	storetest.Must(t, os.WriteFile(path, []byte(" \r\n"+identity.String()+" \r\n"), 0o600))
	return identity.Recipient().String(), path
}

func TestAnEncryptedBackupNeedsNeitherTheKeyNorTheRightToDelete(t *testing.T) {
	t.Parallel()
	server, dir := buckettest.Start(t), build(t, storetest.Topic{Name: "t", Fill: counting(0, 3)})
	var deletions atomic.Int64
	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete {
			deletions.Add(1)
		}
		buckettest.Deny(http.MethodDelete)(w, r, next)
	})
	recipient, key := newKey(t)
	otherRecipient, otherKey := newKey(t)
	for _, to := range []backup.Location{inBucket(server, "a/b"), at(filepath.Join(dir, "backup"))} {
		run := func(recipients ...string) (*backup.Report, error) {
			return backUpWith(storetest.Options(dir), backup.Options{Location: to, Recipients: recipients})
		}
		with := func(key string) backup.Location { l := to; l.Identities = []string{key}; return l }
		replaceLog(t, dir, counting(0, 3))
		first := storetest.OK(run(recipient))
		replaceLog(t, dir, counting(0, 4))
		if second := storetest.OK(run(recipient)); second.NewBytes*3 != first.NewBytes {
			t.Errorf("three records took %d bytes, and one more %d", first.NewBytes, second.NewBytes)
		}
		requireWhole(t, to)
		requireWhole(t, with(key))
		equal(t, "decrypted", storetest.OK(held(with(key), "", "t")), written(t, storetest.Options(dir)))
		for _, l := range []backup.Location{to, with(otherKey)} {
			if _, err := held(l, "", "t"); !errors.Is(err, repository.ErrNeedsIdentity) {
				t.Errorf("reading with %v gave %v", l.Identities, err)
			}
		}
		if _, err := run(); !errors.Is(err, repository.ErrNeedsRecipient) {
			t.Errorf("a run without a recipient gave %v", err)
		}
		// A new key opens its snapshots by itself.
		storetest.OK(run(otherRecipient))
		equal(t, "after a change of key", storetest.OK(held(with(otherKey), "", "t")), written(t, storetest.Options(dir)))
	}
	if contains(t, filepath.Join(dir, "backup"), "secret") || deletions.Load() > 0 {
		t.Errorf("a record is readable, or it sent %d deletions", deletions.Load())
	}
	if _, err := prune(inBucket(server, "a/b"), backup.PruneOptions{KeepLast: 1}); err == nil ||
		!strings.Contains(err.Error(), "AccessDenied") {
		t.Errorf("the prune gave %v", err)
	}
	requireWhole(t, inBucket(server, "a/b"))
}

// atRequest makes the server call something in place of its nth request from now, and reports later whether it came to that.
func atRequest(server *buckettest.Server, n int64, fault buckettest.Fault) (happened func() bool) {
	var count atomic.Int64
	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if count.Add(1) == n {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	return func() bool {
		server.SetFault(nil)
		return count.Load() >= n
	}
}

func TestARefusedRequestCostsNoSnapshot(t *testing.T) {
	t.Parallel()
	server := buckettest.Start(t)
	early, late := twoStages(t)
	for n := int64(1); ; n++ {
		to := inBucket(server, fmt.Sprint(n))
		storetest.OK(snapshotOf(early, to))
		happened := atRequest(server, n, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			buckettest.Refuse(w, http.StatusForbidden, "AccessDenied")
		})
		_, err := snapshotOf(late, to)
		if !happened() {
			return
		}
		if requireWhole(t, to); err != nil {
			storetest.OK(snapshotOf(late, to))
		}
		equal(t, fmt.Sprint("after request ", n), storetest.OK(held(to, "", "t")), written(t, storetest.Options(late)))
	}
}

// twoStages returns one node at two times. Its log has lost the first of its records between them, and gained others.
func twoStages(t *testing.T) (early, late string) {
	early = build(t, storetest.Topic{Name: "t", Fill: counting(0, 3)})
	return early, stageOf(t, early, counting(1, 5))
}

func stageOf(t *testing.T, dir string, fill func(*storetest.Log)) string {
	stage := build(t)
	storetest.Must(t, os.RemoveAll(filepath.Join(stage, "data")))
	storetest.Must(t, os.CopyFS(filepath.Join(stage, "data"), os.DirFS(filepath.Join(dir, "data"))))
	replaceLog(t, stage, fill)
	return stage
}

// The other run's snapshot needs none of the files that the slow run's parent has.
func TestAPruneIsSafeAtEveryStepOfABackup(t *testing.T) {
	t.Parallel()
	server := buckettest.Start(t)
	early, late := twoStages(t)
	other := stageOf(t, early, counting(3, 5))
	for n := int64(1); ; n++ {
		to := inBucket(server, fmt.Sprint(n))
		storetest.OK(snapshotOf(early, to))
		happened := atRequest(server, n, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			_, backupErr := snapshotOf(other, to)
			if _, err := prune(to, backup.PruneOptions{KeepLast: 1}); err != nil || backupErr != nil {
				t.Errorf("at request %d: %v, %v", n, backupErr, err)
			}
			next.ServeHTTP(w, r)
		})
		if report, err := snapshotOf(late, to); report == nil {
			t.Fatalf("at request %d: %v", n, err)
		}
		if !happened() {
			return
		}
		requireWhole(t, to)
	}
}

func TestABackupIsSafeAtEveryStepOfAPrune(t *testing.T) {
	t.Parallel()
	server := buckettest.Start(t)
	early, late := twoStages(t)
	for n := int64(1); ; n++ {
		to := inBucket(server, fmt.Sprint(n))
		storetest.OK(snapshotOf(early, to))
		storetest.OK(snapshotOf(early, to))
		var running sync.WaitGroup
		pruned := make(chan struct{})
		// One run begins and ends there. Another gets as far as its snapshot, and writes that after the prune.
		var count atomic.Int64
		var holdSnapshot atomic.Bool
		waiting := make(chan struct{})
		server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if count.Add(1) == n {
				holdSnapshot.Store(true)
				running.Go(func() { storetest.OK(snapshotOf(late, to)) })
				<-waiting
				storetest.OK(snapshotOf(early, to))
			} else if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/snapshots/") && holdSnapshot.Swap(false) {
				close(waiting)
				<-pruned
			}
			next.ServeHTTP(w, r)
		})
		storetest.OK(prune(to, backup.PruneOptions{KeepLast: 1}))
		close(pruned)
		running.Wait()
		if server.SetFault(nil); count.Load() < n {
			return
		}
		requireWhole(t, to)
	}
}
