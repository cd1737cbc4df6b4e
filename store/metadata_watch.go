package store

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"kdir/store/internal/vfs"
)

// metadataWatch is a file system that looks at the metadata log again before
// every write to it. A combined node's controller takes no lock, so it can
// start, and append, at any time after the log was read.
type metadataWatch struct {
	vfs.FS
	logs map[string]*watchedLog // by path
}

// watchedLog is a metadata log's directory as this process last left it.
type watchedLog struct {
	sync.Mutex
	fs    vfs.FS
	path  string
	files map[string]fileVersion
	// ours names the files that this process has open for writing.
	ours map[string]opening
	// writers are those of them that were updated, and so may hold a lease.
	writers map[string]vfs.Writer
}

type opening int

const (
	created opening = iota + 1
	updated
)

type fileVersion struct{ size, modified int64 }

func versionOf(info vfs.Info) fileVersion { return fileVersion{info.Size, info.ModTime.UnixNano()} }

// watchMetadata must come before the listing that a writer plans from. It also
// watches dirs without a metadata log, in which a first start may make one.
func watchMetadata(fs vfs.FS, dirs []*Dir) vfs.FS {
	watch := &metadataWatch{FS: fs, logs: map[string]*watchedLog{}}
	for _, d := range dirs {
		log := &watchedLog{fs: fs, path: d.join(metadataPartition.String()), ours: map[string]opening{}}
		log.writers = map[string]vfs.Writer{}
		log.files, _ = log.list() // then check fails too
		watch.logs[log.path] = log
	}
	return watch
}

func (l *watchedLog) list() (map[string]fileVersion, error) {
	entries, err := l.fs.List(l.path)
	if isMissing(err) {
		err = nil
	}
	files := map[string]fileVersion{}
	for _, entry := range entries {
		files[entry.Name] = versionOf(entry)
	}
	return files, err
}

// check fails with ErrInUse if another process has the log open for writing, or has changed it.
func (l *watchedLog) check() error {
	if err := l.checkWriters(); err != nil {
		return err
	}
	// Last, as it is quick, and the write follows at once.
	files, err := l.list()
	if err != nil {
		return err
	}
	for name, how := range l.ours {
		if how == created {
			files[name] = l.files[name] // this process is still writing it
		}
	}
	if !maps.Equal(files, l.files) {
		return fmt.Errorf(
			"%w: %s has changed since it was read, as when a controller starts; stop the node and run this again",
			ErrInUse,
			l.path,
		)
	}
	return nil
}

func (l *watchedLog) checkWriters() error {
	if vfs.ProvesNoWriter(l.fs, l.path, l.writers) {
		return nil
	}
	if pid, found := l.fs.WriterIn(l.path); found {
		return fmt.Errorf("%w: process %d has %s open for writing; wait until it has stopped", ErrInUse, pid, l.path)
	}
	if l.hasHiddenWriter() {
		return fmt.Errorf("%w: another process has %s open for writing; wait until it has stopped", ErrInUse, l.path)
	}
	return nil
}

// hasHiddenWriter finds a controller of another user or container, which keeps its active segment open.
func (l *watchedLog) hasHiddenWriter() bool {
	active := ""
	for name := range l.files {
		if strings.HasSuffix(name, string(LogFile)) {
			active = max(active, name)
		}
	}
	if active == "" || l.ours[active] != 0 {
		return false
	}
	file, err := l.fs.Open(filepath.Join(l.path, active))
	if err != nil {
		return false // the listing shows a file that is gone
	}
	defer func() { _ = file.Close() }()
	return vfs.OpenForWriting(file)
}

// write checks, makes this process's own change, and notes the new state of only the files at paths.
func (l *watchedLog) write(change func() error, paths ...string) error {
	if l == nil {
		return change()
	}
	l.Lock()
	defer l.Unlock()
	if err := l.check(); err != nil {
		return err
	}
	defer l.note(paths...)
	return change()
}

func (l *watchedLog) note(paths ...string) {
	for _, path := range paths {
		if filepath.Dir(path) != l.path {
			continue
		}
		if info, err := l.fs.Stat(path); err == nil {
			l.files[info.Name] = versionOf(info)
		} else {
			delete(l.files, filepath.Base(path))
		}
	}
}

// logOf returns the watched log that path is, or is in, or else nil.
func (w *metadataWatch) logOf(path string) *watchedLog {
	if log := w.logs[path]; log != nil {
		return log
	}
	return w.logs[filepath.Dir(path)]
}

func (w *metadataWatch) Mkdir(path string, like vfs.Info) error {
	return w.logOf(path).write(func() error { return w.FS.Mkdir(path, like) }, path)
}

func (w *metadataWatch) Rename(from, to string) error {
	return w.logOf(from).write(func() error { return w.FS.Rename(from, to) }, from, to)
}

func (w *metadataWatch) Remove(path string) error {
	return w.logOf(path).write(func() error { return w.FS.Remove(path) }, path)
}

func (w *metadataWatch) SetModTime(path string, t time.Time) error {
	return w.logOf(path).write(func() error { return w.FS.SetModTime(path, t) }, path)
}

func (w *metadataWatch) Create(path string, like vfs.Info) (file vfs.Writer, err error) {
	log := w.logOf(path)
	if log == nil {
		return w.FS.Create(path, like)
	}
	err = log.write(func() error {
		if file, err = w.FS.Create(path, like); err == nil {
			file, log.ours[filepath.Base(path)] = &ownFile{file, log, path}, created
		}
		return err
	}, path)
	return file, err
}

// Update keeps others out before the check that precedes each write. So a
// controller has either been seen, or waits until the file is closed.
func (w *metadataWatch) Update(path string) (file vfs.Writer, err error) {
	log := w.logOf(path)
	if log == nil {
		return w.FS.Update(path)
	}
	err = log.write(func() error {
		if file, err = w.FS.Update(path); err == nil {
			vfs.KeepOthersOut(file)
			log.writers[filepath.Base(path)] = file
			file, log.ours[filepath.Base(path)] = sharedFile{&ownFile{file, log, path}}, updated
		}
		return err
	})
	return file, err
}

// ownFile is a file of the metadata log that this process has open for writing.
type ownFile struct {
	vfs.Writer
	log  *watchedLog
	path string
}

func (f *ownFile) Close() error {
	f.log.Lock()
	defer f.log.Unlock()
	name := filepath.Base(f.path)
	if f.log.ours[name] == created {
		defer f.log.note(f.path)
	}
	delete(f.log.ours, name)
	delete(f.log.writers, name)
	return f.Writer.Close()
}

// sharedFile is an ownFile that was there before, and may hold a controller's records.
type sharedFile struct{ *ownFile }

func (f sharedFile) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.log.write(func() error {
		n, err = f.Writer.WriteAt(p, at)
		return err
	}, f.path)
	return n, err
}

func (f sharedFile) Truncate(size int64) error {
	return f.log.write(func() error { return f.Writer.Truncate(size) }, f.path)
}
