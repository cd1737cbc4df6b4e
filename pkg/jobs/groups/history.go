package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// History is a group's commits on one partition, as far as compaction has left them.
type History struct {
	Commits int64 `json:"commits"`
	Rewinds int64 `json:"rewinds"`
	// Replayed is the offsets that all rewinds went back by, and so were handled twice.
	Replayed int64 `json:"replayed"`
	// Moves are the latest changes of the offset and the latest rewinds, oldest first.
	Moves []Move `json:"moves"`
	// Compacted is set if the log has lost records to compaction, so that there may have been more of each.
	Compacted bool `json:"compacted"`

	limit int
}

// Move is a commit that changed the offset.
type Move struct {
	Time   record.Timestamp `json:"timestamp"`
	Offset record.Offset    `json:"offset"` // -1 when the commit was deleted or expired
	// Change is nil where there was no commit before.
	Change *int64 `json:"change"`
	Rewind bool   `json:"rewind"`
}

const noCommit record.Offset = -1

// AddHistory reads the logs again to give each position its history. That keeps
// the last limit moves, and as many rewinds from before them.
func (d *Description) AddHistory(ctx context.Context, v *view.View, selection view.Selection, limit int) error {
	logs, _ := v.CommitLogs(selection) // Read has named those that are unseen
	progress := v.Progress.Start("Reading history", view.LogBytes(logs))
	defer progress.Done()
	histories := map[string]*History{}
	for i := range d.Offsets {
		p := &d.Offsets[i]
		p.History = &History{limit: limit}
		histories[string(coordinator.CommitKey(p.Group, p.Topic, p.Partition))] = p.History
	}
	var failures error
	for _, log := range logs {
		failures = errors.Join(failures, replay(ctx, log, histories, progress))
	}
	for _, h := range histories {
		h.trim()
	}
	return failures
}

func replay(ctx context.Context, log *store.Log, histories map[string]*History, progress *ui.Progress) error {
	outcomes, err := log.Outcomes()
	if err != nil {
		return err
	}
	decoder := log.NewDecoder()
	var present int64
	here := map[*History]bool{}
	for batch, err := range log.Batches(0, store.Checked) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		present += int64(batch.Count)
		if progress.Add(batch.Size); !outcomes.Committed(batch.Batch) {
			continue
		}
		records, err := batch.Records(decoder)
		if err != nil {
			return err
		}
		for _, r := range records {
			if h := histories[string(r.Key)]; h != nil {
				here[h] = true
				if err := h.add(r); err != nil {
					return fmt.Errorf("%s, offset %d: %w", batch.Segment.Log.Path(), r.Offset, err)
				}
			}
		}
	}
	end, err := log.EndOffset()
	for h := range here {
		h.Compacted = present < int64(end)
	}
	return err
}

func (h *History) add(r record.Record) error {
	move := Move{Time: r.Timestamp, Offset: noCommit}
	if r.Value != nil {
		commit, err := coordinator.ParseCommit(r.Value)
		if err != nil {
			return err
		}
		move.Time, move.Offset = commit.Time, commit.Offset
		h.Commits++
	}
	previous := noCommit
	if len(h.Moves) > 0 {
		previous = h.Moves[len(h.Moves)-1].Offset
	}
	if move.Offset == previous {
		return nil
	}
	if previous >= 0 && move.Offset >= 0 {
		move.Change = new(int64(move.Offset - previous))
		move.Rewind = *move.Change < 0
		if move.Rewind {
			h.Rewinds, h.Replayed = h.Rewinds+1, h.Replayed-*move.Change
		}
	}
	h.Moves = append(h.Moves, move)
	if len(h.Moves)/4 > h.limit {
		h.trim()
	}
	return nil
}

func (h *History) trim() {
	earlier := max(len(h.Moves)-h.limit, 0)
	rewinds := slices.DeleteFunc(h.Moves[:earlier], func(m Move) bool { return !m.Rewind })
	h.Moves = slices.Concat(rewinds[max(len(rewinds)-h.limit, 0):], h.Moves[earlier:])
}

func (h *History) print(page *ui.Page, tp store.TopicPartition) {
	page.Break()
	if h.Rewinds == 0 {
		page.Line("%s: %s on disk, no rewinds.", tp, ui.Count(h.Commits, "commit"))
	} else {
		page.Line("%s: %s on disk; %s went back over %s.", tp, ui.Count(h.Commits, "commit"),
			ui.Count(h.Rewinds, "rewind"), ui.Count(h.Replayed, "record"))
	}
	if h.Compacted {
		page.Styled(ui.Caution, "Compaction has been through this log, so earlier commits and rewinds may be gone.")
	}
	table := ui.NewTable(ui.Right("COMMITTED"), ui.Right("OFFSET"), ui.Right("CHANGE"), ui.Left(""))
	for _, m := range h.Moves {
		change := orDash(m.Change, func(n int64) string { return fmt.Sprintf("%+d", n) })
		switch {
		case m.Rewind:
			table.StyledRow(ui.Caution, formatTime(m.Time), ui.Int(m.Offset), change,
				fmt.Sprintf("rewind: %d to %d handled twice", m.Offset, int64(m.Offset)-*m.Change-1))
		case m.Offset == noCommit:
			table.Row(formatTime(m.Time), "-", change, "deleted or expired")
		default:
			table.Row(formatTime(m.Time), ui.Int(m.Offset), change)
		}
	}
	page.Table(table)
}
