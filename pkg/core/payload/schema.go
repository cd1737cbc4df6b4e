package payload

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
)

// This file turns keys and values into JSON: numbers, and Avro, Protobuf and
// JSON, bare or in the schema registry's framing.
//
// That framing is a zero byte, the schema's id in four bytes and, for Protobuf,
// the path of the message within its file. The payload follows.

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
	return []Format{formatRaw, Auto, formatJSON, formatAvro, formatProtobuf, formatShort, formatInt, formatLong, formatFloat, formatDouble, formatHex}
}

// schema decodes what follows the framing's id or, unless framed, a bare payload.
type schema interface {
	format() Format
	decode(payload []byte, framed bool) ([]byte, error)
}

// SchemaDecoder decodes the keys or the values of a topic. It is safe for concurrent use.
type SchemaDecoder struct {
	format   Format
	file     schema
	registry *Registry
}

// NewSchemaDecoder returns nil for Raw. A schema file, if given, decodes every record, whatever id it has.
func NewSchemaDecoder(ctx context.Context, format Format, schemaFile string, registry *Registry) (_ *SchemaDecoder, err error) {
	d := &SchemaDecoder{format: format, registry: registry}
	switch {
	case schemaFile == "" && (format == "" || format == formatRaw):
		return nil, nil
	case schemaFile == "":
		return d, nil
	}
	path, message, _ := strings.Cut(schemaFile, "#")
	if format == formatProtobuf || format != formatAvro && strings.EqualFold(filepath.Ext(path), ".proto") {
		d.file, err = readProtobuf(ctx, path, message)
	} else {
		d.file, err = readAvro(schemaFile)
	}
	if err == nil && format != "" && format != Auto && format != d.file.format() {
		err = fmt.Errorf("it is a schema for %s, and the format is %s", d.file.format(), format)
	}
	if err != nil {
		return nil, failure.Invalid("%s: %w", path, err)
	}
	return d, nil
}

// Decode leaves a null as it is, and so does a nil SchemaDecoder.
func (d *SchemaDecoder) Decode(ctx context.Context, p []byte) (f Field) {
	if d == nil || p == nil {
		return f
	}
	id, payload, framed := unframe(p)
	switch {
	case d.file != nil:
		f = d.byFile(p)
	case numberSizes[d.format] > 0:
		f.JSON, f.Err = decodeNumber(d.format, p)
	case d.format == formatHex:
		f.JSON = append(hex.AppendEncode([]byte{'"'}, p), '"')
	case framed && d.format == formatJSON:
		f.SchemaID = &id
		f.JSON, f.Err = compactJSON(payload)
	case framed:
		f.SchemaID = &id
		f.JSON, f.Err = d.byID(ctx, id, payload)
	case d.format == formatJSON:
		f.JSON, f.Err = compactJSON(p)
	case d.format != Auto:
		f.Err = errors.New("it is not in the schema registry's framing, so it needs a schema file")
	case opensJSON(p):
		f.JSON, _ = compactJSON(p) // or it is text that only looks so
	}
	if f.Err != nil {
		f.JSON = nil
	} else if f.JSON != nil {
		f.JSON = ui.EscapeJSON(f.JSON)
	}
	return f
}

func unframe(p []byte) (id int32, payload []byte, framed bool) {
	const frameBytes = 5
	if len(p) < frameBytes || p[0] != 0 {
		return 0, nil, false
	}
	id = int32(binary.BigEndian.Uint32(p[1:]))
	return id, p[frameBytes:], id > 0 // a small long begins with five zeros
}

// byFile tries the framing first, though bare Avro can begin with a zero too.
func (d *SchemaDecoder) byFile(p []byte) (f Field) {
	if id, payload, framed := unframe(p); framed {
		f.JSON, f.Err = d.file.decode(payload, true)
		if f.Err == nil || d.file.format() == formatProtobuf {
			f.SchemaID = &id
			return f
		}
	}
	f.JSON, f.Err = d.file.decode(p, false)
	return f
}

func (d *SchemaDecoder) byID(ctx context.Context, id int32, payload []byte) ([]byte, error) {
	s, err := d.registry.schema(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case d.format != Auto && d.format != s.format():
		return nil, fmt.Errorf("schema %d is for %s, not %s", id, s.format(), d.format)
	}
	return s.decode(payload, true)
}

func opensJSON(p []byte) bool {
	p = bytes.TrimLeft(p, " \t\r\n")
	return len(p) > 0 && (p[0] == '{' || p[0] == '[')
}

func compactJSON(p []byte) ([]byte, error) {
	if !utf8.Valid(p) {
		return nil, errors.New("it is not JSON: it is not UTF-8")
	}
	var out bytes.Buffer
	if err := json.Compact(&out, p); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	return out.Bytes(), nil
}

// jsonSchema checks nothing: the payload says all that there is to show.
type jsonSchema struct{}

func (jsonSchema) format() Format { return formatJSON }

func (jsonSchema) decode(payload []byte, _ bool) ([]byte, error) { return compactJSON(payload) }

// numberSizes are those of Kafka's own serializers, which are big-endian.
var numberSizes = map[Format]int{formatShort: 2, formatInt: 4, formatLong: 8, formatFloat: 4, formatDouble: 8}

func decodeNumber(format Format, p []byte) ([]byte, error) {
	if len(p) != numberSizes[format] {
		return nil, fmt.Errorf("it has %s, and the format %s has %d", ui.Count(len(p), "byte"), format, numberSizes[format])
	}
	n := int64(int8(p[0]))
	for _, b := range p[1:] {
		n = n<<8 | int64(b)
	}
	switch format {
	case formatFloat:
		return floatJSON(float64(math.Float32frombits(uint32(n))), 32), nil
	case formatDouble:
		return floatJSON(math.Float64frombits(uint64(n)), 64), nil
	}
	return strconv.AppendInt(nil, n, 10), nil
}

// floatJSON spells what JSON has no number for as Java and Protobuf do.
func floatJSON(f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return []byte(`"NaN"`)
	case math.IsInf(f, 1):
		return []byte(`"Infinity"`)
	case math.IsInf(f, -1):
		return []byte(`"-Infinity"`)
	}
	return strconv.AppendFloat(nil, f, 'g', -1, bits)
}
