//go:build bench

package bench

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// shape is a kind of record that the usual workload does not have.
type shape struct {
	name    string // of its topic too
	codec   record.Codec
	count   int      // about 30 MB
	formats []string // the values of --value-format that fit
	record  func(random *rand.Rand, n int) record.Record
}

func keyed(n int, value []byte) record.Record {
	return record.Record{Timestamp: 1800000000000 + record.Timestamp(n), Key: fmt.Append(nil, n), Value: value}
}

func anEvent(random *rand.Rand, n int) record.Record { return keyed(n, appendEvent(nil, random, n)) }

func serializedShape(s serializer) shape {
	return shape{s.name, record.LZ4, 300_000, []string{"auto"}, func(random *rand.Rand, n int) record.Record {
		return keyed(n, s.serialize(appendEvent(nil, random, n)))
	}}
}

// unbatched has one record in each batch.
const unbatched = "unbatched"

var shapes = []shape{
	{"tiny", record.None, 1_000_000, []string{"long", "double"}, func(_ *rand.Rand, n int) record.Record {
		return keyed(n, binary.BigEndian.AppendUint64(nil, uint64(n)))
	}},
	{"1-MB", record.LZ4, 30, []string{"json"}, func(random *rand.Rand, n int) record.Record {
		value := []byte(`{"amount":1,"events":[`)
		for len(value) < 1e6 {
			value = append(appendEvent(value, random, n), ',')
		}
		return keyed(n, append(value[:len(value)-1], "]}"...))
	}},
	{"50-headers", record.LZ4, 30_000, []string{"json"}, func(random *rand.Rand, n int) record.Record {
		r := anEvent(random, n)
		for i := range 50 {
			r.Headers = append(r.Headers,
				record.Header{Key: fmt.Append(nil, "header-", i), Value: fmt.Append(nil, random.Uint32())})
		}
		return r
	}},
	{"gzip", record.Gzip, 180_000, []string{"json"}, anEvent},
	{"snappy-spaced-JSON", record.Snappy, 180_000, []string{"json"}, func(random *rand.Rand, n int) record.Record {
		return keyed(n, bytes.ReplaceAll(appendEvent(nil, random, n), []byte(`":`), []byte(`": `)))
	}},
	{"Korean", record.LZ4, 100_000, []string{"json"}, func(random *rand.Rand, n int) record.Record {
		words := strings.Fields("주문이 접수되었습니다 서울특별시 강남구 배송 준비 중입니다. 고객님 감사합니다 결제")
		value := fmt.Appendf(nil, `{"amount":%d,"내용":"`, random.IntN(100_000))
		for range 20 {
			value = append(append(value, words[random.IntN(len(words))]...), ' ')
		}
		r := keyed(n, append(value, `"}`...))
		r.Key = append([]byte("사용자-"), r.Key...)
		return r
	}},
	{unbatched, record.None, 100_000, []string{"json"}, anEvent},
	serializedShape(serializers[0]),
	serializedShape(serializers[1]),
}

func (s shape) topic(name string, count int) storetest.Topic {
	return storetest.Topic{Name: name, Configs: keepForever, Fill: func(log *storetest.Log) {
		random := rand.New(rand.NewPCG(1, 2))
		if s.name != unbatched {
			fill(log, s.codec, count, func(n int) record.Record { return s.record(random, n) })
			return
		}
		for n := range count {
			log.Add(s.record(random, n))
		}
	}}
}

// forms returns each command, and the flags that it is timed with beside -o json.
func (s shape) forms() map[string][]string {
	read := []string{"-o table", "-o table --full", "-o kafka --property print.headers=true", "-o json --encoding base64"}
	for _, format := range append(s.formats, "hex") {
		read = append(read, "-o json --value-format "+format, "-o table --value-format "+format)
	}
	return map[string][]string{
		"records read":               read,
		"records analyze":            {"-o table"},
		"records audit --id key":     {"-o table"},
		"segments inspect --records": {"-o table", "-o table --full", "-o kafka"},
		"segments inspect --batches": {"-o table", "-o kafka"},
	}
}

// TestRecordShapes reports two forms of each shape, by processor time: the one that costs the most beside the same
// command's JSON, on disk or live, and the one that grows the most with ten times the records.
func TestRecordShapes(t *testing.T) {
	topics := []storetest.Topic{schemasTopic}
	for _, s := range shapes {
		count := max(scaled(s.count), 10)
		topics = append(topics, s.topic(s.name, count), s.topic(s.name+"-tenth", count/10))
	}
	costs, growths := map[string][]row{}, map[string][]row{}
	onDiskAndLive(t, dataset{storetest.Build(t, storetest.Node{Topics: topics})}, func(place string, source []string) {
		run := func(topic, line string) cost {
			spent := measure(t, kafka.KdirCommand(t, slices.Concat(strings.Fields(line), source, []string{"--topic", topic})...))
			return cost{Time: spent.CPU, Memory: spent.Memory}
		}
		for _, s := range shapes {
			for command, forms := range s.forms() {
				if place != "" && strings.HasPrefix(command, "segments") {
					continue
				}
				var asJSON time.Duration
				for _, flags := range append([]string{"-o json"}, forms...) {
					line := command + " " + flags
					name, spent := fmt.Sprintf("%s%s, CPU for %s", line, place, s.name), run(s.name, line)
					asJSON = cmp.Or(asJSON, spent.Time)
					t.Logf("%-85s %6.3f s %4.1f %3d MB", name, spent.Time.Seconds(), spent.Time.Seconds()/asJSON.Seconds(),
						spent.Memory/1e6)
					costs[s.name] = append(costs[s.name], row{name, "the same as plain JSON", within(5), spent, asJSON, 100e6})
					if place == "" {
						tenth := run(s.name+"-tenth", line).Time
						growths[s.name] = append(growths[s.name], row{name, "the same for a tenth", within(12), spent, tenth, 0})
					}
				}
			}
		}
	})
	for _, s := range shapes {
		report(t, slices.MaxFunc(costs[s.name], byRatio))
		report(t, slices.MaxFunc(growths[s.name], byRatio))
	}
}

func byRatio(a, b row) int {
	return cmp.Compare(a.Kdir.Time.Seconds()/a.PeerTime.Seconds(), b.Kdir.Time.Seconds()/b.PeerTime.Seconds())
}
