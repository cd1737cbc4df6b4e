package records

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"

	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// changingLog has a batch of one record for each letter of its text, with that letter as its CRC.
// A capital stands for the same batch after the cleaner, and a space for one that it removed.
type changingLog struct {
	view.Feed
	text string
	lag  record.Offset // of the high watermark
}

func (*changingLog) Identify() store.TopicPartition { return store.TopicPartition{Topic: "t"} }

func (*changingLog) Start(context.Context, record.Timestamp) (record.Offset, error) { return 0, nil }

func (l *changingLog) End(_ context.Context, horizon view.Horizon) (record.Offset, error) {
	if horizon == view.Written {
		return record.Offset(len(l.text)), nil
	}
	return record.Offset(len(l.text)) - l.lag, nil
}

func (l *changingLog) Batches(_ context.Context, from, to record.Offset) iter.Seq2[view.FeedBatch, error] {
	return func(yield func(view.FeedBatch, error) bool) {
		for offset := from; offset < min(to, record.Offset(len(l.text))); offset++ {
			letter := l.text[offset]
			batch := &record.Batch{
				Magic:            2,
				BaseOffset:       offset,
				LastOffset:       offset,
				Count:            1,
				CRC:              uint32(letter),
				HasDeleteHorizon: letter < 'a',
			}
			if letter != ' ' && !yield(view.FeedBatch{Batch: batch}, nil) {
				return
			}
		}
	}
}

func TestAFollowerGoesBackToWhereALogWasTruncated(t *testing.T) {
	for log, want := range map[changingLog]record.Offset{
		{text: "abcdef"}:       4,
		{text: "abcd", lag: 2}: 4,
		{text: "a CDef"}:       4,
		{text: "ab  ef"}:       4,
		{text: "ab"}:           2,
		{text: "abx"}:          2,
		{text: "axyzzy"}:       1,
	} {
		at := position{next: 4, end: 4}
		for batch, err := range (&changingLog{text: "abcd"}).Batches(t.Context(), 0, 4) {
			storetest.Must(t, err)
			at.recent = remember(at.recent, batch.Batch)
		}
		var warning string
		f := &follower{Reader: &Reader{query: Everything()}, positions: map[store.TopicPartition]position{}}
		f.warn = func(format string, args ...any) { warning += fmt.Sprintf(format, args...) }
		at, err := f.rewindIfTruncated(t.Context(), &log, at, storetest.OK(log.End(t.Context(), view.Replicated)))
		if err != nil || at.next != want ||
			(want < 4) != strings.Contains(warning, fmt.Sprintf("offsets %d to 3 are gone", want)) {
			t.Errorf("abcd, then %q: it goes on at %d, want %d; %v %s", log.text, at.next, want, err, warning)
		}
	}
}

func TestAWhereThatEatsMemoryEndsTheRead(t *testing.T) {
	partitions := userPartitions(t, storetest.Fixture(t, "zk-3.9"))
	q := Everything()
	q.Where = storetest.OK(ParseWhere(`[range(2000) | "x" * 1000000] | length > 0`))
	var out bytes.Buffer
	err := NewReader(q, JSON(&out, "text"), partitions[0].Limits()).Read(t.Context(), view.FeedsOf(partitions))
	if err == nil || !strings.Contains(err.Error(), "limit of 256 MB") || out.Len() > 0 {
		t.Errorf("got %v, and %d bytes", err, out.Len())
	}
}
