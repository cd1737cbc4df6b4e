package config

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
)

// Normalize turns a value as people type it into what Kafka stores: 7d and 10GB
// become plain numbers, and [a,b] loses its brackets. It does not check ranges.
func Normalize(name, typed string) (string, error) {
	text := trim(typed)
	if IsList(name) {
		return unbracket(text), nil
	}
	parse := unitParser(name)
	if parse == nil {
		return typed, nil
	}
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return text, nil
	}
	n, err := parse(text)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return strconv.FormatInt(n, 10), nil
}

// Humanize returns a plain number of milliseconds or bytes as people read it,
// such as 7d, or "" where that would say nothing new.
func Humanize(name, value string) string {
	n, err := strconv.ParseInt(value, 10, 64)
	switch {
	case err != nil:
		return ""
	case n == -1 && strings.Contains(name, "retention."), n == 1<<63-1:
		return "unlimited"
	case n >= 1000 && isMillis(name):
		return units.FormatMillis(n)
	case n >= 1000 && isBytes(name):
		return units.FormatSize(n)
	}
	return ""
}

// IsList reports whether a key's value is a list.
func IsList(name string) bool {
	k := anyKey(name)
	return k != nil && k.kind == kindList
}

// IsNumber reports whether a key's value is a number.
func IsNumber(name string) bool {
	k := anyKey(name)
	return k != nil && (k.kind.bits() > 0 || k.kind == kindDouble)
}

// CheckValue returns why a release would refuse a topic config's normalized value, taken by itself.
func CheckValue(v Version, name, value string) error {
	k := cmp.Or(topicKeys().find(v, name), topicKeys().find(anyRelease, name))
	if k == nil {
		return failure.Invalid("%.80q is not a topic config", name)
	}
	if _, err := k.parse(value); err != nil {
		return failure.Invalid("%s is %.80q, but it %w", name, value, err)
	}
	return nil
}

func isMillis(name string) bool { return strings.HasSuffix(name, ".ms") }

func isBytes(name string) bool {
	return strings.Contains(name, ".bytes") || strings.HasSuffix(name, ".buffer.size") ||
		strings.HasSuffix(name, ".throttled.rate")
}

func unitParser(name string) func(string) (int64, error) {
	switch k := anyKey(name); {
	case IsSecret(name), k != nil && k.kind.bits() == 0:
		return nil
	case isMillis(name):
		return units.ParseMillis
	case isBytes(name):
		return units.ParseSize
	}
	return nil
}

func unbracket(text string) string {
	if len(text) >= 2 && text[0] == '[' && text[len(text)-1] == ']' {
		return text[1 : len(text)-1]
	}
	return text
}
