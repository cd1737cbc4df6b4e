package verify

import (
	"fmt"
	"path/filepath"
	"slices"
	"sort"

	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/record"
)

const (
	epochCheckpointName = "leader-epoch-checkpoint"
	noEpoch             = -1 // in the legacy formats, and in what the cleaner converts from them
)

// epochRun is neighbouring batches with one leader epoch.
type epochRun struct {
	epoch       int32
	first, last record.Offset
	// lone is set for a single batch, which lies from position to end in the scan's segment.
	lone          bool
	scan          *scan
	position, end record.Position
}

func (s *scan) noteEpoch(batch *record.Batch) {
	if n := len(s.epochs); n > 0 && s.epochs[n-1].epoch == batch.LeaderEpoch {
		s.epochs[n-1].last, s.epochs[n-1].lone = batch.LastOffset, false
	} else if batch.LeaderEpoch != noEpoch {
		s.epochs = append(s.epochs,
			epochRun{batch.LeaderEpoch, batch.BaseOffset, batch.LastOffset, true, s, batch.Position, batch.End()})
	}
}

// EpochAt returns the leader epoch that a checkpoint's entries give an offset.
func EpochAt(epochs []store.LeaderEpoch, offset record.Offset) (epoch int32, known bool) {
	i := sort.Search(len(epochs), func(i int) bool { return epochs[i].Start > offset })
	if i == 0 {
		return noEpoch, false
	}
	return epochs[i-1].Epoch, true
}

// checkEpochs compares the batches' leader epochs with each other and with the
// checkpoint. No CRC covers either, so the majority decides: one batch against
// its neighbours or against an otherwise right checkpoint is wrong, else the checkpoint is.
func (r *Result) checkEpochs(scans []*scan) {
	var runs []epochRun
	for _, s := range scans {
		runs = append(runs, s.epochs...)
	}
	listed, err := r.Log.LeaderEpochs()
	problem := r.epochListProblem(listed, runs)
	if problem != "" {
		listed = nil
	}
	r.fixOutliers(runs, listed)
	contradicted := slices.DeleteFunc(slices.Clone(runs), func(run epochRun) bool { return run.agrees(listed) })
	if len(contradicted) == 1 && contradicted[0].lone && len(runs) > 1 {
		i := slices.Index(runs, contradicted[0])
		if epoch, _ := EpochAt(listed, runs[i].last); fitsAt(runs, i, epoch) {
			r.fixEpoch(&runs[i], epoch, "the checkpoint")
			contradicted = nil
		}
	}
	r.rebuildEpochs(runs, listed)

	f := Finding{
		TopicPartition: r.Log.TopicPartition,
		File:           filepath.Join(r.Log.Path, epochCheckpointName),
		Kind:           BadEpochCheckpoint,
		Detail:         problem,
	}
	if err != nil {
		r.addDamage(err, BadEpochCheckpoint, 0)
		return
	}
	if len(contradicted) > 0 {
		run := contradicted[0]
		f.Detail = fmt.Sprintf("it contradicts the batches of leader epoch %d", run.epoch)
		f.Offsets = change.Span(run.first, run.last+1)
	}
	if f.Detail != "" {
		r.Findings = append(r.Findings, f)
	}
}

// epochListProblem says what is wrong with the checkpoint, apart from contradicting the batches.
func (r *Result) epochListProblem(listed []store.LeaderEpoch, runs []epochRun) string {
	for i := 1; i < len(listed); i++ {
		if listed[i].Epoch <= listed[i-1].Epoch || listed[i].Start < listed[i-1].Start {
			return fmt.Sprintf("epoch %d from offset %d cannot follow epoch %d from %d", listed[i].Epoch, listed[i].Start,
				listed[i-1].Epoch, listed[i-1].Start)
		}
	}
	start, _ := r.Log.StartOffset() // log-dirs check reports a bad checkpoint
	if len(listed) == 0 && r.Log.Dir != nil &&
		slices.ContainsFunc(runs, func(run epochRun) bool { return run.scan.sealed && run.last >= start }) {
		return "it lists no epoch, so replicas could not tell where they diverge"
	}
	return ""
}

// agrees lets the checkpoint lag behind a segment that the broker has yet to recover.
func (run epochRun) agrees(listed []store.LeaderEpoch) bool {
	if len(listed) == 0 || !run.scan.sealed && run.epoch > listed[len(listed)-1].Epoch {
		return true
	}
	first, firstKnown := EpochAt(listed, run.first)
	last, lastKnown := EpochAt(listed, run.last)
	return (!firstKnown || first == run.epoch) && (!lastKnown || last == run.epoch)
}

// fitsAt reports whether epochs would keep rising if run i had the given epoch.
func fitsAt(runs []epochRun, i int, epoch int32) bool {
	return epoch >= 0 && (i == 0 || runs[i-1].epoch <= epoch) && (i == len(runs)-1 || epoch <= runs[i+1].epoch)
}

// fixOutliers finds single batches that break the rise of epochs, where the right value is known.
func (r *Result) fixOutliers(runs []epochRun, listed []store.LeaderEpoch) {
	for i := range runs {
		if run := &runs[i]; run.lone && !fitsAt(runs, i, run.epoch) {
			if epoch, known := EpochAt(listed, run.last); known && fitsAt(runs, i, epoch) {
				r.fixEpoch(run, epoch, "the checkpoint")
			} else if !known && i > 0 && i < len(runs)-1 && runs[i-1].epoch == runs[i+1].epoch {
				r.fixEpoch(run, runs[i-1].epoch, "its neighbours")
			}
		}
	}
	for i := 1; i < len(runs); i++ {
		if run := runs[i]; run.epoch < runs[i-1].epoch {
			r.Findings = append(r.Findings,
				faultFinding(run.fault("the leader epoch falls from %d to %d", runs[i-1].epoch, run.epoch)))
		}
	}
}

func (r *Result) fixEpoch(run *epochRun, epoch int32, evidence string) {
	fault := run.fault("the batch has the leader epoch %d, but by %s it is %d", run.epoch, evidence, epoch)
	fault.Patch, run.epoch = store.EpochPatch(run.position, epoch), epoch
	r.Findings = append(r.Findings, faultFinding(fault))
}

func (run epochRun) fault(format string, args ...any) *store.Fault {
	return &store.Fault{
		Segment: run.scan.segment, Kind: store.BadLeaderEpoch, Detail: fmt.Sprintf(format, args...),
		Position: run.position, End: run.end, First: run.first, Next: run.last + 1, Single: true,
	}
}

// rebuildEpochs lists the batches' epochs, and keeps a last one under which nothing was written yet.
func (r *Result) rebuildEpochs(runs []epochRun, listed []store.LeaderEpoch) {
	r.Epochs = []store.LeaderEpoch{}
	add := func(e store.LeaderEpoch) {
		if n := len(r.Epochs); e.Epoch >= 0 && (n == 0 || e.Epoch > r.Epochs[n-1].Epoch) {
			r.Epochs = append(r.Epochs, e)
		}
	}
	for _, run := range runs {
		add(store.LeaderEpoch{Epoch: run.epoch, Start: run.first})
	}
	if n := len(listed); n > 0 && listed[n-1].Start == r.End {
		add(listed[n-1])
	}
}
