package store_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/storetest"
)

// rawMetadata stands in for a record that kdir never writes.
type rawMetadata struct {
	kraft.TopicRecord
	value []byte
}

func (r *rawMetadata) Encode(int16) []byte { return r.value }

func appendMetadata(dir string, r kraft.Encodable) error {
	w, err := store.Lock(storetest.Options(dir))
	if err != nil {
		return err
	}
	defer w.Close()
	return w.AppendMetadata(time.Now(), []kraft.Encodable{r})
}

func TestAppendMetadataRefusesALogThatWouldLoseIt(t *testing.T) {
	for want, last := range map[string]kraft.Encodable{
		"open transaction":       &rawMetadata{value: []byte{1, 23, 0, 0}},
		"knows the levels up to": &kraft.FeatureLevelRecord{Name: kraft.FeatureMetadataVersion, Level: kraft.LevelLatest + 1},
	} {
		dir := storetest.Build(t, storetest.Node{})
		if err := appendMetadata(dir, last); err != nil {
			t.Fatal(err)
		}
		if err := appendMetadata(dir, &kraft.TopicRecord{Name: "a"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAppendMetadataRefusesACopyThatIsNotTheVoter(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	reformatted := "version=1\nnode.id=1\ncluster.id=x\ndirectory.id=" + kraft.NewUUID().String()
	if err := os.WriteFile(filepath.Join(dir, "data", "meta.properties"), []byte(reformatted), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := appendMetadata(dir, &kraft.TopicRecord{Name: "a"}); err == nil || !strings.Contains(err.Error(), "is not a voter") {
		t.Errorf("got %v", err)
	}
}

func TestAByteOrderMarkBeforeLogDirsIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte("\ufefflog.dirs=data\nlog.dir=other\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Open(store.Options{ServerProperties: path}); err == nil ||
		!strings.Contains(err.Error(), "byte order mark hides the first key, log.dirs") {
		t.Errorf("got %v", err)
	}
}
