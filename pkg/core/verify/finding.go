package verify

import (
	"cmp"
	"errors"
	"fmt"

	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/record"
)

// Kind names what is wrong. Damage to a log file has the name of its store.FaultKind.
type Kind string

// The kinds other than damage to a log file.
const (
	OffsetOverflow      Kind = "offset_overflow"
	MissingLog          Kind = "missing_log"
	MissingIndex        Kind = "missing_index"
	BadOffsetIndex      Kind = "offset_index"
	BadTimeIndex        Kind = "time_index"
	BadTransactionIndex Kind = "transaction_index"
	BadEpochCheckpoint  Kind = "epoch_checkpoint"
	BadProducerSnapshot Kind = "producer_snapshot"
	BadMetadataSnapshot Kind = "metadata_snapshot"
)

// Finding is one thing that is wrong with one file.
type Finding struct {
	store.TopicPartition
	File     string          `json:"file"`
	Position record.Position `json:"position"`
	Kind     Kind            `json:"kind"`
	// Offsets are the offsets that the finding affects, or nil.
	Offsets *change.Offsets `json:"offsets"`
	Detail  string          `json:"detail"`
	// Command fixes it. It is empty if none does.
	Command string `json:"command"`

	// Segment is the one that the file belongs to, or nil.
	Segment *store.Segment `json:"-"`
	// Fault is set for damage to a log file.
	Fault *store.Fault `json:"-"`
	// Snapshot is the offset of the producer snapshot that is bad or missing.
	Snapshot record.Offset `json:"-"`
}

func newFinding(file *store.File, at record.Position, kind Kind, format string, args ...any) Finding {
	return Finding{
		TopicPartition: file.Partition().TopicPartition,
		File:           file.Path(),
		Position:       at,
		Kind:           kind,
		Detail:         fmt.Sprintf(format, args...),
	}
}

func faultFinding(fault *store.Fault) Finding {
	f := newFinding(fault.Segment.Log, fault.Position, Kind(fault.Kind), "%s", fault.Detail)
	f.Offsets, f.Segment, f.Fault = change.Span(fault.First, fault.Next), fault.Segment, fault
	if !fault.Single && fault.Kind != store.TruncatedBatch && fault.End > fault.Position {
		f.Detail += fmt.Sprintf(" (%d bytes in all)", fault.End-fault.Position)
	}
	return f
}

// addDamage turns an error about a file's bytes into a finding. Any other error goes into Result.Err.
func (r *Result) addDamage(err error, kind Kind, snapshot record.Offset) {
	if damage, ok := errors.AsType[*store.DamageError](err); ok {
		r.Findings = append(r.Findings, Finding{
			TopicPartition: r.Log.TopicPartition,
			File:           damage.Path,
			Position:       damage.Position,
			Kind:           kind,
			Detail:         damage.Detail,
			Snapshot:       snapshot,
		})
	} else if !r.Partition.Vanished(err) {
		r.Err = errors.Join(r.Err, err)
	}
}

func (f Finding) same(other Finding) bool {
	return f.File == other.File && f.Position == other.Position && f.Kind == other.Kind
}

func compareFindings(a, b Finding) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Position, b.Position))
}

// Normal counts what looks odd but is not damage.
type Normal struct {
	Gaps                int64 `json:"offset_gaps"`
	EmptyBatches        int64 `json:"empty_batches"`
	PreallocatedIndexes int64 `json:"preallocated_indexes"`
	TornTails           int64 `json:"torn_tails"`
	// ChangedSegments were deleted or compacted by a running broker during the check.
	ChangedSegments int64 `json:"changed_segments"`
}

func (n *Normal) add(other Normal) {
	n.Gaps += other.Gaps
	n.EmptyBatches += other.EmptyBatches
	n.PreallocatedIndexes += other.PreallocatedIndexes
	n.TornTails += other.TornTails
	n.ChangedSegments += other.ChangedSegments
}
