package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/lazy"
)

// InvalidSetting is a static setting on which a node does not start.
type InvalidSetting struct {
	Key string
	// Place is the path of server.properties, or names the override.
	Place string
	// Reason is a clause such as `log.retention.ms="7d" must be a whole number`. It shows no secret.
	Reason string
	// OnlyOn names the releases that refuse the settings, if the node may also run a release that accepts them.
	OnlyOn string
}

// CheckStatic returns the static settings that the node's release refuses. If they are complete,
// it also applies the rules that relate them to each other, in which a missing key counts too.
func (l Layers) CheckStatic(complete bool) []InvalidSetting {
	var refusals [][]InvalidSetting
	var uncertain []InvalidSetting
	var refusingReleases []string
	l.Version = l.narrowedByZooKeeper()
	possible := cmp.Or(l.Version, anyRelease).candidates()
	for _, r := range possible {
		invalid := l.refusedBy(r, complete)
		if len(invalid) == 0 {
			continue
		}
		refusals = append(refusals, invalid)
		if slices.Contains(l.Version.candidates(), r) {
			uncertain, refusingReleases = invalid, append(refusingReleases, r.name)
		}
	}
	if len(refusals) < len(possible) {
		for i := range uncertain {
			uncertain[i].OnlyOn = strings.Join(refusingReleases, ", ")
		}
		return uncertain
	}
	newest := refusals[len(refusals)-1]
	common := slices.Clone(newest)
	for _, invalid := range refusals {
		common = slices.DeleteFunc(common, func(a InvalidSetting) bool {
			return !slices.ContainsFunc(invalid, func(b InvalidSetting) bool { return a.Key == b.Key })
		})
	}
	if len(common) == 0 {
		return newest
	}
	return common
}

// StaticReleases names the releases whose rules CheckStatic applies.
func (l Layers) StaticReleases() string { return cmp.Or(l.narrowedByZooKeeper(), anyRelease).String() }

// narrowedByZooKeeper infers the possible releases of a ZooKeeper broker from its settings, since its files do not show the release.
func (l Layers) narrowedByZooKeeper() Version {
	if trim(l.Static[rolesKey]) != "" || trim(l.Static["zookeeper.connect"]) == "" {
		return l.Version
	}
	possible, oldest := cmp.Or(l.Version, anyRelease), trim(l.Static["inter.broker.protocol.version"])
	return cmp.Or(possible&between(oldest[:min(3, len(oldest))], "3.9"), possible&between("", "3.9"), l.Version)
}

var providerReference = lazy.Regexp(`\$\{([^}:]*):[^}]*\}`)

// ProvidedKeys returns, sorted, Kafka's keys whose value a config provider fills in at the start.
func (l Layers) ProvidedKeys() []string {
	providers := splitList(trim(l.Static["config.providers"]))
	return slices.DeleteFunc(withKeysOf(nil, l.Static), func(name string) bool {
		return !IsKnown(name) ||
			!slices.ContainsFunc(providerReference().FindAllStringSubmatch(l.Static[name], -1), func(match []string) bool {
				return slices.Contains(providers, match[1])
			})
	})
}

// staticCheck applies one release's rules to the static settings.
type staticCheck struct {
	Layers
	release release
	invalid []InvalidSetting
	// unusable holds the keys whose value is unknown or already refused.
	unusable map[string]bool
	// undecided is set once the current rule has read an unusable key.
	undecided bool
}

func (l Layers) refusedBy(r release, complete bool) []InvalidSetting {
	c := &staticCheck{release: r, unusable: map[string]bool{},
		Layers: Layers{Static: l.Static, Version: r.Version, started: l.started, metadataVersion: l.metadataVersion}}
	for _, name := range l.ProvidedKeys() {
		c.unusable[name] = true
	}
	for _, name := range withKeysOf(nil, l.Static) {
		if !c.unusable[name] {
			c.checkValue(name)
		}
	}
	if complete {
		c.checkRelations()
	}
	return c.invalid
}

func (c *staticCheck) checkValue(name string) {
	k, value := brokerKeys().find(c.Version, name), c.Static[name]
	if k == nil || k.name != name {
		return
	}
	_, err := k.parse(value)
	switch {
	case err != nil && strings.Contains(value, "${"):
		c.refuse(name, "%s holds a ${...} that none of the config.providers fills", name)
	case err != nil:
		c.refuse(name, "%s %v", show(name, value), err)
	default:
		if err = cmp.Or(c.checkStrongest(name, value), c.checkForm(k, trim(value))); err != nil {
			c.refuse(name, "%s %v", show(name, value), err)
		}
	}
	c.unusable[name] = err != nil
}

// checkStrongest applies the limits that hold only for the synonym that is in force.
func (c *staticCheck) checkStrongest(name, value string) error {
	strongest := familyOf(name)[0].name
	if c.appendBrokerSynonyms(nil, strongest)[0].Key != name {
		return nil
	}
	return checkTime(strongest, value)
}

// apply runs rules. A rule that has read an unusable value reports nothing more, so each fault is reported once.
func (c *staticCheck) apply(rules ...func()) {
	for _, rule := range rules {
		c.undecided = false
		rule()
	}
}

func (c *staticCheck) refuse(key, format string, args ...any) {
	if !c.undecided {
		c.invalid = append(c.invalid, InvalidSetting{Key: key, Place: c.started.Place(key), Reason: fmt.Sprintf(format, args...)})
	}
}

func (c *staticCheck) require(holds bool, key, format string, args ...any) {
	if !holds {
		c.refuse(key, format, args...)
	}
}

// in reports whether the release lies between first and last, inclusive. An empty name leaves that end open.
func (c *staticCheck) in(first, last string) bool { return c.Version&between(first, last) != 0 }

func (c *staticCheck) has(name string) bool { return brokerKeys().find(c.Version, name) != nil }

func (c *staticCheck) isSet(name string) bool {
	_, set := c.Static[name]
	return set && c.has(name)
}

// text returns a key's value or default, and "" for a key that the release lacks.
func (c *staticCheck) text(name string) string {
	c.undecided = c.undecided || c.unusable[name]
	switch {
	case c.isSet(name):
		return trim(c.Static[name])
	case c.has(name):
		return brokerKeys().find(c.Version, name).fallback
	}
	return ""
}

func (c *staticCheck) number(name string) int64 {
	n, _ := strconv.ParseInt(c.text(name), 10, 64) // checkValue has refused values that are not numbers
	return n
}

func (c *staticCheck) enabled(name string) bool { return strings.EqualFold(c.text(name), "true") }

// list returns the items that are not empty. Since 4.2 Kafka drops an item that is repeated.
func (c *staticCheck) list(name string) (items []string) {
	for _, item := range splitList(c.text(name)) {
		if item != "" && (c.in("", "4.1") || !slices.Contains(items, item)) {
			items = append(items, item)
		}
	}
	return items
}
