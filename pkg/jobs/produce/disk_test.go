package produce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/base/spill"
	"kdir/pkg/core/change"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func diskWith(t *testing.T, partitions int, configs map[string]string) *storetest.Disk {
	return storetest.LoadDisk(t,
		storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Partitions: partitions, Configs: configs}}}))
}

func planOn(node *store.Node, in Input, codec record.Codec, levels freespace.Levels) (*Plan, error) {
	return NewPlan(context.Background(), view.New(view.Source{Nodes: store.Cluster{node}}), in,
		Options{"t", Batching{codec, DefaultBatchBytes}, levels})
}

func appendTo(disk *storetest.Disk, in Input, codec record.Codec, levels freespace.Levels) (_ *Report, err error) {
	w, err := store.Lock(disk.Options())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	plan, err := planOn(w.Node, in, codec, levels)
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	_, err = plan.Apply(context.Background(), change.Env{Writer: w})
	return plan.Report, err
}

// stored returns each partition's values, and every batch.
func stored(t *testing.T, disk *storetest.Disk) (values [][]string, batches []store.Batch) {
	t.Helper()
	node, err := store.Open(disk.Options())
	storetest.Must(t, err)
	for _, partition := range node.Partitions() {
		log, err := partition.Log()
		storetest.Must(t, err)
		storetest.Must(t, log.CheckEditable())
		var own []string
		for batch, err := range log.Batches(0, store.Checked) {
			storetest.Must(t, err)
			records, err := batch.Records(log.NewDecoder())
			storetest.Must(t, err)
			for _, r := range records {
				own = append(own, string(r.Value))
			}
			batches = append(batches, store.Batch{Batch: new(*batch.Batch), Segment: batch.Segment})
		}
		values = append(values, own)
	}
	return values, batches
}

func TestShortRunsWithoutKeysSpreadEvenly(t *testing.T) {
	disk := diskWith(t, 3, nil)
	for _, text := range []string{"a", "b\nc\nd", "e", "f"} {
		_, err := appendTo(disk, inputOf(text, Lines), record.None, freespace.Defaults())
		storetest.Must(t, err)
	}
	if values, _ := stored(t, disk); !cmp.Equal(values, [][]string{{"a", "d"}, {"b", "e"}, {"c", "f"}}) {
		t.Errorf("got %q", values)
	}
}

func TestRandomBytesStayUnderTheTopicsLimitsInEveryCodec(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var text strings.Builder
	var want []string
	for range 200 {
		value := make([]byte, 1+random.IntN(300))
		for i := range value {
			value[i] = byte(14 + random.IntN(242))
		}
		want = append(want, string(value))
		fmt.Fprintf(&text, "%s\n", value)
	}
	for codec := range record.Zstd + 1 {
		disk := diskWith(t, 1, map[string]string{"max.message.bytes": "900", "internal.segment.bytes": "4000"})
		_, err := appendTo(disk, inputOf(text.String(), Lines), codec, freespace.Defaults())
		storetest.Must(t, err)
		values, batches := stored(t, disk)
		if !slices.Equal(values[0], want) || len(batches) > len(want)/3 {
			t.Errorf("%s: %d values in %d batches", codec, len(values[0]), len(batches))
		}
		for _, b := range batches {
			if b.Codec != codec || b.Size > 900 || b.Segment.Size > 4000 {
				t.Errorf("%s: a %s batch of %d bytes in a segment of %d", codec, b.Codec, b.Size, b.Segment.Size)
			}
		}
	}
}

func TestThePlanWritesNothingAndSaysWhatTheAppendDoes(t *testing.T) {
	disk, text := diskWith(t, 3, map[string]string{"internal.segment.bytes": "500"}), strings.Repeat("some value\n", 400)
	segments := 3
	for range 2 {
		var plan *Plan
		node := storetest.OK(store.Open(disk.Options()))
		if writes := disk.Trace(
			func() { plan = storetest.OK(planOn(node, inputOf(text, Lines), record.None, freespace.Defaults())) },
		); len(writes) > 0 {
			t.Fatalf("planning wrote %q", writes)
		}
		storetest.OK(appendTo(disk, inputOf(text, Lines), record.None, freespace.Defaults()))
		found := 0
		for i, partition := range storetest.OK(store.Open(disk.Options())).Partitions() {
			log, planned := storetest.OK(partition.Log()), plan.Partitions[i]
			segments, found = segments+*planned.NewSegments, found+len(log.Segments)
			if end := storetest.OK(log.EndOffset()); end != *planned.LastOffset+1 {
				t.Errorf("%s ends at %d, and the plan at %d", partition, end, *planned.LastOffset+1)
			}
		}
		if found != segments || segments == 3 {
			t.Errorf("there are %d segments, and %d were planned", found, segments)
		}
	}
}

func TestAnInputLargerThanMemoryWaitsInAFile(t *testing.T) {
	var want []string
	for i := range 2*spoolMemory/100_000 + 1 {
		want = append(want, fmt.Sprintf("%0100000d", i))
	}
	disk, text := diskWith(t, 1, nil), strings.Join(want, "\n")
	storetest.OK(appendTo(disk, inputOf(text, Lines), record.None, freespace.Defaults()))
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	if _, err := appendTo(disk, inputOf(text, Lines), record.None, freespace.Defaults()); !errors.Is(err, spill.ErrUnusable) {
		t.Errorf("without a temporary directory: %v", err)
	}
	storetest.OK(appendTo(disk, inputOf("small", Lines), record.None, freespace.Defaults()))
	if values, _ := stored(t, disk); !slices.Equal(values[0], append(want, "small")) {
		t.Errorf("%d values are stored, of %d", len(values[0]), len(want)+1)
	}
}

func TestARunThatWouldCrossTheStopLevelIsRefused(t *testing.T) {
	disk, levels := diskWith(t, 1, nil), freespace.Defaults()
	disk.SetFree(3_000_000)
	levels.Stop.Percent, levels.Stop.Bytes, levels.Stop.Source = 0, 2_500_000, "--free-space-stop"
	_, err := appendTo(disk, inputOf(strings.Repeat(strings.Repeat("x", 99_999)+"\n", 6), Lines), record.None, levels)
	if values, _ := stored(t, disk); err == nil || !strings.Contains(err.Error(), "under the stop level of 2.5 MB") ||
		len(values[0]) > 0 {
		t.Errorf("%d records were kept, with the error %v", len(values[0]), err)
	}
}

// numbered returns lines without keys, and how they fall into two empty partitions.
func numbered(count int) (text string, want [][]string) {
	want = make([][]string, 2)
	for i := range count {
		want[i%2] = append(want[i%2], fmt.Sprintf("%040d", i))
		text += fmt.Sprintf("%040d\n", i)
	}
	return text, want
}

func hasJournal(t *testing.T, d *storetest.Disk) bool {
	node := storetest.OK(store.Open(d.Options()))
	journal, err := node.InterruptedAppend(storetest.OK(node.Metadata()).Topics["t"].ID)
	storetest.Must(t, err)
	return journal != nil
}

// sweepAppend checks that a crash leaves a prefix of each partition, and that a second run adds exactly the rest.
func sweepAppend(t *testing.T, disk *storetest.Disk, text string, want [][]string) []storetest.Crash {
	return storetest.Sweep{
		Run: func(d *storetest.Disk) error {
			// Removing the journal is the last write. A run that came that far is finished, and a second one is a new append.
			if values, _ := stored(t, d); cmp.Equal(values, want) && !hasJournal(t, d) {
				return nil
			}
			_, err := appendTo(d, inputOf(text, Lines), record.None, freespace.Defaults())
			return err
		},
		Survived: func(t *testing.T, d *storetest.Disk) {
			values, _ := stored(t, d)
			for partition, got := range values {
				if len(got) > len(want[partition]) || !slices.Equal(got, want[partition][:len(got)]) {
					t.Errorf("partition %d holds %q", partition, got)
				}
			}
		},
		Completed: func(t *testing.T, d *storetest.Disk) {
			if values, _ := stored(t, d); !cmp.Equal(values, want) || hasJournal(t, d) {
				t.Errorf("the topic holds %q, and a journal is left: %t", values, hasJournal(t, d))
			}
		},
	}.Over(t, disk)
}

func TestAfterACrashTheSameInputIsAppendedOnce(t *testing.T) {
	text, want := numbered(16)
	crashes := sweepAppend(t, diskWith(t, 2, map[string]string{"internal.segment.bytes": "256"}), text, want)
	at := slices.IndexFunc(crashes, func(crash storetest.Crash) bool {
		values, _ := stored(t, crash.Disk)
		return len(values[0]) > 0 && len(values[1]) > 0 && len(values[0]) < len(want[0])
	})
	midway := crashes[at].Disk
	t.Run("and a second crash", func(t *testing.T) { sweepAppend(t, midway, text, want) })
	t.Run("but another input is appended whole, after consent", func(t *testing.T) {
		disk := midway.Clone()
		other, _ := numbered(15)
		plan := storetest.OK(
			planOn(storetest.OK(store.Open(disk.Options())), inputOf(other, Lines), record.None, freespace.Defaults()),
		)
		if risks := plan.Loss().Risks; len(risks) != 1 || !strings.Contains(risks[0], "Run that again first") {
			t.Errorf("the risks are %q", risks)
		}
		if report := storetest.OK(
			appendTo(disk, inputOf(other, Lines), record.None, freespace.Defaults()),
		); report.Records != 15 ||
			hasJournal(t, disk) {
			t.Errorf("got %+v", report)
		}
	})
	t.Run("and records that others wrote since do not count", func(t *testing.T) {
		disk := midway.Clone()
		before, _ := stored(t, disk)
		w := storetest.OK(store.Lock(disk.Options()))
		storetest.Must(t, errors.Join(w.Append(func(run *store.AppendRun) error {
			builder := record.NewBuilder()
			builder.Reset(record.Template(0, 0))
			builder.Add(record.Record{Timestamp: testNow, Value: []byte("foreign")})
			config := store.AppendConfig{
				LogConfig:         store.LogConfig{IndexIntervalBytes: 4096},
				SegmentBytes:      1 << 20,
				SegmentIndexBytes: 1 << 20,
				SegmentMillis:     1 << 40,
			}
			return storetest.OK(run.To(storetest.OK(w.Partitions()[0].Log()), config)).Add(new(storetest.OK(builder.Finish())))
		}), w.Close()))
		storetest.OK(appendTo(disk, inputOf(text, Lines), record.None, freespace.Defaults()))
		if values, _ := stored(t,
			disk); !cmp.Equal(values, [][]string{slices.Insert(slices.Clone(want[0]), len(before[0]), "foreign"), want[1]}) {
			t.Errorf("the topic holds %q", values)
		}
	})
}

func TestVersionOneOfTheJournalIsRead(t *testing.T) {
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t"}}})
	id := storetest.OK(storetest.OK(store.Open(storetest.Options(dir))).Metadata()).Topics["t"].ID
	journal := fmt.Sprintf(`{"version":1,"topic_id":%q,"input":"7","first_turn":1,"partitions":{"0":{"offset":5,"done":2}}}`, id)
	storetest.Must(t, os.WriteFile(filepath.Join(dir, "data", "kdir-append-"+id.String()+".json"), []byte(journal), 0o644))
	got := storetest.OK(storetest.OK(store.Open(storetest.Options(dir))).InterruptedAppend(id))
	if want := (&store.AppendJournal{Version: 1, TopicID: id, Input: 7, FirstTurn: 1, Partitions: map[int32]store.AppendStart{0: {Offset: 5, Done: 2}}}); !cmp.Equal(
		got,
		want,
	) {
		t.Error(cmp.Diff(want, got))
	}
}

// largeFile is an input that is too large for the spool's memory, in which every other line has a key.
func largeFile(t *testing.T) (in Input, path string) {
	var text strings.Builder
	for i := 0; text.Len() <= spoolMemory; i++ {
		fmt.Fprintf(&text, "%s:%0900d\n", []string{"NULL", fmt.Sprint(i)}[i%2], i)
	}
	path = filepath.Join(t.TempDir(), "lines")
	storetest.Must(t, os.WriteFile(path, []byte(text.String()), 0o600))
	file := storetest.OK(os.Open(path))
	t.Cleanup(func() { _ = file.Close() })
	in = inputOf("", Lines)
	in.Reader, in.File = file, io.NewSectionReader(file, 0, int64(text.Len()))
	in.KeySeparator, in.NullMarker = ":", new("NULL")
	return in, path
}

func TestAFileThatIsReadTwiceGivesWhatAPipeDoes(t *testing.T) {
	piped, _ := largeFile(t)
	twice, _ := largeFile(t)
	piped.File = nil
	viaSpool, viaFile := diskWith(t, 3, nil), diskWith(t, 3, nil)
	for _, disk := range []*storetest.Disk{viaSpool, viaFile} { // so that the first turn is not partition 0's
		storetest.OK(appendTo(disk, inputOf("first", Lines), record.None, freespace.Defaults()))
	}
	wantReport := storetest.OK(appendTo(viaSpool, piped, record.None, freespace.Defaults()))
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	report := storetest.OK(appendTo(viaFile, twice, record.None, freespace.Defaults()))
	want, _ := stored(t, viaSpool)
	if got, _ := stored(t, viaFile); !slices.EqualFunc(got, want, slices.Equal) {
		t.Error("the partitions hold other records")
	}
	if diff := cmp.Diff(wantReport.Partitions, report.Partitions); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyTheCheckedBytesOfAFileAreAppended(t *testing.T) {
	for name, edit := range map[string]func(file *os.File, size int64) error{
		"changed in a block": func(f *os.File, size int64) error { _, err := f.WriteAt([]byte("x"), size/2); return err },
		"changed at its end": func(f *os.File, size int64) error { _, err := f.WriteAt([]byte("x"), size-2); return err },
		"cut":                func(f *os.File, size int64) error { return f.Truncate(size - 1) },
		"grown":              func(f *os.File, size int64) error { _, err := f.WriteAt([]byte("a:b\n"), size); return err },
	} {
		disk := diskWith(t, 1, nil)
		in, path := largeFile(t)
		w := storetest.OK(store.Lock(disk.Options()))
		plan := storetest.OK(planOn(w.Node, in, record.None, freespace.Defaults()))
		file := storetest.OK(os.OpenFile(path, os.O_WRONLY, 0))
		storetest.Must(t, errors.Join(edit(file, in.File.Size()), file.Close()))
		_, err := plan.Apply(t.Context(), change.Env{Writer: w})
		storetest.Must(t, errors.Join(plan.Close(), w.Close()))
		want, wantErr := int64(0), errChanged
		if name == "grown" {
			want, wantErr = plan.Records, nil
		}
		if values, _ := stored(t, disk); int64(len(values[0])) != want || !errors.Is(err, wantErr) {
			t.Errorf("%s: %d records, %v", name, len(values[0]), err)
		}
	}
}
