package logdirs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/store"
)

// This file brings partitions from one log dir of a node to another.

// headroom is kept free in the target for rebuilt indexes, checkpoints and the broker's start.
const headroom = 1 << 20

// MovePlan is a move, before or after it is applied.
type MovePlan struct {
	To         string       `json:"to"`
	Partitions []*Partition `json:"partitions"`
	Skipped    change.Skips `json:"skipped"`
	// Bytes are those of all partitions.
	Bytes int64 `json:"bytes"`

	configs *policy.Policy
	// unlisted is set if nothing shows that the broker uses the target.
	unlisted bool
}

// Partition is one partition's part of a move.
type Partition struct {
	store.TopicPartition
	// From is empty if only an interrupted move is finished.
	From  string `json:"from"`
	Bytes int64  `json:"bytes"`
	// Removed are older copies of the partition, from moves that did not finish.
	Removed []string `json:"removed"`
}

// PlanMove decides how the selected partitions get to the dir at path. It writes nothing.
func PlanMove(node *store.Node, selection filter.Filter, path string) (*MovePlan, error) {
	if _, err := findTarget(node, path); err != nil {
		return nil, err
	}
	selected, err := filter.Apply(selection, candidates(node))
	if err != nil {
		return nil, err
	}
	return PlanMoveOf(node, selected, path)
}

// PlanMoveOf is PlanMove for a list of partitions.
func PlanMoveOf(node *store.Node, selected []store.TopicPartition, path string) (*MovePlan, error) {
	configs, err := policy.New(node).With(policy.Options{})
	if err != nil {
		return nil, err
	}
	target, err := findTarget(node, path)
	if err != nil {
		return nil, err
	}
	p := &MovePlan{
		To:       target.Path,
		configs:  configs,
		unlisted: !target.InLogDirs() && !target.Registered() && len(target.Partitions) == 0,
	}
	space, err := target.Space()
	if err != nil {
		return nil, err
	}
	free := space.Free - headroom
	for _, tp := range selected {
		partition, needed, err := planPartition(node, tp, target)
		if err == nil && needed > max(free, 0) {
			err = fmt.Errorf("it needs %s, and %s has only %s to spare", units.FormatSize(needed), target.Path,
				units.FormatSize(max(free, 0)))
		}
		if err != nil {
			p.Skipped.Add(tp, err)
		} else if partition != nil {
			p.add(partition)
			free -= needed
		}
	}
	return p, nil
}

func (p *MovePlan) add(partition *Partition) {
	p.Partitions = append(p.Partitions, partition)
	p.Bytes += partition.Bytes
}

func findTarget(node *store.Node, path string) (*store.Dir, error) {
	if err := node.CheckAllDirs(); err != nil {
		return nil, err
	}
	target := node.DirAt(path)
	switch {
	case target == nil:
		return nil, failure.Invalid(
			"--to %s is not one of the node's log dirs; add it to log.dirs first, and format it with kafka-storage format --ignore-formatted",
			path,
		)
	case !target.ForPartitions():
		return nil, failure.Invalid("--to %s holds only the metadata, and the broker loads no partition from it", path)
	}
	if _, err := target.Identity(); err != nil {
		return nil, fmt.Errorf(
			"%s has no meta.properties of this node; format it with kafka-storage format --ignore-formatted, or start a ZooKeeper broker on it once",
			target.Path,
		)
	}
	return target, nil
}

// candidates includes a partition of which an interrupted move left only the -future copy.
func candidates(node *store.Node) []store.TopicPartition {
	var all []store.TopicPartition
	for _, d := range node.Dirs {
		for _, p := range d.LoadedLogs() {
			if p.Role != store.Stray {
				all = append(all, p.TopicPartition)
			}
		}
	}
	return store.Distinct(all)
}

// planPartition returns nil for a partition that is in place, and the space that the others need in the target.
func planPartition(node *store.Node, tp store.TopicPartition, target *store.Dir) (partition *Partition, needed int64, err error) {
	m, err := node.PlanMove(tp, target)
	if err != nil || m.Finished() {
		return nil, 0, err
	}
	partition = &Partition{TopicPartition: tp, Bytes: m.Bytes()}
	if m.Source != nil {
		partition.From = m.Source.Dir.Path
	}
	needed = partition.Bytes
	for _, old := range m.Obsolete {
		partition.Removed = append(partition.Removed, old.Path)
		if log, err := old.Log(); err == nil && old.Dir == target {
			needed -= log.DiskBytes()
		}
	}
	return partition, needed, nil
}

// Loss implements change.Plan. A move keeps every record.
func (p *MovePlan) Loss() change.Loss {
	if !p.unlisted || len(p.Partitions) == 0 {
		return change.Loss{}
	}
	return change.Risky(
		fmt.Sprintf(
			"Nothing shows that %s is in the broker's log.dirs. If it is not, the broker will serve an empty partition in place of what is moved.",
			p.To,
		),
	)
}

// Verdict fails if a partition was skipped.
func (p *MovePlan) Verdict() error {
	if len(p.Skipped) == 0 {
		return nil
	}
	return fmt.Errorf("%s not moved", ui.Count(len(p.Skipped), "partition"))
}

// Apply implements change.Plan.
func (p *MovePlan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	progress := StartProgress(env, p.Bytes)
	defer progress.Done()
	return p.Run(ctx, env, progress)
}

// StartProgress starts a bar that counts every byte twice: as it is copied, and as it is read back.
func StartProgress(env change.Env, bytes int64) *ui.Progress {
	return env.Progress.Start("Copying and verifying", 2*bytes)
}

// Run is Apply under a progress bar that several plans may share. It returns what was done.
func (p *MovePlan) Run(ctx context.Context, env change.Env, progress *ui.Progress) (*MovePlan, error) {
	done := &MovePlan{To: p.To, Skipped: slices.Clone(p.Skipped)}
	partitions := make([]store.TopicPartition, len(p.Partitions))
	for i, partition := range p.Partitions {
		partitions[i] = partition.TopicPartition
	}
	errs := env.Writer.MoveAll(ctx, partitions, p.To, func(tp store.TopicPartition) store.MoveOptions {
		return store.MoveOptions{Config: p.configs.LogConfig(tp.Topic), Now: env.Now, Progress: progress.Add}
	})
	for i, partition := range p.Partitions {
		switch err := errs[i]; {
		case err == nil:
			done.add(partition)
		case ctx.Err() != nil:
			done.Skipped.Add(
				partition.TopicPartition,
				fmt.Errorf(
					"%w, with no record lost; run the move again, or ask kdir log-dirs check whether the broker can start",
					ctx.Err(),
				),
			)
		default:
			done.Skipped.Add(partition.TopicPartition, fmt.Errorf("%w; run the move again before the broker starts", err))
		}
	}
	return done, errors.Join(ctx.Err(), done.Verdict())
}

// Print implements ui.Result.
func (p *MovePlan) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Left("FROM"), ui.Right("SIZE"))
	for _, partition := range p.Partitions {
		from := partition.From
		if from == "" {
			from = "an interrupted move"
		}
		table.Row(partition.String(), from, units.FormatSize(partition.Bytes))
	}
	page.Table(table)
	for _, partition := range p.Partitions {
		for _, path := range partition.Removed {
			page.Line("%s the older copy %s.", page.Tense("Removed", "Would remove"), path)
		}
	}
	for _, skipped := range p.Skipped {
		page.Styled(ui.Bad, "%s: %s", skipped.TopicPartition, skipped.Reason)
	}
	switch {
	case len(p.Partitions) > 0:
		page.Line("%s %s (%s) to %s.", page.Tense("Moved", "Would move"), ui.Count(len(p.Partitions), "partition"),
			units.FormatSize(p.Bytes), p.To)
	case len(p.Skipped) == 0:
		page.Line("Nothing to move: it is all in %s already.", p.To)
	}
}

// Changes implements change.Report.
func (p *MovePlan) Changes() []change.Change {
	changes := make([]change.Change, len(p.Partitions))
	for i, partition := range p.Partitions {
		changes[i] = change.Change{
			Action:    "move_partition",
			Topic:     partition.Topic,
			Partition: &partition.Partition,
			Path:      p.To,
			Bytes:     partition.Bytes,
		}
		if partition.From != "" {
			changes[i].Detail = "from " + partition.From
		}
	}
	return changes
}
