package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/store"
)

const (
	loopback = "127.0.0.1"
	// selfListener is added where no other listener lets the broker reach itself, as it must for transactions.
	selfListener = "LOOPBACK"

	mechanismsKey = "sasl.enabled.mechanisms"
	jaasSuffix    = ".sasl.jaas.config"
	scramLogin    = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
)

// NewNode is the server.properties of a node that kdir makes.
type NewNode struct {
	Settings map[string]string
	// Notes are sentences on what was chosen for the user.
	Notes []string

	listeners []listener
	protocols map[string]string // by listener
}

// ForNewNode adds to the overrides all that a broker needs to start on them, and refuses those on which none would.
func ForNewNode(overrides map[string]string, hasACLs bool) (*NewNode, error) {
	n := &NewNode{Settings: store.FormattedSettings(), protocols: map[string]string{}}
	n.Settings[listenersKey] = "PLAINTEXT://" + loopback + ":9092"
	delete(n.Settings, votersKey)
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		switch value := overrides[key]; {
		case value == "" && strings.HasSuffix(key, "ssl.keystore.password"):
			n.Settings[key] = value
			n.note("%s is empty, so the broker starts only if that key store has an empty password.", key)
		case trim(value) == "" && protects(key) && !strings.HasSuffix(key, "ssl.endpoint.identification.algorithm"):
			return nil, failure.Invalid("no node was made, because --override %s is empty; fill it, or leave it out",
				keyName(key))
		case trim(value) != "" || !isLayoutKey(key):
			n.Settings[key] = value
		}
	}
	if hasACLs && n.value(AuthorizerClass) == "" {
		n.Settings[AuthorizerClass] = StandardAuthorizer
	}
	for _, step := range []func() error{
		n.checkProviders, n.checkAuthorizer, n.checkSpelling, n.checkReplicas, n.readListeners, n.placeController,
		n.mapProtocols, n.reachSelf, n.advertise, n.setUpLogins, n.checkUsed, n.admitSelf, n.check,
	} {
		if err := step(); err != nil {
			return nil, failure.Invalid("no node was made, because of its --override settings: %w", err)
		}
	}
	return n, nil
}

// isLayoutKey tells the keys for which an empty override, as from an unset variable, means the usual value.
func isLayoutKey(key string) bool {
	_, usual := store.FormattedSettings()[key]
	return usual || slices.Contains([]string{advertisedKey, "log.dir", "metadata.log.dir", "broker.id"}, key)
}

func (n *NewNode) value(key string) string { return trim(n.Settings[key]) }

// valueFor returns a listener's own value of a key, or else the broker's.
func (n *NewNode) valueFor(l listener, key string) string {
	return cmp.Or(n.value(listenerPrefix(l.name)+key), n.value(key))
}

func (n *NewNode) items(key string) []string {
	return slices.DeleteFunc(splitList(n.value(key)), func(item string) bool { return item == "" })
}

func (n *NewNode) addItem(key, item string) {
	n.Settings[key] = strings.Join(append(n.items(key), item), ",")
}

func (n *NewNode) note(format string, args ...any) {
	n.Notes = append(n.Notes, fmt.Sprintf(format, args...))
}

func (n *NewNode) addListener(l listener) {
	n.listeners = append(n.listeners, l)
	n.addItem(listenersKey, l.String())
}

func (n *NewNode) forController(l listener) bool {
	return slices.Contains(n.items(controllersKey), l.name)
}

func (n *NewNode) forClients() []listener {
	return slices.DeleteFunc(slices.Clone(n.listeners), n.forController)
}

func (l listener) address() string { return net.JoinHostPort(l.host, fmt.Sprint(l.port)) }
func (l listener) String() string  { return l.name + "://" + l.address() }

// reachable returns a listener on all addresses as one that this machine can dial.
func (l listener) reachable() listener {
	switch l.host {
	case "", anyAddress:
		l.host = loopback
	case "::":
		l.host = "::1"
	}
	return l
}

func (l listener) onLoopback() bool {
	address, _ := netip.ParseAddr(l.host) // a name is no loopback address
	return l.host == "localhost" || address.IsLoopback()
}

func (n *NewNode) readListeners() error {
	for _, item := range n.items(listenersKey) {
		l, valid := parseListener(item)
		if !valid {
			return fmt.Errorf("listeners has %.80q; write NAME://HOST:PORT, as in PLAINTEXT://127.0.0.1:9092", item)
		}
		n.listeners = append(n.listeners, l)
	}
	if len(n.forClients()) == 0 {
		return errors.New("listeners has none for clients; add one such as PLAINTEXT://127.0.0.1:9092")
	}
	return nil
}

// placeController takes the controller's address from its listener or from the voters, and sets the other one.
func (n *NewNode) placeController() error {
	name, _, _ := strings.Cut(n.value(controllersKey), ",")
	voters := n.value(votersKey)
	voter, hasVoter := parseListener(name + "://" + trim(strings.TrimPrefix(voters, "1@")))
	if voters != "" && !hasVoter {
		return fmt.Errorf("%s is %.80q; write 1@HOST:PORT", votersKey, voters)
	}
	if !hasListener(n.listeners, strings.ToUpper(name)) {
		if !hasVoter {
			voter = listener{strings.ToUpper(name), loopback, 9093}
			for slices.ContainsFunc(n.listeners, func(l listener) bool { return l.port == voter.port }) {
				voter.port++
			}
			if n.listeners[0].port != 9092 || voter.port != 9093 {
				n.note("The controller listens on %s. To choose its port, add %s://HOST:PORT to listeners.", voter.address(),
					name)
			}
		}
		n.addListener(voter)
	}
	own := n.listeners[slices.IndexFunc(n.listeners, func(l listener) bool { return l.name == strings.ToUpper(name) })]
	switch {
	case own.port == 0:
		return fmt.Errorf("%s needs a port other than 0, since the broker finds the controller by that number", own.name)
	case hasVoter && voter.port != own.port:
		return fmt.Errorf("%s has the port %d, but the controller listens on %d; leave one out", votersKey, voter.port, own.port)
	case !hasVoter:
		n.Settings[votersKey] = "1@" + own.reachable().address()
	}
	return nil
}

// mapProtocols writes the whole map unless all is plain text, since Kafka then assumes nothing of the controller's listener.
func (n *NewNode) mapProtocols() error {
	for _, item := range n.items(protocolsKey) {
		name, protocol, _ := cutPair(item)
		n.protocols[strings.ToUpper(name)] = strings.ToUpper(protocol)
	}
	needsMap := len(n.protocols) > 0 ||
		slices.ContainsFunc(n.forClients(), func(l listener) bool { return l.name != "PLAINTEXT" })
	var unnamed []listener // those that speak plain text only because nothing says otherwise
	for _, l := range n.listeners {
		if n.protocols[l.name] != "" {
			continue
		}
		if n.protocols[l.name] = protocolNamedIn(l.name); needsMap {
			n.addItem(protocolsKey, l.name+":"+n.protocols[l.name])
		}
		if l.name != n.protocols[l.name] && !n.forController(l) {
			n.note("The listener %s speaks %s. To choose another protocol, set %s.", l.name, n.protocols[l.name], protocolsKey)
			if n.protocols[l.name] == "PLAINTEXT" && !strings.Contains(l.name, "PLAINTEXT") {
				unnamed = append(unnamed, l)
			}
		}
	}
	return n.checkMeantPlain(unnamed)
}

// checkMeantPlain refuses plain text for a listener that the settings of a certificate or of a login seem to be for.
func (n *NewNode) checkMeantPlain(unnamed []listener) error {
	for _, key := range slices.Sorted(maps.Keys(n.Settings)) {
		for _, l := range unnamed {
			rest, isOwn := strings.CutPrefix(key, listenerPrefix(l.name))
			for _, part := range []string{"ssl", "sasl"} {
				isUnused := strings.HasPrefix(key, part+".") && len(n.speaking(part)) == 0
				if isUnused || isOwn && strings.Contains(rest, part+".") {
					return fmt.Errorf("the listener %s would take anyone in plain text, although %s is set; "+
						"name its protocol in %s", l.name, key, protocolsKey)
				}
			}
		}
	}
	return nil
}

func protocolNamedIn(name string) string {
	sasl, tls := strings.Contains(name, "SASL"), strings.Contains(name, "SSL") || strings.Contains(name, "TLS")
	switch {
	case sasl && tls:
		return "SASL_SSL"
	case sasl:
		return "SASL_PLAINTEXT"
	case tls:
		return "SSL"
	}
	return "PLAINTEXT"
}

// reachSelf chooses the listener between brokers. One in plain text needs no password and no trust store.
func (n *NewNode) reachSelf() error {
	if n.value(interBrokerKey) != "" || n.value("security.inter.broker.protocol") != "" {
		return nil
	}
	plain := slices.DeleteFunc(n.forClients(), func(l listener) bool { return n.protocols[l.name] != "PLAINTEXT" })
	switch {
	case hasListener(plain, "PLAINTEXT"): // Kafka's default
	case len(plain) > 0:
		n.Settings[interBrokerKey] = plain[0].name
	default:
		self := listener{selfListener, loopback, 0}
		n.addListener(self)
		n.addItem(protocolsKey, self.name+":PLAINTEXT")
		n.protocols[self.name], n.Settings[interBrokerKey] = "PLAINTEXT", self.name
		n.note("The broker reaches itself without a login through %s, which takes any free port.", self)
	}
	return nil
}

// advertise sets nothing where the listeners will do, so that a broker started with other listeners advertises those.
// Otherwise it names them all, since the clients of a listener that is not advertised are told of no broker.
func (n *NewNode) advertise() error {
	onAllAddresses := func(l listener) bool { return l.reachable() != l }
	if n.value(advertisedKey) == "" && !slices.ContainsFunc(n.forClients(), onAllAddresses) {
		return nil
	}
	for _, l := range n.forClients() {
		if !n.isAdvertised(l) {
			n.addItem(advertisedKey, l.reachable().String())
		}
	}
	return nil
}

func (n *NewNode) isAdvertised(l listener) bool {
	return slices.ContainsFunc(n.items(advertisedKey), func(item string) bool {
		return strings.HasPrefix(strings.ToUpper(item), l.name+"://")
	})
}

func (n *NewNode) setUpLogins() error {
	mechanismsGiven := n.value(mechanismsKey) != ""
	for _, l := range n.listeners {
		protocol := n.protocols[l.name]
		hasKey := cmp.Or(
			n.valueFor(l, "ssl.keystore.location"), n.valueFor(l, "ssl.keystore.key"), n.valueFor(l, "ssl.engine.factory.class"),
		) != ""
		if strings.HasSuffix(protocol, "SSL") && !hasKey {
			return fmt.Errorf("the listener %s speaks TLS, but has no certificate; set ssl.keystore.location", l.name)
		}
		if !strings.HasPrefix(protocol, "SASL_") {
			continue
		}
		if key := "sasl.mechanism.controller.protocol"; n.forController(l) && n.value(key) == "" {
			return fmt.Errorf("the broker cannot log in to the controller's listener %s; set %s", l.name, key)
		}
		if !mechanismsGiven && n.value(listenerPrefix(l.name)+mechanismsKey) == "" {
			n.chooseMechanisms(l)
		}
		n.addLoginModules(l)
	}
	return nil
}

// chooseMechanisms offers SCRAM, whose users are in the metadata, and each mechanism that the user has given a login module.
func (n *NewNode) chooseMechanisms(l listener) {
	// The key for all listeners is the one that a broker's command line is likely to override.
	key, mechanisms := mechanismsKey, []string{"SCRAM-SHA-256", "SCRAM-SHA-512"}
	if given := n.givenLogins(l); len(given) > 0 {
		key, mechanisms = listenerPrefix(l.name)+mechanismsKey, append(mechanisms, given...)
	}
	mechanisms = slices.Compact(slices.Sorted(slices.Values(mechanisms)))
	n.Settings[key] = strings.Join(mechanisms, ",")
	n.note("The listener %s takes logins by %s.", l.name, strings.Join(mechanisms, ", "))
}

// givenLogins returns the mechanisms for which a listener has a login module.
func (n *NewNode) givenLogins(l listener) (mechanisms []string) {
	for key := range n.Settings {
		rest, isOwn := strings.CutPrefix(key, listenerPrefix(l.name))
		if mechanism, isLogin := strings.CutSuffix(rest, jaasSuffix); isOwn && isLogin {
			mechanisms = append(mechanisms, strings.ToUpper(mechanism))
		}
	}
	return mechanisms
}

// addLoginModules adds those that need no password. Any other may be in a JAAS file, which a setting would hide.
func (n *NewNode) addLoginModules(l listener) {
	brokerLogsIn := n.forController(l) ||
		strings.EqualFold(l.name, cmp.Or(n.value(interBrokerKey), n.value("security.inter.broker.protocol")))
	for _, mechanism := range splitList(n.valueFor(l, mechanismsKey)) {
		switch key := loginKey(l, mechanism); {
		case n.value(key) != "":
		case isProvided(mechanism):
			n.note("Each mechanism that a config provider gives %s needs a JAAS file, or an override of its login.", l.name)
		case strings.HasPrefix(mechanism, "SCRAM-") && !brokerLogsIn:
			n.Settings[key] = scramLogin
		default:
			n.note("The broker starts only with a JAAS file, or with an override of %s", key)
		}
	}
}

func loginKey(l listener, mechanism string) string {
	return listenerPrefix(l.name) + strings.ToLower(mechanism) + jaasSuffix
}

// admitSelf lets the broker past its own authorizer.
func (n *NewNode) admitSelf() error {
	if n.value(AuthorizerClass) != StandardAuthorizer || !RegistersAsAnonymous(n.Settings) {
		return nil
	}
	if given := SuperUsersOf(n.Settings); len(given) > 0 {
		mayBeSelf := func(principal string) bool {
			return principal == Anonymous || isProvided(principal) && strings.HasPrefix(principal, "${")
		}
		if slices.ContainsFunc(given, mayBeSelf) || AllowsEveryone(n.Settings) {
			return nil
		}
		return fmt.Errorf("the broker is %s to its controller, which would refuse it; add ;%[1]s to %s", Anonymous, SuperUsers)
	}
	n.Settings[SuperUsers] = Anonymous
	var open []string
	for _, l := range n.listeners {
		protocol := n.protocols[l.name]
		if protocol != "PLAINTEXT" && (protocol != "SSL" || n.valueFor(l, "ssl.client.auth") == "required") {
			continue
		}
		if open = append(open, l.name); !l.onLoopback() {
			return fmt.Errorf(
				"the broker needs %s as a super user, and then no ACL limits anyone who can reach %s; "+
					"put that listener on %s, or accept this with %s=%[1]s",
				Anonymous, l, loopback, SuperUsers,
			)
		}
	}
	n.note("ACLs are enforced, except on %s: without a login a client is %s, which the broker needs as a super user.",
		strings.Join(open, " and "), Anonymous)
	return nil
}

func (n *NewNode) check() error {
	var errs []error
	for _, invalid := range (Layers{Static: n.Settings}).CheckStatic(true) {
		if invalid.OnlyOn != "" {
			invalid.Reason += " (on Kafka " + invalid.OnlyOn + ")"
		}
		errs = append(errs, errors.New(invalid.Reason))
	}
	return errors.Join(errs...)
}
