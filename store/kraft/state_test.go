package kraft

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func mark(recordType int) []byte {
	w := newFrame(recordType, 0)
	w.noTags()
	return w.bytes
}

func scramValue(user, key string) []byte {
	w := newFrame(typeSCRAM, 0)
	w.string(user)
	w.int8(1)
	for range 3 {
		w.string(key)
	}
	w.int32(4096)
	w.noTags()
	return w.bytes
}

func quotaValue(remove int8, entity ...string) []byte {
	w := newFrame(typeQuota, 0)
	w.uvarint(len(entity) + 1)
	for _, kind := range entity {
		w.string(kind)
		w.string("ann")
		w.noTags()
	}
	w.string("request_percentage")
	w.int64(0)
	w.int8(remove)
	w.noTags()
	return w.bytes
}

func stateHistory() [][]byte {
	topic := func(name string, id byte) []byte { return (&TopicRecord{name, UUID{id}}).Encode(0) }
	config := func(resource ResourceType, name, key, value string) []byte {
		return (&ConfigRecord{resource, name, key, &value}).Encode(0)
	}
	return [][]byte{
		(&FeatureLevelRecord{FeatureMetadataVersion, Level39}).Encode(0),
		topic("deleted", 1), config(ResourceTopic, "deleted", "retention.ms", "1"), (&RemoveTopicRecord{UUID{1}}).Encode(0),
		mark(typeBeginTransaction), topic("aborted", 2), scramValue("aborted", "k"), mark(typeAbortTransaction),
		mark(typeBeginTransaction), topic("kept", 3), mark(typeEndTransaction),
		config(ResourceTopic, "kept", "retention.ms", "1"), config(ResourceTopic, "kept", "retention.ms", "2"),
		config(ResourceBroker, "1", "ssl.key.password", "hunter2"), config(32, "workers", "share.auto.offset.reset", "earliest"),
		scramValue("ann", "hunter2-old"), scramValue("ann", "hunter2-new"),
		quotaValue(0, "user", "client-id"), quotaValue(1, "client-id", "user"), producerIDsValue(7000),
		mark(typeBeginTransaction), topic("open", 4), scramValue("open", "k"),
	}
}

func replayState(t *testing.T, watch func(Change), values [][]byte) *State {
	s := NewState()
	s.Watch = watch
	for _, value := range values {
		if err := s.ApplyValue(value); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestStateKeepsOnlyWhatIsInForce(t *testing.T) {
	history := stateHistory()
	want := [][]byte{history[0], history[14], history[16], history[13], history[9], history[12], history[19]}
	if got := replayState(t, nil, history).Values(); !slices.EqualFunc(want, got, bytes.Equal) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestChangesHaveOldValuesAndNoSecret(t *testing.T) {
	var lines strings.Builder
	text := func(value *string) string {
		if value == nil {
			return "-"
		}
		return *value
	}
	replayState(t, func(c Change) { fmt.Fprintln(&lines, c.Kind, c.Topic+c.Subject, text(c.Old), ">", text(c.New)) },
		stateHistory())
	for _, want := range []string{
		"topic_deleted deleted id AQAAAAAAAAAAAAAAAAAAAA, partitions 0, retention.ms=1 > -", "config keptretention.ms 1 > 2",
		"config broker 1: ssl.key.password - > (hidden)", "config group workers: share.auto.offset.reset - > earliest",
		"scram_credential ann: SCRAM-SHA-256 (hidden) > (hidden)", `quota client-id="ann",user="ann": request_percentage 0 > -`,
	} {
		if !strings.Contains(lines.String(), want+"\n") {
			t.Errorf("no %q in:\n%s", want, &lines)
		}
	}
	for _, unwanted := range []string{"hunter2", "aborted", "open"} {
		if strings.Contains(lines.String(), unwanted) {
			t.Errorf("%q is in:\n%s", unwanted, &lines)
		}
	}
}

// FuzzState requires that what a state writes reads back as the same.
func FuzzState(f *testing.F) {
	for _, value := range stateHistory() {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		s := replayState(t, func(Change) {}, stateHistory()[:20])
		if s.ApplyValue(value) != nil {
			return
		}
		if values := s.Values(); !slices.EqualFunc(values, replayState(t, nil, values).Values(), bytes.Equal) {
			t.Errorf("%q does not read back", values)
		}
	})
}
