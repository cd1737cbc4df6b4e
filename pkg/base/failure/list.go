package failure

import (
	"errors"
	"fmt"
	"slices"
)

// maxListed is how many of a scan's problems are spelt out.
const maxListed = 20

// List gathers the failures of a scan that goes on past them. It keeps the first
// few, since a ruined file can have millions, and each of those once, since one
// bad checkpoint fails every partition of its dir.
type List struct {
	first []error
	more  int
}

// Add notes err, unless it is nil.
func (l *List) Add(err error) {
	if err == nil {
		return
	}
	switch text := err.Error(); {
	case slices.ContainsFunc(l.first, func(noted error) bool { return noted.Error() == text }):
	case len(l.first) < maxListed:
		l.first = append(l.first, err)
	default:
		l.more++
	}
}

// Err returns the problems as one error, or nil if there were none.
func (l *List) Err() error {
	if l.more > 0 {
		return errors.Join(errors.Join(l.first...), fmt.Errorf("and %d more", l.more))
	}
	return errors.Join(l.first...)
}

// Join is errors.Join through a List.
func Join(errs ...error) error {
	var list List
	for _, err := range errs {
		list.Add(err)
	}
	return list.Err()
}
