//go:build interop && full

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

const bankPartitions = 3

// repeatUntilStopped runs a step again and again in the background. Stopping waits for the one that runs.
func repeatUntilStopped(t *testing.T, pause time.Duration, step func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step()
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// place is where a record is.
type place struct {
	partition int32
	offset    int64
}

// bank writes transfers to a topic: a debit and a credit on two partitions, in one transaction. Some abort.
type bank struct {
	t    *testing.T
	stop func()

	mu sync.Mutex
	// ledger has the value of each acknowledged record whose transaction was not aborted on purpose.
	ledger map[place]string
	ended  int
}

func startBank(t *testing.T, c *kafka.Cluster, topic, name string) *bank {
	b, random := &bank{t: t, ledger: map[place]string{}}, rand.New(rand.NewPCG(1, 2))
	connect := func() *kgo.Client {
		return c.Client(kgo.TransactionalID(name), kgo.TransactionTimeout(10*time.Minute), kgo.ProducerLinger(0))
	}
	client, number := connect(), 0
	stop := repeatUntilStopped(t, 40*time.Millisecond, func() {
		// A client that has lost a broker in the middle of a transaction may never recover. Its successor aborts that.
		watchdog := time.AfterFunc(90*time.Second, client.Close)
		err := client.BeginTransaction()
		defer func() {
			if !watchdog.Stop() || err != nil && t.Context().Err() == nil {
				client.Close()
				client = connect()
			}
		}()
		if number++; err != nil {
			return
		}
		from, commit := random.Int32N(bankPartitions), random.IntN(6) > 0
		var legs []*kgo.Record
		for leg, partition := range map[string]int32{"debit": from, "credit": (from + 1 + random.Int32N(bankPartitions-1)) % bankPartitions} {
			value := fmt.Appendf(nil, "%s-%d/%s", name, number, leg)
			legs = append(legs, &kgo.Record{Topic: topic, Partition: partition, Key: value, Value: value})
		}
		commit = client.ProduceSync(t.Context(), legs...).FirstErr() == nil && commit
		err = client.EndTransaction(t.Context(), kgo.TransactionEndTry(commit))
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, r := range legs {
			if commit {
				b.ledger[place{r.Partition, r.Offset}] = string(r.Value)
			}
		}
		if err == nil {
			b.ended++
		}
	})
	b.stop = func() { stop(); client.Close() }
	return b
}

// await waits for more transactions to end.
func (b *bank) await(more int) {
	b.t.Helper()
	count := func() int { b.mu.Lock(); defer b.mu.Unlock(); return b.ended }
	goal := count() + more
	kafka.Eventually(b.t, "transactions", func() error {
		if ended := count(); ended < goal {
			return fmt.Errorf("%d of %d have ended", ended, goal)
		}
		return nil
	})
}

func (b *bank) written() map[place]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.ledger)
}

// backupJob runs a backup every few seconds, as cron would.
type backupJob struct {
	t *testing.T

	mu sync.Mutex
	// began is when the last run that succeeded began, and snapshot what it made.
	began    time.Time
	snapshot string
	failure  error
}

func startBackups(t *testing.T, command func() *exec.Cmd) *backupJob {
	job := &backupJob{t: t, failure: errors.New("no run has ended")}
	command() // builds kdir, which may fail the test only from this goroutine
	repeatUntilStopped(t, 2*time.Second, func() {
		began, run := time.Now(), command()
		var stderr bytes.Buffer
		run.Stderr = &stderr
		var report struct{ Snapshot string }
		output, err := run.Output()
		if err == nil {
			err = json.Unmarshal(output, &report)
		}
		job.mu.Lock()
		defer job.mu.Unlock()
		if job.failure = fmt.Errorf("the last run gave %v: %s", err, &stderr); err == nil { //nolint:errorlint // it may be nil
			job.began, job.snapshot = began, report.Snapshot
		}
	})
	return job
}

// next returns the snapshot of a run that begins from now on.
func (job *backupJob) next() (snapshot string) {
	job.t.Helper()
	now := time.Now()
	kafka.Eventually(job.t, "a backup", func() error {
		job.mu.Lock()
		defer job.mu.Unlock()
		if snapshot = job.snapshot; job.began.After(now) {
			return nil
		}
		return job.failure
	})
	return snapshot
}

// startBystander writes to another topic, and fails the test for any error. It returns how to wait for one more write.
func startBystander(t *testing.T, c *kafka.Cluster) (awaitWrite func()) {
	c.CreateReplicatedTopic("bystander", 3, 3)
	client, wrote, partition := c.Client(kgo.ProducerLinger(0)), make(chan struct{}), int32(0)
	repeatUntilStopped(t, 100*time.Millisecond, func() {
		partition = (partition + 1) % 3
		if err := client.ProduceSync(t.Context(),
			&kgo.Record{Topic: "bystander", Partition: partition, Value: []byte("x")}).FirstErr(); err != nil &&
			t.Context().Err() == nil {
			t.Errorf("another topic's producer got %v", err)
		}
		select {
		case wrote <- struct{}{}:
		default:
		}
	})
	return func() {
		select {
		case <-wrote:
		case <-c.Context().Done():
			t.Fatal("another topic's producer is stuck")
		}
	}
}
