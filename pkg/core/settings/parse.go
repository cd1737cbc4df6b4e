package settings

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"kdir/pkg/core/filter"
)

// table is a TOML table as the library decodes it. Its shape depends on the
// flags that exist and on how keys are dotted, so no struct can describe it.
type table = map[string]any

var (
	sectionKeys = []string{"context", "contexts", "topics", "acls", "assert"}
	topicKeys   = []string{"partitions", "replication-factor", "configs", "assert"}
)

func parse(text string, flagNames []string) (*File, error) {
	if isTooDeep(text) {
		return nil, fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	}
	var root table
	metadata, err := toml.Decode(text, &root)
	if err != nil {
		return nil, err
	}
	file := &File{defaults: Flags{}, contexts: map[string]Flags{}}
	err = eachEntry(nil, root, func(key toml.Key, value any) (err error) {
		switch key[0] {
		case "context":
			file.context, err = scalar(key, value)
		case "contexts":
			err = eachEntry(key, value, func(key toml.Key, context any) error {
				flags := Flags{}
				file.contexts[key[1]] = flags
				return eachEntry(key, context, func(key toml.Key, value any) error { return flags.set(key, value, flagNames) })
			})
		case "topics":
			err = eachEntry(key, value, func(key toml.Key, value any) error {
				topic, err := parseTopic(key, value)
				file.Topics = append(file.Topics, topic)
				return err
			})
		case "acls":
			file.ACLs, err = parseACLs(value)
		case "assert":
			file.Assert, err = list(key, value)
		default:
			err = file.defaults.set(key, value, slices.Concat(flagNames, sectionKeys))
		}
		return err
	})
	sortAsInFile(file.Topics, metadata.Keys())
	return file, err
}

// isTooDeep counts brackets and the dots of a key. The library has no limit, and would overflow its stack.
func isTooDeep(text string) bool {
	brackets, dots := 0, 0
	for _, c := range []byte(text) {
		switch c {
		case '[', '{':
			brackets++
		case ']', '}':
			brackets = max(0, brackets-1)
		case '.':
			dots++
		case '\n', '=', ',':
			dots = 0
		}
		if max(brackets, dots) > maxDepth {
			return true
		}
	}
	return false
}

func (f Flags) set(key toml.Key, value any, known []string) (err error) {
	name := key[len(key)-1]
	if name == "now" || name == "yes" {
		return fmt.Errorf("%s cannot be kept in a file: pass --%s each time", key, name)
	}
	if !slices.Contains(known, name) {
		return unknownKey(key, known)
	}
	f[name], err = list(key, value)
	return err
}

func parseTopic(key toml.Key, value any) (Topic, error) {
	topic := Topic{Name: key[1], Configs: map[string]string{}}
	err := eachEntry(key, value, func(key toml.Key, value any) (err error) {
		switch key[2] {
		case "partitions":
			topic.Partitions, err = count(key, value)
		case "replication-factor", "replication_factor":
			topic.ReplicationFactor, err = count(key, value)
		case "assert":
			topic.Assert, err = list(key, value)
		case "configs":
			err = flattenConfigs(key, value, topic.Configs)
		default:
			err = unknownKey(key, topicKeys)
			if _, nested := value.(table); (nested || strings.Contains(key[2], ".")) && filter.Nearest(key[2], topicKeys) == "" {
				err = fmt.Errorf(
					`unknown key %s: configs go under configs, and a topic name with a dot needs quotes, as in [topics."a.b"]`,
					key,
				)
			}
		}
		return err
	})
	return topic, err
}

// flattenConfigs undoes the nesting that TOML gives to dotted keys.
func flattenConfigs(key toml.Key, value any, configs map[string]string) error {
	return eachEntry(key, value, func(key toml.Key, value any) error {
		if _, nested := value.(table); nested {
			return flattenConfigs(key, value, configs)
		}
		name := strings.Join(key[3:], ".")
		if _, repeated := configs[name]; repeated {
			return fmt.Errorf("%s sets %s twice, quoted and dotted: keep one", key[:2], name)
		}
		values, err := list(key, value)
		configs[name] = strings.Join(values, ",")
		return err
	})
}

func sortAsInFile(topics []Topic, keys []toml.Key) {
	position := map[string]int{}
	for i, key := range slices.Backward(keys) {
		if len(key) > 1 && key[0] == "topics" {
			position[key[1]] = i
		}
	}
	slices.SortStableFunc(topics, func(a, b Topic) int { return position[a.Name] - position[b.Name] })
}

// eachEntry visits a table's entries by name, so that the first error is always the same one.
func eachEntry(key toml.Key, value any, visit func(key toml.Key, value any) error) error {
	entries, isTable := value.(table)
	if !isTable {
		return fmt.Errorf("%s must be a table, as in [%[1]s]", key)
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := visit(append(slices.Clip(key), name), entries[name]); err != nil {
			return err
		}
	}
	return nil
}

func scalar(key toml.Key, value any) (string, error) {
	switch value := value.(type) {
	case string:
		return value, nil
	case int64, bool:
		return fmt.Sprint(value), nil
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	}
	return "", fmt.Errorf("%s must be text, a number, true or false", key)
}

// list reads an array of scalars, or a lone one.
func list(key toml.Key, value any) ([]string, error) {
	items, isArray := value.([]any)
	if !isArray {
		items = []any{value}
	}
	texts := make([]string, len(items))
	for i, item := range items {
		var err error
		if texts[i], err = scalar(key, item); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

func count(key toml.Key, value any) (int32, error) {
	text, err := scalar(key, value)
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 {
		return 0, fmt.Errorf("%s is %q: it must be a whole number from 1 to %d", key, text, math.MaxInt32)
	}
	return int32(number), nil
}

func unknownKey(key toml.Key, known []string) error {
	if near := filter.Nearest(key[len(key)-1], known); near != "" {
		return fmt.Errorf("unknown key %s; did you mean %s?", key, near)
	}
	return fmt.Errorf("unknown key %s; the keys here are %s", key, strings.Join(known, ", "))
}
