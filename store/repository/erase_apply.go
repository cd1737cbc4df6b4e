package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"kdir/store/record"
)

// An erase changes no file. It writes the other records into new files, and each snapshot again, under the
// same id and with a higher revision. Readers take that one, so the old files are now ones that no snapshot needs.
// They go as in a prune, once no backup is at work: its parent may be an old revision.
//
// Erases take no lock either. Each announces a rank above all that it has seen, and stops when it sees a higher one.
// If it sees a lower one that has not ended, it writes every snapshot again, so that nothing which the other adds is read.

var (
	// ErrUnknownFiles means that damage hides which files a snapshot needs.
	ErrUnknownFiles = errors.New("a damaged snapshot cannot be searched")
	// ErrNeedsSameRecipients means that an erase lacks one of the public keys of the records that it must rewrite.
	ErrNeedsSameRecipients = errors.New("its other records must be encrypted again")
	// ErrCannotDelete means that an erase has written nothing, since it could not delete the old files.
	ErrCannotDelete = errors.New("nothing was erased, and the bytes remain, since files cannot be deleted")
	// ErrOtherErase means that a later erase has taken over.
	ErrOtherErase = errors.New("another erase is at work")
)

const (
	// eraseNumber is the lowest that a run can have, so a prune keeps every snapshot while an erase is at work.
	eraseNumber = 1
	// maxRounds bounds how often an erase starts over for the snapshots that backups add meanwhile.
	maxRounds = 20
	// maxPageEntries keeps a page readable when a segment of version 1 turns into many extents.
	maxPageEntries = 64
	pollInterval   = time.Second
)

// eraser is the run that applies an Erasure.
type eraser struct {
	*Erasure
	run  *Run
	rank id
	// takesOver is set if an earlier erase has not ended.
	takesOver bool
	// revision is that of the snapshots of this round.
	revision string
	// outdatedLists are the files of erased offsets that a newer one includes.
	outdatedLists []string
}

// Apply erases. Along with an error, the Erasure says how far it has come.
func (e *Erasure) Apply(ctx context.Context) (err error) {
	idle := e.Files == 0 && len(e.planned.pruning.superseded) == 0 && len(e.Running) == 0
	expectsRecords := len(e.Logs)+len(e.Running) > 0
	e.Logs, e.Snapshots, e.Files, e.Bytes = nil, nil, 0, 0
	if idle {
		return nil
	}
	run := e.newRun(ctx, eraseNumber, RunOptions{})
	if err := e.storage.Remove(ctx, run.nextName(dataDir, temporarySuffix)); err != nil {
		return fmt.Errorf("%w: %w", ErrCannotDelete, err)
	}
	w := &eraser{Erasure: e, run: run, rank: id{e.planned.highestRank().number + 1, run.id.tag}}
	e.ownTag = run.id.tag
	if err := run.start(fmt.Sprint(erasingEvent, w.rank.number)); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, run.Close()) }()
	deadline := time.Now().Add(e.options.Wait)
	for round := range maxRounds {
		w.revision = fmt.Sprintf("%s.%02d", w.rank, round)
		s, err := e.survey(ctx)
		if err != nil {
			return err
		}
		if s.highestRank().compare(w.rank) > 0 {
			return fmt.Errorf("%s: %w", e, ErrOtherErase)
		}
		w.takesOver = w.takesOver || slices.ContainsFunc(s.pruning.erases, func(other announcedErase) bool {
			return other.working && other.rank != w.rank
		})
		switch outdated := w.outdated(s); {
		case !expectsRecords && len(s.holders()) > 0:
			return fmt.Errorf("a backup has added matching records to %s since the search; run this again", e)
		case len(outdated) > 0:
			err = w.rewrite(ctx, s, outdated)
		case s.stale:
		case len(e.Running) == 0:
			return w.deleteOld(ctx, s.pruning)
		case time.Now().After(deadline):
			return nil
		default:
			err = w.awaitBackups(ctx, deadline)
		}
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("backups keep adding snapshots to %s, so the old files remain", e)
}

func (e *Erasure) isOwn(file string) bool {
	writer, _, _ := parseName(file)
	return e.ownTag != "" && writer.tag == e.ownTag
}

// highestRank is among the erases that have announced themselves, or written a snapshot.
func (s *survey) highestRank() id {
	ranks := []id{{}}
	for _, other := range s.pruning.erases {
		ranks = append(ranks, other.rank)
	}
	for _, snapshot := range s.snapshots {
		if rank, _, ok := parseName(snapshot.revision); ok {
			ranks = append(ranks, rank)
		}
	}
	return slices.MaxFunc(ranks, id.compare)
}

// announcedErase is what the events of a run say of an erase.
type announcedErase struct {
	rank    id
	working bool
}

func parseErasing(run id, event string) (rank id, ok bool) {
	digits, ok := strings.CutPrefix(event, erasingEvent)
	number, err := strconv.ParseUint(digits, 10, 62)
	return id{int64(number), run.tag}, ok && err == nil
}

func (s *survey) moves() func(*node) bool {
	return anyExtent(func(n *node) bool { return n.damage == nil && s.moving[n.File] != nil })
}

// outdated returns the snapshots to write again.
func (w *eraser) outdated(s *survey) []surveyedSnapshot {
	moves := s.moves()
	return slices.DeleteFunc(slices.Clone(s.snapshots), func(snapshot surveyedSnapshot) bool {
		unranked := w.takesOver && !strings.HasPrefix(snapshot.revision, w.rank.String())
		return !unranked && !slices.ContainsFunc(snapshot.roots, moves)
	})
}

// rewrite stores the offsets, then the data, the pages and the snapshots.
func (w *eraser) rewrite(ctx context.Context, s *survey, outdated []surveyedSnapshot) error {
	erased, holders := s.erased(), s.holders()
	w.withhold(slices.Collect(maps.Keys(s.moving)))
	if err := w.listErased(ctx, erased.logs()); err != nil {
		return err
	}
	if err := cmp.Or(w.moveAll(ctx, s), w.run.settle(), w.run.Err()); err != nil {
		return err
	}
	pages := &pageRewriter{eraser: w, moves: s.moves(), replacements: map[*node][]Extent{}}
	files := map[string][]byte{}
	for _, snapshot := range outdated {
		content, err := pages.rewriteSnapshot(ctx, snapshot.snapshotFile)
		if err != nil {
			return err
		}
		files[zippedName(snapshotsDir, snapshot.id, content)] = content
	}
	if err := cmp.Or(w.run.settle(), w.run.Err()); err != nil {
		return err
	}
	// The newest goes first, since a restore and the next backup take that one.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(files))) {
		if err := cmp.Or(ctx.Err(), w.run.checkAlive()); err != nil {
			return err
		}
		if err := w.run.put(name, files[name]); err != nil {
			return err
		}
	}
	erased.add(w.Logs)
	w.Logs, w.Snapshots = erased.logs(), slices.Compact(slices.Sorted(slices.Values(append(w.Snapshots, holders...))))
	return nil
}

// withhold makes new files no more readable than those that they replace.
func (w *eraser) withhold(files []string) {
	if dir, is := w.storage.(*Dir); is {
		for _, file := range files {
			dir.withholdLike(file)
		}
	}
}

// listErased comes first, so that no backup which goes on from a new snapshot copies the records again.
func (w *eraser) listErased(ctx context.Context, logs []ErasedLog) error {
	if len(logs) == 0 {
		return nil
	}
	list, names, _, err := w.loadErased(ctx) // a damaged file stays, for verify to report
	if err != nil {
		return err
	}
	list.add(logs)
	content, err := zipJSON(erasedFile{version, list.logs()})
	if err != nil {
		return err
	}
	name := zippedName(erasedDir, w.rank, content)
	w.outdatedLists = slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
	if slices.Contains(names, name) {
		return nil
	}
	return w.run.put(name, content)
}

func (w *eraser) moveAll(ctx context.Context, s *survey) error {
	files := slices.Collect(maps.Values(s.moving))
	count, done := w.options.Start("Erasing", sizeOf(slices.Concat(files...)))
	defer done()
	return each(ctx, uploads, files, func(_ int, extents []*node) error {
		// The records of one file stay together, so that a prune frees them when it would have.
		packer, thinner := w.run.NewPacker(), w.options.NewThinner()
		defer packer.Flush()
		if extents[0].Encrypted {
			packer.recipients = w.recipients[extents[0].key]
		}
		for _, n := range extents {
			if !n.moved {
				err := w.move(ctx, n, packer, thinner)
				written, takeErr := packer.Take()
				if err := cmp.Or(n.noteDamage(err), takeErr); err != nil {
					return err
				}
				n.replacement, n.moved = written, n.damage == nil
			}
			count(n.Bytes)
		}
		return nil
	})
}

func (w *eraser) move(ctx context.Context, n *node, packer *Packer, thinner record.Thinner) error {
	for batch, err := range w.Read(ctx, &Partition{}, n.Extent) {
		if err == nil {
			batch, err = n.erased.TakeFrom(batch, thinner)
		}
		if err == nil && batch != nil {
			n.last, err = MarkOf(batch, n.Encrypted), packer.Add(n.log.Topic, batch, n.Segment)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pageRewriter writes each page above the moved extents once, so that the snapshots share what they shared before.
type pageRewriter struct {
	*eraser
	moves        func(*node) bool
	replacements map[*node][]Extent
}

func (w *pageRewriter) rewriteSnapshot(ctx context.Context, f snapshotFile) ([]byte, error) {
	s, err := w.load(ctx, f, true)
	if err != nil {
		return nil, err
	}
	for _, t := range s.Topics {
		for i := range t.Partitions {
			if err := w.rewritePartition(ctx, &t.Partitions[i]); err != nil {
				return nil, err
			}
		}
	}
	s.Version, s.Revision = version, w.revision
	s.complete()
	return s.encode()
}

func (w *pageRewriter) rewritePartition(ctx context.Context, p *Partition) (err error) {
	if p.listed != nil {
		var listed []Extent
		for _, entry := range p.listed {
			if n := w.nodeOf(entry); n != nil && w.moves(n) {
				listed = append(listed, n.replacement...)
			} else {
				listed = append(listed, entry)
			}
		}
		p.listed = listed
		return w.run.adopt(ctx, p)
	}
	if p.Index == nil {
		return nil
	}
	root := w.nodeOf(*p.Index)
	if root == nil || !w.moves(root) {
		return nil
	}
	last := root
	for len(last.below) > 0 {
		last = last.below[len(last.below)-1]
	}
	// The old mark has the checksum of the batch with the erased records.
	if w.moves(last) && last.End == p.Resume.Last.End {
		p.Resume.Last = last.last
	}
	entries, err := w.entriesBelow(root)
	if err != nil {
		return err
	}
	return w.run.SetExtents(ctx, p, entries)
}

func (w *pageRewriter) entriesBelow(page *node) (entries []Extent, _ error) {
	for _, n := range page.below {
		replacement, err := w.replace(n)
		if err != nil {
			return nil, err
		}
		entries = append(entries, replacement...)
	}
	return entries, nil
}

func (w *pageRewriter) replace(n *node) ([]Extent, error) {
	switch {
	case !w.moves(n):
		return []Extent{n.Extent}, nil
	case n.Level == 0:
		return n.replacement, nil
	case w.replacements[n] != nil:
		return w.replacements[n], nil
	}
	entries, err := w.entriesBelow(n)
	if err == nil && len(entries) > maxPageEntries {
		entries, err = w.run.group(entries)
	}
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	page, err := w.run.putPage(entries)
	w.replacements[n] = []Extent{page}
	return w.replacements[n], err
}

func (w *eraser) awaitBackups(ctx context.Context, deadline time.Time) error {
	_, done := w.options.Start("Waiting for a running backup", 0)
	defer done()
	for time.Now().Before(deadline) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(pollInterval, w.options.Wait/10)):
		}
		runs := &Pruning{repository: w.Repository, forErase: true}
		if err := runs.findRuns(ctx, time.Now()); err != nil || len(runs.working) == 0 {
			return err
		}
	}
	return nil
}

func (w *eraser) deleteOld(ctx context.Context, pruning *Pruning) error {
	pruning.garbage = append(pruning.garbage, w.outdatedLists...)
	err := pruning.DeleteSnapshots(ctx)
	if err == nil {
		err = pruning.DeleteFiles(ctx)
	}
	if err != nil {
		return fmt.Errorf("the bytes remain in old files, though no snapshot needs those: %w", err)
	}
	w.Files, w.Bytes = pruning.Files, pruning.Bytes
	w.askVersions(ctx)
	return nil
}
