package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCommittedFilesAreCurrent(t *testing.T) {
	t.Chdir("../..")
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for path, text := range want {
		if committed, err := os.ReadFile(path); err != nil || string(committed) != text.String() {
			t.Errorf("%s is missing or stale: run make generate", path)
		}
	}
	for _, dir := range generatedDirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); want[path] == nil {
				t.Errorf("%s belongs to no command: run make generate", path)
			}
		}
	}
}
