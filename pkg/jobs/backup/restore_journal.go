package backup

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/core/config"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/repository"
)

const journalVersion = 1

// journal is all that is needed to finish one topic's restore into a running cluster. It is a file in
// the broker's log dir from just before the partitions get their names until the topic is complete.
// So a second run finishes with what the first one read, whatever snapshots were added since.
type journal struct {
	Version int     `json:"version"`
	Request request `json:"request"`
	// Snapshot is the id that the request came to, if it was one.
	Snapshot string   `json:"snapshot,omitempty"`
	Topic    NewTopic `json:"topic"`
	// ID is zero until the topic is known to be created.
	ID kraft.UUID `json:"topic_id"`
	// Checked is set once the cluster has served the records. From then on the topic is never taken back.
	Checked    bool                `json:"checked"`
	Partitions []placedPartition   `json:"partitions"`
	Commits    []repository.Commit `json:"commits"`
	// Replicas are those that each partition is to have, by its number.
	Replicas [][]int32 `json:"replicas"`
}

// request is what a command asked for.
type request struct {
	From     string `json:"from"`
	Topic    string `json:"topic"`
	Snapshot string `json:"snapshot,omitempty"`
	ToTime   string `json:"to_time,omitempty"`
}

// placedPartition is a log that was written for the broker to load.
type placedPartition struct {
	Number int32 `json:"partition"`
	// Dir is its log dir, by the broker's path.
	Dir string `json:"log_dir"`
	// End includes the Markers that were added.
	Start   record.Offset     `json:"log_start_offset"`
	End     record.Offset     `json:"log_end_offset"`
	Markers int               `json:"added_markers"`
	Bytes   int64             `json:"size_bytes"`
	Digest  store.BatchDigest `json:"digest"`
}

// readJournal returns nil if no restore of the topic is unfinished.
func readJournal(node *store.Node, topic string) (*journal, error) {
	content, path, err := node.RestoreJournal(topic)
	if path == "" || err != nil {
		return nil, err
	}
	j, err := parseJournal(content, topic)
	if err != nil {
		return nil, fmt.Errorf(
			"%s, which an unfinished restore of %s left, cannot be used: %w; delete that file and the topic, and run this again",
			path,
			topic,
			err,
		)
	}
	return j, nil
}

func parseJournal(content []byte, topic string) (*journal, error) {
	j := &journal{}
	switch err := json.Unmarshal(content, j); {
	case err != nil:
		return nil, err
	case j.Version != journalVersion:
		return nil, fmt.Errorf("it has version %d, and this kdir reads version %d", j.Version, journalVersion)
	case j.Topic.Name != topic || int(j.Topic.Partitions) != len(j.Replicas) || j.Topic.Configs == nil ||
		slices.ContainsFunc(j.Replicas, func(replicas []int32) bool { return len(replicas) == 0 }):
		return nil, fmt.Errorf("it does not describe the topic %s", topic)
	}
	for _, p := range j.Partitions {
		if p.Number < 0 || p.Number >= j.Topic.Partitions {
			return nil, fmt.Errorf("its partition %d is out of range", p.Number)
		}
	}
	return j, nil
}

func (j *journal) save(staging *store.Staging) error {
	content, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return staging.PutJournal(j.Topic.Name, append(content, '\n'))
}

// interimConfigs keep a new topic's records as they are, and let its one replica serve them, until the restore is complete.
var interimConfigs = map[string]string{
	config.CleanupPolicy:     "delete",
	config.RetentionMs:       "-1",
	config.RetentionBytes:    "-1",
	config.MinInsyncReplicas: "1",
}

// firstConfigs are those with which the topic is created.
func (j *journal) firstConfigs() map[string]string {
	configs := maps.Clone(j.Topic.Configs)
	maps.Copy(configs, interimConfigs)
	return configs
}

// lastConfigs give the topic its own configs. A nil value deletes one.
func (j *journal) lastConfigs() map[string]*string {
	changes := settingAll(j.Topic.Configs)
	for key := range interimConfigs {
		if _, own := changes[key]; !own {
			changes[key] = nil
		}
	}
	return changes
}
