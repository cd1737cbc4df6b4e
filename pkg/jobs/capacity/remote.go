package capacity

import (
	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
)

// Remote is a tiered topic's part in remote storage, where its replicas share one copy.
type Remote struct {
	// SizeBytes is what is there now, of the partitions that kdir can see.
	SizeBytes Amount `json:"size_bytes"`
	// Required is the smaller of the topic's total bounds. It is null if there is none.
	Required Amount `json:"required_bytes"`
	// Untiered is the peak on the brokers' disks without tiering, and Saved what tiering takes off it.
	Untiered Amount `json:"untiered_peak_bytes"`
	Saved    Amount `json:"saved_bytes"`
}

// remoteOf is given the load of all replicas under the local limits. It returns nil without a whole policy.
func remoteOf(whole *policy, local load, replicationFactor int64, replicas []view.Replica) *Remote {
	if whole == nil {
		return nil
	}
	tiered, _ := local.need() // the caller has reported an overflow
	local.policy = *whole
	untiered, _ := local.need() // one that overflows has no bound
	r := &Remote{SizeBytes: view.Known[int64](0), Untiered: untiered.Peak}
	r.Required = Amount{Value: untiered.bound().Value / replicationFactor, Known: untiered.bound().Known}
	r.Saved = Amount{Value: untiered.Peak.Value - tiered.Peak.Value, Known: untiered.Peak.Known && tiered.Peak.Known}
	for _, t := range view.TiersOf(replicas) {
		r.SizeBytes = view.Add(r.SizeBytes, t.RemoteBytes)
	}
	return r
}

func newRemoteTable() *ui.Table {
	return ui.NewTable(
		ui.Left("TIERED"),
		ui.Right("REMOTE NOW"),
		ui.Right("REMOTE REQUIRED"),
		ui.Right("LOCAL PEAK"),
		ui.Right("IF NOT TIERED").Drop(1),
		ui.Right("SAVES"),
	)
}

func (r *Remote) addTo(table *ui.Table, name string, local Need) {
	if r != nil {
		table.Row(name, size(r.SizeBytes), sizeOr(r.Required, "no bound"), sizeOr(local.Peak, "no bound"),
			sizeOr(r.Untiered, "no bound"), sizeOr(r.Saved, "-"))
	}
}
