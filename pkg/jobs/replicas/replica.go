package replicas

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/spill"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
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
	Erased     Kind = "erased"      // one has records that were erased from the other
	TopicID    Kind = "topic_id"    // it belongs to another topic of the same name
)

// Divergence is where a replica first parts from the reference.
type Divergence struct {
	Kind   Kind          `json:"kind"`
	Offset record.Offset `json:"offset"`
	Epoch  int32         `json:"epoch"` // the replica's own, at that offset; -1 if it has none
	Detail string        `json:"detail"`
}

// Erasures are the records that were erased from one of two replicas. Between digests, Offsets is the range that has them.
type Erasures struct {
	Records int64          `json:"records"`
	Offsets change.Offsets `json:"offsets"`
}

func (e *Erasures) add(offset record.Offset) { e.addRange(1, offset, offset) }

func (e *Erasures) addRange(records int64, first, last record.Offset) {
	if e.Records == 0 {
		e.Offsets.First = first
	}
	e.Records, e.Offsets.Last = e.Records+records, last
}

func (e Erasures) String() string {
	if e.Offsets.Count() == e.Records {
		return fmt.Sprintf("%s (%s %s)", ui.Count(e.Records, "record"), ui.Plural(e.Records, "offset"), &e.Offsets)
	}
	return fmt.Sprintf("%s (within offsets %s)", ui.Count(e.Records, "record"), &e.Offsets)
}

// erasure returns the divergence that an unfinished erase makes, or nil.
func (r *Replica) erasure() *Divergence {
	var details []string
	first := pastTheEnd
	if e := r.ErasedHere; e.Records > 0 {
		details, first = append(details, "the reference still has "+e.String()+" erased here"), e.Offsets.First
	}
	if e := r.ErasedOnReference; e.Records > 0 {
		details, first = append(details, "it still has "+e.String()+" erased on the reference"), min(first, e.Offsets.First)
	}
	if len(details) == 0 {
		return nil
	}
	return &Divergence{Erased, first, r.epochAt(first), strings.Join(details, ", and ")}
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
	// ErasedHere are records that the reference still has, and ErasedOnReference those that this replica still has.
	ErasedHere        Erasures `json:"erased_here,omitzero"`
	ErasedOnReference Erasures `json:"erased_on_reference,omitzero"`
	// TruncatesTo is the offset from which it loses everything once it follows the reference.
	TruncatesTo *record.Offset `json:"truncates_to"`
	Error       string         `json:"error,omitempty"`

	log     source // nil for a digest
	summary *summary
	// visible is where the records that can be read end. A broker sends none above its high watermark.
	visible record.Offset
	// withheld is set if more than the newest records may lie above that.
	withheld error
	// checked is set once it has been read through, and hasGaps is known.
	checked, hasGaps bool
	leads, noScratch bool
	localStart       record.Offset
	epochs           epochHistory
	topicID          kraft.UUID
	// erased is what the node has noted of its erases. A broker does not send that.
	erased record.ErasedRanges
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
	r.erased, _ = log.Erased() // without the list, the batches tell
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

// mayBeDamaged leaves out a copy that only lacked a temporary file, or that differs only by an erase.
func (r *Replica) mayBeDamaged() bool {
	return r.Status == Diverged && r.Divergence.Kind != Erased || r.Status == Unreadable && !r.noScratch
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
