package settings

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"kdir/pkg/base/failure"
)

const (
	fileName  = "kdir.toml"
	systemDir = "/etc/kdir"
)

// LoadAll reads the file that the user named, if any, and then those in the working
// directory, the user's config directory and /etc/kdir. flagNames are the flags that they may set.
func LoadAll(named string, getenv func(string) string, flagNames []string) ([]*File, error) {
	me := currentUser(getenv)
	paths, err := me.find(getenv)
	if err != nil {
		return nil, err
	}
	if named != "" {
		paths = slices.Insert(paths, 0, named)
	}
	var files []*File
	var seen []fs.FileInfo
	for _, path := range paths {
		file, info, err := me.load(path, flagNames)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(seen, func(earlier fs.FileInfo) bool { return os.SameFile(earlier, info) }) {
			files, seen = append(files, file), append(seen, info)
		}
	}
	return files, nil
}

// user is who runs kdir.
type user struct {
	id int
	// beforeSudo is the user who became root, or else 0.
	beforeSudo int
}

func currentUser(getenv func(string) string) user {
	me := user{id: os.Geteuid()}
	if me.id == 0 {
		me.beforeSudo, _ = strconv.Atoi(getenv("SUDO_UID"))
	}
	return me
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// find lists the files in the usual places. A place that cannot be searched is an error, since a file there may hold a guard.
func (me user) find(getenv func(string) string) (paths []string, err error) {
	type place struct{ base, dir string }
	workingDir, _ := os.Getwd() // a missing working directory holds no file
	places := []place{{workingDir, "."}}
	if config, home := getenv("XDG_CONFIG_HOME"), getenv("HOME"); config != "" {
		places = append(places, place{config, filepath.Join(config, "kdir")})
	} else if home != "" {
		places = append(places, place{home, filepath.Join(home, ".config", "kdir")})
	}
	for _, p := range append(places, place{"/", systemDir}) {
		path := filepath.Join(p.dir, fileName)
		switch _, err := os.Lstat(path); {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		case errors.Is(err, fs.ErrPermission) && me.isOtherUsersDir(p.base, p.dir):
		case err != nil:
			return nil, failure.Invalid("cannot look for %s, which may hold guards: %w; let this user read its directory",
				path, errors.Unwrap(err))
		default:
			// Opening a pipe that someone else has put there would wait forever.
			if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
				return nil, failure.Invalid("%s is not a regular file; remove it", path)
			}
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// isOtherUsersDir reports whether dir is hidden inside another user's home or working directory,
// as after sudo -u or setpriv. What lies there is not this user's settings.
func (me user) isOtherUsersDir(base, dir string) bool {
	if _, err := os.Stat(dir); err == nil {
		return false
	}
	info, err := os.Stat(base)
	return err != nil || ownerOf(info) != me.id
}

// load checks the file that it has opened, so that nobody can swap it in between.
func (me user) load(path string, flagNames []string) (*File, fs.FileInfo, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, nil, failure.Invalid("%w", err)
	}
	defer opened.Close()
	info, err := opened.Stat()
	link, linkErr := os.Lstat(path)
	if err := cmp.Or(err, linkErr); err != nil {
		return nil, nil, err
	}
	if info.Mode().IsRegular() { // and not, say, the pipe of --settings <(...)
		if err := me.checkTrusted(path, link, info); err != nil {
			return nil, nil, err
		}
	}
	file, err := Read(opened, path, flagNames)
	return file, info, err
}

// checkTrusted refuses a file that another user can have written, since settings choose the target and what is deleted.
func (me user) checkTrusted(path string, link, file fs.FileInfo) error {
	for _, owner := range []int{ownerOf(link), ownerOf(file)} {
		if owner != 0 && owner != me.id && owner != me.beforeSudo {
			return failure.Invalid(
				"%s belongs to another user (uid %d), and settings decide what is deleted; if you trust it, chown it to root or to yourself",
				path,
				owner,
			)
		}
	}
	if file.Mode().Perm()&0o002 != 0 {
		return failure.Invalid(
			"every user can write %s, and settings decide what is deleted; check what it holds, then run chmod o-w on it",
			path,
		)
	}
	return nil
}
