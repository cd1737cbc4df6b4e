package compact

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestGrowthIsBlamedOnItsCause(t *testing.T) {
	const long = 1_700_000_000_000
	for codec, want := range map[record.Codec]growth{record.None: {horizons: true}, record.Gzip: {horizons: true, recompression: true}} {
		disk := compactedTopic(t, nil, func(l *storetest.Log) {
			batch := storetest.Batch{Codec: codec}
			for i := range 20 {
				batch.Records = append(batch.Records, record.Record{Timestamp: long, Key: fmt.Append(nil, i)})
			}
			l.Append(batch)
			l.Roll()
		})
		done := storetest.OK(run(t, disk, Options{Now: record.Timestamp(2 * long).Time(), Force: true}, nil))
		if got := done.Partitions[0].Result.growth; got != want {
			t.Errorf("%v: got %+v, want %+v", codec, got, want)
		}
	}
}

func TestAPartlyCompactedLogIsNotCalledCompacted(t *testing.T) {
	disk := compactedTopic(t, map[string]string{"internal.segment.bytes": "1000"}, func(l *storetest.Log) {
		for i := range 40 {
			l.Add(storetest.Record(1000, "same", fmt.Sprintf("%350d", i)),
				storetest.Record(1000, fmt.Sprint(i), fmt.Sprintf("%350d", i)))
			l.Roll()
		}
	})
	writer := storetest.OK(store.Lock(disk.Options()))
	defer func() { storetest.Must(t, writer.Close()) }()
	plan := storetest.OK(planOn(t, writer.Node, Options{Now: epoch, Force: true}, nil))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	left := plan.Work() * 6 / 10 // marking is the first half
	done, err := plan.apply(ctx, writer, func(bytes int64) {
		if left -= bytes; left < 0 {
			cancel()
		}
	})
	var out strings.Builder
	storetest.Must(t, ui.New(ui.Streams{Out: &out, Err: &out}, func(string) string { return "" }).Render(done))
	if !errors.Is(err, context.Canceled) || !strings.Contains(out.String(), "Only partly compacted: t-0") ||
		strings.Contains(out.String(), "Compacted") {
		t.Errorf("got %v after:\n%s", err, &out)
	}
}
