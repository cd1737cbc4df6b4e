package repository

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"kdir/store/record"
)

// A run checks that the files which it builds on are still there. Listing them takes longer as
// the repository grows, so beyond fewFiles each partition is checked only every checkInterval.
const (
	fewFiles      = 3000
	checkInterval = 24 * time.Hour
)

// inventory is the sizes of the data and index files that a run has written or, once it has listed them, found.
type inventory struct {
	sync.Mutex
	sizes   map[string]int64
	listed  bool
	digests map[int64]uint32
}

// storedFile is a data or index file, or one of version 1.
type storedFile struct {
	File
	run id
}

func (r *Repository) storedFiles(ctx context.Context) (files []storedFile, _ error) {
	for _, dir := range []string{dataDir, indexDir} {
		listed, err := r.storage.List(ctx, dir)
		if err != nil {
			return nil, err
		}
		for _, f := range listed {
			if run, _, ok := parseName(f.Name); ok {
				files = append(files, storedFile{f, run})
			}
		}
	}
	// Later snapshots name the segments of version 1 themselves, so they do not need its manifest.
	for _, dir := range r.top {
		if !dir.IsDir || !strings.Contains(dir.Name, "-") {
			continue
		}
		listed, err := r.storage.List(ctx, dir.Name)
		if err != nil {
			return nil, err
		}
		for _, f := range listed {
			files = append(files, storedFile{f, version1ID})
		}
	}
	return files, nil
}

// listFiles fills the inventory, once. A failure ends the run.
func (run *Run) listFiles() {
	run.listing.Do(func() {
		files, err := run.storedFiles(run.writing)
		if err != nil {
			run.failure.CompareAndSwap(nil, &err)
		}
		run.inventory.Lock()
		defer run.inventory.Unlock()
		for _, f := range files {
			if f.run == version1ID || !strings.HasSuffix(f.Name, temporarySuffix) {
				run.inventory.sizes[f.Name] = f.Size
			}
		}
		run.inventory.listed = true
	})
}

func (inv *inventory) add(name string, size int64) {
	inv.Lock()
	defer inv.Unlock()
	inv.sizes[name] = size
}

// writerOf returns the number of the run that wrote a file.
func writerOf(file string) int64 {
	if !hasTrailer(file) {
		return version1ID.number
	}
	run, _, _ := parseName(file)
	return run.number
}

// digest sums up the names and sizes of the files of the runs up to a number. It is never 0.
func (inv *inventory) digest(through int64) uint32 {
	inv.Lock()
	defer inv.Unlock()
	if inv.digests[through] == 0 {
		var sum uint32
		for name, size := range inv.sizes {
			if writerOf(name) <= through {
				sum += crc32.ChecksumIEEE(binary.BigEndian.AppendUint64([]byte(name), uint64(size)))
			}
		}
		inv.digests[through] = max(sum, 1)
	}
	return inv.digests[through]
}

func (inv *inventory) holds(file string, e Extent) bool {
	inv.Lock()
	defer inv.Unlock()
	if hasTrailer(file) {
		e.Length += trailerBytes
	}
	return inv.sizes[file] >= e.Position+e.Length
}

// Holds reports whether an extent's file is there, and long enough.
func (run *Run) Holds(e Extent) bool {
	run.listFiles()
	return run.inventory.holds(e.File, e) && (e.Level == 0 || run.inventory.holds(e.File+copySuffix, e))
}

func (run *Run) isDue(c FileCheck) bool {
	return run.recheck || run.Parent.Files <= fewFiles || run.started.Sub(c.Time.Time()).Abs() >= checkInterval
}

// Lacks returns the files of an earlier copy that are missing or cut short, if a check is due. It reads no batch.
func (run *Run) Lacks(ctx context.Context, p *Partition) (files []string, err error) {
	last := p.Resume.Check
	if !run.isDue(last) {
		return nil, nil
	}
	run.listFiles()
	// While the files of the runs up to the last check are as they were, only what later runs wrote is in question.
	checked := int64(-1)
	if last.Digest == run.inventory.digest(last.Through) {
		checked = last.Through
	}
	err = run.walk(ctx, p, func(e Extent) bool {
		if !run.Holds(e) && !slices.Contains(files, e.File) {
			files = append(files, e.File)
		}
		return writerOf(e.File) > checked
	})
	return files, err
}

// noteChecks records, in the partitions that the run has read, what it has checked.
func (run *Run) noteChecks(s *Snapshot) {
	check := FileCheck{Time: record.TimestampOf(run.started)}
	if s.Files = run.Parent.Files + len(run.inventory.sizes); run.inventory.listed {
		maps.DeleteFunc(run.inventory.digests, func(through int64, _ uint32) bool { return through >= run.id.number })
		s.Files, check.Through, check.Digest = len(run.inventory.sizes), run.id.number, run.inventory.digest(run.id.number)
	}
	for _, t := range s.Topics {
		for i := range t.Partitions {
			if p := &t.Partitions[i]; p.Run == run.ID() && run.isDue(p.Resume.Check) {
				p.Resume.Check = check
			}
		}
	}
}
