package ui

import "errors"

// maxProblems is how many of a scan's problems are spelt out.
const maxProblems = 20

// Problems gathers the failures of a scan that goes on past them. It keeps the
// first few, since a ruined file can have millions.
type Problems struct {
	first []error
	more  int
}

// Add notes err, unless it is nil.
func (p *Problems) Add(err error) {
	switch {
	case err == nil:
	case len(p.first) < maxProblems:
		p.first = append(p.first, err)
	default:
		p.more++
	}
}

// Err returns the problems as one error, or nil if there were none.
func (p *Problems) Err() error {
	if p.more > 0 {
		return errors.Join(errors.Join(p.first...), errors.New("and "+Count(p.more, "more problem")))
	}
	return errors.Join(p.first...)
}
