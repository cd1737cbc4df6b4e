package repository

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	"kdir/store/record"
)

// A partition's extents are the leaves of a tree of pages. A run writes a new root for a log that has
// changed, and shares the pages below it, so its work does not grow with the number of earlier runs.
const (
	fanout         = 8
	indexFileBytes = 1 << 20
	cachedFiles    = 8
)

// rootCache holds whole index files, since the roots that one run wrote lie side by side.
type rootCache struct {
	sync.Mutex
	files map[string]func() []byte
}

func (r *Repository) cachedPage(ctx context.Context, e Extent) []byte {
	r.roots.Lock()
	load := r.roots.files[e.File]
	if load == nil {
		if len(r.roots.files)%cachedFiles == 0 {
			r.roots.files = map[string]func() []byte{}
		}
		load = sync.OnceValue(func() []byte {
			buffer := takeBuffer(indexFileBytes)
			defer buffers.Put(buffer)
			n, _ := r.storage.Read(ctx, e.File, 0, *buffer) // reading the page itself reports any failure
			return slices.Clone((*buffer)[:n])
		})
		r.roots.files[e.File] = load
	}
	r.roots.Unlock()
	if content := load(); e.Position <= int64(len(content))-e.Length {
		return content[e.Position : e.Position+e.Length]
	}
	return nil
}

// page returns the entries of a page, from either of its two files.
func (r *Repository) page(ctx context.Context, e Extent, isRoot bool) (entries []Extent, err error) {
	var content []byte
	if isRoot {
		content = r.cachedPage(ctx, e)
	}
	if content == nil || crc32.ChecksumIEEE(content) != e.CRC {
		content = make([]byte, e.Length)
		if err := r.readChecked(ctx, e.File, e, content); err != nil && r.readChecked(ctx, e.File+copySuffix, e, content) != nil {
			return nil, err
		}
	}
	if err := unzipJSON(content, indexFileBytes, &entries); err != nil {
		return nil, r.damage(e.File, "cannot be used: "+err.Error())
	}
	next := e.First
	for _, entry := range entries {
		if !entry.valid() || entry.Level >= e.Level || entry.First < next || entry.End > e.End {
			return nil, r.damage(e.File, fmt.Sprintf("has an invalid page at position %d", e.Position))
		}
		next = entry.End
	}
	return entries, nil
}

func (r *Repository) readChecked(ctx context.Context, file string, e Extent, into []byte) error {
	err := r.read(ctx, file, e.Position, into)
	if err == nil && crc32.ChecksumIEEE(into) != e.CRC {
		return r.damage(file, problemChecksum)
	}
	return err
}

// Root returns the entries of a partition's top page, some of which may be pages.
func (r *Repository) Root(ctx context.Context, p *Partition) ([]Extent, error) {
	if p.Index == nil {
		return slices.Clone(p.listed), nil
	}
	return r.page(ctx, *p.Index, true)
}

// Extents returns the extents with a partition's batches, oldest first.
func (r *Repository) Extents(ctx context.Context, p *Partition) ([]Extent, error) {
	return r.extentsBetween(ctx, p, p.Start, p.End)
}

func (r *Repository) extentsBetween(ctx context.Context, p *Partition, from, to record.Offset) (leaves []Extent, err error) {
	err = r.walk(ctx, p, func(e Extent) bool {
		wanted := e.End > from && e.First < to
		if wanted && e.Level == 0 {
			leaves = append(leaves, e)
		}
		return wanted
	})
	return leaves, err
}

// walk visits a partition's pages and extents in order. It reads a page only if visit returns true for it.
func (r *Repository) walk(ctx context.Context, p *Partition, visit func(Extent) bool) error {
	var descend func(entries []Extent, areRoots bool) error
	descend = func(entries []Extent, areRoots bool) error {
		for _, e := range entries {
			if !visit(e) || e.Level == 0 {
				continue
			}
			below, err := r.page(ctx, e, areRoots)
			if err == nil {
				err = descend(below, false)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if p.Index == nil {
		return descend(p.listed, false)
	}
	return descend([]Extent{*p.Index}, true)
}

// SetExtents makes entries, which may be pages, the content of a partition. It leaves out those below its Start.
func (run *Run) SetExtents(ctx context.Context, p *Partition, entries []Extent) (err error) {
	if entries, err = run.dropBelow(ctx, entries, p.Start); err != nil {
		return err
	}
	p.Index, p.listed, p.Resume.From, p.Resume.Bytes = nil, nil, p.Start, 0
	if len(entries) == 0 || p.Start == p.End {
		return nil
	}
	whole := 0
	if entries[0].First < p.Start {
		whole, p.Resume.From = 1, entries[0].End
	}
	for _, e := range entries[whole:] {
		p.Resume.Bytes += e.Bytes
	}
	grouped, err := run.group(entries[whole:])
	if err != nil {
		return err
	}
	root, err := run.putPage(slices.Concat(entries[:whole], grouped))
	p.Index = &root
	return err
}

// dropBelow opens the pages that reach below an offset, so that a prune can free what they listed there.
func (r *Repository) dropBelow(ctx context.Context, entries []Extent, start record.Offset) ([]Extent, error) {
	for len(entries) > 0 {
		switch first := entries[0]; {
		case first.End <= start:
			entries = entries[1:]
		case first.First < start && first.Level > 0:
			below, err := r.page(ctx, first, false)
			if err != nil {
				return nil, err
			}
			entries = slices.Concat(below, entries[1:])
		default:
			return entries, nil
		}
	}
	return nil, nil
}

// group puts each row of fanout entries of one level on a page of its own.
func (run *Run) group(entries []Extent) (grouped []Extent, _ error) {
	for _, e := range entries {
		grouped = append(grouped, e)
		for len(grouped) >= fanout {
			row := grouped[len(grouped)-fanout:]
			if slices.ContainsFunc(row, func(e Extent) bool { return e.Level != row[0].Level }) {
				break
			}
			page, err := run.putPage(row)
			if err != nil {
				return nil, err
			}
			grouped = append(grouped[:len(grouped)-fanout], page)
		}
	}
	return grouped, nil
}

func (run *Run) putPage(entries []Extent) (Extent, error) {
	content, err := zipJSON(entries)
	if err != nil {
		return Extent{}, err
	}
	page := Extent{
		Length:       int64(len(content)),
		CRC:          crc32.ChecksumIEEE(content),
		First:        entries[0].First,
		End:          entries[len(entries)-1].End,
		MaxTimestamp: record.NoTimestamp,
	}
	for _, e := range entries {
		page.Level = max(page.Level, e.Level+1)
		page.Bytes += e.Bytes
		page.MaxTimestamp = max(page.MaxTimestamp, e.MaxTimestamp)
		page.Transactional = page.Transactional || e.Transactional
	}
	run.pages.Lock()
	defer run.pages.Unlock()
	if len(run.pages.content)+len(content)+trailerBytes > indexFileBytes {
		run.flushPages()
	}
	if run.pages.name == "" {
		run.pages.name = run.nextName(indexDir, ".pages")
	}
	page.File, page.Position = run.pages.name, int64(len(run.pages.content))
	run.pages.content = append(run.pages.content, content...)
	return page, nil
}

// flushPages writes the file twice, since many snapshots may come to depend on a page.
func (run *Run) flushPages() {
	if name := run.pages.name; name != "" {
		content := withTrailer(name, run.pages.content)
		if run.dryRun {
			run.rehearsed.Store(name, content)
		}
		run.upload(name, content, func() {})
		run.upload(name+copySuffix, content, func() {})
	}
	run.pages.name, run.pages.content = "", nil
}
