package kraft

// Feature names, and the levels of metadata.version at which something changes.
const (
	FeatureMetadataVersion = "metadata.version"
	featureKRaftVersion    = "kraft.version"
	FeatureELR             = "eligible.leader.replicas.version"

	LevelDirectories int16 = 17 // partitions name their log dirs
	Level39          int16 = 21 // the highest that Kafka 3.9 runs on
	levelELR         int16 = 23 // partitions list eligible leader replicas
	LevelCIDR        int16 = 32 // the host of an ACL may be a range of addresses
	LevelLatest      int16 = 33 // the highest of Kafka 4.4
)

// NoLeader is the leader of a partition that is offline.
const NoLeader int32 = -1

// ResourceType says what a ConfigRecord configures.
type ResourceType int8

// The resources whose configs an Image keeps.
const (
	ResourceTopic  ResourceType = 2
	ResourceBroker ResourceType = 4
)

// Record is a metadata record that changes an Image.
type Record interface {
	applyTo(*Image) error
}

// Encodable is a Record that can be appended to a metadata log.
type Encodable interface {
	Record
	// Encode returns the record's value at the version that a cluster with the
	// given level of metadata.version expects.
	Encode(metadataVersion int16) []byte
}

// TopicRecord creates a topic, as yet without partitions.
type TopicRecord struct {
	Name string
	ID   UUID
}

// PartitionRecord creates a partition or, in a snapshot, states it.
type PartitionRecord struct {
	TopicID UUID
	Partition
}

// Partition is the controller's view of one partition.
type Partition struct {
	Index          int32
	Replicas       []int32
	ISR            []int32
	Removing       []int32 // replicas that a reassignment is taking away
	Adding         []int32
	Leader         int32 // or NoLeader
	RecoveryState  int8  // 1 while a leader recovers from an unclean election
	LeaderEpoch    int32
	PartitionEpoch int32
	Directories    []UUID // one per replica; none below LevelDirectories
	ELR            []int32
	LastKnownELR   []int32
}

// Reassigning reports whether a reassignment is in progress.
func (p *Partition) Reassigning() bool { return len(p.Adding)+len(p.Removing) > 0 }

// ConfigRecord sets one config or, with a nil Value, deletes it.
type ConfigRecord struct {
	Resource ResourceType
	Name     string // a topic, a broker id, or "" for the cluster default
	Key      string
	Value    *string
}

// PartitionChangeRecord changes the fields of a partition that are not nil.
type PartitionChangeRecord struct {
	TopicID       UUID
	Index         int32
	ISR           []int32
	Leader        *int32 // setting it raises the leader epoch
	Replicas      []int32
	Removing      []int32
	Adding        []int32
	RecoveryState *int8
	ELR           []int32
	LastKnownELR  []int32
	Directories   []UUID
}

// RemoveTopicRecord deletes a topic with its partitions and configs.
type RemoveTopicRecord struct {
	ID UUID
}

// FeatureLevelRecord sets a feature's level; 0 turns it off.
type FeatureLevelRecord struct {
	Name  string
	Level int16
}

// The records below are replayed but never written.

type registerBroker struct{ broker Broker }

// registration names one run of a broker.
type registration struct {
	id    int32
	epoch int64
}

type unregisterBroker struct{ registration }

// brokerChange also stands for the older fence and unfence records.
type brokerChange struct {
	registration
	fence   int8 // 1 fences, -1 unfences
	logDirs []UUID
	// cordoned is nil when unchanged.
	cordoned []UUID
}

type clearELR struct{ topic string } // "" is every topic

// Migration is how far a cluster has come from ZooKeeper.
type Migration int8

// The states, as Kafka's ZkMigrationState numbers them.
const (
	NoMigration        Migration = 0
	MigrationDualWrite Migration = 1 // the controller writes to both, and the cluster can still go back
	MigrationPending   Migration = 2 // ZooKeeper's data has yet to be copied
	MigrationFinished  Migration = 3
)

type transactionMark int

const (
	beginTransaction transactionMark = iota
	endTransaction
	abortTransaction
)

// Record types, as Kafka numbers them.
const (
	typeRegisterBroker     = 0
	typeUnregisterBroker   = 1
	typeTopic              = 2
	typePartition          = 3
	typeConfig             = 4
	typePartitionChange    = 5
	typeFenceBroker        = 7
	typeUnfenceBroker      = 8
	typeRemoveTopic        = 9
	typeToken              = 10
	typeSCRAM              = 11
	typeFeatureLevel       = 12
	typeQuota              = 14
	typeProducerIDs        = 15
	typeBrokerChange       = 17
	typeACL                = 18
	typeRemoveACL          = 19
	typeMigrationState     = 21
	typeRemoveSCRAM        = 22
	typeBeginTransaction   = 23
	typeEndTransaction     = 24
	typeAbortTransaction   = 25
	typeRemoveToken        = 26
	typeRegisterController = 27
	typeClearELR           = 28
)

const (
	frameVersion    = 1
	leaderUnchanged = -2
)
