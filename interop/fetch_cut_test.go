//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// With batches of 2,047 bytes, a fetch of 4 MiB ends one byte into a batch.
func TestAFetchThatEndsInABatchsFirstByte(t *testing.T) {
	t.Parallel()
	const batches, batchBytes, overhead = 3000, 2047, 70
	node := kafka.Start(t, kafka.V4)
	node.CreateTopic("t", 1)
	records := make([]*kgo.Record, batches)
	for i := range records {
		records[i] = &kgo.Record{Topic: "t", Value: []byte(strings.Repeat("v", batchBytes-overhead))}
	}
	producer := node.Client(kgo.ProducerBatchMaxBytes(batchBytes*3/2), kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(t, producer.ProduceSync(node.Context(), records...).FirstErr())
	segment, err := os.Stat(filepath.Join(node.LogDir(), "t-0", "00000000000000000000.log"))
	must(t, err)
	if segment.Size() != batches*batchBytes {
		t.Fatalf("the log has %d bytes, so its batches are not of %d", segment.Size(), batchBytes)
	}
	read := liveKdir(t, node.Addr, "", "records", "read", "--topic", "t", "-o", "json").OK()
	if got := strings.Count(read.Stdout, "\n"); got != batches {
		t.Errorf("read %d records", got)
	}
	liveKdir(t, node.Addr, "", "assert", "--topic", "t", "records == 3000").OK()
}
