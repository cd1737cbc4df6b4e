package repair_test

import (
	"strings"
	"testing"

	"kdir/pkg/jobs/repair"
	"kdir/store/storetest"
)

func (s site) withoutLogFiles() site {
	s = s.clone()
	for _, segment := range s.log().Segments {
		s.must(s.disk.Remove(segment.Log.Path()))
	}
	return s.clone()
}

func TestCrashWhileRefillingAPartitionWithoutLogFiles(t *testing.T) {
	t.Parallel()
	intact := built(t, false, transactional)
	intact.withoutLogFiles().sweep(t, intact.donor(), intact.batches(), nil)
}

func TestAPartitionWithoutLogFiles(t *testing.T) {
	t.Parallel()
	intact := fixture(t, "kraft-4.4", "orders")
	s := intact.withoutLogFiles()
	if _, err := s.tryRepair(repair.Options{}); err == nil ||
		!strings.Contains(err.Error(), "--bootstrap-server or --from-replica") {
		t.Errorf("without a donor: %v", err)
	}

	spoilt := intact.clone()
	spoilt.spoil(intact.batches()[5])
	if _, err := s.tryRepair(spoilt.donor()); err == nil || len(s.log().Segments) > 0 {
		t.Errorf("with a damaged donor: %v, and %d segments", err, len(s.log().Segments))
	}

	if emptied := s.clone().repair(repair.Options{Truncate: true}); lostOffsets(emptied) != "0-936" ||
		!emptied.Partitions[0].MarkedUnclean {
		t.Errorf("truncated: %+v", emptied.Partitions[0])
	}

	if refilled := s.repair(intact.donor()); len(refilled.Loss().Risks) > 0 {
		t.Errorf("a refill has risks: %v", refilled.Loss().Risks)
	}
	s.requireBatches(intact.batches())
}

func TestASegmentThatIsGoneWithItsIndexes(t *testing.T) {
	t.Parallel()
	intact := built(t, false, func(l *storetest.Log) {
		for range 3 {
			plain(l, 4)
			l.Roll()
		}
	})
	s := intact.clone()
	for _, file := range s.log().Segments[1].Files() {
		s.must(s.disk.Remove(file.Path()))
	}
	s = s.clone()
	for name, opts := range map[string]repair.Options{"no donor": {}, "a donor with the same gap": s.donor()} {
		if done := s.repair(opts); len(done.Partitions) > 0 {
			t.Errorf("%s: %+v", name, done.Partitions[0])
		}
	}
	s.clone().sweep(t, intact.donor(), intact.batches(), nil)
	s.repair(intact.donor())
	s.requireBatches(intact.batches())
}
