// Package settings reads kdir's one TOML shape, which serves kdir.toml,
// `topics apply` and `assert`:
//
//	output = "json"                  # a default for any shared flag
//	context = "prod"                 # the context to use
//
//	[contexts.prod]                  # shared flags again; these beat the defaults
//	server-properties = "/etc/kafka/server.properties"
//
//	[topics.orders]                  # or a pattern: [topics."logs-*"]
//	partitions = 3
//	configs = { "cleanup.policy" = "delete", retention.ms = "7d" }
//	assert = ["size < 10GB"]
//
//	[[acls]]                         # the flags of `acls add`; for `topics apply` and `assert`
//	allow-principal = "User:ann"
//	topic = "orders"
//	operation = ["Read", "Write"]
//
// Rules about the node as a whole go in a top-level assert list. Unknown keys are errors.
package settings

import (
	"errors"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/pkg/core/filter"
	"kdir/store/kraft"
	"kdir/store/secret"
)

const (
	maxFileBytes = 4_000_000
	maxDepth     = 1000
)

// File is a parsed file. The zero value is an empty one.
type File struct {
	Path   string
	Topics []Topic  // in the file's order
	Assert []string // rules about the node as a whole
	// ACLs is nil if the file does not speak of them.
	ACLs []kraft.ACL

	context  string
	defaults Flags
	contexts map[string]Flags

	// The first call of Topic sorts the tables into these two, as a file may have one for each of many topics.
	indexing sync.Once
	named    map[string][]Topic
	patterns []Topic // the weakest first
}

// Flags maps a flag's name to its values, as they would be typed.
type Flags map[string][]string

// Topic is one [topics.NAME] table.
type Topic struct {
	Name              string            // literal, or a pattern with *
	Partitions        int32             // 0 if not given
	ReplicationFactor int32             // 0 if not given
	Configs           map[string]string // as typed: not validated, and units not converted
	Assert            []string
}

// IsPattern reports whether the name has a wildcard.
func (t Topic) IsPattern() bool { return strings.Contains(t.Name, "*") }

// Load reads a file. flagNames are the flags that it may set.
func Load(path string, flagNames []string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, failure.Invalid("%w", err)
	}
	defer file.Close()
	return Read(file, path, flagNames)
}

// Read is Load for a stream. Its path is only a name for messages.
func Read(r io.Reader, path string, flagNames []string) (*File, error) {
	text, err := textfile.ReadFrom(r, path, maxFileBytes)
	if err != nil {
		return nil, failure.Invalid("%w", err)
	}
	file, err := parse(text, flagNames)
	if syntax, isSyntax := errors.AsType[toml.ParseError](err); isSyntax {
		if format := otherFormat(text); format != "" {
			return nil, failure.Invalid("%s is %s, not TOML. Write it as TOML, in this shape:\n%s", path, format, wantedShape)
		}
		line := lineOf(text, syntax.Position.Line)
		if secret.IsKey(line) || secret.HasLogin(line) { // the library quotes what it found
			syntax.Message = "this line is not valid TOML"
		}
		return nil, failure.Invalid("%s:%d: %s%s", path, syntax.Position.Line, syntax.Message, syntaxHint(line))
	}
	if err != nil {
		return nil, failure.Invalid("%s: %w", path, err)
	}
	file.Path = path
	return file, nil
}

const wantedShape = `  [topics.orders]
  partitions = 6
  configs = { "retention.ms" = "7d" }`

var (
	commentLines = regexp.MustCompile(`\A(\s*#.*)*\s*`)
	startOfJSON  = regexp.MustCompile(`\A(\{|\[\s*\{|\[\s*"[^"]*"\s*,)`)
	startOfYAML  = regexp.MustCompile(`\A(---|%YAML|-\s|[\w."'*-]+\s*:(\s|\z))`)
)

// otherFormat names the format of a file that is not TOML from its first line on, or returns "".
func otherFormat(text string) string {
	switch text = text[len(commentLines.FindString(text)):]; {
	case startOfJSON.MatchString(text):
		return "JSON"
	case startOfYAML.MatchString(text):
		return "YAML"
	}
	return ""
}

func lineOf(text string, number int) string {
	lines := strings.Split(text, "\n")
	if number < 1 || number > len(lines) {
		return ""
	}
	return lines[number-1]
}

func syntaxHint(line string) string {
	switch {
	case line == "":
	case strings.ContainsAny(line, "“”‘’"):
		return "; replace the curly quotes with straight ones"
	case strings.Contains(line, "\u00a0"):
		return "; replace the no-break space with a plain one"
	case startOfYAML.MatchString(strings.TrimSpace(line)):
		return "; this line is YAML, and TOML writes key = value"
	case !strings.ContainsAny(line, `"'`):
		return `; text, patterns and values with units need quotes, as in "7d"`
	}
	return ""
}

// Contexts returns the names of the contexts, sorted, and the one that the file chooses.
func (f *File) Contexts() (names []string, chosen string) {
	return slices.Sorted(maps.Keys(f.contexts)), f.context
}

// Defaults returns the flag values that stand outside any context.
func (f *File) Defaults() Flags { return f.defaults }

// Context returns the flag values of one context alone.
// An empty name means the context that the file chooses, if any.
func (f *File) Context(context string) (Flags, error) {
	if context == "" {
		context = f.context
	}
	chosen, exists := f.contexts[context]
	switch {
	case context == "" || exists:
	case f.Path == "":
		return nil, failure.Invalid("there is no kdir.toml to take the context %q from: pass --settings", context)
	case len(f.contexts) == 0:
		return nil, failure.Invalid("%s has no context %q: add a [contexts.%[2]s] table", f.Path, context)
	default:
		return nil, failure.Invalid("%s has no context %q: choose from %s", f.Path, context,
			strings.Join(slices.Sorted(maps.Keys(f.contexts)), ", "))
	}
	return chosen, nil
}

// Topic merges every table that matches a topic. Its own table beats patterns,
// a longer pattern beats a shorter one, and of equals the later wins. Rules add up.
func (f *File) Topic(name string) Topic {
	f.indexing.Do(f.index)
	var matching []Topic
	for _, table := range f.patterns {
		if filter.Glob(table.Name, name) {
			matching = append(matching, table)
		}
	}
	merged := Topic{Name: name, Configs: map[string]string{}}
	for _, table := range append(matching, f.named[name]...) {
		if table.Partitions != 0 {
			merged.Partitions = table.Partitions
		}
		if table.ReplicationFactor != 0 {
			merged.ReplicationFactor = table.ReplicationFactor
		}
		maps.Copy(merged.Configs, table.Configs)
		merged.Assert = append(merged.Assert, table.Assert...)
	}
	return merged
}

func (f *File) index() {
	f.named = map[string][]Topic{}
	for _, table := range f.Topics {
		if table.IsPattern() {
			f.patterns = append(f.patterns, table)
		} else {
			f.named[table.Name] = append(f.named[table.Name], table)
		}
	}
	specificity := func(t Topic) int { return len(t.Name) - strings.Count(t.Name, "*") }
	slices.SortStableFunc(f.patterns, func(a, b Topic) int { return specificity(a) - specificity(b) })
}
