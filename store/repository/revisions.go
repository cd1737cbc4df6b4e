package repository

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"kdir/store/manifest"
)

// snapshotFile is a snapshot that has not been read.
type snapshotFile struct {
	id
	File
}

// snapshotFiles lists the snapshots, oldest first.
func (r *Repository) snapshotFiles(ctx context.Context) ([]snapshotFile, error) {
	current, _, err := r.snapshotRevisions(ctx)
	return current, err
}

// snapshotRevisions also returns the files that an erase has written again, and has yet to delete.
func (r *Repository) snapshotRevisions(ctx context.Context) (current, superseded []snapshotFile, _ error) {
	listed, err := r.storage.List(ctx, snapshotsDir)
	if err != nil {
		return nil, nil, err
	}
	var files []snapshotFile
	for _, f := range listed {
		if id, rest, ok := parseName(f.Name); ok && strings.HasSuffix(rest, zippedSuffix) {
			files = append(files, snapshotFile{id, f})
		}
	}
	if at := slices.IndexFunc(r.top, func(f File) bool { return f.Name == manifest.Name }); at >= 0 {
		files = append(files, snapshotFile{version1ID, r.top[at]})
	}
	slices.SortFunc(files, func(a, b snapshotFile) int { return cmp.Or(a.compare(b.id), cmp.Compare(a.Name, b.Name)) })
	for _, f := range files {
		if len(current) == 0 || current[len(current)-1].id != f.id {
			current = append(current, f)
			continue
		}
		best := &current[len(current)-1]
		ours, ourErr := r.precedence(ctx, f)
		theirs, theirErr := r.precedence(ctx, *best)
		if err := cmp.Or(ourErr, theirErr); err != nil {
			return nil, nil, err
		}
		if ours > theirs {
			*best, f = f, *best
		}
		superseded = append(superseded, f)
	}
	return current, superseded, nil
}

// precedence orders the files of one snapshot: by their revisions, after those that cannot be read.
func (r *Repository) precedence(ctx context.Context, f snapshotFile) (string, error) {
	if known, is := r.precedences.Load(f.Name); is {
		return known.(string), nil
	}
	s, err := r.load(ctx, f, false)
	if IsDamage(err) || isMissing(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	r.precedences.Store(f.Name, "+"+s.Revision)
	return "+" + s.Revision, nil
}

// EachSnapshot reads the snapshots, oldest first. One that is damaged gives ErrUnknownFiles.
func (r *Repository) EachSnapshot(ctx context.Context, visit func(*Snapshot)) error {
	files, err := r.snapshotFiles(ctx)
	if err != nil {
		return err
	}
	for _, f := range files {
		switch s, err := r.load(ctx, f, true); {
		case err == nil:
			visit(s)
		case IsDamage(err):
			return fmt.Errorf("%w: %w", ErrUnknownFiles, err)
		case !isMissing(err): // or else it was pruned just now
			return err
		}
	}
	return nil
}
