package live

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/record"
	"kdir/store/storetest"
)

// fetchPaths starts a broker whose one partition answers each fetch with what serve returns,
// and gives every way in which the client reads that partition's batches.
func fetchPaths(t *testing.T, end record.Offset, serve func(from int64) []byte) map[string]iter.Seq2[*record.Batch, error] {
	_, paths := fetchPathsOf(t, end, func(asked kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) {
		answer.RecordBatches = serve(asked.FetchOffset)
	})
	return paths
}

// fetchPathsOf is fetchPaths for a test that shapes whole answers.
func fetchPathsOf(
	t *testing.T,
	end record.Offset,
	serve func(kmsg.FetchRequestTopicPartition, *kmsg.FetchResponseTopicPartition),
) (*kfake.Cluster, map[string]iter.Seq2[*record.Batch, error]) {
	cluster := storetest.OK(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t")))
	t.Cleanup(cluster.Close)
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		asked := request.(*kmsg.FetchRequest).Topics[0]
		answer := kmsg.NewFetchResponseTopicPartition()
		answer.HighWatermark, answer.LastStableOffset = int64(end), int64(end)
		serve(asked.Partitions[0], &answer)
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{
			{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}},
		}
		return response, nil, true
	})
	ctx := t.Context()
	client := storetest.OK(Connect(ctx, Options{Servers: cluster.ListenAddrs()[0], Timeout: DefaultTimeout}))
	t.Cleanup(client.Close)
	topic := storetest.OK(client.AllTopics(ctx))[0]
	p := topic.Partitions[0]
	consume := func(stable record.Offset) iter.Seq2[*record.Batch, error] {
		return func(yield func(*record.Batch, error) bool) {
			for consumed, err := range client.Consume(ctx, topic, p, 0, end, stable) {
				if !yield(consumed.Batch, err) {
					return
				}
			}
		}
	}
	return cluster, map[string]iter.Seq2[*record.Batch, error]{
		"leader":           client.Batches(ctx, topic, p, 0, end),
		"replica":          storetest.OK(client.OpenReplica(ctx, p.Leader, topic, 0)).Batches(ctx, 0, end),
		"read_committed":   consume(end),
		"read_uncommitted": consume(0),
	}
}

func oneRecordBatches(count record.Offset) (batches [][]byte) {
	builder := record.NewBuilder()
	for offset := range count {
		builder.Reset(record.Template(offset, 0))
		builder.Add(record.Record{Offset: offset, Value: []byte("value")})
		batches = append(batches, slices.Clone(storetest.OK(builder.Finish()).Raw))
	}
	return batches
}

func TestAFetchMayEndAtAnyByteOfABatch(t *testing.T) {
	batches := oneRecordBatches(3)
	var cut atomic.Int64
	paths := fetchPaths(t, 3, func(from int64) []byte {
		rest := slices.Concat(batches[from:]...)
		return rest[:min(len(rest), len(batches[0])+int(cut.Load()))]
	})
	for at := range len(batches[1]) + 1 {
		cut.Store(int64(at))
		for name, path := range paths {
			var got [][]byte
			for batch, err := range path {
				if err != nil {
					t.Fatalf("%s, cut after %d bytes: %v", name, at, err)
				}
				got = append(got, batch.Raw)
			}
			if !slices.EqualFunc(got, batches, slices.Equal) {
				t.Fatalf("%s, cut after %d bytes: got %d batches that differ from the 3 in the log", name, at, len(got))
			}
		}
	}
}

func TestAFetchStillReportsZerosInTheLog(t *testing.T) {
	for _, zeros := range []int{5, record.HeaderSize} {
		log := [][]byte{oneRecordBatches(1)[0], make([]byte, zeros)}
		for name, path := range fetchPaths(t, 2, func(from int64) []byte { return slices.Concat(log[from:]...) }) {
			var last error
			for _, last = range path {
			}
			if last == nil || !strings.Contains(last.Error(), "zero-filled") {
				t.Errorf("%s, %d zeros: got %v", name, zeros, last)
			}
		}
	}
}

func readAll(path iter.Seq2[*record.Batch, error]) (count int, _ error) {
	for _, err := range path {
		if err != nil {
			return count, err
		}
		count++
	}
	return count, nil
}

func TestADamagedOffsetIsNoEndOfTheLog(t *testing.T) {
	for _, damage := range []struct{ batch, offset uint64 }{{1, 1 << 32}, {1, 4}, {1, 3}, {3, 7}} {
		log := oneRecordBatches(4)
		binary.BigEndian.PutUint64(log[damage.batch], damage.offset)
		paths := fetchPaths(t, 4, func(from int64) []byte { return slices.Concat(log[from:]...) })
		for _, name := range []string{"read_committed", "read_uncommitted"} {
			if count, err := readAll(paths[name]); err == nil {
				t.Errorf("%s, %+v: got %d batches and no error", name, damage, count)
			}
		}
	}
}

func TestAnEmptyAnswerEndsTheLogOnlyIfThatIsLocal(t *testing.T) {
	log := oneRecordBatches(2)
	var timedOut atomic.Bool
	cluster, paths := fetchPathsOf(t, 2, func(asked kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) {
		if timedOut.Swap(true) {
			answer.RecordBatches = slices.Concat(log[asked.FetchOffset:]...)
		}
	})
	timedOut.Store(false)
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{ErrorCode: kerr.NotLeaderForPartition.Code}}},
		}
		return response, nil, true
	})
	if count, err := readAll(paths["read_uncommitted"]); count != 2 || err != nil {
		t.Errorf("got %d of 2 batches, and %v", count, err)
	}
}

func TestAReadDoesNotJoinTheLogsBeforeAndAfterAnUncleanElection(t *testing.T) {
	const leaderEpochAt = 12
	log := oneRecordBatches(3)
	binary.BigEndian.PutUint32(log[2][leaderEpochAt:], 1)
	for epochEnd, isClean := range map[int64]bool{1: false, 2: true} {
		for _, failing := range []string{"nothing", "a fetch", "the question about the epoch"} {
			var failed atomic.Bool
			_, paths := fetchPathsOf(t, 3, func(asked kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) {
				fails := map[string]bool{
					"a fetch": asked.FetchOffset == 2, "the question about the epoch": asked.LastFetchedEpoch >= 0,
				}
				switch {
				case fails[failing] && !failed.Swap(true):
					answer.ErrorCode = kerr.NotLeaderForPartition.Code
				case asked.LastFetchedEpoch >= 0:
					answer.DivergingEpoch.EndOffset = epochEnd
				case asked.FetchOffset < 3:
					answer.RecordBatches = log[asked.FetchOffset]
				}
			})
			if count, err := readAll(
				paths["read_uncommitted"],
			); errors.Is(err, errReplaced) == isClean ||
				(count == 3) != isClean {
				t.Errorf("the old epoch ends at %d, and %s fails: got %d batches, and %v", epochEnd, failing, count, err)
			}
		}
	}
}
