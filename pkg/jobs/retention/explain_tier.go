package retention

import (
	"cmp"
	"fmt"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/policy"
	"kdir/store/record"
)

// uploadCause says why the broker has not uploaded the oldest segment that stays.
func uploadCause(c *policy.Due) Cause {
	next := c.Kept()[0].Next()
	switch {
	case c.Rules.CopyDisabled:
		return CopyDisabled
	case next == nil:
		return StillActive
	}
	if outcomes, err := c.Log.Outcomes(); err == nil && outcomes.FirstUndecided(next.Base) < next.Base {
		return OpenTransaction
	}
	return NotUploaded
}

// uploadWords are those causes in a table, in a sentence, and by when they end.
var uploadWords = map[Cause]struct{ short, long, ends string }{
	NotUploaded: {
		"not uploaded",
		"it is not uploaded yet, so this disk has the only copy. If that lasts, look for errors of the remote log manager in the leader's log.",
		"once uploaded",
	},
	CopyDisabled: {
		"remote.log.copy.disable",
		"it is not uploaded, and remote.log.copy.disable is set. Only the broker deletes it, by the topic's total retention.",
		"by the broker",
	},
	StillActive: {"still active", "it is still active. The broker rolls it, and then uploads it.", "once uploaded"},
	OpenTransaction: {
		"open transaction",
		"a transaction is open in it, and the broker uploads only below the last stable offset. kdir transactions list shows it.",
		"once it ends",
	},
}

func (h Holding) describeTier() string {
	switch t := h.Tier; {
	case t == nil:
		return ""
	case !t.UploadedEnd.Known:
		return fmt.Sprintf("The disk has the offsets from %s on. What is uploaded is unknown: %s.", t.LocalStart.Text(ui.Int),
			failure.Text(cmp.Or(t.UploadedEnd.Reason, t.LocalStart.Reason)))
	default:
		return fmt.Sprintf("Remote storage has %s (%s). The disk has those from %d on, of which %s is not uploaded.",
			namedOffsets(h.start, record.Offset(t.UploadedEnd.Value)-1), units.FormatSize(t.RemoteBytes.Value),
			t.LocalStart.Value, units.FormatSize(t.LagBytes.Value))
	}
}
