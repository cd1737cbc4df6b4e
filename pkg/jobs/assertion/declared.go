package assertion

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/settings"
)

// AddDeclared adds a rule for each partitions, replication-factor and config that a file gives its topics, and for each ACL.
func (s *Suite) AddDeclared(file *settings.File, only filter.Filter) error {
	s.addACLs(file.ACLs, only)
	for _, table := range file.Topics {
		if !table.IsPattern() && !only.MatchTopic(table.Name) {
			continue
		}
		declared := declaredIn(table)
		for _, name := range slices.Sorted(maps.Keys(declared)) {
			rule, err := equalityRule(name, declared[name])
			if err != nil {
				return fmt.Errorf("%s: [topics.%q]: %w", file.Path, table.Name, err)
			}
			// As in topics apply, another table may beat this one, and a pattern need match no topic.
			s.groups = append(
				s.groups,
				group{
					topics:     filter.Filter{Topics: []string{table.Name}},
					rules:      []parsedRule{rule},
					mayBeEmpty: table.IsPattern(),
					exempts:    func(topic string) bool { return declaredIn(file.Topic(topic))[name] != declared[name] },
				},
			)
		}
	}
	return nil
}

// declaredIn returns a table's values by the name of their fact.
func declaredIn(table settings.Topic) map[string]string {
	declared := map[string]string{}
	maps.Copy(declared, table.Configs)
	for name, count := range map[string]int32{"partitions": table.Partitions, "replication_factor": table.ReplicationFactor} {
		if count != 0 {
			declared[name] = strconv.Itoa(int(count))
		}
	}
	return declared
}

// equalityRule does not parse a config as part of a rule, since its value may be empty.
func equalityRule(name, typed string) (parsedRule, error) {
	if name == "partitions" || name == "replication_factor" {
		return parseRule(name + " == " + typed)
	}
	plain, err := config.Normalize(name, typed)
	if err == nil {
		err = config.CheckValue(config.Version39, name, plain) // 3.9 has the wider ranges
	}
	return parsedRule{
		fact:     topicConfig(name),
		operator: "==",
		typed:    cmp.Or(typed, `""`),
		want:     configAsValue(name, config.Canonical(name, plain)),
	}, err
}
