package change

import (
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
)

// Loss is what a plan costs. Any of it needs the user's consent.
type Loss struct {
	// Records would become unreadable, now or at the broker's next pass, beyond
	// what their topic's stored policy already allows.
	Records []Lost
	// Risks are sentences on dangers that are not a loss of known records, such as a stale copy of the configs.
	Risks []string
}

// Lost is the records that one partition loses for one cause.
type Lost struct {
	store.TopicPartition
	// Offsets is nil if it is unknown which records go. The guards then assume the worst.
	Offsets *Offsets `json:"offsets"`
	// Bytes is their size, or 0 if that is unknown.
	Bytes int64 `json:"size_bytes,omitempty"`
	// Cause completes the sentence "The topic loses these records: ...".
	Cause string `json:"cause"`
	// Later is set if kdir only changes a setting, and the broker removes the records.
	Later bool `json:"by_broker"`
	// AtMost is set if some records within Offsets may stay, as in a compaction.
	AtMost bool `json:"at_most"`
	// Onward is set if all records after Offsets go too, and it is unknown how many there are.
	Onward bool `json:"onward,omitempty"`
}

// Risky returns the loss of a plan that loses no record.
func Risky(risks ...string) Loss { return Loss{Risks: risks} }

// Join returns the losses as one. A risk that several share is stated once.
func Join(losses ...Loss) (all Loss) {
	seen := map[string]bool{}
	for _, loss := range losses {
		all.Records = append(all.Records, loss.Records...)
		for _, risk := range loss.Risks {
			if !seen[risk] {
				seen[risk], all.Risks = true, append(all.Risks, risk)
			}
		}
	}
	return all
}

// IsZero reports whether the plan needs no consent.
func (l Loss) IsZero() bool { return len(l.Records)+len(l.Risks) == 0 }

// Deferred returns the part of the loss that the broker carries out later.
func (l Loss) Deferred() Loss {
	return Loss{Records: slices.DeleteFunc(slices.Clone(l.Records), func(lost Lost) bool { return !lost.Later })}
}

// Sentences states the loss for people: one sentence for each topic and cause, and then the risks.
func (l Loss) Sentences() []string {
	const maxSentences = 10
	totals := totalsOf(l.Records)
	var sentences []string
	for _, total := range totals[:min(len(totals), maxSentences)] {
		sentences = append(sentences, total.String())
	}
	if more := len(totals) - maxSentences; more > 0 {
		sentences = append(sentences,
			fmt.Sprintf("There are %s more such losses, which --dry-run -o json lists.", units.FormatCount(more)))
	}
	return append(sentences, l.Risks...)
}

// topicLoss adds up the partitions of one topic that lose records for the same cause.
type topicLoss struct {
	first           Lost
	ranges          int
	offsets, bytes  int64
	unknown, atMost bool
}

func totalsOf(records []Lost) (totals []*topicLoss) {
	type key struct {
		topic, cause string
		later        bool
	}
	byKey := map[key]*topicLoss{}
	for _, lost := range records {
		k := key{lost.Topic, lost.Cause, lost.Later}
		if byKey[k] == nil {
			byKey[k] = &topicLoss{first: lost}
			totals = append(totals, byKey[k])
		}
		total := byKey[k]
		total.ranges++
		total.offsets += lost.Offsets.Count()
		total.bytes += lost.Bytes
		total.unknown, total.atMost = total.unknown || lost.Offsets == nil, total.atMost || lost.AtMost
	}
	return totals
}

func (t *topicLoss) String() string {
	who, what := "Topic "+t.first.Topic, "the records at "+ui.Count(t.offsets, "offset")
	if t.ranges == 1 {
		who, what = "Partition "+t.first.String(), "the records at "+t.first.Offsets.Named()
		if t.first.Offsets.Count() == 1 {
			what = "the record at " + t.first.Offsets.Named()
		}
	}
	if t.bytes > 0 {
		what += " (" + units.FormatSize(t.bytes) + ")"
	}
	verb := "permanently loses"
	switch {
	case t.unknown:
		verb, what = "may permanently lose", "any of its records"
	case t.first.Onward && t.ranges == 1:
		what = "whatever it held from offset " + ui.Int(t.first.Offsets.First) + " on"
	case t.first.Onward:
		what = "the newest records of " + ui.Count(t.ranges, "partition")
	case t.atMost:
		verb, what = "may permanently lose", "any of "+what
	}
	if t.first.Later {
		what += " at the broker's next pass"
	}
	return fmt.Sprintf("%s %s %s: %s.", who, verb, what, t.first.Cause)
}
