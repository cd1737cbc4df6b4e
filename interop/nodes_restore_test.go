//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kdir/interop/internal/kafka"
)

// kdirAsRoot prepares for a writing, without the handicap of the kind's user.
func (s *site) kdirAsRoot(args ...string) kafka.Result {
	for _, setting := range s.broker.Overrides {
		args = append(args, "--override", setting)
	}
	return kafka.Kdir(s.t, append(args, "--server-properties", s.broker.Properties)...)
}

// backUpLone returns a backup of a topic whose one replica is on the first broker.
func (s *site) backUpLone() string {
	// The test's own temporary directory is closed to other users.
	parent, err := os.MkdirTemp("", "kdir-backup-")
	must(s.t, err)
	s.t.Cleanup(func() { _ = os.RemoveAll(parent) })
	must(s.t, os.Chmod(parent, 0o755))
	dir := filepath.Join(parent, "backup")
	s.kdirAsRoot("topics", "backup", "--topic", "trimmed-lone", "--to", dir).OK()
	return dir
}

// restoreBesideBroker must work on every kind of node, whatever a stopped one refuses.
func (s *site) restoreBesideBroker(backup string, want []kafka.Record) {
	if strings.HasPrefix(s.kind.name, "container") {
		shareWithGroup(s)
	}
	s.broker.Kdir("topics", "restore", "--from", backup, "--as", "running", "--bootstrap-server", s.Addr,
		"--replication-factor", fmt.Sprint(len(s.Nodes)), "--yes").OK()
	if diff := kafka.Diff(renamed(want, "running"), s.Consume(kafka.Uncommitted, "running")); diff != "" {
		s.t.Errorf("restored beside the running broker: %s", diff)
	}
	s.CheckWritable("running")
	s.broker.CheckLog(newReplicaNoise...)
}

func restoreLone(s *site) attempt {
	dir := s.backUpLone()
	return attempt{args: "--as restored --from " + dir, worked: func(kafka.Result) {
		s.want.records["restored"], s.want.partitions["restored"] = renamed(s.want.records["trimmed-lone"], "restored"), 1
	}}
}

func renamed(records []kafka.Record, topic string) []kafka.Record {
	records = slices.Clone(records)
	for i := range records {
		records[i].Topic = topic
	}
	return records
}

func undeleteCompacted(s *site) attempt {
	// A node that cannot delete a topic cannot undelete one either.
	if s.kdirAsRoot("topics", "delete", "--topic", "compacted", "--delete-delay=1h", "--yes").Code == 0 {
		delete(s.want.partitions, "compacted")
	}
	return attempt{args: "--topic compacted", worked: func(kafka.Result) { s.want.partitions["compacted"] = 1 }}
}
