package delivery

import (
	"bytes"
	"slices"
)

// tally is the pass over the sorted ids.
type tally struct {
	*Report
	guessing bool    // nothing says what was sent
	pending  []Range // expected ids that the pass has yet to reach
	span     Range   // of the numbered ids met
	numbers  int64

	// The id at hand.
	id                   id
	copies               int64
	late                 bool // its first copy
	previous             occurrence
	listed, deadLettered bool
}

func (a *audit) tally() error {
	t := tally{Report: a.report, pending: slices.Clone(a.Expect), guessing: a.Expect == nil && a.List == nil}
	entries := 0
	for entry, err := range a.sorter.Sorted() {
		if entries++; err == nil && entries%checkEvery == 0 {
			err = a.ctx.Err()
		}
		if err != nil {
			return err
		}
		if !bytes.Equal(entry.Key, t.id) {
			t.settle()
			t.id = append(t.id[:0], entry.Key...)
		}
		t.see(entry.Value)
	}
	t.settle()
	inside := t.IDs.Missing.Count
	for _, r := range t.pending {
		t.miss(r)
	}
	// A dead node's metadata still names it as the leader.
	if inside == 0 && t.IDs.Missing.Count > 0 && t.replicasElsewhere {
		t.Caveats = append(t.Caveats,
			"Only the last ids are missing, and a replica that was not read may have them; add its directory with --log-dir.")
	}
	if t.guessing {
		t.guessSequence(a.shape)
	}
	return nil
}

func (t *tally) see(value []byte) {
	switch place(value[0]) {
	case inList:
		t.listed = true
	case inDeadLetters:
		t.deadLettered = true
	case inTopic:
		seen := parseOccurrence(value)
		if t.copies++; t.copies == 1 {
			t.late = seen.late
		} else {
			t.noteDuplicate(t.id, &t.previous, &seen)
		}
		t.previous = seen
	}
}

// settle counts the id at hand, once all its occurrences are in.
func (t *tally) settle() {
	if len(t.id) == 0 {
		return
	}
	expected := t.reach() || t.listed || t.guessing
	if expected {
		t.Expected++
	}
	switch {
	case t.copies > 0:
		t.settleFound(expected)
	case expected && t.deadLettered:
		t.IDs.DeadLettered.add(t.id)
	case expected:
		t.IDs.Missing.add(t.id)
	}
	t.copies, t.listed, t.deadLettered = 0, false, false
}

func (t *tally) settleFound(expected bool) {
	t.Distinct++
	if t.copies > 1 {
		t.IDs.Duplicated.add(t.id)
	}
	if t.late {
		t.IDs.Reordered.add(t.id)
	}
	if t.deadLettered {
		t.AlsoDeadLettered++
	}
	if !expected {
		t.IDs.Unexpected.add(t.id)
	}
}

// reach counts the expected numbers below the id at hand as missing, and reports whether a range holds it.
func (t *tally) reach() bool {
	number, ok := t.id.number()
	if !ok {
		return false
	}
	if t.numbers++; t.numbers == 1 {
		t.span.First = number
	} else if t.guessing && number > t.span.Last+1 {
		t.miss(Range{t.span.Last + 1, number - 1})
	}
	t.span.Last = number
	for len(t.pending) > 0 && t.pending[0].First <= number {
		next := &t.pending[0]
		if next.First < number {
			t.miss(Range{next.First, min(next.Last, number-1)})
		}
		holds := number <= next.Last
		next.First = number + 1
		if next.First > next.Last {
			t.pending = t.pending[1:]
		}
		if holds {
			return true
		}
	}
	return false
}

func (t *tally) miss(r Range) {
	t.Expected += r.count()
	t.IDs.Missing.addRange(r)
}

// guessSequence keeps the gaps as missing only if the ids look like a counter: all are numbers, and more are present than absent. Customer numbers have gaps too.
func (t *tally) guessSequence(ids shape) {
	if t.numbers > 0 && !ids.texts && !t.partial && t.numbers > t.IDs.Missing.Count {
		t.Expectation, t.sequence = FromSequence, t.span
		return
	}
	t.Expected, t.IDs.Missing = 0, IDs{}
}
