package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store"
)

// stateTopics hold each key's only copy, however old, so deleting by age or size destroys them.
var stateTopics = []struct{ name, holds string }{
	{store.OffsetsTopic, "the groups' commits"},
	{store.TransactionsTopic, "the state of transactions"},
	{"_schemas", "the schema registry's schemas"},
	{"connect-configs", "Kafka Connect's connectors"},
	{"connect-offsets", "Kafka Connect's source offsets"},
}

func (e *exam) checkCleanupPolicies(s *view.Snapshot) {
	e.checked("the internal topics' configs")
	for _, state := range stateTopics {
		topic := s.Topic(state.name)
		if topic == nil || topic.Configs[config.CleanupPolicy].Assumed || !topic.Has("delete") && topic.Has("compact") {
			continue
		}
		f := Finding{
			Kind:     kindNotCompacted,
			Severity: critical,
			Subject:  topic.Name,
			Advice:   "Make it compact only, before more of it expires:",
			Message: fmt.Sprintf("%s has cleanup.policy=%s, so retention deletes %s.", topic.Name,
				topic.Configs[config.CleanupPolicy].Value, state.holds),
			Fix: e.change("configs", "alter", "--topic", topic.Name, "--add-config", config.CleanupPolicy+"=compact"),
		}
		if !topic.Has("delete") {
			f.Severity = warning
			f.Message = topic.Name + " has an empty cleanup.policy, so it grows without limit."
			f.Advice = "Have it compacted:"
		}
		e.add(f)
	}
}

// checkShortRetention finds a retention that was lowered to empty a topic, or written in another unit than milliseconds.
func (e *exam) checkShortRetention(s *view.Snapshot) {
	seen := map[string]bool{}
	for r := range view.OnePerPartition(s.Partitions) {
		topic := s.Topic(r.Topic)
		if topic == nil || seen[r.Topic] {
			continue
		}
		seen[r.Topic] = true
		limit := topic.Configs[config.RetentionMs]
		if millis := limit.Int(-1); millis < 0 || millis >= time.Minute.Milliseconds() || limit.Assumed ||
			topic.Configs[config.CleanupPolicy].Assumed || !topic.Has("delete") {
			continue
		}
		e.add(Finding{
			Kind:     kindRetentionShort,
			Severity: warning,
			Subject:  topic.Name,
			Message: fmt.Sprintf(
				"%s has retention.ms=%s, under a minute, so records can be deleted before anyone reads them.",
				topic.Name,
				limit.Value,
			),
			Advice: "Unless that is meant, raise it, for example to Kafka's default:",
			Fix:    e.change("configs", "alter", "--topic", topic.Name, "--add-config", config.RetentionMs+"=7d"),
		})
	}
}

// coordinatorTopics are created when a client first needs them, and only if there are brokers enough.
var coordinatorTopics = []struct {
	name, key, outcome string
	severity           Severity
}{
	{store.OffsetsTopic, "offsets.topic.replication.factor", "No consumer group can work", critical},
	{
		store.TransactionsTopic,
		"transaction.state.log.replication.factor",
		"No producer can use transactions",
		info,
	}, // many clusters have none
}

// checkCoordinatorTopics takes a function that gives the brokers' value of a setting, or 0 if that is unknown.
func (e *exam) checkCoordinatorTopics(ctx context.Context, v *view.View, s *view.Snapshot, setting func(key string) int64) {
	for _, t := range coordinatorTopics {
		factor := setting(t.key)
		if s.Topic(t.name) != nil || !s.Brokers.Known || factor <= s.Brokers.Value {
			continue
		}
		if v.Mode.HasCluster() { // the list leaves out a topic that the user may not see
			if _, err := v.Client.Topics(ctx, []string{t.name}); !errors.Is(err, kerr.UnknownTopicOrPartition) {
				e.unknown(err)
				continue
			}
		}
		e.add(Finding{
			Kind:     kindNoCoordinator,
			Severity: t.severity,
			Subject:  t.name,
			Message: fmt.Sprintf("%s: %s cannot be created, as %s is %d and the cluster has %s.", t.outcome, t.name, t.key,
				factor, ui.Count(s.Brokers.Value, "broker")),
			Advice: fmt.Sprintf("Add brokers, or set %s=%d in server.properties and restart.", t.key, s.Brokers.Value),
		})
	}
}

// lowestOf is for a setting with which any one broker may create a topic.
func lowestOf(brokers []view.EntityConfigs) func(key string) int64 {
	return func(key string) int64 {
		var values []int64
		for _, broker := range brokers {
			values = append(values, view.Config{Value: valueOf(broker, key)}.Int(0))
		}
		if len(values) == 0 {
			return 0
		}
		return slices.Min(values)
	}
}

func valueOf(broker view.EntityConfigs, key string) string {
	if at := slices.IndexFunc(broker.Values, func(v config.Value) bool { return v.Name == key }); at >= 0 {
		return broker.Values[at].Value
	}
	return ""
}

// capsMinISR is the first release that lowers min.insync.replicas to the number of replicas.
const capsMinISR = "3.7"

func (e *exam) checkMinISR(s *view.Snapshot, releases view.Releases) {
	for r := range view.OnePerPartition(s.Partitions) {
		topic, release := s.Topic(r.Topic), releases.Brokers[r.Broker.Value]
		minimum := topic.Configs[config.MinInsyncReplicas]
		if release == "" || release >= capsMinISR || minimum.Assumed || !topic.ReplicationFactor.Known ||
			minimum.Int(1) <= topic.ReplicationFactor.Value {
			continue
		}
		e.add(Finding{
			Kind:       kindUnderMinISR,
			Severity:   critical,
			Subject:    topic.Name,
			Partitions: only(r.TopicPartition),
			Message: fmt.Sprintf("%s has min.insync.replicas=%s and %s, so Kafka %s refuses every write with acks=all.",
				topic.Name, minimum.Value, ui.Count(topic.ReplicationFactor.Value, "replica"), release),
			Advice: "Add replicas with kdir replicas balance --replication-factor, or lower the minimum:",
			Fix: e.change("configs", "alter", "--topic", topic.Name,
				"--add-config", config.MinInsyncReplicas+"="+ui.Int(topic.ReplicationFactor.Value)),
		})
	}
}
