package store

import (
	"path/filepath"
	"slices"
	"strings"
)

// ForeignFile is a file or a directory at the top of a log dir that is not Kafka's.
type ForeignFile struct {
	Name      string `json:"name"`
	DiskBytes int64  `json:"disk_bytes"`
}

// ForeignFiles measures what else takes space in the dir, as far as it can be read.
func (d *Dir) ForeignFiles() (files []ForeignFile) {
	for _, f := range d.files {
		name := strings.TrimSuffix(f.Name, ".tmp")
		if !IsTextFile(name) &&
			!slices.Contains([]string{lockName, cleanStopName, serverPropertiesName, "bootstrap.checkpoint"}, name) {
			files = append(files, ForeignFile{f.Name, f.DiskBytes})
		}
	}
	for _, name := range d.Foreign {
		files = append(files, ForeignFile{name, d.bytesUnder(d.join(name))})
	}
	return files
}

func (d *Dir) bytesUnder(path string) (bytes int64) {
	entries, _ := d.node.fs.List(path) // lost+found is root's
	for _, entry := range entries {
		bytes += entry.DiskBytes
		if entry.Mode.IsDir() && !entry.Link {
			bytes += d.bytesUnder(filepath.Join(path, entry.Name))
		}
	}
	return bytes
}

// ForeignIsEmpty reports whether one of the dir's Foreign directories holds nothing.
func (d *Dir) ForeignIsEmpty(name string) bool {
	info, statErr := d.node.fs.Stat(d.join(name))
	entries, err := d.node.fs.List(d.join(name))
	return statErr == nil && err == nil && !info.Link && len(entries) == 0
}
