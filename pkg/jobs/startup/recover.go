package startup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
)

// addRecovery plans a killed dir's recovery. Logs from which the broker would
// cut more than a torn tail are left for segments repair, and then the dir is not marked.
func (p *Plan) addRecovery(d *store.Dir, asked bool) {
	s := p.survey
	var logs []*listing
	var bytes, torn int64
	whole := true
	for _, l := range s.logs {
		deleted := func(r *Repair) bool { return r.fix.stage == removeCopies && r.Path == l.Path }
		switch {
		case l.Dir != d || l.Role == store.Deleting || l.Topic == store.MetadataTopic || slices.ContainsFunc(p.Repairs, deleted):
		case l.log == nil || l.unsound:
			whole = false
		default:
			logs, bytes, torn = append(logs, l), bytes+l.unrecovered, torn+l.torn
		}
	}
	falseStop := asked &&
		slices.ContainsFunc(p.Repairs, func(r *Repair) bool { return r.Kind == FalseCleanStop && r.Path == d.Path })
	if d.State != store.Killed && !falseStop || len(logs) == 0 {
		return
	}
	if !asked {
		p.Notes = append(
			p.Notes,
			fmt.Sprintf("The broker will recover %s in %s when it starts; --recover does that now.", units.FormatSize(bytes),
				d.Path),
		)
		return
	}
	m := &fix{stage: recoverLogs, action: "recover", does: "recover " + ui.Count(len(logs), "log")}
	if bytes > 0 {
		m.does += " (" + units.FormatSize(bytes) + ")"
	}
	if torn > 0 {
		m.does += fmt.Sprintf(", cut %s of half-written batches", units.FormatSize(torn))
	}
	if whole {
		m.does += " and let the next start skip recovery"
	}
	m.run = func(ctx context.Context, w *store.Writer) error {
		if err := relistAsKilled(d, logs); err != nil {
			return err
		}
		if err := s.recover(ctx, w, logs, bytes); err != nil || !whole {
			return err
		}
		return w.MarkRecovered(d)
	}
	cause := &Finding{Path: d.Path, Detail: "the broker did not stop cleanly"}
	p.add(cause, m, func(*Finding) bool { return false }).Bytes = bytes
}

// relistAsKilled takes back the trust that a false clean-stop marker gave to the logs.
func relistAsKilled(d *store.Dir, logs []*listing) (err error) {
	if d.State == store.Killed {
		return nil
	}
	d.State = store.Killed
	for _, l := range logs {
		if l.log, err = l.Log(); err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) recover(ctx context.Context, w *store.Writer, logs []*listing, bytes int64) error {
	progress := s.progress("Recovering", bytes)
	defer progress.Done()
	// Largest first, so that no worker is left alone with a big log at the end.
	slices.SortStableFunc(logs, func(a, b *listing) int { return cmp.Compare(b.unrecovered, a.unrecovered) })
	errs := store.Each(logs, func(l *listing) error {
		defer progress.Add(l.unrecovered)
		if err := ctx.Err(); err != nil {
			return err
		}
		return s.settle(w, l)
	})
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) > 0 {
		return fmt.Errorf("%s failed, the first with: %w", ui.Count(len(errs), "log"), errs[0])
	}
	return nil
}
