package storetest

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"kdir/store/internal/vfs"
)

// sweptOwner replaces root as the broker's user and group, since a file
// that nobody gave an owner would look like one of root's.
const sweptOwner = 4321

// RunAs makes an ordinary user the one who writes from now on. At first that is root.
// The disk gives new entries the owner that the user can give; it enforces no permissions.
func (d *Disk) RunAs(uid, gid int, groups ...int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.user = vfs.User{UID: uid, GID: gid, Groups: groups}
}

// User implements the file system.
func (d *Disk) User() vfs.User {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.user
}

// walk visits n and everything below it, parents first.
func (n *inode) walk(path string, parent *inode, visit func(path string, parent, n *inode)) {
	visit(path, parent, n)
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		n.entries[name].walk(filepath.Join(path, name), n, visit)
	}
}

func (d *Disk) walk(visit func(path string, parent, n *inode)) {
	if root, err := d.find("walk", d.Root); err == nil {
		root.walk(".", root, visit)
	}
}

// accessRule is what a sweep asks of every entry that an operation made or gave a new owner or mode.
type accessRule struct {
	uid, gid int                  // the broker's: those of Root
	modes    map[fs.FileMode]bool // what the entries had before, with the owner's rights
}

// watchAccess takes the disk as it is for the broker's own work.
func (d *Disk) watchAccess() accessRule {
	rule, allRoots := accessRule{modes: map[fs.FileMode]bool{}}, false
	d.walk(func(path string, _, n *inode) {
		if path == "." {
			allRoots = n.info.UID == 0 && len(n.entries) > 0 // a node made from nothing is its maker's
		}
		if allRoots && n.info.UID == 0 {
			n.info.UID, n.info.GID = sweptOwner, sweptOwner
		}
		if path == "." {
			rule.uid, rule.gid = n.info.UID, n.info.GID
		}
		n.made = false
		rule.modes[withOwnersRights(n.info.Mode)] = true
		if n.info.Mode.IsDir() && len(n.entries) == 0 { // its first file has no other model
			rule.modes[n.info.Mode.Perm()&^0o111] = true
		}
	})
	return rule
}

func withOwnersRights(mode fs.FileMode) fs.FileMode {
	if mode.IsDir() {
		return mode&^fs.ModeSetgid | 0o700
	}
	return mode | 0o600
}

// firstFaults describes the first state with entries that the broker could not use, or would not have made so.
func (r accessRule) firstFaults(states []Crash) (faults string) {
	for _, state := range states {
		state.walk(func(path string, parent, n *inode) {
			if !n.made {
				return
			}
			if fault := r.fault(state.user, parent.info, n.info); fault != "" {
				faults += fmt.Sprintf("%s, with owner %d:%d and mode %v, %s\n", path, n.info.UID, n.info.GID, n.info.Mode, fault)
			}
		})
		if faults != "" {
			return faults + "that was after " + state.When
		}
	}
	return ""
}

func (r accessRule) fault(writer vfs.User, dir, entry vfs.Info) string {
	rights := withOwnersRights(entry.Mode.Type()).Perm()
	shared := !writer.Privileged && entry.UID == writer.UID && entry.UID != r.uid
	if shared {
		rights >>= 3
	}
	switch {
	case entry.GID != r.gid, entry.UID != r.uid && !shared:
		return fmt.Sprintf("does not belong to the broker, %d:%d", r.uid, r.gid)
	case entry.Mode&rights != rights:
		return "is closed to the broker"
	case entry.Mode.IsDir() && dir.Mode&^entry.Mode&fs.ModeSetgid != 0:
		return "has lost the setgid bit"
	}
	for mode := range r.modes {
		if shared {
			mode |= rights
		}
		if mode == withOwnersRights(entry.Mode) {
			return ""
		}
	}
	return "has a mode that none of the broker's has"
}
