package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func wantAccess(t *testing.T, path string, want Info) {
	t.Helper()
	got, err := OS{}.Stat(path)
	if err != nil || got.UID != want.UID || got.GID != want.GID || got.Mode&AccessBits != want.Mode&AccessBits {
		t.Errorf("%s has %d:%d and %v, want %d:%d and %v (%v)", filepath.Base(path), got.UID, got.GID, got.Mode, want.UID,
			want.GID, want.Mode, err)
	}
}

// One system call makes the entry and none follows, so this is what a kill leaves.
func TestAnEntryBeginsWithItsOwnerAndMode(t *testing.T) {
	defer func(old int) { umask = old; unix.Umask(old) }(unix.Umask(0o077))
	umask = 0o077
	dir := t.TempDir() // which only this user can enter
	like := Info{UID: self().UID, GID: self().GID, Mode: 0o770}
	if self().Privileged && runtime.GOOS == "linux" {
		like.UID, like.GID = 4321, 4322
	} else if parent, _ := (OS{}).Stat(dir); runtime.GOOS == "darwin" {
		like.GID = parent.GID
	}
	for name, create := range map[string]func(string) error{
		"file":      func(path string) error { return os.WriteFile(path, nil, like.Mode) },
		"directory": func(path string) error { return os.Mkdir(path, like.Mode) },
	} {
		path := filepath.Join(dir, name)
		if err := makeAs(like, func() error { return create(path) }); err != nil {
			t.Fatal(err)
		}
		wantAccess(t, path, like)
	}
}

func TestTheThreadIsItselfAgainAfterwards(t *testing.T) {
	if !self().Privileged || runtime.GOOS != "linux" {
		t.Skip("only root on Linux makes files as another user")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	dir := t.TempDir()
	err := OS{}.Mkdir(filepath.Join(dir, "theirs"), Info{UID: 4321, GID: 4321, Mode: 0o777})
	if err = errors.Join(err, os.Mkdir(filepath.Join(dir, "ours"), 0o777)); err != nil {
		t.Fatal(err)
	}
	wantAccess(t, filepath.Join(dir, "ours"), Info{UID: self().UID, GID: self().GID, Mode: fs.FileMode(0o777 &^ umask)})
}

func TestADirectoryKeepsSetgid(t *testing.T) {
	outer := filepath.Join(t.TempDir(), "outer")
	inner := filepath.Join(outer, "inner")
	plain := Info{UID: self().UID, GID: self().GID, Mode: 0o775}
	setgid := plain
	setgid.Mode |= fs.ModeSetgid
	if err := errors.Join(OS{}.Mkdir(outer, setgid), OS{}.Mkdir(inner, plain), OS{}.SetAccess(outer, setgid)); err != nil {
		t.Fatal(err)
	}
	if wantAccess(t, outer, setgid); runtime.GOOS == "linux" {
		wantAccess(t, inner, setgid)
	}
}
