package config

import (
	"fmt"
	"maps"
	"strings"
)

// variablePrefixes are those by which Kafka's container images take their settings: Apache's and Confluent's, and Bitnami's.
var variablePrefixes = []string{"KAFKA_", "KAFKA_CFG_"}

// CheckVariables fails if a container image's variable, such as KAFKA_LOG_RETENTION_MS,
// would give a topic another value than the layers do.
func (l Layers) CheckVariables(topicKey string, getenv func(string) string) error {
	if BrokerKey(topicKey) == "" {
		return nil
	}
	with, variables := l, map[string]string{}
	for _, member := range familyOf(BrokerKey(topicKey)) {
		for _, prefix := range variablePrefixes {
			name := prefix + strings.ToUpper(strings.ReplaceAll(member.name, ".", "_"))
			if _, overridden := l.started.Overrides[member.name]; getenv(name) != "" && !overridden {
				static := map[string]string{}
				maps.Copy(static, with.Static)
				static[member.name], variables[member.name] = getenv(name), name
				with.Static = static
			}
		}
	}
	if len(variables) == 0 {
		return nil
	}
	seen, _ := l.Get(topicKey) // the caller has reported an error
	given, err := with.Get(topicKey)
	if variable := variables[given.Key]; variable != "" && given.Source == SourceStatic &&
		(err != nil || given.Value != seen.Value) {
		return fmt.Errorf("%s=%.40q is set here, but %s is %s by %s; pass the broker's own value as --override %s=VALUE",
			variable, getenv(variable), topicKey, seen.Value, seen.Origin(), given.Key)
	}
	return nil
}
