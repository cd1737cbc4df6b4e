package startup

import (
	"context"
	"errors"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/view"
)

// checkLeaders finds the partitions that the node would lead with less of the log than another replica has.
func (s *survey) checkLeaders(ctx context.Context) {
	v := s.options.View
	if v == nil || !s.options.Leaders || s.running || s.controllerOnly() {
		return
	}
	risks, err := advice.RiskyStarts(ctx, v)
	switch {
	case errors.Is(err, view.ErrClusterUnseen):
		s.unchecked("whether an empty or shorter replica would become the leader (pass --bootstrap-server)")
		if v.MayBeWiped() {
			s.unknown(advice.Wiped)
		}
	case err != nil:
		s.unknown(
			"It is unknown whether an empty or shorter replica would become the leader: " + strings.ReplaceAll(
				failure.Text(err),
				"\n",
				"; ",
			) + ".",
		)
	case v.Mode.HasCluster():
		s.checked("the partitions that it would lead")
	}
	for _, risk := range risks {
		s.addAt(nil, &Finding{Kind: ShortLeader, Effect: LosesRecords, Path: "node " + v.NodeID().Text(ui.Int),
			Detail: risk.Detail, Advice: risk.Advice, Command: risk.Command})
	}
}
