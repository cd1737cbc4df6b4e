package store

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kdir/store/record"
)

// Names in a log dir and in a partition's directory.
const (
	metaPropertiesName    = "meta.properties"
	serverPropertiesName  = "server.properties"
	cleanStopName         = ".kafka_cleanshutdown"
	lockName              = ".lock"
	remoteIndexCacheName  = "remote-log-index-cache"
	partitionMetadataName = "partition.metadata"
	leaderEpochsName      = "leader-epoch-checkpoint"
	quorumStateName       = "quorum-state"
	temporarySuffix       = ".tmp"
)

// Topics that Kafka itself keeps.
const (
	MetadataTopic     = "__cluster_metadata"
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
	ShareStateTopic   = "__share_group_state"
)

// IsInternal reports whether Kafka itself keeps the topic.
func IsInternal(topic string) bool {
	return topic == OffsetsTopic || topic == TransactionsTopic || topic == ShareStateTopic || topic == MetadataTopic
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// String returns the name of the partition's directory.
func (tp TopicPartition) String() string { return tp.Topic + "-" + strconv.Itoa(int(tp.Partition)) }

// Identify lets a filter select anything that embeds a TopicPartition.
func (tp TopicPartition) Identify() TopicPartition { return tp }

// Compare orders by topic, then by number.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// Role is what a partition's directory is to the broker, as the end of its name says.
type Role string

// The roles.
const (
	Current  Role = ""
	Deleting Role = "delete" // removed after the next start
	Future   Role = "future" // the copy of a move between log dirs
	Stray    Role = "stray"  // no longer assigned to the broker, and kept forever
)

// parsePartitionName reads "<topic>-<partition>[.<id>-<role>]".
func parsePartitionName(name string) (tp TopicPartition, role Role, ok bool) {
	for _, candidate := range []Role{Deleting, Future, Stray} {
		if dot := strings.LastIndexByte(name, '.'); dot > 0 && strings.HasSuffix(name, "-"+string(candidate)) {
			name, role = name[:dot], candidate
			break
		}
	}
	dash := strings.LastIndexByte(name, '-')
	number, err := strconv.ParseInt(name[dash+1:], 10, 32)
	if dash <= 0 || err != nil {
		return TopicPartition{}, Current, false
	}
	return TopicPartition{name[:dash], int32(number)}, role, true
}

// FileKind is what a file in a partition's directory holds, as its extension says.
type FileKind string

// The kinds.
const (
	OtherFile        FileKind = ""
	LogFile          FileKind = ".log"
	OffsetIndex      FileKind = ".index"
	TimeIndex        FileKind = ".timeindex"
	TransactionIndex FileKind = ".txnindex"
	ProducerSnapshot FileKind = ".snapshot"
	MetadataSnapshot FileKind = ".checkpoint"
)

var fileKinds = []FileKind{LogFile, OffsetIndex, TimeIndex, TransactionIndex, ProducerSnapshot, MetadataSnapshot}

// Stage is how far a file is on its way into or out of a log, as the end of its name says.
type Stage string

// The stages, in the order of a file's life.
const (
	Cleaned Stage = ".cleaned" // being written; a starting broker deletes it
	Swap    Stage = ".swap"    // complete; a starting broker puts it in place
	InUse   Stage = ""
	Deleted Stage = ".deleted" // awaiting its unlink
)

// noBase is the base offset of a file whose name has none.
const noBase record.Offset = -1

func fileName(base record.Offset, kind FileKind, stage Stage) string {
	return fmt.Sprintf("%020d%s%s", base, kind, stage)
}

func parseFileName(name string) (base record.Offset, kind FileKind, stage Stage) {
	for _, candidate := range []Stage{Cleaned, Swap, Deleted} {
		if rest, ok := strings.CutSuffix(name, string(candidate)); ok {
			name, stage = rest, candidate
			break
		}
	}
	for _, kind := range fileKinds {
		digits, ok := strings.CutSuffix(name, string(kind))
		if !ok {
			continue
		}
		if kind == MetadataSnapshot {
			digits, _, _ = strings.Cut(digits, "-") // the epoch follows
		}
		if number, err := strconv.ParseUint(digits, 10, 63); err == nil {
			return record.Offset(number), kind, stage
		}
		return noBase, kind, stage
	}
	return noBase, OtherFile, stage
}

// Distinct sorts partitions in place, and drops the repeats.
func Distinct(partitions []TopicPartition) []TopicPartition {
	slices.SortFunc(partitions, TopicPartition.Compare)
	return slices.Compact(partitions)
}
