package store_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

var defaultLogConfig = store.LogConfig{IndexIntervalBytes: 4096}

func editEach(options store.Options, topic string, edit func(*store.Editor) error) error {
	writer, err := store.Lock(options)
	if err != nil {
		return err
	}
	for _, p := range writer.Partitions() {
		if topic == "" || p.Topic == topic {
			err = errors.Join(err, editOne(writer, p, edit))
		}
	}
	return errors.Join(err, writer.Close())
}

func editOne(writer *store.Writer, p *store.Partition, edit func(*store.Editor) error) error {
	log, err := p.Log()
	if err != nil {
		return err
	}
	editor, err := writer.Edit(log, defaultLogConfig)
	if err != nil {
		return err
	}
	if err := edit(editor); err != nil {
		return err
	}
	return editor.Close()
}

// The broker wrote these indexes and snapshots, so they are the reference for the rebuild.
func TestRecoveryRebuildsWhatTheBrokerWrote(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	indexes, producers := map[string][]byte{}, map[string][]store.Producer{}
	for _, p := range storetest.OK(store.Open(storetest.Options(dir))).Partitions() {
		for _, f := range storetest.OK(p.Log()).Files {
			switch f.Kind {
			case store.OffsetIndex, store.TimeIndex, store.TransactionIndex:
				indexes[f.Path()] = storetest.OK(os.ReadFile(f.Path()))
			case store.ProducerSnapshot:
				producers[f.Path()] = storetest.OK(f.Producers())
			default:
				continue
			}
			storetest.Must(t, os.Remove(f.Path()))
		}
	}
	storetest.Must(t, editEach(storetest.Options(dir), "", (*store.Editor).Recover))
	for path, want := range indexes {
		if got := storetest.OK(os.ReadFile(path)); !bytes.Equal(got, want) {
			t.Errorf("%s is %x, want %x", path, got, want)
		}
	}
	for path, want := range producers {
		if diff := cmp.Diff(want, storetest.OK(storetest.OK(store.OpenFile(path, store.Options{})).Producers())); diff != "" {
			t.Errorf("%s: %s", path, diff)
		}
	}
	if len(indexes) < 100 || len(producers) < 50 {
		t.Errorf("compared only %d indexes and %d snapshots", len(indexes), len(producers))
	}
}

// killedWithTail builds a killed node with offsets 0-2 and 3-5 in two segments, and lets spoil change the second.
func killedWithTail(t *testing.T, spoil func(active []byte, batchSize int) []byte) string {
	dir := storetest.Build(t, storetest.Node{Killed: true, Topics: []storetest.Topic{{Name: "t", Fill: func(log *storetest.Log) {
		for i := range 6 {
			log.Append(
				storetest.Batch{Producer: 9, Records: []record.Record{storetest.Record(record.Timestamp(i), "k", "value")}},
			)
			if i == 2 {
				log.Roll()
			}
		}
	}}}})
	path := filepath.Join(dir, "data/t-0/00000000000000000003.log")
	active := storetest.OK(os.ReadFile(path))
	storetest.Must(t, os.WriteFile(path, spoil(active, len(active)/3), 0o644))
	return dir
}

func TestRecoveryCutsOnlyATornTail(t *testing.T) {
	flip := func(at func(batchSize int) int) func([]byte, int) []byte {
		return func(b []byte, size int) []byte { b[at(size)] ^= 0x40; return b }
	}
	for name, test := range map[string]struct {
		spoil   func([]byte, int) []byte
		wantEnd record.Offset // 0 for a refusal
	}{
		"half a batch":          {func(b []byte, _ int) []byte { return b[:len(b)-5] }, 5},
		"half a header":         {func(b []byte, size int) []byte { return b[:2*size+9] }, 5},
		"preallocated":          {func(b []byte, _ int) []byte { return append(b, make([]byte, 100_000)...) }, 6},
		"torn and preallocated": {func(b []byte, _ int) []byte { return append(b[:len(b)-5], make([]byte, 100_000)...) }, 5},
		"bad CRC in the middle": {flip(func(size int) int { return 2*size - 2 }), 0},
		"length in the middle":  {flip(func(size int) int { return size + 9 }), 0},
		"zeros in the middle":   {func(b []byte, size int) []byte { clear(b[size : 2*size]); return b }, 0},
		"offset out of order":   {flip(func(size int) int { return size + 7 }), 0},
	} {
		t.Run(name, func(t *testing.T) {
			dir := killedWithTail(t, test.spoil)
			path := filepath.Join(dir, "data/t-0/00000000000000000003.log")
			before := storetest.OK(os.ReadFile(path))
			err := editEach(storetest.Options(dir), "t", (*store.Editor).Recover)
			if test.wantEnd == 0 {
				if wantError(t, err, "at position"); !bytes.Equal(before, storetest.OK(os.ReadFile(path))) {
					t.Error("a refused log was changed")
				}
				return
			}
			storetest.Must(t, err)
			wantRecovered(t, storetest.Options(dir), test.wantEnd)
		})
	}
}

func wantRecovered(t *testing.T, options store.Options, end record.Offset) {
	t.Helper()
	log := logNamed(storetest.OK(store.Open(options)), "t", 0)
	point, _, err := log.Checkpoint(store.RecoveryPoints)
	storetest.Must(t, err)
	newest := log.Snapshots()[len(log.Snapshots())-1]
	if storetest.OK(log.EndOffset()) != end || point != end || newest.Base != end ||
		log.Active().Size != log.Active().Log.Size() {
		t.Errorf("end %d, recovery point %d, snapshot %d, want %d and no spare bytes", storetest.OK(log.EndOffset()), point,
			newest.Base, end)
	}
	if got := storetest.OK(newest.Producers())[0].LastOffset; got != end-1 {
		t.Errorf("the producer's last offset is %d", got)
	}
	if log.State() != store.Killed {
		t.Error("the clean-stop marker was forged")
	}
}

func offsetsIn(t *testing.T, log *store.Log) (offsets []record.Offset) {
	t.Helper()
	for batch, err := range log.Batches(0, store.Checked) {
		storetest.Must(t, err)
		offsets = append(offsets, batch.LastOffset)
	}
	return offsets
}

func TestRecoveryAndRollSurviveEveryCrash(t *testing.T) {
	dir := killedWithTail(t, func(b []byte, _ int) []byte { return b[:len(b)-5] })
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error { return editEach(disk.Options(), "t", (*store.Editor).Roll) },
		Survived: func(t *testing.T, disk *storetest.Disk) {
			if got := offsetsIn(
				t,
				logNamed(storetest.OK(store.Open(disk.Options())), "t", 0),
			); !slices.Equal(got, []record.Offset{0, 1, 2, 3, 4}) {
				t.Errorf("offsets %v", got)
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) {
			wantRecovered(t, disk.Options(), 5)
			if log := logNamed(storetest.OK(store.Open(disk.Options())), "t", 0); log.Active().Base != 5 || log.Unfinished() {
				t.Errorf("active segment %d, unfinished: %v", log.Active().Base, log.Unfinished())
			}
		},
	}.Over(t, storetest.LoadDisk(t, dir))
}

func TestAnInterruptedSwapReadsAsTheLoaderLeavesIt(t *testing.T) {
	for name, test := range map[string]struct {
		indexStage string
		want       []record.Offset
	}{
		"committed":   {".swap", []record.Offset{2, 3, 4, 5}},
		"uncommitted": {".cleaned", []record.Offset{0, 1, 2, 3, 4, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := killedWithTail(t, func(b []byte, _ int) []byte { return b })
			first := filepath.Join(dir, "data/t-0/00000000000000000000")
			old := storetest.OK(os.ReadFile(first + ".log"))
			storetest.Must(t, os.WriteFile(first+".log.swap", old[len(old)/3*2:], 0o644))
			storetest.Must(t, os.WriteFile(first+".index"+test.indexStage, nil, 0o644))
			reads := func(t *testing.T, disk *storetest.Disk) {
				if got := offsetsIn(t,
					logNamed(storetest.OK(store.Open(disk.Options())), "t", 0)); !slices.Equal(got, test.want) {
					t.Errorf("offsets %v, want %v", got, test.want)
				}
			}
			storetest.Sweep{
				Run:      func(disk *storetest.Disk) error { return editEach(disk.Options(), "t", (*store.Editor).Recover) },
				Survived: reads,
				Completed: func(t *testing.T, disk *storetest.Disk) {
					if reads(t, disk); logNamed(storetest.OK(store.Open(disk.Options())), "t", 0).Unfinished() {
						t.Error("work files remain")
					}
				},
			}.Over(t, storetest.LoadDisk(t, dir))
		})
	}
}

func TestNewFilesTakeTheirNeighboursOwnerAndMode(t *testing.T) {
	dir := killedWithTail(t, func(b []byte, _ int) []byte { return b })
	owner := os.Geteuid()
	if owner == 0 {
		owner = 4321
	}
	eachFile := func(visit func(path string, info os.FileInfo) error) {
		storetest.Must(t, filepath.Walk(filepath.Join(dir, "data"), func(path string, info os.FileInfo, err error) error {
			if err != nil || info.IsDir() {
				return err
			}
			return visit(path, info)
		}))
	}
	eachFile(func(path string, _ os.FileInfo) error {
		return errors.Join(os.Chown(path, owner, -1), os.Chmod(path, 0o660))
	})
	storetest.Must(t, editEach(storetest.Options(dir), "t", (*store.Editor).Roll))
	eachFile(func(path string, info os.FileInfo) error {
		if uid := int(info.Sys().(*syscall.Stat_t).Uid); uid != owner || info.Mode() != 0o660 {
			t.Errorf("%s has owner %d and mode %v", strings.TrimPrefix(path, dir), uid, info.Mode())
		}
		return nil
	})
}

func TestALinkedPartitionIsReadButNotEdited(t *testing.T) {
	dir := killedWithTail(t, func(b []byte, _ int) []byte { return b })
	inside, outside := filepath.Join(dir, "data/t-0"), filepath.Join(dir, "elsewhere")
	storetest.Must(t, errors.Join(os.Rename(inside, outside), os.Symlink(outside, inside)))
	if end := storetest.OK(logNamed(storetest.OK(store.Open(storetest.Options(dir))), "t", 0).EndOffset()); end != 6 {
		t.Errorf("end %d", end)
	}
	wantError(t, editEach(storetest.Options(dir), "t", (*store.Editor).Roll), "is a link")
}
