package view

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/store"
)

// errTiered means that a topic's segments may go only once uploaded, which the disk does not show.
var errTiered = store.ErrTiered

// CheckTopic says why no record of a topic may be removed, whatever its settings.
func (v *View) CheckTopic(topic string) error {
	if topic == store.MetadataTopic {
		return errors.New("the metadata log is never trimmed")
	}
	if v.options.Cluster != nil {
		return v.options.Cluster.checkTopic(topic)
	}
	if metadata, err := v.node.Metadata(); err == nil {
		if metadata.Topics[topic] == nil {
			return errors.New("the metadata has no such topic, so the broker would set the directory aside as a stray")
		}
		if strings.EqualFold(strings.TrimSpace(metadata.TopicConfigs[topic][config.RemoteStorageEnable]), "true") {
			return errTiered // not through Get: --config must not switch it off
		}
		return nil
	}
	tiered := v.Guess(topic, config.RemoteStorageEnable)
	if tiered.Bool() {
		return errTiered
	}
	if tiered.Assumed && strings.EqualFold(v.static("remote.log.storage.system.enable"), "true") {
		return &UnknownError{config.RemoteStorageEnable, "this broker has tiered storage, and the topic's configs are out of sight",
			"pass --config " + config.RemoteStorageEnable + "=false if the topic is not tiered"}
	}
	return nil
}

// CheckLog says why no record may be removed from a log. Call it once there is
// something to remove: on a killed node it reads the unrecovered segments through.
func (v *View) CheckLog(log *store.Log) error {
	if err := v.CheckTopic(log.Topic); err != nil {
		return err
	}
	if log.Tiered() { // by its files, or CheckTopic would have said so
		return fmt.Errorf("the log reaches back before its first segment, so it seems that %w; if the broker has no tiered storage, pass --server-properties", errTiered)
	}
	return v.checkReplica(log)
}

// checkReplica refuses a directory that is not the partition's replica as the cluster knows it, or cannot be edited.
func (v *View) checkReplica(log *store.Log) error {
	if v.options.Cluster != nil {
		return cmp.Or(v.options.Cluster.checkReplica(log), log.CheckEditable())
	}
	return cmp.Or(CheckTopicID(v.node, log), log.CheckEditable())
}

// Risks returns what the user must confirm before records are removed from this node.
func (v *View) Risks(now time.Time) []string {
	var risks []string
	if v.node == nil {
		return nil
	}
	for _, risk := range v.layers().NearMisses() {
		if !strings.HasSuffix(risk, "?") {
			risk += "."
		}
		risks = append(risks, risk)
	}
	const spreads = "and once it leads, the other replicas lose what it has lost."
	metadata, err := v.node.Metadata()
	switch {
	case err == nil && v.node.Standalone():
	case v.options.Cluster != nil:
		if len(v.options.Overrides) > 0 && v.options.Cluster.brokers > 1 {
			risks = append(risks, "--config takes the place of the cluster's own configs, and the other replicas lose what this one does.")
		}
	case err == nil && len(metadata.VoterIDs) == 0 && len(metadata.Brokers) <= 1:
		risks = append(risks, "Without its server.properties, kdir cannot tell whether this node is part of a larger cluster.")
	case err == nil:
		risks = append(risks, fmt.Sprintf("This node is part of a larger cluster. Its copy of the configs is %s old (%s), %s",
			units.FormatDuration(max(now.Sub(metadata.Time.Time()), 0).Round(time.Second)), units.FormatTimestamp(int64(metadata.Time)), spreads))
	case v.configuredForCluster():
		risks = append(risks, "By its server.properties this node is part of a larger cluster, "+spreads)
	}
	return risks
}

// Warnings returns what the user should know about the answers given so far.
func (v *View) Warnings() []string {
	var warnings []string
	v.unused.Range(func(key, _ any) bool {
		warnings = append(warnings, fmt.Sprintf("--config %s does not apply to topics whose own value keeps more records; to override one, name it with --topic", key))
		return true
	})
	slices.Sort(warnings)
	return warnings
}

// configuredForCluster is for a node without readable metadata.
func (v *View) configuredForCluster() bool {
	replicated := func(key string) bool { return v.static(key) != "" && v.static(key) != "1" }
	return replicated("default.replication.factor") || replicated("offsets.topic.replication.factor") ||
		v.static("process.roles") == "broker" || strings.Count(v.static("controller.quorum.voters"), "@") > 1
}

func (v *View) static(key string) string { return strings.TrimSpace(v.layers().Static[key]) }
