package cmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/store"
)

func TestAnInterruptedWriteSaysWhatItLeft(t *testing.T) {
	properties, files := expiredNode(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out strings.Builder
	a := newApp(ui.Streams{Out: &out, Err: &out}, func(string) string { return "" }, time.Now)
	code := a.execute(ctx, []string{"retention", "run", "--server-properties", properties})
	if code != exitFailed || !strings.HasSuffix(out.String(), "interrupted; nothing was changed\n") ||
		files("00000000000000000000.log") != 1 {
		t.Errorf("exit code %d after:\n%s", code, out.String())
	}
}

func TestAnInterruptionHidesNoFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	a, stopped := &app{ifInterrupted: "nothing was appended"}, fmt.Errorf("line 3: %w", ctx.Err())
	var cutShort, damaged change.Skips
	damaged.Add(store.TopicPartition{Topic: "a"}, stopped)
	damaged.Add(store.TopicPartition{Topic: "b"}, errors.New("it has no id"))
	cutShort = damaged[:1]
	if cutShort[0].Reason != "line 3: interrupted" {
		t.Errorf("the reason is %q", cutShort[0].Reason)
	}
	for want, err := range map[string]error{
		"interrupted; nothing was appended":                                   errors.Join(stopped, cutShort.Err()),
		"interrupted\nskipped 1 partition, the first being b-0: it has no id": errors.Join(stopped, damaged.Err()),
		"interrupted\nthe undo failed":                                        errors.Join(errors.Join(stopped, errors.New("the undo failed"))),
	} {
		if got := a.interruption(ctx, err).Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
