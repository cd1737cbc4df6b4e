package store

import (
	"fmt"
	"iter"
	"path/filepath"
	"time"

	"kdir/store/internal/index"
	"kdir/store/internal/producer"
	"kdir/store/internal/vfs"
	"kdir/store/record"
)

// What the indexes and the producer snapshots hold.
type (
	// OffsetEntry is an entry of an OffsetIndex.
	OffsetEntry = index.OffsetEntry
	// TimeEntry is an entry of a TimeIndex.
	TimeEntry = index.TimeEntry
	// Abort is an entry of a TransactionIndex.
	Abort = index.Abort
	// Producer is an entry of a ProducerSnapshot.
	Producer = producer.Entry
)

// The sizes of index entries in bytes.
const (
	OffsetEntrySize = index.OffsetEntrySize
	TimeEntrySize   = index.TimeEntrySize
	AbortSize       = index.AbortSize
)

// File is one file of a partition, as it was when listed.
type File struct {
	// Base is the offset in the name, or -1 if the name has none.
	Base  record.Offset
	Kind  FileKind
	Stage Stage

	in   *Partition
	info vfs.Info
}

// OpenFile describes a file by itself, wherever it is. Its name decides its Kind.
func OpenFile(path string, opts Options) (*File, error) {
	in, err := OpenPartition(filepath.Dir(path), opts)
	if err != nil {
		return nil, err
	}
	info, err := in.fs.Stat(path)
	if err != nil {
		return nil, err
	}
	file := newFile(in, info)
	return &file, nil
}

func newFile(in *Partition, info vfs.Info) File {
	f := File{in: in, info: info}
	f.Base, f.Kind, f.Stage = parseFileName(info.Name)
	return f
}

// Name returns the file's name in its directory.
func (f *File) Name() string { return f.info.Name }

// Path returns the file's path.
func (f *File) Path() string { return f.in.join(f.info.Name) }

// Partition returns the directory that the file is in.
func (f *File) Partition() *Partition { return f.in }

// IsDir reports whether the entry is a directory after all.
func (f *File) IsDir() bool { return f.info.Mode.IsDir() }

// Size returns the file's length.
func (f *File) Size() int64 { return f.info.Size }

// DiskBytes returns the space that removing the file frees.
func (f *File) DiskBytes() int64 {
	if f.info.Link {
		return 0
	}
	return f.info.DiskBytes
}

// ModTime returns when the content last changed.
func (f *File) ModTime() time.Time { return f.info.ModTime }

// Renamed returns the latest time at which the file can have got its name.
func (f *File) Renamed() time.Time { return f.info.Changed }

// open also finds a file that a broker has marked as deleted since it was listed.
func (f *File) open() (vfs.Reader, error) {
	if !f.info.Mode.IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", f.Path())
	}
	if f.in.State() == Running {
		return f.openListed()
	}
	reader, err := f.in.fs.Open(f.Path())
	if isMissing(err) {
		if marked, markedErr := f.in.fs.Open(f.Path() + string(Deleted)); markedErr == nil {
			return marked, nil
		}
	}
	return reader, err
}

// ScanMode says how much of each batch a scan reads.
type ScanMode int

// The modes.
const (
	Checked     ScanMode = iota // whole batches; a bad CRC ends the scan
	Unchecked                   // whole batches, for a caller that checks them itself
	HeadersOnly                 // only control batches have their Raw bytes
)

// Batches yields the batches of a log or a metadata snapshot from a position
// on, then the damage that ends them, if any. A batch is valid until the next.
func (f *File) Batches(from record.Position, mode ScanMode) iter.Seq2[*record.Batch, error] {
	return f.batches(from, record.Position(f.Size()), mode)
}

func (f *File) batches(from, end record.Position, mode ScanMode) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		if from >= end && f.info.Mode.IsRegular() {
			return
		}
		reader, err := f.open()
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = reader.Close() }()
		scanner := record.NewScanner(reader, from, end, record.ScanOptions{Limits: f.in.limits, HeadersOnly: mode == HeadersOnly})
		defer scanner.Close()
		for err == nil && scanner.Next() {
			if mode == Checked {
				err = scanner.Batch().CheckCRC()
			}
			if err == nil && !yield(scanner.Batch(), nil) {
				return
			}
		}
		if err == nil {
			err = scanner.Err()
		}
		if err != nil {
			yield(nil, InFile(f.Path(), err))
		}
	}
}

// NewDecoder returns a decoder under the limits that the file was opened with.
func (f *File) NewDecoder() *record.Decoder { return f.in.NewDecoder() }

// OffsetEntries yields an OffsetIndex's entries, without any zero padding.
func (f *File) OffsetEntries() iter.Seq2[OffsetEntry, error] { return indexEntries[OffsetEntry](f) }

// TimeEntries yields a TimeIndex's entries, without any zero padding.
func (f *File) TimeEntries() iter.Seq2[TimeEntry, error] { return indexEntries[TimeEntry](f) }

// Aborts yields a TransactionIndex's entries.
func (f *File) Aborts() iter.Seq2[Abort, error] { return indexEntries[Abort](f) }

// Producers reads a ProducerSnapshot.
func (f *File) Producers() ([]Producer, error) {
	data, err := f.in.readFile(f.Path(), maxStateBytes)
	if err != nil {
		return nil, err
	}
	entries, err := producer.ParseSnapshot(data)
	return entries, InFile(f.Path(), err)
}

// indexEntries yields nothing for a nil file.
func indexEntries[E index.Entry](f *File) iter.Seq2[E, error] {
	return func(yield func(E, error) bool) {
		if f == nil {
			return
		}
		reader, err := f.open()
		if err != nil {
			yield(*new(E), err)
			return
		}
		defer func() { _ = reader.Close() }()
		for entry, err := range index.NewReader[E](reader, f.Size(), max(f.Base, 0)).All() {
			if err != nil {
				err = InFile(f.Path(), err)
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

// indexFloor returns the last entry that is not beyond what the caller seeks. A nil file has none.
func indexFloor[E index.Entry](f *File, beyond func(E) bool) (entry E, found bool, err error) {
	if f == nil || f.Size() == 0 {
		return entry, false, nil
	}
	reader, err := f.open()
	if err != nil {
		return entry, false, err
	}
	defer func() { _ = reader.Close() }()
	entry, found, err = index.NewReader[E](reader, f.Size(), f.Base).Floor(beyond)
	return entry, found, InFile(f.Path(), err)
}
