package cmd

import (
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/clients"
)

// entityFlags are the flags with which kafka-configs names what it works on.
type entityFlags struct {
	kind           view.EntityType
	names, topics  []string
	brokers        []string
	clusterDefault bool
	// others are the names given by the short flags of package clients, by type.
	others map[view.EntityType]*[]string
}

func addEntityFlags(flags *pflag.FlagSet) *entityFlags {
	e := &entityFlags{others: map[view.EntityType]*[]string{}}
	flags.Var(choiceFlag(&e.kind, append([]view.EntityType{view.TopicEntity, view.BrokerEntity}, clients.Types()...)...),
		"entity-type", "`TYPE`: topics (the default), brokers, users, clients, ips, groups, client-metrics or broker-loggers")
	flags.StringArrayVar(&e.names, "entity-name", nil,
		"the entity's `NAME`, or a broker's id; topics take * as a wildcard; repeatable")
	flags.BoolVar(&e.clusterDefault, "entity-default", false, "the default for every broker, user, client or IP")
	flags.StringArrayVar(&e.topics, "topic", nil, "short for --entity-type topics --entity-name `NAME`")
	flags.StringArrayVar(&e.brokers, "broker", nil, "short for --entity-type brokers --entity-name `ID`")
	for i, name := range []string{"user", "client", "ip", "group", "client-metrics", "broker-logger"} {
		kind := clients.Types()[i]
		e.others[kind] = flags.StringArray(name, nil, fmt.Sprintf("short for --entity-type %s --entity-name `NAME`", kind))
	}
	return e
}

// subject returns nil if the flags name only topics or brokers.
func (e *entityFlags) subject() (*clients.Subject, error) {
	s := &clients.Subject{}
	for _, kind := range clients.Types() {
		if names := *e.others[kind]; len(names) > 0 {
			s.Types, s.Names = append(s.Types, kind), append(s.Names, names...)
		}
	}
	if len(s.Types) == 0 && !slices.Contains(clients.Types(), e.kind) {
		return nil, nil
	}
	if slices.Contains(s.Names, "") || slices.Contains(e.names, "") || len(e.topics)+len(e.brokers) > 0 {
		return nil, failure.Invalid(
			"name one user, client, IP, group, subscription or logger, or a user with a client; --entity-default names the default",
		)
	}
	if e.kind != "" && !slices.Contains(s.Types, e.kind) {
		s.Types = append(s.Types, e.kind)
	}
	if s.Names = append(s.Names, e.names...); e.clusterDefault {
		s.Names = append(s.Names, "")
	}
	return s, s.Check()
}

// settle folds the short forms into kind and names.
func (e *entityFlags) settle() error {
	topics := e.kind == view.TopicEntity || len(e.topics) > 0
	brokers := e.kind == view.BrokerEntity || len(e.brokers) > 0 || e.clusterDefault
	if topics && brokers {
		return failure.Invalid(
			"topics and brokers cannot be named together, and --entity-default is for brokers: run the command once for each",
		)
	}
	e.kind = view.TopicEntity
	if brokers {
		e.kind = view.BrokerEntity
	}
	e.names = append(append(e.names, e.topics...), e.brokers...)
	return nil
}
