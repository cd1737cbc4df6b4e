package store_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"kdir/store"
	"kdir/store/internal/vfs"
	"kdir/store/kraft"
	"kdir/store/storetest"
)

func firstMetadataSegment(root string) string {
	return filepath.Join(root, "data", "__cluster_metadata-0", "00000000000000000000.log")
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	file := storetest.OK(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))
	_, err := file.WriteString(text)
	storetest.Must(t, errors.Join(err, file.Close()))
}

func createTopic(w *store.Writer) error {
	return w.AppendMetadata(time.Now(), []kraft.Encodable{&kraft.TopicRecord{Name: "a", ID: kraft.NewUUID()}})
}

func TestNoWriteFollowsAControllerThatStartedMeanwhile(t *testing.T) {
	writes := map[string]func(*store.Writer, *store.Metadata) error{
		"append":            func(w *store.Writer, _ *store.Metadata) error { return createTopic(w) },
		"cut the torn tail": func(w *store.Writer, m *store.Metadata) error { _, err := w.Edit(m.Log, defaultIndexing); return err },
		"reset the vote":    (*store.Writer).ResetQuorumState,
		"rebuild epochs":    func(w *store.Writer, m *store.Metadata) error { return w.ReplaceEpochs(m.Log, nil) },
		"set aside":         func(w *store.Writer, m *store.Metadata) error { return w.SetAside(m.Log.Active().Log.Path()) },
	}
	controllers := map[string]func(t *testing.T, segment string){
		"appended": func(t *testing.T, segment string) { appendTo(t, segment, "its records") },
		"voted": func(t *testing.T, segment string) {
			appendTo(t, filepath.Join(filepath.Dir(segment), "quorum-state"), " ")
		},
		"rolled": func(t *testing.T, segment string) {
			storetest.Must(t, os.WriteFile(filepath.Join(filepath.Dir(segment), "00000000000000000001.log"), nil, 0o600))
		},
		// The search of other processes skips this one, as it does over another user's.
		"only opened the log": func(t *testing.T, segment string) {
			if runtime.GOOS != "linux" {
				t.Skip("only Linux has leases")
			}
			file := storetest.OK(os.OpenFile(segment, os.O_RDWR, 0))
			t.Cleanup(func() { _ = file.Close() })
		},
	}
	for writeName, write := range writes {
		for controllerName, controller := range controllers {
			t.Run(writeName+"/"+controllerName, func(t *testing.T) {
				root := storetest.Build(t, storetest.Node{})
				segment := firstMetadataSegment(root)
				if writeName == "cut the torn tail" {
					appendTo(t, segment, "torn")
				}
				w := storetest.OK(store.Lock(storetest.Options(root)))
				defer w.Close()
				storetest.Must(t, w.CheckMetadataWritable())
				controller(t, segment)
				before := storetest.OK(os.ReadFile(segment))
				if err := write(w, storetest.OK(w.Metadata())); !errors.Is(err, store.ErrInUse) {
					t.Errorf("got %v", err)
				}
				if !bytes.Equal(before, storetest.OK(os.ReadFile(segment))) {
					t.Error("the segment has changed")
				}
			})
		}
	}
}

// hookedDisk runs a function around the opening of a file for writing in place.
type hookedDisk struct {
	vfs.OS
	update func(path string) (vfs.Writer, error)
}

func (d hookedDisk) Update(path string) (vfs.Writer, error) { return d.update(path) }

func TestAnAppendSeesRecordsThatCameAsItOpenedTheSegment(t *testing.T) {
	root := storetest.Build(t, storetest.Node{})
	options := storetest.Options(root)
	options.FS = hookedDisk{update: func(path string) (vfs.Writer, error) {
		appendTo(t, path, "its records")
		return vfs.OS{}.Update(path)
	}}
	w := storetest.OK(store.Lock(options))
	defer w.Close()
	err := createTopic(w)
	if left := storetest.OK(os.ReadFile(firstMetadataSegment(root))); !errors.Is(err, store.ErrInUse) ||
		!bytes.HasSuffix(left, []byte("its records")) {
		t.Errorf("got %v, and the segment ends in %q", err, left[len(left)-11:])
	}
}

func TestOthersWaitWhileASegmentIsWritten(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has leases")
	}
	segment := firstMetadataSegment(storetest.Build(t, storetest.Node{}))
	file := storetest.OK(vfs.OS{}.Update(segment))
	vfs.KeepOthersOut(file)
	if _, err := os.OpenFile(segment, os.O_RDWR|syscall.O_NONBLOCK, 0); !errors.Is(err, syscall.EWOULDBLOCK) {
		t.Errorf("opening it gave %v", err)
	}
	storetest.Must(t, file.Close())
	appendTo(t, segment, "its records")
}

func TestLeasesProveThatNobodyWritesOnlyWhileNobodyDoes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has leases")
	}
	segment := firstMetadataSegment(storetest.Build(t, storetest.Node{}))
	dir := filepath.Dir(segment)
	own := storetest.OK(vfs.OS{}.Update(segment))
	defer own.Close()
	proves := func() bool {
		return vfs.ProvesNoWriter(vfs.OS{}, dir, map[string]vfs.Writer{filepath.Base(segment): own})
	}
	if proves() {
		t.Error("an own file without a lease counts as proof")
	}
	vfs.KeepOthersOut(own)
	for range 2 { // asking must not break the lease
		if !proves() {
			t.Error("there is no proof though nobody else writes")
		}
	}
	other := storetest.OK(os.OpenFile(filepath.Join(dir, "quorum-state"), os.O_WRONLY, 0))
	defer other.Close()
	if proves() {
		t.Error("a file that is open for writing was missed")
	}
}
