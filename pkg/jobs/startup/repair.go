package startup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/store"
)

// RepairOptions say what to do beyond fixing.
type RepairOptions struct {
	Options
	// Recover does a killed node's recovery, so that the broker's start skips it.
	Recover bool
	// DeleteStrays names directories, by name or by path.
	DeleteStrays []string
}

// Plan is a repair, before or after it is applied.
type Plan struct {
	// WillStart is for the node as the repair leaves it.
	WillStart bool       `json:"will_start"`
	Repairs   []*Repair  `json:"repairs"`
	Remaining []*Finding `json:"remaining"`
	Notes     []string   `json:"notes"`

	survey *survey
}

// Repair is one change.
type Repair struct {
	Action string `json:"action"`
	Path   string `json:"path"`
	// Kind and Problem are those of the finding that it fixes. A recovery has no Kind.
	Kind    Kind   `json:"kind,omitempty"`
	Problem string `json:"problem"`
	Detail  string `json:"detail"`
	Bytes   int64  `json:"bytes,omitempty"`

	fix *fix
	// ends are the findings that remain if it fails.
	ends []*Finding
}

// NewPlan checks the node and decides what to fix. It writes nothing.
func NewPlan(ctx context.Context, node *store.Node, guard *removal.Guard, options RepairOptions) (*Plan, error) {
	s, err := takeSurvey(ctx, node, options.Options)
	if err != nil {
		return nil, err
	}
	if given := options.ClusterID; given != "" && given != s.self.ClusterID {
		return nil, failure.Invalid(
			"--cluster-id is %s, but this node's meta.properties says %s; it is only for a node that has lost them all",
			given,
			s.self.ClusterID,
		)
	}
	s.guard = guard
	p := &Plan{survey: s, Notes: s.report.Notes, Remaining: slices.Clone(s.report.Findings)}
	if err := p.addDeletions(options.DeleteStrays); err != nil {
		return nil, err
	}
	for _, f := range slices.Clone(p.Remaining) {
		if f.fix != nil && f.fix.stage == removeCopies {
			p.add(f, f.fix, func(other *Finding) bool { return other.in == f.in })
		}
	}
	for _, f := range slices.Clone(p.Remaining) {
		if f.fix != nil {
			p.add(f, f.fix, func(other *Finding) bool { return other == f })
		}
	}
	for _, d := range s.dirs {
		p.addRecovery(d, options.Recover)
	}
	slices.SortStableFunc(p.Repairs, func(a, b *Repair) int { return cmp.Compare(a.fix.stage, b.fix.stage) })
	p.WillStart = s.weigh(p.Remaining)
	return p, nil
}

// add plans a fix, and takes the findings that it ends off the list.
func (p *Plan) add(f *Finding, m *fix, ends func(*Finding) bool) *Repair {
	repair := &Repair{Action: m.action, Path: f.Path, Kind: f.Kind, Problem: f.Detail, Detail: m.does, fix: m}
	p.Remaining = slices.DeleteFunc(p.Remaining, func(other *Finding) bool {
		if ends(other) {
			repair.ends = append(repair.ends, other)
		}
		return ends(other)
	})
	p.Repairs = append(p.Repairs, repair)
	return repair
}

func (p *Plan) addDeletions(names []string) error {
	var doomed []*store.Partition
	for _, name := range names {
		l, f, err := p.survey.findDeletable(name)
		switch {
		case err != nil:
			return err
		case slices.Contains(doomed, l.Partition):
			continue
		case f.rival != nil && (slices.Contains(doomed, f.rival) || slices.Contains(doomed, f.in)):
			return failure.Invalid("--delete-stray names both copies of %s; keep one", l.TopicPartition)
		}
		if err := p.survey.node.CheckAllDirs(); err != nil && l.Role == store.Current {
			return err
		}
		doomed = append(doomed, l.Partition)
		heir, cause := f.rival, *f
		cause.Path = l.Path
		if heir == l.Partition {
			heir, cause.Detail = f.in, "the partition is also in "+f.Path
		}
		m := p.survey.discard(l, "delete it", heir, lossOfDirectory(l, f))
		p.add(&cause, m, func(other *Finding) bool { return other == f || other.in == l.Partition }).Bytes = l.log.DiskBytes()
	}
	return nil
}

// findDeletable returns the one directory that a name or a path stands for, and the finding that allows its deletion.
func (s *survey) findDeletable(name string) (found *listing, cause *Finding, err error) {
	named := func(l *listing) bool {
		return l.Role != store.Deleting && (filepath.Base(l.Path) == filepath.Clean(name) || store.SamePath(l.Path, name))
	}
	exists := slices.ContainsFunc(s.logs, named)
	for _, l := range s.logs {
		allows := func(f *Finding) bool { return f.deletable && (f.in == l.Partition || f.rival == l.Partition) }
		switch {
		case l.log == nil:
		case !exists && l.Role == store.Deleting && strings.HasPrefix(filepath.Base(name)+".", l.String()+"."):
			return l, &Finding{Kind: Stray, Detail: "its deletion was begun"}, nil
		case !named(l) || !slices.ContainsFunc(s.report.Findings, allows):
		case found != nil:
			return nil, nil, failure.Invalid("--delete-stray %s could be %s or %s; give the path", name, found.Path, l.Path)
		default:
			found, cause = l, s.report.Findings[slices.IndexFunc(s.report.Findings, allows)]
		}
	}
	if found == nil {
		err = failure.Invalid("--delete-stray %s names no stray or duplicate of this node; kdir log-dirs check lists them", name)
	}
	return found, cause, err
}

// discard deletes a directory. An heir, the copy that stays, keeps the higher log start of the two.
func (s *survey) discard(l *listing, does string, heir *store.Partition, loss change.Loss) *fix {
	handOver := func(*store.Writer) error { return nil }
	if at := slices.IndexFunc(s.logs, func(other *listing) bool { return other.Partition == heir }); at >= 0 {
		if _, from := s.logs[at].log.StartInOtherDir(); from == l.Dir {
			loss = change.Join(loss, lossOfStart(s.logs[at].log))
		}
		handOver = func(w *store.Writer) error {
			log, err := heir.Log() // an earlier fix may have rebuilt the checkpoints
			if err != nil {
				return err
			}
			if _, from := log.StartInOtherDir(); from == l.Dir {
				return w.BringCheckpoints(heir, from)
			}
			return nil
		}
	}
	return &fix{stage: removeCopies, action: "delete_directory", does: does, loss: loss, run: quick(func(w *store.Writer) error {
		return s.guard.DiscardCopy(w, l.Partition, func() (err error) {
			if err = handOver(w); err == nil {
				l.log = nil
			}
			return err
		})
	})}
}

// Verdict fails if more than warnings remain.
func (p *Plan) Verdict() error {
	serious := count(p.Remaining, func(f *Finding) bool { return f.Effect != Warning })
	if serious == 0 {
		return nil
	}
	return fmt.Errorf("%s left that this repair cannot fix", ui.Count(serious, "fault"))
}

// Apply makes the repairs, and reports those that were made. One that fails does not stop the others.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	w := env.Writer
	done := &Plan{survey: p.survey, Notes: p.Notes, Remaining: slices.Clone(p.Remaining)}
	var errs []error
	for _, repair := range p.Repairs {
		err := ctx.Err()
		if err == nil {
			if err = repair.fix.run(ctx, w); err != nil {
				errs = append(errs, fmt.Errorf("%s: could not %s: %w", repair.Path, repair.Detail, err))
			}
		}
		if err == nil {
			done.Repairs = append(done.Repairs, repair)
		} else {
			done.Remaining = append(done.Remaining, repair.ends...)
		}
	}
	done.WillStart = p.survey.weigh(done.Remaining)
	if err := errors.Join(append(errs, ctx.Err(), w.Flush())...); err != nil {
		return done, err
	}
	return done, done.Verdict()
}
