package config

import (
	"strings"

	"kdir/pkg/base/failure"
)

// Pair is a key and its value as typed.
type Pair struct {
	Key, Value string
}

// SplitPairs splits k=v,k=[a,b] as --add-config takes it. Brackets may be left
// off where the key takes a list: cleanup.policy=compact,delete,retention.ms=1d.
func SplitPairs(text string) ([]Pair, error) {
	var pairs []Pair
	bareList := false
	for _, piece := range splitOutsideBrackets(text) {
		name, value, hasValue := strings.Cut(piece, "=")
		name, value = trim(name), trim(value)
		switch {
		case hasValue && name != "":
			if strings.HasPrefix(value, "[") && !strings.Contains(value, "]") {
				return nil, failure.Invalid("the value of %.80q opens a [ and does not close it", name)
			}
			pairs = append(pairs, Pair{name, unbracket(value)})
			bareList = IsList(name) && !strings.HasPrefix(value, "[")
		case trim(piece) == "":
		case bareList && !hasValue && anyKey(name) == nil:
			pairs[len(pairs)-1].Value += "," + name
		case len(pairs) > 0: // the piece may be part of a password, so it is not quoted
			return nil, failure.Invalid(
				"what follows the value of %.80q is not key=value: put a value that holds commas in brackets, as in key=[a,b]",
				pairs[len(pairs)-1].Key,
			)
		default:
			return nil, failure.Invalid("%.80q is not key=value", name)
		}
	}
	return pairs, nil
}

func splitOutsideBrackets(text string) []string {
	var pieces []string
	start, depth := 0, 0
	for i := range len(text) {
		switch {
		case text[i] == '[':
			depth++
		case text[i] == ']' && depth > 0:
			depth--
		case text[i] == ',' && depth == 0:
			pieces, start = append(pieces, text[start:i]), i+1
		}
	}
	return append(pieces, text[start:])
}

// ParsePairs reads the values of a repeatable flag such as --config, and
// normalizes them. A key given twice with different values is an error.
func ParsePairs(flagValues []string) (map[string]string, error) {
	configs := map[string]string{}
	for _, text := range flagValues {
		pairs, err := SplitPairs(text)
		if err != nil {
			return nil, err
		}
		for _, pair := range pairs {
			value, err := Normalize(pair.Key, pair.Value)
			if err != nil {
				return nil, err
			}
			if earlier, repeated := configs[pair.Key]; repeated && earlier != value {
				return nil, failure.Invalid("%.80q is given twice with different values: keep one", pair.Key)
			}
			configs[pair.Key] = value
		}
	}
	return configs, nil
}
