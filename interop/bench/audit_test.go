//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// TestRecordsAudit bounds the memory that 100 million ids take: as rising numbers,
// and as text in no order. The peer is the pipeline that one would otherwise type.
func TestRecordsAudit(t *testing.T) {
	count := scaled(100_000_000)
	for _, ids := range []struct {
		name string
		key  func(n int) []byte
	}{
		{"numbered", func(n int) []byte { return strconv.AppendInt(nil, int64(n), 10) }},
		{"text", func(n int) []byte { return fmt.Appendf(nil, "x%016x", uint64(n)*0x9e3779b97f4a7c15) }},
	} {
		t.Run(ids.name, func(t *testing.T) {
			node := dataset{
				storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "ids", Fill: func(log *storetest.Log) {
					fill(log, record.LZ4, count,
						func(n int) record.Record { return record.Record{Timestamp: 1, Key: ids.key(n)} })
				}}}}),
			}
			var out strings.Builder
			audit := kafka.KdirCommand(t, "records", "audit", "--log-dir", node.LogDir(), "--id", "key", "-o", "json")
			binary := audit.Path
			audit.Stdout = &out
			spent := measure(t, audit)
			var found struct{ Distinct int }
			if must(t, json.Unmarshal([]byte(out.String()), &found)); found.Distinct != count {
				t.Fatalf("the audit found %d of %d ids", found.Distinct, count)
			}
			t.Logf("%d ids: %v, %d bytes", count, spent.Time, spent.Memory)
			peer := exec.CommandContext(
				t.Context(),
				"sh",
				"-c",
				`"$0" records read --log-dir "$1" -o kafka --property print.key=true --property print.value=false | sort -S 48M | uniq -d`,
				binary,
				node.LogDir(),
			)
			peer.Env = append(os.Environ(), "LC_ALL=C")
			report(t, row{
				Name: "records audit, " + ids.name + " ids", Peer: `records read \| sort \| uniq -d`,
				Aim: fasterBy(1), MaxMemory: 200e6, Kdir: spent, PeerTime: measure(t, peer).Time,
			})
		})
	}
}
