package coordinator

import (
	"encoding/binary"
	"slices"
	"testing"

	"kdir/store/record"
)

func shareKey(kind byte) []byte {
	return append([]byte{0, kind, 0, 1, 'g'}, make([]byte, 16+4)...)
}

// shareValue takes each batch as its first offset, its last, and its state.
func shareValue(isSnapshot bool, start int64, batches ...[3]int64) []byte {
	before, after := 2+4+4, 0 // the version and the epochs, and then the timestamps
	if isSnapshot {
		before, after = before+4, 8+8
	}
	value := slices.Concat(
		make([]byte, before),
		binary.BigEndian.AppendUint64(nil, uint64(start)),
		make([]byte, after),
		[]byte{byte(len(batches) + 1)},
	)
	for _, b := range batches {
		value = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(value, uint64(b[0])), uint64(b[1]))
		value = append(value, byte(b[2]), 0, 1, 0)
	}
	return append(value, 0)
}

func TestShareProgressIsTheFirstUnfinishedOffset(t *testing.T) {
	const available, acknowledged, archived = 0, 2, 4
	state := ShareState{}
	for i, step := range []struct {
		kind     byte
		value    []byte
		start    record.Offset
		finished int64
	}{
		{0, shareValue(true, -1), -1, 0},
		{1, shareValue(false, 0, [3]int64{0, 9, acknowledged}), 10, 0},
		{1, shareValue(false, -1, [3]int64{10, 14, available}, [3]int64{15, 19, archived}), 10, 5},
		{1, shareValue(false, 10, [3]int64{18, 29, acknowledged}, [3]int64{40, 40, acknowledged}), 10, 16},
		{1, shareValue(false, 10, [3]int64{10, 14, acknowledged}), 30, 1},
		{0, shareValue(true, 5), 5, 0}, // a reset
	} {
		err := state.Apply(shareKey(step.kind), step.value)
		if got := state[SharePartition{Group: "g"}]; err != nil || got.Start != step.start || got.Finished() != step.finished {
			t.Fatalf("step %d: got %v, %v; want %d with %d above it", i, got, err, step.start, step.finished)
		}
	}
	if err := state.Apply(shareKey(0), nil); err != nil || len(state) > 0 {
		t.Errorf("a tombstone leaves %v, %v", state, err)
	}
	if state.Apply(shareKey(0), shareValue(false, 3)) == nil || state.Apply(shareKey(1), shareValue(true, 3)) == nil {
		t.Error("a value in another layout is taken")
	}
}

func FuzzShareState(f *testing.F) {
	f.Add(shareKey(1), shareValue(false, 0, [3]int64{3, 9, 2}))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		state := ShareState{}
		_ = state.Apply(key, value)
		for _, progress := range state {
			if progress.Finished() < 0 {
				t.Errorf("got %v", progress)
			}
		}
	})
}
