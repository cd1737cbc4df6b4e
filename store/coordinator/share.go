package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"kdir/store/internal/wire"
	"kdir/store/kraft"
	"kdir/store/record"
)

// SharePartition is one partition as one share group reads it.
type SharePartition struct {
	Group     string
	TopicID   kraft.UUID
	Partition int32
}

// ShareProgress is how far a share group has got on a partition.
type ShareProgress struct {
	// Start is the first offset that it has not finished with, or -1 if it has yet to finish with any.
	Start record.Offset
	// finished are the runs above Start that were acknowledged or archived: in order, and apart.
	finished []offsetRun
}

// offsetRun is the offsets from first up to, but excluding, next.
type offsetRun struct{ first, next record.Offset }

// Finished counts the offsets above Start that the group has finished with.
func (p ShareProgress) Finished() (count int64) {
	for _, run := range p.finished {
		count += int64(run.next - run.first)
	}
	return count
}

// ShareState is what the records of one partition of __share_group_state add up to.
type ShareState map[SharePartition]ShareProgress

// Apply replays one record, in the layout of Kafka 4.1 and later. A snapshot replaces
// a partition's state, and an update adds to it.
func (s ShareState) Apply(key, value []byte) error {
	const snapshot, update = 0, 1
	k := &wire.Reader{Rest: key, Inflexible: true}
	kind := k.Int16()
	if k.Err == nil && kind != snapshot && kind != update {
		return nil // a broker skips a type that it does not know, too
	}
	partition := SharePartition{Group: k.Text(), TopicID: k.UUID(), Partition: k.Int32()}
	if k.Err != nil {
		return fmt.Errorf("the key of a share group's state: %w", k.Err)
	}
	if value == nil {
		delete(s, partition)
		return nil
	}
	start, finished, err := parseShareValue(value, kind == snapshot)
	if err != nil {
		return fmt.Errorf("the state of share group %q: %w", partition.Group, err)
	}
	if before, known := s[partition]; known && kind == update {
		start, finished = max(start, before.Start), append(finished, before.finished...)
	}
	s[partition] = settle(start, finished)
	return nil
}

func parseShareValue(value []byte, isSnapshot bool) (start record.Offset, finished []offsetRun, _ error) {
	const acknowledged, archived, batchBytes = 2, 4, 20
	if err := checkVersion("it", value, 0); err != nil {
		return 0, nil, err
	}
	r := &wire.Reader{Rest: value}
	_, _, _ = r.Int16(), r.Int32(), r.Int32() // the version, and two epochs
	if isSnapshot {
		r.Int32() // a third epoch
	}
	start = record.Offset(r.Int64())
	if isSnapshot {
		_, _ = r.Int64(), r.Int64() // two timestamps
	}
	for range r.Length(batchBytes) {
		first, last, state, _ := r.Int64(), r.Int64(), r.Int8(), r.Int16()
		if r.SkipTags(); (state == acknowledged || state == archived) && first >= 0 && last+1 > first {
			finished = append(finished, offsetRun{record.Offset(first), record.Offset(last + 1)})
		}
	}
	if r.SkipTags(); r.Err == nil && len(r.Rest) > 0 {
		return 0, nil, errors.New("it is longer than its layout")
	}
	return start, finished, r.Err
}

// settle merges the runs, and moves the start past those that it touches. The
// broker stores the start as it was before the acknowledgement that it writes.
func settle(start record.Offset, runs []offsetRun) ShareProgress {
	slices.SortFunc(runs, func(a, b offsetRun) int { return cmp.Compare(a.first, b.first) })
	p := ShareProgress{Start: start}
	for _, run := range runs {
		switch last := len(p.finished) - 1; {
		case run.first <= p.Start:
			p.Start = max(p.Start, run.next)
		case last >= 0 && run.first <= p.finished[last].next:
			p.finished[last].next = max(p.finished[last].next, run.next)
		default:
			p.finished = append(p.finished, run)
		}
	}
	return p
}
