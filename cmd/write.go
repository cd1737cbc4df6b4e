package cmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/store"
)

// maxClockLead is how far ahead --now may be before writing needs confirming.
const maxClockLead = 5 * time.Minute

// planner makes a command's plan from its one View and its one Guard.
type planner func(*view.View, *removal.Guard) (change.Plan, error)

// runPlan is the one path of every command that writes: lock, plan, hold the loss
// against the guards, confirm, record the intent, apply, record, report. The lock is
// held throughout, so a plan cannot go stale.
func (a *app) runPlan(ctx context.Context, makePlan planner) error {
	return a.withView(ctx, !a.dryRun, func(v *view.View, writer *store.Writer) error {
		if a.guards.BackupDir != "" && !v.Live() {
			if err := v.Node().CheckBackupDir(a.guards.BackupDir); err != nil {
				return failure.Invalid("--backup-dir: %w", err)
			}
		}
		if writer != nil {
			writer.BackupDir = a.guards.BackupDir
		}
		guard := a.guard(ctx, v)
		plan, err := makePlan(v, guard)
		if err != nil {
			return err
		}
		a.warnOf(v)
		if gaps := v.DirGaps().Join(); gaps != nil && !a.spec.checksDirs {
			a.ui.Warn("%s", gaps)
		}
		return a.applyPlan(ctx, plan, guard, writer)
	})
}

// runPlanOrFormat is runPlan for a command that makes the node if there is none.
func (a *app) runPlanOrFormat(ctx context.Context, makePlan admin.NodePlanner) error {
	if a.onDisk() {
		options, err := a.storeOptions()
		if err != nil {
			return err
		}
		if needed, err := store.NeedsFormat(options); err != nil {
			return err
		} else if needed {
			planned, err := admin.PlanFromNothing(options, a.now(), makePlan)
			if err != nil {
				return err
			}
			a.ui.Target = "a new node in " + absolute(options.LogDirs[0])
			return (&write{app: a, plan: planned.Preview, apply: planned.Apply}).run(ctx)
		}
	}
	return a.runPlan(ctx, func(v *view.View, guard *removal.Guard) (change.Plan, error) { return makePlan(v, guard) })
}

// applyPlan is the part of runPlan after the planning. A command that opens no View calls it with a nil guard.
func (a *app) applyPlan(ctx context.Context, plan change.Plan, guard *removal.Guard, writer *store.Writer) error {
	return (&write{app: a, plan: plan, apply: plan.Apply, guard: guard, writer: writer}).run(ctx)
}

// write takes one plan through the guards, the consent, the audit log and the report.
type write struct {
	*app
	plan   change.Plan
	apply  func(context.Context, change.Env) (change.Report, error)
	guard  *removal.Guard // nil if there is no record to lose
	writer *store.Writer  // nil if no node is locked

	loss      change.Loss
	confirmed bool // consent was given in advance
}

func (w *write) run(ctx context.Context) error {
	if closer, ok := w.plan.(io.Closer); ok {
		defer closer.Close()
	}
	if warner, ok := w.plan.(change.Warner); ok {
		for _, warning := range warner.Warnings() {
			w.ui.Warn("%s", warning)
		}
	}
	if err := w.ui.CheckFormat(w.plan); err != nil {
		return err
	}
	if w.auditLog == standardStream {
		return failure.Invalid("--audit-log takes a file, as the report goes to standard output; -o json prints that for scripts")
	}
	if err := checkOutput("--audit-log", w.auditLog); err != nil {
		return err
	}
	w.confirmed = w.ui.Yes || w.spec.impliesYes != nil && w.spec.impliesYes(w.plan)
	w.loss = change.Join(w.plan.Loss(), change.Risky(w.clockRisks()...))
	if w.guard != nil {
		if err := w.guard.Admit(w.loss); err != nil {
			return err
		}
		if !w.confirmed { // nobody would read it, and finding the groups takes time
			w.loss = change.Join(w.guard.UnreadIn(w.loss), w.loss)
		}
	}
	if w.dryRun {
		return w.rehearse(ctx)
	}
	if err := w.confirm(ctx); err != nil {
		return err
	}
	done, err := w.applyAudited(ctx)
	if done == nil || w.quiet && err == nil && len(done.Changes()) == 0 {
		return err
	}
	return errors.Join(err, w.renderChanges(done, false))
}

func (w *write) env() change.Env {
	env := change.Env{Writer: w.writer, Now: w.clock(), Progress: w.ui.Progress}
	if !w.quiet {
		env.Note = w.ui.Note
	}
	return env
}

func (w *write) renderChanges(report change.Report, planned bool) error {
	header := ui.ChangeHeader{DryRun: planned}
	if len(w.loss.Records) > 0 && w.ui.Format == ui.FormatJSON {
		header.Loss, _ = json.Marshal(w.loss.Records) // plain values
	}
	return w.ui.RenderChanges(report, header)
}

// applyAudited writes the intent first, so that even kill -9 leaves a trace.
func (w *write) applyAudited(ctx context.Context) (done change.Report, err error) {
	var log *change.Log
	var planned []change.Change
	if w.auditLog != "" {
		if log, err = change.OpenLog(w.auditLog); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, log.Close()) }()
		planned = w.plan.Changes()
	}
	if len(planned) > 0 {
		if err := log.Begin(w.auditedRun(), planned); err != nil {
			return nil, err
		}
	}
	// Taken only now, since opening the audit log may wait on a pipe.
	w.applying.Lock()
	defer w.applying.Unlock()
	w.ifInterrupted = "it stopped at a safe point, and the same command finishes the job"
	if interruptible, ok := w.plan.(change.Interruptible); ok {
		w.ifInterrupted = cmp.Or(interruptible.IfInterrupted(), w.ifInterrupted)
	}
	if w.guard != nil {
		err = w.guard.BackUpDeferred(w.writer, w.loss)
	}
	if err == nil {
		done, err = w.apply(ctx, w.env())
	}
	if log == nil {
		return done, err
	}
	var changes []change.Change
	if done != nil {
		changes = done.Changes()
	}
	if len(planned)+len(changes) > 0 {
		err = errors.Join(err, log.End(w.auditedRun(), changes, err))
	}
	return done, err
}

// rehearse is the dry run.
func (w *write) rehearse(ctx context.Context) error {
	preview, verdict := change.Report(w.plan), w.plan.Verdict()
	if rehearser, ok := w.plan.(change.Rehearser); ok {
		if preview, verdict = rehearser.Rehearse(ctx, w.env()); preview == nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), verdict)
		}
	}
	if w.quiet && verdict == nil && len(preview.Changes()) == 0 {
		return nil
	}
	if err := w.renderChanges(preview, true); err != nil {
		return err
	}
	if w.confirmed {
		w.warnOfDeferred()
	} else {
		for _, sentence := range w.loss.Sentences() {
			w.ui.Note("Needs --yes: %s", sentence)
		}
	}
	if w.ui.Format == ui.FormatTable {
		w.ui.Note("Dry run: nothing was changed.")
	}
	return verdict
}

// confirm shows the plan to a user who has yet to accept its loss, and asks.
func (w *write) confirm(ctx context.Context) (err error) {
	switch {
	case w.loss.IsZero():
		return nil
	case w.confirmed:
		w.warnOfDeferred()
	case w.ui.WillAsk():
		err = w.ui.Preview(w.plan)
	case w.ui.Format != ui.FormatKafka: // Kafka's text has no way to say "would"
		err = w.renderChanges(w.plan, true)
	}
	if err == nil && !w.confirmed {
		err = w.ui.Confirm(ctx, w.loss.Sentences()...)
	}
	if err == nil && w.ui.Format == ui.FormatKafka {
		w.ui.Note("Target: %s", w.ui.Target) // Kafka's text has no room for it
	}
	return err
}

// warnOfDeferred shows the loss that a report does not, because the broker carries it out later.
func (w *write) warnOfDeferred() {
	for _, sentence := range w.loss.Deferred().Sentences() {
		w.ui.Warn("%s", sentence)
	}
}

func (w *write) clockRisks() []string {
	lead := w.now().Sub(w.clock())
	if lead <= maxClockLead {
		return nil
	}
	return []string{
		fmt.Sprintf("--now is %s ahead of this machine's clock, so data may go before its time.", units.FormatDuration(lead)),
	}
}

func (w *write) auditedRun() change.Run {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	run := change.Run{
		Time:            w.clock().UTC(),
		User:            name,
		Command:         w.running.CommandPath(),
		BootstrapServer: w.cluster.Servers,
		Target:          w.ui.Target,
	}
	if w.writer != nil {
		for _, dir := range w.writer.Dirs {
			run.LogDirs = append(run.LogDirs, dir.Path)
		}
	}
	return run
}
