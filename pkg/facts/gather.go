package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"kdir/pkg/filter"
	"kdir/store"
	"kdir/store/record"
)

// Request says what to gather.
type Request struct {
	Filter filter.Filter
	Now    time.Time
}

// Gather reads the facts from a node's disk. It reads a few bytes at each end
// of a log, never all of it. A partition that cannot be read is one of the
// snapshot's Problems, not an error.
func Gather(ctx context.Context, node *store.Node, request Request) (*Snapshot, error) {
	selected, err := request.Filter.Select(node)
	if err != nil {
		return nil, err
	}
	snapshot := &Snapshot{Time: request.Now, Partitions: make([]Partition, 0, len(selected))}
	var broker Fact[int32]
	if identity, err := node.Identity(); err == nil {
		broker = Known(identity.NodeID)
	} else {
		snapshot.note(err)
	}
	for _, dir := range node.Dirs {
		snapshot.addDir(node, dir, broker, request.Filter)
	}
	readings := store.Each(selected, func(p *store.Partition) *reading {
		r := &reading{Partition: Partition{TopicPartition: p.TopicPartition, Broker: broker, Dir: p.Dir.Path}}
		if ctx.Err() == nil {
			r.read(p)
		}
		return r
	})
	for i, r := range readings {
		if selected[i].State() == store.Running && errors.Is(r.err, fs.ErrNotExist) {
			continue // the broker has deleted it
		}
		snapshot.Partitions = append(snapshot.Partitions, r.Partition)
		snapshot.note(r.err)
		if r.debris.Files > 0 {
			dir := &snapshot.Dirs[slices.Index(node.Dirs, selected[i].Dir)]
			dir.Leftovers = append(dir.Leftovers, r.debris)
		}
	}
	return snapshot, ctx.Err()
}

// note records a problem once, though a bad checkpoint fails every partition in it.
func (s *Snapshot) note(err error) {
	const lookBack = 16
	recent := s.Problems[max(0, len(s.Problems)-lookBack):]
	if err != nil && !slices.ContainsFunc(recent, func(noted error) bool { return noted.Error() == err.Error() }) {
		s.Problems = append(s.Problems, err)
	}
}

// Err sums up the problems, for a command to end with after it has shown the rest.
func (s *Snapshot) Err() error {
	const shown = 10
	if len(s.Problems) == 0 {
		return nil
	}
	problems := slices.Clone(s.Problems[:min(shown, len(s.Problems))])
	if more := len(s.Problems) - shown; more > 0 {
		problems = append(problems, fmt.Errorf("and %d more", more))
	}
	return fmt.Errorf("some facts are unknown:\n%w", errors.Join(problems...))
}

func (s *Snapshot) addDir(node *store.Node, from *store.Dir, broker Fact[int32], f filter.Filter) {
	dir := Dir{Path: from.Path, Broker: broker, State: from.State, MetadataOnly: from.MetadataOnly(), MetadataBytes: Known[int64](0)}
	space, err := from.Space()
	s.note(err)
	dir.Volume, dir.TotalBytes, dir.FreeBytes = space.Volume, Fact[int64]{space.Total, err == nil}, Fact[int64]{space.Free, err == nil}
	if metadata := from.MetadataLog(); metadata != nil {
		if log, err := metadata.Log(); err == nil {
			dir.MetadataBytes = Known(log.DiskBytes())
		} else {
			dir.MetadataBytes = Fact[int64]{}
			s.note(err)
		}
	}
	for _, p := range from.Leftovers {
		if !f.Match(p.Topic, p.Partition) {
			continue
		}
		if leftover, err := readLeftover(node, p); err == nil {
			dir.Leftovers = append(dir.Leftovers, leftover)
		} else if !errors.Is(err, fs.ErrNotExist) {
			s.note(err)
		}
	}
	s.Dirs = append(s.Dirs, dir)
}

func readLeftover(node *store.Node, p *store.Partition) (Leftover, error) {
	log, err := p.Log()
	if err != nil {
		return Leftover{}, err
	}
	leftover := Leftover{Kind: LeftoverKind(p.Role), TopicPartition: p.TopicPartition, Path: p.Path, Files: len(log.Files), DiskBytes: log.DiskBytes()}
	if p.Role != store.Future {
		return leftover, nil
	}
	leftover.SizeBytes = log.Size()
	if current := node.Partition(p.TopicPartition); current != nil {
		var source reading
		source.read(current)
		end, _ := log.EndOffset() // a copy that cannot be read lags by everything
		leftover.OffsetLag = max(0, source.EndOffset.Value-int64(end))
	}
	return leftover, nil
}

// reading is one partition's facts, and the first thing that went wrong with them.
type reading struct {
	Partition
	debris Leftover
	err    error
}

func (r *reading) read(p *store.Partition) {
	log, err := p.Log()
	if r.err = err; err != nil {
		return
	}
	start, err := log.StartOffset()
	r.StartOffset = r.fact(int64(start), err)
	end, err := log.EndOffset()
	r.EndOffset = r.fact(int64(end), err)
	r.SizeBytes, r.DiskBytes, r.Segments = Known(log.Size()), Known(log.DiskBytes()), Known(int64(len(log.Segments)))
	if r.StartOffset.Known && !r.IsEmpty() {
		r.Oldest = r.timestamp(oldestTimestamp(log, start))
		r.Newest = r.timestamp(newestTimestamp(log))
	}
	r.debris = Leftover{Kind: DeletedFiles, TopicPartition: p.TopicPartition, Path: p.Path, Files: len(log.Debris), DiskBytes: store.DiskBytes(log.Debris)}
}

func (r *reading) fact(value int64, err error) Fact[int64] {
	if err != nil {
		r.err = cmp.Or(r.err, err)
		return Fact[int64]{}
	}
	return Known(value)
}

func (r *reading) timestamp(t record.Timestamp, err error) Fact[int64] {
	if t < 0 && err == nil {
		return Fact[int64]{}
	}
	return r.fact(int64(t), err)
}

func oldestTimestamp(log *store.Log, start record.Offset) (record.Timestamp, error) {
	for batch, err := range log.Batches(start, store.HeadersOnly) {
		switch {
		case err != nil:
			return 0, err
		case batch.Control || batch.Count == 0:
		case batch.LogAppendTime || batch.Magic == 0:
			return batch.MaxTimestamp, nil
		case batch.Magic == 2 && batch.BaseOffset >= start && !batch.HasDeleteHorizon:
			return batch.BaseTimestamp, nil
		default:
			return decodeOldestTimestamp(log, start)
		}
	}
	return record.NoTimestamp, nil
}

// decodeOldestTimestamp is for a first batch whose header does not tell.
func decodeOldestTimestamp(log *store.Log, start record.Offset) (record.Timestamp, error) {
	decoder := log.NewDecoder()
	for batch, err := range log.Batches(start, store.Checked) {
		if err != nil {
			return 0, err
		}
		records, err := batch.Records(decoder)
		if err != nil {
			return 0, err
		}
		for _, r := range records {
			if r.Offset >= start && !batch.Control {
				return r.Timestamp, nil
			}
		}
	}
	return record.NoTimestamp, nil
}

func newestTimestamp(log *store.Log) (record.Timestamp, error) {
	for _, segment := range slices.Backward(log.Segments) {
		if segment.Size > 0 {
			return segment.LargestTimestamp()
		}
	}
	return record.NoTimestamp, nil
}
