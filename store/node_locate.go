package store

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"kdir/store/internal/vfs"
	"kdir/store/properties"
	"kdir/store/record"
	"kdir/store/secret"
)

// Options say where a node's files are.
type Options struct {
	// LogDirs replace the directories that ServerProperties names.
	LogDirs []string
	// ServerProperties is the broker's file. Without it, one inside a log dir is used.
	ServerProperties string
	// Overrides are the settings on the broker's command line, which override those of its file.
	Overrides map[string]string
	Limits    record.Limits
	// KeepUnreadable lists a directory that cannot be read, with its Err, where Open would fail.
	KeepUnreadable bool
	// FS replaces the real file system in tests.
	FS vfs.FS
	// Pace, if set, gets the size of each read from a segment, and may wait.
	Pace func(bytes int64)

	// keepCache is for a writer: no broker needs the page cache, and a log may be read twice.
	keepCache bool
}

func (o Options) disk() disk {
	if o.FS == nil {
		return disk{vfs.OS{Pace: o.Pace, KeepCache: o.keepCache}, o.Limits}
	}
	return disk{o.FS, o.Limits}
}

// errNoLocation means that the options name neither a directory nor a server.properties.
var errNoLocation = NoDirGiven.errorf("no directory given")

// locate returns the node's directories, each once, and its static settings.
func locate(opts Options) (dirs []string, server *ServerProperties, err error) {
	d := opts.disk()
	server = &ServerProperties{
		Path:      cmp.Or(opts.ServerProperties, d.serverPropertiesIn(opts.LogDirs)),
		Values:    map[string]string{},
		Overrides: opts.Overrides,
	}
	if server.Path != "" {
		if server.Values, err = d.readProperties(server.Path); err != nil {
			return nil, nil, err
		}
	}
	maps.Copy(server.Values, opts.Overrides)
	// No job needs a password, so none gets one that it could print as part of another value.
	for key, value := range server.Values {
		server.Values[key] = secret.HideInValue(value)
	}
	dirs = opts.LogDirs
	switch {
	case slices.Contains(dirs, ""),
		len(dirs) == 0 && server.Path == "" && cmp.Or(server.Values["log.dirs"], server.Values["log.dir"]) == "":
		return nil, nil, errNoLocation
	case len(dirs) == 0:
		if dirs, err = d.dirsOf(server); err != nil {
			return nil, nil, err
		}
	}
	return distinctDirs(dirs), server, nil
}

func (d disk) serverPropertiesIn(dirs []string) string {
	for _, dir := range dirs {
		path := filepath.Join(dir, serverPropertiesName)
		if _, err := d.fs.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

func (d disk) dirsOf(server *ServerProperties) ([]string, error) {
	keys := []string{"log.dirs", "metadata.log.dir"}
	if _, set := server.Values["log.dirs"]; !set {
		keys[0] = "log.dir"
	}
	if hidden := properties.HiddenByBOM(server.Values); hidden == "log.dirs" && keys[0] == "log.dir" ||
		slices.Contains(keys, hidden) && server.Values[hidden] == "" {
		return nil, DirsUnclear.errorf(
			"%s: a byte order mark hides the first key, %s, so Kafka ignores it until you save the file without the mark",
			server.Path,
			hidden,
		)
	}
	if strings.TrimSpace(server.Values[keys[0]]) == "" {
		return nil, DirsUnclear.errorf(
			"%s sets neither log.dirs nor log.dir, so it may not be the broker's file (Kafka's default is /tmp/kafka-logs)",
			server.Place(keys[0]),
		)
	}
	var dirs []string
	for _, key := range keys {
		value := server.Values[key]
		if strings.Contains(value, "${") {
			return nil, DirsUnclear.errorf("%s: %s=%s has an unexpanded ${...}", server.Place(key), key, value)
		}
		for name := range strings.SplitSeq(value, ",") {
			name = strings.TrimSpace(name)
			if name == "" {
				continue
			}
			dir, err := d.resolve(name, server.Path)
			if err != nil {
				return nil, err
			}
			dirs = append(dirs, dir)
		}
	}
	_, overridden := server.Overrides[keys[0]]
	if own := d.logDirHolding(server.Path); own != "" && !overridden &&
		!slices.ContainsFunc(dirs, func(dir string) bool { return SamePath(dir, own) }) {
		return nil, DirsUnclear.errorf(
			"%s names %s, and not the log dir that it lies in, as after a copy or a move; write %s=%s in it to make it that dir's own",
			server.Path,
			strings.Join(dirs, ", "),
			keys[0],
			ownDir,
		)
	}
	return dirs, nil
}

// ownDir is how a server.properties names the log dir that it lies in, wherever that is copied to.
const ownDir = "."

// logDirHolding returns the log dir that a file lies in, or "".
func (d disk) logDirHolding(path string) string {
	if path == "" {
		return ""
	}
	for _, dir := range []string{filepath.Dir(path), filepath.Dir(realPath(path))} {
		for _, name := range []string{metaPropertiesName, metadataPartition.String()} {
			if _, err := d.fs.Stat(filepath.Join(dir, name)); err == nil {
				return dir
			}
		}
	}
	return ""
}

// resolve finds a relative directory. The broker resolves it against its own
// working directory, which is not recorded anywhere.
func (d disk) resolve(dir, serverProperties string) (string, error) {
	if filepath.IsAbs(dir) {
		return dir, nil
	}
	if own := d.logDirHolding(serverProperties); own != "" && dir == ownDir {
		return own, nil
	}
	beside := filepath.Join(filepath.Dir(serverProperties), dir)
	_, hereErr := d.fs.Stat(dir)
	_, besideErr := d.fs.Stat(beside)
	switch {
	case hereErr != nil:
		return beside, nil
	case besideErr == nil && realPath(dir) != realPath(beside):
		return "", DirsUnclear.errorf("%s names the relative directory %q, which could be %s or %s",
			serverProperties, dir, realPath(dir), realPath(beside))
	}
	return dir, nil
}

func distinctDirs(dirs []string) []string {
	var distinct []string
	seen := map[string]bool{}
	for _, dir := range dirs {
		if resolved := realPath(dir); !seen[resolved] {
			seen[resolved] = true
			distinct = append(distinct, filepath.Clean(dir))
		}
	}
	return distinct
}

// realPath returns one spelling for all the names of a file, as far as it exists.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// Holds reports whether a file at path would lie within one of the node's dirs.
func (n *Node) Holds(path string) bool {
	parent := realPath(filepath.Dir(path))
	for _, dir := range n.Dirs {
		if relative, err := filepath.Rel(realPath(dir.Path), parent); err == nil && filepath.IsLocal(relative) {
			return true
		}
	}
	return false
}

// DirAt returns the dir that a path names, however it is spelt, or nil.
func (n *Node) DirAt(path string) *Dir {
	for _, d := range n.Dirs {
		if SamePath(d.Path, path) {
			return d
		}
	}
	return nil
}

// SamePath reports whether two paths name one file.
func SamePath(a, b string) bool { return realPath(a) == realPath(b) }
