package capacity

import (
	"context"
	"fmt"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/store"
)

// SpaceCheck is each dir's free space against the levels.
type SpaceCheck struct {
	Dirs []DirSpace `json:"dirs"`

	levels freespace.Levels
	unseen error
}

// DirSpace is one dir of a SpaceCheck.
type DirSpace struct {
	Path       string           `json:"path"`
	Status     freespace.Status `json:"status"`
	TotalBytes int64            `json:"total_bytes"`
	FreeBytes  int64            `json:"free_bytes"`
	WarnBytes  int64            `json:"warn_bytes"`
	StopBytes  int64            `json:"stop_bytes"`
	// Broker is set for a dir of a running cluster.
	Broker *int32 `json:"broker,omitempty"`
}

// CheckSpace measures every dir's volume. It opens no partition.
func CheckSpace(node *store.Node, levels freespace.Levels) (*SpaceCheck, error) {
	check := &SpaceCheck{levels: levels}
	for _, dir := range node.Dirs {
		space, err := dir.Space()
		if err != nil {
			return nil, err
		}
		check.add(dir.Path, nil, space.Total, space.Free)
	}
	return check, nil
}

// CheckSpaceIn is CheckSpace for a node or a running cluster, whichever a View has.
func CheckSpaceIn(ctx context.Context, v *view.View, levels freespace.Levels) (_ *SpaceCheck, err error) {
	if node := v.Node(); node != nil {
		if levels, err = levels.With(&node.Static); err != nil {
			return nil, err
		}
		return CheckSpace(node, levels)
	}
	info, err := v.Info(ctx)
	if err != nil {
		return nil, err
	}
	snapshot, err := v.DirSizes(ctx, func(int32) bool { return true }, func(string) bool { return false })
	if err != nil {
		return nil, err
	}
	check, unseen := &SpaceCheck{levels: levels}, snapshot.Gaps
	for _, id := range info.Down {
		unseen = append(unseen, fmt.Errorf("broker %d is down, so its free space is unknown", id))
	}
	if snapshot.Gaps.Whole() {
		unseen = append(unseen, snapshot.DirGaps...)
	}
	for _, dir := range snapshot.Dirs {
		switch name := dirName(dir.Path, &dir.Broker.Value); {
		case dir.Offline:
			unseen = append(unseen, fmt.Errorf("%s is offline", name))
		case !dir.FreeBytes.Known:
			unseen = append(unseen, fmt.Errorf("the free space of %s is unknown: brokers tell it from Kafka 3.3 on", name))
		default:
			check.add(dir.Path, &dir.Broker.Value, dir.TotalBytes.Value, dir.FreeBytes.Value)
		}
	}
	check.unseen = failure.Join(unseen...)
	return check, nil
}

func (c *SpaceCheck) add(path string, broker *int32, total, free int64) {
	warn, stop := c.levels.Bytes(total)
	c.Dirs = append(c.Dirs, DirSpace{path, c.levels.Status(total, free), total, free, warn, stop, broker})
}

func dirName(path string, broker *int32) string {
	if broker == nil {
		return path
	}
	return fmt.Sprintf("%s on broker %d", path, *broker)
}

// Verdict is a failure.Found if any dir is under the warning level, and else an error if one is unknown.
func (c *SpaceCheck) Verdict() error {
	var short []string
	for _, dir := range c.Dirs {
		if dir.Status != freespace.OK {
			short = append(short, c.levels.Explain(dirName(dir.Path, dir.Broker), dir.TotalBytes, dir.FreeBytes))
		}
	}
	if len(short) == 0 {
		return c.unseen
	}
	if c.unseen != nil {
		short = append(short, c.unseen.Error())
	}
	return failure.Found("%s", strings.Join(short, "\n"))
}

// Print shows a row for each dir.
func (c *SpaceCheck) Print(page *ui.Page) {
	table := ui.NewTable(
		ui.Left("DIR"),
		ui.Left("STATUS"),
		ui.Right("FREE"),
		ui.Right("SHARE"),
		ui.Right("VOLUME").Drop(2),
		ui.Right("WARN UNDER").Drop(3),
		ui.Right("STOP UNDER").Drop(1),
	)
	for _, dir := range c.Dirs {
		table.StyledRow(dir.Status.Style(), dirName(dir.Path, dir.Broker), string(dir.Status),
			units.FormatSize(dir.FreeBytes), freespace.Share(dir.FreeBytes, dir.TotalBytes), units.FormatSize(dir.TotalBytes),
			units.FormatSize(dir.WarnBytes), units.FormatSize(dir.StopBytes))
	}
	page.Table(table)
	if failure.IsFound(c.Verdict()) {
		page.Line("To see what takes the space, and why it stays:")
		page.Suggest("log-dirs", "describe")
		if c.Dirs[0].Broker == nil {
			page.Suggest("retention", "explain")
		}
	}
}
