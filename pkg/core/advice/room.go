// Package advice turns the View's facts into the advice and the tables that several jobs print alike.
package advice

import (
	"context"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
)

// TrimSpreads is what every report says that deletes, or offers to delete, records of one replica among several.
const TrimSpreads = "Deleting records from one replica deletes them from all: once this broker leads a partition, the others raise their log start to its own."

// Step is a way to make room that loses no record.
type Step struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

// LosslessSteps returns the ways to make room on a volume that keep every record, the quickest first.
func LosslessSteps(ctx context.Context, v *view.View, c *view.CatchUp, b view.Backlog) (steps []Step) {
	if v.Node().Running() {
		return MovingSteps(ctx, v, c, b)
	}
	remove := v.Suggest.Both.Command("retention", "run", "--until-free", "10%", "--dry-run")
	if moved := movedBytes(c, b); moved > 0 {
		steps = append(
			steps,
			Step{
				fmt.Sprintf("Remove the copies of partitions that have moved to other brokers (%s):", units.FormatSize(moved)),
				remove,
			},
		)
	}
	if uploaded := uploadedBytes(v, b); uploaded > 0 {
		steps = append(steps,
			Step{fmt.Sprintf("Remove the segments that remote storage has too (%s):", units.FormatSize(uploaded)), remove})
	}
	return append(steps, MovingSteps(ctx, v, c, b)...)
}

// MovingSteps are the LosslessSteps that remove nothing.
func MovingSteps(ctx context.Context, v *view.View, c *view.CatchUp, b view.Backlog) []Step {
	return append([]Step{moveStep(v, c, b)}, reassignSteps(ctx, v, c, b)...)
}

func movedBytes(c *view.CatchUp, b view.Backlog) (bytes int64) {
	for _, p := range c.Moved {
		if log, err := p.Log(); err == nil && slices.Contains(b.Dirs, p.Dir) {
			bytes += log.DiskBytes()
		}
	}
	return bytes
}

func uploadedBytes(v *view.View, b view.Backlog) (bytes int64) {
	for _, dir := range b.Dirs {
		for _, p := range dir.Partitions {
			if log, err := p.Log(); err == nil {
				if tier := v.TierOf(log); tier != nil && tier.LagBytes.Known {
					bytes += log.Size() - tier.LagBytes.Value
				}
			}
		}
	}
	return bytes
}

func moveStep(v *view.View, c *view.CatchUp, b view.Backlog) Step {
	suggest := v.Suggest.Node
	if v.Node().Running() {
		return Step{Text: "Grow the volume, or move partitions to another disk with kdir log-dirs balance."}
	}
	for _, r := range b.Replicas {
		size := view.Backlog{Bytes: r.HeldBytes + r.FetchBytes}
		for _, other := range c.Volumes {
			if other.Volume != b.Volume && r.HeldBytes > 0 && other.Free-other.Needs() > size.Needs() {
				return Step{
					fmt.Sprintf("Move %s (%s once in sync) to another disk:", r.TopicPartition, units.FormatSize(size.Bytes)),
					suggest.Command("log-dirs", "move", "--topic", r.Topic, "--partition", ui.Int(r.Partition),
						"--to", other.Dirs[0].Path),
				}
			}
		}
	}
	return Step{Text: "Grow the volume, or add a disk to log.dirs and move a partition there with kdir log-dirs move."}
}

// reassignSteps take a replica off the node: to another broker or, if every broker has one, for a while to none.
// The step for the larger replica comes first.
func reassignSteps(ctx context.Context, v *view.View, c *view.CatchUp, b view.Backlog) (steps []Step) {
	if !v.Mode.HasCluster() {
		return []Step{
			{
				Text: "Reassign a replica to a broker with room, or drop it here and add it again later, with kdir replicas balance.",
			},
		}
	}
	brokers, _ := v.LiveBrokers(ctx) // without them, no replica is offered to another broker
	free := ", and then free their files with kdir retention run --until-free"
	if v.Node().Running() {
		free = "" // the broker does that
	}
	var moves, drops bool
	for _, r := range b.Replicas {
		lacks := func(broker live.Broker) bool { return !broker.Down && !slices.Contains(r.Replicas, broker.ID) }
		drain := []string{"replicas", "balance", "--drain", ui.Int(c.NodeID), "--topic", r.Topic}
		switch movable := slices.ContainsFunc(brokers, lacks); {
		case r.HeldBytes+r.FetchBytes == 0:
		case movable && !moves:
			moves, steps = true, append(steps, Step{
				fmt.Sprintf("Reassign this broker's replicas of %s to brokers with room%s:", r.Topic, free),
				v.Suggest.Cluster.Command(append(drain, "--dry-run")...),
			})
		case !movable && !drops:
			drops, steps = true, append(steps, Step{
				fmt.Sprintf("Drop this broker's replicas of %s, which the other brokers keep%s. "+
					"Once the broker runs and has room, add them again with --replication-factor %d:", r.Topic, free, len(r.Replicas)),
				v.Suggest.Cluster.Command(append(drain, "--replication-factor", ui.Int(len(r.Replicas)-1), "--dry-run")...),
			})
		}
	}
	if !moves {
		steps = append(steps, Step{Text: "Add a broker, and reassign replicas to it with kdir replicas balance."})
	}
	return steps
}

// PrintSteps lists the steps under a line that says what they are.
func PrintSteps(page *ui.Page, indent string, steps []Step) {
	if len(steps) > 0 {
		page.Line("%sTo make room without a loss:", indent)
	}
	for _, step := range steps {
		page.Line("%s  %s", indent, step.Text)
		if step.Command != "" {
			page.Verbatim(indent + "    " + step.Command)
		}
	}
}
