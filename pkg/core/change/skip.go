package change

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/store"
)

// Skip is a partition that a command left alone, and why.
type Skip struct {
	store.TopicPartition
	Reason string `json:"reason"`

	cause error
}

// Skips are the partitions that one run left alone.
type Skips []Skip

// Add notes that err stopped the work on a partition.
func (s *Skips) Add(tp store.TopicPartition, err error) {
	reason := failure.Text(err)
	if store.IsDamage(err) && len(failure.Steps(err)) == 0 {
		reason += "; kdir segments verify says how to repair it"
	}
	*s = append(*s, Skip{tp, reason, err})
}

// Any reports whether a partition was skipped because of target.
func (s Skips) Any(target error) bool {
	return slices.ContainsFunc(s, func(skip Skip) bool { return errors.Is(skip.cause, target) })
}

// Err is the run's verdict. It counts only the partitions that a second run would skip again, and not those that a signal interrupted.
func (s Skips) Err() error {
	lasting := slices.DeleteFunc(slices.Clone(s), func(skip Skip) bool { return errors.Is(skip.cause, context.Canceled) })
	switch {
	case len(s) == 0:
		return nil
	case len(lasting) == 0:
		return context.Canceled
	}
	return ui.Recap{
		Summary: fmt.Sprintf("skipped %s, the first being %s", ui.Count(len(lasting), "partition"), lasting[0].TopicPartition),
		Reason:  lasting[0].Reason,
		Cause:   lasting[0].cause,
	}
}

// Print gives each reason once, with the partitions that share it.
func (s Skips) Print(page *ui.Page) {
	const maxNamed = 12
	var reasons []string
	names := map[string][]string{}
	for _, skip := range s {
		if names[skip.Reason] == nil {
			reasons = append(reasons, skip.Reason)
		}
		names[skip.Reason] = append(names[skip.Reason], skip.String())
	}
	for _, reason := range reasons {
		page.Break()
		page.Styled(ui.Caution, "Skipped %s:", ui.List(names[reason], maxNamed))
		page.Line("  %s", reason)
	}
}
