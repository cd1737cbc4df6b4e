package groups

import (
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Description is the result of `groups describe`.
type Description struct {
	Listing
	Offsets []Position `json:"offsets"`
	// LeaderEpochs adds the column of --verbose to Kafka's text.
	LeaderEpochs bool `json:"-"`
}

// Status says how a commit relates to its log.
type Status string

// The statuses.
const (
	InRange       Status = "ok"
	BelowLogStart Status = "below_log_start" // records were deleted before the group read them
	BeyondLogEnd  Status = "beyond_log_end"  // the log has been cut short since
	NoCommit      Status = "no_commit"       // a member has the partition, and has committed nothing
	OtherNode     Status = "on_another_node"
	Deleted       Status = "topic_deleted"
	Unreadable    Status = "unreadable"
)

// Position is where a group stands on one partition.
type Position struct {
	Group string `json:"group"`
	store.TopicPartition
	Offset record.Offset `json:"offset"` // -1 without a commit
	// Lag is the log end less the offset, and less what a share group has finished with
	// in between, as in Kafka. It is nil, like the log's offsets, unless the log was read.
	Lag      *int64            `json:"lag"`
	LogStart *record.Offset    `json:"log_start_offset"`
	LogEnd   *record.Offset    `json:"log_end_offset"`
	Time     *record.Timestamp `json:"commit_timestamp"` // a running cluster does not tell it
	Metadata string            `json:"metadata"`
	Status   Status            `json:"status"`
	// Pending is what the offset becomes if an open transaction commits.
	Pending  *record.Offset `json:"pending_offset,omitempty"`
	Reset    *AutoReset     `json:"auto_offset_reset,omitempty"`
	Consumer *live.Member   `json:"consumer,omitempty"`
	// Nodes have the partition, if it is on another node.
	Nodes   []int32  `json:"nodes,omitempty"`
	History *History `json:"history,omitempty"`

	leaderEpoch int32 // of the commit; negative if it has none
}

// AutoReset is what a consumer does, by its auto.offset.reset, on finding its
// commit outside the log. The counts are of offsets.
type AutoReset struct {
	EarliestSkips   int64 `json:"earliest_skips"`
	EarliestReplays int64 `json:"earliest_replays"`
	LatestSkips     int64 `json:"latest_skips"`
}

// Describe returns the groups' positions on the partitions that only selects.
func Describe(facts *view.GroupOffsets, only filter.Filter) (*Description, error) {
	var positions []Position
	for _, g := range facts.Groups {
		for _, c := range g.Positions() {
			positions = append(positions, newPosition(g, c, facts.Ranges[c.TopicPartition]))
		}
	}
	positions, err := filter.Apply(only, positions)
	if err != nil {
		return nil, fmt.Errorf("among the groups' commits, %w", err)
	}
	d := &Description{Listing: *List(facts), Offsets: positions}
	if len(only.Topics)+len(only.Partitions) > 0 {
		shown := map[string]bool{}
		for _, p := range positions {
			shown[p.Group] = true
		}
		d.Groups = slices.DeleteFunc(d.Groups, func(g Summary) bool { return !shown[g.Name] })
	}
	return d, nil
}

func newPosition(g view.Group, c view.Commit, held view.Fact[view.Range]) Position {
	p := Position{
		Group:          g.Name,
		TopicPartition: c.TopicPartition,
		Offset:         c.Offset,
		Metadata:       c.Metadata,
		Status:         InRange,
		Consumer:       c.Consumer,
		leaderEpoch:    c.LeaderEpoch,
	}
	if c.Time >= 0 {
		p.Time = &c.Time
	}
	if pending, found := find(g.Pending, c.TopicPartition); found {
		p.Pending = &pending.Offset
	}
	elsewhere, isElsewhere := errors.AsType[*store.NotLocalError](held.Reason)
	switch {
	case isElsewhere:
		p.Status, p.Nodes = OtherNode, elsewhere.Nodes
	case errors.Is(held.Reason, view.ErrDeleted):
		p.Status = Deleted
	case held.Reason != nil:
		p.Status = Unreadable
	default:
		p.place(held.Value, c.Finished)
	}
	return p
}

func (p *Position) place(log view.Range, finished int64) {
	p.LogStart, p.LogEnd = &log.Start, &log.End
	if p.Offset < 0 {
		p.Status = NoCommit // clients take a negative commit for none, too
		return
	}
	p.Lag = new(int64(log.End-p.Offset) - finished)
	switch {
	case p.Offset < log.Start:
		p.Status, p.Reset = BelowLogStart, &AutoReset{EarliestSkips: int64(log.Start - p.Offset), LatestSkips: *p.Lag}
	case p.Offset > log.End:
		p.Status, p.Reset = BeyondLogEnd, &AutoReset{EarliestReplays: int64(log.End - log.Start)}
	}
}
