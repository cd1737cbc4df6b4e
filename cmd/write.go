package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"time"

	"kdir/internal/dropin"
	"kdir/internal/view"
	"kdir/pkg/change"
	"kdir/pkg/failure"
	"kdir/pkg/ui"
	"kdir/pkg/units"
	"kdir/store"
)

// maxClockLead is how far ahead --now may be before writing needs confirming.
const maxClockLead = 5 * time.Minute

// plan is what a writing command has decided to do.
type plan struct {
	// preview is shown by --dry-run and before asking.
	preview change.Report
	// verdict is what --dry-run ends with: nil, the partitions skipped, or a failure.Found.
	verdict error
	// risks are sentences, each a loss or a danger that needs --yes.
	risks []string
	// apply makes the changes. Beside an error it returns the work that was
	// done all the same, or nil if there is nothing to show.
	apply func(*store.Writer) (change.Report, error)
	// ifInterrupted says what a Ctrl-C during apply leaves, if not the usual.
	ifInterrupted string
}

// write is the one path of every command that writes: lock, plan, confirm, record
// the intent, apply, record, report. The lock is held throughout, so a plan cannot
// go stale. Where the brokers make the change, apply gets no writer.
func (a *app) write(ctx context.Context, makePlan func(*view.View) (plan, error)) error {
	return a.withView(ctx, !a.dryRun, func(v *view.View, writer *store.Writer) error {
		if a.guards.BackupDir != "" && !v.Live() {
			if _, err := v.Node().BackupSpace(a.guards.BackupDir); err != nil {
				return failure.Invalid("--backup-dir: %w", err)
			}
		}
		if writer != nil {
			writer.BackupDir = a.guards.BackupDir
		}
		p, err := makePlan(v)
		if err != nil {
			return err
		}
		a.warnOf(v)
		if gaps := v.Gaps(); gaps != nil && !a.spec.checksDirs {
			a.ui.Warn("%s", gaps)
		}
		return a.carryOut(ctx, p, writer)
	})
}

// edit is a plan that carries itself out, and then lists only what it did.
type edit = dropin.Edit

// writeEdit is write for an edit. Its records are dated by the real clock, by which the broker lets them expire.
func (a *app) writeEdit(ctx context.Context, makeEdit func(*view.View) (edit, error)) error {
	return a.write(ctx, func(v *view.View) (plan, error) {
		e, err := makeEdit(v)
		if err != nil {
			return plan{}, err
		}
		return plan{preview: e, risks: e.Risks(), apply: func(w *store.Writer) (change.Report, error) {
			err := e.Apply(ctx, w, a.clock())
			if err != nil && len(e.Changes()) == 0 {
				return nil, err
			}
			return e, err
		}}, nil
	})
}

// carryOut is write after the planning, for a command that gets its writer another way.
func (a *app) carryOut(ctx context.Context, p plan, writer *store.Writer) (err error) {
	if err := a.ui.CheckFormat(p.preview); err != nil {
		return err
	}
	if a.auditLog == standardStream {
		return failure.Invalid("--audit-log takes a file, as the report goes to standard output; -o json prints that for scripts")
	}
	risks := slices.Concat(p.risks, a.clockRisks())
	if a.dryRun {
		return a.rehearse(p, risks)
	}
	if err := a.confirm(ctx, p.preview, risks); err != nil {
		return err
	}
	if len(risks) > 0 && a.ui.Format == ui.FormatKafka {
		a.ui.Note("Target: %s", a.ui.Target) // Kafka's text has no room for it
	}
	done, err := a.applyAudited(p, writer)
	if done == nil {
		return err
	}
	if a.quiet && err == nil && len(done.Changes()) == 0 {
		return nil
	}
	return errors.Join(err, a.ui.RenderChanges(done, false))
}

// applyAudited writes the intent first, so that even kill -9 leaves a trace.
func (a *app) applyAudited(p plan, writer *store.Writer) (done change.Report, err error) {
	// Taken only with the change, since opening the audit log may wait on a pipe.
	release := func() {}
	defer func() { release() }()
	apply := func() (change.Report, error) {
		a.applying.Lock()
		release = a.applying.Unlock
		a.ifInterrupted = cmp.Or(p.ifInterrupted, "it stopped at a safe point, and the same command finishes the job")
		return p.apply(writer)
	}
	if a.auditLog == "" {
		return apply()
	}
	log, err := change.OpenLog(a.auditLog)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	planned := p.preview.Changes()
	if len(planned) > 0 {
		if err := log.Begin(a.auditedRun(writer), planned); err != nil {
			return nil, err
		}
	}
	done, err = apply()
	var changes []change.Change
	if done != nil {
		changes = done.Changes()
	}
	if len(planned)+len(changes) > 0 {
		err = errors.Join(err, log.End(a.auditedRun(writer), changes, err))
	}
	return done, err
}

func (a *app) rehearse(p plan, risks []string) error {
	if a.quiet && p.verdict == nil && len(p.preview.Changes()) == 0 {
		return nil
	}
	if err := a.ui.RenderChanges(p.preview, true); err != nil {
		return err
	}
	if !a.ui.Yes {
		for _, risk := range risks {
			a.ui.Note("Needs --yes: %s", risk)
		}
	}
	if a.ui.Format == ui.FormatTable {
		a.ui.Note("Dry run: nothing was changed.")
	}
	return p.verdict
}

// confirm shows the plan to a user who has yet to accept its risks.
func (a *app) confirm(ctx context.Context, preview change.Report, risks []string) (err error) {
	switch {
	case len(risks) == 0 || a.ui.Yes:
	case a.ui.WillAsk():
		err = a.ui.Preview(preview)
	case a.ui.Format != ui.FormatKafka: // Kafka's text has no way to say "would"
		err = a.ui.RenderChanges(preview, true)
	}
	if err != nil {
		return err
	}
	return a.ui.Confirm(ctx, risks...)
}

func (a *app) clockRisks() []string {
	lead := a.now().Sub(a.clock())
	if lead <= maxClockLead {
		return nil
	}
	return []string{fmt.Sprintf("--now is %s ahead of this machine's clock, so data may go before its time.", units.FormatDuration(lead))}
}

func (a *app) auditedRun(writer *store.Writer) change.Run {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	run := change.Run{Time: a.clock().UTC(), User: name, Command: a.running.CommandPath(), BootstrapServer: a.cluster.Servers, Target: a.ui.Target}
	if writer != nil {
		for _, dir := range writer.Dirs {
			run.LogDirs = append(run.LogDirs, dir.Path)
		}
	}
	return run
}
