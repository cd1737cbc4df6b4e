// Package dropin lets kdir stand in for Kafka's
// own tools. It turns their command lines into the same plans that kdir's
// own commands use, and keeps their conventions where those differ: what counts
// as a failure, and the text on standard output, which scripts match.
//
// Standard error has Kafka's notices. Where Kafka prints a stack trace, kdir says
// what is wrong and what to do.
package dropin

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
)

// KafkaVersion is the release whose tools these are. Scripts choose their flags by it.
const KafkaVersion = "4.4.0"

// Option is one of a tool's flags.
type Option struct {
	Name string
	// Usage names the value, if the flag takes one, in backquotes.
	Usage string
	// Refusal, if set, says why kdir does not act on the flag.
	Refusal string

	// Optional is set if the value may be left out.
	Optional bool

	actions []string // those that it goes with; none for any
}

// TakesValue reports whether a value follows the flag.
func (o Option) TakesValue() bool { return strings.Contains(o.Usage, "`") }

// Tool is the grammar of one of Kafka's tools.
type Tool struct {
	Name    string
	Actions []Option // a line has exactly one, if the tool has any
	Options []Option
}

// Order is the key under which a Line has the names of its flags, in the order typed.
const Order = ""

// Line is a parsed command line: the values of each flag that was given.
type Line map[string][]string

func (l Line) has(name string) bool {
	_, given := l[name]
	return given
}

// one returns the value of a flag that cannot be repeated, or "".
func (l Line) one(name string) (string, error) {
	switch values := l[name]; len(values) {
	case 0:
		return "", nil
	case 1:
		return values[0], nil
	}
	return "", worded(failure.Invalid("--%s is given more than once; keep one", name),
		"Found multiple arguments for option %s, but you asked for only one", name)
}

// number returns nil if the flag is absent.
func (l Line) number(name string) (*int32, error) {
	text, err := l.one(name)
	if err != nil || !l.has(name) {
		return nil, err
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return nil, worded(failure.Invalid("--%s: %q is not a whole number", name, text),
			"Cannot parse argument '%s' of option %s", text, name)
	}
	return new(int32(n)), nil
}

// action checks that the flags go together, and returns the line's one action.
func (t Tool) action(line Line) (string, error) {
	var names, given []string
	for _, action := range t.Actions {
		names = append(names, "--"+action.Name)
		if line.has(action.Name) {
			given = append(given, action.Name)
		}
	}
	for _, option := range t.Options {
		switch {
		case !line.has(option.Name):
		case option.Refusal != "":
			return "", failure.Invalid("kdir does not support --%s: %s", option.Name, option.Refusal)
		case len(given) == 1 && option.actions != nil && !slices.Contains(option.actions, given[0]):
			return "", failure.Invalid("--%s goes with --%s, not with --%s", option.Name,
				strings.Join(option.actions, " or --"), given[0])
		}
	}
	if len(t.Actions) == 0 {
		return "", nil
	}
	if len(given) != 1 {
		return "", failure.Invalid("%s needs exactly one action: %s", t.Name, strings.Join(names, ", "))
	}
	return given[0], nil
}

// Patience is how long a tool keeps trying a broker that is not up yet. The zero value is that of Kafka's admin client.
type Patience struct {
	// Limit, if set, is the tool's own, on which the client properties have no bearing.
	Limit time.Duration
	// TriesOnce is set for a tool that does not wait, even with --timeout.
	TriesOnce bool
}

// halfMinute is the limit of kafka-consumer-groups and of kafka-configs --alter.
var halfMinute = Patience{Limit: 30 * time.Second}

// Job is what a command line asks of a cluster. One of Answer, Look, Plan, Read and Edit is set.
type Job struct {
	// Answer is the result of a line that needs no cluster.
	Answer   ui.Result
	Patience Patience
	Look     func(context.Context, *view.View) (ui.Result, error)
	Plan     func(context.Context, *admin.Editor) (*admin.Plan, error)
	Read     func(context.Context, *view.View) (ui.Result, error)
	Edit     func(context.Context, *view.View, *removal.Guard) (change.Plan, error)
	// Readings say what kdir makes of each value that Kafka's tool would refuse.
	Readings []string
	// Creates lets the job make a node where there is none.
	Creates bool
	// Finish is given the outcome. It prints what the tool would end with, and
	// returns the error to exit by.
	Finish func(out io.Writer, err error) error
}

// ImpliesYes reports whether the line needs no --yes for its plan. Kafka's tools never ask, but a
// line that they would have refused is no consent to a loss of records.
func (j Job) ImpliesYes(plan change.Plan) bool {
	if len(j.Readings) == 0 {
		return true
	}
	_, cannotNameRecords := plan.(*admin.ControllerPlan)
	return len(plan.Loss().Records) == 0 && (!cannotNameRecords || plan.Loss().IsZero())
}

// unchanged is the Finish of a tool that adds nothing to a failure.
func unchanged(_ io.Writer, err error) error { return err }

// text is a result that exists only in Kafka's form.
type text struct{ strings.Builder }

func (t *text) PrintKafka(w io.Writer) { fmt.Fprint(w, t.String()) }

func (t *text) Print(page *ui.Page) {
	for line := range strings.Lines(t.String()) {
		page.Verbatim(strings.TrimSuffix(line, "\n"))
	}
}

// wordedError is an error together with Kafka's words for it.
type wordedError struct {
	error
	kafka string
}

func (e *wordedError) Unwrap() error { return e.error }

func worded(err error, format string, args ...any) error {
	return &wordedError{err, fmt.Sprintf(format, args...)}
}

// splitJava is Java's String.split, which drops empty pieces from the end.
func splitJava(text, separator string) []string {
	if text == "" {
		return []string{""}
	}
	pieces := strings.Split(text, separator)
	for len(pieces) > 0 && pieces[len(pieces)-1] == "" {
		pieces = pieces[:len(pieces)-1]
	}
	return pieces
}

// maxFileBytes bounds a file of offsets.
const maxFileBytes = 64_000_000

const noZooKeeper = "pass --bootstrap-server, or set KDIR_LOG_DIR to work on a directory"
