package backup_test

import (
	"math/rand/v2"
	"path/filepath"
	"testing"

	"kdir/pkg/core/verify"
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
	for seed := range uint64(4) {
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
			// What is still open counts as aborted, and holds back nothing that follows it.
			ended := build(t, storetest.Topic{Name: "t", Fill: func(l *storetest.Log) {
				randomLog(seed, steps)(l)
				for producer := range int64(3) {
					l.EndTransaction(1+producer, stamp, false)
				}
			}})
			equal(t, "restored", visible(t, log), visible(t, logOf(t, storetest.Options(ended), "t")))
			requireSound(t, log)
			if storetest.OK(log.LastStableOffset()) != storetest.OK(log.EndOffset()) {
				t.Errorf("seed %d: a transaction is left open", seed)
			}
		}
	}
}
