package config

import (
	"math"
	"net/netip"
	"slices"
	"strings"
)

const (
	listenersKey   = "listeners"
	advertisedKey  = "advertised.listeners"
	protocolsKey   = "listener.security.protocol.map"
	controllersKey = "controller.listener.names"
	interBrokerKey = "inter.broker.listener.name"

	anyAddress = "0.0.0.0"
)

func (c *staticCheck) checkListeners() {
	c.apply(func() { c.checkListenerList(listenersKey) }, func() { c.checkListenerList(advertisedKey) }, c.checkPorts,
		c.checkControllerListeners, c.checkAdvertised, c.checkInterBroker, c.checkControlPlane, c.checkEarlyStart)
}

func (c *staticCheck) listeners(key string) (parsed []listener) {
	for _, item := range c.list(key) {
		l, _ := parseListener(item) // checkForm has refused what does not parse
		parsed = append(parsed, l)
	}
	return parsed
}

func hasListener(listeners []listener, name string) bool {
	return slices.ContainsFunc(listeners, func(l listener) bool { return l.name == name })
}

// controllerNames keeps their case, as Kafka does. Before 4.1 it keeps the space after a comma too.
func (c *staticCheck) controllerNames() []string {
	if names := strings.TrimRight(c.text(controllersKey), ","); names != "" && c.in("", "4.0") {
		return strings.Split(names, ",")
	}
	return c.list(controllersKey)
}

func (c *staticCheck) forController(l listener) bool {
	return slices.Contains(c.controllerNames(), l.name)
}

// advertisedToClients returns the listeners that the broker registers.
func (c *staticCheck) advertisedToClients() []listener {
	key := listenersKey
	if c.isSet(advertisedKey) {
		key = advertisedKey
	}
	all := c.listeners(key)
	if key == advertisedKey && c.in("", "3.8") {
		return all
	}
	return slices.DeleteFunc(all, func(l listener) bool {
		return c.forController(l) &&
			(!c.in("3.9", "3.9") || !c.migrating() || l.name != strings.ToUpper(c.text("control.plane.listener.name")))
	})
}

// protocolOf returns a listener's security protocol, or "".
func (c *staticCheck) protocolOf(name string) (protocol string) {
	for _, item := range c.list(protocolsKey) {
		if key, value, _ := cutPair(item); strings.ToUpper(key) == name {
			protocol = strings.ToUpper(value)
		}
	}
	if protocol != "" || c.isSet(protocolsKey) || c.onZooKeeper() || !slices.Contains(c.controllerNames(), name) {
		return protocol
	}
	// A controller's listener is plain text by default, unless any listener is named after another protocol.
	for _, secure := range protocols[1:] {
		if slices.Contains(c.controllerNames(), secure) || hasListener(c.listeners(listenersKey), secure) {
			return ""
		}
	}
	return protocols[0]
}

func (c *staticCheck) checkListenerList(key string) {
	all, before := c.listeners(key), len(c.invalid)
	for i, l := range all {
		c.require(c.protocolOf(l.name) != "", key, "the listener %.80q in %s has no security protocol in %s", l.name, key,
			protocolsKey)
		c.require(!hasListener(all[:i], l.name), key, "%s has two listeners named %.80q", key, l.name)
	}
	c.unusable[key] = c.unusable[key] || len(c.invalid) > before
}

func (c *staticCheck) checkPorts() {
	all := c.listeners(listenersKey)
	for i, l := range all {
		c.require(l.port >= 0 && l.port <= math.MaxUint16, listenersKey,
			"listeners has the port %d, which no socket can have", l.port)
		shared := slices.ContainsFunc(all[:i], func(other listener) bool {
			return other.port == l.port && l.port != 0 && (c.in("", "3.5") || !differInIPVersion(l.host, other.host))
		})
		c.require(!shared, listenersKey, "listeners has the port %d twice", l.port)
	}
}

func differInIPVersion(host, other string) bool {
	a, errA := netip.ParseAddr(host)
	b, errB := netip.ParseAddr(other)
	return errA == nil && errB == nil && a.Is4() != b.Is4()
}

func (c *staticCheck) checkControllerListeners() {
	names := c.controllerNames()
	if c.onZooKeeper() && !c.migrating() {
		c.require(len(names) == 0, controllersKey, "%s is only for KRaft, or for a migration to it", controllersKey)
		return
	}
	c.require(len(names) > 0, controllersKey, "%s is not set", controllersKey)
	if c.onZooKeeper() || len(names) == 0 {
		return
	}
	all := c.listeners(listenersKey)
	mayRepeat := (c.isBroker() || c.in("", "3.8")) && (c.in("", "4.0") || c.isSet(protocolsKey))
	for i, name := range names {
		c.require(mayRepeat || !slices.Contains(names[:i], name), controllersKey, "%s has %.80q twice", controllersKey, name)
		if c.isController() {
			c.require(hasListener(all, name), controllersKey,
				"%s has %.80q, which is not the name of one of the listeners, in upper case", controllersKey, name)
			continue
		}
		c.require(!hasListener(all, name), listenersKey,
			"listeners has the controller's listener %.80q, but process.roles lacks controller", name)
		c.require(c.protocolOf(strings.ToUpper(name)) != "", controllersKey,
			"the listener %.80q in %s has no security protocol in %s", name, controllersKey, protocolsKey)
	}
	if c.isBroker() {
		return
	}
	for _, l := range all {
		c.require(c.forController(l), listenersKey,
			"listeners has %.80q, but a dedicated controller may only have those of %s", l.name, controllersKey)
	}
}

func (c *staticCheck) checkAdvertised() {
	if !c.isBroker() && c.in("", "3.8") {
		c.require(!c.isSet(advertisedKey), advertisedKey, "before Kafka 3.9, a dedicated controller may not set %s",
			advertisedKey)
		return
	}
	for _, l := range c.listeners(advertisedKey) {
		if !c.forController(l) {
			continue
		}
		c.require(c.onZooKeeper() || c.in("3.9", ""), advertisedKey,
			"before Kafka 3.9, %s may not have the controller's listener %.80q", advertisedKey, l.name)
		c.require(l.host != anyAddress || c.in("", "3.8"), advertisedKey, "%s has %s, at which no node can be reached",
			advertisedKey, l.host)
	}
	for _, l := range c.advertisedToClients() {
		if c.isSet(advertisedKey) {
			c.require(l.host != anyAddress, advertisedKey, "%s has %s, at which no client can reach the broker",
				advertisedKey, l.host)
		} else {
			c.require(l.host != anyAddress, listenersKey,
				"listeners has %s, so %s must give an address at which clients can reach the broker", l.host, advertisedKey)
		}
		c.require(!c.isBroker() || hasListener(c.listeners(listenersKey), l.name), advertisedKey,
			"%s has %.80q, which is not among the listeners", advertisedKey, l.name)
	}
}

// interBroker returns the listener on which brokers reach each other, and the key that names it.
func (c *staticCheck) interBroker() (name, key string) {
	key = "security.inter.broker.protocol"
	if c.isSet(interBrokerKey) {
		key = interBrokerKey
	}
	return strings.ToUpper(c.text(key)), key
}

func (c *staticCheck) checkInterBroker() {
	name, key := c.interBroker()
	protocol := name
	if key == interBrokerKey {
		protocol = c.protocolOf(name)
		c.require(!c.isSet("security.inter.broker.protocol"), key,
			"only one of %s and security.inter.broker.protocol may be set", key)
		c.require(protocol != "", key, "the listener %.80q in %s has no security protocol in %s", name, key, protocolsKey)
		c.require(c.isBroker() || c.in("", "3.9") || !slices.Contains(c.controllerNames(), name), key,
			"%s may not be one of %s", key, controllersKey)
	}
	if strings.HasPrefix(protocol, "SASL_") {
		const mechanismKey = "sasl.mechanism.inter.broker.protocol"
		enabled := c.list("sasl.enabled.mechanisms")
		override := "listener.name." + strings.ToLower(name) + ".sasl.enabled.mechanisms"
		if c.isSet(override) {
			enabled = c.list(override)
		}
		c.require(slices.Contains(enabled, c.text(mechanismKey)), mechanismKey,
			"%s (%.80q) is not among the sasl.enabled.mechanisms of the listener %.80q", mechanismKey, c.text(mechanismKey),
			name)
	}
	if c.isBroker() && protocol != "" {
		c.require(hasListener(c.advertisedToClients(), name), key,
			"brokers reach each other on the listener %.80q (see %s), which this broker does not advertise", name,
			interBrokerKey)
	}
}

func (c *staticCheck) checkControlPlane() {
	const key = "control.plane.listener.name"
	if !c.isSet(key) {
		return
	}
	name := strings.ToUpper(c.text(key))
	switch interBroker, _ := c.interBroker(); {
	case !c.onZooKeeper():
		c.refuse(key, "%s is only for ZooKeeper mode", key)
	case name == interBroker:
		c.refuse(key, "%s must differ from the listener on which brokers reach each other", key)
	default:
		c.require(hasListener(c.advertisedToClients(), name), key, "%s is %.80q, which this broker does not advertise", key, name)
	}
}

func (c *staticCheck) checkEarlyStart() {
	const key = "early.start.listeners"
	for _, name := range c.list(key) {
		c.require(hasListener(c.listeners(listenersKey), name), key, "%s has %.80q, which is not among the listeners", key, name)
	}
}
