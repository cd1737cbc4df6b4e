package payload

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/avro"
	"google.golang.org/protobuf/encoding/protowire"

	"kdir/store/record"
	"kdir/store/storetest"
)

// The generators write the bytes from the specifications, with no code of the decoders.

// drawValue returns a value's bytes, and its JSON as --where sees it.
type drawValue func() ([]byte, any)

type generator struct {
	*rand.Rand
	names int
}

func (g *generator) name() string {
	g.names++
	return fmt.Sprint("n", g.names)
}

// long is often zero, since that is how a bare payload comes to look framed.
func (g *generator) long() int64 {
	return []int64{0, 0, g.Int64N(100) - 50, int64(g.Uint64())}[g.IntN(4)]
}

func (g *generator) text() string {
	return strings.Repeat([]string{"a", "서 ", "\x00", `"`, "12"}[g.IntN(5)], g.IntN(12))
}

func number(n int64) json.Number { return json.Number(strconv.FormatInt(n, 10)) }

func avroString(out []byte, text string) []byte {
	return append(binary.AppendVarint(out, int64(len(text))), text...)
}

func (g *generator) avroType(kind, depth int) (string, drawValue) {
	inner := func() (string, drawValue) { return g.avroType(g.IntN(2+4*min(depth, 1)), depth-1) }
	switch kind {
	case 0:
		return `"long"`, func() ([]byte, any) { n := g.long(); return binary.AppendVarint(nil, n), number(n) }
	case 1:
		return `"string"`, func() ([]byte, any) { s := g.text(); return avroString(nil, s), s }
	case 2:
		branch, draw := g.avroType(g.IntN(2), 0)
		return `["null",` + branch + `]`, func() ([]byte, any) {
			if p, value := draw(); g.IntN(2) == 0 {
				return append([]byte{2}, p...), value
			}
			return []byte{0}, nil
		}
	case 3:
		items, draw := inner()
		return `{"type":"array","items":` + items + `}`, func() (out []byte, _ any) {
			values := []any{}
			for range g.IntN(3) {
				p, value := draw()
				out, values = append(append(out, 2), p...), append(values, value)
			}
			return append(out, 0), values
		}
	}
	var fields []string
	var draws []drawValue
	for i := range 1 + g.IntN(5) {
		text, draw := inner()
		fields, draws = append(fields, fmt.Sprintf(`{"name":"f%d","type":%s}`, i, text)), append(draws, draw)
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, g.name(),
			strings.Join(fields, ",")), func() (out []byte, _ any) {
			object := map[string]any{}
			for i, draw := range draws {
				p, value := draw()
				out, object[fmt.Sprint("f", i)] = append(out, p...), value
			}
			return out, object
		}
}

func (g *generator) protoMessage(name string, depth int) (string, drawValue) {
	text := "message " + name + " {"
	var draws []drawValue
	for i := range 1 + g.IntN(4) {
		tag := func(wire protowire.Type) []byte { return protowire.AppendTag(nil, protowire.Number(i+1), wire) }
		var kind string
		var draw drawValue
		switch g.IntN(4 + min(depth, 1)) {
		case 0:
			kind, draw = "int64", func() ([]byte, any) {
				n := g.long()
				return protowire.AppendVarint(tag(protowire.VarintType), uint64(n)), number(n)
			}
		case 1:
			kind, draw = "string", func() ([]byte, any) { s := g.text(); return protowire.AppendString(tag(protowire.BytesType), s), s }
		case 2:
			kind, draw = "repeated sint64", func() ([]byte, any) {
				n := g.long()
				return binary.AppendVarint(tag(protowire.VarintType), n), []any{number(n)}
			}
		case 3:
			kind, draw = "map<string,int64>", func() ([]byte, any) {
				key, n := g.text(), g.long()
				entry := protowire.AppendVarint(append(protowire.AppendString([]byte{0x0a}, key), 0x10), uint64(n))
				return protowire.AppendBytes(tag(protowire.BytesType), entry), map[string]any{key: number(n)}
			}
		default:
			kind = g.name()
			nested, drawNested := g.protoMessage(kind, depth-1)
			text, draw = text+nested, func() ([]byte, any) {
				p, value := drawNested()
				return protowire.AppendBytes(tag(protowire.BytesType), p), value
			}
		}
		text, draws = text+fmt.Sprintf("%s f%d = %d;", kind, i, i+1), append(draws, draw)
	}
	return text + "}", func() (out []byte, _ any) {
		object := map[string]any{}
		for i, draw := range draws {
			p, value := draw()
			out, object[fmt.Sprint("f", i)] = append(out, p...), value
		}
		return out, object
	}
}

func withNumbers(f Field, value any) any {
	object := map[string]any{"value": value}
	f.restoreNumbers(object, "value")
	return object["value"]
}

// checkFramings requires the written value under each prefix. Untold, a record may stay raw only because it fits two framings.
func checkFramings(t *testing.T, file, text string, prefixes map[Framing]string, draw drawValue) (ambiguous int) {
	path := schemaFile(t, t.TempDir(), file, text)
	untold := storetest.OK(NewSchemaDecoder(t.Context(), Decoding{Part: ValuePart, SchemaFile: path}, nil))
	registered := storetest.OK(
		NewSchemaDecoder(t.Context(), Decoding{Part: ValuePart, Format: Auto}, registryOf(subject("t-value", 1, text))),
	)
	for range 50 {
		p, want := draw()
		for framing, prefix := range prefixes {
			told := *untold
			told.Framing = framing
			decoders := []*SchemaDecoder{untold, &told}
			if framing == confluent {
				decoders = append(decoders, registered)
			}
			for _, d := range decoders {
				f := d.Decode(t.Context(), "t", &record.Record{Value: append([]byte(prefix), p...)})
				if d == untold && f.Err != nil && strings.Contains(f.Err.Error(), "fits its schema both") {
					ambiguous++
					continue
				}
				var got any
				decoder := json.NewDecoder(bytes.NewReader(f.JSON))
				decoder.UseNumber()
				if err := decoder.Decode(&got); err != nil || !reflect.DeepEqual(withNumbers(f, got), want) {
					t.Fatalf("%s, %s: %x gives %s, %v; want %v", text, framing, p, f.JSON, f.Err, want)
				}
			}
		}
	}
	return ambiguous
}

func TestRandomAvroIsNeverShownWrong(t *testing.T) {
	g, ambiguous := &generator{Rand: rand.New(rand.NewPCG(3, 4))}, 0
	for range 100 {
		text, draw := g.avroType(g.IntN(12), 2)
		fingerprint := binary.BigEndian.Uint64(avro.MustParse(text).Fingerprint(avro.NewRabin()))
		ambiguous += checkFramings(t, "s.avsc", text, map[Framing]string{
			bare: "", confluent: idOne, apicurio: "\x00\x00\x00\x00" + idOne, glue: "\x03\x00" + glueID,
			singleObject: string(binary.LittleEndian.AppendUint64([]byte{0xc3, 1}, fingerprint)),
		}, draw)
	}
	if ambiguous == 0 || ambiguous > 250 {
		t.Errorf("%d of 25000 records fit two framings, where a few should", ambiguous)
	}
}

func TestRandomProtobufIsNeverShownWrong(t *testing.T) {
	g := &generator{Rand: rand.New(rand.NewPCG(5, 6))}
	for range 30 {
		text, draw := g.protoMessage("A", 2)
		prefixes := map[Framing]string{
			bare:      "",
			confluent: idOne + "\x00",
			apicurio:  "\x00\x00\x00\x00" + idOne + "\x03\x0a\x01A",
			glue:      "\x03\x00" + glueID + "\x00",
		}
		if ambiguous := checkFramings(t, "s.proto", proto3+text, prefixes, draw); ambiguous > 0 {
			t.Errorf("%s: %d records fit two framings", text, ambiguous)
		}
	}
}
