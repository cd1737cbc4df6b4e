package repository

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"slices"
	"sync"

	"filippo.io/age"

	"kdir/store/record"
)

// readAhead is how many extents are on their way while one is in use.
const readAhead = 2

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func takeBuffer(size int64) *[]byte {
	buffer := buffers.Get().(*[]byte)
	if int64(cap(*buffer)) < size {
		*buffer = make([]byte, max(size, extentBytes+extentBytes/64))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

// Batches yields the batches that hold a partition's offsets from one up to, but excluding, another.
// Each has passed its extent's checksum. The caller may change its bytes, which last until the next one.
func (r *Repository) Batches(ctx context.Context, p *Partition, from, to record.Offset) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		from := max(from, p.Start)
		extents, err := r.extentsBetween(ctx, p, from, to)
		if err != nil {
			yield(nil, err)
			return
		}
		for batch, err := range r.Read(ctx, p, extents...) {
			if err == nil && batch.LastOffset < from {
				continue
			}
			if err == nil && batch.BaseOffset >= to || !yield(batch, err) {
				return
			}
		}
	}
}

// Check reads all of a partition, and fails unless it is as it was written.
func (r *Repository) Check(ctx context.Context, p *Partition) error {
	for _, err := range r.Batches(ctx, p, p.Start, p.End) {
		if err != nil {
			return err
		}
	}
	return nil
}

// Read is Batches for all that some of a partition's extents hold, which may begin below its Start.
func (r *Repository) Read(ctx context.Context, p *Partition, extents ...Extent) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var coming []chan loaded
		for i, e := range extents {
			for _, next := range extents[len(coming):min(i+1+readAhead, len(extents))] {
				arrival := make(chan loaded, 1)
				coming = append(coming, arrival)
				go func() { arrival <- r.loadExtent(ctx, next) }()
			}
			for batch, err := range r.batchesIn(ctx, e, <-coming[i]) {
				if err == nil && batch.Control && slices.Contains(p.Withdrawn, batch.BaseOffset) {
					batch, err = asAbort(batch)
				}
				if !yield(batch, err) || err != nil {
					return
				}
			}
		}
	}
}

// loaded is an extent that has passed its checksum. One that is too large to hold has no buffer.
type loaded struct {
	buffer *[]byte
	err    error
}

func (r *Repository) loadExtent(ctx context.Context, e Extent) loaded {
	if e.Length > 2*extentBytes && !e.Encrypted {
		return loaded{err: r.checkRange(ctx, e)}
	}
	if limit := cmp.Or(r.options.Limits.BatchBytes, record.DefaultBatchBytes); e.Length > 2*max(limit, extentBytes) {
		return loaded{err: fmt.Errorf("%s/%s has a batch of %d bytes, over the limit of %d", r, e.File, e.Bytes, limit)}
	}
	stored := takeBuffer(e.Length)
	if err := r.readChecked(ctx, e.File, e, *stored); err != nil || !e.Encrypted {
		return loaded{stored, err}
	}
	defer buffers.Put(stored)
	plain := takeBuffer(e.Bytes)
	return loaded{plain, r.decrypt(e, *stored, *plain)}
}

func (r *Repository) decrypt(e Extent, stored, into []byte) error {
	if len(r.options.Identities) == 0 {
		return fmt.Errorf("%s: %w", r, ErrNeedsIdentity)
	}
	plain, err := age.Decrypt(bytes.NewReader(stored), r.options.Identities...)
	if _, noMatch := errors.AsType[*age.NoIdentityMatchError](err); noMatch {
		return fmt.Errorf("%s: %w, to another key than the one given", r, ErrNeedsIdentity)
	}
	if err == nil {
		_, err = io.ReadFull(plain, into)
	}
	if err != nil {
		return r.damage(e.File, "cannot be decrypted: "+err.Error())
	}
	return nil
}

// checkRange compares an extent of any size with its checksum.
func (r *Repository) checkRange(ctx context.Context, e Extent) error {
	sum, err := r.sumRange(ctx, 0, e.File, e.Position, e.Length)
	if err == nil && sum != e.CRC {
		return r.damage(e.File, problemChecksum)
	}
	return err
}

func (r *Repository) sumRange(ctx context.Context, sum uint32, file string, at, length int64) (uint32, error) {
	buffer := takeBuffer(extentBytes)
	defer buffers.Put(buffer)
	for end := at + length; at < end; at += extentBytes {
		part := (*buffer)[:min(end-at, extentBytes)]
		if err := r.read(ctx, file, at, part); err != nil {
			return 0, err
		}
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	return sum, nil
}

// readerAt is a function as an io.ReaderAt.
type readerAt func(p []byte, at int64) error

func (read readerAt) ReadAt(p []byte, at int64) (int, error) {
	if err := read(p, at); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (r *Repository) batchesIn(ctx context.Context, e Extent, content loaded) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		err := content.err
		switch {
		case err != nil:
		case content.buffer == nil:
			err = r.scan(ctx, e, yield)
		default:
			err = parseAll(*content.buffer, yield)
			buffers.Put(content.buffer)
		}
		if corrupt, is := errors.AsType[*record.CorruptError](err); is && corrupt.Damage != record.OverLimit {
			err = r.damage(e.File, "has a bad batch: "+corrupt.Detail)
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func parseAll(content []byte, yield func(*record.Batch, error) bool) (err error) {
	var batch record.Batch
	for at := record.Position(0); int(at) < len(content); {
		if batch, err = record.ParseBatchAt(content[at:], at); err != nil {
			return err
		}
		if at = batch.End(); !yield(&batch, nil) {
			break
		}
	}
	return nil
}

// scan reads a large extent for the second time, so it checks each batch again.
func (r *Repository) scan(ctx context.Context, e Extent, yield func(*record.Batch, error) bool) error {
	file := readerAt(func(p []byte, at int64) error { return r.read(ctx, e.File, e.Position+at, p) })
	scanner := record.NewScanner(io.NewSectionReader(file, 0, e.Length), 0, record.Position(e.Length),
		record.ScanOptions{Limits: r.options.Limits})
	defer scanner.Close()
	for scanner.Next() {
		if err := scanner.Batch().CheckCRC(); err != nil || !yield(scanner.Batch(), nil) {
			return err
		}
	}
	return scanner.Err()
}

func asAbort(commit *record.Batch) (*record.Batch, error) {
	marker, isMarker, err := commit.Marker()
	if !isMarker {
		return commit, err
	}
	builder := record.NewBuilder()
	builder.Reset(*commit)
	builder.Add(
		record.MarkerRecord(commit.BaseOffset, commit.MaxTimestamp, record.Marker{CoordinatorEpoch: marker.CoordinatorEpoch}),
	)
	abort, err := builder.Finish()
	abort.Position = commit.Position
	return &abort, err
}
