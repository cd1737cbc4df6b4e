package ui

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"

	"kdir/pkg/base/failure"
)

// Result is what a command found or did: a JSON-tagged struct that can also
// print itself for people.
type Result interface {
	Print(page *Page)
}

// KafkaResult is a Result that can also print the matching Kafka tool's text.
// Render reports a failed write, so PrintKafka need not check.
type KafkaResult interface {
	Result
	PrintKafka(w io.Writer)
}

// Render prints a result on standard output in the chosen format.
func (u *UI) Render(result Result) error {
	return u.render(result, nil)
}

// RenderChanges is Render for a command that writes. Page.Planned tells the
// result which tense to use, the Target comes first, and JSON gains the fields of the header.
func (u *UI) RenderChanges(result Result, header ChangeHeader) error {
	header.Target, header.SettingsFiles = u.Target, u.SettingsFiles
	return u.render(result, &header)
}

// ChangeHeader is the fields that the JSON of every command that writes begins with.
type ChangeHeader struct {
	DryRun        bool            `json:"dry_run"`
	Target        string          `json:"target,omitempty"`
	SettingsFiles []string        `json:"settings_files,omitempty"`
	Loss          json.RawMessage `json:"loss,omitempty"`
}

// Preview prints a plan on standard error, ahead of a prompt.
func (u *UI) Preview(plan Result) error {
	w := bufio.NewWriter(u.Err)
	u.printChanges(plan, &Page{Suggester: u.Suggester, Planned: true, w: w, screen: u.err})
	return errors.Join(w.WriteByte('\n'), w.Flush())
}

func (u *UI) printChanges(result Result, page *Page) {
	if u.Target != "" {
		page.Verbatim("Target: " + u.Target)
	}
	if len(u.SettingsFiles) > 0 {
		page.Verbatim("Settings: " + strings.Join(u.SettingsFiles, ", "))
	}
	result.Print(page)
}

// ClearScreen readies a terminal for the next frame of a view that refreshes.
func (u *UI) ClearScreen() {
	if u.out.isTerminal() && u.Format == FormatTable {
		_, _ = io.WriteString(u.Out, "\x1b[H\x1b[2J") // the frame that follows reports a failure
		u.warned.Clear()
	}
}

// CheckFormat fails if the chosen format cannot print the result.
func (u *UI) CheckFormat(result Result) error {
	if _, supported := result.(KafkaResult); u.Format == FormatKafka && !supported {
		return failure.Invalid("no Kafka tool prints this result: use -o table or -o json")
	}
	return nil
}

func (u *UI) render(result Result, header *ChangeHeader) error {
	if err := u.CheckFormat(result); err != nil {
		return err
	}
	w := bufio.NewWriterSize(u.Out, 64<<10)
	switch u.Format {
	case FormatJSON:
		if err := writeJSON(w, result, header, u.out.isTerminal()); err != nil {
			return err
		}
	case FormatKafka:
		if kafka, supported := result.(KafkaResult); supported {
			kafka.PrintKafka(w)
		}
	default:
		page := &Page{Suggester: u.Suggester, Planned: header != nil && header.DryRun, w: w, screen: u.out}
		if header == nil {
			result.Print(page)
		} else {
			u.printChanges(result, page)
		}
		u.resultShown = u.out.isTerminal()
	}
	if err := w.Flush(); !IsClosedPipe(err) {
		return err
	}
	u.closed = true
	return nil
}

// Closed reports whether Render has found that nobody reads standard output any more.
func (u *UI) Closed() bool { return u.closed }

// IsClosedPipe reports whether err only means that the reader, such as head, has had
// enough. A connection to a cluster that breaks gives the same errno, and is a failure.
func IsClosedPipe(err error) bool {
	_, fromNetwork := errors.AsType[*net.OpError](err)
	return errors.Is(err, syscall.EPIPE) && !fromNetwork
}
