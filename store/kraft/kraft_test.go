package kraft_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
)

var (
	beginTransaction = []byte{1, 23, 0, 0}
	endTransaction   = []byte{1, 24, 0, 0}
	abortTransaction = []byte{1, 25, 0, 0}
	topicID          = kraft.UUID{1, 2, 3}
)

// eachBrokerRecord visits every record that the fixtures' controllers wrote.
func eachBrokerRecord(t testing.TB, visit func(control bool, r record.Record)) {
	for _, name := range []string{"kraft-4.4", "kraft-4.4-jbod-killed", "cluster-4.4/node2"} {
		node, err := store.Open(storetest.Options(storetest.Fixture(t, name)))
		storetest.Must(t, err)
		metadata, err := node.Metadata()
		storetest.Must(t, err)
		for _, file := range metadata.Log.Files {
			if file.Kind != store.LogFile && file.Kind != store.MetadataSnapshot {
				continue
			}
			for batch, err := range file.Batches(0, store.Checked) {
				storetest.Must(t, err)
				records, err := metadata.Log.NewDecoder().Records(batch)
				storetest.Must(t, err)
				for _, r := range records {
					visit(batch.Control, r)
				}
			}
		}
	}
}

func TestEncodingGivesTheControllersBytes(t *testing.T) {
	kinds := map[string]int{}
	eachBrokerRecord(t, func(control bool, r record.Record) {
		description, err := kraft.Describe(control, r.Key, r.Value)
		if err != nil || strings.HasPrefix(description.Type, "UNKNOWN") || !json.Valid(description.Data) {
			t.Errorf("offset %d is described as %+v: %v", r.Offset, description, err)
		}
		if control {
			return
		}
		decoded, err := kraft.Decode(r.Value)
		storetest.Must(t, err)
		if encodable, ok := decoded.(kraft.Encodable); ok {
			kinds[description.Type]++
			if again := encodable.Encode(kraft.LevelLatest); !bytes.Equal(again, r.Value) {
				t.Errorf("%+v\n was %x\n now %x", description, r.Value, again)
			}
		}
	})
	if len(kinds) != 6 {
		t.Errorf("the fixtures cover only %v", kinds)
	}
}

func TestPartitionVersionFollowsMetadataVersion(t *testing.T) {
	p := &kraft.PartitionRecord{
		TopicID:   topicID,
		Partition: kraft.Partition{Replicas: []int32{1}, Directories: []kraft.UUID{{9}}, ELR: []int32{1}},
	}
	for level, want := range map[int16][3]int{16: {0, 0, 0}, 17: {1, 1, 0}, 22: {1, 1, 0}, 23: {2, 1, 1}} {
		value := p.Encode(level)
		decoded, err := kraft.Decode(value)
		storetest.Must(t, err)
		back := decoded.(*kraft.PartitionRecord)
		if got := [3]int{int(value[2]), len(back.Directories), len(back.ELR)}; got != want {
			t.Errorf("level %d: version, directories and ELR are %v, want %v", level, got, want)
		}
	}
}

func replay(image *kraft.Image, values ...[]byte) error {
	records := make([]record.Record, len(values))
	for i, value := range values {
		records[i].Value = value
	}
	return image.Apply(&record.Batch{}, records)
}

func encode(r kraft.Encodable) []byte { return r.Encode(kraft.LevelLatest) }

func topic(name string) []byte { return encode(&kraft.TopicRecord{Name: name, ID: topicID}) }

func TestTransactionsCountOnlyAtTheirEnd(t *testing.T) {
	image := kraft.NewImage()
	storetest.Must(t, replay(image, beginTransaction, topic("aborted"), abortTransaction, beginTransaction, topic("kept")))
	if len(image.Topics) != 0 || !image.InTransaction() {
		t.Fatalf("an open transaction shows %v", image.Topics)
	}
	storetest.Must(t, replay(image, endTransaction))
	if len(image.Topics) != 1 || image.Topics["kept"] == nil || image.InTransaction() {
		t.Errorf("after the end there are %v", image.Topics)
	}
}

func TestChangesAndRemoval(t *testing.T) {
	image := kraft.NewImage()
	storetest.Must(t, replay(
		image,
		topic("a"),
		encode(&kraft.ConfigRecord{Resource: kraft.ResourceTopic, Name: "a", Key: "retention.ms", Value: new("-1")}),
		encode(
			&kraft.PartitionRecord{
				TopicID:   topicID,
				Partition: kraft.Partition{Replicas: []int32{1, 2}, ISR: []int32{1}, Leader: 1},
			},
		),
		encode(&kraft.PartitionChangeRecord{TopicID: topicID, Leader: new(kraft.NoLeader), ISR: []int32{}, ELR: []int32{1}}),
		encode(&kraft.PartitionChangeRecord{TopicID: topicID, Directories: []kraft.UUID{{7}, {8}}}),
	))
	got := image.Topics["a"].Partitions[0]
	want := &kraft.Partition{
		Replicas: []int32{
			1,
			2,
		},
		ISR:            []int32{},
		Removing:       []int32{},
		Adding:         []int32{},
		Leader:         -1,
		LeaderEpoch:    1,
		PartitionEpoch: 2,
		Directories:    []kraft.UUID{{7}, {8}},
		ELR:            []int32{1},
	}
	if diff := cmp.Diff(want, got); diff != "" || got.Directory(2) != (kraft.UUID{8}) {
		t.Error(diff)
	}
	storetest.Must(t, replay(image, encode(&kraft.RemoveTopicRecord{ID: topicID})))
	if len(image.Topics)+len(image.TopicConfigs) > 0 || !image.WasRemoved(topicID) {
		t.Errorf("a removal left %v and %v", image.Topics, image.TopicConfigs)
	}
}

func TestReplayRefusesInvalidRecords(t *testing.T) {
	for want, value := range map[string][]byte{
		"unknown topic id":      encode(&kraft.PartitionRecord{TopicID: topicID}),
		"newer than 4.4":        append([]byte{1, 2, 1}, topic("a")[3:]...),
		"past the end":          {1, 2, 0, 0xff, 0xff, 0xff, 0xff, 0x07},
		"follow its last field": append(topic("a"), 0),
		"not a metadata record": {},
		"out of turn":           endTransaction,
	} {
		if err := replay(kraft.NewImage(), value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%x gave %v, want %q", value, err, want)
		}
	}
	storetest.Must(t, replay(kraft.NewImage(), []byte{1, 99, 5, 0xff})) // an unknown type is skipped
}

func TestDescribeHidesSecrets(t *testing.T) {
	brokerConfig := func(key string) []byte {
		return encode(&kraft.ConfigRecord{Resource: kraft.ResourceBroker, Name: "1", Key: key, Value: new("hunter2")})
	}
	scram := []byte("\x01\x0b\x00\x04ann\x01\x08hunter2\x08hunter2\x08hunter2\x00\x00\x10\x00\x00")
	for _, value := range [][]byte{brokerConfig("ssl.key.password"), brokerConfig("listener.name.a.plain.sasl.jaas.config"), brokerConfig("plugin.pw"), scram} {
		if d, err := kraft.Describe(false, nil, value); err != nil || strings.Contains(string(d.Data), "hunter2") ||
			!strings.Contains(string(d.Data), "(hidden)") {
			t.Errorf("%+v, %v", d, err)
		}
	}
	d, err := kraft.Describe(false, nil, brokerConfig("log.retention.ms"))
	if want := `{"resourceType":4,"resourceName":"1","name":"log.retention.ms","value":"hunter2"}`; err != nil ||
		d.Type != "CONFIG_RECORD" ||
		d.Version != 0 ||
		string(d.Data) != want {
		t.Errorf("%+v, %v", d, err)
	}
}

func TestUUIDText(t *testing.T) {
	for range 500 {
		id := kraft.NewUUID()
		if back, err := kraft.ParseUUID(id.String()); err != nil || back != id || id.String()[0] == '-' {
			t.Fatalf("%s came back as %s, %v", id, back, err)
		}
	}
	if got := kraft.MetadataTopicID.String(); got != "AAAAAAAAAAAAAAAAAAAAAQ" {
		t.Errorf("the metadata topic's id is %s", got)
	}
	for _, text := range []string{"", "AAAA", "AAAAAAAAAAAAAAAAAAAA+Q", "AAAAAAAAAAAAAAAAAAAAAQAA"} {
		if _, err := kraft.ParseUUID(text); err == nil {
			t.Errorf("%q was taken for an id", text)
		}
	}
}

func FuzzRecord(f *testing.F) {
	seen := map[string]bool{}
	eachBrokerRecord(f, func(control bool, r record.Record) {
		if d, _ := kraft.Describe(control, r.Key, r.Value); !seen[d.Type] {
			seen[d.Type] = true
			f.Add(control, bytes.Clone(r.Key), bytes.Clone(r.Value))
		}
	})
	f.Fuzz(func(t *testing.T, control bool, key, value []byte) {
		if d, err := kraft.Describe(control, key, value); err == nil && !json.Valid(d.Data) {
			t.Errorf("not JSON: %s", d.Data)
		}
		_ = kraft.NewImage().Apply(&record.Batch{Control: control}, []record.Record{{Key: key, Value: value}})
		decoded, _ := kraft.Decode(value)
		if encodable, ok := decoded.(kraft.Encodable); ok {
			again, err := kraft.Decode(encode(encodable))
			if err != nil || !bytes.Equal(encode(again.(kraft.Encodable)), encode(encodable)) {
				t.Errorf("%x does not encode stably: %v", value, err)
			}
		}
	})
}

func BenchmarkReplayTenThousandPartitions(b *testing.B) {
	var records []record.Record
	for n := range 1000 {
		id := kraft.NewUUID()
		records = append(records, record.Record{Value: encode(&kraft.TopicRecord{Name: fmt.Sprint("topic-", n), ID: id})})
		for index := range int32(10) {
			p := kraft.Partition{
				Index:       index,
				Replicas:    []int32{1, 2, 3},
				ISR:         []int32{1, 2, 3},
				Directories: make([]kraft.UUID, 3),
			}
			records = append(records, record.Record{Value: encode(&kraft.PartitionRecord{TopicID: id, Partition: p})})
		}
	}
	for b.Loop() {
		storetest.Must(b, kraft.NewImage().Apply(&record.Batch{}, records))
	}
}
