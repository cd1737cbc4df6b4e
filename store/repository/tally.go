package repository

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"

	"kdir/store/record"
)

// producerMemory is how long a copy remembers a producer after its last commit. It is Kafka's own default.
const producerMemory = 7 * 24 * time.Hour

// Digest adds a batch's header to a sum. For encrypted records it leaves the batch's
// CRC out, against which anyone could test a guess at their content.
func Digest(sum uint32, b *record.Batch, encrypted bool) uint32 {
	fields := [...]int64{
		int64(b.BaseOffset),
		int64(b.LastOffset),
		b.Size,
		int64(b.LeaderEpoch),
		int64(b.MaxTimestamp),
		b.ProducerID,
		int64(b.BaseSequence),
		0,
	}
	if !encrypted {
		fields[len(fields)-1] = int64(b.CRC)
	}
	var header [8 * len(fields)]byte
	for i, field := range fields {
		binary.BigEndian.PutUint64(header[8*i:], uint64(field))
	}
	return crc32.Update(sum, crc32.IEEETable, header[:])
}

// MarkOf identifies a batch.
func MarkOf(b *record.Batch, encrypted bool) Mark {
	return Mark{b.BaseOffset, b.LastOffset + 1, b.LeaderEpoch, b.Count, Digest(0, b, encrypted)}
}

func (e *Extent) count(b *record.Batch, encrypted bool) {
	e.End, e.Bytes = b.LastOffset+1, e.Bytes+b.Size
	if b.MaxTimestamp > e.MaxTimestamp {
		e.MaxTimestamp, e.MaxTimestampAt = b.MaxTimestamp, b.LastOffset
	}
	e.Digest, e.Transactional = Digest(e.Digest, b, encrypted), e.Transactional || b.Transactional
}

// Tally follows a log's batches for what a Partition says of its end.
type Tally struct {
	last      record.Batch
	hasLast   bool
	encrypted bool
	producers map[int64]*Producer
}

// NewTally goes on from the producers of an earlier copy.
func NewTally(earlier []Producer, encrypted bool) *Tally {
	t := &Tally{encrypted: encrypted, producers: map[int64]*Producer{}}
	for _, p := range earlier {
		p.Committed, p.Unproved = false, false // each run decides anew
		t.producers[p.ID] = &p
	}
	return t
}

// Add accounts for the next batch. Only a control batch needs its bytes.
func (t *Tally) Add(b *record.Batch) error {
	t.last, t.last.Raw, t.hasLast = *b, nil, true
	if !b.Transactional {
		return nil
	}
	p := t.producers[b.ProducerID]
	if p == nil {
		p = &Producer{ID: b.ProducerID, First: b.BaseOffset}
		t.producers[p.ID] = p
	}
	if !b.Control {
		if !p.Open {
			p.Open, p.First = true, b.BaseOffset
		}
		p.Written = b.WrittenAt()
		return nil
	}
	marker, isMarker, err := b.Marker()
	if p.Open = p.Open && !isMarker; marker.Commit {
		p.LastCommit = b.MaxTimestamp
	}
	return err
}

// OpenBefore reports whether a producer has a transaction open that began below an offset.
func (t *Tally) OpenBefore(producerID int64, offset record.Offset) bool {
	p := t.producers[producerID]
	return p != nil && p.Open && p.First < offset
}

// Last identifies the last batch that was added, or returns otherwise if there was none.
func (t *Tally) Last(otherwise Mark) Mark {
	if !t.hasLast {
		return otherwise
	}
	return MarkOf(&t.last, t.encrypted)
}

// Producers returns, by id, those that still matter to a copy as of a time.
func (t *Tally) Producers(asOf record.Timestamp) (producers []Producer) {
	for _, p := range t.producers {
		if p.Open || p.LastCommit > 0 && asOf.Time().Sub(p.LastCommit.Time()) < producerMemory {
			producers = append(producers, *p)
		}
	}
	slices.SortFunc(producers, func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
	return producers
}
