package metadata

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/lazy"
	"kdir/store"
	"kdir/store/kraft"
)

const (
	staticQuorum  = "static"
	dynamicQuorum = "dynamic"
)

// Voter is a controller. In a static quorum it has no directory id and no listener.
type Voter struct {
	ID          int32      `json:"id"`
	Host        string     `json:"host"`
	Port        uint16     `json:"port"`
	Listener    string     `json:"listener,omitempty"`
	DirectoryID kraft.UUID `json:"directory_id,omitzero"`
}

func (v Voter) kraft() kraft.Voter {
	return kraft.Voter{
		ID:          v.ID,
		DirectoryID: v.DirectoryID,
		Endpoint:    kraft.Endpoint{Listener: v.Listener, Host: v.Host, Port: v.Port},
	}
}

func (v Voter) address() string { return v.kraft().Endpoint.Address() }

func votersOf(recorded []kraft.Voter) (voters []Voter) {
	for _, v := range recorded {
		voters = append(voters, Voter{v.ID, v.Endpoint.Host, v.Endpoint.Port, v.Endpoint.Listener, v.DirectoryID})
	}
	return voters
}

func voterIn(voters []Voter, id int32) (voter Voter, found bool) {
	at := slices.IndexFunc(voters, func(v Voter) bool { return v.ID == id })
	if at < 0 {
		return Voter{}, false
	}
	return voters[at], true
}

var voterForm = lazy.Regexp(`^(\d+)@(?:\[([0-9a-fA-F.]*:[\w:.%]*)]|([\w.-]+)):(\d+)(?::(\S+))?$`)

// parseVoters reads ID@HOST:PORT[:DIRECTORY_ID] items, and sorts them by id.
func parseVoters(list string) (voters []Voter, err error) {
	for _, item := range splitList(list) {
		match := voterForm().FindStringSubmatch(item)
		if match == nil {
			return nil, fmt.Errorf("%q is not ID@HOST:PORT or ID@HOST:PORT:DIRECTORY_ID", item)
		}
		id, idErr := strconv.ParseInt(match[1], 10, 32)
		port, portErr := strconv.ParseUint(match[4], 10, 16)
		if idErr != nil || portErr != nil || port == 0 {
			return nil, fmt.Errorf("%q has a node id or a port that is out of range", item)
		}
		voter := Voter{ID: int32(id), Host: match[2] + match[3], Port: uint16(port)}
		if match[5] != "" {
			if voter.DirectoryID, err = kraft.ParseUUID(match[5]); err != nil {
				return nil, err
			}
		}
		if slices.ContainsFunc(voters, func(v Voter) bool { return v.ID == voter.ID || v.address() == voter.address() }) {
			return nil, fmt.Errorf("%q repeats a node id or an address", item)
		}
		voters = append(voters, voter)
	}
	if len(voters) == 0 {
		return nil, errors.New("it names no controller")
	}
	slices.SortFunc(voters, func(a, b Voter) int { return cmp.Compare(a.ID, b.ID) })
	return voters, nil
}

func splitList(list string) (items []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// chooseVoters settles the new quorum, from the target's settings and the options.
func (p *Plan) chooseVoters() (err error) {
	static, bootstrap := setting(p.target, keyVoters), splitList(setting(p.target, keyBootstrap))
	switch {
	case static != "" && p.options.InitialControllers != "":
		return failure.Invalid("--initial-controllers makes a dynamic quorum, but %s sets %s; replace that with %s",
			p.target.Static.Path, keyVoters, keyBootstrap)
	case static != "" && len(p.best.Voters) > 0:
		return fmt.Errorf(
			"the cluster has a dynamic quorum, and Kafka has no way back to a static one; in %s replace %s with %s",
			p.target.Static.Path,
			keyVoters,
			keyBootstrap,
		)
	case static != "":
		p.Quorum = staticQuorum
		if p.Voters, err = parseVoters(static); err != nil {
			return failure.Invalid("%s: %w", keyVoters, err)
		}
	case len(bootstrap) == 0:
		return failure.Invalid("%s sets neither %s nor %s", p.target.Static.Path, keyVoters, keyBootstrap)
	case p.state.MetadataVersion() < kraft.Level39:
		return fmt.Errorf("a dynamic quorum needs metadata.version level %d (Kafka 3.9), and the cluster is at %d; set %s",
			kraft.Level39, p.state.MetadataVersion(), keyVoters)
	default:
		p.Quorum = dynamicQuorum
		if p.Voters, err = p.dynamicVoters(bootstrap); err != nil {
			return err
		}
	}
	self, votes := voterIn(p.Voters, p.NodeID)
	if !votes {
		return failure.Invalid("node %d is not among the new controllers (%s), so it would never lead or vote", p.NodeID,
			p.quorumSetting())
	}
	// Behind a proxy or a container's port mapping the two may differ, so this is no refusal.
	if own, err := p.ownEndpoint(); err == nil && own.Port != self.Port {
		p.warn("The quorum names this node as %s, but its listener %s has port %d.", self.address(), own.Listener, own.Port)
	}
	return nil
}

func (p *Plan) dynamicVoters(bootstrap []string) (voters []Voter, err error) {
	own, ownErr := p.ownEndpoint()
	switch {
	case own.Listener == "":
		return nil, ownErr
	case p.options.InitialControllers != "":
		if voters, err = parseVoters(p.options.InitialControllers); err != nil {
			return nil, failure.Invalid("--initial-controllers: %w", err)
		}
	case p.best.isSeed() && len(p.best.Voters) > 0:
		return p.best.Voters, nil
	case len(bootstrap) > 1:
		// Each would become a quorum of its own.
		return nil, failure.Invalid("%s lists %d controllers; name each with --initial-controllers ID@HOST:PORT,...",
			keyBootstrap, len(bootstrap))
	case ownErr != nil:
		return nil, ownErr
	default:
		if own.Host == "" || own.Host == "0.0.0.0" || own.Host == "::" {
			own.Host, _, _ = net.SplitHostPort(bootstrap[0])
		}
		if voters, err = parseVoters(fmt.Sprintf("%d@%s", p.NodeID, own.address())); err != nil {
			return nil, failure.Invalid("this node's address is unclear; name it with --initial-controllers: %w", err)
		}
	}
	for i := range voters {
		voters[i].Listener = own.Listener
		voters[i].DirectoryID = cmp.Or(voters[i].DirectoryID, p.directoryOf(voters[i]))
	}
	return voters, nil
}

// directoryOf keeps the id that a voter's metadata dir has. A new one is derived, so that every run finds the same.
func (p *Plan) directoryOf(v Voter) kraft.UUID {
	if earlier, found := voterIn(p.best.Voters, v.ID); found && p.best.isSeed() {
		return earlier.DirectoryID
	}
	if v.ID == p.NodeID && !p.home.ID().IsZero() {
		return p.home.ID()
	}
	for _, s := range p.survivors {
		for _, d := range s.Dirs {
			if s.NodeID == v.ID && d.HoldsMetadata && !d.ID.IsZero() && (s != p.own && s.replicaCount() > 0) {
				return d.ID
			}
		}
	}
	return derivedID(p.ClusterID, fmt.Sprint(v.ID, v.address(), p.best.End))
}

// ownEndpoint returns the target's controller listener. Along with an error it returns the listener's name, if that is known.
func (p *Plan) ownEndpoint() (Voter, error) {
	names := splitList(setting(p.target, "controller.listener.names"))
	if len(names) == 0 {
		return Voter{}, failure.Invalid("%s does not set controller.listener.names", p.target.Static.Path)
	}
	own := Voter{Listener: strings.ToUpper(names[0])}
	for _, listener := range splitList(setting(p.target, "advertised.listeners") + "," + setting(p.target, "listeners")) {
		name, address, _ := strings.Cut(listener, "://")
		host, digits, _ := net.SplitHostPort(address)
		if port, err := strconv.ParseUint(digits, 10, 16); err == nil && strings.EqualFold(name, own.Listener) {
			own.Host, own.Port = host, uint16(port)
			return own, nil
		}
	}
	return own, failure.Invalid("listeners in %s has no %s", p.target.Static.Path, own.Listener)
}

// quorumSetting is the line that every node's server.properties needs.
func (p *Plan) quorumSetting() string {
	key, items := keyBootstrap, make([]string, len(p.Voters))
	for i, v := range p.Voters {
		if items[i] = v.address(); p.Quorum == staticQuorum {
			key, items[i] = keyVoters, fmt.Sprintf("%d@%s", v.ID, v.address())
		}
	}
	return key + "=" + strings.Join(items, ",")
}

// findsQuorum reports whether a node's settings name every new controller.
func (p *Plan) findsQuorum(settings map[string]string) bool {
	key, list, _ := strings.Cut(p.quorumSetting(), "=")
	have, want := splitList(settings[key]), splitList(list)
	if p.Quorum == dynamicQuorum && settings[keyVoters] != "" || p.Quorum == staticQuorum && len(have) != len(want) {
		return false
	}
	return !slices.ContainsFunc(want, func(item string) bool { return !slices.Contains(have, item) })
}

// derivedID is a version 4 id in form, whose text does not start with a dash.
func derivedID(clusterID, name string) kraft.UUID {
	sum := sha256.Sum256([]byte(clusterID + "\n" + name))
	id := kraft.UUID(sum[:16])
	id[0], id[6], id[8] = id[0]&0x7f, id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return id
}

func hasRole(node *store.Node, role string) bool {
	return slices.Contains(splitList(setting(node, keyRoles)), role)
}
