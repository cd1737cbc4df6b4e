package store_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kdir/store"
	"kdir/store/internal/vfs"
	"kdir/store/kraft"
	"kdir/store/storetest"
)

const brokerUID, brokerGID, otherUID = 54321, 54322, 54323

// ownedNode is a killed node of the broker's user, with those modes.
func ownedNode(t *testing.T, dirMode, fileMode fs.FileMode) *storetest.Disk {
	disk := storetest.LoadDisk(t, killedWithTail(t, func(b []byte, _ int) []byte { return b }))
	var own func(path string)
	own = func(path string) {
		mode := fileMode
		if storetest.OK(disk.Stat(path)).Mode.IsDir() {
			mode = dirMode
		}
		storetest.Must(t, disk.SetAccess(path, vfs.Info{UID: brokerUID, GID: brokerGID, Mode: mode}))
		for _, entry := range storetest.OK(disk.List(path)) {
			own(filepath.Join(path, entry.Name))
		}
	}
	own(disk.Root)
	return disk
}

func rollAndCreate(disk *storetest.Disk) error {
	if err := editEach(disk.Options(), "t", (*store.Editor).Roll); err != nil {
		return err
	}
	w, err := store.Lock(disk.Options())
	if err != nil {
		return err
	}
	created := store.NewPartition{
		TopicPartition: store.TopicPartition{Topic: "new"},
		TopicID:        kraft.UUID{1},
		DirPath:        w.Dirs[0].Path,
	}
	if w.Partition(created.TopicPartition) == nil {
		err = w.CreatePartitions([]store.NewPartition{created})
	}
	return errors.Join(err, w.Close())
}

func TestWhoMayWrite(t *testing.T) {
	const setgid = fs.ModeSetgid
	for name, c := range map[string]struct {
		dirMode, fileMode fs.FileMode
		user              []int // uid, gid and further groups; root if empty
		refusal           string
	}{
		"root":                         {0o750 | setgid, 0o640, nil, ""},
		"the broker's user":            {0o700, 0o600, []int{brokerUID, brokerGID}, ""},
		"fsGroup":                      {0o775 | setgid, 0o664, []int{otherUID, 0, brokerGID}, ""},
		"fsGroup, newer files":         {0o775 | setgid, 0o644, []int{otherUID, 0, brokerGID}, ""},
		"the same primary group":       {0o770, 0o660, []int{otherUID, brokerGID}, ""},
		"a member, without setgid":     {0o775, 0o664, []int{otherUID, otherUID, brokerGID}, "would have group 54323"},
		"a member who may only read":   {0o755 | setgid, 0o644, []int{otherUID, brokerGID}, "not open to it"},
		"a stranger, with open access": {0o777, 0o644, []int{otherUID, otherUID}, "not in the broker's group"},
	} {
		t.Run(name, func(t *testing.T) {
			disk := ownedNode(t, c.dirMode, c.fileMode)
			if c.user != nil {
				disk.RunAs(c.user[0], c.user[1], c.user[2:]...)
			}
			if c.refusal == "" {
				storetest.Sweep{Run: rollAndCreate, Survived: nothing, Completed: nothing}.Over(t, disk)
				return
			}
			var err error
			if writes := disk.Trace(func() { err = rollAndCreate(disk) }); len(writes) > 0 || !errors.Is(err, fs.ErrPermission) {
				t.Errorf("it wrote %v and ended with %v", writes, err)
			}
			wantError(t, err, c.refusal)
			wantError(t, err, "run as the broker's user 54321")
		})
	}
}

// nothing leaves the checking to the sweep's own check of owners and modes.
func nothing(*testing.T, *storetest.Disk) {}

func TestRootsFilesAreNoModel(t *testing.T) {
	disk := ownedNode(t, 0o755, 0o644)
	log := logNamed(storetest.OK(store.Open(disk.Options())), "t", 0)
	for _, path := range []string{log.Active().Log.Path(), log.Dir.IdentityPath()} {
		storetest.Must(t, disk.SetAccess(path, vfs.Info{Mode: 0o644}))
	}
	storetest.Sweep{Run: rollAndCreate, Survived: nothing, Completed: nothing}.Over(t, disk)
}

func TestAMovedCopyIsTheBrokers(t *testing.T) {
	disk := storetest.LoadDisk(t, storetest.Fixture(t, "kraft-4.4-jbod-killed"))
	for _, d := range storetest.OK(store.Open(disk.Options())).Dirs {
		storetest.Must(t, disk.SetAccess(d.Path, vfs.Info{UID: brokerUID, GID: brokerGID, Mode: 0o755}))
	}
	w := storetest.OK(store.Lock(disk.Options()))
	defer w.Close()
	tp := w.Dirs[0].Partitions[0].TopicPartition
	storetest.Must(t, w.Move(t.Context(), tp, w.Dirs[1].Path, store.MoveOptions{Config: defaultLogConfig, Now: time.Now()}))
	for _, a := range storetest.OK(w.Partition(tp).Log()).Accesses() {
		if a.Owner() != (store.Owner{UID: brokerUID, GID: brokerGID}) {
			t.Errorf("%s belongs to %v", strings.TrimPrefix(a.Path, disk.Root), a.Owner())
		}
	}
}
