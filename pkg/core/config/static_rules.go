package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"kdir/store/kraft"
)

// This file and static_listeners.go hold the rules that relate settings to each other: those of
// KafkaConfig, and those that the log manager and the quorum add before a node opens a log.

const (
	rolesKey  = "process.roles"
	votersKey = "controller.quorum.voters"
)

func (c *staticCheck) checkRelations() {
	c.apply(c.checkMode)
	c.apply(c.checkNodeID, c.checkQuorum, c.checkMigration, c.checkProtocolVersion, c.checkLogDirs, c.checkLogDefaults,
		c.checkCleanerBuffer, c.checkConnections, c.checkGroups)
	c.checkOrderings()
	c.checkListeners()
}

func (c *staticCheck) onZooKeeper() bool  { return c.text(rolesKey) == "" }
func (c *staticCheck) isController() bool { return slices.Contains(c.list(rolesKey), "controller") }
func (c *staticCheck) isBroker() bool {
	return c.onZooKeeper() || slices.Contains(c.list(rolesKey), "broker")
}
func (c *staticCheck) migrating() bool { return c.enabled("zookeeper.metadata.migration.enable") }

func (c *staticCheck) checkMode() {
	roles, before := c.list(rolesKey), len(c.invalid)
	switch {
	case !c.onZooKeeper():
		c.require(len(slices.Compact(slices.Sorted(slices.Values(roles)))) == len(roles), rolesKey,
			"process.roles names a role twice")
	case c.in("4.0", ""):
		c.refuse(rolesKey, "process.roles is not set, and Kafka has no ZooKeeper mode since 4.0")
	case !c.isSet("zookeeper.connect"):
		c.refuse(rolesKey, "neither process.roles nor zookeeper.connect is set")
	}
	c.unusable[rolesKey] = c.unusable[rolesKey] || len(c.invalid) > before
}

func (c *staticCheck) idKey() string {
	if c.isSet("node.id") || !c.isSet("broker.id") && !c.onZooKeeper() {
		return "node.id"
	}
	return "broker.id"
}

func (c *staticCheck) checkNodeID() {
	key := c.idKey()
	id, before := c.number(key), len(c.invalid)
	switch {
	case c.isSet("broker.id") && c.number("broker.id") != id:
		c.refuse("broker.id", "broker.id (%d) and node.id (%d) must be equal", c.number("broker.id"), id)
	case !c.onZooKeeper():
		c.require(c.isSet(key) && id >= 0, key, "%s must be set, to at least 0", key)
	case c.enabled("broker.id.generation.enable"):
		c.require(id >= -1 && id <= c.number("reserved.broker.max.id"), key,
			"%s (%d) must be from -1 to reserved.broker.max.id (%d)", key, id, c.number("reserved.broker.max.id"))
	default:
		c.require(id >= 0, key, "%s must be at least 0 unless broker.id.generation.enable is true", key)
	}
	c.unusable[key] = c.unusable[key] || len(c.invalid) > before
}

func (c *staticCheck) checkQuorum() {
	if c.onZooKeeper() && !c.migrating() {
		return
	}
	var voters []int64
	for _, item := range c.list(votersKey) {
		id, host, _ := c.parseVoter(item)
		voters = append(voters, id)
		c.require(host != anyAddress || c.in("", "3.7"), votersKey, "%s has the address %s, at which no node can be reached",
			votersKey, host)
	}
	if c.in("3.9", "") {
		c.require(len(voters)+len(c.list("controller.quorum.bootstrap.servers")) > 0, votersKey,
			"neither %s nor controller.quorum.bootstrap.servers is set", votersKey)
	} else {
		c.require(len(voters) > 0, votersKey, "%s is not set", votersKey)
	}
	switch id := c.number(c.idKey()); {
	case c.onZooKeeper():
	case c.isController():
		c.require(len(voters) == 0 || slices.Contains(voters, id), votersKey, "%s lacks this controller's own id, %d",
			votersKey, id)
	default:
		c.require(!slices.Contains(voters, id), votersKey, "%s has this node's id, %d, but process.roles lacks controller",
			votersKey, id)
		c.require(!c.enabled("controller.quorum.auto.join.enable"), "controller.quorum.auto.join.enable",
			"controller.quorum.auto.join.enable is only for a controller")
	}
}

func (c *staticCheck) checkMigration() {
	const key = "zookeeper.metadata.migration.enable"
	switch {
	case !c.migrating():
	case !c.onZooKeeper():
		c.require(c.isSet("zookeeper.connect"), key, "%s needs zookeeper.connect", key)
	default:
		protocol := c.text("inter.broker.protocol.version")
		c.require(protocol >= "3.4", key, "%s needs an inter.broker.protocol.version of at least 3.4", key)
		c.require(c.in("", "3.8") || c.number(c.idKey()) >= 0, key, "%s needs a broker.id of at least 0", key)
		c.require(!c.in("3.4", "3.4") || !c.isSet("authorizer.class.name"), key,
			"Kafka 3.4 migrates no broker that sets authorizer.class.name")
		if len(c.logDirs()) > 1 && c.in("3.5", "") {
			c.require(protocol >= "3.7" && protocol != "3.7-IV0" && protocol != "3.7-IV1", key,
				"with several log dirs, %s needs an inter.broker.protocol.version of at least 3.7", key)
		}
	}
}

func (c *staticCheck) checkProtocolVersion() {
	const key = "inter.broker.protocol.version"
	if !c.isSet(key) {
		return
	}
	protocol := c.text(key)
	if !c.onZooKeeper() {
		c.require(protocol >= "3.0" && protocol != "3.0-IV0", key, "with process.roles, %s must be at least 3.0", key)
		return
	}
	c.require(recordFormat(protocol) >= recordFormat(c.text("log.message.format.version")), key,
		"%s is too old for log.message.format.version", key)
}

// recordFormat returns the magic number of the records that a Kafka version writes.
func recordFormat(version string) int {
	switch {
	case strings.HasPrefix(version, "0.8"), strings.HasPrefix(version, "0.9"):
		return 0
	case strings.HasPrefix(version, "0.10"):
		return 1
	}
	return 2
}

func (c *staticCheck) logDirsKey() string {
	if c.isSet("log.dirs") {
		return "log.dirs"
	}
	return "log.dir"
}

func (c *staticCheck) logDirs() []string { return c.list(c.logDirsKey()) }

func (c *staticCheck) checkLogDirs() {
	key, dirs := c.logDirsKey(), c.logDirs()
	c.require(len(dirs) > 0, key, "%s names no directory", key)
	if len(dirs) > 1 && c.in("3.6", "3.7") {
		c.require(!c.enabled("remote.log.storage.system.enable"), key,
			"before Kafka 3.8, remote.log.storage.system.enable needs a single log dir")
	}
	if !c.isBroker() {
		return
	}
	for i, dir := range dirs {
		c.require(
			!slices.ContainsFunc(dirs[:i], func(other string) bool { return filepath.Clean(other) == filepath.Clean(dir) }),
			key,
			"%s names %.80q twice",
			key,
			dir,
		)
	}
	if len(dirs) > 1 && c.in("3.7", "") && c.metadataVersion > 0 {
		c.require(c.metadataVersion >= kraft.LevelDirectories, key,
			"several log dirs need a metadata.version of at least 3.7-IV2")
	}
	if cordoned := c.list("cordoned.log.dirs"); !slices.Equal(cordoned, []string{"*"}) {
		for _, dir := range cordoned {
			c.require(slices.Contains(dirs, dir), "cordoned.log.dirs", "cordoned.log.dirs has %.80q, which is not in %s", dir,
				key)
		}
	}
}

// checkLogDefaults checks the defaults that topics inherit against the limits of the topic configs.
func (c *staticCheck) checkLogDefaults() {
	if !c.isBroker() {
		return
	}
	inherited := func(topicKey string) Value {
		value, err := c.Get(topicKey)
		c.undecided = c.undecided || err != nil || c.unusable[value.Key]
		return value
	}
	for _, name := range topicKeys().listed(c.Version) {
		if !slices.ContainsFunc(familyOf(BrokerKey(name)), func(s synonym) bool { return c.isSet(s.name) }) {
			continue
		}
		c.undecided = false
		value := inherited(name)
		_, err := topicKeys().find(c.Version, name).parse(value.Value)
		c.require(err == nil, value.Key, "%s is the default of %s, which %v", show(value.Key, c.Static[value.Key]), name, err)
	}
	c.undecided = false
	least, most := inherited("min.compaction.lag.ms"), inherited("max.compaction.lag.ms")
	c.require(least.Int() <= most.Int(), least.Key, "%s (%d) must be at most %s (%d)", least.Key, least.Int(), most.Key,
		most.Int())
	if c.in("3.6", "") && c.enabled("remote.log.storage.system.enable") {
		for _, name := range []string{RetentionBytes, RetentionMs} {
			total, local := inherited(name), inherited("local."+name)
			c.require(total.Int() < 0 || local.Int() != -1 && local.Int() <= total.Int(), local.Key,
				"%s (%d) must be within the %d of %s", local.Key, local.Int(), total.Int(), cmp.Or(total.Key, name))
		}
	}
}

func (c *staticCheck) checkCleanerBuffer() {
	const buffer, threads = "log.cleaner.dedupe.buffer.size", "log.cleaner.threads"
	if c.number(threads) == 0 {
		c.refuse(threads, "%s must be at least 1", threads)
		return
	}
	c.require(c.number(buffer)/c.number(threads) > 1<<20, buffer, "%s (%d) must give each of the %d %s more than 1 MiB",
		buffer, c.number(buffer), c.number(threads), threads)
}

func (c *staticCheck) checkConnections() {
	c.require(c.number("max.connections.per.ip") != 0 || c.text("max.connections.per.ip.overrides") != "",
		"max.connections.per.ip", "max.connections.per.ip may be 0 only along with max.connections.per.ip.overrides")
}

func (c *staticCheck) checkGroups() {
	const rebalance, assignors = "group.coordinator.rebalance.protocols", "group.share.assignors"
	c.require(!c.has(rebalance) || slices.Contains(c.list(rebalance), "classic"), rebalance, "%s must include classic", rebalance)
	c.require(!c.has(assignors) || len(c.list(assignors)) == 1, assignors, "%s must name exactly one assignor", assignors)
	if c.onZooKeeper() && c.in("3.8", "") {
		c.require(!slices.Contains(c.list(rebalance), "consumer"), rebalance,
			"in ZooKeeper mode, %s may not include consumer", rebalance)
	}
	const updates = "share.coordinator.snapshot.update.records.per.snapshot"
	c.require(c.number(updates) <= 500, updates, "%s must be at most 500", updates)
}

// checkOrderings compares the numbers that bound each other.
func (c *staticCheck) checkOrderings() {
	c.atMost("replica.fetch.wait.max.ms", "replica.socket.timeout.ms")
	c.atMost("replica.fetch.wait.max.ms", "replica.lag.time.max.ms")
	if c.number("queued.max.request.bytes") > 0 {
		c.atMost("socket.request.max.bytes", "queued.max.request.bytes")
	}
	if c.number("connections.max.idle.ms") >= 0 {
		c.below("connection.failed.authentication.delay.ms", "connections.max.idle.ms")
	}
	if c.in("", "3.9") {
		const acks = "offsets.commit.required.acks"
		c.atMost(acks, "offsets.topic.replication.factor")
		c.apply(func() { c.require(c.number(acks) >= -1, acks, "%s must be at least -1", acks) })
	}
	c.atMost("group.share.max.size", "group.share.max.share.sessions")
	for _, group := range []string{"group.consumer.", "group.share.", "group.streams."} {
		for _, name := range []string{"heartbeat.interval.ms", "session.timeout.ms", "assignment.interval.ms", "record.lock.duration.ms",
			"delivery.count.limit", "partition.max.record.locks", "task.offset.interval.ms"} {
			c.atMost(group+"min."+name, group+name)
			c.atMost(group+name, group+"max."+name)
		}
		if c.in("4.0", "") {
			c.below(group+"heartbeat.interval.ms", group+"session.timeout.ms")
		}
	}
	c.atMost("group.streams.num.standby.replicas", "group.streams.max.standby.replicas")
	c.atMost("group.streams.num.warmup.replicas", "group.streams.max.warmup.replicas")
}

func (c *staticCheck) atMost(low, high string) {
	c.compare(low, high, "at most", func(a, b int64) bool { return a <= b })
}

func (c *staticCheck) below(low, high string) {
	c.compare(low, high, "below", func(a, b int64) bool { return a < b })
}

// compare applies only in a release that has both keys. It reports the key that is set.
func (c *staticCheck) compare(low, high, relation string, holds func(a, b int64) bool) {
	if !c.has(low) || !c.has(high) {
		return
	}
	blamed := high
	if c.isSet(low) {
		blamed = low
	}
	c.apply(func() {
		a, b := c.number(low), c.number(high)
		c.require(holds(a, b), blamed, "%s (%d) must be %s %s (%d)", low, a, relation, high, b)
	})
}
