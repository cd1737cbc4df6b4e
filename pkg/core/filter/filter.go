// Package filter selects topics and partitions as --topic and --partition do.
package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/store"
)

// Filter selects partitions. An empty list selects everything.
type Filter struct {
	Topics     []string // literal names, with * as a wildcard
	Partitions []int32
}

// Match reports whether the filter selects the partition.
func (f Filter) Match(topic string, partition int32) bool {
	return f.MatchTopic(topic) && (len(f.Partitions) == 0 || slices.Contains(f.Partitions, partition))
}

// MatchTopic reports whether the filter selects the topic.
func (f Filter) MatchTopic(topic string) bool {
	return len(f.Topics) == 0 || slices.ContainsFunc(f.Topics, func(pattern string) bool { return Glob(pattern, topic) })
}

// NamesLiterally reports whether the user spelt the topic out, without a wildcard.
func (f Filter) NamesLiterally(topic string) bool {
	return slices.Contains(f.Topics, topic)
}

// SelectTopics returns the names that the filter selects, in their given order.
// Each of its patterns must match one, so that a typo is not hidden by its neighbours.
func (f Filter) SelectTopics(names []string) ([]string, error) {
	for _, pattern := range f.Topics {
		if !slices.ContainsFunc(names, func(name string) bool { return Glob(pattern, name) }) {
			return nil, noSuchTopic(pattern, names)
		}
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !f.MatchTopic(name) }), nil
}

// Select returns the node's partitions that the filter selects, in order.
func (f Filter) Select(node *store.Node) ([]*store.Partition, error) {
	return Apply(f, node.Partitions())
}

// Apply returns the items that the filter selects, in their given order. Each
// of its topics and partitions must match one.
func Apply[T interface{ Identify() store.TopicPartition }](f Filter, items []T) ([]T, error) {
	var selected []T
	var names []string
	numbers, wanted := map[int32]bool{}, map[int32]bool{}
	for _, partition := range f.Partitions {
		wanted[partition] = true
	}
	for _, item := range items {
		topic, partition := item.Identify().Topic, item.Identify().Partition
		if len(names) == 0 || names[len(names)-1] != topic {
			names = append(names, topic)
		}
		if f.MatchTopic(topic) && (len(wanted) == 0 || wanted[partition]) {
			selected = append(selected, item)
			numbers[partition] = true
		}
	}
	if _, err := f.SelectTopics(names); err != nil {
		return nil, err
	}
	for _, partition := range f.Partitions {
		if !numbers[partition] {
			return nil, invalid("no selected topic has a partition %d here; `kdir topics describe` lists the partitions",
				partition)
		}
	}
	return selected, nil
}

func noSuchTopic(pattern string, names []string) error {
	if strings.Contains(pattern, ",") {
		return invalid("no topic matches %q; repeat --topic for each name", pattern)
	}
	if near := Nearest(pattern, names); near != "" {
		return invalid("no topic matches %q; did you mean %q?", pattern, near)
	}
	return invalid("no topic matches %q; `kdir topics list` shows the names, and * is the only wildcard", pattern)
}

// Glob reports whether name matches pattern, in which * stands for any text
// and every other character for itself.
func Glob(pattern, name string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	name, matched := strings.CutPrefix(name, prefix)
	if !wild || !matched {
		return matched && name == ""
	}
	for {
		piece, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(name, piece)
		}
		_, name, matched = strings.Cut(name, piece)
		if !matched {
			return false
		}
		pattern = rest
	}
}

// IsNoMatch reports whether err says that a selected topic or partition does not exist.
func IsNoMatch(err error) bool { return errors.As(err, new(inputError)) }

type inputError struct{ error }

func (inputError) InvalidInput() {}

func invalid(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }
