package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/lazy"
)

// This file checks the values that Kafka parses beyond their type and range.

var (
	listenerForm = lazy.Regexp(`^(.*)://\[?([\w%.:-]*)\]?:(-?\d+)$`)
	addressForm  = lazy.Regexp(`^(?:[\w%.-]*://)?\[?([\w%.:-]*)\]?:(\d+)$`)
	// Up to 3.7, and again in 3.9, any text may precede the host.
	oldAddressForm = lazy.Regexp(`^.*?\[?([\w%.:-]*)\]?:(\d+)$`)
	hostForm       = lazy.Regexp(`^[\w%.:-]*$`)
	// testingVersion is a name that a 3.x release may know for the release after it.
	testingVersion = lazy.Regexp(`^(3\.[89]|4\.0)-IV\d$`)

	protocols = []string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}
	// nonEmptyLists may not be set to nothing since 4.2.
	nonEmptyLists = []string{
		"advertised.listeners", "controller.listener.names", "group.consumer.assignors", "group.coordinator.rebalance.protocols",
		"group.share.assignors", "group.streams.assignors", "listeners", "log.dir", "log.dirs", "process.roles",
	}
	nonEmptyTexts = []string{
		"remote.log.metadata.manager.class.name",
		"remote.log.metadata.manager.impl.prefix",
		"remote.log.metadata.manager.listener.name",
		"remote.log.storage.manager.class.name",
		"remote.log.storage.manager.impl.prefix",
	}
)

func (c *staticCheck) checkForm(k *key, value string) error {
	strictList := k.kind == kindList && c.in("4.2", "")
	switch {
	case value == "" && (k.kind == kindClass || slices.Contains(nonEmptyTexts, k.name) || strictList && slices.Contains(nonEmptyLists, k.name)):
		return errors.New("must not be empty")
	case strictList && slices.Contains(splitList(value), ""):
		return errors.New("has an empty item")
	}
	switch k.name {
	case "listeners", "advertised.listeners":
		return eachItem(c.list(k.name), "NAME://HOST:PORT", func(item string) bool { _, ok := parseListener(item); return ok })
	case "controller.quorum.voters":
		return eachItem(splitList(value), "ID@HOST:PORT", func(item string) bool { _, _, ok := c.parseVoter(item); return ok })
	case "controller.quorum.bootstrap.servers":
		return eachItem(splitList(value), "HOST:PORT", func(item string) bool { _, ok := c.parseHost(item); return ok })
	case "listener.security.protocol.map":
		return checkPairs(value, "NAME:PROTOCOL, with one of "+strings.Join(protocols, ", "), func(_, protocol string) bool {
			return slices.Contains(protocols, strings.ToUpper(protocol))
		})
	case "max.connections.per.ip.overrides":
		return checkPairs(value, "HOST:COUNT",
			func(host, count string) bool { return hostForm().MatchString(host) && isInt32(count) })
	case "group.consumer.migration.policy":
		return oneOf(strings.ToLower(value), "bidirectional", "upgrade", "downgrade", "disabled")
	case "sasl.oauthbearer.assertion.algorithm":
		return oneOf(strings.ToUpper(value), "ES256", "RS256")
	case "offsets.topic.compression.codec", "share.coordinator.state.topic.compression.codec":
		return oneOf(Canonical(k.name, value), "0", "1", "2", "3", "4")
	case "inter.broker.protocol.version", "log.message.format.version":
		if (!formatVersion().MatchString(value) || value[:3] > c.release.name) &&
			(c.in("", "3.6") || !testingVersion().MatchString(value)) {
			return fmt.Errorf("must be a Kafka version up to %s", c.release.name)
		}
	}
	return nil
}

func oneOf(value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
}

func eachItem(items []string, form string, valid func(string) bool) error {
	for _, item := range items {
		if !valid(item) {
			return fmt.Errorf("has the item %.80q, which is not %s", item, form)
		}
	}
	return nil
}

func checkPairs(value, form string, valid func(key, value string) bool) error {
	return eachItem(splitList(strings.TrimRight(value, ", ")), form, func(item string) bool {
		key, value, ok := cutPair(item)
		return ok && valid(key, value)
	})
}

// cutPair splits at the last colon, since the key may be an IPv6 address.
func cutPair(item string) (key, value string, ok bool) {
	colon := strings.LastIndexByte(item, ':')
	return trim(item[:max(colon, 0)]), trim(item[colon+1:]), colon >= 0
}

func isInt32(text string) bool {
	_, err := strconv.ParseInt(text, 10, 32)
	return err == nil
}

type listener struct {
	name, host string
	port       int64
}

func parseListener(item string) (listener, bool) {
	match := listenerForm().FindStringSubmatch(item)
	if match == nil {
		return listener{}, false
	}
	port, err := strconv.ParseInt(match[3], 10, 32)
	return listener{strings.ToUpper(match[1]), match[2], port}, err == nil
}

func (c *staticCheck) parseHost(address string) (host string, ok bool) {
	form := addressForm()
	if c.in("", "3.7") || c.in("3.9", "3.9") {
		form = oldAddressForm()
	}
	match := form.FindStringSubmatch(address)
	if match == nil {
		return "", false
	}
	_, err := strconv.ParseUint(match[2], 10, 16)
	return match[1], err == nil
}

func (c *staticCheck) parseVoter(item string) (id int64, host string, ok bool) {
	number, address, _ := strings.Cut(item, "@")
	id, err := strconv.ParseInt(number, 10, 32)
	host, ok = c.parseHost(address)
	return id, host, ok && err == nil && !strings.Contains(address, "@")
}
