package storetest

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"kdir/store/internal/checkpoint"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Node describes a single KRaft node, on which Kafka 3.9 and 4.4 both start.
type Node struct {
	Topics []Topic
	// Killed leaves out the clean-stop marker and the recovery points.
	Killed bool
	// Properties are more lines for server.properties.
	Properties string
}

// Topic describes a topic.
type Topic struct {
	Name       string
	Partitions int // 1 if unset
	Configs    map[string]string
	// Fill writes one partition's log. Without it the log is empty.
	Fill func(*Log)
	// Outages is how often the metadata log shows that each partition lost its leader and got it back.
	Outages int
}

const (
	builtNodeID = 1
	builtQuorum = `{"clusterId":"","leaderId":-1,"leaderEpoch":1,"votedId":-1,"appliedOffset":0,"currentVoters":[{"voterId":1}],"data_version":0}`
	builtServer = `process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093
controller.quorum.voters=1@127.0.0.1:9093
log.dirs=data
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
`
)

// Build writes a node into a temporary directory, laid out like a fixture:
// server.properties beside data/.
func Build(t testing.TB, node Node) string {
	t.Helper()
	dir := t.TempDir()
	BuildIn(t, dir, node)
	return dir
}

// BuildIn is Build for a directory of the caller's.
func BuildIn(t testing.TB, dir string, node Node) {
	t.Helper()
	data, directoryID := filepath.Join(dir, "data"), kraft.NewUUID()
	metadata := newLog(t, filepath.Join(data, "__cluster_metadata-0"), kraft.MetadataTopicID, 1)
	metadata.appendMetadata(&kraft.FeatureLevelRecord{Name: kraft.FeatureMetadataVersion, Level: kraft.Level39})
	starts, ends := checkpoint.Offsets{}, checkpoint.Offsets{}
	for _, topic := range node.Topics {
		id := kraft.NewUUID()
		var epochs []int32
		for i := range topic.count() {
			log := newLog(t, filepath.Join(data, fmt.Sprintf("%s-%d", topic.Name, i)), id, 0)
			log.Partition = i
			if topic.Fill != nil {
				topic.Fill(log)
			}
			log.close()
			epochs = append(epochs, log.Epoch)
			key := checkpoint.Key{Topic: topic.Name, Partition: i}
			ends[key] = log.End
			if log.Start > 0 {
				starts[key] = log.Start
			}
		}
		metadata.appendMetadata(topic.records(id, directoryID, epochs)...)
		for range topic.Outages {
			metadata.appendMetadata(topic.elections(id, kraft.NoLeader)...)
			metadata.appendMetadata(topic.elections(id, builtNodeID)...)
		}
	}
	metadata.close()
	write(t, filepath.Join(data, "__cluster_metadata-0", "quorum-state"), []byte(builtQuorum))

	write(t, filepath.Join(dir, "server.properties"), []byte(builtServer+node.Properties))
	write(t, filepath.Join(data, "meta.properties"),
		fmt.Appendf(nil, "version=1\nnode.id=%d\ncluster.id=%s\ndirectory.id=%s\n", builtNodeID, kraft.NewUUID(), directoryID))
	write(t, filepath.Join(data, "log-start-offset-checkpoint"), starts.Encode())
	write(t, filepath.Join(data, "replication-offset-checkpoint"), ends.Encode())
	if !node.Killed {
		write(t, filepath.Join(data, "recovery-point-offset-checkpoint"), ends.Encode())
		write(t, filepath.Join(data, ".kafka_cleanshutdown"), []byte(`{"version":0,"brokerEpoch":-1}`))
	}
}

func (topic Topic) count() int32 { return int32(cmp.Or(topic.Partitions, 1)) }

func (topic Topic) records(id, directory kraft.UUID, epochs []int32) []kraft.Encodable {
	records := []kraft.Encodable{&kraft.TopicRecord{Name: topic.Name, ID: id}}
	for _, key := range slices.Sorted(maps.Keys(topic.Configs)) {
		records = append(records,
			&kraft.ConfigRecord{Resource: kraft.ResourceTopic, Name: topic.Name, Key: key, Value: new(topic.Configs[key])})
	}
	only := []int32{builtNodeID}
	for i := range topic.count() {
		records = append(records, &kraft.PartitionRecord{TopicID: id, Partition: kraft.Partition{
			Index:       i,
			Replicas:    only,
			ISR:         only,
			Leader:      builtNodeID,
			LeaderEpoch: epochs[i],
			Directories: []kraft.UUID{directory},
		}})
	}
	return records
}

func (topic Topic) elections(id kraft.UUID, leader int32) (records []kraft.Encodable) {
	for i := range topic.count() {
		records = append(records, &kraft.PartitionChangeRecord{TopicID: id, Index: i, Leader: &leader})
	}
	return records
}

func (l *Log) appendMetadata(records ...kraft.Encodable) {
	var batch Batch
	now := record.TimestampOf(time.Now()) // a 3.9 controller refuses a batch with two times
	for _, r := range records {
		batch.Records = append(batch.Records, record.Record{Timestamp: now, Value: r.Encode(kraft.Level39)})
	}
	l.Append(batch)
}

func write(t testing.TB, path string, data []byte) {
	t.Helper()
	Must(t, os.WriteFile(path, data, 0o644))
}
