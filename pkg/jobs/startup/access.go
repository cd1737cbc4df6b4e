package startup

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/store"
)

// ParseUser reads a user's name or number. A number that this machine has no
// name for, as a container's, is taken for its group too.
func ParseUser(text string) (store.Owner, error) {
	found, err := user.Lookup(text)
	if number, parseErr := strconv.ParseUint(text, 10, 31); parseErr == nil {
		if found, err = user.LookupId(text); err != nil {
			return store.Owner{UID: int(number), GID: int(number)}, nil
		}
	}
	if err != nil {
		return store.Owner{}, failure.Invalid("this machine has no user %q; give a name or a number", text)
	}
	uid, _ := strconv.Atoi(found.Uid) // numbers on every system that kdir runs on
	gid, _ := strconv.Atoi(found.Gid)
	return store.Owner{UID: uid, GID: gid}, nil
}

// brokerUser goes by who owns most of the directories. A log dir that is not
// root's outvotes them, since root's files are what a start under sudo leaves.
func (s *survey) brokerUser() store.Owner {
	if s.options.User != nil {
		return *s.options.User
	}
	votes := map[store.Owner]int{}
	var leader store.Owner
	vote := func(owner store.Owner, weight int) {
		votes[owner] += weight
		if votes[owner] > votes[leader] {
			leader = owner
		}
	}
	for _, l := range s.logs {
		vote(l.Access().Owner(), 1)
	}
	rootLeads := leader.UID == 0
	for _, d := range s.dirs {
		if owner := d.Accesses()[0].Owner(); owner.UID != 0 && rootLeads {
			vote(owner, len(s.logs)+1)
		}
	}
	return leader
}

func (s *survey) checkAccess() {
	broker := s.brokerUser()
	for _, d := range s.dirs {
		s.addAt(d, accessFinding(d.Path, d.Accesses(), broker))
	}
	for _, l := range s.logs {
		accesses := []store.Access{l.Access()}
		if l.log != nil {
			accesses = l.log.Accesses()
		}
		s.addIn(l, accessFinding(l.Path, accesses, broker))
	}
}

// accessFinding covers one directory and its files.
func accessFinding(dir string, accesses []store.Access, broker store.Owner) *Finding {
	denied := slices.DeleteFunc(accesses, func(a store.Access) bool { return a.Allows(broker) })
	if len(denied) == 0 {
		return nil
	}
	first, name := denied[0], userName(broker.UID)
	f := &Finding{
		Kind:   NoAccess,
		Effect: FailsDir,
		Path:   first.Path,
		Detail: fmt.Sprintf("with owner %s and mode %04o, it is closed to the broker's user %s", userName(first.Owner().UID),
			first.Mode(), name),
	}
	if len(denied) > 1 {
		f.Detail += fmt.Sprintf(", like %s in %s", ui.Count(len(denied)-1, "more file"), filepath.Base(dir))
	}
	if broker.UID == 0 {
		f.Effect = Warning
		f.Detail += " but for root's privileges; name another user with --user"
	}
	self := os.Geteuid()
	switch {
	case slices.ContainsFunc(denied, store.Access.IsLink):
		f.Advice = "kdir follows no link when it writes, so fix what the link points at by hand."
	case self != 0 && (self != broker.UID || slices.ContainsFunc(denied, func(a store.Access) bool { return a.Owner().UID != self })):
		f.Advice = "Run kdir log-dirs repair as root, who alone can change an owner."
	default:
		f.fix = &fix{
			stage:  grantAccess,
			action: "grant_access",
			does:   fmt.Sprintf("open %s to %s", ui.Count(len(denied), "file"), name),
			run: quick(func(w *store.Writer) (err error) {
				for _, a := range denied {
					err = errors.Join(err, w.Grant(a, broker))
				}
				return err
			}),
		}
	}
	return f
}

func userName(uid int) string {
	if found, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return found.Username
	}
	return strconv.Itoa(uid)
}
