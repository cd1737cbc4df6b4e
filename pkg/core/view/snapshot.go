package view

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kdir/pkg/core/config"
	"kdir/store"
)

// Request says what a Snapshot holds beyond the dirs and the replicas' sizes, offsets and ages.
type Request struct {
	// Topics adds the topics, with the configs named here.
	Topics                bool
	TopicKeys, BrokerKeys []string
	// EachBroker asks every broker for the BrokerKeys, where otherwise the first stands for all.
	EachBroker bool
	// The facts that cost more. Backlog is OverdueBytes and DirtyRatio, and needs
	// Topics. Records alone reads a whole log.
	Writes, Backlog, Records bool
	// The parts of Health. Lag is that of the selected Groups.
	Replication, Lag, Transactions bool
	Groups                         Selection
}

// Snapshot is the selected replicas and the dirs that hold them, at one time, as a plain value.
type Snapshot struct {
	Time      time.Time
	ClusterID string
	Dirs      []Dir
	// Partitions are the selected replicas, by topic, number and broker.
	Partitions []Replica
	// ServerProperties holds the known static settings, or nil for a cluster.
	ServerProperties *store.ServerProperties
	// Gaps is all that could not be read. The facts concerned are unknown.
	Gaps Gaps
	// DirGaps says which brokers are missing from Dirs. Each is a BrokerError.
	DirGaps Gaps

	Health Health

	// The rest is filled only for a Request that asks for Topics.

	// Topics are the selected ones, by name. Every partition's topic is among them.
	Topics []TopicFacts
	// TopicGaps says why there may be more, so that Partitions is short too.
	TopicGaps     Gaps
	Brokers       Fact[int64]      // in the cluster
	Racks         map[int32]string // of every broker of a running cluster
	BrokerConfigs map[string]Config
	// ConfigsOfBrokers has BrokerConfigs for each broker of a running cluster, by id. Those of one that is down are empty.
	ConfigsOfBrokers map[int32]map[string]Config
	// ConfigGaps says why more than a server.properties may lie behind a topic's assumed value.
	ConfigGaps Gaps
}

// Topic returns the topic of that name, or nil.
func (s *Snapshot) Topic(name string) *TopicFacts {
	if i, found := slices.BinarySearchFunc(s.Topics, name,
		func(t TopicFacts, name string) int { return strings.Compare(t.Name, name) }); found {
		return &s.Topics[i]
	}
	return nil
}

// TopicFacts is a topic as the whole cluster has it.
type TopicFacts struct {
	Name              string
	Partitions        Fact[int64]
	ReplicationFactor Fact[int64] // the lowest of its partitions
	// Configs has cleanup.policy and the keys that were asked for, if they have a value.
	Configs map[string]Config
	// Gaps says why replicas of the topic that should be among the Partitions may not be.
	Gaps Gaps
}

// Has reports whether the topic's cleanup.policy includes delete or compact.
func (t *TopicFacts) Has(cleanup string) bool {
	return slices.Contains(strings.Split(t.Configs[config.CleanupPolicy].Value, ","), cleanup)
}

// Config is the value in force for a key, as Kafka prints it.
type Config struct {
	Value   string
	Assumed bool // something that kdir has not seen could say otherwise
}

// Int returns a whole number's value, or otherwise if there is none.
func (c Config) Int(otherwise int64) int64 {
	if n, err := strconv.ParseInt(c.Value, 10, 64); err == nil {
		return n
	}
	return otherwise
}

// StateOffline is the State of a Dir that is Offline.
const StateOffline store.State = "offline"

// Dir is one log dir of one broker.
type Dir struct {
	Path   string      `json:"path"`
	Broker Fact[int32] `json:"broker"`
	State  store.State `json:"state"`
	// Offline is set for a dir that a running broker has given up on, or whose disk is not mounted.
	Offline bool `json:"offline,omitempty"`
	// Volume is equal for a broker's dirs that share their free space.
	Volume     uint64      `json:"-"`
	TotalBytes Fact[int64] `json:"total_bytes"`
	FreeBytes  Fact[int64] `json:"free_bytes"`
	// MetadataBytes is the disk use of the KRaft log, if it is in this dir.
	MetadataBytes Fact[int64] `json:"metadata_bytes"`
	MetadataOnly  bool        `json:"metadata_only"` // the broker puts no partition here
	Leftovers     []Leftover  `json:"leftovers"`
	// Foreign are the files and directories in it that are not Kafka's.
	Foreign []store.ForeignFile `json:"foreign_files"`
}

// LeftoverBytes returns the space that the dir's leftovers hold. Only the disk itself shows them.
func (d *Dir) LeftoverBytes() Fact[int64] {
	total := Fact[int64]{Known: d.MetadataBytes.Known}
	for _, leftover := range d.Leftovers {
		total.Value += leftover.DiskBytes
	}
	return total
}

// LeftoverKind says why something is on the disk but no part of a log.
type LeftoverKind string

// The kinds.
const (
	DeletedPartition LeftoverKind = "delete"  // a -delete directory
	StrayPartition   LeftoverKind = "stray"   // a -stray directory
	FutureCopy       LeftoverKind = "future"  // the copy of an unfinished move
	DeletedFiles     LeftoverKind = "deleted" // a partition's .deleted files, and other debris
)

// Leftover is space that no log accounts for.
type Leftover struct {
	Kind LeftoverKind `json:"kind"`
	store.TopicPartition
	Path      string `json:"path"`
	Files     int    `json:"files"`
	DiskBytes int64  `json:"disk_bytes"`
	// SizeBytes and OffsetLag, behind the current replica, are for a FutureCopy.
	SizeBytes int64 `json:"size_bytes,omitempty"`
	OffsetLag int64 `json:"offset_lag,omitempty"`
}

// Replica is one replica of a partition.
type Replica struct {
	store.TopicPartition
	Broker Fact[int32] `json:"broker"`
	Dir    string      `json:"dir"` // empty on a broker that is down
	// SizeBytes is Kafka's measure: the batches alone. DiskBytes is every block
	// that the directory takes, for indexes and leftovers too.
	SizeBytes   Fact[int64] `json:"size_bytes"`
	DiskBytes   Fact[int64] `json:"disk_bytes"`
	Segments    Fact[int64] `json:"segments"`
	StartOffset Fact[int64] `json:"log_start_offset"`
	EndOffset   Fact[int64] `json:"log_end_offset"`
	// Oldest is the first record's timestamp and Newest the largest of the last
	// segment that has records, in Unix milliseconds. An empty log has neither.
	Oldest Fact[int64] `json:"oldest_timestamp"`
	Newest Fact[int64] `json:"newest_timestamp"`
	Tier   *Tier       `json:"tier,omitempty"` // of a tiered topic

	// The rest is filled only for a Request that asks for it.

	Writes       Fact[Writes]  `json:"-"`
	Largest      Fact[int64]   `json:"-"` // timestamp in any segment; it comes with Writes
	Records      Fact[int64]   `json:"-"` // as a read_uncommitted consumer counts them
	OverdueBytes Fact[int64]   `json:"-"` // that retention would delete now
	DirtyRatio   Fact[float64] `json:"-"` // of a compacted topic
	// MinDirtyRatio is the one above which the cleaner takes the log. It comes with DirtyRatio.
	MinDirtyRatio Fact[float64] `json:"-"`
}

// Writes is a measure of ingest: the bytes that a log has gained since a time, in Unix milliseconds.
type Writes struct {
	Bytes, Since int64
}

// IsEmpty reports whether the partition is known to have no records.
func (p *Replica) IsEmpty() bool {
	return p.StartOffset.Known && p.StartOffset == p.EndOffset
}

// Err sums up the gaps, for a command to end with after it has shown the rest.
func (s *Snapshot) Err() error {
	if s.Gaps.Whole() {
		return nil
	}
	return fmt.Errorf("some facts are unknown:\n%w", s.Gaps.Join())
}
