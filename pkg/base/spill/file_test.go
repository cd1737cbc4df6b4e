package spill

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileHasNoName(t *testing.T) {
	dir := t.TempDir()
	f, err := NewFile(dir, Required)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	_, writeErr := f.Write([]byte("abc"))
	got := make([]byte, 2)
	_, readErr := f.ReadAt(got, 1)
	names, listErr := os.ReadDir(dir)
	if err := errors.Join(writeErr, readErr, listErr); err != nil || string(got) != "bc" || f.Size() != 3 || len(names) > 0 {
		t.Errorf("read %q of %d bytes, beside %v: %v", got, f.Size(), names, err)
	}
	if _, err := NewFile(filepath.Join(dir, "absent"), Required); !errors.Is(err, ErrUnusable) {
		t.Errorf("a missing dir gives %v", err)
	}
}

func TestWhatIsLeftOfAVolume(t *testing.T) {
	for _, c := range []struct {
		need        Need
		total, want uint64
	}{{Optional, 1e12, 1e11}, {Required, 1e12, 1e9}, {Required, 1e9, 1e8}} {
		if got := c.need.leaves(c.total); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
