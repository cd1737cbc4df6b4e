package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"kdir/store/internal/vfs"
	"kdir/store/kraft"
	"kdir/store/manifest"
	"kdir/store/record"
	"kdir/store/repository"
)

// A Writer's BackupDir gets segments before they are removed:
//
//	<topic>-<partition>/           the segments, and partition.metadata with the topic's id
//	earlier.<topic id in hex>/     the same for an earlier topic whose name was used again
//
// Each level holds at most one topic of a name. Version 1 had no partition.metadata,
// and its directories count as those of a topic with the id zero.
const earlierTopicPrefix = "earlier."

// BackupSpace measures the volume that a backup directory is, or will be, on.
// It refuses a path that cannot serve.
func (n *Node) BackupSpace(backupDir string) (Space, error) {
	existing, info, err := n.nearestExisting(backupDir)
	if err != nil {
		return Space{}, err
	}
	if !info.Mode.IsDir() {
		return Space{}, fmt.Errorf("%s is a file, so it cannot be the backup directory", existing)
	}
	for _, d := range n.Dirs {
		if isWithin(realPath(existing), realPath(d.Path)) {
			return Space{}, fmt.Errorf(
				"the backup directory %s is inside the log dir %s, on which the broker would not start; choose another",
				backupDir,
				d.Path,
			)
		}
	}
	return n.fs.Space(existing)
}

func (d disk) nearestExisting(path string) (string, vfs.Info, error) {
	info, err := d.fs.Stat(path)
	for isMissing(err) && filepath.Dir(path) != path {
		path = filepath.Dir(path)
		info, err = d.fs.Stat(path)
	}
	return path, info, err
}

func isWithin(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// CheckBackupDir says why a path cannot be a Writer's BackupDir.
func (n *Node) CheckBackupDir(backupDir string) error {
	for _, name := range []string{repository.FormatName, manifest.Name} {
		if _, err := n.fs.Stat(filepath.Join(backupDir, name)); err == nil {
			return fmt.Errorf("%s holds a backup of whole topics; choose another directory for removed segments", backupDir)
		}
	}
	_, err := n.BackupSpace(backupDir)
	return err
}

// BackUp copies a partition's segments to BackupDir, if that is set.
func (w *Writer) BackUp(p *Partition) error {
	if w.BackupDir == "" {
		return nil
	}
	log, err := p.Log()
	if err != nil {
		return err
	}
	return (&Editor{writer: w, log: log}).backUp(log.Segments)
}

// backUp copies segments to the writer's BackupDir, under the partition's name.
func (e *Editor) backUp(segments []*Segment) error {
	if e.writer.BackupDir == "" {
		return nil
	}
	target, err := e.makeBackupDir()
	if err != nil {
		return err
	}
	for _, s := range segments {
		if err := e.keepEarlierBackup(s, target.path); err != nil {
			return err
		}
		for _, f := range s.Files() {
			if err := f.copyVerified(context.Background(), 0, f.Size(), filepath.Join(target.path, f.Name()),
				target.restrict(f.model()), nil); err != nil {
				return fmt.Errorf("back up %s, without which it stays: %w", f.Path(), err)
			}
		}
	}
	return e.log.fs.SyncDir(target.path)
}

// BackUpBelow copies to the writer's BackupDir, if that is set, the batches that a log start at offset hides within a segment.
func (e *Editor) BackUpBelow(offset record.Offset) error {
	if e.writer.BackupDir == "" {
		return nil
	}
	s, size, err := e.log.CutAt(offset)
	if err != nil || size == 0 {
		return err
	}
	target, err := e.makeBackupDir()
	if err != nil {
		return err
	}
	path := filepath.Join(target.path, s.Log.Name())
	if s.Log.beginningAt(path) < size {
		if err := e.keepEarlierBackup(s, target.path); err != nil {
			return err
		}
		if err := s.Log.copyVerified(context.Background(), 0, size, path, target.restrict(s.Log.model()), nil); err != nil {
			return fmt.Errorf("back up the deleted part of %s, without which it stays: %w", s.Log.Path(), err)
		}
	}
	return e.log.fs.SyncDir(target.path)
}

// beginningAt returns the size of the file at path if that is a copy of this file's first bytes, and else 0.
func (f *File) beginningAt(path string) int64 {
	d := f.in.disk
	saved, err := d.fs.Stat(path)
	if err != nil || saved.Size > f.Size() {
		return 0
	}
	theirs, theirErr := d.hashFile(context.Background(), path, 0, saved.Size, nil, nil)
	ours, ourErr := d.hashFile(context.Background(), f.Path(), 0, saved.Size, nil, nil)
	if theirErr != nil || ourErr != nil || ours != theirs {
		return 0
	}
	return saved.Size
}

// savedDir is a partition's directory in a BackupDir.
type savedDir struct {
	path string
	// denied are the permissions that the directories above the partition withhold.
	denied fs.FileMode
}

func (s savedDir) restrict(model vfs.Info) vfs.Info {
	model.Mode &^= s.denied
	return model
}

// deniedAbove returns the permissions of the group and of others that the directories
// above the partition withhold. A directory that is also above the copy protects both.
func (p *Partition) deniedAbove(copyPath string) (denied fs.FileMode) {
	existing, _, _ := p.nearestExisting(copyPath) // making the copy reports an error
	existing, group := realPath(existing), p.model().GID
	for dir := filepath.Dir(realPath(p.Path)); !isWithin(existing, dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		info, _ := p.fs.Stat(dir) // a directory that cannot be read counts as closed
		openToOthers := info.Mode&0o001 != 0
		if !openToOthers {
			denied |= 0o007
		}
		if info.GID == group && info.Mode&0o010 == 0 || info.GID != group && !openToOthers {
			denied |= 0o070
		}
	}
	return denied
}

// makeBackupDir makes the partition's directory in the writer's BackupDir.
func (e *Editor) makeBackupDir() (savedDir, error) {
	w, l := e.writer, e.log
	if err := w.CheckBackupDir(w.BackupDir); err != nil {
		return savedDir{}, err
	}
	w.saved.Lock()
	defer w.saved.Unlock()
	id, _ := l.TopicID() // an unreadable id counts as unknown
	target := savedDir{denied: l.deniedAbove(w.BackupDir)}
	model := target.restrict(l.model())
	level, err := w.levelFor(l.Partition, id, model)
	if err != nil {
		return savedDir{}, err
	}
	target.path = filepath.Join(level, filepath.Base(l.Path))
	if err := l.makeDirs(target.path, model); err != nil {
		return savedDir{}, err
	}
	// Before any segment, so that no crash leaves segments without their topic's id.
	idPath := filepath.Join(target.path, partitionMetadataName)
	if _, err := l.fs.Stat(idPath); id.IsZero() || err == nil {
		return target, nil
	}
	if err := l.replaceFile(idPath, temporarySuffix, target.restrict(l.fileModel()),
		bytes.NewReader(partitionMetadata(id))); err != nil {
		return savedDir{}, err
	}
	return target, l.fs.SyncDir(target.path)
}

// savedTopics is what the top level of a Writer's BackupDir holds. It is listed only once.
type savedTopics struct {
	sync.Mutex
	// unchecked are the directories that were there before, by topic name.
	unchecked map[string][]*Partition
	ids       map[string]kraft.UUID
}

// levelFor returns the directory that takes a partition's directory. The topic that has
// the name now goes to the top level, and the directories of any earlier topic of that name are moved aside.
func (w *Writer) levelFor(p *Partition, id kraft.UUID, model vfs.Info) (string, error) {
	if w.saved.ids == nil {
		entries, err := w.fs.List(w.BackupDir)
		if err != nil && !isMissing(err) {
			return "", err
		}
		w.saved.unchecked, w.saved.ids = map[string][]*Partition{}, map[string]kraft.UUID{}
		for _, dir := range w.partitionsAmong(w.BackupDir, entries) {
			w.saved.unchecked[dir.Topic] = append(w.saved.unchecked[dir.Topic], dir)
		}
	}
	if held, known := w.saved.ids[p.Topic]; known && held != id && p.Role != Current {
		return earlierTopicDir(w.BackupDir, id), nil
	}
	for _, dir := range w.saved.unchecked[p.Topic] {
		held, err := dir.savedTopicID(id)
		switch {
		case err != nil:
			return "", err
		case held == id:
		case p.Role != Current:
			return earlierTopicDir(w.BackupDir, id), nil
		default:
			if err := w.moveAside(dir, earlierTopicDir(w.BackupDir, held), model); err != nil {
				return "", fmt.Errorf("%s is from another topic of that name, and cannot be moved aside: %w", dir.Path, err)
			}
		}
	}
	delete(w.saved.unchecked, p.Topic)
	w.saved.ids[p.Topic] = id
	return w.BackupDir, nil
}

func (d disk) partitionsAmong(parent string, entries []vfs.Info) (dirs []*Partition) {
	for _, entry := range entries {
		if tp, _, isPartition := parsePartitionName(entry.Name); isPartition && entry.Mode.IsDir() {
			dirs = append(dirs, &Partition{TopicPartition: tp, Path: filepath.Join(parent, entry.Name), disk: d, info: entry})
		}
	}
	return dirs
}

// savedTopicID returns ifEmpty for a directory in which an interrupted run saved nothing.
func (p *Partition) savedTopicID(ifEmpty kraft.UUID) (kraft.UUID, error) {
	entries, err := p.fs.List(p.Path)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name, temporarySuffix) {
			return p.TopicID()
		}
	}
	if isMissing(err) {
		err = nil // it was moved aside before a later move failed
	}
	return ifEmpty, err
}

func earlierTopicDir(backupDir string, id kraft.UUID) string {
	return filepath.Join(backupDir, fmt.Sprintf("%s%x", earlierTopicPrefix, id[:]))
}

func (w *Writer) moveAside(dir *Partition, level string, model vfs.Info) error {
	if err := w.makeDirs(level, model); err != nil {
		return err
	}
	if err := w.fs.Rename(dir.Path, filepath.Join(level, filepath.Base(dir.Path))); err != nil {
		return err
	}
	return cmp.Or(w.fs.SyncDir(level), w.fs.SyncDir(w.BackupDir))
}

// keepEarlierBackup renames another segment of the same name out of the way, to
// NAME.~1~ and so on. Compaction, and a topic that is made again, reuse names.
func (e *Editor) keepEarlierBackup(s *Segment, target string) error {
	fs, log := e.log.fs, filepath.Join(target, s.Log.Name())
	earlier, err := fs.Stat(log)
	if isMissing(err) || err == nil && earlier.Size == s.Log.Size() && earlier.ModTime.Equal(s.Log.ModTime()) {
		return nil // none, or this segment's own from an interrupted run
	}
	if s.Log.beginningAt(log) > 0 {
		return nil // the new copy includes it
	}
	var suffix string
	for n := 1; err == nil; n++ {
		suffix = fmt.Sprintf(".~%d~", n)
		_, err = fs.Stat(log + suffix)
	}
	if !isMissing(err) {
		return err
	}
	// The log goes last, so that a second run picks the same suffix.
	for _, kind := range []FileKind{OffsetIndex, TimeIndex, TransactionIndex, LogFile} {
		path := filepath.Join(target, fileName(s.Base, kind, InUse))
		if err := fs.Rename(path, path+suffix); err != nil && !isMissing(err) {
			return err
		}
	}
	return fs.SyncDir(target)
}
