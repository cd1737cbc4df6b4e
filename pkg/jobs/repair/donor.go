package repair

import (
	"errors"
	"fmt"
	"path/filepath"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/verify"
	"kdir/store"
	"kdir/store/record"
)

// Donor is another node's log dir, or one partition's directory. It is only read, and its broker may be running.
type Donor struct {
	path       string
	partitions []verify.Target
}

// OpenDonor opens a log dir or a partition's directory.
func OpenDonor(path string, opts store.Options) (*Donor, error) {
	partitions, err := verify.Locate([]string{path}, filter.Filter{}, opts)
	if err == nil && len(partitions) == 1 && partitions[0].File != nil {
		err = fmt.Errorf("%s is a file; name its directory, %s", path, filepath.Dir(path))
	}
	return &Donor{path, partitions}, err
}

// source is a replica to refill from: a Donor or a broker.
type source interface {
	fmt.Stringer
	// offer returns a refill from its copy of a log, still without a range, and the first offset on that copy's disk.
	offer(own *store.Log) (store.Refill, record.Offset, error)
}

func (d *Donor) String() string { return d.path }

func (d *Donor) offer(own *store.Log) (store.Refill, record.Offset, error) {
	partition, err := d.find(own.Partition)
	if err != nil {
		return store.Refill{}, 0, err
	}
	donor, err := partition.Log()
	if err != nil {
		return store.Refill{}, 0, err
	}
	start, _ := donor.LocalStartOffset() // its batches are good without its checkpoint
	return store.Refill{Donor: donor}, start, nil
}

// sources are the replicas to try, in order. --truncate asks for no refill from the brokers.
func (p *planner) sources() (sources []source) {
	for _, donor := range p.opts.Donors {
		sources = append(sources, donor)
	}
	if p.peers != nil && !p.opts.Truncate {
		sources = append(sources, p.peers.sources()...)
	}
	return sources
}

// refillFrom returns a source's batches for a fault, if they are provably the ones that were lost.
func (p *planner) refillFrom(from source, fault *store.Fault) (*store.Refill, error) {
	if fault.OpenEnded {
		return nil, errors.New("nothing tells where this log ended")
	}
	refill, _, err := p.offerOf(from)
	if err != nil {
		return nil, err
	}
	epochs, err := p.log.LeaderEpochs()
	if err != nil {
		return nil, err
	}
	refill.First, refill.Next = max(fault.First, p.start), fault.Next
	return &refill, checkBatches(&refill, fault, epochs)
}

func (d *Donor) find(own *store.Partition) (*store.Partition, error) {
	for _, target := range d.partitions {
		// A copy of one partition may have any name.
		if p := target.Partition; p.TopicPartition == own.TopicPartition || p.Dir == nil && p.Topic == "" {
			return p, sameTopic(own, p)
		}
	}
	return nil, fmt.Errorf("it has no %s", own.TopicPartition)
}

func sameTopic(own, other *store.Partition) error {
	ownID, err := own.TopicID()
	if err != nil {
		return err
	}
	otherID, err := other.TopicID()
	if err != nil {
		return err
	}
	if ownID != otherID {
		return fmt.Errorf("its topic id is %s and not %s, so it is another topic of the same name", otherID, ownID)
	}
	if other.Dir == nil {
		return nil
	}
	// The metadata log has one topic id in every cluster, and old topics have none.
	ownNode, ownErr := own.Dir.Identity()
	otherNode, otherErr := other.Dir.Identity()
	if ownErr == nil && otherErr == nil && ownNode.ClusterID != otherNode.ClusterID {
		return fmt.Errorf("it belongs to the cluster %s and not %s", otherNode.ClusterID, ownNode.ClusterID)
	}
	return nil
}

// checkBatches relies on Kafka's rule that an offset and a leader epoch together
// name one record. Where that cannot show that none is missing (after
// compaction, or without epochs), the batches must fill the damaged bytes exactly.
func checkBatches(refill *store.Refill, fault *store.Fault, epochs []store.LeaderEpoch) error {
	var bytes int64
	var end record.Offset
	proven := true
	for batch, err := range refill.Batches() {
		if err != nil {
			return err
		}
		if batch.BaseOffset < max(fault.First, end) || batch.LastOffset >= fault.Next {
			return fmt.Errorf("its batch of offsets %d-%d does not fit between this log's, so the replicas have diverged",
				batch.BaseOffset, batch.LastOffset)
		}
		known, err := checkEpoch(batch.Batch, epochs)
		if err != nil {
			return err
		}
		proven = proven && known && batch.BaseOffset <= max(refill.First, end)
		bytes, end = bytes+batch.Size, batch.LastOffset+1
	}
	switch {
	case bytes == 0:
		return errors.New("it does not have them")
	case proven && end == fault.Next, bytes == int64(fault.End-fault.Position):
		return nil
	}
	return errors.New("it has only some of them, or was compacted further")
}

// checkEpoch reports whether the log's own leader epochs confirm a donor's batch, and fails if they contradict it.
func checkEpoch(batch *record.Batch, epochs []store.LeaderEpoch) (known bool, err error) {
	epoch, known := verify.EpochAt(epochs, batch.LastOffset)
	known = known && batch.LeaderEpoch >= 0
	if known && epoch != batch.LeaderEpoch {
		return false, fmt.Errorf("its offset %d has the leader epoch %d and not %d, so the replicas have diverged",
			batch.BaseOffset, batch.LeaderEpoch, epoch)
	}
	return known, nil
}

// oneLine joins the reasons why no source could help.
func oneLine(reasons []error) (joined error) {
	for _, reason := range reasons {
		if joined != nil {
			reason = fmt.Errorf("%w; %w", joined, reason)
		}
		joined = reason
	}
	return joined
}
