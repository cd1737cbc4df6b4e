package view

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestEverySourceObeysTheDecompressionLimit(t *testing.T) {
	ctx, value := t.Context(), strings.Repeat("a", 200_000)
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Fill: func(l *storetest.Log) {
		l.Append(
			storetest.Batch{
				Codec:   record.Gzip,
				Records: []record.Record{storetest.Record(1000, "k", value), storetest.Record(1000, "k", "b")},
			},
		)
		l.Start = 1 // inside the batch, so that counting has to decode it
	}}}})
	cluster := storetest.OK(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t")))
	defer cluster.Close()
	producer := storetest.OK(
		kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ProducerBatchCompression(kgo.GzipCompression())),
	)
	defer producer.Close()
	storetest.Must(
		t,
		producer.ProduceSync(ctx, &kgo.Record{Topic: "t", Value: []byte(value)},
			&kgo.Record{Topic: "t", Value: []byte("b")}).FirstErr(),
	)
	storetest.Must(t,
		storetest.OK(kadm.NewClient(producer).DeleteRecords(ctx, kadm.Offsets{"t": {0: {Topic: "t", At: 1}}})).Error())
	client := storetest.OK(live.Connect(ctx, live.Options{Servers: cluster.ListenAddrs()[0], Timeout: time.Minute}))
	defer client.Close()

	for limit, fits := range map[int64]bool{100_000: false, 300_000: true} {
		options := storetest.Options(dir)
		options.Limits.DecompressedBytes = limit
		for name, source := range map[string]Source{
			"disk":    {Nodes: store.Cluster{storetest.OK(store.Open(options))}, Limits: options.Limits},
			"cluster": {Client: client, Limits: options.Limits},
		} {
			v := New(source)
			feed := storetest.OK(v.Feeds(ctx, filter.Filter{}))[0]
			err := store.InFile("", EachRecord(ctx, feed, Written, func(*record.Record) error { return nil }))
			damage, refused := errors.AsType[*store.DamageError](err)
			if fits && err != nil || !fits && (!refused || damage.Damage != record.OverLimit) {
				t.Errorf("%s, limit %d: reading gives %v", name, limit, err)
			}
			if count := storetest.OK(v.Snapshot(ctx, Request{Records: true})).Partitions[0].Records; count.Known != fits {
				t.Errorf("%s, limit %d: the count is %v", name, limit, count)
			}
		}
	}
}
