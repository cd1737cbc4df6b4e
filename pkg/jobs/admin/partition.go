package admin

import (
	"kdir/pkg/core/view"
	"kdir/store/record"
)

// Partition is one partition. What is not known is nil.
type Partition struct {
	Partition    int32          `json:"partition"`
	Leader       *int32         `json:"leader"` // -1 if there is none
	Replicas     []int32        `json:"replicas"`
	ISR          []int32        `json:"isr"`
	ELR          []int32        `json:"elr"`
	LastKnownELR []int32        `json:"last_known_elr"`
	Adding       []int32        `json:"adding_replicas"`
	Removing     []int32        `json:"removing_replicas"`
	StartOffset  *record.Offset `json:"log_start_offset"`
	EndOffset    *record.Offset `json:"log_end_offset"`
	SizeBytes    *int64         `json:"size_bytes"` // of one replica
	LogDir       string         `json:"log_dir,omitempty"`
	Tier         *view.Tier     `json:"tier,omitempty"`
}

// partitionsOf puts facts in the shape of the JSON, where unknown is null.
func partitionsOf(t view.Topic) (partitions []Partition) {
	for _, p := range t.Partitions {
		r := p.Replica
		shown := Partition{
			Partition: p.Partition, LogDir: r.Dir, Tier: r.Tier, SizeBytes: orNil(r.SizeBytes.Value, r.SizeBytes.Known),
			StartOffset: orNil(record.Offset(r.StartOffset.Value), r.StartOffset.Known), EndOffset: orNil(record.Offset(r.EndOffset.Value), r.EndOffset.Known),
		}
		if state := p.State.Value; p.State.Known {
			shown.Leader, shown.Replicas, shown.ISR, shown.Adding, shown.Removing = &state.Leader, state.Replicas, state.ISR, state.Adding, state.Removing
			shown.ELR, shown.LastKnownELR = append([]int32{}, state.ELR...), append([]int32{}, state.LastKnownELR...)
		}
		partitions = append(partitions, shown)
	}
	return partitions
}

// sizeBytes adds up the sizes that are known. It is nil if none is.
func sizeBytes(t view.Topic) (total *int64) {
	for _, p := range t.Partitions {
		if size := p.Replica.SizeBytes; size.Known {
			total = new(valueOr(total, 0) + size.Value)
		}
	}
	return total
}

func orNil[T any](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

func valueOr[T any](known *T, otherwise T) T {
	if known == nil {
		return otherwise
	}
	return *known
}
