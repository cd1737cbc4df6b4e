package policy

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

// CheckTopic says why no record of a topic may be removed, whatever its settings.
func (p *Policy) CheckTopic(topic string) error {
	if topic == store.MetadataTopic {
		return errors.New("the metadata log is never trimmed")
	}
	if p.options.Cluster != nil {
		return p.options.Cluster.checkTopic(topic)
	}
	if metadata, err := p.node.Metadata(); err == nil {
		if metadata.Topics[topic] == nil {
			return errors.New("the metadata has no such topic, so the broker would set the directory aside as a stray")
		}
		if strings.EqualFold(strings.TrimSpace(metadata.TopicConfigs[topic][config.RemoteStorageEnable]), "true") {
			return store.ErrTiered // not through Get: --config must not switch it off
		}
		return nil
	}
	tiered := p.Guess(topic, config.RemoteStorageEnable)
	if tiered.Bool() {
		return store.ErrTiered
	}
	if tiered.Assumed && strings.EqualFold(p.static("remote.log.storage.system.enable"), "true") {
		return &UnknownError{config.RemoteStorageEnable, "this broker has tiered storage, and the topic's configs are unknown",
			"pass --config " + config.RemoteStorageEnable + "=false if the topic is not tiered"}
	}
	return nil
}

// CheckLog says why no record may be removed from a log. Call it once there is
// something to remove: on a killed node it reads the unrecovered segments through.
func (p *Policy) CheckLog(log *store.Log) error {
	if err := p.CheckTopic(log.Topic); err != nil {
		return err
	}
	if log.Tiered() { // by its files, or CheckTopic would have said so
		return fmt.Errorf(
			"the log reaches back before its first segment, so it seems that %w; if the broker has no tiered storage, pass --server-properties",
			store.ErrTiered,
		)
	}
	return p.checkReplica(log)
}

// checkReplica refuses a directory that is not the partition's replica as the cluster knows it, or cannot be edited.
func (p *Policy) checkReplica(log *store.Log) error {
	if p.options.Cluster != nil {
		return cmp.Or(p.options.Cluster.checkReplica(log), log.CheckEditable())
	}
	return cmp.Or(CheckTopicID(p.node, log), log.CheckEditable())
}

// Risks returns what the user must confirm before records are removed from this node.
func (p *Policy) Risks(now time.Time) []string {
	var risks []string
	if p.node == nil {
		return nil
	}
	for _, risk := range p.Layers().NearMisses() {
		if !strings.HasSuffix(risk, "?") {
			risk += "."
		}
		risks = append(risks, risk)
	}
	const spreads = "and once it leads, the other replicas lose what it has lost."
	metadata, err := p.node.Metadata()
	switch {
	case err == nil && p.node.Standalone():
	case p.options.Cluster != nil:
		if len(p.options.Overrides) > 0 && p.options.Cluster.Brokers > 1 {
			risks = append(risks,
				"--config takes the place of the cluster's own configs, and the other replicas lose what this one does.")
		}
	case err == nil && len(metadata.VoterIDs) == 0 && len(metadata.Brokers) <= 1:
		risks = append(risks, "Without its server.properties, kdir cannot tell whether this node is part of a larger cluster.")
	case err == nil:
		risks = append(risks, fmt.Sprintf("This node is part of a larger cluster. Its copy of the configs is %s old (%s), %s",
			units.FormatDuration(max(now.Sub(metadata.Time.Time()), 0).Round(time.Second)),
			units.FormatTimestamp(int64(metadata.Time)), spreads))
	case p.ConfiguredForCluster():
		risks = append(risks, "By its server.properties this node is part of a larger cluster, "+spreads)
	}
	return risks
}

// Warnings returns what the user should know about the answers given so far.
func (p *Policy) Warnings() []string {
	var warnings []string
	p.unused.Range(func(key, _ any) bool {
		warnings = append(
			warnings,
			fmt.Sprintf(
				"--config %s does not apply to topics whose own value keeps more records; to override one, name it with --topic",
				key,
			),
		)
		return true
	})
	slices.Sort(warnings)
	return warnings
}

// ConfiguredForCluster reports whether server.properties points to other brokers. It is for a node without readable metadata.
func (p *Policy) ConfiguredForCluster() bool {
	replicated := func(key string) bool { return p.static(key) != "" && p.static(key) != "1" }
	return replicated("default.replication.factor") || replicated("offsets.topic.replication.factor") ||
		p.static("process.roles") == "broker" || strings.Count(p.static("controller.quorum.voters"), "@") > 1
}

func (p *Policy) static(key string) string { return strings.TrimSpace(p.Layers().Static[key]) }

// CheckUploaded says why the oldest segments of a tiered log may not leave its disk.
func (p *Policy) CheckUploaded(log *store.Log, segments int) error {
	if err := p.checkReplica(log); err != nil || segments == 0 {
		return err
	}
	end, err := p.UploadedEnd(log)
	if err == nil && (segments >= len(log.Segments) || log.Segments[segments].Base > end) {
		err = fmt.Errorf("the records from offset %d on are not in remote storage", end)
	}
	return err
}
