package retention

import (
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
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

func (t *Through) printOn(page *ui.Page) {
	if t == nil {
		return
	}
	if t.ReleasedBytes > 0 {
		page.Line(
			"Every replica %s, through the running cluster. This broker frees %s after its next retention check and file.delete.delay.ms.",
			page.Tense("is trimmed", "would be trimmed"),
			units.FormatSize(t.ReleasedBytes),
		)
	}
	if t.LeavingBytes > 0 {
		page.Line("%s was on its way out already, and counts as free.", units.FormatSize(t.LeavingBytes))
	}
}
