//go:build interop && full

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
)

func init() {
	wardStages = append(wardStages, (*ward).deadBroker, (*ward).lostQuorum, (*ward).stalledCleaner, (*ward).failedDir,
		(*ward).fullDisk)
}

// place creates a topic of one partition on the given brokers.
func (w *ward) place(topic string, replicas ...int32) {
	w.CreateTopicOn(topic, [][]int32{replicas})
	w.Offsets(topic)
}

// deadBroker takes broker 3 down, out of the cluster, and back in under a throttle.
func (w *ward) deadBroker() {
	third := w.Nodes[2]
	w.place("lone", 3)
	w.place("bulk", 1, 2, 3)
	w.SetConfigs("bulk", "leader.replication.throttled.replicas=*")
	w.live("configs", "alter", "--entity-type", "brokers", "--entity-name", "1",
		"--add-config", "leader.replication.throttled.rate=1", "--yes").OK()
	w.awaitHealth()
	third.Stop()
	found := w.await("broker_down broker 3 offline_partition under_replicated")
	w.t.Log(w.doctor().Stdout)
	liveWant(w.t, w.paste(found.Fix, third).OK().Stdout, "Nothing that was checked keeps the broker from starting")
	liveWant(w.t, w.live("metrics").Stdout, `kdir_broker_up{broker="3"} 0`, `kdir_topic_offline_partitions{topic="lone"} 1`)
	for _, filter := range []string{"--unavailable-partitions", "--under-replicated-partitions", "--under-min-isr-partitions"} {
		w.compareFilter(filter)
	}

	// On its own host, what keeps the broker from starting is the cause.
	w.host = third
	foreign := filepath.Join(third.LogDir(), "lost+found")
	must(w.t, os.Mkdir(foreign, 0o755))
	w.paste(w.await("will_not_start "+foreign+" broker_down").Fix, third, "--yes").OK()
	w.host = w.Nodes[0]

	response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: 3}).RequestWith(w.Context(), w.host.Client().SeedBrokers()[0])
	must(w.t, err)
	must(w.t, kerr.ErrorForCode(response.ErrorCode))
	found = w.await("offline_partition broker 3", "--ignore", "under_replicated")
	liveWant(w.t, w.paste(found.Fix, third).Stdout, "lone")

	// The throttle lets one fetch of a megabyte through every few seconds.
	w.Produce(kafka.Workload{Topic: "bulk", Batches: 400, BatchRecords: 10, ValueBytes: 90_000})
	third.Start()
	w.await("under_replicated bulk")
	w.SetConfigs("bulk", "min.insync.replicas=3")
	w.paste(w.await("under_min_isr bulk").Fix, third, "--yes").OK()
	w.SetConfigs("bulk", "min.insync.replicas=1") // or the later stages would find it again
}

// compareFilter holds a filter of topics describe to the partitions that Kafka's tool lists.
func (w *ward) compareFilter(filter string) {
	theirs := kafka.V4.Tool(w.t, "topics", "--bootstrap-server", w.host.Addr, "--describe", filter).OK().Stdout
	ours := w.live("topics", "describe", filter, "-o", "kafka").Stdout
	for line := range strings.Lines(theirs) {
		if !strings.Contains(ours, line) {
			w.t.Errorf("%s lacks %q:\n%s", filter, line, ours)
		}
	}
	if theirs == "" || len(ours) != len(theirs) {
		w.t.Errorf("%s: Kafka prints\n%s\nand kdir\n%s", filter, theirs, ours)
	}
}

func (w *ward) lostQuorum() {
	w.Controller.Kill()
	found := w.await("no_quorum quorum", "--timeout", "5s")
	liveWant(w.t, w.paste(found.Fix, w.Controller).OK().Stdout, "Nothing that was checked keeps the controller from starting")
	liveWant(w.t, kafka.Kdir(w.t, "metrics", "--bootstrap-server", w.Addr).Exits(1).Stdout, "kdir_quorum_has_leader 0")
	w.Controller.Start()
}

// stalledCleaner gives the cleaner a record of a wrong length, on which it gives the log up. It checks no CRC.
func (w *ward) stalledCleaner() {
	w.CreateReplicatedTopic("profiles", 1, 3, kafka.V4.SegmentBytes(8<<10))
	w.Produce(kafka.Workload{Topic: "profiles", Batches: 100, Keys: 5})
	segments, err := filepath.Glob(filepath.Join(w.host.Dir, "*", "profiles-0", "00000000000000000000.log"))
	must(w.t, err)
	flip := func() {
		data, err := os.ReadFile(segments[0])
		must(w.t, err)
		data[record.HeaderSize] ^= 0x10
		must(w.t, os.WriteFile(segments[0], data, 0))
	}
	flip()
	w.SetConfigs("profiles", "cleanup.policy=compact")
	w.host.WaitForLog("uncleanable")
	found := w.await("cleaner_stalled broker 1", "--stalled-after", "2s")
	liveWant(w.t, w.paste(found.Fix, w.host).Stdout, "damaged")
	w.host.Stop()
	flip()
	w.host.Start()
	w.awaitHealth("--stalled-after", "2s")
}

func (w *ward) failedDir() {
	broker := w.Nodes[1]
	w.CreateReplicatedTopic("spread", 6, 3)
	dir := broker.LogDirs()[1]
	must(w.t, os.Rename(dir, dir+".gone"))
	found := w.await("log_dir_offline broker 2:" + dir + " under_replicated")
	liveWant(w.t, w.paste(found.Fix, broker).Exits(3).Stdout, "second")
	broker.Stop()
	must(w.t, os.Rename(dir+".gone", dir))
	broker.Start()
}

func (w *ward) fullDisk() {
	volume, err := kafka.SmallVolume(w.t, 400<<20)
	must(w.t, err)
	broker := w.Nodes[2]
	dir := broker.LogDirs()[1]
	broker.Stop()
	kafka.Run(w.t, exec.CommandContext(w.t.Context(), "cp", "-a", dir, volume)).OK()
	must(w.t, os.RemoveAll(dir))
	must(w.t, os.Symlink(filepath.Join(volume, "second"), dir))
	broker.Start()
	var space syscall.Statfs_t
	must(w.t, syscall.Statfs(volume, &space))
	ballast := filepath.Join(volume, "ballast")
	must(w.t, os.WriteFile(ballast, make([]byte, space.Bavail*uint64(space.Bsize)-10<<20), 0o644))
	found := w.await("disk_filling broker 3:" + dir)
	liveWant(w.t, w.paste(found.Fix, broker).OK().Stdout, "second")
	w.live("capacity", "check", "--free-space-warn", "20MB").Exits(3)
	must(w.t, os.Remove(ballast))
}
