package balance

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/core/live"
	"kdir/store"
)

// A note is this prefix, its version, a space and JSON.
const (
	notePrefix  = "kdir-balance/"
	noteVersion = notePrefix + "1 "
)

// note has one of its fields.
type note struct {
	// Run is the random id of the process that is at work. It stops when it finds its note gone.
	Run  string    `json:"run,omitempty"`
	Rate *rateNote `json:"rate,omitempty"`
	Step *step     `json:"step,omitempty"`
}

// rateNote says that kdir has set a broker's config.
type rateNote struct {
	Broker int32   `json:"broker"`
	Key    string  `json:"key"`
	Was    *string `json:"was"` // nil if the broker had none of its own
}

// step is one request to Kafka about one partition: a reassignment, or a move between dirs.
type step struct {
	store.TopicPartition
	// From and To are the replicas of a reassignment.
	From []int32 `json:"from,omitempty"`
	To   []int32 `json:"to,omitempty"`
	// Dirs says where brokers are to put their replica.
	Dirs  map[int32]string `json:"dirs,omitempty"`
	Bytes int64            `json:"bytes"` // of one replica
	// Throttled are the entries that kdir has added to the topic's lists, by config.
	Throttled map[string][]string `json:"throttled,omitempty"`

	moves []Move // how the report shows it
}

func without(ids, others []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(others, id) })
}

// receivers are the brokers that write a copy.
func (s *step) receivers() []int32 {
	if s.To == nil {
		return slices.Sorted(maps.Keys(s.Dirs))
	}
	return without(s.To, s.From)
}

func (s *step) brokers() []int32 { return slices.Concat(s.From, s.receivers()) }

// owns reports whether a reassignment in flight is this step.
func (s *step) owns(r live.Reassignment) bool {
	target := without(r.Replicas, r.Removing)
	return len(target) == len(s.To) && len(without(target, s.To)) == 0
}

// journal is the notes in the cluster, by their text.
type journal map[string]note

func (n note) text() string {
	data, _ := json.Marshal(n) // numbers and strings cannot fail
	return noteVersion + string(data)
}

func readJournal(ctx context.Context, client *live.Client) (journal, error) {
	texts, err := client.Notes(ctx, live.AnyBroker, notePrefix)
	if err != nil {
		return nil, fmt.Errorf("the notes of an earlier run: %w", err)
	}
	return parseJournal(texts)
}

func parseJournal(texts []string) (journal, error) {
	j := journal{}
	for _, text := range texts {
		var n note
		data, known := strings.CutPrefix(text, noteVersion)
		if !known || json.Unmarshal([]byte(data), &n) != nil {
			return nil, fmt.Errorf(
				"the cluster has a note that this kdir cannot read, the client quota %.200q; finish that run with the kdir that began it",
				text,
			)
		}
		j[text] = n
	}
	return j, nil
}

func (j journal) texts(wanted func(note) bool) (texts []string) {
	for _, text := range slices.Sorted(maps.Keys(j)) {
		if wanted(j[text]) {
			texts = append(texts, text)
		}
	}
	return texts
}

func isRun(n note) bool  { return n.Run != "" }
func isRate(n note) bool { return n.Rate != nil }
func isStep(n note) bool { return n.Step != nil }

func (j journal) steps() (steps []*step) {
	for _, text := range j.texts(isStep) {
		steps = append(steps, j[text].Step)
	}
	return steps
}

// change writes to the cluster, and then to j.
func (j journal) change(ctx context.Context, client *live.Client, add []note, remove []string) error {
	texts := make([]string, len(add))
	for i, n := range add {
		texts[i] = n.text()
	}
	if err := client.ChangeNotes(ctx, texts, remove); err != nil {
		return fmt.Errorf("the notes of this run, which the cluster keeps as client quotas: %w", err)
	}
	for i, n := range add {
		j[texts[i]] = n
	}
	for _, text := range remove {
		delete(j, text)
	}
	return nil
}
