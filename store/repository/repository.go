package repository

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"

	"kdir/store/kraft"
	"kdir/store/manifest"
	"kdir/store/record"
)

// Limits on what a file may claim. Each is far above real use.
const (
	maxSnapshotBytes = 1 << 30
	maxPartitions    = 1 << 20
)

// readers is how many small files are read at once.
const readers = 8

var (
	// ErrNotRepository means that a place is empty, or has only other files.
	ErrNotRepository = errors.New("holds no backup")
	// ErrNoSnapshot means that a repository lacks the snapshot that was asked for.
	ErrNoSnapshot = errors.New("no such snapshot")
	// ErrNeedsIdentity means that records are encrypted, and no identity that was given opens them.
	ErrNeedsIdentity = errors.New("the records are encrypted")
)

// DamageError reports a file that is missing, or not as it was written.
type DamageError struct {
	// Place is the repository's, and File a name within it.
	Place, File string
	Problem     string
}

func (e *DamageError) Error() string { return fmt.Sprintf("%s/%s %s", e.Place, e.File, e.Problem) }

// IsDamage reports whether err is a DamageError.
func IsDamage(err error) bool {
	_, is := errors.AsType[*DamageError](err)
	return is
}

// The usual problems of a DamageError.
const (
	problemMissing  = "is missing"
	problemShort    = "is cut short"
	problemChecksum = "does not match its checksum"
)

// Options are what reading may need.
type Options struct {
	// Identities decrypt the records. All else can be read without them.
	Identities []age.Identity
	Limits     record.Limits
}

// Repository is a place with snapshots. It is safe for concurrent use.
type Repository struct {
	storage Storage
	options Options
	// top is the listing of the place itself, when it was opened.
	top   []File
	roots rootCache
	// rehearsed holds the index files of a dry run, by name.
	rehearsed sync.Map
	// precedences are those of the snapshots that have several files, by name.
	precedences sync.Map
}

// Open opens a repository, or a backup of version 1. It writes nothing.
func Open(ctx context.Context, storage Storage, options Options) (*Repository, error) {
	r, isOne, err := look(ctx, storage, options)
	if err == nil && !isOne {
		return nil, fmt.Errorf("%s %w", storage, ErrNotRepository)
	}
	return r, err
}

// OpenOrNew is Open for a run, which also takes a place that is missing or empty.
func OpenOrNew(ctx context.Context, storage Storage, options Options) (*Repository, error) {
	r, isOne, err := look(ctx, storage, options)
	isOther := func(f File) bool { return f.Name != lockName && f.Name != "lost+found" }
	if err != nil || isOne || r.has(unfinishedName) || !slices.ContainsFunc(r.top, isOther) {
		return r, err
	}
	// Each of several first runs makes the file that names the format anew, so it can be missing for an instant.
	if r.has(runsDir) {
		runs, err := storage.List(ctx, runsDir)
		isRun := func(f File) bool { _, _, named := parseName(f.Name); return named }
		if err != nil || slices.ContainsFunc(runs, isRun) || len(runs) == 0 && len(r.top) == 1 {
			return r, err
		}
	}
	return nil, fmt.Errorf("%s has other files, and no %s; choose a new or empty directory", storage, FormatName)
}

func look(ctx context.Context, storage Storage, options Options) (r *Repository, isOne bool, err error) {
	r = &Repository{storage: storage, options: options}
	if r.top, err = storage.List(ctx, ""); err != nil {
		return nil, false, err
	}
	for _, f := range r.top {
		if other, named := strings.CutPrefix(f.Name, formatPrefix); named && f.Name != FormatName {
			return nil, false, fmt.Errorf("%s has version %.20q, and this kdir reads up to version %d", storage, other, version)
		}
	}
	if r.has(FormatName) || r.has(manifest.Name) {
		return r, true, nil
	}
	// The loss of one empty file must not cost the snapshots.
	if r.has(snapshotsDir) {
		files, err := r.snapshotFiles(ctx)
		return r, len(files) > 0, err
	}
	return r, false, nil
}

func (r *Repository) has(name string) bool {
	return slices.ContainsFunc(r.top, func(f File) bool { return f.Name == name })
}

// String names the place.
func (r *Repository) String() string { return r.storage.String() }

func (r *Repository) damage(file, problem string) error {
	return &DamageError{r.String(), file, problem}
}

// read fills p, or fails.
func (r *Repository) read(ctx context.Context, name string, at int64, p []byte) error {
	if content, held := r.rehearsed.Load(name); held {
		copy(p, content.([]byte)[at:])
		return nil
	}
	switch n, err := r.storage.Read(ctx, name, at, p); {
	case isMissing(err):
		return r.damage(name, problemMissing)
	case err == nil && n < len(p):
		return r.damage(name, problemShort)
	default:
		return err
	}
}

// Listed is a snapshot's summary. If its file is damaged, only the ID is known.
type Listed struct {
	Summary
	Err error
}

// List returns the snapshots, oldest first.
func (r *Repository) List(ctx context.Context) ([]Listed, error) {
	files, err := r.snapshotFiles(ctx)
	if err != nil {
		return nil, err
	}
	return r.summaries(ctx, files)
}

func (r *Repository) summaries(ctx context.Context, files []snapshotFile) ([]Listed, error) {
	listed := make([]Listed, len(files))
	err := each(ctx, readers, files, func(i int, f snapshotFile) error {
		switch s, err := r.load(ctx, f, false); {
		case err == nil:
			listed[i].Summary = s.Summary
		case IsDamage(err):
			listed[i] = Listed{Summary{ID: f.String()}, err}
		case !isMissing(err): // or else it was pruned just now
			return err
		}
		return nil
	})
	return slices.DeleteFunc(listed, func(l Listed) bool { return l.ID == "" }), err
}

// each visits items on several goroutines, until the first error.
func each[Item any](ctx context.Context, workers int, items []Item, visit func(int, Item) error) error {
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i, item := range items {
		if stopped.Err() == nil {
			group.Go(func() error { return visit(i, item) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// Load reads a snapshot by its id or its number, or for "" the newest.
func (r *Repository) Load(ctx context.Context, name string) (*Snapshot, error) {
	files, err := r.snapshotFiles(ctx)
	if err != nil {
		return nil, err
	}
	at, err := r.find(files, name)
	if err != nil {
		return nil, err
	}
	s, err := r.load(ctx, files[at], true)
	if IsDamage(err) && name == "" && at > 0 {
		err = fmt.Errorf("%w; the snapshot before it is %s", err, files[at-1].id)
	}
	return s, err
}

// LoadOf returns the snapshot that a run made.
func (r *Repository) LoadOf(ctx context.Context, run string) (*Snapshot, error) {
	files, err := r.snapshotFiles(ctx)
	if err != nil {
		return nil, err
	}
	wanted, _, _ := parseName(run)
	at := slices.IndexFunc(files, func(f snapshotFile) bool { return f.tag == wanted.tag })
	if at < 0 {
		return nil, fmt.Errorf("%w of the run %s", ErrNoSnapshot, run)
	}
	return r.load(ctx, files[at], true)
}

func (r *Repository) find(files []snapshotFile, name string) (int, error) {
	if name == "" && len(files) > 0 {
		return len(files) - 1, nil
	}
	number, notNumber := strconv.ParseInt(name, 10, 64)
	matches := func(f snapshotFile) bool { return f.String() == name || notNumber == nil && f.number == number }
	switch at := slices.IndexFunc(files, matches); {
	case len(files) == 0:
		return 0, fmt.Errorf("%w: no run into %s has finished", ErrNoSnapshot, r)
	case at < 0:
		return 0, fmt.Errorf("%w as %.40q in %s: the oldest is %s, and the newest %s", ErrNoSnapshot, name, r, files[0].id,
			files[len(files)-1].id)
	case at+1 < len(files) && matches(files[at+1]):
		return 0, fmt.Errorf("%w: %s could be %s or %s", ErrNoSnapshot, name, files[at].id, files[at+1].id)
	default:
		return at, nil
	}
}

func (r *Repository) readWhole(ctx context.Context, f File) ([]byte, error) {
	if f.Size > maxSnapshotBytes {
		return nil, r.damage(f.Name, fmt.Sprintf("has %d bytes, over the limit of %d", f.Size, maxSnapshotBytes))
	}
	content := make([]byte, f.Size)
	n, err := r.storage.Read(ctx, f.Name, 0, content)
	return content[:n], err
}

// load returns fs.ErrNotExist for a snapshot that has gone since it was listed.
func (r *Repository) load(ctx context.Context, f snapshotFile, whole bool) (*Snapshot, error) {
	content, err := r.readWhole(ctx, f.File)
	switch {
	case err != nil:
		return nil, err
	case f.Name == manifest.Name:
		return r.loadVersion1(ctx, content, whole)
	case zippedName(snapshotsDir, f.id, content) != f.Name:
		return nil, r.damage(f.Name, problemChecksum)
	}
	s, err := parseSnapshot(content, whole)
	if err == nil && s.ID != f.String() {
		err = fmt.Errorf("it is snapshot %.40q", s.ID)
	}
	if err != nil {
		return nil, r.damage(f.Name, "cannot be used: "+err.Error())
	}
	return s, nil
}

func parseSnapshot(content []byte, whole bool) (*Snapshot, error) {
	s := &Snapshot{}
	switch err := unzipJSON(content, maxSnapshotBytes, &s.Summary); {
	case err != nil:
		return nil, err
	case s.Version != version:
		return nil, fmt.Errorf("it has version %d, and this kdir reads version %d", s.Version, version)
	case !whole:
		return s, nil
	}
	if err := unzipJSON(content, maxSnapshotBytes, &s.Summary, s); err != nil {
		return nil, err
	}
	return s, s.check()
}

// entries returns a partition's top page or, in a backup of version 1, its extents.
func (p *Partition) entries() []Extent {
	if p.Index != nil {
		return []Extent{*p.Index}
	}
	return p.listed
}

func (s *Snapshot) encode() ([]byte, error) {
	if err := s.check(); err != nil {
		return nil, fmt.Errorf("the snapshot would be unreadable: %w", err)
	}
	return zipJSON(s.Summary, s)
}

// check keeps every name and number in its range, since a restore makes paths of them.
func (s *Snapshot) check() error {
	for i, t := range s.Topics {
		if !kraft.IsTopicName(t.Name) || t.PartitionCount < 0 || t.PartitionCount > maxPartitions ||
			i > 0 && s.Topics[i-1].Name >= t.Name {
			return fmt.Errorf("the topic %.80q is invalid or out of order", t.Name)
		}
		previous := int32(-1)
		for _, p := range t.Partitions {
			if p.Number <= previous || p.Number >= maxPartitions || p.Start < 0 || p.End < p.Start ||
				p.Index != nil && (p.Index.Level == 0 || !p.Index.valid()) {
				return fmt.Errorf("partition %d of %s is invalid", p.Number, t.Name)
			}
			previous = p.Number
		}
	}
	return nil
}

const maxLevel = 32

func (e Extent) valid() bool {
	return fs.ValidPath(e.File) && strings.Count(e.File, "/") == 1 && e.Position >= 0 && e.Length > 0 && e.First < e.End &&
		e.Level >= 0 && e.Level <= maxLevel && (e.Level == 0 || e.Length <= indexFileBytes) && e.Bytes >= 0 && (e.Level > 0 || e.Bytes <= e.Length)
}
