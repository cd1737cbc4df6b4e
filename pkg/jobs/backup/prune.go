package backup

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/store/repository"
)

// PruneOptions say which snapshots stay. One that either rule keeps stays.
type PruneOptions struct {
	KeepWithin time.Duration
	KeepLast   int
	// Snapshots are pruned instead, whatever their age.
	Snapshots []string
	// Now is the real time. Until, if earlier than the newest snapshot, is where KeepWithin counts back from.
	Now, Until time.Time
}

// Prune is the plan to delete snapshots, and the files that only they need.
type Prune struct {
	Path   string           `json:"path"`
	Pruned []ListedSnapshot `json:"pruned"`
	Kept   int              `json:"kept"`
	// InUse are kept only because a running backup may be going on from them.
	InUse      []string `json:"in_use"`
	Files      int      `json:"files"`
	FreedBytes int64    `json:"freed_bytes"`

	pruning *repository.Pruning
}

// Check refuses options that would keep nothing, or that contradict each other.
func (o PruneOptions) Check() error {
	switch hasRule := o.KeepWithin > 0 || o.KeepLast > 0; {
	case o.KeepLast < 0 || o.KeepWithin < 0:
		return failure.Invalid("--keep-last and --keep-within cannot be negative")
	case hasRule && len(o.Snapshots) > 0:
		return failure.Invalid("--snapshot names what goes, and --keep-within and --keep-last what stays: give one or the other")
	case !hasRule && len(o.Snapshots) == 0:
		return failure.Invalid("say what stays with --keep-within DURATION or --keep-last N, above 0")
	}
	return nil
}

// PlanPrune decides what goes. It writes nothing.
func PlanPrune(ctx context.Context, r *repository.Repository, options PruneOptions) (*Prune, error) {
	choose := options.chooseByRules
	if len(options.Snapshots) > 0 {
		choose = options.chooseNamed
	}
	pruning, err := r.PlanPrune(ctx, options.Now, choose)
	if err != nil {
		return nil, err
	}
	p := &Prune{Path: r.String(), Files: pruning.Files, FreedBytes: pruning.Bytes, pruning: pruning}
	for _, decision := range pruning.Snapshots {
		if decision.Pruned {
			p.Pruned = append(p.Pruned, listedSnapshot(decision.Listed))
		} else if p.Kept++; decision.InUse {
			p.InUse = append(p.InUse, decision.ID)
		}
	}
	return p, nil
}

// chooseByRules counts back from the newest snapshot, so that backups which have stopped do not age away.
// It also keeps the last one before KeepWithin, which holds the state at its beginning. After a pause that is the only earlier one.
func (o PruneOptions) chooseByRules(decisions []repository.Decision) error {
	var from time.Time
	count, laterIsPruned, covered := 0, false, false
	for i := range slices.Backward(decisions) {
		decision := &decisions[i]
		if decision.Err != nil { // its time is unknown, but it is older than the one after it
			decision.Pruned = laterIsPruned
			continue
		}
		if count++; count == 1 {
			from = slices.MinFunc([]time.Time{decision.Time.Time(), o.Until}, time.Time.Compare)
		}
		age := from.Sub(decision.Time.Time())
		decision.Pruned = count > max(o.KeepLast, 1) && (o.KeepWithin == 0 || covered && age > o.KeepWithin)
		laterIsPruned, covered = decision.Pruned, age >= o.KeepWithin
	}
	return nil
}

func (o PruneOptions) chooseNamed(decisions []repository.Decision) error {
	for _, name := range o.Snapshots {
		at := slices.IndexFunc(decisions, func(f repository.Decision) bool { return f.ID == name })
		if at < 0 {
			return failure.Invalid("there is no snapshot %s; kdir backups list shows their ids", strconv.Quote(name))
		}
		if decisions[at].Err == nil &&
			!slices.ContainsFunc(decisions[at+1:], func(f repository.Decision) bool { return f.Err == nil }) {
			return failure.Invalid("%s is the newest snapshot, from which the next backup goes on; make another one first", name)
		}
		decisions[at].Pruned, decisions[at].Named = true, true
	}
	return nil
}

func (p *Prune) prunedIDs() (ids []string) {
	for _, s := range p.Pruned {
		ids = append(ids, s.ID)
	}
	return ids
}

// Loss implements change.Plan. The records are in no log, so no group can be reading them.
func (p *Prune) Loss() change.Loss {
	if len(p.Pruned) == 0 {
		return change.Loss{}
	}
	ids := p.prunedIDs()
	if len(ids) > 2 {
		ids = []string{ids[0] + " to " + ids[len(ids)-1]}
	}
	return change.Risky(fmt.Sprintf("%s permanently loses %s (%s), and %s that no other snapshot holds.",
		p.Path, ui.Count(len(p.Pruned), "snapshot"), strings.Join(ids, " and "), units.FormatSize(p.FreedBytes)))
}

// Verdict implements change.Plan.
func (p *Prune) Verdict() error {
	switch {
	case p.pruning.Blocked != nil:
		return fmt.Errorf("no data is deleted while a damaged snapshot may need it; prune that one with --snapshot: %w",
			p.pruning.Blocked)
	case p.pruning.LastWhole != "":
		return fmt.Errorf("snapshot %s stays, since every later one lacks a file; run kdir backups verify", p.pruning.LastWhole)
	}
	return nil
}

// Changes implements change.Report.
func (p *Prune) Changes() (changes []change.Change) {
	for _, id := range p.prunedIDs() {
		changes = append(changes, change.Change{Action: "prune_snapshot", Detail: fmt.Sprintf("%s of %s", id, p.Path)})
	}
	if p.Files > 0 {
		changes = append(
			changes,
			change.Change{
				Action: "delete_backup_files",
				Detail: fmt.Sprintf("%s of %s, with %d bytes", ui.Count(p.Files, "file"), p.Path, p.FreedBytes),
			},
		)
	}
	return changes
}

// Apply implements change.Plan.
func (p *Prune) Apply(ctx context.Context, _ change.Env) (change.Report, error) {
	if err := p.pruning.DeleteSnapshots(ctx); err != nil {
		return nil, err
	}
	if err := p.pruning.DeleteFiles(ctx); err != nil {
		p.Files, p.FreedBytes = 0, 0
		return change.Outcome(p, err)
	}
	return p, p.Verdict()
}

// Print implements ui.Result.
func (p *Prune) Print(page *ui.Page) {
	if len(p.Pruned) > 0 {
		ui.FirstRows(page, p.Pruned, snapshotTable(""), func(s ListedSnapshot) []string { return s.cells("") })
	}
	page.Line("%s %s of %s, and %s %s. It keeps %s.", page.Tense("Pruned", "Would prune"),
		ui.Count(len(p.Pruned), "snapshot"), p.Path, page.Tense("freed", "free"), units.FormatSize(p.FreedBytes),
		ui.Count(p.Kept, "snapshot"))
	if len(p.InUse) > 0 {
		printNotes(
			page,
			[]string{
				fmt.Sprintf("Kept for a backup that is running, or was killed within the last hour: %s.",
					ui.List(p.InUse, maxNamed)),
			},
		)
	}
}
