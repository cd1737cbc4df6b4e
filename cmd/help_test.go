package cmd

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
)

func helpOf(t *testing.T, args ...string) string {
	var out strings.Builder
	a := newApp(ui.Streams{Out: &out, Err: &out}, func(string) string { return "" }, time.Now)
	if code := a.execute(t.Context(), append([]string{}, args...)); code != exitDone {
		t.Errorf("%s exits %d: %s", args, code, &out)
	}
	return out.String()
}

func TestHelpIsShortAndTheManualHasTheRest(t *testing.T) {
	const maxLines = 64
	for queue := []*cobra.Command{Root()}; len(queue) > 0; queue = append(queue[1:], queue[0].Commands()...) {
		words := strings.Fields(queue[0].CommandPath())[1:]
		if lines := strings.Count(helpOf(t, append(words, "--help")...), "\n"); lines > maxLines {
			t.Errorf("the help of %s has %d lines", words, lines)
		}
		if !strings.Contains(helpOf(t, append([]string{"help"}, words...)...), queue[0].Long) {
			t.Errorf("kdir help %s lacks some of its text", words)
		}
	}
}

func TestBareKdirIsOneScreenWithEveryCommand(t *testing.T) {
	screen := helpOf(t)
	if other := helpOf(t, "--help"); other != screen {
		t.Errorf("--help differs:\n%s", other)
	}
	lines := strings.Split(screen, "\n") // the last is for the shell's prompt
	if len(lines) > 24 || slices.ContainsFunc(lines, func(line string) bool { return len(line) > 80 }) {
		t.Errorf("it does not fit 80 by 24:\n%s", screen)
	}
	words := strings.FieldsFunc(screen, func(r rune) bool { return strings.ContainsRune(" ,\n", r) })
	for _, name := range verbNames(Root()) {
		if !slices.Contains(words, name) && !strings.HasPrefix(name, "kafka-") {
			t.Errorf("%s is missing", name)
		}
	}
	for _, p := range purposes() {
		for _, name := range p.names {
			helpOf(t, name, "--help")
		}
	}
}
