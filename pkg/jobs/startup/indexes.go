package startup

import (
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/store"
)

func (s *survey) checkOffsetIndexes(l *listing) *Finding {
	lacking := count(l.log.Segments, func(segment *store.Segment) bool { return segment.OffsetIndex == nil })
	// A broker makes the index of its active segment late, so a kill may find none.
	if active := l.log.Active(); lacking == 0 || lacking == 1 && active.OffsetIndex == nil && l.State() == store.Killed {
		return nil
	}
	return s.settling(l, &Finding{Kind: MissingIndex, Detail: "there is no .index for " + ui.Count(lacking, "segment")},
		"rebuild the indexes")
}

// trusted returns the segments whose indexes the broker takes as they are.
func (l *listing) trusted() []*store.Segment {
	rebuilt := l.log.Unrecovered()
	return slices.DeleteFunc(slices.Clone(l.log.Segments),
		func(segment *store.Segment) bool { return slices.Contains(rebuilt, segment) })
}

func (s *survey) checkTimeIndexes(l *listing) *Finding {
	short := count(s.inspected(l.trusted()), func(segment *store.Segment) bool {
		return segment.Next() != nil && store.IsDamage(segment.CheckTimeIndex()) && !segment.TimeIndexPadded()
	})
	lacking := count(l.trusted(), func(segment *store.Segment) bool {
		if segment.TimeIndex != nil {
			return false
		}
		first, _ := segment.FirstBatch()
		return first != nil && first.MaxTimestamp >= 0 // format v0 has no timestamps to index
	})
	f := &Finding{Kind: MissingIndex, Effect: Warning, Path: l.Path, Command: s.segmentsRepair(l),
		Detail: fmt.Sprintf("there is no .timeindex for %s, and the broker makes an empty one", ui.Count(lacking, "segment")),
		Advice: "Rebuild it, or retention goes by the wrong time and searches by time miss records."}
	if short > 0 {
		f.Kind = BadTimeIndex
		f.Effect = LosesRecords
		f.Detail = fmt.Sprintf("the .timeindex of %s does not match the records", ui.Count(short, "segment"))
	} else if lacking == 0 {
		return nil
	}
	return f
}

// checkPadding finds time indexes that no start trims. The active one of a served partition is for checkMarkers.
func (s *survey) checkPadding(l *listing) *Finding {
	var work store.Repair
	for _, segment := range l.trusted() {
		if (segment.Next() != nil || !l.holdsTopic() && segment.Size > 0) && segment.TimeIndexPadded() {
			work.Reindex = append(work.Reindex, segment.Base)
		}
	}
	if len(work.Reindex) == 0 {
		return nil
	}
	f := &Finding{
		Kind:   BadTimeIndex,
		Effect: LosesRecords,
		Path:   l.Path,
		Advice: fixOthersFirst,
		Detail: fmt.Sprintf(
			"the .timeindex of %s ends in zeros, so retention would take the records for ones from 1970 and delete them",
			ui.Count(len(work.Reindex), "segment"),
		),
	}
	if !l.holdsTopic() || l.unserved {
		f.Effect, f.Detail = Warning, f.Detail+", if the directory were served again"
	}
	if !l.unsound {
		f.fix = &fix{
			stage:  settleLogs,
			action: "rebuild_indexes",
			does:   "rebuild the indexes",
			run: quick(func(w *store.Writer) error {
				configs, err := s.configs()
				if err == nil {
					err = w.Repair(l.log, configs.LogConfig(l.Topic), work)
				}
				if err == nil {
					l.log, err = l.Log()
				}
				return err
			}),
		}
	}
	return f
}

// checkMarkers finds a clean-stop marker over logs that were not closed.
func (s *survey) checkMarkers() {
	for _, d := range s.dirs {
		if s.running || d.State != store.Stopped {
			continue
		}
		logs := s.currentLogs(d)
		if at := slices.Index(store.Each(logs, (*store.Log).ActiveUnsealed), true); at >= 0 {
			s.addAt(d, &Finding{
				Kind:   FalseCleanStop,
				Effect: LosesRecords,
				Path:   d.Path,
				Detail: fmt.Sprintf(
					"it is marked as stopped cleanly, but %s was never closed; retention would take its newest segment for one from 1970",
					logs[at].TopicPartition,
				),
				fix: &fix{
					stage:  setMarkers,
					action: "remove_clean_stop",
					does:   "remove the marker, so that the logs are recovered",
					run:    quick(func(w *store.Writer) error { return w.MarkUnclean(d) }),
				},
			})
		}
	}
}
