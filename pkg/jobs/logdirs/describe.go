// Package logdirs describes what fills the log dirs: by dir, topic and partition.
package logdirs

import (
	"cmp"
	"slices"

	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
)

// Grouping says what the rows of the table are. JSON always has all three.
type Grouping string

// The groupings.
const (
	ByDir       Grouping = "dir"
	ByTopic     Grouping = "topic"
	ByPartition Grouping = "partition"
)

// Order says how rows are sorted.
type Order string

// The orders. Amounts go largest first, Oldest oldest first and Newest newest first.
const (
	Size     Order = "size"
	Disk     Order = "disk"
	Name     Order = "name"
	Segments Order = "segments"
	Offsets  Order = "offsets"
	Oldest   Order = "oldest"
	Newest   Order = "newest"
)

// Options shape a Description.
type Options struct {
	By      Grouping
	Sort    Order
	Reverse bool
	Top     int // the most rows to print; 0 for all
	Levels  freespace.Levels
}

// Description is the result of `log-dirs describe`.
type Description struct {
	ClusterID  string         `json:"cluster_id"`
	Dirs       []Dir          `json:"dirs"`
	Topics     []Topic        `json:"topics"`
	Partitions []view.Replica `json:"partitions"`

	snapshot *view.Snapshot
	options  Options
}

// Dir is a log dir with the totals of the selected partitions in it. Its
// DiskBytes also counts the metadata log, the leftovers and the foreign files.
type Dir struct {
	view.Dir
	view.Total
	FreeSpace     freespace.Status `json:"free_space,omitempty"` // absent if the space is unknown
	LeftoverBytes view.Fact[int64] `json:"leftover_bytes"`
}

// Topic is the totals of a topic's selected partitions.
type Topic struct {
	Name string `json:"name"`
	view.Total
}

// Describe totals and sorts the facts.
func Describe(snapshot *view.Snapshot, options Options) *Description {
	d := &Description{ClusterID: snapshot.ClusterID, snapshot: snapshot, options: options}
	for _, from := range snapshot.Dirs {
		dir := Dir{Dir: from, Total: view.Sum(snapshot.In(&from)), LeftoverBytes: from.LeftoverBytes()}
		if from.FreeBytes.Known {
			dir.FreeSpace = options.Levels.Status(from.TotalBytes.Value, from.FreeBytes.Value)
		}
		for _, leftover := range from.Leftovers {
			if leftover.Kind != view.DeletedFiles { // those lie in their partitions
				dir.DiskBytes.Value += leftover.DiskBytes
			}
		}
		for _, file := range from.Foreign {
			dir.DiskBytes.Value += file.DiskBytes
		}
		dir.DiskBytes.Value += from.MetadataBytes.Value
		d.Dirs = append(d.Dirs, dir)
	}
	for _, replicas := range snapshot.ByTopic() {
		d.Topics = append(d.Topics, Topic{replicas[0].Topic, view.Sum(replicas)})
	}
	if options.By == ByDir {
		d.Dirs = sorted(d.Dirs, options, func(i int) view.Total { return d.Dirs[i].Total })
	}
	d.Topics = sorted(d.Topics, options, func(i int) view.Total { return d.Topics[i].Total })
	d.Partitions = sorted(snapshot.Partitions, options, func(i int) view.Total { return view.Sum(snapshot.Partitions[i : i+1]) })
	return d
}

// Warnings returns a sentence for each dir that is short of space.
func (d *Description) Warnings() []string {
	var warnings []string
	for _, dir := range d.Dirs {
		if dir.FreeSpace == freespace.Warn || dir.FreeSpace == freespace.Stop {
			warnings = append(warnings, d.options.Levels.Explain(dir.Path, dir.TotalBytes.Value, dir.FreeBytes.Value))
		}
	}
	return warnings
}

// sorted orders rows that are by name to begin with. Unknown values go last.
func sorted[Row any](rows []Row, options Options, totalOf func(i int) view.Total) []Row {
	type ranked struct {
		index int
		key   view.Fact[int64]
	}
	ranks := make([]ranked, len(rows))
	for i := range rows {
		ranks[i] = ranked{i, options.Sort.key(totalOf(i))}
	}
	slices.SortFunc(ranks, func(a, b ranked) int {
		switch {
		case a.key.Known && !b.key.Known:
			return -1
		case b.key.Known && !a.key.Known:
			return 1
		case options.Reverse:
			a, b = b, a
		}
		return cmp.Or(cmp.Compare(b.key.Value, a.key.Value), cmp.Compare(a.index, b.index))
	})
	result := make([]Row, len(rows))
	for i, rank := range ranks {
		result[i] = rows[rank.index]
	}
	return result
}

// key returns the value of which the largest comes first.
func (o Order) key(total view.Total) view.Fact[int64] {
	switch o {
	case Size:
		return total.SizeBytes
	case Disk:
		return total.DiskBytes
	case Segments:
		return total.Segments
	case Offsets:
		return total.Offsets
	case Oldest:
		return view.Fact[int64]{Value: -total.Oldest.Value, Known: total.Oldest.Known}
	case Newest:
		return total.Newest
	default:
		return view.Fact[int64]{}
	}
}
