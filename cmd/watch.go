package cmd

import (
	"context"
	"errors"
	"time"

	"kdir/pkg/base/failure"
	"kdir/store"
)

// watch repeats a pass, which says how long to wait for the next, until a signal
// or a closed pipe ends it. Only wrong usage in the first pass is fatal: what
// fails later is reported, and may well work next time.
func (a *app) watch(ctx context.Context, pass func() (wait time.Duration, err error)) error {
	for first := true; ; first = false {
		wait, err := pass()
		switch {
		case ctx.Err() != nil || a.ui.Closed():
			return nil
		case first && (failure.IsInvalid(err) || errors.Is(err, store.ErrNotFormatted)):
			return err
		case err != nil:
			a.ui.Fail(err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}
