package vfs

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestDirectTakesWritesOfAnyAlignment(t *testing.T) {
	const block = 64 << 10
	data := make([]byte, 4*block)
	_, _ = rand.Read(data) // it cannot fail
	for name, pieces := range map[string][][]byte{
		"a short end":      {data[:block], data[block : 2*block], data[:100]},
		"a short middle":   {data[:block], data[:100], data[:block]},
		"unaligned memory": {data[:block], data[1 : block+1], data[:block]},
	} {
		path := filepath.Join(t.TempDir(), "file")
		file, err := os.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		w, at := Direct(file), 0
		for _, piece := range pieces {
			n, writeErr := w.WriteAt(piece, int64(at))
			at, err = at+n, errors.Join(err, writeErr)
		}
		err = errors.Join(err, w.Sync(), w.Close())
		if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, bytes.Join(pieces, nil)) {
			t.Errorf("%s: %d bytes read back, after %v", name, len(got), err)
		}
	}
}
