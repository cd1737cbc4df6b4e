// Package change holds what every command that writes shares: the Plan, its Loss, the list of changes, and the audit log.
package change

import "kdir/pkg/base/ui"

// Change is one thing that a command changed. Fields that do not apply stay zero.
type Change struct {
	Action    string   `json:"action"` // a verb and its object, such as delete_segment
	Topic     string   `json:"topic,omitempty"`
	Partition *int32   `json:"partition,omitempty"`
	Path      string   `json:"path,omitempty"`
	Offsets   *Offsets `json:"offsets,omitempty"`
	Bytes     int64    `json:"bytes,omitempty"`
	Detail    string   `json:"detail,omitempty"` // the reason, or the old and new value; never a secret
}

// Report is the result of a command that writes. A plan lists the changes it
// would make, and an outcome the ones that were made.
type Report interface {
	ui.Result
	Changes() []Change
}
