package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/core/filter"
	"kdir/store/kraft"
)

// protectingGroups are the first words of the keys that decide who gets in.
var protectingGroups = []string{"allow", "authorizer", "listener", "listeners", "sasl", "ssl", "super"}

func protects(key string) bool {
	group, _, _ := strings.Cut(key, ".")
	return slices.Contains(protectingGroups, group)
}

// isProvided tells a value that a config provider completes when the broker starts.
func isProvided(value string) bool { return providerReference().MatchString(value) }

// checkProviders refuses a reference that a broker would leave as it is, and so might take for a password.
func (n *NewNode) checkProviders() error {
	for _, key := range slices.Sorted(maps.Keys(n.Settings)) {
		for _, reference := range providerReference().FindAllStringSubmatch(n.Settings[key], -1) {
			if !slices.Contains(n.items("config.providers"), reference[1]) {
				return fmt.Errorf("%s holds a ${PROVIDER:...}, and config.providers does not list that provider", keyName(key))
			}
		}
	}
	return nil
}

// keyName cuts off what follows a blank or a colon. That is the start of a value, which may be a secret.
func keyName(key string) string {
	if at := strings.IndexAny(key, " \t:"); at > 0 {
		return key[:at]
	}
	return key
}

// checkAuthorizer refuses the settings of an authorizer on which no broker starts, or that it would misread.
func (n *NewNode) checkAuthorizer() error {
	switch class := n.value(AuthorizerClass); {
	case class == StandardAuthorizer:
		allow := strings.ToLower(n.value(AllowEveryone))
		if allow != "" && allow != "true" && allow != "false" && !isProvided(allow) {
			return fmt.Errorf("%s must be true or false", AllowEveryone)
		}
		return n.checkSuperUsers()
	case strings.HasSuffix(StandardAuthorizer, "."+class), filter.Nearest(class, []string{StandardAuthorizer}) != "":
		return fmt.Errorf("%s needs the full name, %s", AuthorizerClass, StandardAuthorizer)
	case strings.HasPrefix(class, "kafka.security.auth"):
		return fmt.Errorf("%.80s needs ZooKeeper; set %s=%s", class, AuthorizerClass, StandardAuthorizer)
	}
	return nil
}

func (n *NewNode) checkSuperUsers() error {
	for _, principal := range SuperUsersOf(n.Settings) {
		switch {
		case !strings.Contains(principal, ":"):
			return fmt.Errorf("%s has %.80q without a type; write it as User:NAME", SuperUsers, principal)
		case kraft.IsPrincipalList(principal):
			return fmt.Errorf("a broker reads %.80q in %s as one principal; separate them with ;", principal, SuperUsers)
		case kraft.IsMisspeltPrincipal(principal):
			return fmt.Errorf("%s has %.80q, which matches nobody; write it as User:NAME", SuperUsers, principal)
		}
	}
	return nil
}

// checkSpelling refuses the slips after which a node that was meant to be protected is open, or locks its users out.
func (n *NewNode) checkSpelling() error {
	for _, key := range slices.Sorted(maps.Keys(n.Settings)) {
		meant := cmp.Or(meantKey(key), filter.Nearest(plainKey(key), []string{SuperUsers, AllowEveryone}))
		if n.value(AuthorizerClass) == "" && strings.HasPrefix(key, "authorizer") {
			meant = AuthorizerClass
		}
		if meant != key && protects(meant) {
			return errors.New(NearMiss{key: key, meant: meant}.String())
		}
	}
	return nil
}

// checkReplicas refuses the settings under which the broker starts, but can never create one of its own topics.
func (n *NewNode) checkReplicas() error {
	for _, topic := range []string{"offsets.topic", "transaction.state.log", "share.coordinator.state.topic"} {
		if key := topic + ".replication.factor"; n.value(key) != "1" && !isProvided(n.value(key)) {
			return fmt.Errorf("one node can create that topic only with %s=1; leave the setting out", key)
		}
	}
	return nil
}

// speaking returns the listeners whose protocol has a part: ssl or sasl.
func (n *NewNode) speaking(part string) []listener {
	return slices.DeleteFunc(slices.Clone(n.listeners), func(l listener) bool {
		return !strings.Contains(n.protocols[l.name], strings.ToUpper(part))
	})
}

// checkUsed refuses the settings of a login or of TLS that no listener would use. Kafka starts without a word of them.
func (n *NewNode) checkUsed() error {
	var logins []string
	for _, l := range n.speaking("sasl") {
		for _, mechanism := range splitList(n.valueFor(l, mechanismsKey)) {
			known := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER"}
			if meant := filter.Nearest(mechanism, known); meant != "" && meant != mechanism {
				return fmt.Errorf("%s has %q; did you mean %s?", mechanismsKey, mechanism, meant)
			}
			logins = append(logins, loginKey(l, mechanism))
		}
		if isProvided(n.valueFor(l, mechanismsKey)) { // any mechanism may be among them
			for _, mechanism := range n.givenLogins(l) {
				logins = append(logins, loginKey(l, mechanism))
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(n.Settings)) {
		isOwn, value := strings.HasPrefix(strings.ToLower(key), "listener.name."), n.value(key)
		switch group, _, _ := strings.Cut(key, "."); {
		case slices.Contains(logins, key):
			if !strings.HasSuffix(value, ";") && !isProvided(value) {
				return fmt.Errorf("%s must end with a semicolon; in a shell, put it in quotes", key)
			}
		case strings.HasPrefix(key, "sasl.jaas"), isOwn && strings.Contains(key, "sasl.jaas"):
			return fmt.Errorf("a broker would not read %s; write listener.name.NAME.MECHANISM%s, with the name of "+
				"a SASL listener and one of its mechanisms, both in lower case", keyName(key), jaasSuffix)
		case isOwn:
			if err := n.checkListenerKey(key); err != nil {
				return err
			}
		case key == mechanismsKey, key == "ssl.keystore.location", key == "ssl.client.auth" && value != "none":
			if len(n.speaking(group)) == 0 {
				return fmt.Errorf("%s is set, but no listener speaks %s; add one to listeners",
					key, strings.ToUpper(group))
			}
		}
	}
	return nil
}

// checkListenerKey checks a key that starts with listener.name.
func (n *NewNode) checkListenerKey(key string) error {
	for _, l := range n.listeners {
		rest, isOwn := strings.CutPrefix(key, listenerPrefix(l.name))
		if !isOwn {
			continue
		}
		if meant := meantKey(rest); meant != rest && protects(meant) {
			return errors.New(NearMiss{key: key, meant: listenerPrefix(l.name) + meant}.String())
		}
		part, _, _ := strings.Cut(rest, ".")
		if (part == "ssl" || part == "sasl") && !slices.Contains(n.speaking(part), l) {
			return fmt.Errorf("%s is set, but the listener %s speaks %s", keyName(key), l.name, n.protocols[l.name])
		}
		return nil
	}
	return fmt.Errorf("a broker ignores %s, since it names none of the listeners in lower case", keyName(key))
}
