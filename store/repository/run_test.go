package repository

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/store/internal/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDir(t *testing.T) *Dir {
	files, path := vfs.OS{}, t.TempDir()
	model, err := files.Stat(path)
	must(t, err)
	return &Dir{Path: path, FS: files, DirModel: model, FileModel: model}
}

// interrupting runs a step just before the next snapshot is stored.
type interrupting struct {
	Storage
	step func()
}

func (s *interrupting) Put(ctx context.Context, name string, content []byte) error {
	if step := s.step; step != nil && strings.HasPrefix(name, snapshotsDir) {
		s.step = nil
		step()
	}
	return s.Storage.Put(ctx, name, content)
}

func TestTheNewestSnapshotHasARunThatWasOvertakenByOneItHadMerged(t *testing.T) {
	storage := &interrupting{Storage: newDir(t)}
	repository, err := OpenOrNew(t.Context(), storage, Options{})
	must(t, err)
	begin := func(topic string) (commit func()) {
		run, err := repository.Begin(t.Context(), RunOptions{})
		must(t, err)
		t.Cleanup(func() { must(t, run.Close()) })
		run.id.tag = strings.Repeat(topic, tagLength)
		s := &Snapshot{Topics: []Topic{{Name: topic, PartitionCount: 1, Partitions: []Partition{{Run: run.ID()}}}}}
		return func() { must(t, run.Commit(s)) }
	}
	commitA, commitZ := begin("a"), begin("z")
	commitZ()
	storage.step = commitZ // as it does after it has found a third run
	commitA()

	listed, err := repository.List(t.Context())
	must(t, err)
	if newest := listed[len(listed)-1]; !slices.Equal(newest.Names, []string{"a", "z"}) {
		t.Errorf("the newest snapshot, %s, has %v", newest.ID, newest.Names)
	}
}

func TestARunTakesAPlaceThatOtherFirstRunsAreJustBeginning(t *testing.T) {
	for paths, isTaken := range map[string]bool{
		"runs": true, "runs/000001-abcdefgh.begun data": true, "runs data": false, "runs/notes": false, "data": false,
	} {
		dir := newDir(t)
		for path := range strings.FieldsSeq(paths) {
			must(t, os.MkdirAll(filepath.Join(dir.Path, path), 0o700))
		}
		if _, err := OpenOrNew(t.Context(), dir, Options{}); (err == nil) != isTaken {
			t.Errorf("with %s: %v", paths, err)
		}
	}
}
