// Package assertion checks rules such as "size < 10GB" against facts.
package assertion

import (
	"math/big"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/lazy"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
)

// parsedRule is a fact, an operator and a value.
type parsedRule struct {
	fact     fact
	operator string
	typed    string // the value
	want     value
	// share is set if want is a percentage of a volume.
	share bool
}

func (r parsedRule) String() string { return r.fact.name + " " + r.expected() }

func (r parsedRule) expected() string { return r.operator + " " + r.typed }

// value is a number, which may be unlimited, or else text.
type value struct {
	number    *big.Rat
	unlimited bool
	text      string
}

func whole(n int64) value { return value{number: big.NewRat(n, 1)} }

func (v value) isNumber() bool { return v.number != nil || v.unlimited }

const maxRuleBytes = 1000

var (
	rulePattern = lazy.Regexp(`^([A-Za-z][\w.-]*) ?(==|!=|<=|>=|<|>|=| contains ) ?([^<>=].*)$`)
	// decimal keeps exponents short, since they are expanded exactly.
	decimal  = lazy.Regexp(`^-?(\d+\.?\d*|\.\d+)([eE]-?\d{1,3})?$`)
	grouped  = lazy.Regexp(`^\d{1,3}(,\d{3})+$|^\d+(_\d+)+$`)
	prettier = strings.NewReplacer("≤", "<=", "≥", ">=", "≠", "!=")
)

// parseRule reads a rule. An unknown fact is an error.
func parseRule(text string) (parsedRule, error) {
	match := rulePattern().FindStringSubmatch(prettier.Replace(strings.Join(strings.Fields(text), " ")))
	if match == nil || len(text) > maxRuleBytes {
		return parsedRule{}, failure.Invalid(
			"%.80q is not a rule: write a fact, one of == != < <= > >= contains, and a value, all in quotes, as in 'size < 10GB'",
			text,
		)
	}
	rule := parsedRule{operator: strings.TrimSpace(match[2]), typed: strings.TrimSpace(match[3])}
	if rule.operator == "=" {
		rule.operator = "=="
	}
	var err error
	if rule.fact, err = factNamed(match[1]); err == nil {
		err = rule.parseValue()
	}
	if err != nil {
		return parsedRule{}, failure.Invalid("rule %q: %w", text, err)
	}
	return rule, nil
}

func (r *parsedRule) parseValue() error {
	text := strings.Trim(r.typed, `"'`)
	var n int64
	var err error
	switch {
	case slices.Contains([]string{"unlimited", "unbounded", "never"}, text):
		r.want.unlimited = true
	case r.fact.unit == configValue:
		r.want, err = parseConfig(r.fact.name, text)
	case r.fact.unit == freeSpace && strings.HasSuffix(text, "%"):
		_, err = units.ParseSpace(text)
		r.want, r.share = parseNumber(strings.TrimRight(text, "% ")), true
	case r.fact.unit == freeSpace:
		var space units.Space
		space, err = units.ParseSpace(text)
		r.want = whole(space.Bytes)
	case r.fact.unit == bytes:
		n, err = units.ParseSize(text)
		r.want = whole(n)
	case r.fact.unit == age:
		duration, parseErr := units.ParseDuration(text)
		r.want, err = whole(duration.Milliseconds()), parseErr
	case r.fact.name == "dirty_ratio" && strings.HasSuffix(text, "%"):
		r.want = parseNumber(strings.TrimRight(text, "% "))
		if r.want.number != nil {
			r.want.number.Quo(r.want.number, big.NewRat(100, 1))
		}
	case r.fact.unit == count && grouped().MatchString(text):
		r.want = parseNumber(strings.NewReplacer(",", "", "_", "").Replace(text))
	default:
		r.want = parseNumber(text)
	}
	if err != nil {
		return err
	}
	if err := r.checkOperator(); err != nil {
		return err
	}
	// A misspelt word would make a != that can never fail.
	if r.fact.unit == configValue && !r.want.isNumber() && config.IsTopicKey(r.fact.name) {
		return config.CheckValue(config.Version44, r.fact.name, r.want.text)
	}
	return nil
}

func (r *parsedRule) checkOperator() error {
	isList := r.fact.unit == configValue && config.IsList(r.fact.name)
	switch {
	case r.operator == "contains" && !isList:
		return failure.Invalid("%s is not a list, so it contains nothing: use ==", r.fact.name)
	case r.want.isNumber():
	case r.fact.unit != configValue || config.IsNumber(r.fact.name):
		return failure.Invalid("%s is a number, and %q is not", r.fact.name, r.typed)
	case strings.ContainsAny(r.operator, "<>"):
		return failure.Invalid("%s is not a number: use == or !=", r.fact.name)
	}
	if r.want.isNumber() && r.fact.unit == configValue && !config.IsNumber(r.fact.name) {
		r.want = value{text: strings.Trim(r.typed, `"'`)}
		return r.checkOperator()
	}
	return nil
}

func parseNumber(text string) value {
	if !decimal().MatchString(text) {
		return value{text: text}
	}
	number, _ := new(big.Rat).SetString(text)
	return value{number: number}
}

func parseConfig(key, typed string) (value, error) {
	plain, err := config.Normalize(key, typed)
	return configAsValue(key, plain), err
}

// configAsValue knows that a retention of -1 is longer than any other, not shorter.
func configAsValue(key, plain string) value {
	if !config.IsNumber(key) {
		return value{text: plain}
	}
	v := parseNumber(plain)
	isLimit := strings.Contains(key, "retention.") && !strings.Contains(key, "local.")
	if config.Humanize(key, plain) == "unlimited" || isLimit && v.number != nil && v.number.Sign() < 0 {
		return value{unlimited: true}
	}
	return v
}

// holds compares a fact's value with the rule's.
func (r parsedRule) holds(got value) bool {
	if !r.want.isNumber() || !got.isNumber() {
		have, want := itemsOf(got.text), itemsOf(r.want.text)
		if r.operator == "contains" {
			return !slices.ContainsFunc(want, func(item string) bool { return !slices.Contains(have, item) })
		}
		return slices.Equal(have, want) == (r.operator == "==")
	}
	switch order := compare(got, r.want); {
	case order < 0:
		return r.operator[0] == '<' || r.operator == "!="
	case order > 0:
		return r.operator[0] == '>' || r.operator == "!="
	}
	return r.operator == "==" || r.operator == "<=" || r.operator == ">="
}

func compare(a, b value) int {
	switch {
	case a.unlimited && b.unlimited:
		return 0
	case a.unlimited:
		return 1
	case b.unlimited:
		return -1
	}
	return a.number.Cmp(b.number)
}

// itemsOf makes a set of a list, since the order in cleanup.policy means nothing.
func itemsOf(text string) []string {
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
		if strings.EqualFold(items[i], "true") || strings.EqualFold(items[i], "false") {
			items[i] = strings.ToLower(items[i])
		}
	}
	slices.Sort(items)
	return slices.Compact(items)
}

// FactNames returns the measured facts, and then the configs of a topic.
func FactNames() (names []string) {
	for _, f := range measuredFacts() {
		names = append(names, f.name)
	}
	return append(names, config.TopicKeys(config.VersionUnknown)...)
}

func factNamed(name string) (fact, error) {
	measured := measuredFacts()
	names := make([]string, len(measured))
	for i, f := range measured {
		names[i] = f.name
		if f.name == strings.NewReplacer("-", "_", ".", "_").Replace(name) || f.name+"_bytes" == name {
			return f, nil
		}
	}
	switch {
	case config.IsTopicKey(name):
		return topicConfig(name), nil
	case config.IsKnown(name) && !config.IsSecret(name):
		return brokerConfig(name), nil
	}
	if near := filter.Nearest(name, FactNames()); near != "" {
		return fact{}, failure.Invalid("unknown fact %s; did you mean %s?", name, near)
	}
	return fact{}, failure.Invalid("unknown fact %s; the facts are any config that is not secret, and %s", name,
		strings.Join(names, ", "))
}
