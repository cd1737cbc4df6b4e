package settings

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

type ownedFile struct {
	fs.FileInfo
	owner uint32
	mode  fs.FileMode
}

func (f ownedFile) Sys() any          { return &syscall.Stat_t{Uid: f.owner} }
func (f ownedFile) Mode() fs.FileMode { return f.mode }

func TestWhoseFileIsTrusted(t *testing.T) {
	const root, ann, bob = 0, 1000, 1001
	for name, c := range map[string]struct {
		me         user
		link, file uint32
		mode       fs.FileMode
		trusted    bool
	}{
		"my own":              {user{id: ann}, ann, ann, 0o664, true},
		"root's":              {user{id: ann}, root, root, 0o644, true},
		"mine, under sudo":    {user{beforeSudo: ann}, ann, ann, 0o644, true},
		"another's":           {user{id: ann}, bob, bob, 0o644, false},
		"another's, for root": {user{}, bob, bob, 0o600, false},
		"another's link":      {user{id: ann}, bob, ann, 0o644, false},
		"a link to another's": {user{id: ann}, ann, bob, 0o644, false},
		"world-writable":      {user{id: ann}, ann, ann, 0o646, false},
	} {
		err := c.me.checkTrusted(fileName, ownedFile{owner: c.link}, ownedFile{owner: c.file, mode: c.mode})
		if (err == nil) != c.trusted {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// A loop of links stands in for a closed directory, which root could read.
func TestAPlaceThatCannotBeSearchedIsAnError(t *testing.T) {
	config := t.TempDir()
	if err := os.Symlink("kdir", filepath.Join(config, "kdir")); err != nil {
		t.Fatal(err)
	}
	_, err := LoadAll("", func(name string) string { return map[string]string{"XDG_CONFIG_HOME": config}[name] }, nil)
	if err == nil || !strings.Contains(err.Error(), "may hold guards") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnotherUsersHomeMayBeClosed(t *testing.T) {
	home, me := t.TempDir(), user{id: os.Geteuid()}
	other, unseen := user{id: me.id + 1}, filepath.Join(home, ".config", "kdir")
	if me.isOtherUsersDir(home, unseen) || !other.isOtherUsersDir(home, unseen) || other.isOtherUsersDir(home, home) {
		t.Error("only an inaccessible directory in another user's home is left over")
	}
}
