package assertion

import (
	"context"
	"fmt"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/filter"
)

const pollInterval = time.Second

// Await repeats a check until it passes or the limit is over, and returns its last complete result.
// The first check always runs to its end. If it fails, waiting gets the reason.
func Await(
	ctx context.Context,
	limit time.Duration,
	check func(context.Context) (*Report, error),
	waiting func(why error),
) (*Report, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	report, err := check(ctx)
	if mayPassLater(err) && limited.Err() == nil {
		waiting(err)
	}
	for mayPassLater(err) {
		select {
		case <-time.After(pollInterval):
			if next, nextErr := check(limited); nextErr == nil || limited.Err() == nil {
				report, err = next, nextErr
			}
		case <-limited.Done():
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			return report, fmt.Errorf("gave up after %s: %w", units.FormatDuration(limit), err)
		}
	}
	return report, err
}

// mayPassLater is false for wrong usage, but a topic that does not exist may yet be made.
func mayPassLater(err error) bool {
	return err != nil && (!failure.IsInvalid(err) || filter.IsNoMatch(err))
}
