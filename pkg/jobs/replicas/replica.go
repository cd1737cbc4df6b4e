package replicas

import (
	"errors"
	"slices"
	"sort"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/spill"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Status is the result for a replica, or the worst result among a partition's replicas.
type Status string

// The statuses.
const (
	Alone      Status = "alone"     // there is no second copy to compare with
	Reference  Status = "reference" // the replica that the others would follow
	Identical  Status = "identical"
	Behind     Status = "behind"
	Unreadable Status = "unreadable"
	Diverged   Status = "diverged"
)

func worse(a, b Status) Status {
	ranks := []Status{Alone, Reference, Identical, Behind, Unreadable, Diverged}
	return ranks[max(slices.Index(ranks, a), slices.Index(ranks, b))]
}

// Kind is the way in which a replica has diverged.
type Kind string

// The kinds. A broker notices only Epoch, which it fixes by truncating, and TopicID.
const (
	Epoch      Kind = "epoch"       // it holds records of a leader that the reference did not follow to the end
	Content    Kind = "content"     // within one epoch, a record differs or is missing
	FinalValue Kind = "final_value" // compaction has left a key with another value
	TopicID    Kind = "topic_id"    // it belongs to another topic of the same name
)

// Divergence is where a replica first parts from the reference.
type Divergence struct {
	Kind   Kind          `json:"kind"`
	Offset record.Offset `json:"offset"`
	Epoch  int32         `json:"epoch"` // the replica's own, at that offset; -1 if it has none
	Detail string        `json:"detail"`
}

// Source is where a replica was read.
type Source string

// The sources.
const (
	FromDir    Source = "dir"
	FromBroker Source = "broker"
	FromDigest Source = "digest"
)

// Replica is one copy of a partition.
type Replica struct {
	Dir         string        `json:"dir"` // or the digest's file, or "broker N"
	Source      Source        `json:"source"`
	Node        *int32        `json:"node"` // null without meta.properties
	Status      Status        `json:"status"`
	Start       record.Offset `json:"log_start_offset"`
	End         record.Offset `json:"log_end_offset"`
	LeaderEpoch int32         `json:"leader_epoch"` // the latest that it knows of
	Behind      int64         `json:"behind"`       // in offsets
	// Unchecked counts the offsets that it shares with the reference, and whose records could not be compared.
	Unchecked  int64       `json:"unchecked_offsets"`
	Divergence *Divergence `json:"divergence"`
	// TruncatesTo is the offset from which it loses everything once it follows the reference.
	TruncatesTo *record.Offset `json:"truncates_to"`
	Error       string         `json:"error,omitempty"`

	log     source // nil for a digest
	summary *summary
	// visible is where the records that can be read end. A broker sends none above its high watermark.
	visible record.Offset
	// checked is set once it has been read through, and hasGaps is known.
	checked, hasGaps bool
	leads, noScratch bool
	localStart       record.Offset
	epochs           []store.LeaderEpoch
	topicID          kraft.UUID
}

func readReplica(p *store.Partition) *Replica {
	r := &Replica{Dir: p.Dir.Path, Source: FromDir, LeaderEpoch: -1}
	if identity, err := p.Dir.Identity(); err == nil {
		r.Node = &identity.NodeID
	}
	if err := r.read(p); err != nil {
		r.fail(err)
	}
	return r
}

func (r *Replica) read(p *store.Partition) error {
	log, err := p.Log()
	if err != nil {
		return err
	}
	r.log = files{log}
	if r.topicID, err = p.TopicID(); err != nil {
		return err
	}
	if r.Start, err = log.StartOffset(); err != nil {
		return err
	}
	r.localStart, _ = log.LocalStartOffset() // StartOffset has read it
	if r.End, err = log.EndOffset(); err != nil {
		return err
	}
	// The checkpoint knows of a new leader that has yet to write, so it comes first.
	r.epochs, _ = p.LeaderEpochs()
	if len(r.epochs) == 0 {
		r.epochs, err = epochsOfBatches(log)
	}
	r.LeaderEpoch, r.visible = r.epochAt(pastTheEnd), r.End
	return err
}

func epochsOfBatches(log *store.Log) (epochs epochHistory, err error) {
	for batch, err := range log.Batches(0, store.HeadersOnly) {
		if err != nil {
			return nil, err
		}
		epochs.reach(batch.LeaderEpoch, batch.BaseOffset, batch.BaseOffset)
	}
	return epochs, nil
}

func (r *Replica) fail(err error) {
	r.Status, r.Error, r.noScratch = Unreadable, failure.Text(err), errors.Is(err, spill.ErrUnusable)
}

// mayBeDamaged leaves out a copy that only lacked a temporary file.
func (r *Replica) mayBeDamaged() bool {
	return r.Status == Diverged || r.Status == Unreadable && !r.noScratch
}

// epochAt returns the epoch that an offset was or would be written in, or -1.
func (r *Replica) epochAt(offset record.Offset) int32 {
	if after := sort.Search(len(r.epochs), func(i int) bool { return r.epochs[i].Start > offset }); after > 0 {
		return r.epochs[after-1].Epoch
	}
	return -1
}

// chooseReference returns the readable replica with the latest leader epoch, and then the
// longest. A replica of the topic in the metadata beats one of another topic with the same name. Among equals it
// takes one without a hole, and then the leader.
func chooseReference(replicas []*Replica, current kraft.UUID, compacted bool) (reference *Replica) {
	rank := func(r *Replica) []int64 {
		isCurrent := current.IsZero() || r.topicID.IsZero() || r.topicID == current
		return []int64{oneIf(isCurrent), int64(r.LeaderEpoch), int64(r.End), oneIf(compacted || !r.hasGaps), oneIf(r.leads)}
	}
	for _, r := range replicas {
		if r.Status != Unreadable && (reference == nil || slices.Compare(rank(r), rank(reference)) > 0) {
			reference = r
		}
	}
	return reference
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
