package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

var (
	tieredPartition = store.TopicPartition{Topic: "control"}
	tieredEpochs    = []store.LeaderEpoch{{Epoch: 0, Start: 0}, {Epoch: 2, Start: 500}}
	defaultIndexing = store.LogConfig{IndexIntervalBytes: 4096}
)

func removeAll(t *testing.T, root string, names ...string) {
	t.Helper()
	for _, name := range names {
		storetest.Must(t, os.RemoveAll(filepath.Join(root, name)))
	}
}

// editLog runs one edit from lock to release.
func editLog(options store.Options, tp store.TopicPartition, edit func(*store.Editor) error) (err error) {
	w, err := store.Lock(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	log, err := w.Partition(tp).Log()
	if err != nil {
		return err
	}
	editor, err := w.Edit(log, defaultIndexing)
	if err != nil {
		return err
	}
	if err := edit(editor); err != nil {
		return err
	}
	return editor.Close()
}

func logIn(options store.Options, tp store.TopicPartition) *store.Log {
	return storetest.OK(storetest.OK(store.Open(options)).Partition(tp).Log())
}

func TestATieredLogKeepsItsRemotePart(t *testing.T) {
	const metadata, server, starts = "d1/__cluster_metadata-0", "server.properties", "d2/log-start-offset-checkpoint"
	for name, lost := range map[string][]string{
		"whole":                     nil,
		"no log start":              {starts},
		"no metadata":               {metadata},
		"no metadata, no log start": {metadata, starts},
		"one dir":                   {"d1", server},
		"one dir, no log start":     {"d1", server, starts},
	} {
		t.Run(name, func(t *testing.T) {
			root := storetest.Fixture(t, "tiered-4.4")
			removeAll(t, root, append(lost, "d2/.kafka_cleanshutdown")...)
			optionsOn := (*storetest.Disk).Options
			if slices.Contains(lost, server) {
				optionsOn = func(d *storetest.Disk) store.Options {
					return store.Options{LogDirs: []string{filepath.Join(root, "d2")}, FS: d}
				}
			}
			kept := func(t *testing.T, d *storetest.Disk) {
				log := logIn(optionsOn(d), tieredPartition)
				start := storetest.OK(log.StartOffset())
				local := storetest.OK(log.LocalStartOffset())
				epochs := storetest.OK(log.LeaderEpochs())
				if start != 0 || local != 900 || !slices.Equal(epochs, tieredEpochs) {
					t.Errorf("it starts at %d, on disk at %d, with the epochs %v", start, local, epochs)
				}
				if _, listed, _ := log.Checkpoint(store.LogStarts); listed == slices.Contains(lost, starts) {
					t.Errorf("its log start is listed: %t", listed)
				}
			}
			disk := storetest.LoadDisk(t, root)
			roll := func(d *storetest.Disk) error { return editLog(optionsOn(d), tieredPartition, (*store.Editor).Roll) }
			storetest.Sweep{Run: roll, Survived: kept, Completed: kept}.Over(t, disk)

			for _, remove := range []func(*store.Editor) error{
				func(e *store.Editor) error { _, err := e.MarkOldest(1); return err },
				func(e *store.Editor) error { return e.RaiseStart(950) },
			} {
				if err := editLog(optionsOn(disk), tieredPartition, remove); !errors.Is(err, store.ErrTiered) {
					t.Errorf("a removal gave %v", err)
				}
			}
		})
	}
}

// Between its steps a deletion leaves the epochs and the log start below the first segment, as in a tiered log.
func TestAnInterruptedDeletionIsNotTakenForARemotePart(t *testing.T) {
	tp := store.TopicPartition{Topic: "plain"}
	for name, lost := range map[string][]string{
		"whole":       nil,
		"no metadata": {"data/__cluster_metadata-0"},
		"dir alone":   {"data/__cluster_metadata-0", "server.properties"},
	} {
		t.Run(name, func(t *testing.T) {
			root := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: tp.Topic, Fill: func(l *storetest.Log) {
				for range 3 {
					l.Add(storetest.Record(1, "k", "v"), storetest.Record(1, "k", "v"))
					l.Roll()
				}
				l.Start = 1
			}}}})
			removeAll(t, root, lost...)
			optionsOn := func(d *storetest.Disk) store.Options {
				return store.Options{LogDirs: []string{filepath.Join(root, "data")}, FS: d}
			}
			storetest.Sweep{
				Run: func(d *storetest.Disk) error {
					return editLog(optionsOn(d), tp, func(e *store.Editor) error {
						if _, err := e.MarkOldest(storetest.OK(e.Log().SegmentsBelow(4))); err != nil {
							return err
						}
						return e.Unlink(e.Log().Debris)
					})
				},
				Survived: func(t *testing.T, d *storetest.Disk) {
					log := logIn(optionsOn(d), tp)
					if start := storetest.OK(log.StartOffset()); log.Tiered() || start != max(1, log.Segments[0].Base) {
						t.Errorf("it starts at %d, and its first segment at %d", start, log.Segments[0].Base)
					}
				},
				Completed: func(t *testing.T, d *storetest.Disk) {
					log := logIn(optionsOn(d), tp)
					if _, listed, _ := log.Checkpoint(store.LogStarts); listed || storetest.OK(log.LeaderEpochs())[0].Start != 4 {
						t.Errorf("listed: %t, epochs: %v", listed, storetest.OK(log.LeaderEpochs()))
					}
				},
			}.Over(t, storetest.LoadDisk(t, root))
		})
	}
}

func TestRebuiltEpochsKeepTheRemoteOnes(t *testing.T) {
	for name, c := range map[string]struct {
		file  string
		local int32
		want  []store.LeaderEpoch // nil for a refusal
	}{
		"a wrong local entry":      {"0\n3\n0 0\n2 500\n7 950\n", 2, tieredEpochs},
		"a wrong count":            {"0\n9\n0 0\n2 500\n", 2, tieredEpochs},
		"garbage at the end":       {"0\n2\n0 0\n2 500\n\x00\x00", 2, tieredEpochs},
		"the last entry unflushed": {"0\n1\n0 0\n", 2, []store.LeaderEpoch{{Epoch: 0, Start: 0}, {Epoch: 2, Start: 900}}},
		"empty, with one epoch":    {"", 0, tieredEpochs[:1]},
		"empty":                    {"", 2, nil},
		"cut within a number":      {"0\n2\n0 0\n2 5", 2, []store.LeaderEpoch(nil)},
		"a wrong remote entry":     {"0\n2\n0 0\n7 500\n", 2, nil},
	} {
		t.Run(name, func(t *testing.T) {
			root := storetest.Fixture(t, "tiered-4.4")
			path := filepath.Join(root, "d2", "control-0", "leader-epoch-checkpoint")
			storetest.Must(t, os.WriteFile(path, []byte(c.file), 0o600))
			w := storetest.OK(store.Lock(storetest.Options(root)))
			defer w.Close()
			log := storetest.OK(w.Partition(tieredPartition).Log())
			err := w.ReplaceEpochs(log, []store.LeaderEpoch{{Epoch: c.local, Start: 900}})
			if c.want == nil {
				if left := string(
					storetest.OK(os.ReadFile(path)),
				); err == nil || !strings.Contains(err.Error(), "another replica") ||
					left != c.file {
					t.Errorf("got %v, and the file holds %q", err, left)
				}
			} else if epochs, _ := log.LeaderEpochs(); err != nil || !slices.Equal(epochs, c.want) {
				t.Errorf("got %v and %v", epochs, err)
			}
		})
	}
}

func TestATimeInRemoteStorageHasNoOffset(t *testing.T) {
	log := logIn(storetest.Options(storetest.Fixture(t, "tiered-4.4")), tieredPartition)
	oldest := storetest.OK(log.Segments[0].FirstBatch())
	if offset, err := log.OffsetAt(oldest.BaseTimestamp); err == nil {
		t.Errorf("got %d, though an earlier record may have the same time", offset)
	}
	for at, want := range map[record.Timestamp]record.Offset{0: 0, oldest.MaxTimestamp + 1e9: 1000} {
		if offset, err := log.OffsetAt(at); offset != want || err != nil {
			t.Errorf("at %d: got %d and %v, want %d", at, offset, err, want)
		}
	}
}
