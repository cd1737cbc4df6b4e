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
		return a.carryOutPlan(ctx, plan, guard, writer)
	})
}

// carryOutPlan is runPlan after the planning, for a command that has no node to
// open yet. The guard is nil for such a command, since there is no record to lose.
func (a *app) carryOutPlan(ctx context.Context, plan change.Plan, guard *removal.Guard, writer *store.Writer) error {
	if closer, ok := plan.(io.Closer); ok {
		defer closer.Close()
	}
	if warner, ok := plan.(change.Warner); ok {
		for _, warning := range warner.Warnings() {
			a.ui.Warn("%s", warning)
		}
	}
	if err := a.ui.CheckFormat(plan); err != nil {
		return err
	}
	if a.auditLog == standardStream {
		return failure.Invalid("--audit-log takes a file, as the report goes to standard output; -o json prints that for scripts")
	}
	if err := checkOutput("--audit-log", a.auditLog); err != nil {
		return err
	}
	loss := change.Join(plan.Loss(), change.Risky(a.clockRisks()...))
	if guard != nil {
		if err := guard.Admit(loss); err != nil {
			return err
		}
		if !a.ui.Yes { // nobody would read it, and finding the groups takes time
			loss = change.Join(guard.UnreadIn(loss), loss)
		}
	}
	if a.dryRun {
		return a.rehearse(ctx, plan, loss)
	}
	if err := a.confirm(ctx, plan, loss); err != nil {
		return err
	}
	done, err := a.applyAudited(plan, writer, func() (change.Report, error) {
		if guard != nil {
			if err := guard.BackUpDeferred(writer, loss); err != nil {
				return nil, err
			}
		}
		return plan.Apply(ctx, a.env(writer))
	})
	if done == nil || a.quiet && err == nil && len(done.Changes()) == 0 {
		return err
	}
	return errors.Join(err, a.renderChanges(done, loss, false))
}

func (a *app) env(writer *store.Writer) change.Env {
	env := change.Env{Writer: writer, Now: a.clock(), Progress: a.ui.Progress}
	if !a.quiet {
		env.Note = a.ui.Note
	}
	return env
}

func (a *app) renderChanges(report change.Report, loss change.Loss, planned bool) error {
	header := ui.ChangeHeader{DryRun: planned}
	if len(loss.Records) > 0 && a.ui.Format == ui.FormatJSON {
		header.Loss, _ = json.Marshal(loss.Records) // plain values
	}
	return a.ui.RenderChanges(report, header)
}

// applyAudited writes the intent first, so that even kill -9 leaves a trace.
func (a *app) applyAudited(plan change.Plan, writer *store.Writer, apply func() (change.Report, error)) (done change.Report, err error) {
	var log *change.Log
	var planned []change.Change
	if a.auditLog != "" {
		if log, err = change.OpenLog(a.auditLog); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, log.Close()) }()
		planned = plan.Changes()
	}
	if len(planned) > 0 {
		if err := log.Begin(a.auditedRun(writer), planned); err != nil {
			return nil, err
		}
	}
	// Taken only now, since opening the audit log may wait on a pipe.
	a.applying.Lock()
	defer a.applying.Unlock()
	a.ifInterrupted = "it stopped at a safe point, and the same command finishes the job"
	if interruptible, ok := plan.(change.Interruptible); ok {
		a.ifInterrupted = cmp.Or(interruptible.IfInterrupted(), a.ifInterrupted)
	}
	if done, err = apply(); log == nil {
		return done, err
	}
	var changes []change.Change
	if done != nil {
		changes = done.Changes()
	}
	if len(planned)+len(changes) > 0 {
		err = errors.Join(err, log.End(a.auditedRun(writer), changes, err))
	}
	return done, err
}

// rehearse is the dry run.
func (a *app) rehearse(ctx context.Context, plan change.Plan, loss change.Loss) error {
	preview, verdict := change.Report(plan), plan.Verdict()
	if rehearser, ok := plan.(change.Rehearser); ok {
		if preview, verdict = rehearser.Rehearse(ctx, a.env(nil)); preview == nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), verdict)
		}
	}
	if a.quiet && verdict == nil && len(preview.Changes()) == 0 {
		return nil
	}
	if err := a.renderChanges(preview, loss, true); err != nil {
		return err
	}
	if a.ui.Yes {
		a.warnOfDeferred(loss)
	} else {
		for _, sentence := range loss.Sentences() {
			a.ui.Note("Needs --yes: %s", sentence)
		}
	}
	if a.ui.Format == ui.FormatTable {
		a.ui.Note("Dry run: nothing was changed.")
	}
	return verdict
}

// confirm shows the plan to a user who has yet to accept its loss, and asks.
func (a *app) confirm(ctx context.Context, plan change.Plan, loss change.Loss) (err error) {
	switch {
	case loss.IsZero():
		return nil
	case a.ui.Yes:
		a.warnOfDeferred(loss)
	case a.ui.WillAsk():
		err = a.ui.Preview(plan)
	case a.ui.Format != ui.FormatKafka: // Kafka's text has no way to say "would"
		err = a.renderChanges(plan, loss, true)
	}
	if err == nil {
		err = a.ui.Confirm(ctx, loss.Sentences()...)
	}
	if err == nil && a.ui.Format == ui.FormatKafka {
		a.ui.Note("Target: %s", a.ui.Target) // Kafka's text has no room for it
	}
	return err
}

// warnOfDeferred shows the loss that a report does not, because the broker carries it out later.
func (a *app) warnOfDeferred(loss change.Loss) {
	for _, sentence := range loss.Deferred().Sentences() {
		a.ui.Warn("%s", sentence)
	}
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
