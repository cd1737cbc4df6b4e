package startup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/view"
)

// checkCatchUp finds the volumes that the broker would fill as it fetches what it has missed.
func (s *survey) checkCatchUp(ctx context.Context) {
	v, c := s.options.View, s.catchUp
	if c == nil {
		return
	}
	switch {
	case errors.Is(c.Unknown, view.ErrClusterUnseen):
		if !s.running {
			s.note(
				"Whether there is room for what the broker must fetch to catch up was not checked: " + failure.Text(
					c.Unknown,
				) + ".",
			)
		}
	case c.Unknown != nil:
		s.unknown(
			"It is unknown how much the broker must fetch to catch up: " + strings.ReplaceAll(failure.Text(c.Unknown), "\n",
				"; ") + ".",
		)
	}
	for _, b := range c.Volumes {
		if b.Fits() {
			if b.Bytes > 0 {
				s.note(
					fmt.Sprintf("To catch up, the broker fetches %s into %s, which has room for that.",
						units.FormatSize(b.Bytes), b.Dirs[0].Path),
				)
			}
			continue
		}
		s.addAt(b.Dirs[0], &Finding{Kind: NoRoomToCatchUp, Effect: FailsDir, Path: b.Dirs[0].Path,
			Detail: fmt.Sprintf("the broker must fetch %s to catch up, and %s is free, so the volume would fill up",
				units.FormatSize(b.Bytes), units.FormatSize(b.Free)),
		})
		s.report.Findings = slices.DeleteFunc(s.report.Findings,
			func(f *Finding) bool { return f.Kind == NoSpace && slices.Contains(b.Dirs, f.dir) })
	}
	if !v.HasPeers() {
		return
	}
	for _, f := range s.report.Findings {
		if f.Kind == NoRoomToCatchUp || f.Kind == NoSpace && len(f.dir.Partitions) > 0 {
			f.Steps = &Steps{advice.LosslessSteps(ctx, v, c, c.On(f.dir))}
			f.Advice = advice.TrimSpreads + " So go past policy only if nothing else helps:"
			f.Command = v.Suggest.Both.Command("retention", "run", "--until-free", "10%", "--dry-run")
		}
	}
}

// Steps are ways out of a fault that are better than its Command.
type Steps struct {
	Lossless []advice.Step `json:"lossless_steps"`
}

// catchUpBytes returns what the broker must fetch into all of its dirs.
func (s *survey) catchUpBytes() view.Fact[int64] {
	if s.catchUp == nil || s.catchUp.Unknown != nil {
		return view.Fact[int64]{}
	}
	total := view.Known[int64](0)
	for _, b := range s.catchUp.Volumes {
		total.Value += b.Bytes
	}
	return total
}
