package vfs

import (
	"io/fs"
	"slices"
)

// AccessBits are the bits of a mode that a new file or directory takes from its model.
const AccessBits = fs.ModePerm | fs.ModeSetgid

// User is who writes to a file system.
type User struct {
	UID, GID int
	Groups   []int // besides GID
	// Privileged is set if the user may give files to others, as root may.
	Privileged bool
}

// InGroup reports whether the user is a member of a group.
func (u User) InGroup(gid int) bool { return gid == u.GID || slices.Contains(u.Groups, gid) }

// GroupIn returns the group with which the user's new entries in dir begin.
func (u User) GroupIn(dir Info) int {
	if dir.Mode&fs.ModeSetgid != 0 {
		return dir.GID
	}
	return u.GID
}

// Nearest returns the owner and mode nearest to like's that the user can give a
// new entry. Where the owner cannot be kept, the group gets the owner's rights.
func (u User) Nearest(like Info) Info {
	if u.Privileged || like.UID == u.UID {
		return like
	}
	if u.InGroup(like.GID) {
		like.Mode |= like.Mode & 0o700 >> 3
	}
	like.UID = u.UID
	return like
}
