package store

import (
	"slices"
	"testing"

	"kdir/store/record"
)

func decodedErased(content []byte) (ranges record.ErasedRanges, _ error) {
	err := parseErased(content, func(epoch int32, first, end record.Offset) {
		ranges = append(ranges, record.ErasedAtAnyTime(epoch, first, end))
	})
	return ranges, err
}

// Every later version must read this.
const erasedVersion1 = "kdir erased offsets 1\n\x06\x08\x04\x01\x0b\x02\x70\xd2\xff\x72"

func TestErasedOffsetsOfVersion1StillOpen(t *testing.T) {
	got, err := decodedErased([]byte(erasedVersion1))
	if want := (record.ErasedRanges{record.ErasedAtAnyTime(3, 4, 6), record.ErasedAtAnyTime(-1, 0, 1)}); !slices.Equal(got,
		want) {
		t.Errorf("got %v and %v", got, err)
	}
	for at := range len(erasedVersion1) {
		flipped := []byte(erasedVersion1)
		flipped[at] ^= 1
		for _, content := range [][]byte{flipped, flipped[:at]} {
			if _, err := decodedErased(content); err == nil {
				t.Errorf("%q passes", content)
			}
		}
	}
}

func FuzzErasedOffsets(f *testing.F) {
	f.Add([]byte{6, 8, 4, 1, 11, 2})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		ranges, err := decodedErased(withChecksum(append([]byte(erasedHeader), encoded...)))
		if err != nil {
			return
		}
		var list ErasedOffsets
		for _, r := range ranges {
			list.Add(r.Epoch, r.First, r.End)
		}
		if again, err := decodedErased(list.file()); err != nil || !slices.Equal(again.Ordered(), ranges.Ordered()) {
			t.Errorf("%v comes back as %v and %v", ranges, again, err)
		}
	})
}
