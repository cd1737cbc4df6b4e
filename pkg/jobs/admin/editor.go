// Package admin lists, describes and changes topics and configs. Facts come from
// the View, and planning and rendering exist once. Only validating and applying
// steps differs: kdir writes a stopped node's files, or asks the running controller.
package admin

import (
	"context"
	"time"

	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Editor changes the topics and configs that its View shows.
type Editor struct {
	View *view.View
	backEnd
}

// backEnd is what differs between a node's files and a running cluster.
type backEnd interface {
	// Validate says why Apply would refuse, and changes nothing. It fills in the
	// defaults that a step leaves open, and may add notes and risks to it.
	Validate(ctx context.Context, steps []*Step) error
	// Apply carries out validated steps, and sets Done on each that took effect. Only files need the writer.
	Apply(ctx context.Context, w *store.Writer, steps []*Step) error
}

// NewEditor returns the editor for a view. The clock stamps new metadata records.
func NewEditor(v *view.View, guard *removal.Guard, clock func() time.Time) *Editor {
	if v.Live() {
		return &Editor{v, &liveBackEnd{base{v, guard}, v.Client}}
	}
	return &Editor{v, newDiskBackEnd(base{v, guard}, clock)}
}

// base is what both back ends share.
type base struct {
	view  *view.View
	guard *removal.Guard
}
