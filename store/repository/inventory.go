package repository

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
)

// inventory is the data and index files that a run found or wrote. While their names and sizes
// are as an earlier run left them, no page need be read to know that none is missing.
type inventory struct {
	sync.Mutex
	sizes map[string]int64
	// sums are by the number of the run that wrote the files.
	sums    map[int64]uint32
	digests map[int64]uint32
}

func (r *Repository) takeInventory(ctx context.Context) (*inventory, error) {
	files, err := r.storedFiles(ctx)
	inv := &inventory{sizes: make(map[string]int64, len(files)), sums: map[int64]uint32{}, digests: map[int64]uint32{}}
	for _, f := range files {
		if f.run == version1ID || !strings.HasSuffix(f.Name, temporarySuffix) {
			inv.add(f.run, f.Name, f.Size)
		}
	}
	return inv, err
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

func (inv *inventory) add(run id, name string, size int64) {
	inv.Lock()
	defer inv.Unlock()
	inv.sizes[name] = size
	inv.sums[run.number] += crc32.ChecksumIEEE(binary.BigEndian.AppendUint64([]byte(name), uint64(size)))
	for through := range inv.digests {
		if through >= run.number {
			delete(inv.digests, through)
		}
	}
}

// digest sums the files of the runs up to a number.
func (inv *inventory) digest(through int64) uint32 {
	inv.Lock()
	defer inv.Unlock()
	sum, known := inv.digests[through]
	if !known {
		sum = 1 // so that it is never empty
		for number, part := range inv.sums {
			if number <= through {
				sum += part
			}
		}
		inv.digests[through] = sum
	}
	return sum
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
	return run.inventory.holds(e.File, e) && (e.Level == 0 || run.inventory.holds(e.File+copySuffix, e))
}

// Lacks returns the files of an earlier copy that are missing or cut short. It reads no batch.
func (run *Run) Lacks(ctx context.Context, p *Partition) (files []string, err error) {
	if writer, _, _ := parseName(p.Run); p.Resume.Inventory == run.inventory.digest(writer.number) {
		return nil, nil
	}
	err = run.walk(ctx, p, func(e Extent) bool {
		if !run.Holds(e) && !slices.Contains(files, e.File) {
			files = append(files, e.File)
		}
		return true
	})
	return files, err
}
