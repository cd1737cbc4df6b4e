package repair_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/pkg/jobs/repair"
	"kdir/store"
	"kdir/store/storetest"
)

// sweep requires that no interruption costs a batch of want or hides an abort, and that a second run leaves exactly those.
func (s site) sweep(t *testing.T, opts repair.Options, want []stored, survived func(site)) {
	before := s.salvageable()
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error {
			_, err := s.on(t, disk).tryRepair(opts)
			return err
		},
		Survived: func(t *testing.T, disk *storetest.Disk) {
			crashed := s.on(t, disk)
			left := crashed.salvageable()
			for _, b := range want {
				is := func(other stored) bool { return sameBytes(b, other) }
				if slices.ContainsFunc(before, is) && !slices.ContainsFunc(left, is) {
					t.Errorf("the batch %v is gone", b)
				}
			}
			// A broker cuts a segment without an offset index at its first damage.
			for _, f := range crashed.verify().Findings {
				if f.Fault != nil && f.Segment.OffsetIndex == nil && int64(f.Fault.End) < f.Segment.Log.Size() && !opts.Truncate {
					t.Errorf("%s is damaged and has no index", f.File)
				}
				if strings.Contains(string(f.Kind), "transaction") && f.Segment.OffsetIndex != nil {
					t.Errorf("%s: %s", f.File, f.Detail)
				}
			}
			if survived != nil {
				survived(crashed)
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) {
			s.on(t, disk).requireSound()
			s.on(t, disk).requireBatches(want)
		},
	}.Over(t, s.disk)
}

func TestCrashWhileCuttingHoles(t *testing.T) {
	t.Parallel()
	s := built(t, false, func(l *storetest.Log) { transactional(l); plain(l, 1) })
	batches := s.batches()
	last := len(batches) - 1
	s.spoil(batches[1])
	s.flip(batches[9], 70) // its length
	s.spoil(batches[last-4])
	s.cut(batches[last].path, batches[last].End()-5)
	s.sweep(t, repair.Options{}, without(without(batches[:last], last-4), 1), nil)
}

func TestCrashWhileRefilling(t *testing.T) {
	t.Parallel()
	intact := built(t, false, transactional)
	batches, s := intact.batches(), intact.clone()
	s.spoil(batches[10])
	s.spoil(batches[len(batches)-1])
	s.sweep(t, intact.donor(), batches, nil)
}

func TestCrashWhileCuttingATail(t *testing.T) {
	t.Parallel()
	for _, killed := range []bool{false, true} {
		s := built(t, killed, transactional)
		batches := s.batches()
		last := batches[len(batches)-2]
		s.cut(last.path, last.End()-5)
		s.sweep(t, repair.Options{}, batches[:len(batches)-2], nil)
	}
}

func TestCrashWhileSplitting(t *testing.T) {
	t.Parallel()
	s := built(t, false, overflowing)
	s.sweep(t, repair.Options{}, s.batches(), nil)
}

func TestCrashWhileRebuilding(t *testing.T) {
	t.Parallel()
	s := built(t, false, transactional)
	log := s.log()
	s.must(s.disk.Remove(log.Segments[1].TimeIndex.Path()))
	s.cut(log.Snapshots()[0].Path(), 3)
	s.cut(filepath.Join(log.Path, "leader-epoch-checkpoint"), 3)
	s.disk = s.disk.Clone()
	s.sweep(t, repair.Options{}, s.batches(), nil)
}

func TestCrashWhileTruncating(t *testing.T) {
	t.Parallel()
	for _, backup := range []string{"", "backup"} {
		s := built(t, false, transactional)
		batches, opts := s.batches(), answering(t, "open")
		opts.Truncate = true
		if backup != "" {
			opts.BackupDir = filepath.Join(s.disk.Root, backup)
		}
		s.wipe(batches[3])
		all := s.salvageable()
		s.sweep(t, opts, batches[:3], func(crashed site) {
			left := crashed.salvageable()
			if !slices.EqualFunc(left, all[:len(left)], sameBytes) {
				crashed.Errorf("there is a new hole: %v", left)
			}
			if len(left) < len(all) && crashed.log().State() == store.Stopped {
				crashed.Error("the log is shorter, and the stop still counts as clean")
			}
			crashed.requireSaved(all[len(left):], opts.BackupDir)
		})
	}
}

func (s site) requireSaved(batches []stored, backupDir string) {
	dir := s.log().Path
	if backupDir != "" {
		dir = filepath.Join(backupDir, s.tp.String())
	}
	files, _ := s.disk.List(dir) // there may be none yet
	var saved strings.Builder
	for _, f := range files {
		if strings.HasSuffix(f.Name, ".bin") {
			saved.Write(s.disk.ReadFile(filepath.Join(dir, f.Name)))
		}
	}
	for _, b := range batches {
		if !strings.Contains(saved.String(), string(b.Raw)) {
			s.Errorf("the batch %v is neither in the log nor saved", b)
		}
	}
}
