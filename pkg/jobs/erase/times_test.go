package erase

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
	"kdir/store/storetest/property"
)

// searchAsABroker is UnifiedLog.fetchOffsetByTimestamp. With everywhere it goes on past the first segment that reaches the time.
func searchAsABroker(log *store.Log, at record.Timestamp, everywhere bool) record.Offset {
	start, decoder := storetest.OK(log.StartOffset()), log.NewDecoder()
	for _, s := range log.Segments {
		largest := storetest.OK(s.LargestTimestamp())
		if largest < 0 {
			largest = record.TimestampOf(s.Log.ModTime())
		}
		if largest < at || s.Next() != nil && s.Next().Base <= start {
			continue
		}
		for b, err := range s.Batches(0, store.Checked) {
			for _, r := range storetest.OK(decoder.Records(storetest.OK(b, err))) {
				if r.Timestamp >= at && r.Offset >= start {
					return r.Offset
				}
			}
		}
		if !everywhere {
			break
		}
	}
	return -1
}

func TestASearchByTimeFindsTheNextRecord(t *testing.T) {
	const epoch = 1_700_000_000_000
	property.Check(t, func(rt *rapid.T) {
		// A record to erase, one to keep, and the end of a segment.
		layout := rapid.StringMatching(`([xk]{1,3}\|){1,4}[xk]{0,2}`).Draw(rt, "layout")
		start := rapid.IntRange(0, 1).Draw(rt, "start")
		disk := topicOf(t, "delete", func(log *storetest.Log) {
			for i, kind := range layout {
				if kind == '|' {
					log.Roll()
				} else {
					log.Add(storetest.Record(epoch+record.Timestamp(i), "", map[rune]string{'x': secret, 'k': "v"}[kind]))
				}
			}
			log.Start = record.Offset(start)
		})
		storetest.OK(run(t, disk, "t", containing(secret)))
		log, times := openLog(disk, "t"), []record.Timestamp{0}
		for i := range layout {
			times = append(times, epoch+record.Timestamp(i))
		}
		for _, at := range times {
			if got, want := searchAsABroker(log, at, false), searchAsABroker(log, at, true); got != want {
				rt.Fatalf("at %d a broker finds offset %d, want %d", at, got, want)
			}
		}
	})
}

func TestAnEmptiedLegacySegmentIsOlderThanAnyRecord(t *testing.T) {
	disk := storetest.LoadDisk(t, storetest.Fixture(t, "zk-3.9"))
	storetest.OK(run(t, disk, "magic1", between(0, storetest.OK(openLog(disk, "magic1").EndOffset()))))
	if s := openLog(disk, "magic1").Segments[0]; s.Size != 0 || record.TimestampOf(s.Log.ModTime()) != record.ErasedTimestamp {
		t.Errorf("it has %d bytes, and a broker dates it %s", s.Size, s.Log.ModTime())
	}
}

func TestJoiningTheStartKeepsToSegmentBytesAndSurvivesACrash(t *testing.T) {
	const limit = 1000
	topic := storetest.Topic{Name: "t", Configs: map[string]string{"segment.bytes": fmt.Sprint(limit)}}
	topic.Fill = func(log *storetest.Log) {
		for range 2 {
			log.Add(storetest.Record(5, "", secret))
			log.Roll()
		}
		for log.Size < limit-120 {
			log.Append(storetest.Batch{Records: []record.Record{storetest.Record(6, "", "v")}, Producer: 1, Transactional: true})
			log.EndTransaction(1, 6, false)
		}
	}
	disk := storetest.LoadDisk(t, storetest.Build(t, storetest.Node{Topics: []storetest.Topic{topic}}))
	want := content(openLog(disk, "t"), holdsSecret)
	survived := func(t *testing.T, disk *storetest.Disk) {
		if diff := cmp.Diff(want, content(openLog(disk, "t"), holdsSecret)); diff != "" {
			t.Fatalf("-before +after:\n%s", diff)
		}
	}
	storetest.Sweep{
		Run:      func(disk *storetest.Disk) error { _, err := run(t, disk, "t", containing(secret)); return err },
		Survived: survived,
		Completed: func(t *testing.T, disk *storetest.Disk) {
			survived(t, disk)
			log := openLog(disk, "t")
			tooLarge := slices.ContainsFunc(log.Segments, func(s *store.Segment) bool { return s.Size > limit })
			if found := searchAsABroker(log, 0, false); found != 2 || tooLarge || len(log.Segments) != 2 {
				t.Fatalf("a broker finds offset %d in %d segments; too large: %t", found, len(log.Segments), tooLarge)
			}
		},
	}.Over(t, disk)
}

func TestRecordsThatExpireThroughAnEraseAreARisk(t *testing.T) {
	now := record.TimestampOf(time.Now())
	for _, c := range []struct {
		policy string
		other  record.Timestamp
		isRisk bool
	}{{"delete", 1000, true}, {"delete", record.NoTimestamp, true}, {"delete", now - 1, false}, {"compact", 1000, false}} {
		disk := topicOf(t, c.policy, func(log *storetest.Log) {
			log.Add(storetest.Record(c.other, "a", "v"))
			log.Add(storetest.Record(now, "b", secret))
		})
		v := view.New(view.Source{Nodes: store.Cluster{storetest.OK(store.Open(disk.Options()))}, Now: now.Time()})
		plan, err := Decide(t.Context(), v, removal.New(t.Context(), v, removal.Options{}), containing(secret))
		risks := storetest.OK(plan, err).Loss().Risks
		if strings.Contains(fmt.Sprint(risks), "retention.ms") != c.isRisk {
			t.Errorf("%+v: the risks are %q", c, risks)
		}
	}
}
