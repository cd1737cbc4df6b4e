package delivery

import (
	"encoding/binary"

	"kdir/store/record"
)

// place is where an id was seen. It is the first byte of the id's entry in the sorter.
type place byte

const (
	inTopic place = iota
	inDeadLetters
	inList
)

// occurrence is one record of the audited topic.
type occurrence struct {
	Copy
	late     bool   // a higher id came before it in its partition
	batchCRC uint32 // which covers neither the offsets nor the leader epoch
}

// Copy is a record that carries a repeated id.
type Copy struct {
	Partition     int32            `json:"partition"`
	Offset        record.Offset    `json:"offset"`
	Timestamp     record.Timestamp `json:"timestamp"`
	Batch         record.Offset    `json:"batch_offset"`
	ProducerID    int64            `json:"producer_id"` // -1 without idempotence
	ProducerEpoch int16            `json:"producer_epoch"`
	Sequence      int32            `json:"sequence"`
}

var order = binary.LittleEndian

func (s *occurrence) append(b []byte) []byte {
	var late byte
	if s.late {
		late = 1
	}
	b = order.AppendUint32(append(b, byte(inTopic), late), uint32(s.Partition))
	b = order.AppendUint64(order.AppendUint64(b, uint64(s.Offset)), uint64(s.Timestamp))
	b = order.AppendUint16(order.AppendUint64(b, uint64(s.ProducerID)), uint16(s.ProducerEpoch))
	b = order.AppendUint32(order.AppendUint32(b, uint32(s.Sequence)), s.batchCRC)
	return order.AppendUint64(b, uint64(s.Batch))
}

func parseOccurrence(b []byte) occurrence {
	return occurrence{late: b[1] == 1, batchCRC: order.Uint32(b[36:]), Copy: Copy{
		Partition:     int32(order.Uint32(b[2:])),
		Offset:        record.Offset(order.Uint64(b[6:])),
		Timestamp:     record.Timestamp(order.Uint64(b[14:])),
		ProducerID:    int64(order.Uint64(b[22:])),
		ProducerEpoch: int16(order.Uint16(b[30:])),
		Sequence:      int32(order.Uint32(b[32:])),
		Batch:         record.Offset(order.Uint64(b[40:])),
	}}
}

// Cause is why an id was written again.
type Cause string

// The causes, by what two copies of an id show.
const (
	// Retry has no producer id and is in a batch that the partition got twice, byte
	// for byte. Equal timestamps would not do: a resend can take under a millisecond.
	Retry Cause = "retry"
	// ForgottenProducer has the same producer id, epoch and sequence, which a
	// broker accepts twice only if it has lost that producer's state.
	ForgottenProducer Cause = "forgotten_producer"
	// Resend has a new sequence or partition, which a retry never gets.
	Resend Cause = "resend"
	// NewProducer has another producer id or epoch.
	NewProducer Cause = "new_producer"
	// Unknown has neither a producer id nor an equal batch to go by.
	Unknown Cause = "unknown"
)

func causeOf(earlier, later *occurrence) Cause {
	switch {
	case earlier.ProducerID != later.ProducerID || earlier.ProducerEpoch != later.ProducerEpoch:
		return NewProducer
	case earlier.Partition != later.Partition || earlier.Sequence != later.Sequence:
		return Resend
	case later.ProducerID != record.NoProducer:
		return ForgottenProducer
	case earlier.batchCRC == later.batchCRC && earlier.Batch != later.Batch && later.Timestamp != record.NoTimestamp:
		return Retry
	}
	return Unknown
}

func (c Cause) explanation() string {
	switch c {
	case Retry:
		return "retried without idempotence (no producer id, the same batch twice); enable.idempotence=true prevents these"
	case ForgottenProducer:
		return "retried after the broker lost the producer's state (same producer id and sequence)"
	case Resend:
		return "sent again by the application (a new sequence or partition); idempotence cannot prevent these"
	case NewProducer:
		return "sent again by a restarted or second producer (another producer id or epoch); idempotence cannot prevent these"
	}
	return "of unknown cause (no producer id, and in different batches: a resend, or a client that batches its retries anew)"
}
