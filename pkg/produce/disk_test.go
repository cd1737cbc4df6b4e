package produce

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/freespace"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func diskWith(t *testing.T, partitions int, configs map[string]string) *storetest.Disk {
	return storetest.LoadDisk(t, storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Partitions: partitions, Configs: configs}}}))
}

func appendTo(disk *storetest.Disk, in Input, codec record.Codec, levels freespace.Levels) (report *Report, err error) {
	w, err := store.Lock(disk.Options())
	if err != nil {
		return nil, err
	}
	target, err := OnDisk(w.Node, "t", levels)
	if err == nil {
		report, err = target.Append(context.Background(), w, in, Batching{codec, DefaultBatchBytes})
	}
	return report, errors.Join(err, w.Close())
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

func TestARehearsalReportsWhatTheAppendDoes(t *testing.T) {
	disk, text := diskWith(t, 3, map[string]string{"internal.segment.bytes": "500"}), strings.Repeat("some value\n", 400)
	for range 2 {
		node, err := store.Open(disk.Options())
		storetest.Must(t, err)
		target, err := OnDisk(node, "t", freespace.Defaults())
		storetest.Must(t, err)
		var rehearsed *Report
		if writes := disk.Trace(func() {
			rehearsed, err = target.Rehearse(t.Context(), inputOf(text, Lines), Batching{Bytes: DefaultBatchBytes})
		}); err != nil || len(writes) > 0 {
			t.Fatalf("%v, after the writes %q", err, writes)
		}
		done, err := appendTo(disk, inputOf(text, Lines), record.None, freespace.Defaults())
		if storetest.Must(t, err); !cmp.Equal(rehearsed.Partitions, done.Partitions) || *done.Partitions[0].NewSegments == 0 {
			t.Errorf("the real run differs:\n%s", cmp.Diff(rehearsed.Partitions, done.Partitions))
		}
	}
}

func TestARunThatCrossesTheStopLevelIsTakenBack(t *testing.T) {
	disk, levels := diskWith(t, 1, nil), freespace.Defaults()
	disk.SetFree(3_000_000)
	levels.Stop.Percent, levels.Stop.Bytes, levels.Stop.Source = 0, 2_500_000, "--free-space-stop"
	_, err := appendTo(disk, inputOf(strings.Repeat(strings.Repeat("x", 99_999)+"\n", 6), Lines), record.None, levels)
	if values, _ := stored(t, disk); err == nil || !strings.Contains(err.Error(), "under the stop level of 2.5 MB") || len(values[0]) > 0 {
		t.Errorf("%d records were kept, with the error %v", len(values[0]), err)
	}
}

func TestACrashLeavesAPrefixOfEachPartition(t *testing.T) {
	var text strings.Builder
	want := make([][]string, 2)
	for i := range 16 {
		want[i%2] = append(want[i%2], fmt.Sprintf("%040d", i))
		fmt.Fprintf(&text, "%040d\n", i)
	}
	storetest.Sweep{
		Run: func(d *storetest.Disk) error {
			_, err := appendTo(d, inputOf(text.String(), Lines), record.None, freespace.Defaults())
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
	}.Over(t, diskWith(t, 2, map[string]string{"internal.segment.bytes": "256"}))
}
