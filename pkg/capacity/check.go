package capacity

import (
	"strings"

	"kdir/pkg/failure"
	"kdir/pkg/freespace"
	"kdir/pkg/ui"
	"kdir/pkg/units"
	"kdir/store"
)

// SpaceCheck is each dir's free space against the levels.
type SpaceCheck struct {
	Dirs []DirSpace `json:"dirs"`

	levels freespace.Levels
}

// DirSpace is one dir of a SpaceCheck.
type DirSpace struct {
	Path       string           `json:"path"`
	Status     freespace.Status `json:"status"`
	TotalBytes int64            `json:"total_bytes"`
	FreeBytes  int64            `json:"free_bytes"`
	WarnBytes  int64            `json:"warn_bytes"`
	StopBytes  int64            `json:"stop_bytes"`
}

// CheckSpace measures every dir's volume. It opens no partition.
func CheckSpace(node *store.Node, levels freespace.Levels) (*SpaceCheck, error) {
	check := &SpaceCheck{levels: levels}
	for _, dir := range node.Dirs {
		space, err := dir.Space()
		if err != nil {
			return nil, err
		}
		warn, stop := levels.Bytes(space.Total)
		check.Dirs = append(check.Dirs, DirSpace{dir.Path, levels.Status(space.Total, space.Free), space.Total, space.Free, warn, stop})
	}
	return check, nil
}

// Verdict is a failure.Found if any dir is under the warning level.
func (c *SpaceCheck) Verdict() error {
	var short []string
	for _, dir := range c.Dirs {
		if dir.Status != freespace.OK {
			short = append(short, c.levels.Explain(dir.Path, dir.TotalBytes, dir.FreeBytes))
		}
	}
	if len(short) == 0 {
		return nil
	}
	return failure.Found("%s", strings.Join(short, "\n"))
}

// Print shows a row for each dir.
func (c *SpaceCheck) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("DIR"), ui.Left("STATUS"), ui.Right("FREE"), ui.Right("SHARE"), ui.Right("VOLUME").Drop(2), ui.Right("WARN UNDER").Drop(3), ui.Right("STOP UNDER").Drop(1))
	for _, dir := range c.Dirs {
		table.StyledRow(dir.Status.Style(), dir.Path, string(dir.Status), units.FormatSize(dir.FreeBytes), freespace.Share(dir.FreeBytes, dir.TotalBytes),
			units.FormatSize(dir.TotalBytes), units.FormatSize(dir.WarnBytes), units.FormatSize(dir.StopBytes))
	}
	page.Table(table)
	if c.Verdict() != nil {
		page.Line("To see what takes the space, and why it stays:")
		page.Suggest("log-dirs", "describe")
		page.Suggest("retention", "explain")
	}
}
