//go:build interop && full

package interop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// TestRestoreAfterAccidents has each accident happen under transactional load and
// frequent backups, and restores into the running cluster after each.
func TestRestoreAfterAccidents(t *testing.T) {
	t.Parallel()
	eager := append(strings.Fields(kafka.RunRetention+" "+kafka.RunCleaner), twoDirs, "log.retention.check.interval.ms=1000",
		"log.cleaner.backoff.ms=1000")
	for _, kind := range []struct {
		name              string
		version           kafka.Version
		zooKeeper, bucket bool
	}{
		{name: "4.4", version: kafka.V4},
		{name: "3.9", version: kafka.V3},
		{name: "3.3", version: kafka.V33},
		{name: "ZooKeeper", version: kafka.V3, zooKeeper: true},
		{name: "encrypted bucket", version: kafka.V4, bucket: true},
	} {
		t.Run(kind.name, func(t *testing.T) {
			d := &backedUpCluster{t: t, version: kind.version, place: filepath.Join(t.TempDir(), "backup")}
			if kind.bucket {
				d.useBucket()
			}
			if kind.zooKeeper {
				d.Cluster = kafka.StartSeveralWithZooKeeper(t, 3, append(eager, "zookeeper.session.timeout.ms=60000")...)
			} else {
				d.Cluster = kafka.StartDedicated(t, kind.version, 3, eager...)
			}
			awaitAllBrokers(t, d.Cluster)
			d.awaitBystander = startBystander(t, d.Cluster)
			d.backups = startBackups(t, func() *exec.Cmd { return d.backup("-o", "json") })
			for _, accident := range []func(){d.retentionMistake, d.garbage, d.recreation, d.killedRestores, d.uncleanElection, d.killedBroker} {
				accident()
			}
		})
	}
}

// backedUpCluster is backed up all the time.
type backedUpCluster struct {
	*kafka.Cluster
	t              *testing.T
	version        kafka.Version
	backups        *backupJob
	awaitBystander func()

	place                     string
	env, encrypting, decrypts []string
}

func (d *backedUpCluster) useBucket() {
	bucket, keyFile := kafka.StartBucket(d.t), filepath.Join(d.t.TempDir(), "key.txt")
	key, err := age.GenerateX25519Identity()
	must(d.t, err)
	must(d.t, os.WriteFile(keyFile, []byte(key.String()+"\n"), 0o600))
	d.place, d.env = bucket.URL, bucket.Env
	d.encrypting, d.decrypts = []string{"--recipient", key.Recipient().String()}, []string{"--identity", keyFile}
}

func (d *backedUpCluster) backup(args ...string) *exec.Cmd {
	command := kafka.KdirCommand(
		d.t,
		slices.Concat([]string{"topics", "backup", "--bootstrap-server", d.Addr, "--to", d.place}, d.encrypting, args)...)
	command.Env = append(command.Env, d.env...)
	return command
}

// restore runs on the first broker's host.
func (d *backedUpCluster) restore(topic string, args ...string) *exec.Cmd {
	command := d.Nodes[0].KdirCommand(
		slices.Concat(
			[]string{"topics", "restore", "--bootstrap-server", d.Addr, "--from", d.place, "--topic", topic},
			d.decrypts,
			args,
		)...)
	command.Env = append(command.Env, d.env...)
	return command
}

// account is a topic under load, and what was true of it before the accident.
type account struct {
	*bank
	topic, group string
	// seen are the records that a consumer had read, and positions where the group was, by partition.
	seen      []kafka.Record
	positions []int64
	// snapshot was made after that, and moment is later still.
	snapshot string
	moment   time.Time
}

func (d *backedUpCluster) open(topic string, configs ...string) *account {
	d.CreateReplicatedTopic(topic, bankPartitions, 3, append(configs, "min.insync.replicas=2")...)
	return d.load(topic)
}

func (d *backedUpCluster) load(topic string) *account {
	d.t.Logf("%s: %s", time.Now().Format(time.TimeOnly), topic)
	a := &account{bank: startBank(d.t, d.Cluster, topic, topic), topic: topic, group: topic + "-readers"}
	a.await(10)
	d.backups.next()
	return a
}

// observe fixes what a restore must bring back, while the load goes on.
func (d *backedUpCluster) observe(a *account) {
	a.await(10)
	a.seen, a.positions = d.Consume(kafka.Committed, a.topic), make([]int64, bankPartitions)
	for _, r := range a.seen {
		a.positions[r.Partition] = r.Offset
	}
	commitGroupOffsets(d.t, &d.Clients, a.group, a.topic, a.positions...)
	a.snapshot = d.backups.next()
	a.await(20)
	a.moment = time.Now()
}

func (a *account) toTime() []string {
	return []string{"--to-time", a.moment.UTC().Format("2006-01-02T15:04:05.000Z")}
}

// verifyServed has Java consumers read a restored topic.
func (d *backedUpCluster) verifyServed(a *account, restored string, replicas int, notAfter time.Time) {
	t := d.t
	t.Helper()
	java, ledger := javaClients(t, d.version, d.Addr, restored, "all", "positions="+a.group), a.written()
	got, legs := map[place]string{}, map[string]int{}
	for _, line := range java["record"] {
		var at place
		var stamp int64
		var value string
		_, err := fmt.Sscan(line, &at.partition, &at.offset, &stamp, &value)
		must(t, err)
		transfer, _, _ := strings.Cut(value, "/")
		got[at], legs[transfer] = value, legs[transfer]+1
		if ledger[at] != value || stamp > notAfter.UnixMilli() {
			t.Fatalf("%s has %q at %+v, stamped %d; the producer committed %q there, and the restore is to %d", restored,
				value, at, stamp, ledger[at], notAfter.UnixMilli())
		}
	}
	for transfer, count := range legs {
		if count != 2 {
			t.Errorf("%s has %d of the 2 records of %s", restored, count, transfer)
		}
	}
	for _, r := range a.seen {
		if at := (place{r.Partition, r.Offset}); got[at] != string(r.Value) {
			t.Fatalf("%s has %q at %+v, where a consumer had read %q", restored, got[at], at, r.Value)
		}
	}
	var positions []string
	for partition, offset := range a.positions {
		positions = append(positions, fmt.Sprint(partition, " ", offset))
	}
	if slices.Sort(java["position"]); len(a.seen) == 0 || !slices.Equal(java["position"], positions) {
		t.Errorf("in %s the group goes on at %v, want %v after %d records", restored, java["position"], positions, len(a.seen))
	}
	topics := d.TopicDetails(restored)
	for _, p := range topics[restored].Partitions {
		if len(p.Replicas) != replicas {
			t.Errorf("%s has the partition %+v, want %d replicas", restored, p, replicas)
		}
	}
	t.Logf("Java read %d records of %s in %d whole transfers; %d were seen before the accident", len(got), restored,
		len(legs), len(a.seen))
	requireNoRestoreDebris(t, d.Nodes[0].Dir)
	d.CheckWritable(restored)
	d.awaitBystander()
}

// delete keeps the cluster and its backups small.
func (d *backedUpCluster) delete(topics ...string) {
	for _, topic := range topics {
		kafka.Kdir(d.t, "topics", "delete", "--bootstrap-server", d.Addr, "--topic", topic, "--yes").OK()
		kafka.Eventually(d.t, "the deletion of "+topic, func() error {
			for _, node := range d.Nodes {
				if left, _ := filepath.Glob(filepath.Join(node.Dir, "*", topic+"-?")); node.Running() &&
					(len(left) > 0 || slices.Contains(node.Topics(), topic)) {
					return fmt.Errorf("%s still has it", node.Addr)
				}
			}
			// Under ZooKeeper the name stays taken for a moment longer.
			answers, err := d.Admin().ValidateCreateTopics(d.Context(), 1, 1, nil, topic)
			return errors.Join(err, answers.Error())
		})
	}
}

// awaitLoss waits until the topic no longer has a record that was seen.
func (d *backedUpCluster) awaitLoss(a *account, r kafka.Record) {
	kafka.Eventually(d.t, "the accident to cost a record", func() error {
		if d.Offsets(a.topic)[r.Partition].Start > r.Offset {
			return nil
		}
		if slices.ContainsFunc(d.Consume(kafka.Uncommitted, a.topic),
			func(held kafka.Record) bool { return string(held.Value) == string(r.Value) }) {
			time.Sleep(time.Second) // reading it all is expensive
			return errors.New("it is still there")
		}
		return nil
	})
}

func (d *backedUpCluster) retentionMistake() {
	a := d.open("expired")
	d.observe(a)
	d.SetConfigs(a.topic, "retention.ms=1")
	kafka.Eventually(d.t, "retention", func() error {
		if start := d.Offsets(a.topic)[0].Start; start <= a.positions[0] {
			return fmt.Errorf("the log starts at %d", start)
		}
		return nil
	})
	d.backups.next()
	a.stop()
	d.delete(a.topic)
	kafka.Run(d.t, d.restore(a.topic, "--snapshot", a.snapshot)).OK()
	d.verifyServed(a, a.topic, 3, a.moment)
	if configs := d.Configs(a.topic); configs["retention.ms"] != "604800000" || configs["min.insync.replicas"] != "2" {
		d.t.Errorf("the configs are %v", configs)
	}
	d.delete(a.topic)
}

func (d *backedUpCluster) garbage() {
	a := d.open("compacted", "cleanup.policy=compact", "segment.ms=2000", "min.cleanable.dirty.ratio=0.01")
	d.observe(a)
	spoiler := d.Client()
	var garbage []*kgo.Record
	for _, r := range a.seen {
		garbage = append(
			garbage,
			&kgo.Record{
				Topic:     a.topic,
				Partition: r.Partition,
				Key:       r.Key,
				Value:     []byte("garbage"),
				Timestamp: a.moment.Add(time.Millisecond),
			},
		)
	}
	must(d.t, spoiler.ProduceSync(d.Context(), garbage...).FirstErr())
	d.awaitLoss(a, a.seen[0])
	d.backups.next()
	kafka.Run(d.t, d.restore(a.topic, append(a.toTime(), "--as", "good-values")...)).OK()
	a.stop()
	d.verifyServed(a, "good-values", 3, a.moment)
	if policy := d.Configs("good-values")["cleanup.policy"]; policy != "compact" {
		d.t.Errorf("the policy is %s", policy)
	}
	d.delete(a.topic, "good-values")
}

func (d *backedUpCluster) recreation() {
	a := d.open("remade")
	d.observe(a)
	a.stop()
	d.delete(a.topic)
	d.CreateReplicatedTopic(a.topic, bankPartitions, 3)
	successor := startBank(d.t, d.Cluster, a.topic, "successor")
	successor.await(10)
	d.backups.next()
	kafka.Run(d.t, d.restore(a.topic, append(a.toTime(), "--as", "predecessor")...)).OK()
	successor.stop()
	d.verifyServed(a, "predecessor", 3, a.moment)
	d.delete(a.topic, "predecessor")
}

// killedRestores ends a restore while it stages, while it checks and while it replicates, and runs it again each time.
func (d *backedUpCluster) killedRestores() {
	a := d.open("resumed")
	d.observe(a)
	a.stop()
	args := []string{"--snapshot", a.snapshot, "--as", "finished"}
	killAt := func(what string, reached func() bool, more ...string) {
		run := d.restore(a.topic, append(more, args...)...)
		must(d.t, run.Start())
		kafka.Eventually(d.t, what, func() error {
			if !reached() {
				return errors.New("the restore is not there yet")
			}
			return nil
		})
		must(d.t, run.Process.Kill())
		if err := run.Wait(); err == nil || run.ProcessState.Exited() {
			d.t.Logf("the restore had ended by itself before %s: %v", what, err)
		}
	}
	has := func(pattern string) func() bool {
		return func() bool {
			found, _ := filepath.Glob(filepath.Join(d.Nodes[0].Dir, "*", pattern))
			return len(found) > 0
		}
	}
	killAt("the staging", has("__kdir_restore*"), "--rate", "5kB")
	killAt("the check", has("finished-0/partition.metadata"), "--rate", "5kB")
	killAt("the replication", func() bool {
		if !has("kdir-restore-*.json")() {
			return true
		}
		moving, err := d.Nodes[0].Admin().ListTopics(d.Context(), "finished")
		return err == nil && len(moving["finished"].Partitions[0].Replicas) > 1
	})
	kafka.Run(d.t, d.restore(a.topic, args...)).OK()
	d.verifyServed(a, "finished", 3, a.moment)
	if configs := d.Configs("finished"); configs["retention.ms"] != "604800000" || configs["min.insync.replicas"] != "2" {
		d.t.Errorf("the configs are %v", configs)
	}
	d.delete(a.topic, "finished")
}

func (d *backedUpCluster) uncleanElection() {
	const topic = "truncated"
	ahead, behind := d.Nodes[1], d.Nodes[2]
	d.CreateTopicOn(topic, slices.Repeat([][]int32{{2, 3}}, bankPartitions))
	d.Offsets(topic)
	a := d.load(topic)
	behind.Stop()
	d.observe(a)
	a.stop()
	ahead.Stop()
	behind.Start()
	kafka.Eventually(d.t, "the unclean election", func() error {
		result := kafka.Kdir(d.t, "replicas", "elect", "--unclean", "--topic", topic, "--bootstrap-server", d.Nodes[0].Addr,
			"--yes")
		topics, err := d.Nodes[0].Admin().ListTopics(d.Context(), topic)
		for _, p := range topics[topic].Partitions {
			if p.Leader != 3 {
				return errors.Join(err, fmt.Errorf("broker %d leads: %s", p.Leader, result.Stderr))
			}
		}
		return err
	})
	ahead.Start()
	awaitAllBrokers(d.t, d.Cluster)
	d.awaitLoss(a, a.seen[len(a.seen)-1])
	successor := startBank(d.t, d.Cluster, topic, "after-the-election")
	successor.await(10)
	d.backups.next()
	kafka.Run(d.t, d.restore(topic, append(a.toTime(), "--as", "untruncated")...)).OK()
	successor.stop()
	d.verifyServed(a, "untruncated", 2, a.moment)
	d.delete(topic, "untruncated")
}

// killedBroker comes last, since the broker stays down.
func (d *backedUpCluster) killedBroker() {
	a := d.open("orphaned")
	d.observe(a)
	slow := d.backup("--rate", "2kB")
	must(d.t, slow.Start())
	a.await(5)
	d.Nodes[2].Kill()
	d.t.Logf("the backup that lost a broker ended with: %v", slow.Wait())
	a.await(10)
	d.backups.next()
	args := []string{"--as", "adopted"}
	liveWant(d.t, kafka.Run(d.t, d.restore(a.topic, args...)).Exits(1).Stderr, "2 replicas instead of 3", "--yes")
	kafka.Run(d.t, d.restore(a.topic, append(args, "--yes")...)).OK()
	a.stop()
	d.verifyServed(a, "adopted", 2, time.Now())
	verify := kafka.KdirCommand(d.t, append([]string{"backups", "verify", "--from", d.place}, d.decrypts...)...)
	verify.Env = append(verify.Env, d.env...)
	kafka.Run(d.t, verify).OK()
}
