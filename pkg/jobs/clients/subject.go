// Package clients shows and changes what a cluster keeps for its clients: quotas,
// SCRAM credentials, the configs of groups and of metrics subscriptions, and brokers' log levels.
package clients

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// The values of --entity-type that are this package's.
const (
	Users         view.EntityType = "users"
	Clients       view.EntityType = "clients"
	IPs           view.EntityType = "ips"
	Groups        view.EntityType = "groups"
	ClientMetrics view.EntityType = "client-metrics"
	BrokerLoggers view.EntityType = "broker-loggers"
)

// Types lists them all.
func Types() []view.EntityType {
	return []view.EntityType{Users, Clients, IPs, Groups, ClientMetrics, BrokerLoggers}
}

var (
	quotaKinds    = map[view.EntityType]string{Users: "user", Clients: "client-id", IPs: "ip"}
	resourceTypes = map[view.EntityType]kraft.ResourceType{
		Groups:        kraft.ResourceGroup,
		ClientMetrics: kraft.ResourceClientMetrics,
		BrokerLoggers: live.ResourceLogger,
	}
)

// Subject is what a command is about: one type, or users and clients together.
// Each has a name, or "" for its default. Types past the names stand for all of theirs.
type Subject struct {
	Types []view.EntityType
	Names []string
}

// Check refuses what Kafka has no entity for.
func (s Subject) Check() error {
	for _, kind := range s.Types {
		if !slices.Contains(Types(), kind) && len(s.Types) == 1 {
			return failure.Invalid(
				"there is no entity type %.80q; there are topics, brokers, users, clients, ips, groups, client-metrics and broker-loggers",
				kind,
			)
		}
	}
	name := strings.Join(s.Names, "")
	_, notID := strconv.ParseInt(name, 10, 32)
	switch {
	case len(s.Types) > 1 && !slices.Equal(slices.Sorted(slices.Values(s.Types)), []view.EntityType{Clients, Users}):
		return failure.Invalid("only users and clients can be named together")
	case len(s.Names) > len(s.Types):
		return failure.Invalid("there are more names than entity types: name one entity at a time")
	case len(name) > math.MaxInt16 || !utf8.ValidString(name):
		return failure.Invalid("a name is at most %d bytes of UTF-8", math.MaxInt16)
	case !s.hasQuotas() && len(s.Names) > 0 && name == "":
		return failure.Invalid("%s have no default entity: name one", s.Types[0])
	case s.Types[0] == BrokerLoggers && notID != nil:
		return failure.Invalid("name the broker of the loggers by its id, as in --broker-logger 1")
	}
	return nil
}

func (s Subject) hasQuotas() bool { return quotaKinds[s.Types[0]] != "" }

// hasCredentials reports whether the subject is users alone, and not their default.
func (s Subject) hasCredentials() bool {
	return len(s.Types) == 1 && s.Types[0] == Users && !slices.Contains(s.Names, "")
}

// entity leaves the parts without a name at their default.
func (s Subject) entity() (e kraft.QuotaEntity) {
	for i, kind := range s.Types {
		if i < len(s.Names) && s.Names[i] != "" {
			e.Set(quotaKinds[kind], &s.Names[i])
		} else {
			e.Set(quotaKinds[kind], nil)
		}
	}
	return e
}

func (s Subject) matches(other kraft.QuotaEntity) bool {
	wanted := s.entity()
	for _, kind := range s.Types[len(s.Names):] {
		if part := other.Parts()[quotaKinds[kind]]; part.Present {
			*wanted.Parts()[quotaKinds[kind]] = *part
		}
	}
	return wanted == other
}

func singular(kind view.EntityType) string { return strings.TrimSuffix(string(kind), "s") }

func (s Subject) String() string {
	var parts []string
	for i, name := range s.Names {
		if name == "" {
			parts = append(parts, "the default "+singular(s.Types[i]))
		} else {
			parts = append(parts, singular(s.Types[i])+" "+name)
		}
	}
	return strings.Join(parts, " with ")
}

func subjectOf(e kraft.QuotaEntity) (s Subject) {
	for _, kind := range []view.EntityType{Users, Clients, IPs} {
		if part := e.Parts()[quotaKinds[kind]]; part.Present {
			s.Types, s.Names = append(s.Types, kind), append(s.Names, part.Name)
		}
	}
	return s
}
