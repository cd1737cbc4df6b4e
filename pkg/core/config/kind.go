package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/lazy"
)

// kind is a config's type, as Kafka's ConfigDef has it.
type kind string

const (
	kindBoolean  kind = "boolean"
	kindShort    kind = "short"
	kindInt      kind = "int"
	kindLong     kind = "long"
	kindDouble   kind = "double"
	kindList     kind = "list"
	kindClass    kind = "class"
	kindPassword kind = "password"
)

// bits is the width of a whole number, or 0 for any other kind.
func (k kind) bits() int {
	switch k {
	case kindShort:
		return 16
	case kindInt:
		return 32
	case kindLong:
		return 64
	}
	return 0
}

// trim removes the same characters as Java's String.trim, which leaves a no-break space.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
}

func splitList(text string) []string {
	if text == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = trim(items[i])
	}
	return items
}

// parse returns a value as Kafka would print it, or why Kafka would refuse it.
func (k *key) parse(raw string) (string, error) {
	text, err := k.kind.canonical(trim(raw))
	if err == nil && !k.allowsAll(text) {
		err = errors.New("must be " + k.describeAllowed())
	}
	if err != nil && strings.Contains(raw, "${") {
		err = errors.New("holds an unexpanded ${...}, which kdir cannot resolve")
	}
	return text, err
}

var javaDouble = lazy.Regexp(`^([+-]?(?:NaN|Infinity|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?))[dDfF]?$`)

func (k kind) canonical(text string) (string, error) {
	switch k {
	case kindBoolean:
		if lower := strings.ToLower(text); lower == "true" || lower == "false" {
			return lower, nil
		}
		return "", errors.New("must be true or false")
	case kindShort, kindInt, kindLong:
		n, err := strconv.ParseInt(text, 10, k.bits())
		if errors.Is(err, strconv.ErrRange) {
			return "", fmt.Errorf("does not fit in %d bits (at most %d)", k.bits(), int64(math.MaxInt64)>>(64-k.bits()))
		} else if err != nil {
			return "", errors.New("must be a whole number")
		}
		return strconv.FormatInt(n, 10), nil
	case kindDouble:
		match := javaDouble().FindStringSubmatch(text)
		if match == nil {
			return "", errors.New("must be a number, such as 0.5")
		}
		f, _ := strconv.ParseFloat(match[1], 64) // too large is infinity, as in Java
		return formatDouble(f), nil
	case kindList:
		return strings.Join(splitList(text), ","), nil
	}
	return text, nil
}

// formatDouble prints as Java's Double.toString does.
func formatDouble(f float64) string {
	withPoint := func(digits string) string {
		if strings.Contains(digits, ".") {
			return digits
		}
		return digits + ".0"
	}
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 0):
		return strings.TrimPrefix(fmt.Sprint(f), "+") + "inity"
	case size == 0 || 1e-3 <= size && size < 1e7:
		return withPoint(strconv.FormatFloat(f, 'f', -1, 64))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	return withPoint(digits) + "E" + strconv.Itoa(power)
}

func (k *key) allowsAll(text string) bool {
	if k.kind != kindList {
		return k.allows(text)
	}
	return !slices.ContainsFunc(splitList(text), func(item string) bool { return !k.allows(item) })
}

func (k *key) allows(item string) bool {
	if k.allowed == "" {
		return true
	}
	for choice := range strings.SplitSeq(k.allowed, "|") {
		low, high, isRange := strings.Cut(choice, "..")
		if !isRange && item == choice || isRange && within(item, low, high) {
			return true
		}
	}
	return false
}

// within compares as floats, which is exact for every bound in the tables.
func within(number, low, high string) bool {
	value, _ := strconv.ParseFloat(number, 64)
	least, _ := strconv.ParseFloat(low, 64)
	most := math.Inf(1)
	if high != "" {
		most, _ = strconv.ParseFloat(high, 64)
	}
	return least <= value && value <= most
}

func (k *key) describeAllowed() string {
	choices := strings.Split(k.allowed, "|")
	for i, choice := range choices {
		switch low, high, isRange := strings.Cut(choice, ".."); {
		case isRange && high == "":
			choices[i] = "at least " + low
		case isRange:
			choices[i] = "from " + low + " to " + high
		}
	}
	last := len(choices) - 1
	switch {
	case k.kind == kindList:
		return "a list of " + strings.Join(choices, " and ")
	case last == 0:
		return choices[0]
	}
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}
