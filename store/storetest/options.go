package storetest

import (
	"path/filepath"

	"kdir/store"
)

// Options name the node in a directory that Fixture or Build returned.
func Options(dir string) store.Options {
	return store.Options{ServerProperties: filepath.Join(dir, "server.properties")}
}

// Options name the node on this disk.
func (d *Disk) Options() store.Options {
	options := Options(d.Root)
	options.FS = d
	return options
}
