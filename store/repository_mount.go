package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"kdir/store/internal/checkpoint"
	"kdir/store/internal/index"
	"kdir/store/internal/producer"
	"kdir/store/internal/vfs"
	"kdir/store/manifest"
	"kdir/store/record"
	"kdir/store/repository"
)

func (d *Dir) isBackup() bool {
	return (d.has(repository.FormatName) || d.has(manifest.Name)) && !d.has(metaPropertiesName)
}

// backupError replaces ErrZooKeeper where a backup is read as a log dir: neither has a metadata log.
type backupError struct{}

func (backupError) Error() string {
	return "this is a backup, whose configs and commits only a restore shows"
}

func (backupError) Is(target error) bool { return target == ErrZooKeeper }

// mount shows a repository's newest snapshot as a log dir, at the repository's own path.
// Each extent is a segment. The other files are made when they are asked for.
type mount struct {
	vfs.FS
	root       string
	model      vfs.Info
	repository *repository.Repository
	top        mountedDir
	partitions map[string]func() (mountedDir, error)
}

type mountedDir map[string]*mountedFile

// mountedFile is a directory, a range of a data file, or content.
type mountedFile struct {
	isDir   bool
	extent  *repository.Extent
	content func() ([]byte, error)
	// size is 0 for content that is costly to make, until it is asked for by name.
	size int64
	// patches replace the markers that the snapshot has withdrawn.
	patches map[record.Position][]byte
}

func fileWith(content []byte) *mountedFile {
	return &mountedFile{content: func() ([]byte, error) { return content, nil }, size: int64(len(content))}
}

// mountBackup returns a disk on which path, if it is a repository, is a log dir.
func (d disk) mountBackup(path string) (disk, error) {
	model, err := d.fs.Stat(filepath.Join(path, repository.FormatName))
	if err != nil {
		return d, nil // opening the log dir reports any real error
	}
	ctx := context.Background()
	m := &mount{
		FS:         d.fs,
		root:       filepath.Clean(path),
		model:      model,
		top:        mountedDir{},
		partitions: map[string]func() (mountedDir, error){},
	}
	if m.repository, err = repository.Open(ctx, &repository.Dir{Path: m.root, FS: d.fs},
		repository.Options{Limits: d.limits}); err != nil {
		return d, err
	}
	snapshot, err := m.repository.Load(ctx, "")
	switch {
	case err != nil, snapshot.Version == 1: // which has Kafka's layout itself
		return d, err
	case len(snapshot.Recipients) > 0:
		return d, fmt.Errorf("%s is an encrypted backup, so it cannot be read as a log dir; restore it into a new one", path)
	}
	starts, ends := checkpoint.Offsets{}, checkpoint.Offsets{}
	for _, t := range snapshot.Topics {
		for _, p := range t.Partitions {
			key, name := checkpoint.Key{Topic: t.Name, Partition: p.Number}, TopicPartition{t.Name, p.Number}.String()
			if ends[key] = p.End; p.Index != nil && p.Start > p.Index.First {
				starts[key] = p.Start
			}
			m.top[name] = &mountedFile{isDir: true}
			m.partitions[name] = sync.OnceValues(func() (mountedDir, error) { return m.listPartition(ctx, &t, &p) })
		}
	}
	m.top[string(LogStarts)] = fileWith(starts.Encode())
	m.top[string(HighWatermarks)], m.top[string(RecoveryPoints)] = fileWith(ends.Encode()), fileWith(ends.Encode())
	m.top[cleanStopName], m.top[repository.FormatName] = fileWith([]byte(cleanStopWithoutEpoch)), fileWith(nil)
	return disk{m, d.limits}, nil
}

func (m *mount) listPartition(ctx context.Context, t *repository.Topic, p *repository.Partition) (mountedDir, error) {
	extents, err := m.repository.Extents(ctx, p)
	if err != nil {
		return nil, err
	}
	dir, bases, next := mountedDir{}, make([]record.Offset, len(extents)), p.Start
	for i, e := range extents {
		// Not the extent's own first offset: the header of a legacy wrapper has only the last.
		bases[i], next = min(next, e.First), e.End
		if !index.Fits(bases[i], e.End-1) {
			bases[i] = e.First
		}
		var times []byte
		if e.MaxTimestamp >= 0 {
			times = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(e.MaxTimestamp)),
				uint32(e.MaxTimestampAt-bases[i]))
		}
		dir.addSegment(bases[i], &mountedFile{extent: &e, size: e.Bytes}, times)
	}
	if next < p.End || len(extents) == 0 {
		dir.addSegment(p.End, fileWith(nil), nil)
	}
	if !t.ID.IsZero() {
		dir[partitionMetadataName] = fileWith(partitionMetadata(t.ID))
	}
	// The size of a transaction index must be known at once, so only such a log is read now.
	transactional := p.Index != nil && p.Index.Transactional
	replay := sync.OnceValues(func() (replayed, error) { return m.replay(ctx, p, extents, bases) })
	if transactional {
		r, err := replay()
		if err != nil {
			return nil, err
		}
		for base, aborts := range r.aborts {
			dir[fileName(base, TransactionIndex, InUse)] = fileWith(aborts)
		}
		for base, patches := range r.patches {
			dir[fileName(base, LogFile, InUse)].patches = patches
		}
	}
	dir[fileName(p.End, ProducerSnapshot, InUse)] = &mountedFile{
		content: func() ([]byte, error) { r, err := replay(); return r.producers, err },
	}
	dir[leaderEpochsName] = &mountedFile{
		content: func() ([]byte, error) { r, err := replay(); return checkpoint.EncodeEpochs(r.epochs), err },
	}
	return dir, nil
}

func (dir mountedDir) addSegment(base record.Offset, log *mountedFile, times []byte) {
	dir[fileName(base, LogFile, InUse)] = log
	dir[fileName(base, OffsetIndex, InUse)], dir[fileName(base, TimeIndex, InUse)] = fileWith(nil), fileWith(times)
}

// replayed is the state that can only be rebuilt from a partition's batches. The maps are by segment.
type replayed struct {
	aborts    map[record.Offset][]byte
	patches   map[record.Offset]map[record.Position][]byte
	epochs    []LeaderEpoch
	producers []byte
}

func (m *mount) replay(
	ctx context.Context,
	p *repository.Partition,
	extents []repository.Extent,
	bases []record.Offset,
) (replayed, error) {
	r := replayed{aborts: map[record.Offset][]byte{}, patches: map[record.Offset]map[record.Position][]byte{}}
	state, at := producer.NewState(nil), 0
	state.Resume(p.Start, p.Start)
	for batch, err := range m.repository.Read(ctx, p, extents...) {
		if err != nil {
			return r, err
		}
		for at+1 < len(extents) && batch.LastOffset >= extents[at].End {
			at++
		}
		base := bases[at]
		abort, err := state.Apply(batch)
		if err != nil {
			return r, err
		}
		if abort != nil {
			builder := index.NewBuilder(base, 0)
			builder.AddAbort(*abort)
			r.aborts[base] = append(r.aborts[base], builder.Aborts...)
		}
		if batch.Control && slices.Contains(p.Withdrawn, batch.BaseOffset) {
			if r.patches[base] == nil {
				r.patches[base] = map[record.Position][]byte{}
			}
			r.patches[base][batch.Position] = bytes.Clone(batch.Raw)
		}
		r.epochs = withEpoch(r.epochs, batch.LeaderEpoch, max(batch.BaseOffset, p.Start))
	}
	r.producers = state.Snapshot()
	return r, nil
}

// dirAt returns the entries of a directory within the mount. It is nil for a path outside.
func (m *mount) dirAt(path string) (mountedDir, error) {
	path = filepath.Clean(path)
	switch list := m.partitions[filepath.Base(path)]; {
	case path == m.root:
		return m.top, nil
	case filepath.Dir(path) != m.root || strings.HasSuffix(path, ".."):
		return nil, nil
	case list == nil:
		return mountedDir{}, nil
	default:
		return list()
	}
}

func (m *mount) fileAt(path string) (file *mountedFile, inside bool, _ error) {
	if filepath.Clean(path) == m.root {
		return nil, false, nil
	}
	dir, err := m.dirAt(filepath.Dir(path))
	if file = dir[filepath.Base(path)]; err == nil && dir != nil && file == nil {
		err = &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	return file, dir != nil || err != nil, err
}

func (m *mount) describe(name string, f *mountedFile) vfs.Info {
	info := m.model
	info.Name, info.Size, info.DiskBytes = name, f.size, f.size
	if f.isDir {
		info.Mode |= fs.ModeDir | info.Mode&0o444>>2
	}
	if e := f.extent; e != nil {
		info.ModTime = cmp.Or(e.Segment, &repository.Segment{Modified: e.MaxTimestamp}).Modified.Time()
	}
	return info
}

func (m *mount) List(path string) (infos []vfs.Info, _ error) {
	dir, err := m.dirAt(path)
	if dir == nil && err == nil {
		return m.FS.List(path)
	}
	for _, name := range slices.Sorted(maps.Keys(dir)) {
		infos = append(infos, m.describe(name, dir[name]))
	}
	return infos, err
}

func (m *mount) Stat(path string) (vfs.Info, error) {
	file, inside, err := m.fileAt(path)
	if !inside {
		return m.FS.Stat(path)
	}
	if err != nil {
		return vfs.Info{}, err
	}
	info := m.describe(filepath.Base(path), file)
	if file.content != nil {
		var content []byte
		content, err = file.content()
		info.Size = int64(len(content))
	}
	return info, err
}

func (m *mount) Open(path string) (vfs.Reader, error) {
	switch file, inside, err := m.fileAt(path); {
	case !inside:
		return m.FS.Open(path)
	case err != nil:
		return nil, err
	case file.isDir:
		return nil, fmt.Errorf("%s is a directory", path)
	case file.content != nil:
		content, err := file.content()
		return borrowedFile{bytes.NewReader(content)}, err
	default:
		data, err := m.FS.Open(filepath.Join(m.root, file.extent.File))
		if err != nil {
			return nil, err
		}
		return mountedSegment{data, io.NewSectionReader(data, file.extent.Position, file.size), file.patches}, nil
	}
}

type mountedSegment struct {
	io.Closer
	section io.ReaderAt
	patches map[record.Position][]byte
}

func (s mountedSegment) ReadAt(p []byte, at int64) (int, error) {
	n, err := s.section.ReadAt(p, at)
	for position, patch := range s.patches {
		if shift := int64(position) - at; shift < int64(n) && shift > -int64(len(patch)) {
			copy(p[max(shift, 0):n], patch[max(-shift, 0):])
		}
	}
	return n, err
}
