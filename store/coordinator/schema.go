package coordinator

import "kdir/store/internal/wire"

// recordType is the meaning and layout of the records whose keys start with one number.
type recordType struct {
	kind     Kind
	protocol Protocol
	key      []wire.Field
	// flexibleFrom is the first version of the value that has the flexible encoding.
	flexibleFrom int
	value        *wire.Schema
	hasMember    bool // a member id follows the group id
}

var (
	groupID         = wire.One("groupId", wire.String)
	memberID        = wire.One("memberId", wire.String)
	topicID         = wire.One("topicId", wire.UUID)
	topicName       = wire.One("topicName", wire.String)
	partitions      = wire.List("partitions", wire.Int32)
	epoch           = wire.One("epoch", wire.Int32)
	metadataHash    = wire.One("metadataHash", wire.Int64)
	instanceID      = wire.One("instanceId", wire.String)
	rackID          = wire.One("rackId", wire.String)
	clientID        = wire.One("clientId", wire.String)
	clientHost      = wire.One("clientHost", wire.String)
	subscribed      = wire.List("subscribedTopicNames", wire.String)
	rebalanceMillis = wire.One("rebalanceTimeoutMs", wire.Int32)
	name            = wire.One("name", wire.String)
	subtopologyID   = wire.One("subtopologyId", wire.String)
	memberEpoch     = wire.One("memberEpoch", wire.Int32)
	previousEpoch   = wire.One("previousMemberEpoch", wire.Int32)
	memberState     = wire.One("state", wire.Int8)
	assignedEpochs  = wire.List("assignmentEpochs", wire.Int32).Tagged(0)

	targetFields = []wire.Field{wire.One("assignmentEpoch", wire.Int32), wire.One("assignmentTimestamp", wire.Int64).Tagged(0)}
)

func assigned(name string) wire.Field { return wire.Structs(name, topicID, partitions, assignedEpochs) }
func tasks(name string) wire.Field {
	return wire.Structs(name, subtopologyID, partitions, assignedEpochs)
}

func pairs(name string) wire.Field {
	return wire.Structs(name, wire.One("key", wire.String), wire.One("value", wire.String))
}

func streamsTopics(field string) wire.Field {
	return wire.Structs(field, name, wire.One("partitions", wire.Int32), wire.One("replicationFactor", wire.Int16),
		pairs("topicConfigs"))
}

func ofGroup(kind Kind, protocol Protocol, name string, fields ...wire.Field) recordType {
	return recordType{kind: kind, protocol: protocol, key: []wire.Field{groupID}, value: wire.Layout(name, 0, fields...)}
}

func ofMember(kind Kind, protocol Protocol, name string, fields ...wire.Field) recordType {
	t := ofGroup(kind, protocol, name, fields...)
	t.key, t.hasMember = append(t.key, memberID), true
	return t
}

var commitType = recordType{
	kind:         KindCommit,
	key:          []wire.Field{wire.One("group", wire.String), wire.One("topic", wire.String), wire.One("partition", wire.Int32)},
	flexibleFrom: 4,
	value: wire.Layout("OFFSET_COMMIT", newestCommitVersion, wire.One("offset", wire.Int64),
		wire.One("leaderEpoch", wire.Int32).From(firstVersionWithEpoch), wire.One("metadata", wire.String),
		wire.One("commitTimestamp", wire.Int64), wire.One("expireTimestamp", wire.Int64).Only(1), topicID.Tagged(0)),
}

var groupRecordTypes = map[int16]recordType{
	0: commitType,
	1: commitType,
	2: {
		kind: KindGroup, protocol: Classic, key: []wire.Field{wire.One("group", wire.String)}, flexibleFrom: 4,
		value: wire.Layout("GROUP_METADATA", newestGroupVersion,
			wire.One("protocolType", wire.String), wire.One("generation", wire.Int32), wire.One("protocol", wire.String),
			wire.One("leader", wire.String), wire.One("currentStateTimestamp", wire.Int64).From(2),
			wire.Structs("members", memberID, wire.One("groupInstanceId", wire.String).From(3), clientID, clientHost,
				wire.One("rebalanceTimeout", wire.Int32).From(1), wire.One("sessionTimeout", wire.Int32),
				wire.One("subscription", wire.Bytes), wire.One("assignment", wire.Bytes))),
	},

	3: ofGroup(KindGroup, Consumer, "CONSUMER_GROUP_METADATA", epoch, metadataHash.Tagged(0)),
	4: ofGroup(KindDetail, Consumer, "CONSUMER_GROUP_PARTITION_METADATA",
		wire.Structs("topics", topicID, topicName, wire.One("numPartitions", wire.Int32),
			wire.Structs("partitionMetadata", wire.One("partition", wire.Int32), wire.List("racks", wire.String)))),
	5: ofMember(KindMember, Consumer, "CONSUMER_GROUP_MEMBER_METADATA",
		instanceID, rackID, clientID, clientHost, subscribed, wire.One("subscribedTopicRegex", wire.String), rebalanceMillis,
		wire.One("serverAssignor", wire.String),
		wire.Optional("classicMemberMetadata", wire.One("sessionTimeoutMs", wire.Int32),
			wire.Structs("supportedProtocols", name, wire.One("metadata", wire.Bytes))).Tagged(0)),
	6: ofGroup(KindDetail, Consumer, "CONSUMER_GROUP_TARGET_ASSIGNMENT_METADATA", targetFields...),
	7: ofMember(KindDetail, Consumer, "CONSUMER_GROUP_TARGET_ASSIGNMENT_MEMBER", assigned("topicPartitions")),
	8: ofMember(KindDetail, Consumer, "CONSUMER_GROUP_CURRENT_MEMBER_ASSIGNMENT",
		memberEpoch, previousEpoch, memberState, assigned("assignedPartitions"), assigned("partitionsPendingRevocation")),
	16: {
		kind: KindDetail, protocol: Consumer, key: []wire.Field{groupID, wire.One("regularExpression", wire.String)},
		value: wire.Layout("CONSUMER_GROUP_REGULAR_EXPRESSION", 0,
			wire.List("topics", wire.String), wire.One("version", wire.Int64), wire.One("timestamp", wire.Int64)),
	},

	10: ofMember(KindMember, Share, "SHARE_GROUP_MEMBER_METADATA", rackID, clientID, clientHost, subscribed),
	11: ofGroup(KindGroup, Share, "SHARE_GROUP_METADATA", epoch, metadataHash),
	12: ofGroup(KindDetail, Share, "SHARE_GROUP_TARGET_ASSIGNMENT_METADATA", targetFields...),
	13: ofMember(KindDetail, Share, "SHARE_GROUP_TARGET_ASSIGNMENT_MEMBER", assigned("topicPartitions")),
	14: ofMember(KindDetail, Share, "SHARE_GROUP_CURRENT_MEMBER_ASSIGNMENT",
		memberEpoch, previousEpoch, memberState, assigned("assignedPartitions")),
	15: ofGroup(KindDetail, Share, "SHARE_GROUP_STATE_PARTITION_METADATA",
		wire.Structs("initializingTopics", topicID, topicName, partitions),
		wire.Structs("initializedTopics", topicID, topicName, partitions),
		wire.Structs("deletingTopics", topicID, topicName)),

	17: ofGroup(KindGroup, Streams, "STREAMS_GROUP_METADATA", epoch, metadataHash,
		wire.One("validatedTopologyEpoch", wire.Int32).Tagged(0), pairs("lastAssignmentConfigs").Tagged(1),
		wire.One("storedDescriptionTopologyEpoch", wire.Int32).Tagged(2),
		wire.One("failedDescriptionTopologyEpoch", wire.Int32).Tagged(3)),
	19: ofMember(KindMember, Streams, "STREAMS_GROUP_MEMBER_METADATA", instanceID, rackID, clientID, clientHost,
		rebalanceMillis, wire.One("topologyEpoch", wire.Int32), wire.One("processId", wire.String),
		wire.Optional("userEndpoint", wire.One("host", wire.String), wire.One("port", wire.Uint16)), pairs("clientTags")),
	20: ofGroup(KindDetail, Streams, "STREAMS_GROUP_TARGET_ASSIGNMENT_METADATA", targetFields...),
	21: ofMember(KindDetail, Streams, "STREAMS_GROUP_TARGET_ASSIGNMENT_MEMBER", tasks("activeTasks"), tasks("standbyTasks"),
		tasks("warmupTasks")),
	22: ofMember(KindDetail, Streams, "STREAMS_GROUP_CURRENT_MEMBER_ASSIGNMENT",
		memberEpoch, previousEpoch, memberState, tasks("activeTasks"), tasks("standbyTasks"), tasks("warmupTasks"),
		tasks("activeTasksPendingRevocation"), tasks("standbyTasksPendingRevocation"), tasks("warmupTasksPendingRevocation")),
	23: ofGroup(
		KindDetail,
		Streams,
		"STREAMS_GROUP_TOPOLOGY",
		epoch,
		wire.Structs(
			"subtopologies",
			subtopologyID,
			wire.List("sourceTopics", wire.String),
			wire.List("sourceTopicRegex", wire.String),
			streamsTopics("stateChangelogTopics"),
			wire.List("repartitionSinkTopics", wire.String),
			streamsTopics("repartitionSourceTopics"),
			wire.Structs("copartitionGroups", wire.List("sourceTopics", wire.Int16), wire.List("sourceTopicRegex", wire.Int16),
				wire.List("repartitionSourceTopics", wire.Int16)),
		),
	),
}

var transactionRecordTypes = map[int16]recordType{
	0: {
		key: []wire.Field{wire.One("transactionalId", wire.String)}, flexibleFrom: 1,
		value: wire.Layout("TRANSACTION_LOG", newestTransactionVersion, wire.One("producerId", wire.Int64),
			wire.One("producerEpoch", wire.Int16), wire.One("transactionTimeoutMs", wire.Int32),
			wire.One("transactionStatus", wire.Int8),
			wire.Structs("transactionPartitions", wire.One("topic", wire.String), wire.List("partitionIds", wire.Int32)),
			wire.One("transactionLastUpdateTimestampMs", wire.Int64), wire.One("transactionStartTimestampMs", wire.Int64),
			wire.One("previousProducerId", wire.Int64).Tagged(0), wire.One("nextProducerId", wire.Int64).Tagged(1),
			wire.One("clientTransactionVersion", wire.Int16).Tagged(2), wire.One("nextProducerEpoch", wire.Int16).Tagged(3)),
	},
}
