package change

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdir/store/storetest"
)

var (
	testRun = Run{
		Time:    time.Unix(1798175619, 0).UTC(),
		User:    "kafka",
		Command: "kdir retention run",
		LogDirs: []string{"data"},
	}
	testChanges = []Change{
		{Action: "delete_segment", Topic: "sized", Partition: new(int32), Offsets: &Offsets{0, 164}, Bytes: 10083},
	}
)

// A line that version 1 wrote must keep every field, with its value, in each later version.
func TestTheFormatsOfTheFixtures(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	old := storetest.OK(os.ReadFile("testdata/version1.jsonl"))
	storetest.Must(t, os.WriteFile(path, old, 0o600))
	log := storetest.OK(OpenLog(path))
	log.id = "RUN"
	storetest.Must(t, errors.Join(log.Begin(testRun, testChanges), log.End(testRun, testChanges, nil), log.Close()))

	written := storetest.OK(os.ReadFile(path))
	if diff := cmp.Diff(string(old)+string(storetest.OK(os.ReadFile("testdata/version2.jsonl"))), string(written)); diff != "" {
		t.Error(diff)
	}
	var before, after map[string]json.RawMessage
	storetest.Must(t, errors.Join(json.Unmarshal(old, &before), json.Unmarshal(bytes.Split(written, []byte("\n"))[2], &after)))
	for field, value := range before {
		if !bytes.Equal(after[field], value) {
			t.Errorf("%s was %s, and is %s", field, value, after[field])
		}
	}
}

func TestAFullDiskStopsNoRunAndLosesNoLine(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("this system has no /dev/full")
	}
	log := storetest.OK(OpenLog("/dev/full"))
	defer log.Close()
	storetest.Must(t, log.Begin(testRun, testChanges))
	if err := log.End(testRun, testChanges, nil); err == nil || !strings.Contains(err.Error(), `"action":"delete_segment"`) {
		t.Errorf("the error does not hold the lines: %v", err)
	}
}

func TestAReaderThatLeftIsAnError(t *testing.T) {
	reader, writer, err := os.Pipe()
	storetest.Must(t, err)
	log := &Log{file: writer, unwritten: &bytes.Buffer{}}
	defer log.Close()
	storetest.Must(t, errors.Join(log.Begin(testRun, testChanges), reader.Close()))
	if err := log.End(testRun, testChanges, nil); err == nil || errors.Is(err, syscall.EPIPE) {
		t.Errorf("got %v, want an error that cannot pass for a closed standard output", err)
	}
}
