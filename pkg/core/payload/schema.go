package payload

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/record"
)

// This file turns keys and values into JSON: numbers, and Avro, Protobuf and JSON in any Framing.
// Bytes that fit two readings are never guessed at: they stay raw, with the reason.

// Format is how a key or a value was serialized.
type Format string

// The formats.
const (
	formatRaw      Format = "string"
	Auto           Format = "auto"
	formatJSON     Format = "json"
	formatAvro     Format = "avro"
	formatProtobuf Format = "protobuf"
	formatShort    Format = "short"
	formatInt      Format = "int"
	formatLong     Format = "long"
	formatFloat    Format = "float"
	formatDouble   Format = "double"
	formatHex      Format = "hex"
)

// Formats lists them all.
func Formats() []Format {
	return []Format{
		formatRaw,
		Auto,
		formatJSON,
		formatAvro,
		formatProtobuf,
		formatShort,
		formatInt,
		formatLong,
		formatFloat,
		formatDouble,
		formatHex,
	}
}

// Part is the key or the value of a record.
type Part string

// The parts, as subjects and flags name them.
const (
	KeyPart   Part = "key"
	ValuePart Part = "value"
)

type schema interface {
	format() Format
	decode(frame) Field
}

// Decoding is what the user says about keys, or about values. Only Part must be set.
type Decoding struct {
	Part    Part
	Format  Format
	Framing Framing
	Window  Window
	// SchemaFile decodes every record, whatever id it has.
	SchemaFile string
}

// SchemaDecoder decodes keys or values. It is safe for concurrent use.
type SchemaDecoder struct {
	Decoding
	// given is the schema of every record, or nil if each names its own.
	given    schema
	registry *Registry
}

// NewSchemaDecoder returns nil if there is nothing to decode.
func NewSchemaDecoder(ctx context.Context, decoding Decoding, registry *Registry) (_ *SchemaDecoder, err error) {
	d := &SchemaDecoder{Decoding: decoding, registry: registry}
	if d.SchemaFile != "" || d.Framing != "" {
		d.Format = cmp.Or(d.Format, Auto)
	}
	d.Format, d.Framing = cmp.Or(d.Format, formatRaw), cmp.Or(d.Framing, anyFraming)
	switch {
	case d.SchemaFile != "":
		d.given, err = readSchema(ctx, d.SchemaFile, d.Format)
	case d.Format == formatJSON:
		d.given = jsonSchema{}
	case d.Format == formatRaw && d.Window == "":
		return nil, nil
	}
	return d, err
}

func readSchema(ctx context.Context, file string, format Format) (s schema, err error) {
	path, message, _ := strings.Cut(file, "#")
	if format == formatProtobuf || format != formatAvro && strings.EqualFold(filepath.Ext(path), ".proto") {
		s, err = readProtobuf(ctx, path, message)
	} else {
		s, err = readAvro(file)
	}
	if err == nil && format != Auto && format != s.format() {
		err = fmt.Errorf("it is a schema for %s, and the format is %s", s.format(), format)
	}
	if err != nil {
		return nil, failure.Invalid("%s: %w", path, err)
	}
	return s, nil
}

// Decode decodes the decoder's part of a record. It leaves a null as it is, and so does a nil SchemaDecoder.
func (d *SchemaDecoder) Decode(ctx context.Context, topic string, r *record.Record) (f Field) {
	if d == nil || d.Format == Auto && hasKafkasOwnFormat(topic) {
		return f
	}
	p := r.Value
	if d.Part == KeyPart {
		p = r.Key
	}
	decode := func(p []byte) Field { return d.decodeBytes(ctx, topic, r.Headers, p) }
	switch {
	case p == nil:
	case d.Window != "":
		f = d.Window.decode(p, decode)
	default:
		if f = decode(p); f.Err != nil && d.Part == KeyPart {
			f.Err = suggestWindow(f.Err, p, decode)
		}
	}
	if f.Err != nil {
		f.JSON, f.numbers = nil, nil
	}
	return f
}

// hasKafkasOwnFormat reports whether a topic's records begin with a version, which looks like framing.
func hasKafkasOwnFormat(topic string) bool {
	return store.IsInternal(topic) || topic == "__remote_log_metadata"
}

func suggestWindow(err error, key []byte, decode func([]byte) Field) error {
	for _, w := range Windows() {
		if size := len(key) - w.size(); size > 0 {
			if f := decode(key[:size]); f.Err == nil && f.JSON != nil {
				return fmt.Errorf("%w; if Kafka Streams wrote it, pass --key-window %s", err, w)
			}
		}
	}
	return err
}

func (d *SchemaDecoder) decodeBytes(ctx context.Context, topic string, headers []record.Header, p []byte) (f Field) {
	switch {
	case d.Format == formatRaw:
		return f
	case d.Format == formatHex:
		return Field{JSON: append(hex.AppendEncode(append(make([]byte, 0, 2*len(p)+2), '"'), p), '"')}
	case d.Format.numberSize() > 0:
		text, err := decodeNumber(d.Format, p)
		return Field{JSON: text, Err: err, numbers: floatNumber}
	}
	framed, inHeader := headerFrame(d.Part, headers, p)
	switch {
	case d.Framing == bare:
		framed = frame{framing: bare, payload: p}
	case !inHeader || d.Framing != anyFraming && d.Framing != framed.framing:
		framed = prefixFrame(p, d.Framing)
	}
	if d.Framing != anyFraming && d.Framing != framed.framing {
		return Field{Err: fmt.Errorf("it is not %s", d.Framing.describe())}
	}
	if d.given == nil {
		f = d.byRegistry(ctx, topic, framed)
	} else {
		f, framed = d.byGivenSchema(ctx, topic, framed, p)
	}
	// JSON with its id in a header is whole as it is, and a copy may take it.
	if framed.framing == confluent && framed.guid == "" && (!framed.inHeader || !opensJSON(p)) {
		f.SchemaID = new(framed.id)
	}
	return f
}

// byGivenSchema also tries p without framing, as bare Avro can begin with any bytes. It returns the frame that it chose.
func (d *SchemaDecoder) byGivenSchema(ctx context.Context, topic string, framed frame, p []byte) (Field, frame) {
	f := framed.decodeWith(d.given)
	if framed.framing == bare || framed.inHeader || d.Framing != anyFraming || f.Err == nil && framed.framing == singleObject {
		return f, framed
	}
	whole := frame{framing: bare, payload: p}
	unframed := d.given.decode(whole)
	switch {
	case unframed.Err != nil && f.Err != nil:
		f.Err = errors.New(framed.framing.describe() + ", " + f.Err.Error())
		return f, framed
	case unframed.Err != nil:
		return f, framed
	case f.Err != nil:
		return unframed, whole
	case framed.framing == confluent && d.registry.isTopicsOwn(ctx, schemaKey{topic: topic, part: d.Part, id: framed.id}):
		return f, framed
	}
	return Field{
		Err: fmt.Errorf("it fits its schema both %s and without; pass --%s-framing %s or none", framed.framing.describe(),
			d.Part, framed.framing),
	}, whole
}

func (d *SchemaDecoder) byRegistry(ctx context.Context, topic string, framed frame) (f Field) {
	if framed.framing == confluent {
		key := schemaKey{topic, d.Part, framed.id, framed.guid}
		if found := d.registry.lookUp(ctx, key); found.err == nil {
			return d.byOneOf(found.schemas, key, framed)
		} else if f.Err = found.err; !framed.inHeader {
			return f
		}
	}
	if d.Format == Auto && (framed.framing == bare || framed.inHeader) && opensJSON(framed.payload) {
		if text := compactJSON(framed.payload); text != nil { // or it is text that only looks so
			return jsonField(text, framed.payload)
		}
	}
	switch {
	case framed.framing == confluent:
	case framed.framing != bare:
		f.Err = fmt.Errorf("it seems to be %s, so it needs a schema file: pass --%s-schema", framed.framing.describe(), d.Part)
	case d.Format != Auto:
		f.Err = errors.New("it is not in the schema registry's framing, so it needs a schema file")
	}
	return f
}

// byOneOf decodes with the schemas that share an id, which is nearly always one.
func (d *SchemaDecoder) byOneOf(schemas []registered, key schemaKey, framed frame) (chosen Field) {
	var chosenSubject string
	for i, s := range schemas {
		f := Field{}
		if d.Format != Auto && d.Format != s.format() {
			f.Err = fmt.Errorf("%s is for %s, not %s", key, s.format(), d.Format)
		} else {
			f = s.decode(framed)
		}
		switch {
		case i == 0 || chosen.Err != nil && f.Err == nil:
			chosen, chosenSubject = f, s.subject
		case f.Err == nil && !bytes.Equal(f.JSON, chosen.JSON):
			return Field{
				Err: fmt.Errorf("%s differs between the subjects %s and %s, and both fit; pass --%s-schema", key,
					chosenSubject, s.subject, d.Part),
			}
		}
	}
	return chosen
}

func opensJSON(p []byte) bool {
	for len(p) > 0 && isSpace(p[0]) {
		p = p[1:]
	}
	return len(p) > 0 && (p[0] == '{' || p[0] == '[')
}

// jsonSchema checks nothing: the payload says all that there is to show.
type jsonSchema struct{}

func (jsonSchema) format() Format { return formatJSON }

func (jsonSchema) decode(f frame) Field {
	if text := compactJSON(f.payload); text != nil {
		return jsonField(text, f.payload)
	}
	return Field{Err: whyNotJSON(f.payload)}
}

// numberSize returns the size in Kafka's own serializers, which are big-endian, or 0 for another format.
func (f Format) numberSize() int {
	switch f {
	case formatShort:
		return 2
	case formatInt, formatFloat:
		return 4
	case formatLong, formatDouble:
		return 8
	}
	return 0
}

func decodeNumber(format Format, p []byte) ([]byte, error) {
	if len(p) != format.numberSize() {
		return nil, fmt.Errorf("it has %s, and the format %s has %d", ui.Count(len(p), "byte"), format, format.numberSize())
	}
	n, out := signedOf(p), make([]byte, 0, 24)
	switch format {
	case formatFloat:
		return appendFloat(out, float64(math.Float32frombits(uint32(n))), 32), nil
	case formatDouble:
		return appendFloat(out, math.Float64frombits(uint64(n)), 64), nil
	}
	return strconv.AppendInt(out, n, 10), nil
}

// signedOf reads a big-endian two's complement of up to 8 bytes.
func signedOf(p []byte) (n int64) {
	if len(p) > 0 && int8(p[0]) < 0 {
		n = -1
	}
	for _, b := range p {
		n = n<<8 | int64(b)
	}
	return n
}

// appendFloat spells what JSON has no number for as Java and Protobuf do.
func appendFloat(out []byte, f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return append(out, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(out, `"-Infinity"`...)
	}
	return strconv.AppendFloat(out, f, 'g', -1, bits)
}

// floatNumber undoes the spelling of appendFloat in parsed JSON.
func floatNumber(parsed any) any {
	if text, isText := parsed.(string); isText {
		special, _ := strconv.ParseFloat(text, 64)
		return special
	}
	return parsed
}
