package advice

import (
	"context"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/store"
)

// RiskyStart is some partitions that a stopped node would lead, once it starts, with less than all of their records.
type RiskyStart struct {
	Partitions []store.TopicPartition
	// Detail is a clause that says what the start would do.
	Detail string
	// Advice and Command are the step that comes before the start. Command may be empty.
	Advice, Command string
}

// Wiped is why no verdict is given on the start of a node for which View.MayBeWiped holds.
const Wiped = "The broker holds no partition and no metadata. If it has lost its disks, its start can make the other replicas truncate their logs, " +
	"so check with --bootstrap-server first. In a new cluster, start it."

// RiskyStarts says what to do about each of the view's StartRisks, beginning with those in which
// records can still be saved. Along with an error it returns those that are known.
func RiskyStarts(ctx context.Context, v *view.View) (risks []RiskyStart, _ error) {
	c, err := v.StartRisks(ctx)
	if len(c.Unmatched) > 0 {
		down := slices.Compact(slices.Sorted(slices.Values(c.Down)))
		brokers := ui.Plural(len(down), "broker") + " " + ui.List(ui.Ints(down), 8)
		risks = append(risks, RiskyStart{
			Partitions: c.Unmatched,
			Detail: fmt.Sprintf("it would lead %s with a log that is empty or behind, and %s would truncate to match it",
				named(c.Unmatched), brokers),
			Advice: fmt.Sprintf(
				"Do not start node %d yet. Start %s first, and check again. If that is impossible, kdir replicas elect --unclean elects the best replica that is up.",
				c.NodeID,
				brokers,
			),
		})
	}
	if len(c.Behind) > 0 {
		example := fmt.Sprintf("%s ends at offset %d here, and at %d on broker %d", c.Behind[0], c.OwnEnd, c.Best.End,
			c.Best.Broker)
		risks = append(risks, RiskyStart{
			Partitions: c.Behind,
			Detail: fmt.Sprintf(
				"it would lead %s with less of the log than another replica, which would truncate to match it (%s)",
				named(c.Behind),
				example,
			),
			Advice: fmt.Sprintf(
				"Do not start node %d yet. If its old log dirs still exist, put them back. Otherwise elect the best survivor first, and check again:",
				c.NodeID,
			),
			Command: v.Suggest.Cluster.Command(election(c)...),
		})
	}
	if len(c.Gone) > 0 {
		risks = append(risks, RiskyStart{
			Partitions: c.Gone,
			Detail:     fmt.Sprintf("it had the only replica of %s, which would begin again, empty, at offset 0", named(c.Gone)),
			Advice: "If the old log dirs still exist, put them back before the start. Otherwise only a backup has those records: " +
				"once the broker runs, restore them with kdir topics restore --as NAME.",
		})
	}
	return risks, err
}

// election leaves out the offline partitions that the node still has whole, or that another broker may.
func election(c view.StartRisks) []string {
	words := []string{"replicas", "elect", "--unclean"}
	if c.Electable == c.Offline {
		return words
	}
	words = append(words, "--topic", c.Behind[0].Topic)
	for _, tp := range c.Behind {
		if tp.Topic == c.Behind[0].Topic {
			words = append(words, "--partition", ui.Int(tp.Partition))
		}
	}
	return words
}

func named(partitions []store.TopicPartition) string {
	names := make([]string, len(partitions))
	for i, tp := range partitions {
		names[i] = tp.String()
	}
	return ui.List(names, 3)
}
