package replicas

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

const (
	digestFormat = "kdir-replica-digest"
	// digestVersion rises when a field or the hash changes its meaning. Later releases must still read testdata/version1.digest.
	digestVersion   = 1
	maxDigestBytes  = 1 << 30
	maxErasedRanges = 1000
)

// Digest stands in for a node's logs in a comparison on another host. It is one
// JSON object, which holds hashes of the records and no key or value.
type Digest struct {
	Format     string     `json:"format"`
	Version    int        `json:"version"`
	Time       time.Time  `json:"time"`
	ClusterID  string     `json:"cluster_id"`
	Node       *int32     `json:"node"`
	Partitions []*summary `json:"partitions"` // in order

	name string
}

// summary is one replica in a Digest.
type summary struct {
	store.TopicPartition
	TopicID    string        `json:"topic_id"` // "" if it has none
	Start      record.Offset `json:"log_start_offset"`
	LocalStart record.Offset `json:"local_log_start_offset"`
	End        record.Offset `json:"log_end_offset"`
	Compacted  bool          `json:"may_be_compacted"`
	HasGaps    bool          `json:"has_gaps"`
	Epochs     []epochEntry  `json:"epochs"`
	Marks      []mark        `json:"marks"` // in order
	// Erased is left out if it has over maxErasedRanges.
	Erased record.ErasedRanges `json:"erased,omitempty"`
	// Error says why the replica could not be read through. It then has no marks.
	Error string `json:"error,omitempty"`
}

type epochEntry struct {
	Epoch int32         `json:"epoch"`
	Start record.Offset `json:"start_offset"`
}

// NewDigest reads the partitions of a node through.
func NewDigest(ctx context.Context, node *store.Node, f filter.Filter, now time.Time, progress *ui.Progress) (*Digest, error) {
	partitions, err := f.Select(node)
	if err != nil {
		return nil, err
	}
	d := &Digest{Format: digestFormat, Version: digestVersion, Time: now.UTC().Truncate(time.Second)}
	if identity, err := node.Identity(); err == nil {
		d.ClusterID, d.Node = identity.ClusterID, &identity.NodeID
	}
	d.Partitions = store.Each(partitions, func(p *store.Partition) *summary { return summarize(ctx, node, p, progress) })
	return d, ctx.Err()
}

func summarize(ctx context.Context, node *store.Node, p *store.Partition, progress *ui.Progress) *summary {
	r := readReplica(p)
	s := &summary{
		TopicPartition: p.TopicPartition, Start: r.Start, LocalStart: r.localStart, End: r.End,
		Compacted: mayBeCompacted(store.Cluster{node}, p.TopicPartition), Epochs: []epochEntry{}, Marks: []mark{},
	}
	if !r.topicID.IsZero() {
		s.TopicID = r.topicID.String()
	}
	for _, e := range r.epochs {
		s.Epochs = append(s.Epochs, epochEntry{e.Epoch, e.Start})
	}
	if r.Status != Unreadable {
		if marks, err := r.marksAt(ctx, markOffsets(r.localStart, r.End), progress); err != nil {
			r.fail(err)
		} else {
			s.Marks, s.HasGaps = marks, !marks[0].denseUpTo(marks[len(marks)-1])
		}
	}
	if s.Error = r.Error; len(r.erased) <= maxErasedRanges {
		s.Erased = r.erased
	}
	return s
}

// Write writes the digest, and then fails if a replica in it is damaged or unreadable.
func (d *Digest) Write(out io.Writer) error {
	if err := json.NewEncoder(out).Encode(d); err != nil {
		return err
	}
	var problems failure.List
	for _, s := range d.Partitions {
		if s.Error != "" {
			problems.Add(fmt.Errorf("the digest shows %s as unreadable: %s", s.TopicPartition, s.Error))
		}
	}
	return problems.Err()
}

// ReadDigest reads a digest, which messages call by name.
func ReadDigest(in io.Reader, name string) (*Digest, error) {
	text, err := textfile.ReadFrom(in, name, maxDigestBytes)
	if err != nil {
		return nil, err
	}
	d := &Digest{name: name}
	// A field of another type is skipped, so the version is known even then.
	switch err := json.Unmarshal([]byte(text), d); {
	case d.Format == digestFormat && d.Version > digestVersion:
		return nil, failure.Invalid("%s is a digest of version %d, and this kdir reads up to version %d; use a newer kdir",
			name, d.Version, digestVersion)
	case err != nil:
		return nil, failure.Invalid("%s is neither a log dir nor a whole digest from kdir replicas digest: %w", name, err)
	case d.Format != digestFormat || d.Version < 1:
		return nil, failure.Invalid("%s is neither a log dir nor a digest from kdir replicas digest", name)
	}
	if err := d.validate(); err != nil {
		return nil, failure.Invalid("%s is a damaged digest: %w; make it again", name, err)
	}
	return d, nil
}

func (d *Digest) validate() error {
	for i, s := range d.Partitions {
		if s == nil || s.Topic == "" || s.Partition < 0 || i > 0 && d.Partitions[i-1].Compare(s.TopicPartition) >= 0 {
			return fmt.Errorf("its partition number %d has no name, or is out of order", i+1)
		}
		if err := s.validate(); err != nil {
			return fmt.Errorf("%s: %w", s.TopicPartition, err)
		}
	}
	return nil
}

func (s *summary) validate() error {
	if _, err := kraft.ParseUUID(s.TopicID); err != nil && s.TopicID != "" {
		return err
	}
	switch {
	case s.Error != "":
	case s.Start < 0 || s.LocalStart < s.Start || s.End < s.LocalStart:
		return errors.New("its offsets are out of order")
	case len(s.Marks) == 0 || s.Marks[0].Offset != s.LocalStart || s.Marks[len(s.Marks)-1].Offset != s.End:
		return errors.New("its marks do not span its log")
	case !slices.IsSortedFunc(s.Marks, func(a, b mark) int { return cmp.Compare(a.Offset, b.Offset) }):
		return errors.New("its marks are out of order")
	}
	return nil
}

func (d *Digest) find(tp store.TopicPartition) *summary {
	if at, found := slices.BinarySearchFunc(d.Partitions, tp, (*summary).Compare); found {
		return d.Partitions[at]
	}
	return nil
}

func (s *summary) replica(d *Digest) *Replica {
	r := &Replica{
		Dir: d.name, Node: d.Node, Source: FromDigest, Start: s.Start, End: s.End, Error: s.Error,
		localStart: s.LocalStart, visible: s.End, summary: s, checked: true, hasGaps: s.HasGaps, erased: s.Erased.Ordered(),
	}
	r.topicID, _ = kraft.ParseUUID(s.TopicID) // validate lets only "" fail
	for _, e := range s.Epochs {
		r.epochs = append(r.epochs, store.LeaderEpoch{Epoch: e.Epoch, Start: e.Start})
	}
	r.LeaderEpoch = r.epochAt(pastTheEnd)
	if s.Error != "" {
		r.Status = Unreadable
	}
	return r
}
