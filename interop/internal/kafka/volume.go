package kafka

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// SmallVolume returns an empty directory on a volume of its own with the given
// size, or an error if the test may not mount one.
func SmallVolume(t testing.TB, size int64) (string, error) {
	t.Helper()
	dir := t.TempDir()
	mount := command(t, "mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", size), "kdir-test", dir)
	if output, err := mount.CombinedOutput(); err != nil {
		return "", fmt.Errorf("mount a tmpfs: %w: %s", err, output)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, 0)) })
	return dir, nil
}

// FillVolume leaves no byte free on a SmallVolume, and returns the file that took them.
func FillVolume(t testing.TB, volume string) string {
	t.Helper()
	ballast, err := os.Create(filepath.Join(volume, "ballast"))
	must(t, err)
	defer ballast.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = ballast.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	return ballast.Name()
}
