package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

var appendConfig = store.AppendConfig{
	LogConfig:    store.LogConfig{IndexIntervalBytes: 100},
	SegmentBytes: 400, SegmentIndexBytes: 1 << 20, SegmentMillis: math.MaxInt64,
}

const recordsBeforeAppend = 2

// appendDisk has the topic t, whose first two offsets hold "0" and "1".
func appendDisk(t *testing.T, killed bool) *storetest.Disk {
	return storetest.LoadDisk(t, storetest.Build(t, storetest.Node{Killed: killed, Topics: []storetest.Topic{{
		Name: "t",
		Fill: func(l *storetest.Log) {
			l.Append(
				storetest.Batch{
					Producer: 7,
					Records:  []record.Record{storetest.Record(1000, "", "0"), storetest.Record(1001, "", "1")},
				},
			)
		},
	}}}))
}

// appendUpTo fills t with one-record batches, each valued as its offset, and then ends the run with verdict.
func appendUpTo(disk *storetest.Disk, config store.AppendConfig, end record.Offset, verdict error) error {
	w, err := store.Lock(disk.Options())
	if err != nil {
		return err
	}
	return errors.Join(w.Append(func(run *store.AppendRun) error {
		log, err := w.Partitions()[0].Log()
		if err != nil {
			return err
		}
		appender, err := run.To(log, config)
		for builder := record.NewBuilder(); err == nil && appender.End() < end; {
			builder.Reset(record.Template(0, 0))
			builder.Add(storetest.Record(1000+record.Timestamp(appender.End()), "", fmt.Sprint(appender.End())))
			batch, _ := builder.Finish()
			err = appender.Add(&batch)
		}
		return errors.Join(err, verdict)
	}), w.Close())
}

// appendedLog checks that t is a gapless prefix, found by offset and by time, on which a broker would start.
func appendedLog(t *testing.T, disk *storetest.Disk) (*store.Log, record.Offset) {
	t.Helper()
	node, err := store.Open(disk.Options())
	if err != nil {
		t.Fatal(err)
	}
	log, err := node.Partitions()[0].Log()
	if err == nil {
		err = log.CheckEditable() // fails on a torn tail under the clean-stop marker
	}
	if err != nil {
		t.Fatal(err)
	}
	var next record.Offset
	for batch, err := range log.Batches(0, store.Checked) {
		if err != nil {
			t.Fatal(err)
		}
		records, _ := batch.Records(log.NewDecoder())
		for _, r := range records {
			if found, err := log.OffsetAt(r.Timestamp); r.Offset != next || string(r.Value) != fmt.Sprint(next) || found != next {
				t.Errorf("offset %d holds %q at %d, and its time leads to %d (%v)", next, r.Value, r.Offset, found, err)
			}
			next++
		}
	}
	if producers, err := log.Producers(); len(producers) != 1 || producers[0].ID != 7 || next < recordsBeforeAppend {
		t.Errorf("%d records and the producers %v (%v) are left", next, producers, err)
	}
	return log, next
}

func TestAppendSurvivesACrashAtEveryWrite(t *testing.T) {
	for _, killed := range []bool{false, true} {
		storetest.Sweep{
			Run:      func(d *storetest.Disk) error { return appendUpTo(d, appendConfig, 12, nil) },
			Survived: func(t *testing.T, d *storetest.Disk) { appendedLog(t, d) },
			Completed: func(t *testing.T, d *storetest.Disk) {
				if log, end := appendedLog(t, d); end != 12 || len(log.Segments) != 3 {
					t.Errorf("%d records in %d segments, want 12 in 3", end, len(log.Segments))
				}
			},
		}.Over(t, appendDisk(t, killed))
	}
}

var errBadInput = errors.New("bad input")

func TestRollBackSurvivesACrashAtEveryWrite(t *testing.T) {
	storetest.Sweep{
		Run: func(d *storetest.Disk) error {
			if err := appendUpTo(d, appendConfig, 12, errBadInput); !errors.Is(err, errBadInput) {
				return err
			}
			return nil
		},
		Survived: func(t *testing.T, d *storetest.Disk) { appendedLog(t, d) },
	}.Over(t, appendDisk(t, false))
}

func exportedFiles(t *testing.T, disk *storetest.Disk) map[string][]byte {
	root, files := disk.Export(t), map[string][]byte{}
	err := filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path[len(root):]], err = os.ReadFile(path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestAFailedAppendLeavesEveryByteAsItWas(t *testing.T) {
	disk := appendDisk(t, false)
	before := exportedFiles(t, disk)
	if err := appendUpTo(disk, appendConfig, 30, errBadInput); !errors.Is(err, errBadInput) {
		t.Fatal(err)
	}
	if diff := cmp.Diff(before, exportedFiles(t, disk)); diff != "" {
		t.Errorf("after bad input:\n%s", diff)
	}
	disk.SetFree(40 << 10)
	if err := appendUpTo(disk, appendConfig, 1000, nil); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("a full disk gave %v", err)
	}
	if diff := cmp.Diff(before, exportedFiles(t, disk)); diff != "" {
		t.Errorf("after a full disk:\n%s", diff)
	}
}

func TestAppendPutsBackOnlyAMarkerThatWasThere(t *testing.T) {
	for _, killed := range []bool{false, true} {
		disk := appendDisk(t, killed)
		marker := filepath.Join(disk.Root, "data", ".kafka_cleanshutdown")
		before := disk.ReadFile(marker)
		if err := appendUpTo(disk, appendConfig, 5, nil); err != nil {
			t.Fatal(err)
		}
		if after := disk.ReadFile(marker); !bytes.Equal(before, after) || (after == nil) != killed {
			t.Errorf("killed=%v: the marker went from %q to %q", killed, before, after)
		}
	}
}

func TestAppendRollsAsTheBrokerDoes(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*store.AppendConfig)
		bases  []record.Offset
	}{
		"size":  {func(c *store.AppendConfig) { c.SegmentBytes = 3 * 69 }, []record.Offset{0, 3, 6, 9}},
		"time":  {func(c *store.AppendConfig) { c.SegmentMillis = 3 }, []record.Offset{0, 5, 9}},
		"index": {func(c *store.AppendConfig) { c.IndexIntervalBytes, c.SegmentIndexBytes = 0, 48 }, []record.Offset{0, 4, 8}},
	} {
		disk, config := appendDisk(t, false), appendConfig
		config.SegmentBytes = 1 << 20
		c.change(&config)
		if err := appendUpTo(disk, config, 10, nil); err != nil {
			t.Fatal(err)
		}
		log, _ := appendedLog(t, disk)
		var bases, snapshots []record.Offset
		for _, s := range log.Segments {
			bases = append(bases, s.Base)
		}
		for _, f := range log.Snapshots() {
			snapshots = append(snapshots, f.Base)
		}
		if !slices.Equal(bases, c.bases) || !slices.Equal(snapshots, append(c.bases[1:], 10)) {
			t.Errorf("%s: segments at %v and snapshots at %v, want segments at %v", name, bases, snapshots, c.bases)
		}
	}
}

func TestOffsetsThatNewRecordsTakeNoLongerCountAsErased(t *testing.T) {
	disk := appendDisk(t, false)
	w, err := store.Lock(disk.Options())
	if err != nil {
		t.Fatal(err)
	}
	log, _ := w.Partitions()[0].Log()
	editor, err := w.Edit(log, appendConfig.LogConfig)
	if err != nil {
		t.Fatal(err)
	}
	// As an erase and then a truncation leave them: they reach past the log end.
	var noted store.ErasedOffsets
	noted.Add(0, 1, 4)
	noted.Add(0, 6, 7)
	noted.Add(9, 8, 9)
	if err := errors.Join(editor.NoteErased([]*store.ErasedOffsets{&noted}), w.Close()); err != nil {
		t.Fatal(err)
	}
	otherEpoch, errRefused := record.ErasedAtAnyTime(9, 8, 9), errors.New("refused")
	for _, step := range []struct {
		verdict error
		want    record.ErasedRanges
	}{
		{errRefused, record.ErasedRanges{record.ErasedAtAnyTime(0, 1, 4), record.ErasedAtAnyTime(0, 6, 7), otherEpoch}},
		{nil, record.ErasedRanges{record.ErasedAtAnyTime(0, 1, recordsBeforeAppend), otherEpoch}},
	} {
		if err := appendUpTo(disk, appendConfig, 4, step.verdict); !errors.Is(err, step.verdict) {
			t.Fatal(err)
		}
		log, _ := appendedLog(t, disk)
		if got, err := log.Erased(); err != nil || !slices.Equal(got, step.want) {
			t.Errorf("after an append that ends with %v: got %v and %v, want %v", step.verdict, got, err, step.want)
		}
	}
}
