package metadata

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// History is the changes that a copy of the metadata log still holds.
type History struct {
	// Start is the oldest point in the copy, and Complete is set if that is the cluster's beginning.
	Start    store.LogPoint `json:"start"`
	End      store.LogPoint `json:"end"`
	Complete bool           `json:"complete"`
	Changes  []Event        `json:"changes"`
	// LeftOut counts the changes of leaders and ISRs that were not asked for.
	LeftOut int `json:"left_out"`

	damage error
}

// Event is a change and its place in the log.
type Event struct {
	store.LogPoint
	kraft.Change
}

// HistoryOptions select changes.
type HistoryOptions struct {
	Filter filter.Filter
	From   time.Time
	// All keeps the changes of leaders and ISRs, of which each restart makes thousands. Naming a topic does too.
	All bool
}

// ReadHistory replays a node's metadata log.
func ReadHistory(ctx context.Context, node *store.Node, options HistoryOptions) (*History, error) {
	log, err := node.MetadataLog()
	if err != nil {
		return nil, err
	}
	return store.Reread(func() (*History, error) {
		h, names := &History{}, map[string]bool{}
		read, err := log.MetadataHistory(ctx, func(at store.LogPoint, c kraft.Change) {
			if c.Topic != "" {
				names[c.Topic] = true
			}
			h.add(Event{at, c}, options)
		})
		if err != nil {
			return nil, err
		}
		h.Start, h.End, h.Complete, h.damage = read.Start, read.End, read.Start.Offset == 0, read.Damage
		// A name that it has never seen is a typo, unless the topic may have gone before the log begins.
		_, err = options.Filter.SelectTopics(slices.AppendSeq(slices.Sorted(maps.Keys(names)), maps.Keys(read.Topics)))
		if err != nil && h.Complete && h.damage == nil {
			return nil, err
		}
		return h, nil
	})
}

func (h *History) add(e Event, options HistoryOptions) {
	byTopic := len(options.Filter.Topics) > 0
	switch {
	case byTopic && (e.Topic == "" || !options.Filter.MatchTopic(e.Topic)):
	case !options.From.IsZero() && e.Time < record.TimestampOf(options.From):
	case (e.Kind == "leader" || e.Kind == "isr") && !byTopic && !options.All:
		h.LeftOut++
	default:
		h.Changes = append(h.Changes, e)
	}
}

// Verdict fails if damage hides a part of the history.
func (h *History) Verdict() error { return h.damage }

// Print implements ui.Result.
func (h *History) Print(page *ui.Page) {
	table := ui.NewTable(
		ui.Left("TIME"),
		ui.Right("OFFSET").Drop(1),
		ui.Left("CHANGE"),
		ui.Left("OF"),
		ui.Left("OLD"),
		ui.Left("NEW"),
	)
	for rest := h.Changes; len(rest) > 0; {
		e, count := rest[0], createdTogether(rest)
		kind, subject, after := strings.ReplaceAll(e.Kind, "_", " "), e.subject(), orDash(e.New)
		if count > 1 {
			kind, subject = "partitions created", e.Topic
			after = ui.Int(*e.Partition) + " to " + ui.Int(*rest[count-1].Partition)
		}
		table.Row(timeText(e.Time), ui.Int(e.Offset), kind, subject, orDash(e.Old), after)
		rest = rest[count:]
	}
	page.Table(table)
	if len(h.Changes) == 0 {
		page.Line("No change matches.")
	}
	if h.Complete {
		page.Line("This copy covers the time from the cluster's start to %s.", pointText(h.End))
	} else {
		page.Line("This copy covers the time from %s to %s. Earlier changes are gone from it; another node may have more.",
			pointText(h.Start), pointText(h.End))
	}
	if h.LeftOut > 0 {
		page.Styled(ui.Faint, "Not shown: %s of leaders and ISRs. Add --all, or --topic.", ui.Count(h.LeftOut, "change"))
	}
}

// createdTogether counts the first events that share a row: the partitions of one request, or else one event.
func createdTogether(events []Event) (count int) {
	first := events[0]
	for _, e := range events {
		if e.Kind != "partition_created" || e.Topic != first.Topic || e.LogPoint != first.LogPoint {
			break
		}
		count++
	}
	return max(count, 1)
}

func (e Event) subject() string {
	switch {
	case e.Partition != nil:
		return e.Topic + "-" + ui.Int(*e.Partition)
	case e.Topic != "" && e.Subject != "":
		return e.Topic + ": " + e.Subject
	}
	return orDash(new(e.Topic + e.Subject))
}
