package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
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

func TestManPagesNameEachFlagsArgument(t *testing.T) {
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	raw := regexp.MustCompile(`\\fP(=|\[=(false)?\]).*|.*\(default (\[\])?\)`)
	for path, text := range files {
		if found := raw.FindString(text.String()); filepath.Dir(path) == "man" && found != "" {
			t.Errorf("%s shows %q", path, found)
		}
	}
	for _, want := range []string{`\fB--log-dir\fP \fIDIR\fP`, "(default 256MiB)"} {
		if !strings.Contains(files["man/kdir.1"].String(), want) {
			t.Errorf("kdir.1 lacks %q", want)
		}
	}
}
