// Package delivery finds lost, repeated and reordered messages by an id that
// each record carries.
//
// Every occurrence of an id goes through one external sort, whether it is in the
// topic, in its dead-letter topic or in the list of what was sent. One pass over
// the sorted ids then gives every count, so memory does not grow with them.
package delivery

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"kdir/pkg/base/spill"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// checkEvery is how many ids may pass between looks at the context.
const checkEvery = 1 << 16

// Options say what to audit, and against what.
type Options struct {
	Source Source
	// Prefix is dropped from the ids that begin with it, so that order-17 counts as 17.
	Prefix string
	// Expect or List is what was sent. With neither, an evident sequence stands in.
	Expect []Range
	List   *List
	// Uncommitted counts the records of aborted and open transactions too.
	Uncommitted bool
	// MaxRanges is how much of each set of ids is listed; 0 lists all.
	MaxRanges int
	Progress  *ui.Progress

	sortBytes int // tests lower it
}

type audit struct {
	Options
	ctx    context.Context
	sorter *spill.Sorter
	report *Report
	shape  shape

	key   id
	value []byte
}

// Audit reads a topic and, unless that is nil, its dead-letter topic. What it
// cannot read goes in Report.Errors, and the rest is still counted.
func Audit(ctx context.Context, topic, deadLetters *Topic, options Options) (*Report, error) {
	a := &audit{Options: options, ctx: ctx, report: newReport(topic, options)}
	a.sorter = spill.New(cmp.Or(options.sortBytes, spill.DefaultBytes))
	defer a.sorter.Close()
	if err := a.readTopic(topic, inTopic); err != nil {
		return nil, err
	}
	if deadLetters != nil {
		a.report.DeadLetterTopic = deadLetters.Name
		if err := a.readTopic(deadLetters, inDeadLetters); err != nil {
			return nil, err
		}
	}
	if a.List != nil {
		if err := a.readList(a.List); err != nil {
			return nil, err
		}
	}
	if err := a.tally(); err != nil {
		return nil, err
	}
	a.report.conclude()
	return a.report, nil
}

// idOf is valid until the next call.
func (a *audit) idOf(text []byte) id {
	a.key = appendID(a.key[:0], bytes.TrimPrefix(text, []byte(a.Prefix)))
	return a.key
}

func (a *audit) readTopic(topic *Topic, where place) error {
	for _, err := range topic.unread {
		a.report.fail(err)
	}
	a.report.Caveats = append(a.report.Caveats, topic.caveats...)
	for _, feed := range topic.feeds {
		if err := a.readLog(feed, record.NewDecoder(topic.limits), where); err != nil {
			return err
		}
	}
	return nil
}

// readLog reads to the log end: the high watermark on disk lags, above all after a kill.
func (a *audit) readLog(feed view.Feed, decoder *record.Decoder, where place) error {
	start, err := feed.Start(a.ctx, record.NoTimestamp)
	if err != nil {
		a.report.fail(err)
		return nil
	}
	scan := logScan{audit: a, feed: feed, tp: feed.Identify(), where: where, start: start, highest: -1, decoder: decoder}
	for batch, err := range feed.Batches(a.ctx, start, view.PastTheEnd) {
		if err == nil {
			err = batch.Check()
		}
		if a.ctx.Err() != nil {
			return a.ctx.Err()
		}
		if err != nil {
			a.report.fail(err)
		} else if err := scan.add(batch); err != nil {
			return err
		}
	}
	return nil
}

// logScan is the reading of one partition.
type logScan struct {
	*audit
	feed            view.Feed
	tp              store.TopicPartition
	where           place
	start           record.Offset
	highest         int64 // of the numbered ids so far
	decoder         *record.Decoder
	outcomesUnknown bool // the outcomes of its transactions are unknown
}

func (s *logScan) add(batch view.FeedBatch) error {
	s.Progress.Add(batch.Size)
	if batch.Control {
		return nil
	}
	if s.isUncommitted(batch) {
		if s.where == inTopic {
			s.report.Uncommitted += int64(batch.Count)
		}
		return nil
	}
	records, err := batch.Records(s.decoder)
	if err != nil {
		s.report.fail(err)
	}
	for i := range records {
		if records[i].Offset < s.start {
			continue
		}
		if err := s.addRecord(batch.Batch, &records[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *logScan) isUncommitted(batch view.FeedBatch) bool {
	if s.Uncommitted || !batch.Transactional {
		return false
	}
	committed, err := s.feed.Committed(s.ctx, batch)
	if err != nil && !s.outcomesUnknown {
		s.outcomesUnknown = true
		s.report.fail(fmt.Errorf("%s: aborted records may have been counted: %w", s.tp, err))
	}
	return !committed
}

func (s *logScan) addRecord(batch *record.Batch, r *record.Record) error {
	text := bytes.TrimSuffix(s.Source.find(r), []byte("\r")) // left by piping a Windows file into a producer
	if s.where == inTopic {
		s.report.Records++
	}
	if len(text) == 0 {
		s.report.noteWithoutID(s.tp, r.Offset)
		return nil
	}
	i := s.idOf(text)
	s.shape.note(i)
	if s.where == inDeadLetters {
		return s.sorter.Add(i, append(s.value[:0], byte(inDeadLetters)))
	}
	seen := occurrence{batchCRC: batch.CRC, Copy: Copy{
		s.tp.Partition,
		r.Offset,
		r.Timestamp,
		batch.BaseOffset,
		batch.ProducerID,
		batch.ProducerEpoch,
		batch.SequenceAt(r.Offset),
	}}
	if number, ok := i.number(); ok {
		seen.late, s.highest = number < s.highest, max(number, s.highest)
	}
	s.value = seen.append(s.value[:0])
	return s.sorter.Add(i, s.value)
}
