package assertion

import (
	"math"

	"kdir/pkg/jobs/capacity"
)

// estimated returns a fact that capacity planning works out.
func estimated(name string, u unit, of scope, read func(*capacity.Survey, *subject) reading) fact {
	return fact{name, u, of, capacity.Ask, func(s *subject) reading {
		survey, err := s.survey()
		if err != nil {
			return reading{}
		}
		return read(survey, s)
	}}
}

// bound returns a fact that is one figure of the disk that a topic, or the node, needs.
func bound(name string, needsIngest bool, of func(capacity.Need) capacity.Amount) fact {
	return estimated(name, bytes, ofEither, func(survey *capacity.Survey, s *subject) reading {
		need, unmeasured := survey.Need, false
		if s.topic != nil {
			plan := survey.Topic(s.topic.Name)
			need, unmeasured = plan.Need, needsIngest && plan.LacksIngest()
		}
		if !of(need).Known && !unmeasured {
			return unlimited("unbounded")
		}
		return amount(of(need))
	})
}

func daysUntilFull(survey *capacity.Survey, s *subject) reading {
	days := survey.DaysUntilFull(s.dir)
	switch {
	case !days.Known:
		return reading{}
	case math.IsInf(days.Value, 1):
		return unlimited("never")
	}
	return float(days.Value)
}

func amount(a capacity.Amount) reading { return reading{value: whole(a.Value), known: a.Known} }
