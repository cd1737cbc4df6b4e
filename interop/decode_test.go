//go:build interop

package interop

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// drawnValue is a line of DrawValues.java.
type drawnValue struct {
	Schema       string
	Bare, Single []byte
	Value        json.RawMessage
}

// TestDecodingEqualsJava has Apache Avro's and Protobuf's own libraries write random values of random schemas, and read them back.
func TestDecodingEqualsJava(t *testing.T) {
	t.Parallel()
	schemas := 60
	if kafka.Full {
		schemas = 600
	}
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	files := make([]string, schemas)
	for i := range files {
		if d := (&schemaDrawer{Rand: random}); i%2 == 0 {
			files[i] = filepath.Join(dir, fmt.Sprint("t", i, ".avsc"))
			kafka.WriteSchema(t, files[i], d.avroRecord("", 2))
		} else {
			files[i] = filepath.Join(dir, fmt.Sprint("t", i, ".proto"))
			kafka.WriteSchema(t, files[i], d.protoFile())
		}
	}
	java := kafka.Run(t, kafka.WithSerializers(t, "testdata/DrawValues.java", append([]string{"1", "40"}, files...)...)).OK()
	drawn := map[string][]drawnValue{}
	for _, value := range storetest.JSONLines[drawnValue](t, []byte(java.Stdout)) {
		drawn[value.Schema] = append(drawn[value.Schema], value)
	}

	logDir := filepath.Join(storetest.Build(t, storetest.Node{Topics: serializedTopics(t, files, drawn)}), "data")
	records, ambiguous := 0, 0
	for _, file := range files {
		read := []string{"records", "read", "-o", "json", "--log-dir", logDir, "--topic", filepath.Base(file)}
		values := drawn[file]
		// With the file, kdir must find each framing by itself. Only then may a record stay raw.
		ambiguous += checkDecoded(t, values, len(framingsOf(values[0], 1)),
			append(read, "--value-schema", file, "--schemas-topic", "absent"))
		if checkDecoded(t, values, 1, append(read, "--partition", "0", "--value-schema", file, "--value-framing", "none"))+
			checkDecoded(t, values, 1, append(read, "--partition", "1", "--value-format", "auto")) > 0 {
			t.Errorf("%s: a record stays raw although its framing is known", file)
		}
		records += len(values) * len(framingsOf(values[0], 1))
	}
	if t.Logf("%d of %d records fit two framings", ambiguous, records); ambiguous > records/100 {
		t.Error("that is too many")
	}
}

// framingsOf returns the value bare, in Confluent's framing and, for Avro, in the single-object encoding.
func framingsOf(v drawnValue, id int) [][]byte {
	prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(id))
	if v.Single == nil {
		return [][]byte{v.Bare, append(append(prefix, 0), v.Bare...)}
	}
	return [][]byte{v.Bare, append(prefix, v.Bare...), v.Single}
}

// serializedTopics returns _schemas, and for each file a topic with a partition for each framing.
func serializedTopics(t *testing.T, files []string, drawn map[string][]drawnValue) []storetest.Topic {
	topics := []storetest.Topic{{Name: "_schemas", Fill: func(log *storetest.Log) {
		for i, file := range files {
			text, err := os.ReadFile(file)
			must(t, err)
			value, err := json.Marshal(map[string]any{
				"subject": filepath.Base(file) + "-value", "version": 1, "id": i + 1, "schema": string(text),
				"schemaType": map[string]string{".avsc": "AVRO", ".proto": "PROTOBUF"}[filepath.Ext(file)],
			})
			must(t, err)
			log.Add(record.Record{Timestamp: 1, Value: value})
		}
	}}}
	for i, file := range files {
		topics = append(topics, storetest.Topic{
			Name:       filepath.Base(file),
			Partitions: len(framingsOf(drawn[file][0], i+1)),
			Fill: func(log *storetest.Log) {
				for _, value := range drawn[file] {
					log.Add(record.Record{Timestamp: 1, Value: framingsOf(value, i+1)[log.Partition]})
				}
			},
		})
	}
	return topics
}

// checkDecoded requires Java's values from each partition, and counts the records that fit two framings.
func checkDecoded(t *testing.T, values []drawnValue, partitions int, args []string) (ambiguous int) {
	t.Helper()
	lines := storetest.JSONLines[struct {
		Offset int
		Value  json.RawMessage
		Error  string `json:"value_error"`
	}](t, []byte(kafka.Kdir(t, args...).OK().Stdout))
	if len(lines) != partitions*len(values) {
		t.Fatalf("%s printed %d of %d records", args, len(lines), partitions*len(values))
	}
	parse := func(text []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		must(t, decoder.Decode(&value))
		return value
	}
	for _, line := range lines {
		want := values[line.Offset]
		if strings.Contains(line.Error, "fits its schema both") {
			ambiguous++
		} else if line.Error != "" || !cmp.Equal(parse(line.Value), parse(want.Value), cmp.Comparer(isSameNumber)) {
			schema, _ := os.ReadFile(want.Schema)
			t.Fatalf("%s\n%s\n%x\nkdir: %s%s\nJava: %s", args, schema, want.Bare, line.Value, line.Error, want.Value)
		}
	}
	return ambiguous
}

// isSameNumber is exact, except that Java 17 may print a digit more than it needs for a float with an exponent.
func isSameNumber(a, b json.Number) bool {
	x, _ := new(big.Rat).SetString(string(a))
	y, _ := new(big.Rat).SetString(string(b))
	if x.Cmp(y) == 0 || !strings.Contains(string(a+b), "E") {
		return x.Cmp(y) == 0
	}
	bits := 64
	if min(len(a), len(b)) <= len("-1.23456789E-10") { // Protobuf's JSON in Go may spell a large float out
		bits = 32
	}
	first, _ := strconv.ParseFloat(string(a), bits)
	second, _ := strconv.ParseFloat(string(b), bits)
	return first == second
}
