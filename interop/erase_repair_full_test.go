//go:build interop && full

package interop

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

// One broker of three is erased, and then damaged. The other two still have the records.
func TestARepairDuringARollingErase(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		r := rollingErase{kafka.StartCluster(t, v, 3, kafka.LongSession), t}
		r.CreateReplicatedTopic(leakedTopic, 1, 3)
		client := r.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
		for i := range 6 {
			batch := []*kgo.Record{
				{Topic: leakedTopic, Value: []byte("hunter2")},
				{Topic: leakedTopic, Value: fmt.Append(nil, "fine-", i)},
			}
			must(t, client.ProduceSync(r.Context(), batch[:1+i%2]...).FirstErr())
		}
		says := func(result kafka.Result, want string) {
			t.Helper()
			if said := result.Stdout + result.Stderr; !strings.Contains(said, want) {
				t.Errorf("want %q:\n%s", want, said)
			}
		}
		node, cluster := r.Nodes[0], []string{"--topic", leakedTopic, "--bootstrap-server", r.Addr, "--yes"}
		segment := filepath.Join(node.LogDir(), leakedTopic+"-0", "00000000000000000000.log")
		node.Stop()
		node.Kdir(append([]string{"records", "erase", "--contains", "hunter2"}, cluster...)...).OK()
		erased := storetest.OK(os.ReadFile(segment))
		must(t, os.WriteFile(segment, bytes.Replace(erased, []byte("fine-3"), []byte("FINE-3"), 1), 0o644))

		repair := append([]string{"segments", "repair"}, cluster...)
		says(node.Kdir(append(repair, "--truncate")...).Exits(1), "would send records again that were erased here")
		says(node.Kdir(repair...).OK(), "Repaired 1 of 1")
		if !bytes.Equal(storetest.OK(os.ReadFile(segment)), erased) {
			t.Error("the repaired segment is not the erased one")
		}
		r.startInSync(node)
		kafka.Eventually(t, "the comparison", func() error {
			result := r.Kdir("replicas compare")
			if result.Code != 3 || !strings.Contains(result.Stdout, "still has 6 records") ||
				strings.Contains(result.Stdout, "segments repair") {
				return fmt.Errorf("exit %d: %s%s", result.Code, result.Stdout, result.Stderr)
			}
			return nil
		})
		deleted := r.Kdir("records delete --before-offset 2 --yes").OK()
		says(deleted, "on the disk of each replica")
		t.Log(deleted.Stdout)
		node.CheckLog()
	})
}
