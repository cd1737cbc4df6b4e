//go:build interop && full

package interop

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"kdir/interop/internal/kafka"
)

// ward is a dedicated controller and three brokers, on which faults are staged in turn.
type ward struct {
	*kafka.Cluster
	t *testing.T
	// host is the broker whose files doctor sees beside the cluster.
	host *kafka.Node
}

// wardStages each leave the cluster healthy. The full tag adds those that restart brokers.
var wardStages = []func(*ward){
	(*ward).healthyUnderLoad,
	(*ward).hangingTransaction,
	(*ward).stalledGroup,
	(*ward).blockedRetention,
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	// Without verification a broker takes records for a transaction that no coordinator knows, as all did before 3.6.
	props := strings.Fields(
		kafka.RunRetention + " " + kafka.RunCleaner + " log.dirs=data,second transaction.partition.verification.enable=false",
	)
	w := &ward{Cluster: kafka.StartDedicated(t, kafka.V4, 3, props...), t: t}
	w.host = w.Nodes[0]
	for _, stage := range wardStages {
		stage(w)
		w.awaitHealth()
	}
}

type diagnosis struct {
	Kind, Severity, Subject, Message, Fix string
	Effects                               []diagnosis
}

// doctor leaves out the leaders, which take minutes to move back after a restart.
func (w *ward) doctor(args ...string) kafka.Result {
	usual := []string{
		"doctor",
		"--bootstrap-server",
		w.Addr,
		"--timeout",
		"1m",
		"--free-space-warn",
		"20MB",
		"--ignore",
		"leader_imbalance",
	}
	return w.host.Kdir(slices.Concat(usual, args)...)
}

func (w *ward) live(args ...string) kafka.Result {
	return kafka.Kdir(w.t, append(args, "--bootstrap-server", w.Addr, "--timeout", "1m")...)
}

func (w *ward) awaitHealth(args ...string) {
	w.t.Helper()
	kafka.Eventually(w.t, "doctor to find nothing", func() error {
		if result := w.doctor(args...); result.Code != 0 {
			return errors.New(result.Stdout + result.Stderr)
		}
		return nil
	})
}

// await returns the only finding, once it is the one that want spells as "kind subject effect...".
func (w *ward) await(want string, args ...string) (found diagnosis) {
	w.t.Helper()
	kafka.Eventually(w.t, "doctor to find "+want, func() error {
		var report struct{ Findings []diagnosis }
		result := w.doctor(append(args, "-o", "json")...)
		if result.Code == 3 {
			result.JSON(&report)
		}
		if len(report.Findings) == 1 {
			found = report.Findings[0]
			got := found.Kind + " " + found.Subject
			for _, effect := range found.Effects {
				got += " " + effect.Kind
			}
			if got == want {
				return nil
			}
		}
		return errors.New(result.Stdout + result.Stderr)
	})
	w.t.Logf("%s: %s\n%s", want, found.Message, found.Fix)
	return found
}

// paste runs a suggested command, on a node's host if it asks for that node's file.
func (w *ward) paste(fix string, on *kafka.Node, more ...string) kafka.Result {
	words := strings.Fields(strings.Replace(fix, "FILE", on.Properties, 1))[1:]
	return kafka.Kdir(w.t, append(words, more...)...)
}

func (w *ward) commit(group, topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	kafka.Eventually(w.t, "a commit", func() error { return w.Admin().CommitAllOffsets(w.Context(), group, offsets) })
}

func (w *ward) healthyUnderLoad() {
	small := kafka.V4.SegmentBytes(32 << 10)
	w.CreateReplicatedTopic("rolling", 3, 3, small, "retention.bytes=300000")
	w.CreateReplicatedTopic("compacted", 3, 3, small, "cleanup.policy=compact")
	w.CreateReplicatedTopic("ledger", 3, 3, "retention.bytes=10000000")
	ctx, stop := context.WithCancel(w.t.Context())
	var load sync.WaitGroup
	var clients []*kgo.Client
	var commits [3]atomic.Int64
	repeat := func(client *kgo.Client, step func(client *kgo.Client, n int)) {
		clients = append(clients, client)
		load.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				step(client, n)
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
	send := func(client *kgo.Client, topic string, n int) {
		client.ProduceSync(w.t.Context(),
			&kgo.Record{Topic: topic, Partition: int32(n % 3), Key: fmt.Append(nil, n%10), Value: make([]byte, 4000)})
	}
	repeat(w.Client(kgo.ProducerBatchCompression(kgo.NoCompression())), func(client *kgo.Client, n int) {
		send(client, "rolling", n)
		send(client, "compacted", n)
	})
	repeat(w.Client(kgo.TransactionalID("ledger")), func(client *kgo.Client, n int) {
		if client.BeginTransaction() == nil {
			send(client, "ledger", n)
			if client.EndTransaction(w.t.Context(), n%5 != 0) == nil {
				commits[2].Add(1)
			}
		}
	})
	for i, protocol := range []kgo.Opt{kgo.Balancers(kgo.RangeBalancer()), kgo.ServerSideBalancer()} {
		member := w.Client(protocol, kgo.ConsumerGroup(fmt.Sprint("readers-", i)),
			kgo.ConsumeTopics("rolling", "compacted", "ledger"))
		repeat(member, func(client *kgo.Client, _ int) {
			if client.PollFetches(ctx).NumRecords() > 0 && client.CommitUncommittedOffsets(ctx) == nil {
				commits[i].Add(1)
			}
		})
	}
	kafka.Eventually(w.t, "the load", func() error {
		if min(commits[0].Load(), commits[1].Load(), commits[2].Load()) < 3 {
			return errors.New("not every client has committed")
		}
		return nil
	})
	w.awaitHealth()
	w.host.WaitForLog("cleaned log compacted-")
	for run := range 50 {
		if result := w.doctor("--quiet"); result.Code != 0 || result.Stdout+result.Stderr != "" {
			w.t.Errorf("run %d on a healthy cluster exits %d:\n%s%s", run, result.Code, result.Stdout, result.Stderr)
		}
	}
	w.t.Log(w.doctor().Stdout)
	liveWant(w.t, w.live("groups", "list").OK().Stdout, "classic", "consumer")
	liveWant(w.t, w.live("metrics").OK().Stdout, "kdir_quorum_has_leader 1", `kdir_controller_up{controller="100"} 1`,
		`kdir_group_lag{group="readers-1"`)
	w.live("assert", "brokers_up == 3", "controllers_down == 0", "under_replicated_partitions == 0",
		"hanging_transactions == 0").OK()
	liveWant(w.t, w.live("capacity", "check", "--free-space-warn", "20MB").OK().Stdout, "second on broker 3")
	stop()
	load.Wait()
	for _, client := range clients {
		client.Close()
	}
	_, err := w.Admin().DeleteTopics(w.Context(), "rolling", "compacted", "ledger")
	must(w.t, err)
}

// writeOrphan writes a transactional record, as a client does that has missed the end of its transaction.
func (w *ward) writeOrphan(topic string, at time.Time) {
	r := kmsg.Record{Value: []byte("orphan")}
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	const transactional, headerBytes, crcEnd = 0x10, 49, 21
	batch := kmsg.RecordBatch{
		Magic: 2, Attributes: transactional, FirstTimestamp: at.UnixMilli(), MaxTimestamp: at.UnixMilli(),
		PartitionLeaderEpoch: -1, ProducerID: 424242, NumRecords: 1, Records: r.AppendTo(nil),
	}
	batch.Length = int32(headerBytes + len(batch.Records))
	batch.CRC = int32(crc32.Checksum(batch.AppendTo(nil)[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	request := &kmsg.ProduceRequest{
		TransactionID: new("forgotten"),
		Acks:          -1,
		TimeoutMillis: 60_000,
		Topics: []kmsg.ProduceRequestTopic{
			{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.AppendTo(nil)}}},
		},
	}
	topics := w.TopicDetails(topic)
	leader := w.Client(kgo.MaxVersions(kversion.V3_5_0())).Broker(int(topics[topic].Partitions[0].Leader))
	response, err := request.RequestWith(w.Context(), leader)
	must(w.t, err)
	must(w.t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
}

func (w *ward) hangingTransaction() {
	w.CreateReplicatedTopic("payments", 1, 3)
	w.writeOrphan("payments", time.Now().Add(-time.Hour))
	later := w.Produce(kafka.Workload{Topic: "payments", Batches: 3})
	w.commit("ledger", "payments", 0)
	w.CreateReplicatedTopic("pending", 1, 3)
	open := w.Client(kgo.TransactionalID("slow"), kgo.TransactionTimeout(15*time.Minute))
	must(w.t, open.BeginTransaction())
	must(w.t, open.ProduceSync(w.Context(), &kgo.Record{Topic: "pending"}).FirstErr())

	found := w.await("hanging_transaction payments-0 group_stalled", "--stalled-after", "1s")
	liveWant(w.t, strings.Join(strings.Fields(w.live("transactions", "list").OK().Stdout), " "), "payments-0 hanging",
		"pending-0 open")
	refused := w.live("transactions", "abort", "--topic", "pending", "--partition", "0", "--start-offset", "0", "--yes").Exits(1)
	liveWant(w.t, refused.Stderr, `knows it as "slow"`)
	must(w.t, open.EndTransaction(w.Context(), kgo.TryCommit))
	if seen := w.Consume(kafka.Committed, "payments"); len(seen) > 0 {
		w.t.Errorf("the staged transaction holds nothing back: a consumer got %d records", len(seen))
	}
	w.paste(found.Fix, w.host, "--yes").OK()
	if diff := kafka.Diff(later, w.Consume(kafka.Committed, "payments")); diff != "" {
		w.t.Errorf("after the abort, a read_committed consumer gets:\n%s", diff)
	}
	w.commit("ledger", "payments", w.Offsets("payments")[0].End)
}

func (w *ward) stalledGroup() {
	w.CreateReplicatedTopic("invoices", 1, 3)
	hourAgo := time.Now().Add(-time.Hour)
	w.Produce(kafka.Workload{Topic: "invoices", Batches: 10, From: hourAgo, To: hourAgo.Add(time.Minute)})
	w.commit("billing", "invoices", 3)
	stuck := w.Client(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("invoices"), kgo.DisableAutoCommit(),
		kgo.ClientID("stuck-client"))
	defer stuck.Close()
	stuck.PollFetches(w.Context())
	found := w.await("group_stalled billing", "--stalled-after", "1s")
	liveWant(w.t, w.paste(found.Fix, w.host).OK().Stdout, "invoices-0")
	w.live("assert", "--group", "billing", "lag == 0").Exits(3)
	must(w.t, stuck.CommitUncommittedOffsets(w.Context()))
}

func (w *ward) blockedRetention() {
	w.CreateReplicatedTopic("stamped", 1, 3, "message.timestamp.after.max.ms=9223372036854775807")
	wrong := &kgo.Record{Topic: "stamped", Timestamp: time.Now().AddDate(100, 0, 0)}
	must(w.t, w.Client().ProduceSync(w.Context(), wrong).FirstErr())
	found := w.await("retention_blocked stamped")
	liveWant(w.t, w.live("doctor", "--free-space-warn", "20MB").Exits(3).Stdout, "retention_blocked: stamped-0")

	// The broker keeps an active segment whose records are all deleted, so it must roll first.
	w.paste(found.Fix, w.host, "--yes").OK()
	client := w.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	kafka.Eventually(w.t, "the segment to roll", func() error {
		must(w.t, client.ProduceSync(w.Context(), &kgo.Record{Topic: "stamped", Value: make([]byte, 600_000)}).FirstErr())
		if found = w.await("retention_blocked stamped"); !strings.Contains(found.Fix, "retention explain") {
			return errors.New(found.Fix)
		}
		return nil
	})
	explained := w.paste(found.Fix, w.host).OK().Stdout
	end := regexp.MustCompile(`records delete .*--before-offset (\d+)`).FindStringSubmatch(explained)
	if end == nil {
		w.t.Fatalf("no deletion is suggested:\n%s", explained)
	}
	w.live("records", "delete", "--topic", "stamped", "--partition", "0", "--before-offset", end[1], "--yes").OK()
}
