package repository

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
)

// Verdict is what Verify has found.
type Verdict struct {
	Files int
	Bytes int64
	// Damaged are by name.
	Damaged []*DamageError
	// Snapshots are oldest first.
	Snapshots []SnapshotVerdict
}

// SnapshotVerdict says what the damage costs one snapshot.
type SnapshotVerdict struct {
	ID string
	// Unreadable is set if its own file is damaged. Lost are the partitions of which it cannot give every record.
	Unreadable bool
	Lost       []string
}

// place identifies an extent.
type place struct {
	file     string
	position int64
}

type verifier struct {
	*Repository
	sizes map[string]int64

	mutex   sync.Mutex
	damaged map[string]*DamageError
	// gone are the files that were deleted after they were listed, and checked those that were read whole.
	gone    []string
	checked map[string]bool
	// sound remembers the pages that were walked, and the extents that were read by themselves.
	sound     map[place]bool
	decrypted map[string]bool
}

// Verify compares every file with its checksum, and follows every snapshot to its extents.
// With identities it also decrypts an extent of each file. start is told the bytes to read, and returns what counts them.
func (r *Repository) Verify(ctx context.Context, start func(totalBytes int64) (count func(int64))) (*Verdict, error) {
	// The snapshots come first, so that all their files are in the listing, whatever a running backup adds.
	snapshots, err := r.snapshotFiles(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := r.storedFiles(ctx)
	if err != nil {
		return nil, err
	}
	v := &verifier{
		Repository: r,
		sizes:      map[string]int64{},
		damaged:    map[string]*DamageError{},
		sound:      map[place]bool{},
		decrypted:  map[string]bool{},
		checked:    map[string]bool{},
	}
	files, err := r.version1Files(ctx)
	if err := v.note(err); err != nil {
		return nil, err
	}
	for _, f := range stored {
		if v.sizes[f.Name] = f.Size; f.run != version1ID && !strings.HasSuffix(f.Name, temporarySuffix) {
			files = append(files, Extent{File: f.Name, Length: f.Size})
		}
	}
	_, lists, damagedLists, err := r.loadErased(ctx)
	if err != nil {
		return nil, err
	}
	for _, damage := range damagedLists {
		_ = v.note(damage)
	}
	verdict := &Verdict{Files: len(files) + len(snapshots) + len(lists) + len(damagedLists)}
	for _, f := range files {
		verdict.Bytes, v.checked[f.File] = verdict.Bytes+f.Length, true
	}
	count := start(verdict.Bytes)
	err = each(ctx, uploads, files, func(_ int, f Extent) error {
		defer count(f.Length)
		return v.note(v.checkFile(ctx, f))
	})
	for _, file := range v.gone {
		delete(v.sizes, file)
	}
	for _, f := range snapshots {
		if err == nil {
			err = v.checkSnapshot(ctx, f, verdict)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(v.damaged)) {
		verdict.Damaged = append(verdict.Damaged, v.damaged[name])
	}
	return verdict, nil
}

// note records damage, and returns any other error.
func (v *verifier) note(err error) error {
	damage, is := errors.AsType[*DamageError](err)
	if !is {
		return err
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.damaged[damage.File] == nil {
		v.damaged[damage.File] = damage
	}
	return nil
}

func hasTrailer(file string) bool { return path.Dir(file) == dataDir || path.Dir(file) == indexDir }

// checkFile does not count a file that has gone as damage. If a snapshot needs it, that shows later.
func (v *verifier) checkFile(ctx context.Context, f Extent) error {
	var err error
	switch _, listed := v.sizes[f.File]; {
	case !listed:
	case !hasTrailer(f.File):
		err = v.checkRange(ctx, f)
	case f.Length < trailerBytes:
		err = v.damage(f.File, problemShort)
	default:
		var sum uint32
		var trailer [trailerBytes]byte
		if sum, err = v.sumRange(ctx, fileSum(f.File, nil), f.File, 0, f.Length-trailerBytes); err == nil {
			err = v.read(ctx, f.File, f.Length-trailerBytes, trailer[:])
		}
		if err == nil && sum != binary.BigEndian.Uint32(trailer[:]) {
			err = v.damage(f.File, problemChecksum)
		}
	}
	if damage, is := errors.AsType[*DamageError](err); is && damage.Problem == problemMissing {
		v.mutex.Lock()
		defer v.mutex.Unlock()
		v.gone = append(v.gone, f.File)
		return nil
	}
	return err
}

func (v *verifier) checkSnapshot(ctx context.Context, f snapshotFile, verdict *Verdict) error {
	before, result := maps.Clone(v.damaged), SnapshotVerdict{ID: f.String()}
	s, err := v.load(ctx, f, true)
	if isMissing(err) {
		return nil // it was pruned just now
	}
	if result.Unreadable = err != nil; result.Unreadable {
		verdict.Snapshots = append(verdict.Snapshots, result)
		return v.note(err)
	}
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			sound, err := v.areSound(ctx, p.entries(), true)
			if err != nil {
				return err
			}
			if !sound {
				result.Lost = append(result.Lost, partitionDir(t.Name, p.Number))
			}
		}
	}
	// A prune deletes a snapshot before its files.
	if len(v.damaged) > len(before) || len(result.Lost) > 0 {
		if _, err := v.storage.Read(ctx, f.Name, 0, make([]byte, 1)); isMissing(err) {
			v.damaged, v.sound = before, map[place]bool{}
			return nil
		}
	}
	verdict.Snapshots = append(verdict.Snapshots, result)
	return nil
}

func (v *verifier) areSound(ctx context.Context, entries []Extent, areRoots bool) (all bool, _ error) {
	all = true
	for _, e := range entries {
		sound, known := v.sound[place{e.File, e.Position}]
		if !known {
			var err error
			if sound, err = v.isSound(ctx, e, areRoots); v.note(err) != nil {
				return false, err
			}
		}
		all = all && sound
	}
	return all, nil
}

func (v *verifier) isSound(ctx context.Context, e Extent, isRoot bool) (sound bool, err error) {
	size, listed := v.sizes[e.File]
	if e.Level > 0 {
		for _, file := range []string{e.File, e.File + copySuffix} {
			if _, listed := v.sizes[file]; !listed {
				_ = v.note(v.damage(file, problemMissing))
			}
		}
		var below []Extent
		if below, err = v.page(ctx, e, isRoot); err == nil {
			sound, err = v.areSound(ctx, below, false)
		}
		v.sound[place{e.File, e.Position}] = sound
		return sound, err
	}
	switch {
	case !listed:
		return false, v.damage(e.File, problemMissing)
	case v.damaged[e.File] != nil, size < e.Position+e.Length, !v.checked[e.File]:
		err = v.checkRange(ctx, e) // the damage may lie in another extent
		v.sound[place{e.File, e.Position}] = err == nil
	case e.Encrypted && len(v.options.Identities) > 0 && !v.decrypted[e.File]:
		v.decrypted[e.File] = true
		content := v.loadExtent(ctx, e)
		if err = content.err; content.buffer != nil {
			buffers.Put(content.buffer)
		}
	}
	return err == nil, err
}
