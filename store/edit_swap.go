package store

import (
	"math"
	"slices"
	"strings"

	"kdir/store/record"
)

// settleSwaps sorts the listing as Kafka's LogLoader would, without touching
// it, and returns the numbered files that are part of the log.
//
// A replacement is committed once none of its files is still .cleaned. It then replaces every file numbered within the offsets that it covers.
func (l *Log) settleSwaps() ([]*File, error) {
	firstCleaned := record.Offset(math.MaxInt64)
	for _, f := range l.Files {
		if f.Stage == Cleaned && f.Base != noBase {
			firstCleaned = min(firstCleaned, f.Base)
		}
	}
	current := make([]*File, 0, len(l.Files))
	for _, f := range l.Files {
		switch {
		case f.Base == noBase || f.IsDir() && f.Stage != InUse:
		case f.Stage == InUse:
			current = append(current, f)
		case f.Stage == Swap && f.Base < firstCleaned:
			l.swaps = append(l.swaps, f)
		case f.Kind != MetadataSnapshot:
			l.Debris = append(l.Debris, f)
		}
	}
	if len(l.swaps) == 0 {
		return current, nil
	}
	from, to, err := l.swappedRange()
	if err != nil {
		return nil, err
	}
	current = slices.DeleteFunc(current, func(f *File) bool {
		replaced := f.Base >= from && f.Base < to ||
			slices.ContainsFunc(l.swaps, func(swap *File) bool { return swap.Base == f.Base && swap.Kind == f.Kind })
		if replaced {
			l.Debris = append(l.Debris, f)
		}
		return replaced
	})
	return append(current, l.swaps...), nil
}

func (l *Log) swappedRange() (from, to record.Offset, err error) {
	from = math.MaxInt64
	for _, swap := range l.swaps {
		if swap.Kind != LogFile {
			continue
		}
		from, to = min(from, swap.Base), max(to, swap.Base)
		for batch, err := range swap.Batches(0, HeadersOnly) {
			if err != nil {
				return 0, 0, err
			}
			to = max(to, batch.LastOffset+1)
		}
	}
	return from, to, nil
}

// Unfinished reports whether a replacement of segments was interrupted.
func (l *Log) Unfinished() bool {
	return slices.ContainsFunc(l.Files, func(f *File) bool { return f.Base != noBase && (f.Stage == Swap || f.Stage == Cleaned) })
}

// markComplete renames .cleaned files, listed by base offset, to .swap. It goes backwards:
// a .cleaned file voids every .swap at or above its offset, so the last rename commits.
func (l *Log) markComplete(cleaned []string) (swaps []string, err error) {
	if err := l.fs.SyncDir(l.Path); err != nil {
		return nil, err
	}
	swaps = make([]string, len(cleaned))
	for i, path := range slices.Backward(cleaned) {
		swaps[i] = strings.TrimSuffix(path, string(Cleaned)) + string(Swap)
		if err := l.fs.Rename(path, swaps[i]); err != nil {
			return nil, err
		}
	}
	return swaps, l.fs.SyncDir(l.Path)
}

// finishSwaps does to the files what settleSwaps did to the listing.
func (e *Editor) finishSwaps() error {
	l := e.log
	if !l.Unfinished() {
		return nil
	}
	// The .cleaned files go last: they are what marks a .swap as uncommitted.
	for _, stage := range []Stage{Swap, InUse, Cleaned} {
		for _, f := range l.Debris {
			if f.Stage != stage {
				continue
			}
			if err := l.removeIfPresent(f.Path()); err != nil {
				return err
			}
		}
	}
	swaps := make([]string, len(l.swaps))
	for i, f := range l.swaps {
		swaps[i] = f.Path()
	}
	return e.stripSwaps(swaps)
}

// stripSwaps gives .swap files, listed by base offset, their final names. Logs go first:
// while a .log.swap remains, the loader deletes its neighbours that have lost the suffix.
func (e *Editor) stripSwaps(swaps []string) error {
	for _, logs := range []bool{true, false} {
		for _, swap := range swaps {
			path := strings.TrimSuffix(swap, string(Swap))
			if strings.HasSuffix(path, string(LogFile)) != logs {
				continue
			}
			if err := e.log.fs.Rename(swap, path); err != nil {
				return err
			}
		}
	}
	if e.cleaning {
		e.stale = true
		return e.log.fs.SyncDir(e.log.Path)
	}
	return e.commit()
}
