package cmd

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"kdir/store/bucket/buckettest"
	"kdir/store/storetest"
)

var namesTarget = regexp.MustCompile(`--log-dir|--server-properties|--bootstrap-server|node1/|capacity (plan|partitions)`)

func writeExampleFiles(t *testing.T, dir string) {
	for name, content := range exampleFiles {
		storetest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

var (
	brokerFlag   = regexp.MustCompile(`--bootstrap-server[ =]\S+`)
	endpointFlag = regexp.MustCompile(`--s3-endpoint[ =]\S+`)
	bucketName   = regexp.MustCompile(`s3://[^/\s]+`)
)

// withExampleServers starts the servers that a script names, and puts their addresses in it.
func withExampleServers(t *testing.T, script, dir string, now time.Time) (_ string, env []string) {
	if rest := endpointFlag.ReplaceAllString(brokerFlag.ReplaceAllString(script, ""), ""); regexp.MustCompile(
		`https?://|bootstrap|\bssh\b`,
	).MatchString(rest) {
		t.Fatalf("%s names an address that has no stand-in", script)
	}
	if strings.Contains(script, "s3://") || endpointFlag.MatchString(script) {
		server := buckettest.Start(t)
		script = bucketName.ReplaceAllString(endpointFlag.ReplaceAllString(script, "--s3-endpoint "+server.URL),
			"s3://"+buckettest.Bucket)
		for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
			env = append(env, name+"="+server.Getenv(name))
		}
	}
	if brokerFlag.MatchString(script) {
		m := newExampleCluster(t, filepath.Join(dir, "data"), now)
		if strings.Contains(script, "kdir compact") {
			m.kdir(exitDone, "configs alter --topic __consumer_offsets --add-config cleanup.policy=compact --yes")
		}
		if strings.Contains(script, "topics restore") {
			// Only a real broker can take over the files, and this one has orders already.
			if script += " --dry-run"; !strings.Contains(script, " --as ") {
				script += " --as restored"
			}
			holdLock(t, filepath.Join(dir, "data"))
			m.change(func() { m.dirs = []string{filepath.Join(dir, "data")} })
		}
		script = strings.NewReplacer(
			"--to disk2", "--to /disk2/kafka",
			"--follow", "--follow --partition 0 --to-offset 9", // or it would never end
			"age1...", storetest.OK(age.GenerateX25519Identity()).Recipient().String(),
		).Replace(brokerFlag.ReplaceAllString(script, "--bootstrap-server "+m.ListenAddrs()[0]))
	}
	return script, env
}

// newExampleCluster is the cluster of the examples and screens. It has the ids of the
// node in logDir, if there is one, which is its broker 1. The group billing has read some
// of orders, and a transaction hangs in payments.
func newExampleCluster(t *testing.T, logDir string, now time.Time) *modelCluster {
	// These requests name topics by id in later versions, and kfake knows only its own ids.
	versions := kversion.Stable()
	for key, version := range map[kmsg.Key]int16{kmsg.Produce: 12, kmsg.Fetch: 12, kmsg.OffsetCommit: 9, kmsg.OffsetFetch: 9} {
		versions.SetMaxKeyVersion(key.Int16(), version)
	}
	clusterID := "fake-id"
	if _, err := os.Stat(logDir); err == nil {
		clusterID = idIn(logDir, "meta.properties")
	}
	m := newModelCluster(t, 6, kfake.MaxVersions(versions), kfake.ClusterID(clusterID), kfake.SeedTopics(3, "orders"),
		kfake.SeedTopics(1, "stuck", "payments", "acks-one", "__consumer_offsets"))
	m.dirs = []string{"/disk1/kafka", "/disk2/kafka"}
	producer := storetest.OK(
		kgo.NewClient(kgo.SeedBrokers(m.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerBatchCompression(kgo.NoCompression())),
	)
	defer producer.Close()
	var records []*kgo.Record
	for topic, count := range map[string]int{"orders": 10, "stuck": 600, "payments": 6} {
		for i := range count {
			records = append(
				records,
				&kgo.Record{
					Topic:     topic,
					Key:       fmt.Append(nil, "key", i%4),
					Value:     fmt.Append(nil, "value", i),
					Timestamp: now.Add(-time.Minute),
				},
			)
		}
	}
	storetest.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	m.send(stamped("payments", now.Add(-time.Minute), 3), kgo.TransactionalID("pay"), kgo.TransactionTimeout(10*time.Minute))
	m.kdir(exitDone, "groups reset-offsets --group billing --topic orders --to-offset 4 --yes")
	m.pastMaxTimeout()
	m.always(kmsg.ListTransactions, func(kmsg.Response) {})
	m.model()
	for name, topic := range m.topics {
		for i := range topic.partitions {
			m.place(name, i, 1, 2+int32(i), 0)
		}
		if _, err := os.Stat(filepath.Join(logDir, name+"-0")); err == nil {
			m.change(func() { topic.id = topicIDIn(logDir, name+"-0") })
		}
	}
	return m
}
