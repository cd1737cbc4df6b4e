//go:build bench

package bench

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// reportRead adds a row for a way to read an lz4 workload. A slow peer runs once, on the files, and stands for the live row too.
func reportRead(t *testing.T, name string, spent cost, peer string, peerTime time.Duration, goal aim) {
	t.Helper()
	report(t,
		row{Name: "records read" + name + ", lz4", Peer: peer, Aim: goal, MaxMemory: 100e6, PeerTime: peerTime, Kdir: spent})
}

// timeRead returns the better of two runs, as these are many and each takes seconds.
func timeRead(t *testing.T, args []string) cost {
	t.Helper()
	return bestOf(2, func() cost { return measure(t, kafka.KdirCommand(t, args...)) })
}

func readArgs(source []string, more ...string) []string {
	return append(append([]string{"records", "read", "--topic", workloadTopic}, source...), more...)
}

// onDiskAndLive calls run with the flags that read the files, and then with those that read a broker on a copy of them.
func onDiskAndLive(t *testing.T, data dataset, run func(place string, source []string)) {
	t.Helper()
	run("", []string{"--log-dir", data.LogDir()})
	node := kafka.Open(t, kafka.V4, data.Copy(t).Dir)
	node.Start()
	run(", live", []string{"--bootstrap-server", node.Addr})
}

// countLines returns the lines that cmd prints, and its time.
func countLines(t *testing.T, cmd *exec.Cmd) (int, time.Duration) {
	t.Helper()
	var lines lineCounter
	cmd.Stdout = &lines
	spent := measure(t, cmd)
	return int(lines), spent.Time
}

func TestRecordsReadForms(t *testing.T) {
	const filter = ".value.amount >= 99000"
	data := workload(t, record.LZ4)
	// jq is quickest when it gets the value as an object.
	piped := kafka.KdirCommand(t, readArgs([]string{"--log-dir", data.LogDir()}, "-o", "json", "--value-format", "json")...)
	matches, jqTime := countLines(t,
		exec.CommandContext(t.Context(), "sh", append([]string{"-c", `"$@" | jq -c "select($0)"`, filter}, piped.Args...)...))
	where := []string{"-o", "json", "--where", filter}
	onDiskAndLive(t, data, func(place string, source []string) {
		if got, _ := countLines(t, kafka.KdirCommand(t, readArgs(source, where...)...)); got != matches || got == 0 {
			t.Fatalf("--where matches %d records, and jq %d", got, matches)
		}
		read := func(args ...string) cost { return timeRead(t, readArgs(source, args...)) }
		plain, table, decoded := read("-o", "json").Time, read(), read("-o", "json", "--value-format", "json")
		reportRead(t, ", the default table"+place, table, "kafka-dump-log --print-data-log", dumpLogTime(t, data), fasterBy(5))
		reportRead(t, ", the default table"+place, table, "the same with -o json", plain, within(5))
		reportRead(t, " -o json --value-format json"+place, decoded, "the same, not decoded", plain, within(2.5))
		reportRead(t, " --where, one field"+place, read(where...), `records read \| jq`, jqTime, fasterBy(6))
	})
}

// serializer writes the usual events as Confluent's serializers do.
type serializer struct {
	name, peer, file, schema string
	prefix                   string
	number                   func(out []byte, field protowire.Number, n int64) []byte
	text                     func(out []byte, field protowire.Number, text string) []byte
}

var serializers = []serializer{
	{
		name: "Avro", peer: "Apache Avro's JsonEncoder", file: "event.avsc", prefix: "\x00\x00\x00\x00\x01",
		schema: `{"type":"record","name":"Event","fields":[{"name":"sequence","type":"long"},{"name":"event","type":"string"},
			{"name":"session","type":"string"},{"name":"amount","type":"int"},{"name":"currency","type":"string"},
			{"name":"country","type":"string"},{"name":"device","type":"string"},{"name":"status","type":"string"}]}`,
		number: func(out []byte, _ protowire.Number, n int64) []byte { return binary.AppendVarint(out, n) },
		text: func(out []byte, _ protowire.Number, text string) []byte {
			return append(binary.AppendVarint(out, int64(len(text))), text...)
		},
	},
	{
		name: "Protobuf", peer: "Protobuf's JsonFormat", file: "event.proto", prefix: "\x00\x00\x00\x00\x02\x00",
		schema: `syntax = "proto3"; message Event { int64 sequence = 1; string event = 2; string session = 3; int32 amount = 4;
			string currency = 5; string country = 6; string device = 7; string status = 8; }`,
		number: func(out []byte, field protowire.Number, n int64) []byte {
			return protowire.AppendVarint(protowire.AppendTag(out, field, protowire.VarintType), uint64(n))
		},
		text: func(out []byte, field protowire.Number, text string) []byte {
			return protowire.AppendString(protowire.AppendTag(out, field, protowire.BytesType), text)
		},
	},
}

// serialize takes an event as JSON.
func (s serializer) serialize(event []byte) []byte {
	out, field := append(make([]byte, 0, len(event)), s.prefix...), protowire.Number(0)
	for _, value := range gjson.ParseBytes(event).ForEach {
		if field++; value.Type == gjson.Number {
			out = s.number(out, field, value.Int())
		} else {
			out = s.text(out, field, value.Str)
		}
	}
	return out
}

// schemasTopic registers each serializer's schema.
var schemasTopic = storetest.Topic{Name: "_schemas", Configs: keepForever, Fill: func(log *storetest.Log) {
	for i, s := range serializers {
		log.Add(record.Record{Timestamp: 1, Value: storetest.OK(json.Marshal(map[string]any{
			"subject": s.name, "version": 1, "id": i + 1, "schemaType": strings.ToUpper(s.name), "schema": s.schema,
		}))})
	}
}}

var keepForever = map[string]string{"retention.ms": "-1"}

func TestRecordsReadSerialized(t *testing.T) {
	for _, s := range serializers {
		t.Run(s.name, func(t *testing.T) {
			count, random := scaled(workloadRecords), rand.New(rand.NewPCG(1, 2))
			topic := storetest.Topic{Name: workloadTopic, Configs: keepForever, Fill: func(log *storetest.Log) {
				fill(log, record.LZ4, count, func(n int) record.Record {
					key := fmt.Appendf(nil, "user-%08d", random.IntN(workloadKeys))
					return record.Record{Timestamp: 1, Key: key, Value: s.serialize(appendEvent(nil, random, n))}
				})
			}}
			data := dataset{storetest.Build(t, storetest.Node{Topics: []storetest.Topic{topic, schemasTopic}})}
			schema := filepath.Join(t.TempDir(), s.file)
			kafka.WriteSchema(t, schema, s.schema)

			java := kafka.WithSerializers(
				t,
				"testdata/DecodeToJson.java",
				append([]string{schema}, data.Segments(t, workloadTopic)...)...)
			var decoded int
			var javaTime time.Duration
			if _, err := fmt.Sscan(kafka.Run(t, java).OK().Stdout, &decoded, &javaTime); err != nil || decoded != count {
				t.Fatalf("Java decoded %d of %d records: %v", decoded, count, err)
			}
			onDiskAndLive(t, data, func(place string, source []string) {
				args := readArgs(source, "-o", "json", "--value-format", "auto")
				last := kafka.Kdir(t, append(args, "--tail", "1")...).OK().Stdout
				if gjson.Get(last, "value.sequence").Int() != int64(count-1) {
					t.Fatalf("the last record is shown as %s", last)
				}
				reportRead(t, " -o json, "+s.name+place, timeRead(t, args), s.peer, javaTime, fasterBy(2))
			})
		})
	}
}
