package kraft

import (
	"kdir/store/internal/wire"
	"kdir/store/record"
)

// Describe walks these schemas; replay has hand-written decoders for speed.

var (
	nameField        = wire.One("name", wire.String)
	topicIDField     = wire.One("topicId", wire.UUID)
	brokerIDField    = wire.One("brokerId", wire.Int32)
	brokerEpochField = wire.One("brokerEpoch", wire.Int64)
	versionField     = wire.One("version", wire.Int16)
	hostField        = wire.One("host", wire.String)
	portField        = wire.One("port", wire.Uint16)
	minVersionField  = wire.One("minSupportedVersion", wire.Int16)
	maxVersionField  = wire.One("maxSupportedVersion", wire.Int16)
	endpointsField   = wire.Structs("endPoints", nameField, hostField, portField, wire.One("securityProtocol", wire.Int16))
	featuresField    = wire.Structs("features", nameField, minVersionField, maxVersionField)
	electorFields    = []wire.Field{wire.One("voterId", wire.Int32), wire.One("voterDirectoryId", wire.UUID).From(1)}
)

var dataSchemas = map[int]*wire.Schema{
	typeRegisterBroker: wire.Layout("REGISTER_BROKER_RECORD", 4,
		brokerIDField, wire.One("isMigratingZkBroker", wire.Bool).From(2), wire.One("incarnationId", wire.UUID), brokerEpochField,
		endpointsField, featuresField, wire.One("rack", wire.String), wire.One("fenced", wire.Bool),
		wire.One("inControlledShutdown", wire.Bool).From(1),
		wire.List("logDirs", wire.UUID).Tagged(0), wire.List("cordonedLogDirs", wire.UUID).Tagged(1)),
	typeUnregisterBroker: wire.Layout("UNREGISTER_BROKER_RECORD", 0, brokerIDField, brokerEpochField),
	typeTopic:            wire.Layout("TOPIC_RECORD", 0, nameField, topicIDField),
	typePartition: wire.Layout("PARTITION_RECORD", 2,
		wire.One("partitionId", wire.Int32), topicIDField, wire.List("replicas", wire.Int32), wire.List("isr", wire.Int32),
		wire.List("removingReplicas", wire.Int32), wire.List("addingReplicas", wire.Int32), wire.One("leader", wire.Int32),
		wire.One("leaderEpoch", wire.Int32), wire.One("partitionEpoch", wire.Int32), wire.List("directories", wire.UUID).From(1),
		wire.One("leaderRecoveryState", wire.Int8).Tagged(0), wire.List("eligibleLeaderReplicas", wire.Int32).Tagged(1),
		wire.List("lastKnownElr", wire.Int32).Tagged(2)),
	typeConfig: wire.Layout("CONFIG_RECORD", 0,
		wire.One("resourceType", wire.Int8), wire.One("resourceName", wire.String), nameField, wire.One("value", wire.String)),
	typePartitionChange: wire.Layout("PARTITION_CHANGE_RECORD", 2, wire.One("partitionId", wire.Int32), topicIDField,
		wire.List("isr", wire.Int32).Tagged(0), wire.One("leader", wire.Int32).Tagged(1),
		wire.List("replicas", wire.Int32).Tagged(2), wire.List("removingReplicas", wire.Int32).Tagged(3),
		wire.List("addingReplicas", wire.Int32).Tagged(4), wire.One("leaderRecoveryState", wire.Int8).Tagged(5),
		wire.List("eligibleLeaderReplicas", wire.Int32).Tagged(6), wire.List("lastKnownElr", wire.Int32).Tagged(7),
		wire.List("directories", wire.UUID).Tagged(8)),
	typeFenceBroker:   wire.Layout("FENCE_BROKER_RECORD", 0, wire.One("id", wire.Int32), wire.One("epoch", wire.Int64)),
	typeUnfenceBroker: wire.Layout("UNFENCE_BROKER_RECORD", 0, wire.One("id", wire.Int32), wire.One("epoch", wire.Int64)),
	typeRemoveTopic:   wire.Layout("REMOVE_TOPIC_RECORD", 0, topicIDField),
	typeToken: wire.Layout("DELEGATION_TOKEN_RECORD", 0,
		wire.One("owner", wire.String), wire.One("requester", wire.String), wire.List("renewers", wire.String),
		wire.One("issueTimestamp", wire.Int64), wire.One("maxTimestamp", wire.Int64), wire.One("expirationTimestamp", wire.Int64),
		wire.One("tokenId", wire.Secret)),
	typeSCRAM: wire.Layout("USER_SCRAM_CREDENTIAL_RECORD", 0,
		nameField, wire.One("mechanism", wire.Int8), wire.One("salt", wire.Secret), wire.One("storedKey", wire.Secret),
		wire.One("serverKey", wire.Secret), wire.One("iterations", wire.Int32)),
	typeFeatureLevel: wire.Layout("FEATURE_LEVEL_RECORD", 0, nameField, wire.One("featureLevel", wire.Int16)),
	typeQuota: wire.Layout("CLIENT_QUOTA_RECORD", 0,
		wire.Structs("entity", wire.One("entityType", wire.String), wire.One("entityName", wire.String)),
		wire.One("key", wire.String), wire.One("value", wire.Float64), wire.One("remove", wire.Bool)),
	typeProducerIDs: wire.Layout("PRODUCER_IDS_RECORD", 0, brokerIDField, brokerEpochField,
		wire.One("nextProducerId", wire.Int64)),
	typeBrokerChange: wire.Layout("BROKER_REGISTRATION_CHANGE_RECORD", 3, brokerIDField, brokerEpochField,
		wire.One("fenced", wire.Int8).Tagged(0), wire.One("inControlledShutdown", wire.Int8).Tagged(1),
		wire.List("logDirs", wire.UUID).Tagged(2), wire.List("cordonedLogDirs", wire.UUID).Tagged(3)),
	typeACL: wire.Layout("ACCESS_CONTROL_ENTRY_RECORD", 0, wire.One("id", wire.UUID), wire.One("resourceType", wire.Int8),
		wire.One("resourceName", wire.String), wire.One("patternType", wire.Int8), wire.One("principal", wire.String),
		hostField, wire.One("operation", wire.Int8), wire.One("permissionType", wire.Int8)),
	typeRemoveACL:        wire.Layout("REMOVE_ACCESS_CONTROL_ENTRY_RECORD", 0, wire.One("id", wire.UUID)),
	20:                   wire.Layout("NO_OP_RECORD", 0),
	21:                   wire.Layout("ZK_MIGRATION_STATE_RECORD", 0, wire.One("zkMigrationState", wire.Int8)),
	typeRemoveSCRAM:      wire.Layout("REMOVE_USER_SCRAM_CREDENTIAL_RECORD", 0, nameField, wire.One("mechanism", wire.Int8)),
	typeBeginTransaction: wire.Layout("BEGIN_TRANSACTION_RECORD", 0, nameField.Tagged(0)),
	typeEndTransaction:   wire.Layout("END_TRANSACTION_RECORD", 0),
	typeAbortTransaction: wire.Layout("ABORT_TRANSACTION_RECORD", 0, wire.One("reason", wire.String).Tagged(0)),
	typeRemoveToken:      wire.Layout("REMOVE_DELEGATION_TOKEN_RECORD", 0, wire.One("tokenId", wire.Secret)),
	typeRegisterController: wire.Layout("REGISTER_CONTROLLER_RECORD", 0,
		wire.One("controllerId", wire.Int32), wire.One("incarnationId", wire.UUID), wire.One("zkMigrationReady", wire.Bool),
		endpointsField, featuresField),
	typeClearELR: wire.Layout("CLEAR_ELR_RECORD", 0, wire.One("topicName", wire.String)),
	29:           wire.Layout("UNREGISTER_CONTROLLER_RECORD", 0, wire.One("controllerId", wire.Int32)),
}

var controlSchemas = map[record.ControlType]*wire.Schema{
	record.ControlLeaderChange: wire.Layout("LEADER_CHANGE", 1, versionField, wire.One("leaderId", wire.Int32),
		wire.Structs("voters", electorFields...), wire.Structs("grantingVoters", electorFields...)),
	record.ControlSnapshotHeader: wire.Layout("SNAPSHOT_HEADER", 0, versionField,
		wire.One("lastContainedLogTimestamp", wire.Int64)),
	record.ControlSnapshotFooter: wire.Layout("SNAPSHOT_FOOTER", 0, versionField),
	record.ControlKRaftVersion:   wire.Layout("KRAFT_VERSION", 0, versionField, wire.One("kRaftVersion", wire.Int16)),
	record.ControlVoters: wire.Layout("KRAFT_VOTERS", 0, versionField, wire.Structs("voters", wire.One("voterId", wire.Int32),
		wire.One("voterDirectoryId", wire.UUID), wire.Structs("endpoints", nameField, hostField, portField),
		wire.Nested("kRaftVersionFeature", minVersionField, maxVersionField))),
}
