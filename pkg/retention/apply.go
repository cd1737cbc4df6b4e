package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/store"
)

// Apply carries out a plan that was made under the writer's locks, and returns what was done.
//
// Every deletion comes before any step that needs space, such as rebuilding a
// killed node's indexes or writing a checkpoint, so that a full disk is freed too.
func (p *Plan) Apply(ctx context.Context, writer *store.Writer) (*Plan, error) {
	done := &Plan{Now: p.Now, Checked: p.Checked, Skipped: slices.Clone(p.Skipped), Spared: p.Spared, Notes: p.Notes, NextUnlink: p.NextUnlink}
	var editors []*store.Editor
	var errs []error
	for _, directory := range p.Directories {
		if ctx.Err() != nil {
			break
		}
		if err := writer.Discard(directory.partition); err != nil {
			done.Skipped.Add(directory.TopicPartition, err)
			continue
		}
		done.addDirectory(directory)
	}
	for _, trim := range p.Partitions {
		if ctx.Err() != nil {
			break
		}
		editor, err := trim.apply(writer)
		if err != nil {
			done.Skipped.Add(trim.TopicPartition, fmt.Errorf("stopped part-way, which the next run completes: %w", err))
			continue
		}
		editors = append(editors, editor)
		done.add(trim)
	}
	for _, editor := range editors {
		if err := editor.Close(); err != nil {
			errs = append(errs, fmt.Errorf("%s is trimmed, but the rest is left to the broker's start: %w", editor.Log().TopicPartition, err))
		}
	}
	errs = append(errs, writer.Flush())
	for _, volume := range p.Volumes {
		space, err := volume.dirs[0].Space()
		volume.FreeAfter, errs = space.Free, append(errs, err)
		done.Volumes = append(done.Volumes, volume)
	}
	return done, errors.Join(append(errs, done.Err(), ctx.Err())...)
}

func (t *Trim) apply(writer *store.Writer) (*store.Editor, error) {
	editor, err := writer.Edit(t.log, t.config)
	if err != nil {
		return nil, err
	}
	marked, err := editor.MarkOldest(len(t.Segments))
	if err != nil {
		return nil, err
	}
	if t.delayUnlink {
		marked = nil
	}
	return editor, editor.Unlink(slices.Concat(t.leftovers, marked))
}
