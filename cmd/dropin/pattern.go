package dropin

import (
	"regexp"
	"strings"
	"time"

	"github.com/dlclark/regexp2"

	"kdir/pkg/base/failure"
)

// matchTimeout ends a pattern that backtracks without end.
const matchTimeout = time.Second

// javaOnly finds what both engines would accept with another meaning than Java's:
// a class within a class, such as [a-z&&[^x]] or [[:alpha:]].
var javaOnly = regexp.MustCompile(`\[[^\]]*(\[|&&)`)

// matchingTopics returns the names that --topic matches as a whole. As in Kafka,
// commas separate alternatives, and spaces and outer quotes are dropped.
func matchingTopics(names []string, typed string) ([]string, error) {
	pattern := strings.Trim(strings.NewReplacer(",", "|", " ", "").Replace(strings.TrimSpace(typed)), `"'`)
	matches, err := compile(pattern)
	if err != nil {
		return nil, err
	}
	var selected []string
	for _, name := range names {
		if ok, err := matches(name); err != nil {
			return nil, failure.Invalid("--topic: %q takes too long to match; simplify it", typed)
		} else if ok {
			selected = append(selected, name)
		}
	}
	return selected, nil
}

// compile needs two engines to cover Java's: only Go's knows \Q...\E, and only
// the other knows the lookahead of (?!_).*
func compile(pattern string) (func(string) (bool, error), error) {
	if javaOnly.MatchString(pattern) {
		return nil, failure.Invalid(
			"--topic: kdir does not support a class within a class, as in %q; spell the characters out",
			pattern,
		)
	}

	if expression, err := regexp.Compile(pattern); err == nil {
		expression.Longest()
		return func(name string) (bool, error) {
			at := expression.FindStringIndex(name)
			return at != nil && at[0] == 0 && at[1] == len(name), nil
		}, nil
	}
	// Compiled bare first, so that a stray bracket cannot escape the anchors.
	expression, err := regexp2.Compile(pattern, regexp2.None)
	if err == nil {
		expression, err = regexp2.Compile(`\A(?:`+pattern+`)\z`, regexp2.None)
	}
	if err != nil {
		return nil, worded(
			failure.Invalid("--topic is a regular expression here, in which any text is .* and not *: %w", err),
			"%s is an invalid regex.",
			pattern,
		)
	}
	expression.MatchTimeout = matchTimeout
	return expression.MatchString, nil
}
