package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
)

// threadPools may at most halve or double in one step.
var threadPools = []string{
	"background.threads", "log.cleaner.threads", "num.io.threads", "num.network.threads",
	"num.recovery.threads.per.data.dir", "num.replica.fetchers", "remote.log.reader.threads",
	"remote.log.manager.copier.thread.pool.size", "remote.log.manager.expiration.thread.pool.size",
	"remote.log.manager.follower.thread.pool.size",
}

// needsBroker reports whether only a running broker can validate a key's value,
// because it names files, classes, ports or credentials.
func needsBroker(k *key) bool {
	return isPerBroker(k) || k.name == "metric.reporters" || k.name == "config.providers" ||
		k.name == "max.connections.per.ip.overrides"
}

func isPerBroker(k *key) bool {
	return strings.HasPrefix(k.name, "ssl.") || strings.HasPrefix(k.name, "sasl.") || strings.HasSuffix(k.name, "listeners") ||
		slices.Contains([]string{"listener.security.protocol.map", "principal.builder.class", "cordoned.log.dirs"}, k.name)
}

func isPerListener(k *key) bool {
	return strings.HasPrefix(k.name, "ssl.keystore.") || strings.HasPrefix(k.name, "ssl.truststore.") ||
		k.name == "ssl.key.password"
}

// CheckBrokerValue says why a broker with these layers would refuse a new dynamic
// config, for itself or as the cluster's default. The warning is about a value that Kafka may accept but kdir cannot validate.
func (l Layers) CheckBrokerValue(name, value string, clusterWide bool) (warning string, err error) {
	k := brokerKeys().find(anyRelease, name)
	switch {
	case slices.Contains(throttleKeys, name):
		k = &key{name: name, kind: kindLong, allowed: "0.."}
		return "", invalidValue(name, value, k.check(value, release{}))
	case k == nil:
		return unknownBrokerKey(name), invalidValue(name, value, (&key{}).check(value, release{}))
	case clusterWide && isPerBroker(k):
		return "", failure.Invalid("%s can only be set for one broker; use --entity-name", name)
	case isPerListener(k) && k.name == name:
		return "", failure.Invalid("%s can only be changed for one listener; write listener.name.NAME.%[1]s", name)
	}
	for _, r := range l.Version.candidates() {
		if lacking := brokerKeys().lackedBy(r, name); lacking != "" {
			warning = fmt.Sprintf("Kafka %s has no broker config %s, and will ignore it.", lacking, name)
		}
		switch k := brokerKeys().find(r.Version, name); {
		case k == nil:
		case !k.dynamic && k.name == name:
			return "", notDynamic(name)
		case k.check(value, r) != nil:
			return "", invalidValue(name, value,
				fmt.Errorf("%w on Kafka %s%s", k.check(value, r), r.name, l.Version.unknownReleaseNote()))
		}
	}
	if needsBroker(k) {
		warning = fmt.Sprintf("Only a running broker can check %s, and a wrong value may keep it from starting.", name)
	}
	return warning, invalidValue(name, value, l.checkBrokerNumber(name, value))
}

func invalidValue(name, value string, err error) error {
	if err == nil {
		return nil
	}
	return failure.Invalid("%s %v", show(name, value), err)
}

func unknownBrokerKey(name string) string {
	near := BrokerKey(name)
	if near == "" {
		near = filter.Nearest(name, append(brokerKeys().names(), throttleKeys...))
	}
	if near == "" {
		return fmt.Sprintf("%.80q is not one of Kafka's broker configs, so only a plugin would read it.", name)
	}
	return fmt.Sprintf("%.80q is not one of Kafka's broker configs; did you mean %s?", name, near)
}

func notDynamic(name string) error {
	if familyFrom(name)[0].scale > 1 {
		return failure.Invalid("%s can only be set in server.properties; set %s instead, which takes values such as 36h",
			name, familyOf(name)[0].name)
	}
	return failure.Invalid("%s can only be set in server.properties", name)
}

// checkTime applies the limits on times that a broker enforces in addition to its ConfigDef.
func checkTime(name, value string) error {
	switch n, _ := strconv.ParseInt(trim(value), 10, 64); {
	case name == "log.retention.ms" && n == 0:
		return errors.New("must be -1 (forever) or at least 1")
	case name == "log.roll.ms" && n < 1:
		return errors.New("must be at least 1")
	case name == "log.roll.jitter.ms" && n < 0:
		return errors.New("must be at least 0")
	}
	return nil
}

func (l Layers) checkBrokerNumber(name, value string) error {
	if !slices.Contains(threadPools, name) {
		return checkTime(name, value)
	}
	n, _ := strconv.ParseInt(trim(value), 10, 64)
	current, err := l.GetBroker(name)
	if now := current.Int(); err == nil && now > 0 && (n < max(now/2, 1) || n > 2*now) {
		return fmt.Errorf("must be from %d to %d: a broker at most halves or doubles its %d threads in one step",
			max(now/2, 1), 2*now, now)
	}
	return nil
}

// CheckDefaults applies the rules that span keys to what topics inherit. The warning is about defaults that a broker accepts, but with which it cannot create a log.
func (l Layers) CheckDefaults() (warning string, err error) {
	l.Topic = nil
	m := &merged{Layers: l}
	m.checkLocalLimit("bytes")
	m.checkLocalLimit("ms")
	if m.err != nil {
		return "", m.err
	}
	if err := l.checkTogether(false); err != nil {
		return fmt.Sprintf("No topic could be created on these defaults, and the broker may not start: %v.", err), nil
	}
	if m.get("flush.ms").Int() < 0 {
		return "No topic could be created with a negative log.flush.interval.ms, and the broker may not start.", nil
	}
	return "", nil
}
