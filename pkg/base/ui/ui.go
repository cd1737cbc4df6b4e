// Package ui prints results on standard output as tables, JSON or
// Kafka's text; warnings, prompts and progress on standard error. Everything
// printed for people is escaped, so that bytes from disk cannot drive a terminal.
package ui

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"

	"kdir/pkg/base/failure"
	"kdir/store/secret"
)

// Streams are a process's standard streams.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Format is a value of --output.
type Format string

// The output formats.
const (
	FormatTable Format = "table"
	FormatJSON  Format = "json"
	FormatKafka Format = "kafka"
)

// UI prints to one set of streams. Warn is safe for concurrent use.
type UI struct {
	Streams
	Suggester
	Format   Format
	Progress *Meter
	Yes      bool // confirmation was given in advance
	// Target names the directories or the cluster that a change is about.
	Target string
	// SettingsFiles are the files whose settings are in force.
	SettingsFiles []string

	out, err    screen
	interactive bool
	closed      bool
	resultShown bool       // as a page, on a terminal
	errLock     sync.Mutex // keeps warnings and the progress bar apart
	barShown    bool
	warned      sync.Map
}

// screen describes where a stream ends. The zero value is a file or a pipe.
type screen struct {
	width  int
	colour bool
}

func (s screen) isTerminal() bool { return s.width > 0 }

// New returns a UI that prints tables. It reads NO_COLOR and TERM through getenv.
func New(streams Streams, getenv func(string) string) *UI {
	colour := getenv("NO_COLOR") == "" && getenv("TERM") != "dumb"
	u := &UI{Streams: streams, Format: FormatTable, out: screenOf(streams.Out, colour), err: screenOf(streams.Err, colour)}
	if u.err.isTerminal() {
		u.Progress = &Meter{u}
	}
	in, isFile := streams.In.(*os.File)
	u.interactive = isFile && term.IsTerminal(int(in.Fd())) && u.err.isTerminal()
	return u
}

func screenOf(w io.Writer, colour bool) screen {
	file, isFile := w.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return screen{}
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil || width <= 0 {
		width = 80
	}
	return screen{width: width, colour: colour}
}

// Width returns the columns of the terminal on standard output, or 0 if there is none.
func (u *UI) Width() int { return u.out.width }

// Warn prints a warning on standard error, unless it has been printed before.
func (u *UI) Warn(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if _, again := u.warned.LoadOrStore(message, true); !again {
		u.tell(Caution, "warning: ", message)
	}
}

// Note prints a remark on standard error: something worth knowing that is not the result.
func (u *UI) Note(format string, args ...any) {
	u.tell(Plain, "", fmt.Sprintf(format, args...))
}

// Recap is an error that repeats a reason from the result, for a script that reads only standard error.
type Recap struct {
	Summary, Reason string
	// Cause is the error behind Reason. It is not unwrapped, so it does not decide the exit code.
	Cause error
}

func (r Recap) Error() string { return r.Summary + ": " + r.Reason }

// Fail prints an error on standard error. It leaves out a Recap's reason on a terminal that shows the result.
func (u *UI) Fail(err error) {
	message := failure.Text(err)
	if recap, found := errors.AsType[Recap](err); found && isAlone(err) && u.resultShown && u.err.isTerminal() {
		message = recap.Summary
	}
	u.tell(Bad, "kdir: ", message)
}

// tell prints every message, and so hides the secrets in each.
func (u *UI) tell(style Style, label, message string) {
	u.errLock.Lock()
	defer u.errLock.Unlock()
	u.eraseBar()
	var lines []string
	for line := range strings.SplitSeq(strings.TrimRight(secret.HideInMessage(message), "\n"), "\n") {
		indent := len("  ")
		if lines == nil {
			indent = len(label)
		}
		lines = append(lines, wrapMessage(Escape(line), u.err.width-indent, u.err.width-len("  "))...)
	}
	// There is nowhere left to report a failure to write to standard error.
	_, _ = io.WriteString(u.Err, u.err.paint(style, label)+strings.Join(lines, "\n  ")+"\n")
}

func (u *UI) target() string { return cmp.Or(u.Target, "this target") }

// WillAsk reports whether Confirm would prompt.
func (u *UI) WillAsk() bool { return u.interactive && !u.Yes }

// Confirm returns nil if the user accepts the risks, each a sentence: by --yes,
// or by answering a prompt on a terminal.
func (u *UI) Confirm(ctx context.Context, risks ...string) error {
	if u.Yes || len(risks) == 0 {
		return nil
	}
	if !u.interactive {
		return fmt.Errorf("%s\nNothing was changed. Pass --yes to go ahead on %s", strings.Join(risks, "\n"), u.target())
	}
	for _, risk := range risks {
		u.tell(Caution, "warning: ", risk) // a question always shows what it is about
	}
	if _, err := io.WriteString(u.Err, "Go ahead on "+Escape(u.target())+"? [y/N] "); err != nil {
		return err
	}
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(u.In).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		u.Note("")
	}
	return errors.New("not confirmed; nothing was changed")
}

// isAlone reports whether err is one error, with nothing joined to it or wrapped around it.
func isAlone(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return len(joined.Unwrap()) == 1 && isAlone(joined.Unwrap()[0])
	}
	return errors.Unwrap(err) == nil
}
