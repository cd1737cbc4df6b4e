package cmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/ui"
)

func isInterruption(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx)))
}

// exitIfStuck ends a command that a signal cannot reach, as it waits on a pipe. A change is finished first.
func (a *app) exitIfStuck() {
	const grace = 2 * time.Second
	a.applying.Lock()
	time.Sleep(grace)
	time.AfterFunc(grace/10, func() { os.Exit(exitFailed) }) // standard error may be that pipe
	fmt.Fprintln(os.Stderr, "kdir: interrupted")
}

// interruption says what a signal left. It promises nothing if something else failed too.
func (a *app) interruption(ctx context.Context, err error) error {
	if others := without(err, func(err error) bool { return isInterruption(ctx, err) }); others != nil {
		return errors.Join(errors.New("interrupted"), others)
	}
	return errors.New(strings.TrimSuffix("interrupted; "+a.ifInterrupted, "; "))
}

// isClosedOutput reports whether the reader of standard output, such as head, has closed it. Any other broken pipe is a failure.
func isClosedOutput(err error) bool {
	failed, isFile := errors.AsType[*fs.PathError](err)
	return ui.IsClosedPipe(err) && isFile && failed.Path == os.Stdout.Name()
}

// without returns those of the errors joined in err that are not of a kind.
func without(err error, isOfKind func(error) bool) (others error) {
	var joined interface{ Unwrap() []error }
	switch {
	case errors.As(err, &joined):
		parts := joined.Unwrap()
		for _, part := range parts {
			others = errors.Join(others, without(part, isOfKind))
		}
		if slices.ContainsFunc(parts, isOfKind) {
			return others
		}
	case isOfKind(err):
		return nil
	}
	return err
}
