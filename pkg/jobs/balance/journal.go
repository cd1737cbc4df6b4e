package balance

import (
	"maps"
	"slices"

	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/store"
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

// Format implements journal.Note.
func (note) Format() (string, int) { return "kdir-balance", 1 }

// IsRun implements journal.Note.
func (n note) IsRun() bool { return n.Run != "" }

func isRate(n note) bool { return n.Rate != nil }
func isStep(n note) bool { return n.Step != nil }

func stepsIn(j journal.Journal[note]) (steps []*step) {
	for _, text := range j.Texts(isStep) {
		steps = append(steps, j[text].Step)
	}
	return steps
}
