package store

import (
	"slices"
	"strings"
)

// Content is what a file in a partition's directory may hold of the partition's records.
type Content int

// The contents.
const (
	NoRecords     Content = iota // an index, a snapshot, a checkpoint, or nothing at all
	SegmentOfLog                 // a log file that is part of the log
	DebrisOfLog                  // a log file that a starting broker deletes
	SavedByRepair                // bytes that were cut from a log file
	NotKafkas                    // anything else, such as an operator's copy
)

// ContentOf classifies one of the log's Files.
func (l *Log) ContentOf(f *File) Content {
	name := f.Name()
	for strings.HasSuffix(name, AsideSuffix) || strings.HasSuffix(name, temporarySuffix) {
		name = name[:strings.LastIndexByte(name, '.')]
	}
	switch base, kind, _ := parseFileName(name); {
	case f.IsDir():
		return NotKafkas
	case len(l.Segments) > 0 && l.Segments[l.segmentAt(f.Base)].Log == f:
		return SegmentOfLog
	case f.Size() == 0, IsTextFile(name), base != noBase && kind != LogFile:
		return NoRecords
	case f.Kind == LogFile && f.Base != noBase:
		return DebrisOfLog
	case strings.HasPrefix(name, savedPrefix) && strings.HasSuffix(name, savedSuffix):
		return SavedByRepair
	}
	return NotKafkas
}

// IsLink reports whether the entry is a symbolic link, whose target outlives it.
func (f *File) IsLink() bool { return f.info.Link }

// MayBeOf reports whether the directory is one of a topic. The name of one that is not current may have been cut short.
func (p *Partition) MayBeOf(topic string) bool {
	return p.Topic == topic || p.Role != Current && len(p.info.Name) == maxFileName && strings.HasPrefix(topic, p.Topic)
}

// BeginErasing is Edit for a log of any role whose segments are to be replaced one by one. It removes
// leftovers, which are files outside the log, and then recovers the log. Editor.Log stays as it is until EndErasing.
func (w *Writer) BeginErasing(l *Log, config LogConfig, leftovers []*File) (*Editor, error) {
	e, err := w.Edit(l, config)
	if err != nil {
		return nil, err
	}
	// Edit has dealt with an interrupted swap, whose names may be in use again.
	for _, f := range e.log.Files {
		named := slices.ContainsFunc(leftovers, func(left *File) bool { return left.Name() == f.Name() })
		if named && e.log.ContentOf(f) != SegmentOfLog {
			if err := l.fs.Remove(f.Path()); err != nil {
				return nil, err
			}
		}
	}
	if err := e.commit(); err != nil {
		return nil, err
	}
	err = e.Recover()
	e.cleaning = true
	return e, err
}

// EndErasing closes the editor. Only a current directory has a say in its partition's checkpoints.
func (e *Editor) EndErasing() error {
	if e.cleaning = false; e.log.Role != Current {
		return nil
	}
	return e.Close()
}
