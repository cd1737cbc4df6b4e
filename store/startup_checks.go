package store

import (
	"slices"
	"strconv"
	"strings"

	"kdir/store/record"
)

// This file answers what the broker's loader asks of a log, beyond its batches.

// Misnamed returns the files that the loader takes for Kafka's by their ending,
// and then fails on. It reads the offset up to the first dot, and opens or
// makes a segment under its 20-digit name.
func (l *Log) Misnamed() []*File {
	return slices.DeleteFunc(slices.Clone(l.Files), func(f *File) bool {
		parsed := f.Kind != OtherFile && (f.Kind != MetadataSnapshot || l.Topic == MetadataTopic) || f.Stage == Cleaned ||
			f.Stage == Swap
		if !parsed || f.IsDir() || f.Stage == Deleted {
			return true
		}
		if f.Kind == MetadataSnapshot {
			return f.Base != noBase
		}
		digits, _, _ := strings.Cut(f.Name(), ".")
		base, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || f.Kind != LogFile || f.Stage != InUse {
			return err == nil
		}
		proper := fileName(record.Offset(base), LogFile, InUse)
		return f.Name() == proper || l.has(proper)
	})
}

func (l *Log) has(name string) bool {
	return slices.ContainsFunc(l.Files, func(f *File) bool { return f.Name() == name })
}

// TopicIDPath returns where the partition keeps its topic id.
func (p *Partition) TopicIDPath() string { return p.join(partitionMetadataName) }

// HasTopicIDFile reports whether partition.metadata exists, even if it is empty.
func (l *Log) HasTopicIDFile() bool { return l.has(partitionMetadataName) }

// ActiveUnsealed reports whether the active time index still ends in the zeros
// that a clean stop cuts off.
func (l *Log) ActiveUnsealed() bool { return l.Active() != nil && l.Active().TimeIndexPadded() }

// TimeIndexPadded reports whether the time index ends in zeros, which a broker reads as the year 1970.
func (s *Segment) TimeIndexPadded() bool {
	if s.TimeIndex == nil || s.TimeIndex.Size() <= TimeEntrySize {
		return false
	}
	reader, err := s.TimeIndex.open()
	if err != nil {
		return false
	}
	defer func() { _ = reader.Close() }()
	var last [TimeEntrySize]byte
	_, err = reader.ReadAt(last[:], s.TimeIndex.Size()-TimeEntrySize)
	return err == nil && last == [TimeEntrySize]byte{}
}
