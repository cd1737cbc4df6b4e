package delivery

import (
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/record"
)

// Expectation is how the audit knows what was sent.
type Expectation string

// The expectations.
const (
	FromRanges   Expectation = "ranges"
	FromList     Expectation = "list"
	FromSequence Expectation = "sequence" // from the lowest id found to the highest
	FromNothing  Expectation = "none"     // so nothing can be missing
)

// Guarantee is a promise about delivery.
type Guarantee string

// The guarantees.
const (
	AtMostOnce  Guarantee = "at_most_once"
	AtLeastOnce Guarantee = "at_least_once"
	ExactlyOnce Guarantee = "exactly_once"
)

// Report is the outcome of an audit.
type Report struct {
	Topic           string      `json:"topic"`
	DeadLetterTopic string      `json:"dead_letter_topic,omitempty"`
	ID              string      `json:"id"`
	Expectation     Expectation `json:"expectation"`

	Records          int64 `json:"records"`
	Distinct         int64 `json:"distinct"`
	Expected         int64 `json:"expected"`
	Missing          int64 `json:"missing"`
	Duplicates       int64 `json:"duplicates"` // copies beyond an id's first
	Reordered        int64 `json:"reordered"`
	Unexpected       int64 `json:"unexpected"`
	DeadLettered     int64 `json:"dead_lettered"`      // only in the dead-letter topic
	AlsoDeadLettered int64 `json:"also_dead_lettered"` // in both topics
	WithoutID        int64 `json:"without_id"`         // records, of both topics
	Uncommitted      int64 `json:"uncommitted"`        // records left out

	IDs struct {
		Missing      IDs `json:"missing"`
		Duplicated   IDs `json:"duplicated"`
		Reordered    IDs `json:"reordered"`
		Unexpected   IDs `json:"unexpected"`
		DeadLettered IDs `json:"dead_lettered"`
	} `json:"ids"`
	Causes   []Repeats   `json:"causes"`
	RulesOut []Guarantee `json:"rules_out"`
	// Caveats are reasons why a missing id need not have been lost.
	Caveats []string `json:"caveats"`
	Errors  []string `json:"errors"`

	problems          failure.List
	partial           bool // only some partitions were asked for
	replicasElsewhere bool
	sequence          Range
	firstWithoutID    string
}

// Repeats is the duplicates that have one cause, and the first of them.
type Repeats struct {
	Cause      Cause   `json:"cause"`
	Duplicates int64   `json:"duplicates"`
	ExampleID  string  `json:"example_id"`
	Example    [2]Copy `json:"example"`
}

func newReport(topic *Topic, options Options) *Report {
	r := &Report{
		Topic:             topic.Name,
		ID:                options.Source.text,
		Expectation:       FromNothing,
		partial:           topic.partial,
		replicasElsewhere: topic.replicasElsewhere,
	}
	if options.Expect != nil {
		r.Expectation = FromRanges
	} else if options.List != nil {
		r.Expectation = FromList
	}
	for _, set := range []*IDs{&r.IDs.Missing, &r.IDs.Duplicated, &r.IDs.Reordered, &r.IDs.Unexpected, &r.IDs.DeadLettered} {
		set.room = options.MaxRanges
	}
	return r
}

func (r *Report) fail(err error) { r.problems.Add(err) }

func (r *Report) noteWithoutID(tp store.TopicPartition, offset record.Offset) {
	if r.WithoutID++; r.WithoutID == 1 {
		r.firstWithoutID = fmt.Sprintf("%s offset %d", tp, offset)
	}
}

func (r *Report) noteDuplicate(i id, earlier, later *occurrence) {
	r.Duplicates++
	cause := causeOf(earlier, later)
	if at := slices.IndexFunc(r.Causes, func(c Repeats) bool { return c.Cause == cause }); at >= 0 {
		r.Causes[at].Duplicates++
	} else {
		r.Causes = append(r.Causes, Repeats{cause, 1, i.String(), [2]Copy{earlier.Copy, later.Copy}})
	}
}

func (r *Report) conclude() {
	if err := r.problems.Err(); err != nil {
		r.Errors = strings.Split(failure.Text(err), "\n")
	}
	r.Missing, r.Reordered = r.IDs.Missing.Count, r.IDs.Reordered.Count
	r.Unexpected, r.DeadLettered = r.IDs.Unexpected.Count, r.IDs.DeadLettered.Count
	if r.WithoutID > 0 {
		r.Caveats = append(r.Caveats,
			fmt.Sprintf("No id (%s) is in %s, first at %s.", r.ID, ui.Count(r.WithoutID, "record"), r.firstWithoutID))
	}
	if r.Distinct > 0 && r.Unexpected == r.Distinct {
		r.Caveats = append(r.Caveats, "None of the ids found was expected; check --id and --id-prefix.")
	}
	if r.Duplicates > 0 {
		r.RulesOut = append(r.RulesOut, AtMostOnce)
	}
	if r.Missing > 0 && len(r.Caveats) == 0 && len(r.Errors) == 0 {
		r.RulesOut = append(r.RulesOut, AtLeastOnce)
	}
	if len(r.RulesOut) > 0 {
		r.RulesOut = append(r.RulesOut, ExactlyOnce)
	}
}

// Verdict is an error if the audit is incomplete, a failure.Found on loss or duplicates, or nil.
func (r *Report) Verdict() error {
	switch {
	case len(r.Errors) > 0:
		return fmt.Errorf("the audit is incomplete: %w", r.problems.Err())
	case r.Records > 0 && r.Distinct == 0:
		return fmt.Errorf("no record of %s has an id at %s; `kdir records read` shows what they hold", r.Topic, r.ID)
	case r.Missing > 0 || r.Duplicates > 0:
		return failure.Found("%s has %s and %s", r.Topic, ui.Count(r.Missing, "missing id"), ui.Count(r.Duplicates, "duplicate"))
	}
	return nil
}
