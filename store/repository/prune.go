package repository

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"kdir/store/manifest"
)

// A prune takes no lock, and is safe during backup runs because of the order of its listings:
//
//  1. The snapshots, for the newest. A run that begins after step 3 goes on from that one or a later one.
//  2. The files. Each belongs to a run that has announced itself.
//  3. The runs. One that has not ended keeps its files, and every snapshot that may be its parent.
//  4. The snapshots again. They include those of all runs that had ended.
//
// Whatever a run adds later refers only to its own files, and to those of a snapshot that is kept.

// Pruning is what a prune deletes.
type Pruning struct {
	// Snapshots are all that there are, oldest first.
	Snapshots []Decision
	// Files counts the data and index files that no kept snapshot needs, and Bytes their size.
	Files int
	Bytes int64
	// Blocked is the damage that hides which files a kept snapshot needs. No data is deleted then.
	Blocked error
	// LastWhole names a snapshot that stays only because every later one lacks a file.
	LastWhole string

	repository *Repository
	// forErase treats other erases as ended, since the erase that prunes has taken over from them.
	forErase bool

	// What the listings showed: the number of the newest snapshot, the files, the runs and the snapshots.
	newest  int64
	stored  []storedFile
	working map[string]int64 // the numbers of the runs at work, by their tags
	erases  []announcedErase
	current []snapshotFile
	// unlisted are the files beside a backup of version 1 that stay, though no snapshot needs them.
	unlisted []storedFile

	// What goes. superseded are the earlier revisions of snapshots.
	superseded, snapshots, runs, garbage []string
	// retired is the manifest of version 1, to be kept under another name, and last is deleted at the end.
	retired *File
	last    []string
}

// Decision is a snapshot, and whether the prune deletes it.
type Decision struct {
	Listed
	Pruned bool
	// Named is set if the user has asked for this one by its id.
	Named bool
	// InUse is set if it stays only because a run may be going on from it.
	InUse bool
}

// PlanPrune decides what to delete, and writes nothing. choose sets Pruned in the snapshots that should go.
// The newest one that can be read always stays. now is the real time, by which a silent run counts as dead.
func (r *Repository) PlanPrune(ctx context.Context, now time.Time, choose func([]Decision) error) (*Pruning, error) {
	p := &Pruning{repository: r}
	return p, p.plan(ctx, now, choose)
}

func (p *Pruning) plan(ctx context.Context, now time.Time, choose func([]Decision) error) (err error) {
	r := p.repository
	if p.newest, err = r.newestNumber(ctx); err != nil {
		return err
	}
	if p.stored, err = r.storedFiles(ctx); err != nil {
		return err
	}
	var unfinished []File
	for _, dir := range []string{snapshotsDir, erasedDir} {
		files, err := r.storage.List(ctx, dir)
		if err != nil {
			return err
		}
		unfinished = append(unfinished, files...)
	}
	if err := p.findRuns(ctx, now); err != nil {
		return err
	}
	var superseded []snapshotFile
	if p.current, superseded, err = r.snapshotRevisions(ctx); err != nil {
		return err
	}
	kept, err := p.decide(ctx, choose)
	if err != nil {
		return err
	}
	for _, f := range superseded {
		// A run at work may have read it before the erase wrote it again.
		if len(p.working) > 0 && slices.ContainsFunc(kept, func(other snapshotFile) bool { return other.id == f.id }) {
			kept = append(kept, f)
		} else if p.superseded = append(p.superseded, f.Name); f.Name == manifest.Name {
			p.retired = &f.File
		}
	}
	for _, f := range unfinished {
		if writer, _, ok := parseName(f.Name); ok && strings.HasSuffix(f.Name, temporarySuffix) && p.working[writer.tag] == 0 {
			p.snapshots = append(p.snapshots, f.Name)
		}
	}
	needed, err := r.filesOf(ctx, kept)
	if err == nil {
		err = p.findGarbage(ctx, needed, kept)
	}
	if IsDamage(err) {
		p.Blocked, err = err, nil
	}
	return err
}

func (r *Repository) newestNumber(ctx context.Context) (int64, error) {
	files, err := r.snapshotFiles(ctx)
	for _, f := range slices.Backward(files) {
		if _, err := r.load(ctx, f, false); !IsDamage(err) {
			return f.number, err
		}
	}
	return 0, err
}

// findRuns notes the runs at work, and the others' files.
func (p *Pruning) findRuns(ctx context.Context, now time.Time) error {
	events, err := p.repository.storage.List(ctx, runsDir)
	working, ended := map[string]int64{}, map[string]bool{}
	var ranks []id
	for _, f := range events {
		run, event, ok := parseName(f.Name)
		if rank, isErase := parseErasing(run, event); ok && isErase {
			ranks = append(ranks, rank)
		}
		switch {
		case !ok:
		case event == endedEvent:
			ended[run.tag] = true
		case now.Sub(f.Modified) < runExpiry:
			working[run.tag] = run.number
		}
	}
	for tag := range ended {
		delete(working, tag)
	}
	for _, rank := range ranks {
		if p.erases = append(p.erases, announcedErase{rank, working[rank.tag] != 0}); p.forErase {
			delete(working, rank.tag)
		}
	}
	for _, f := range events {
		if run, event, ok := parseName(f.Name); ok && event == endedEvent {
			p.last = append(p.last, f.Name) // or an interrupted prune would leave a run that seems to be at work
		} else if ok && working[run.tag] == 0 {
			p.runs = append(p.runs, f.Name)
		}
	}
	p.working = working
	return err
}

func (p *Pruning) decide(ctx context.Context, choose func([]Decision) error) (kept []snapshotFile, _ error) {
	listed, err := p.repository.summaries(ctx, p.current)
	if err != nil {
		return nil, err
	}
	for _, l := range listed {
		p.Snapshots = append(p.Snapshots, Decision{Listed: l})
	}
	if err := choose(p.Snapshots); err != nil {
		return nil, err
	}
	if err := p.keepOneWhole(ctx); err != nil {
		return nil, err
	}
	byID := map[string]snapshotFile{}
	for _, f := range p.current {
		byID[f.String()] = f
	}
	// A run's number is one above the newest snapshot's. If that is damaged, the run took the one before.
	floor := int64(math.MaxInt64)
	for _, number := range p.working {
		parent := int64(0)
		for _, fate := range p.Snapshots {
			if n := byID[fate.ID].number; fate.Err == nil && n < number {
				parent = n
			}
		}
		floor = min(floor, parent)
	}
	for i := range p.Snapshots {
		fate := &p.Snapshots[i]
		f := byID[fate.ID]
		if fate.Pruned && fate.Err == nil && f.number >= min(p.newest, floor) {
			fate.Pruned, fate.InUse = false, f.number < p.newest
		}
		switch {
		case !fate.Pruned:
			kept = append(kept, f)
		case f.Name == manifest.Name && fate.Err == nil:
			p.retired = &f.File
			fallthrough
		default:
			p.snapshots = append(p.snapshots, f.Name)
		}
	}
	return kept, nil
}

// keepOneWhole spares the newest snapshot that has all its files. Those above p.newest may have files that were not listed.
func (p *Pruning) keepOneWhole(ctx context.Context) error {
	if !slices.ContainsFunc(p.Snapshots, func(d Decision) bool { return d.Pruned }) {
		return nil
	}
	sizes := make(map[string]int64, len(p.stored))
	for _, f := range p.stored {
		sizes[f.Name] = f.Size
	}
	for _, f := range slices.Backward(p.current) {
		at := slices.IndexFunc(p.Snapshots, func(d Decision) bool { return d.ID == f.String() })
		if at < 0 || f.number > p.newest || p.Snapshots[at].Named {
			continue
		}
		switch err := p.repository.checkFilesOf(ctx, f, sizes); {
		case IsDamage(err), isMissing(err):
			continue
		case err != nil:
			return err
		case p.Snapshots[at].Pruned && f.number < p.newest:
			p.Snapshots[at].Pruned, p.LastWhole = false, f.String()
		}
		break
	}
	return nil
}

// checkFilesOf returns a DamageError if a snapshot needs a file that is missing or cut short. It reads no batch.
func (r *Repository) checkFilesOf(ctx context.Context, f snapshotFile, sizes map[string]int64) error {
	s, err := r.load(ctx, f, true)
	if err != nil {
		return err
	}
	var lacking error
	visit := func(e Extent) bool {
		if e.Level == 0 && sizes[e.File] < e.Position+e.Length {
			lacking = r.damage(e.File, problemMissing)
		}
		return lacking == nil
	}
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			if err := r.walk(ctx, &p, visit); err != nil || lacking != nil {
				return cmp.Or(err, lacking)
			}
		}
	}
	return nil
}

// filesOf returns the names of the files that snapshots need.
func (r *Repository) filesOf(ctx context.Context, snapshots []snapshotFile) (map[string]bool, error) {
	needed, walked := map[string]bool{}, map[place]bool{}
	visit := func(e Extent) bool {
		at := place{e.File, e.Position}
		if needed[e.File] = true; e.Level == 0 || walked[at] {
			return false
		}
		walked[at] = true
		return true
	}
	for _, f := range snapshots {
		s, err := r.load(ctx, f, true)
		if err != nil {
			return nil, err
		}
		for _, t := range s.Topics {
			for _, p := range t.Partitions {
				if err := r.walk(ctx, &p, visit); err != nil {
					return nil, fmt.Errorf("snapshot %s: %w", s.ID, err)
				}
			}
		}
	}
	return needed, nil
}

// findGarbage takes, of the files in Kafka's layout, only those that the manifest of version 1 lists.
func (p *Pruning) findGarbage(ctx context.Context, needed map[string]bool, kept []snapshotFile) error {
	old, isGone := map[string]bool{}, !slices.ContainsFunc(kept, func(f snapshotFile) bool { return f.Name == manifest.Name })
	if isGone {
		files, err := p.repository.version1Files(ctx)
		if err != nil && !IsDamage(err) { // without the list, its files stay
			return err
		}
		for _, f := range files {
			old[f.File] = true
		}
	}
	dirs, oldInUse := map[string]bool{}, false
	for _, f := range p.stored {
		switch {
		case p.working[f.run.tag] != 0:
		case needed[strings.TrimSuffix(f.Name, copySuffix)]:
			oldInUse = oldInUse || old[f.Name]
		case f.run == version1ID && !old[f.Name]:
			p.unlisted = append(p.unlisted, f)
		default:
			p.garbage, p.Files, p.Bytes = append(p.garbage, f.Name), p.Files+1, p.Bytes+f.Size
		}
	}
	if len(old) == 0 {
		return nil
	}
	p.garbage = append(p.garbage, version1Extras...)
	if oldInUse {
		return nil
	}
	for file := range old {
		if dir := path.Dir(file); !dirs[dir] {
			dirs[dir], p.garbage = true, append(p.garbage, dir)
		}
	}
	p.last = append(p.last, retiredName)
	return nil
}

// DeleteSnapshots is the first step of a prune.
func (p *Pruning) DeleteSnapshots(ctx context.Context) error {
	storage := p.repository.storage
	if p.retired != nil {
		content := make([]byte, p.retired.Size)
		if err := p.repository.read(ctx, manifest.Name, 0, content); err != nil {
			return err
		}
		if err := storage.Put(ctx, retiredName, content); err != nil {
			return err
		}
	}
	// The earlier revisions go first, or a crash would make one of them the snapshot again.
	if err := storage.Remove(ctx, p.superseded...); err != nil {
		return err
	}
	if err := storage.Remove(ctx, p.snapshots...); err != nil {
		return err
	}
	return p.checkNoErase(ctx)
}

// checkNoErase fails if an erase that began after the plan has written a pruned snapshot again, or may yet. That needs its files.
func (p *Pruning) checkNoErase(ctx context.Context) error {
	pruned := map[string]bool{}
	for _, decision := range p.Snapshots {
		if decision.Pruned {
			pruned[decision.ID] = true
		}
	}
	if len(pruned) == 0 {
		return nil
	}
	now := &Pruning{repository: p.repository}
	if err := now.findRuns(ctx, time.Now()); err != nil {
		return err
	}
	files, err := p.repository.snapshotFiles(ctx)
	if slices.ContainsFunc(now.erases, func(e announcedErase) bool { return e.working }) ||
		slices.ContainsFunc(files, func(f snapshotFile) bool { return pruned[f.String()] && f.Name != manifest.Name }) {
		return fmt.Errorf("an erase in %s has overlapped the prune, so no data was deleted; run the prune again", p.repository)
	}
	return err
}

// DeleteFiles is the second step, once the snapshots are durably deleted.
func (p *Pruning) DeleteFiles(ctx context.Context) error {
	if err := p.repository.storage.Remove(ctx, slices.Concat(p.runs, p.garbage)...); err != nil {
		return err
	}
	return p.repository.storage.Remove(ctx, p.last...)
}
