package storetest

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// ExpectedRecord is a record as Kafka's consumer saw it. Nil bytes are null.
// It also decodes a line of `records read -o json --encoding base64`.
type ExpectedRecord struct {
	Topic     string           `json:"topic"`
	Partition int32            `json:"partition"`
	Offset    int64            `json:"offset"`
	Timestamp int64            `json:"timestamp"`
	Key       []byte           `json:"key"`
	Value     []byte           `json:"value"`
	Headers   []ExpectedHeader `json:"headers"`
}

// ExpectedHeader is one header of an ExpectedRecord.
type ExpectedHeader struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// State is what Kafka's admin client reported about a fixture.
type State struct {
	Topics     []TopicState
	Partitions []PartitionState
	Commits    []CommitState
}

// TopicState is a topic with every effective config.
type TopicState struct {
	Topic      string                 `json:"topic"`
	ID         string                 `json:"id"`
	Partitions int                    `json:"partitions"`
	Configs    map[string]ConfigState `json:"configs"`
}

// ConfigState is a config's value and Kafka's name for its source.
type ConfigState struct {
	Value  string `json:"value"`
	Source string `json:"source"`
}

// PartitionState is the range of offsets that a partition served.
type PartitionState struct {
	Topic          string `json:"topic"`
	Partition      int32  `json:"partition"`
	LogStartOffset int64  `json:"log_start_offset"`
	LogEndOffset   int64  `json:"log_end_offset"`
}

// CommitState is a group's committed offset on one partition.
type CommitState struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// ExpectedNow returns the time to pass as --now for the fixture unpacked in dir.
func ExpectedNow(t testing.TB, dir string) time.Time {
	t.Helper()
	now, err := time.Parse(time.RFC3339, strings.TrimSpace(string(readExpected(t, dir, "now"))))
	if err != nil {
		t.Fatal(err)
	}
	return now
}

// ExpectedRecords returns what a read_uncommitted consumer got from the fixture
// unpacked in dir, by topic, partition and offset.
func ExpectedRecords(t testing.TB, dir string) []ExpectedRecord {
	t.Helper()
	return JSONLines[ExpectedRecord](t, readExpected(t, dir, "records.jsonl"))
}

// ExpectedCommitted is ExpectedRecords for a read_committed consumer.
func ExpectedCommitted(t testing.TB, dir string) []ExpectedRecord {
	t.Helper()
	return JSONLines[ExpectedRecord](t, readExpected(t, dir, "committed.jsonl"))
}

// ExpectedState returns the admin client's view of the fixture unpacked in dir.
func ExpectedState(t testing.TB, dir string) State {
	t.Helper()
	var state State
	for line := range bytes.Lines(readExpected(t, dir, "state.jsonl")) {
		kind := JSONLines[struct{ Type string }](t, line)[0].Type
		switch kind {
		case "topic":
			state.Topics = append(state.Topics, JSONLines[TopicState](t, line)...)
		case "partition":
			state.Partitions = append(state.Partitions, JSONLines[PartitionState](t, line)...)
		case "commit":
			state.Commits = append(state.Commits, JSONLines[CommitState](t, line)...)
		default:
			t.Fatalf("state.jsonl has a line of unknown type %q", kind)
		}
	}
	return state
}

// JSONLines decodes one T from each line of data.
func JSONLines[T any](t testing.TB, data []byte) []T {
	t.Helper()
	var values []T
	for line := range bytes.Lines(data) {
		var value T
		if err := json.Unmarshal(line, &value); err != nil {
			t.Fatalf("line %d: %v: %.200s", len(values)+1, err, line)
		}
		values = append(values, value)
	}
	return values
}

func readExpected(t testing.TB, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "expected", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}
