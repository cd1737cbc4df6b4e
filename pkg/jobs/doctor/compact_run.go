package doctor

import (
	"context"
	"fmt"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/cleaner"
)

// checkCompactRun finds the settings that a compact run through the cluster has not put back.
func (e *exam) checkCompactRun(ctx context.Context, v *view.View) {
	leftovers, err := cleaner.Leftovers(ctx, v.Client)
	e.unknown(err)
	for _, s := range leftovers {
		e.add(Finding{
			Kind:     kindCompactionUnfinished,
			Severity: warning,
			Subject:  s.Topic,
			Message:  fmt.Sprintf("kdir compact run has set %s=%s on %s, and has not put it back.", s.Key, s.Value, s.Topic),
			Advice:   "That loses nothing, but makes the cleaners work more often. Unless that run is still at work, finish it:",
			Fix:      e.throughCluster("compact", "run", "--topic", s.Topic),
		})
	}
}
