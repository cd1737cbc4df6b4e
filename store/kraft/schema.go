package kraft

import "kdir/store/record"

// schema lays out one kind of record, with Kafka's names as kafka-dump-log
// prints them. Describe walks it; replay has hand-written decoders for speed.
type schema struct {
	name       string
	maxVersion int
	fields     []field
}

type kind int

const (
	kindBool kind = iota
	kindInt8
	kindInt16
	kindUint16
	kindInt32
	kindInt64
	kindFloat64
	kindUUID
	kindString
	kindSecret // a string or bytes that is never shown
	kindStruct
)

type field struct {
	name    string
	kind    kind
	isList  bool
	since   int // the first version that has it
	isTag   bool
	tag     int
	members []field
}

func one(name string, k kind) field  { return field{name: name, kind: k} }
func list(name string, k kind) field { return field{name: name, kind: k, isList: true} }

func structs(name string, members ...field) field {
	return field{name: name, kind: kindStruct, isList: true, members: members}
}

func (f field) from(version int) field {
	f.since = version
	return f
}

func (f field) tagged(tag int) field {
	f.isTag, f.tag = true, tag
	return f
}

func layout(name string, maxVersion int, fields ...field) *schema {
	return &schema{name: name, maxVersion: maxVersion, fields: fields}
}

var (
	nameField        = one("name", kindString)
	topicIDField     = one("topicId", kindUUID)
	brokerIDField    = one("brokerId", kindInt32)
	brokerEpochField = one("brokerEpoch", kindInt64)
	versionField     = one("version", kindInt16)
	hostField        = one("host", kindString)
	portField        = one("port", kindUint16)
	minVersionField  = one("minSupportedVersion", kindInt16)
	maxVersionField  = one("maxSupportedVersion", kindInt16)
	endpointsField   = structs("endPoints", nameField, hostField, portField, one("securityProtocol", kindInt16))
	featuresField    = structs("features", nameField, minVersionField, maxVersionField)
	electorFields    = []field{one("voterId", kindInt32), one("voterDirectoryId", kindUUID).from(1)}
)

var dataSchemas = map[int]*schema{
	typeRegisterBroker: layout("REGISTER_BROKER_RECORD", 4,
		brokerIDField, one("isMigratingZkBroker", kindBool).from(2), one("incarnationId", kindUUID), brokerEpochField,
		endpointsField, featuresField, one("rack", kindString), one("fenced", kindBool),
		one("inControlledShutdown", kindBool).from(1),
		list("logDirs", kindUUID).tagged(0), list("cordonedLogDirs", kindUUID).tagged(1)),
	typeUnregisterBroker: layout("UNREGISTER_BROKER_RECORD", 0, brokerIDField, brokerEpochField),
	typeTopic:            layout("TOPIC_RECORD", 0, nameField, topicIDField),
	typePartition: layout("PARTITION_RECORD", 2,
		one("partitionId", kindInt32), topicIDField, list("replicas", kindInt32), list("isr", kindInt32),
		list("removingReplicas", kindInt32), list("addingReplicas", kindInt32), one("leader", kindInt32),
		one("leaderEpoch", kindInt32), one("partitionEpoch", kindInt32), list("directories", kindUUID).from(1),
		one("leaderRecoveryState", kindInt8).tagged(0), list("eligibleLeaderReplicas", kindInt32).tagged(1),
		list("lastKnownElr", kindInt32).tagged(2)),
	typeConfig: layout("CONFIG_RECORD", 0,
		one("resourceType", kindInt8), one("resourceName", kindString), nameField, one("value", kindString)),
	typePartitionChange: layout("PARTITION_CHANGE_RECORD", 2,
		one("partitionId", kindInt32), topicIDField, list("isr", kindInt32).tagged(0), one("leader", kindInt32).tagged(1),
		list("replicas", kindInt32).tagged(2), list("removingReplicas", kindInt32).tagged(3),
		list("addingReplicas", kindInt32).tagged(4), one("leaderRecoveryState", kindInt8).tagged(5),
		list("eligibleLeaderReplicas", kindInt32).tagged(6), list("lastKnownElr", kindInt32).tagged(7),
		list("directories", kindUUID).tagged(8)),
	typeFenceBroker:   layout("FENCE_BROKER_RECORD", 0, one("id", kindInt32), one("epoch", kindInt64)),
	typeUnfenceBroker: layout("UNFENCE_BROKER_RECORD", 0, one("id", kindInt32), one("epoch", kindInt64)),
	typeRemoveTopic:   layout("REMOVE_TOPIC_RECORD", 0, topicIDField),
	10: layout("DELEGATION_TOKEN_RECORD", 0,
		one("owner", kindString), one("requester", kindString), list("renewers", kindString),
		one("issueTimestamp", kindInt64), one("maxTimestamp", kindInt64), one("expirationTimestamp", kindInt64),
		one("tokenId", kindSecret)),
	11: layout("USER_SCRAM_CREDENTIAL_RECORD", 0,
		nameField, one("mechanism", kindInt8), one("salt", kindSecret), one("storedKey", kindSecret),
		one("serverKey", kindSecret), one("iterations", kindInt32)),
	typeFeatureLevel: layout("FEATURE_LEVEL_RECORD", 0, nameField, one("featureLevel", kindInt16)),
	14: layout("CLIENT_QUOTA_RECORD", 0,
		structs("entity", one("entityType", kindString), one("entityName", kindString)),
		one("key", kindString), one("value", kindFloat64), one("remove", kindBool)),
	15: layout("PRODUCER_IDS_RECORD", 0, brokerIDField, brokerEpochField, one("nextProducerId", kindInt64)),
	typeBrokerChange: layout("BROKER_REGISTRATION_CHANGE_RECORD", 3,
		brokerIDField, brokerEpochField, one("fenced", kindInt8).tagged(0), one("inControlledShutdown", kindInt8).tagged(1),
		list("logDirs", kindUUID).tagged(2), list("cordonedLogDirs", kindUUID).tagged(3)),
	18: layout("ACCESS_CONTROL_ENTRY_RECORD", 0,
		one("id", kindUUID), one("resourceType", kindInt8), one("resourceName", kindString), one("patternType", kindInt8),
		one("principal", kindString), hostField, one("operation", kindInt8), one("permissionType", kindInt8)),
	19:                   layout("REMOVE_ACCESS_CONTROL_ENTRY_RECORD", 0, one("id", kindUUID)),
	20:                   layout("NO_OP_RECORD", 0),
	21:                   layout("ZK_MIGRATION_STATE_RECORD", 0, one("zkMigrationState", kindInt8)),
	22:                   layout("REMOVE_USER_SCRAM_CREDENTIAL_RECORD", 0, nameField, one("mechanism", kindInt8)),
	typeBeginTransaction: layout("BEGIN_TRANSACTION_RECORD", 0, nameField.tagged(0)),
	typeEndTransaction:   layout("END_TRANSACTION_RECORD", 0),
	typeAbortTransaction: layout("ABORT_TRANSACTION_RECORD", 0, one("reason", kindString).tagged(0)),
	26:                   layout("REMOVE_DELEGATION_TOKEN_RECORD", 0, one("tokenId", kindSecret)),
	27: layout("REGISTER_CONTROLLER_RECORD", 0,
		one("controllerId", kindInt32), one("incarnationId", kindUUID), one("zkMigrationReady", kindBool),
		endpointsField, featuresField),
	typeClearELR: layout("CLEAR_ELR_RECORD", 0, one("topicName", kindString)),
	29:           layout("UNREGISTER_CONTROLLER_RECORD", 0, one("controllerId", kindInt32)),
}

var controlSchemas = map[record.ControlType]*schema{
	record.ControlLeaderChange: layout("LEADER_CHANGE", 1,
		versionField, one("leaderId", kindInt32), structs("voters", electorFields...), structs("grantingVoters", electorFields...)),
	record.ControlSnapshotHeader: layout("SNAPSHOT_HEADER", 0, versionField, one("lastContainedLogTimestamp", kindInt64)),
	record.ControlSnapshotFooter: layout("SNAPSHOT_FOOTER", 0, versionField),
	record.ControlKRaftVersion:   layout("KRAFT_VERSION", 0, versionField, one("kRaftVersion", kindInt16)),
	record.ControlVoters: layout("KRAFT_VOTERS", 0, versionField, structs("voters",
		one("voterId", kindInt32), one("voterDirectoryId", kindUUID), structs("endpoints", nameField, hostField, portField),
		field{name: "kRaftVersionFeature", kind: kindStruct, members: []field{minVersionField, maxVersionField}})),
}
