package store

import "path/filepath"

// LogDirAround returns the log dir within which a path lies or would lie, or "".
// A broker does not start on a log dir that holds a directory which is no partition's.
func LogDirAround(path string) string { return Options{}.disk().logDirAround(path) }

func (d disk) logDirAround(path string) string {
	existing, _, _ := d.nearestExisting(filepath.Clean(path)) // the caller's own access reports a failure
	dir := realPath(existing)
	if existing == filepath.Clean(path) {
		dir = filepath.Dir(dir)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := d.fs.Stat(filepath.Join(dir, metaPropertiesName)); err == nil {
			return dir
		}
	}
	return ""
}
