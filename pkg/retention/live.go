package retention

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"kdir/pkg/live"
	"kdir/pkg/ui"
	"kdir/pkg/units"
	"kdir/store"
	"kdir/store/record"
)

// Through marks a plan for a running broker. kdir then only raises log starts,
// on every replica, and the broker removes the files in its own time.
type Through struct {
	// ReleasedBytes is the disk space of the segments in the plan.
	ReleasedBytes int64 `json:"released_bytes"`
	// LeavingBytes was on its way out before the run, and counts as free.
	LeavingBytes int64 `json:"leaving_bytes"`

	topics []live.Topic // as they were when the plan was made
}

// leaving returns how many of a running broker's oldest segments lie below the
// log start, and the space that it is about to free: theirs, and that of .deleted files.
func leaving(log *store.Log, start record.Offset) (segments int, bytes int64) {
	for segments < len(log.Segments)-1 && log.Segments[segments+1].Base <= start {
		segments++
	}
	bytes = store.DiskBytes(log.FilesOfOldest(segments))
	for _, f := range log.Debris {
		if f.Stage == store.Deleted { // the others may be the cleaner's work in hand
			bytes += f.DiskBytes()
		}
	}
	return segments, bytes
}

// addThrough is Plan.add for a running broker. It leaves out what an earlier run has deleted.
func (p *Plan) addThrough(trim Trim) {
	if trim.NewStart == trim.OldStart {
		return
	}
	trim.Segments = trim.Segments[trim.belowStart():]
	trim.Leftovers, trim.leftovers, trim.FreedBytes, trim.MarkedBytes = nil, nil, 0, 0
	p.Through.ReleasedBytes += trim.releasedBytes
	p.count(trim)
}

// Send carries out a plan that has Through, and returns what was done.
func (p *Plan) Send(ctx context.Context, client *live.Client) (*Plan, error) {
	starts := map[store.TopicPartition]record.Offset{}
	for _, trim := range p.Partitions {
		starts[trim.TopicPartition] = trim.NewStart
	}
	raised := client.DeleteRecords(ctx, p.Through.topics, starts)
	done := &Plan{
		Now: p.Now, Checked: p.Checked, Skipped: slices.Clone(p.Skipped), Spared: p.Spared, Notes: p.Notes,
		Volumes: slices.Clone(p.Volumes), Through: &Through{LeavingBytes: p.Through.LeavingBytes},
	}
	for _, trim := range p.Partitions {
		err := raised[trim.TopicPartition].Err
		if err == nil {
			done.count(trim)
			done.Through.ReleasedBytes += trim.releasedBytes
			continue
		}
		done.Skipped.Add(trim.TopicPartition, err)
		for i, volume := range done.Volumes {
			if slices.Contains(volume.Dirs, filepath.Dir(trim.Path)) {
				done.Volumes[i].FreeAfter -= trim.releasedBytes
				done.Volumes[i].Met = !done.Volumes[i].short()
			}
		}
	}
	return done, errors.Join(done.Err(), ctx.Err())
}

func (t *Through) printOn(page *ui.Page) {
	if t == nil {
		return
	}
	if t.ReleasedBytes > 0 {
		page.Line("Every replica %s, through the running cluster. This broker frees %s after its next retention check and file.delete.delay.ms.",
			page.Tense("is trimmed", "would be trimmed"), units.FormatSize(t.ReleasedBytes))
	}
	if t.LeavingBytes > 0 {
		page.Line("%s was on its way out already, and counts as free.", units.FormatSize(t.LeavingBytes))
	}
}
