//go:build interop

package interop

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/interop/internal/kafka"
	"kdir/store/coordinator"
	"kdir/store/storetest"
)

func TestCoordinatorRecordsDecodeAsInKafka(t *testing.T) {
	t.Parallel()
	type sample struct {
		Type               string
		Key, Value         []byte
		KeyJSON, ValueJSON json.RawMessage
	}
	samples := storetest.JSONLines[sample](t, []byte(kafka.V4.Tool(t, "testdata/CoordinatorRecords.java").OK().Stdout))
	if len(samples) < 30 {
		t.Fatalf("Kafka made only %d samples", len(samples))
	}
	tree := func(text json.RawMessage) any { return storetest.JSONLines[any](t, text)[0] }
	for _, s := range samples {
		got, err := coordinator.DescribeGroupRecord(s.Key, s.Value)
		if err != nil {
			t.Errorf("%s: %v", s.Type, err)
			continue
		}
		if diff := cmp.Diff(tree(s.KeyJSON), tree(got.Key)) + cmp.Diff(tree(s.ValueJSON), tree(got.Data)); diff != "" {
			t.Errorf("%s v%d (-Kafka +kdir):\n%s", s.Type, got.Version, diff)
		}
	}
}
