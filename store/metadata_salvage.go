package store

import (
	"bytes"
	"cmp"
	"context"

	"kdir/store/kraft"
	"kdir/store/record"
)

// MetadataTail is what is readable in a metadata log after the damage that ended its replay.
type MetadataTail struct {
	// Records are the self-contained ones, in order.
	Records []TailRecord `json:"records"`
	// Gaps are the offsets that cannot be read.
	Gaps []MetadataGap `json:"gaps"`
	// End is after the last readable batch.
	End LogPoint `json:"end"`
}

// TailRecord is one data record of a MetadataTail.
type TailRecord struct {
	LogPoint
	Value []byte `json:"value"`
}

// MetadataGap is a range of offsets, inclusive.
type MetadataGap struct {
	First record.Offset `json:"first"`
	Last  record.Offset `json:"last"`
}

// MetadataTail reads every sound batch of a metadata log from an offset on, whatever lies between them.
func (p *Partition) MetadataTail(ctx context.Context, from record.Offset) (*MetadataTail, error) {
	log, err := p.Log()
	if err != nil {
		return nil, err
	}
	tail, decoder := &MetadataTail{End: LogPoint{Offset: from}}, log.NewDecoder()
	damagedUpTo := from
	salvager := Salvager{
		Batch: func(batch *record.Batch) error {
			if batch.LastOffset < tail.End.Offset {
				return ctx.Err()
			}
			if records, err := decoder.Records(batch); err == nil { // else it becomes a gap
				tail.add(batch, records)
			}
			damagedUpTo = max(damagedUpTo, batch.LastOffset+1)
			return ctx.Err()
		},
		Fault: func(fault *Fault) {
			if !fault.Torn && fault.Patch == nil {
				damagedUpTo = max(damagedUpTo, fault.Next, fault.First+1)
			}
		},
	}
	for _, segment := range log.Segments[log.segmentAt(from):] {
		if err := cmp.Or(segment.Salvage(salvager), ctx.Err()); err != nil {
			return nil, err
		}
	}
	tail.skipTo(damagedUpTo)
	return tail, nil
}

func (t *MetadataTail) skipTo(offset record.Offset) {
	if offset > t.End.Offset {
		t.Gaps = append(t.Gaps, MetadataGap{t.End.Offset, offset - 1})
	}
}

func (t *MetadataTail) add(batch *record.Batch, records []record.Record) {
	t.skipTo(batch.BaseOffset)
	for _, r := range records {
		if !batch.Control && r.Offset >= t.End.Offset && kraft.IsSelfContained(r.Value) {
			t.Records = append(t.Records,
				TailRecord{LogPoint{r.Offset, batch.LeaderEpoch, batch.MaxTimestamp}, bytes.Clone(r.Value)})
		}
	}
	t.End = LogPoint{batch.LastOffset + 1, batch.LeaderEpoch, batch.MaxTimestamp}
}
