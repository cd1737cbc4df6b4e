package segments

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"kdir/store"
	"kdir/store/storetest"
)

// A broker that rolls cuts the preallocated zeros off a file that kdir has already listed.
func TestARollAfterTheListingIsNoDamage(t *testing.T) {
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "busy", Fill: func(log *storetest.Log) {
		log.Add(storetest.Record(1, "key", "value"))
		log.Roll()
	}}}})
	options := store.Options{ServerProperties: filepath.Join(dir, "server.properties")}
	segment := filepath.Join(dir, "data", "busy-0", "00000000000000000000.log")
	written, err := os.ReadFile(segment)
	broker, lockErr := store.Lock(options)
	if err := errors.Join(err, lockErr, os.Truncate(segment, 4096)); err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	node, err := store.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	targets, err := FilesOf(node.Partitions())
	if err := errors.Join(err, os.Truncate(segment, int64(len(written)))); err != nil {
		t.Fatal(err)
	}
	if _, err := Summarize(t.Context(), targets, false); err != nil {
		t.Error(err)
	}
}
