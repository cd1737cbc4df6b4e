package cmd

import (
	"context"
	"errors"
	"strings"
)

func isInterruption(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx)))
}

// interruption says what a signal left. It promises nothing if something else failed too.
func (a *app) interruption(ctx context.Context, err error) error {
	if others := besidesInterruption(ctx, err); others != nil {
		return errors.Join(errors.New("interrupted"), others)
	}
	return errors.New(strings.TrimSuffix("interrupted; "+a.ifInterrupted, "; "))
}

func besidesInterruption(ctx context.Context, err error) (others error) {
	if !isInterruption(ctx, err) {
		return err
	}
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		for _, part := range joined.Unwrap() {
			others = errors.Join(others, besidesInterruption(ctx, part))
		}
	}
	return others
}
