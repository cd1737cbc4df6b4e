//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// firstBackup times a backup into an empty directory.
func firstBackup(t *testing.T, args ...string) cost {
	to := filepath.Join(t.TempDir(), "backup")
	defer func() { must(t, os.RemoveAll(to)) }()
	return bestOf(3, func() cost {
		must(t, os.RemoveAll(to))
		syscall.Sync()
		return measure(t, kafka.KdirCommand(t, append([]string{"topics", "backup", "--to", to}, args...)...))
	})
}

func TestBackupOverTheNetwork(t *testing.T) {
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	node := kafka.Open(t, kafka.V4, workload(t, record.LZ4).Copy(t).Dir)
	node.Start()
	source, key := []string{"--bootstrap-server", node.Addr}, storetest.OK(age.GenerateX25519Identity()).Recipient().String()
	firstBackup(t, source...) // the broker compiles the code that serves both
	plain := firstBackup(t, source...)
	report(t, row{
		Name: "topics backup, live, lz4", Peer: "kcat -C", Aim: fasterBy(4), MaxMemory: 100e6, Kdir: plain,
		PeerTime: timeTool(t, "kcat", "-C", "-e", "-q", "-b", node.Addr, "-t", workloadTopic,
			"-X", "fetch.wait.max.ms=10", "-X", "queued.min.messages=10000000", "-X", "queued.max.messages.kbytes=2097151"),
	})
	report(t, row{
		Name: "topics backup, live, lz4, encrypted", Peer: "the same, not encrypted", Aim: within(1.5), MaxMemory: 100e6,
		Kdir: firstBackup(t, append(source, "--recipient", key)...), PeerTime: plain.Time,
	})
}

// Every one of the earlier runs has found a new record in every partition. The daily check for missing files is not timed.
func TestBackupAfterManySnapshots(t *testing.T) {
	const topicCount, partitions, snapshots = 10, 100, 1000
	event := func(offset record.Offset) record.Record {
		return record.Record{Offset: offset, Timestamp: record.TimestampOf(time.Now()), Value: []byte("a value of no interest")}
	}
	topics := make([]storetest.Topic, topicCount)
	for i := range topics {
		topics[i] = storetest.Topic{
			Name:       fmt.Sprint("topic-", i),
			Partitions: partitions,
			Fill:       func(l *storetest.Log) { l.Add(event(0)) },
		}
	}
	data, to := generate(t, "thousand-partitions", topics...).Copy(t), filepath.Join(t.TempDir(), "backup")
	backUp := func() cost {
		return measure(t, kafka.KdirCommand(t, "topics", "backup", "--server-properties", data.Properties(), "--to", to))
	}
	segments, builder := data.Segments(t, "topic-*"), record.NewBuilder()
	for offset := record.Offset(1); offset < snapshots; offset++ {
		backUp()
		builder.Reset(record.Template(offset, 0))
		builder.Add(event(offset))
		batch := storetest.OK(builder.Finish())
		for _, path := range segments {
			file := storetest.OK(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))
			storetest.OK(file.Write(batch.Raw))
			must(t, file.Close())
		}
	}
	backUp()
	kafka.Kdir(t, "segments", "repair", "--server-properties", data.Properties(), "--yes").OK() // the indexes
	syscall.Sync()
	late := bestOf(5, backUp)
	to = filepath.Join(t.TempDir(), "backup")
	backUp()
	report(t, row{
		Name:      "topics backup, nothing new, 1,000 partitions, 1,000 snapshots",
		Peer:      "the same with one snapshot",
		Aim:       within(1.5),
		MaxMemory: 100e6,
		Kdir:      late,
		PeerTime:  bestOf(5, backUp).Time,
	})
}
