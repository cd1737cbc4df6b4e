package logdirs

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
)

// The JSON of kafka-log-dirs, with the fields in the order that it prints them.
type (
	kafkaReport struct {
		Brokers []kafkaBroker `json:"brokers"`
		Version int           `json:"version"`
	}
	kafkaBroker struct {
		Broker  int32      `json:"broker"`
		LogDirs []kafkaDir `json:"logDirs"`
	}
	kafkaDir struct {
		Partitions []kafkaReplica `json:"partitions"`
		Error      *string        `json:"error"`
		LogDir     string         `json:"logDir"`
	}
	kafkaReplica struct {
		Partition string `json:"partition"`
		Size      int64  `json:"size"`
		OffsetLag int64  `json:"offsetLag"`
		IsFuture  bool   `json:"isFuture"`
	}
)

// PrintKafka prints what `kafka-log-dirs --describe` does.
func (d *Description) PrintKafka(w io.Writer) {
	report := kafkaReport{Brokers: []kafkaBroker{}, Version: 1}
	var ids []string
	for _, dir := range d.snapshot.Dirs {
		at := slices.IndexFunc(report.Brokers, func(b kafkaBroker) bool { return b.Broker == dir.Broker.Value })
		if at < 0 {
			at = len(report.Brokers)
			report.Brokers = append(report.Brokers, kafkaBroker{dir.Broker.Value, []kafkaDir{}})
			ids = append(ids, ui.Int(dir.Broker.Value))
		}
		if !dir.MetadataOnly {
			report.Brokers[at].LogDirs = append(report.Brokers[at].LogDirs, d.kafkaDir(&dir))
		}
	}
	fmt.Fprintf(w, "Querying brokers for log directories information\nReceived log directory information from brokers %s\n",
		strings.Join(ids, ","))
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(report) // the renderer reports a failed write
}

func (d *Description) kafkaDir(dir *view.Dir) kafkaDir {
	result := kafkaDir{Partitions: []kafkaReplica{}, LogDir: dir.Path}
	if absolute, err := filepath.Abs(dir.Path); err == nil {
		result.LogDir = absolute
	}
	if dir.Offline {
		result.Error = new("org.apache.kafka.common.errors.KafkaStorageException")
	}
	for _, p := range d.snapshot.In(dir) {
		result.Partitions = append(result.Partitions, kafkaReplica{Partition: p.String(), Size: p.SizeBytes.Value})
	}
	for _, l := range dir.Leftovers {
		if l.Kind == view.FutureCopy {
			result.Partitions = append(result.Partitions, kafkaReplica{l.String(), l.SizeBytes, l.OffsetLag, true})
		}
	}
	return result
}
