// Package failure marks the errors that scripts must be able to tell apart.
// Commands turn them into exit codes in one place; wrapping keeps the mark.
package failure

import (
	"errors"
	"fmt"
)

type invalidError struct{ error }

func (e invalidError) Unwrap() error { return e.error }
func (invalidError) InvalidInput()   {}

type foundError struct{ error }

func (e foundError) Unwrap() error { return e.error }

// Invalid reports wrong usage or an invalid value (exit 2). It formats as fmt.Errorf does.
func Invalid(format string, args ...any) error {
	return invalidError{fmt.Errorf(format, args...)}
}

// Found reports that a check ran and found something (exit 3). It formats as fmt.Errorf does.
func Found(format string, args ...any) error {
	return foundError{fmt.Errorf(format, args...)}
}

// IsInvalid reports whether err is or wraps an error from Invalid, or any with
// the method InvalidInput, which the parsers at the bottom layer give theirs.
func IsInvalid(err error) bool {
	return errors.As(err, new(interface{ InvalidInput() }))
}

// IsFound reports whether err is or wraps an error from Found.
func IsFound(err error) bool {
	return errors.As(err, new(foundError))
}
