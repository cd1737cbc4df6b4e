package change

import (
	"context"
	"time"

	"kdir/pkg/base/ui"
	"kdir/store"
)

// Plan is what a job has decided to do. It is made without writing. As a
// Report it shows the changes that Apply would make.
//
// The write path shows a plan's loss, checks it against the guards, asks for
// consent, and only then applies the plan. It closes a plan that is an io.Closer.
type Plan interface {
	Report
	// Loss is what applying the plan costs. The zero Loss needs no consent.
	Loss() Loss
	// Verdict returns the error that a dry run ends with: nil, the partitions skipped, or a failure.Found.
	Verdict() error
	// Apply makes the changes and reports them. Along with an error it returns
	// the work that was done all the same, or nil if there is nothing to show.
	Apply(context.Context, Env) (Report, error)
}

// Rehearser is a Plan whose dry run does all of the work but the writing.
type Rehearser interface {
	// Rehearse returns the report and the verdict of the dry run.
	Rehearse(context.Context, Env) (Report, error)
}

// Interruptible is a Plan that Ctrl-C does not simply stop at a safe point.
type Interruptible interface {
	// IfInterrupted says what Ctrl-C during Apply leaves behind, or "" for the usual.
	IfInterrupted() string
}

// Warner is a Plan with remarks that need no consent. They go to standard error before anything is written.
type Warner interface {
	Warnings() []string
}

// Env is what the write path gives to a plan that it applies.
type Env struct {
	// Writer holds the node's locks. It is nil if the brokers make the change.
	Writer *store.Writer
	// Now is the real time, whatever --now says. It stamps new records.
	Now      time.Time
	Progress *ui.Meter // nil for no progress bar
	// Note prints a remark on standard error. It is nil under --quiet.
	Note func(format string, args ...any)
}

// Outcome is the result of Apply for a report that lists only what was done.
// It drops the report of a failure that changed nothing.
func Outcome(done Report, err error) (Report, error) {
	if err != nil && len(done.Changes()) == 0 {
		return nil, err
	}
	return done, err
}
