package policy

import (
	"errors"
	"fmt"
	"strings"

	"kdir/pkg/ui"
	"kdir/store"
)

// Skip is a partition that a command left alone, and why.
type Skip struct {
	store.TopicPartition
	Reason string `json:"reason"`
}

// Skips are the partitions that one run left alone.
type Skips []Skip

// Add notes that err stopped the work on a partition.
func (s *Skips) Add(tp store.TopicPartition, err error) {
	reason := err.Error()
	if _, damaged := errors.AsType[*store.DamageError](err); damaged && !strings.Contains(reason, "kdir ") {
		reason += "; kdir segments verify says how to mend it"
	}
	*s = append(*s, Skip{tp, reason})
}

// Err is the run's verdict.
func (s Skips) Err() error {
	if len(s) == 0 {
		return nil
	}
	return ui.Recap{Summary: fmt.Sprintf("skipped %s, the first being %s", ui.Count(len(s), "partition"), s[0].TopicPartition), Reason: s[0].Reason}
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
