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
		switch editor, marked, err := trim.apply(writer); {
		case err == nil:
			// Only a log that may need space waits, as each one held costs memory.
			if trim.log != nil || editor.Close() != nil {
				editors = append(editors, editor)
			}
			done.add(trim)
		case len(marked) == 0:
			done.Skipped.Add(trim.TopicPartition, err)
		default:
			done.add(trim.asFarAs(marked))
			done.Skipped.Add(trim.TopicPartition, fmt.Errorf("stopped part-way, which the next run completes: %w", err))
		}
	}
	for _, editor := range editors {
		if err := editor.Close(); err != nil {
			errs = append(errs, fmt.Errorf("%s is trimmed, but the rest is left to the broker's start: %w", editor.Log().TopicPartition, err))
		}
	}
	errs = append(errs, writer.Flush())
	for _, volume := range p.Volumes {
		errs = append(errs, volume.measure())
		done.Volumes = append(done.Volumes, volume)
	}
	return done, errors.Join(append(errs, done.Err(), ctx.Err())...)
}

// apply returns the files that it took out of the log, beside an error too.
func (t Trim) apply(writer *store.Writer) (editor *store.Editor, marked []*store.File, err error) {
	if t.log == nil {
		if t.log, err = t.partition.Log(); err != nil {
			return nil, nil, err
		}
	}
	if editor, err = writer.Edit(t.log, t.config); err != nil {
		return nil, nil, err
	}
	if marked, err = editor.MarkOldest(len(t.Segments)); err != nil {
		return nil, marked, err
	}
	if t.delayUnlink {
		return editor, marked, editor.Unlink(t.leftovers)
	}
	return editor, marked, editor.Unlink(slices.Concat(t.leftovers, marked))
}

// asFarAs cuts a trim that failed down to the segments that it did take out of
// the log. Their records are lost, so the report and the audit log must name them.
func (t Trim) asFarAs(marked []*store.File) Trim {
	count := store.SegmentsAmong(marked)
	t.Segments = t.Segments[:count]
	t.NewStart = max(t.OldStart, t.Segments[count-1].LastOffset+1)
	t.Leftovers, t.leftovers = nil, nil
	t.FreedBytes, t.MarkedBytes = 0, store.DiskBytes(marked)
	return t
}
