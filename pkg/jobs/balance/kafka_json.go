package balance

import (
	"encoding/json"
	"io"

	"kdir/pkg/core/placement"
	"kdir/store"
)

// assignment is one partition in the JSON of kafka-reassign-partitions.
type assignment struct {
	store.TopicPartition
	Replicas []int32  `json:"replicas"`
	LogDirs  []string `json:"log_dirs"`
}

func assignmentOf(c *placement.Cluster, was, now *placement.Partition) assignment {
	a := assignment{TopicPartition: now.TopicPartition, Replicas: now.Brokers()}
	for _, r := range now.Replicas {
		if old := was.On(r.Broker); old != nil && old.Dir == r.Dir || len(c.Broker(r.Broker).Dirs) < 2 {
			r.Dir = "any"
		}
		a.LogDirs = append(a.LogDirs, r.Dir)
	}
	return a
}

// PrintKafka implements ui.KafkaResult.
func (r *Report) PrintKafka(w io.Writer) {
	_ = json.NewEncoder(w).Encode(struct { // Render reports a failed write
		Version    int          `json:"version"`
		Partitions []assignment `json:"partitions"`
	}{1, append([]assignment{}, r.assignments...)})
}
