package backup_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kdir/internal/verify"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// randomLog writes the first steps of one endless history of interleaved transactions.
func randomLog(seed uint64, steps int) func(*storetest.Log) {
	return func(l *storetest.Log) {
		random, open := rand.New(rand.NewPCG(seed, 0)), map[int64]bool{}
		for range steps {
			switch choice, id := random.IntN(10), 1+random.Int64N(3); {
			case choice == 0 && l.Size > 0:
				l.Roll()
				l.Epoch++
			case choice < 5 && open[id]:
				l.EndTransaction(id, stamp, random.IntN(3) > 0)
				open[id] = false
			case choice < 8:
				add(l, storetest.Batch{Producer: id, Transactional: true, Codec: record.Codec(random.IntN(5))}, 1+random.IntN(3))
				open[id] = true
			default:
				add(l, storetest.Batch{}, 200)
			}
		}
	}
}

func requireSound(t *testing.T, log *store.Log) {
	t.Helper()
	for _, result := range storetest.OK(verify.Check(t.Context(), verify.Targets(log.Partition), verify.Options{})) {
		if result.Err != nil || len(result.Findings) > 0 {
			t.Errorf("%s: %v %+v", log.Path, result.Err, result.Findings)
		}
	}
}

func TestEachIncrementRestoresWhatAConsumerSaw(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		dir := build(t, storetest.Topic{Name: "t"})
		to, read := filepath.Join(dir, "backup"), int64(0)
		for steps := 0; steps <= 60; steps += 15 {
			replaceLog(t, dir, randomLog(seed, steps))
			report := storetest.OK(backUp(storetest.Options(dir), to))
			if read += report.NewBytes; read != report.SizeBytes {
				t.Errorf("seed %d: %d bytes were read for a backup of %d", seed, read, report.SizeBytes)
			}
			requireSound(t, logOf(t, store.Options{LogDirs: []string{to}}, "t"))
			target := storetest.Options(build(t))
			storetest.Must(t, restore(target, to, ""))
			log := logOf(t, target, "t")
			equal(t, "restored", visible(t, log), visible(t, logOf(t, storetest.Options(dir), "t")))
			requireSound(t, log)
			if storetest.OK(log.LastStableOffset()) != storetest.OK(log.EndOffset()) {
				t.Errorf("seed %d: a transaction is left open", seed)
			}
		}
	}
}

func TestABackupIsNotShortenedOrReplacedByAccident(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: history})
	to, want := filepath.Join(dir, "backup"), visible(t, logOf(t, storetest.Options(dir), "t"))
	storetest.OK(backUp(storetest.Options(dir), to))
	replaceLog(t, dir, func(l *storetest.Log) { add(l, storetest.Batch{}, 1) })
	for reason, source := range map[string]string{"this log only 1": dir, "another topic of that name": build(t, storetest.Topic{Name: "t", Fill: randomLog(1, 30)})} {
		if _, err := backUp(storetest.Options(source), to); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("want %q, got %v", reason, err)
		}
		equal(t, reason, visible(t, logOf(t, store.Options{LogDirs: []string{to}}, "t")), want)
	}
}

func TestOnlyADeletedTopicIsHardLinked(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: history})
	want := visible(t, logOf(t, storetest.Options(dir), "t"))
	shares := func(backup, name string) bool {
		source := storetest.OK(filepath.Glob(filepath.Join(dir, "data", "t-0*", name)))[0]
		return os.SameFile(storetest.OK(os.Stat(source)), storetest.OK(os.Stat(filepath.Join(dir, backup, "t-0", name))))
	}
	storetest.OK(backUp(storetest.Options(dir), filepath.Join(dir, "current")))
	deleteAsBroker(t, dir)
	storetest.OK(backUp(storetest.Options(dir), filepath.Join(dir, "deleted"), "t"))
	const closed, active = "00000000000000000000.log", "00000000000000000007.log"
	if shares("current", closed) || !shares("deleted", closed) || shares("deleted", active) {
		t.Error("only the closed segments of the deleted topic may be linked")
	}
	storetest.Must(t, restore(storetest.Options(dir), filepath.Join(dir, "deleted"), ""))
	equal(t, "rescued", visible(t, logOf(t, storetest.Options(dir), "t")), want)
}
