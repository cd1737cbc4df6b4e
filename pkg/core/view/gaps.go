package view

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store"
)

// Gaps says why a list may be short, as a [Fact] says why a value is unknown. A list without gaps is whole.
//
// A guard, check, gauge or plan must not pass while Err is set. A plain listing fails only for Failures.
type Gaps []error

// Add records the errors that are not nil.
func (g *Gaps) Add(errs ...error) {
	const lookBack = 16 // a bad checkpoint fails every partition in it, one after the other
	for _, err := range errs {
		recent := (*g)[max(0, len(*g)-lookBack):]
		if err != nil && !slices.ContainsFunc(recent, func(noted error) bool { return noted.Error() == err.Error() }) {
			*g = append(*g, err)
		}
	}
}

// Whole reports whether nothing is missing from the list.
func (g Gaps) Whole() bool { return len(g) == 0 }

// Err lets the first gap stand for the rest, in one line. It is nil for a whole list.
func (g Gaps) Err() error {
	switch len(g) {
	case 0:
		return nil
	case 1:
		return g[0]
	}
	return fmt.Errorf("%w (and %d more)", g[0], len(g)-1)
}

// Join is Err with a line for each gap.
func (g Gaps) Join() error { return failure.Join(g...) }

// Expected returns the gaps that lie in the way of looking: a right that the user lacks, or a partition on another node.
func (g Gaps) Expected() Gaps { return g.without(func(err error) bool { return !isExpected(err) }) }

// Failures returns the other gaps: what should have been readable and was not.
func (g Gaps) Failures() Gaps { return g.without(isExpected) }

func isExpected(err error) bool {
	_, denied := errors.AsType[*live.MissingRightError](err)
	return denied || store.IsNotLocal(err)
}

// For returns the gaps that bear on one visible topic, or for "" on all topics.
func (g Gaps) For(topic string) Gaps {
	return g.without(func(err error) bool { return topic != "" && errors.As(err, new(topicsMissingError)) })
}

func (g Gaps) without(drop func(error) bool) Gaps { return slices.DeleteFunc(slices.Clone(g), drop) }

// topicsMissingError marks a gap that hides whole topics, and nothing of those that are listed.
type topicsMissingError struct{ error }

func (e topicsMissingError) Unwrap() error { return e.error }

// TopicGaps says why the topics that a filter selects may be more than the view lists.
// The zero filter asks about the whole cluster. The cluster is examined once for each view.
func (v *View) TopicGaps(ctx context.Context, f filter.Filter) (gaps Gaps) {
	if err := v.ask().missingTopics(ctx, f); err != nil {
		gaps.Add(topicsMissingError{err})
	}
	return gaps
}

func (c cluster) missingTopics(ctx context.Context, f filter.Filter) error {
	listed, err := c.listedTopics(ctx)
	if err != nil {
		return err
	}
	if f.IsLiteral() {
		return c.Client.MissingTopics(ctx, listed, f)
	}
	hidden, _ := c.hiddenTopics(ctx) // it fails only if listedTopics does
	return hidden.Among(f.MatchTopic)
}

// missingTopics holds for the node, which is what its files are asked about: every topic with a replica here is listed.
func (d disk) missingTopics(context.Context, filter.Filter) error { return nil }

// CheckAbsent fails if a name or a pattern of the filter matches no topic that is listed, and may match one that is hidden.
func (v *View) CheckAbsent(ctx context.Context, f filter.Filter) error {
	if v.Mode != OnCluster {
		return nil
	}
	listed, err := v.listedTopics(ctx)
	if unmatched := live.Unmatched(f.Topics, listed); err == nil && len(unmatched) > 0 {
		return v.TopicGaps(ctx, filter.Filter{Topics: unmatched}).Err()
	}
	return err
}

// visibleTopics is the cluster's topics, unless the user selected one that may be hidden.
func (v *View) visibleTopics(ctx context.Context) ([]live.Topic, error) {
	if err := v.CheckAbsent(ctx, v.Filter); err != nil {
		return nil, err
	}
	return v.listedTopics(ctx)
}

// BrokerError is a gap in a list of dirs: all those of one broker.
type BrokerError struct{ ID int32 }

func (e BrokerError) Error() string {
	return fmt.Sprintf("broker %d did not report its log dirs", e.ID)
}
