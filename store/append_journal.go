package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"kdir/store/kraft"
	"kdir/store/record"
)

const appendJournalVersion = 1

// AppendJournal says what an append was about to write. It lies at the top of a log
// dir, where the broker ignores files, from before the first record until after the last.
// So only a crash leaves one, and the next run can tell which records not to repeat.
type AppendJournal struct {
	Version int        `json:"version"`
	TopicID kraft.UUID `json:"topic_id"`
	// Input is a digest of all the records.
	Input uint64 `json:"input,string"`
	// FirstTurn is the partition of the first record without a key.
	FirstTurn  int32                 `json:"first_turn"`
	Partitions map[int32]AppendStart `json:"partitions"`
}

// AppendStart is where a run began in one partition.
type AppendStart struct {
	Offset record.Offset `json:"offset"`
	// Done counts the records of the input that earlier runs had put before Offset.
	Done int64 `json:"done"`
}

func appendJournalName(topic kraft.UUID) string { return "kdir-append-" + topic.String() + ".json" }

// InterruptedAppend returns the journal that a crash has left for a topic, or nil.
func (n *Node) InterruptedAppend(topic kraft.UUID) (*AppendJournal, error) {
	d := n.appendJournalDir(topic)
	if d == nil {
		return nil, nil
	}
	path, journal := d.join(appendJournalName(topic)), &AppendJournal{}
	data, err := n.readFile(path, maxTextBytes)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(data, journal) != nil || journal.Version != appendJournalVersion || journal.FirstTurn < 0 {
		return nil, fmt.Errorf(
			"%s is the journal of an interrupted append, which this kdir cannot read; see what the topic ends with, and then delete the file",
			path,
		)
	}
	return journal, nil
}

func (n *Node) appendJournalDir(topic kraft.UUID) *Dir {
	for _, d := range n.Dirs {
		if d.has(appendJournalName(topic)) {
			return d
		}
	}
	return nil
}

// AppendJournaled is Append with a journal. The journal replaces the topic's earlier one, or else is written to d.
func (w *Writer) AppendJournaled(journal AppendJournal, d *Dir, fill func(*AppendRun) error) error {
	if earlier := w.appendJournalDir(journal.TopicID); earlier != nil {
		d = earlier
	}
	journal.Version = appendJournalVersion
	content, _ := json.Marshal(journal) // plain values
	path := d.join(appendJournalName(journal.TopicID))
	if err := w.putDurably(path, d.fileModel(), content); err != nil {
		return err
	}
	err := w.Append(fill)
	switch {
	case err == nil:
		if err := w.removeDurably(path); err != nil {
			return fmt.Errorf("%w: %w", ErrAppendUnsettled, err)
		}
		return nil
	case errors.Is(err, ErrAppendUnsettled), errors.Is(err, errNotUndone), journal.resumes():
		return err
	}
	return errors.Join(err, w.removeDurably(path))
}

func (j *AppendJournal) resumes() bool {
	for _, start := range j.Partitions {
		if start.Done > 0 {
			return true
		}
	}
	return false
}
