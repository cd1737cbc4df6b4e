package store

import (
	"io/fs"
	"path/filepath"
	"strings"

	"kdir/store/internal/vfs"
	"kdir/store/manifest"
	"kdir/store/repository"
)

// RepositoryDir returns a directory as a place for snapshots. New files take the owner and mode of the repository's first file, so that a run by root does not shut the usual user out.
func RepositoryDir(path string, opts Options) *repository.Dir {
	d := opts.disk()
	model, err := d.fs.Stat(filepath.Join(path, repository.FormatName))
	if err != nil {
		model, err = d.fs.Stat(filepath.Join(path, manifest.Name))
	}
	if user := d.fs.User(); err != nil {
		model = vfs.Info{UID: user.UID, GID: user.GID}
	}
	dir := &repository.Dir{Path: filepath.Clean(path), FS: d.fs, DirModel: model, FileModel: writable(model)}
	dir.DirModel.Mode = fs.ModeDir | 0o700 | model.Mode | model.Mode&0o044>>2
	return dir
}

// RepositoryDir returns a directory as a place for snapshots of some of the node's partitions.
// New files belong to the broker, and are open only to users who can read all of those partitions.
func (n *Node) RepositoryDir(path string, logs []*Log) (*repository.Dir, error) {
	if _, err := n.BackupSpace(path); err != nil {
		return nil, err
	}
	dir := &repository.Dir{
		Path:      filepath.Clean(path),
		FS:        n.fs,
		DirModel:  n.Dirs[0].directoryModel(),
		FileModel: n.Dirs[0].fileModel(),
	}
	closed := fs.FileMode(0)
	admit := func(info vfs.Info, right fs.FileMode) {
		others, group := info.Mode&right != 0, info.Mode&(right<<3) != 0
		if !others {
			closed |= 0o007
		}
		// Members of the backup's group are others to an entry of another group.
		if sameGroup := info.GID == dir.FileModel.GID; sameGroup && !group || !sameGroup && !others {
			closed |= 0o070
		}
	}
	const search, read = 0o1, 0o4
	for _, d := range n.Dirs {
		// A directory that is above the backup too guards both.
		for above := realPath(d.Path); above != "/" && !strings.HasPrefix(realPath(path), above+"/"); above = filepath.Dir(above) {
			if info, err := n.fs.Stat(above); err == nil {
				admit(info, search)
			}
		}
	}
	for _, l := range logs {
		admit(l.info, search)
		for _, s := range l.Segments {
			admit(s.Log.info, read)
		}
	}
	// A writer outside the broker's group would give that group's rights to its own.
	if user := n.fs.User(); !user.Privileged && !user.InGroup(dir.FileModel.GID) && closed != 0 {
		closed |= 0o070
	}
	dir.Withhold(closed)
	return dir, nil
}
