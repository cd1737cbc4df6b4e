package repository

import (
	"cmp"
	"slices"

	"kdir/store/kraft"
	"kdir/store/record"
)

// Summary is the first part of a snapshot's file, which is enough to list it.
type Summary struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Revision is set once an erase has written the snapshot again. Of two files with one ID, the greater one counts.
	Revision string `json:"revision,omitempty"`
	// Time is when its run read the ends of the logs.
	Time record.Timestamp `json:"timestamp"`
	// Source names the node or the cluster that its run read.
	Source    string   `json:"source"`
	ClusterID string   `json:"cluster_id,omitempty"`
	Names     []string `json:"topic_names"`
	// Bytes are those of all its batches. Its run added NewBytes to the repository.
	Bytes    int64 `json:"size_bytes"`
	NewBytes int64 `json:"new_bytes"`
	// Files is about how many the repository had.
	Files int `json:"files"`
	// Recipients are the age keys to which its run encrypted.
	Recipients []string `json:"recipients,omitempty"`
	// Shortfalls are sentences on what its run could not save.
	Shortfalls []string `json:"shortfalls,omitempty"`
}

// Snapshot is all that the repository knew of a cluster after one run. It needs no other snapshot.
// What the run did not read, such as another broker's partitions, is carried over from the snapshot before.
type Snapshot struct {
	Summary `json:"-"`
	Topics  []Topic `json:"topics"` // by name
	// ACLs are the whole cluster's. They are nil if no run could see them.
	ACLs []kraft.ACL `json:"acls"`
	// Unproved are the transactions of which the snapshot may hold only a part.
	Unproved []Unproved `json:"unproved_transactions,omitempty"`
}

// Topic is what was known of a topic when it was last read.
type Topic struct {
	Name string           `json:"name"`
	ID   kraft.UUID       `json:"id"` // zero if it had none
	Time record.Timestamp `json:"timestamp"`
	// Deleted is set if the topic no longer existed when the snapshot was made.
	Deleted bool `json:"deleted,omitempty"`
	// EarlierTopicIn is the last snapshot with an earlier topic of this name, if there was one.
	EarlierTopicIn string `json:"earlier_topic_in,omitempty"`
	// PartitionCount and ReplicationFactor are 0 if they were unknown.
	PartitionCount    int32 `json:"partition_count"`
	ReplicationFactor int32 `json:"replication_factor"`
	// Configs are the topic's own. They are nil if they were unknown.
	Configs map[string]string `json:"configs"`
	// InForce has every topic config whose value was known, inherited ones too.
	InForce map[string]string `json:"configs_in_force"`
	Commits []Commit          `json:"commits"` // by group and partition
	// CommitsComplete is false if some groups were hidden.
	CommitsComplete bool        `json:"commits_complete"`
	Partitions      []Partition `json:"partitions"` // by number
}

// Commit is a group's position on one partition. It is never past that partition's End.
type Commit struct {
	Group     string        `json:"group"`
	Partition int32         `json:"partition"`
	Offset    record.Offset `json:"offset"`
	Metadata  string        `json:"metadata,omitempty"`
}

// Unproved names a producer's last transaction, and the partitions that may lack a part of it.
type Unproved struct {
	ProducerID int64    `json:"producer_id"`
	Partitions []string `json:"partitions"`
}

// Partition is the copy of one log, from Start up to, but excluding, End.
type Partition struct {
	Number int32         `json:"partition"`
	Start  record.Offset `json:"log_start_offset"`
	End    record.Offset `json:"log_end_offset"`
	// Time is as of when the copy holds the log, or 0 if that is unknown. Run names the run that read it.
	Time record.Timestamp `json:"timestamp"`
	Run  string           `json:"run"`
	// Branch changes when the log was cut back or began again. An offset means the same record in
	// all copies with one topic id and one Branch. Below Fork it also does in the branch before.
	Branch string        `json:"branch,omitempty"`
	Fork   record.Offset `json:"fork_offset,omitempty"`
	// RemoteOffsets is how many offsets before Start were only in remote storage, and left out.
	RemoteOffsets int64 `json:"remote_offsets,omitempty"`
	// Index is the page that lists the extents. It is nil if there are none.
	Index *Extent `json:"index,omitempty"`
	// Producers are the transactional ones that have written recently, or have a transaction open at End.
	Producers []Producer `json:"producers,omitempty"`
	// Withdrawn are the offsets of commit markers that count as aborts, since their transactions
	// ended while the run was reading the ends of the logs.
	Withdrawn []record.Offset `json:"withdrawn_commits,omitempty"`
	// Resume lets the next run go on without reading the extents.
	Resume Resume `json:"resume"`

	// listed replaces Index in a backup of version 1.
	listed []Extent
}

// Producer is a transactional producer as of a partition's End.
type Producer struct {
	ID int64 `json:"id"`
	// Open is set if its last transaction has no marker. A restore commits that if Committed is set, and else aborts it.
	Open      bool `json:"open,omitempty"`
	Committed bool `json:"committed,omitempty"`
	// First is where its last transaction began. Written is the timestamp of its last batch of records,
	// and LastCommit that of its last commit marker.
	First      record.Offset    `json:"first_offset"`
	Written    record.Timestamp `json:"written"`
	LastCommit record.Timestamp `json:"last_commit,omitempty"`
	// Unproved is set if the run could not prove that the producer's last transaction is whole or absent.
	Unproved bool `json:"unproved,omitempty"`
}

// Resume is what a run compares a log with, to find that the log has only grown.
type Resume struct {
	Last Mark `json:"last_batch"`
	// Bytes are those of the batches from the offset From up to the partition's End.
	From  record.Offset `json:"from_offset"`
	Bytes int64         `json:"size_bytes"`
	// Key is a digest of the recipients, or empty without encryption.
	Key   string    `json:"key,omitempty"`
	Check FileCheck `json:"check"`
}

// FileCheck says when a run last found all of a copy's files.
type FileCheck struct {
	Time record.Timestamp `json:"timestamp"`
	// Digest is of the files that the runs up to the number Through had written. It is 0 if they were not listed.
	Through int64  `json:"through"`
	Digest  uint32 `json:"digest"`
}

// Mark identifies a batch. It is zero if there is none.
type Mark struct {
	First  record.Offset `json:"first_offset"`
	End    record.Offset `json:"end_offset"`
	Epoch  int32         `json:"leader_epoch"`
	Count  int32         `json:"count"`
	Digest uint32        `json:"digest"`
}

// Extent is a range of a file. It holds whole batches of one log or, with a Level above 0, a page that lists more extents.
type Extent struct {
	File     string `json:"file"`
	Position int64  `json:"position,omitempty"`
	Length   int64  `json:"length"`
	CRC      uint32 `json:"crc32"`
	Level    int    `json:"level,omitempty"`
	// Encrypted is set if the range is an age file, whose content is the batches.
	Encrypted bool `json:"encrypted,omitempty"`

	// The batches hold offsets from First up to, but excluding, End, in Bytes bytes.
	First        record.Offset    `json:"first_offset"`
	End          record.Offset    `json:"end_offset"`
	Bytes        int64            `json:"size_bytes"`
	MaxTimestamp record.Timestamp `json:"max_timestamp"`
	// MaxTimestampAt is the last offset of the first batch with that timestamp, as in a time index.
	MaxTimestampAt record.Offset `json:"max_timestamp_offset,omitempty"`
	// Digest is of the batches' headers. See Digest.
	Digest uint32 `json:"digest,omitempty"`
	// Transactional is set if a batch belongs to a transaction.
	Transactional bool `json:"transactional,omitempty"`
	// Segment is the file that the batches were read from. It is nil if they came over the network.
	Segment *Segment `json:"segment,omitempty"`
}

// Segment is a broker's log file.
type Segment struct {
	Base record.Offset `json:"base_offset"`
	// Modified is the age of records that have no timestamps.
	Modified record.Timestamp `json:"modified"`
}

// Topic returns the topic of that name, or nil. The snapshot may be nil too.
func (s *Snapshot) Topic(name string) *Topic {
	if s == nil {
		return nil
	}
	if at, found := slices.BinarySearchFunc(s.Topics, name,
		func(t Topic, name string) int { return cmp.Compare(t.Name, name) }); found {
		return &s.Topics[at]
	}
	return nil
}

// Partition returns the copy of a partition, or nil. The topic may be nil too.
func (t *Topic) Partition(number int32) *Partition {
	if t == nil {
		return nil
	}
	if at, found := t.search(number); found {
		return &t.Partitions[at]
	}
	return nil
}

// Put adds the copy of a partition, in place of any earlier one.
func (t *Topic) Put(p Partition) {
	if at, found := t.search(p.Number); found {
		t.Partitions[at] = p
	} else {
		t.Partitions = slices.Insert(t.Partitions, at, p)
	}
}

func (t *Topic) search(number int32) (int, bool) {
	return slices.BinarySearchFunc(t.Partitions, number, func(p Partition, n int32) int { return cmp.Compare(p.Number, n) })
}

// Count returns the number of partitions. Where that was unknown, it is derived from the highest partition that the snapshot holds.
func (t *Topic) Count() int32 {
	if len(t.Partitions) == 0 {
		return t.PartitionCount
	}
	return max(t.PartitionCount, t.Partitions[len(t.Partitions)-1].Number+1)
}

// Missing returns the numbers of the partitions that the snapshot lacks.
func (t *Topic) Missing() (missing []int32) {
	for number := range t.Count() {
		if t.Partition(number) == nil {
			missing = append(missing, number)
		}
	}
	return missing
}

// Size returns the bytes of the batches. The first extent counts whole, though it may begin below Start.
func (p *Partition) Size() (bytes int64) {
	if p.Index != nil {
		return p.Index.Bytes
	}
	for _, e := range p.listed {
		bytes += e.Bytes
	}
	return bytes
}

// Committed reports whether the transaction that a producer has open at End is to be committed.
func (p *Partition) Committed(producerID int64) bool {
	return slices.ContainsFunc(p.Producers, func(e Producer) bool { return e.ID == producerID && e.Committed })
}
