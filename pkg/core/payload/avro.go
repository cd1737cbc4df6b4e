package payload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/twmb/avro"

	"kdir/pkg/base/textfile"
	"kdir/pkg/base/ui"
)

const maxSchemaBytes = 16_000_000

type avroSchema struct {
	*avro.Schema
	// plain is for a schema that is only bytes, whose framed payload has no length.
	plain bool
}

// datesAsText keeps a date apart from a timestamp at midnight.
var datesAsText = avro.CustomType{LogicalType: "date", AvroType: "int", Decode: func(value any, _ *avro.SchemaNode) (any, error) {
	days, _ := value.(int32)
	return time.Unix(0, 0).UTC().AddDate(0, 0, int(days)).Format(time.DateOnly), nil
}}

func readAvro(path string) (schema, error) {
	text, err := textfile.Read(path, maxSchemaBytes)
	if err != nil {
		return nil, err
	}
	return parseAvro(text, nil)
}

// parseAvro takes the schemas that it refers to, each after those that it needs itself.
func parseAvro(text string, references []named) (schema, error) {
	var cache avro.SchemaCache
	for _, r := range references {
		if _, err := cache.Parse(r.text, datesAsText); err != nil {
			return nil, fmt.Errorf("its reference %s: %w", r.name, err)
		}
	}
	parsed, err := cache.Parse(text, datesAsText)
	if err != nil {
		parsed, err = cache.Parse(text, datesAsText, avro.WithLaxNames(avro.JavaNaming))
	}
	if err != nil {
		return nil, fmt.Errorf("it is not an Avro schema: %w", err)
	}
	return avroSchema{parsed, string(parsed.Canonical()) == `"bytes"` && !strings.Contains(text, "logicalType")}, nil
}

func (avroSchema) format() Format { return formatAvro }

func (s avroSchema) decode(payload []byte, framed bool) ([]byte, error) {
	if s.plain && framed {
		return json.Marshal(payload)
	}
	var value any // the schema decides its type
	rest, err := s.Decode(payload, &value)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%s would be left over", ui.Count(len(rest), "byte"))
	}
	if err != nil {
		return nil, fmt.Errorf("it does not fit its Avro schema: %w", err)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(readable(value))
	return bytes.TrimSpace(out.Bytes()), err
}

// readable gives logical types the form in which people write them. Avro's own JSON has them as bare numbers and bytes.
func readable(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			v[name] = readable(member)
		}
	case []any:
		for i, item := range v {
			v[i] = readable(item)
		}
	case float32:
		return json.RawMessage(floatJSON(float64(v), 32))
	case float64:
		return json.RawMessage(floatJSON(v, 64))
	case *big.Rat:
		digits, _ := v.FloatPrec()
		return json.Number(v.FloatString(digits))
	case time.Time:
		return v.Format(time.RFC3339Nano)
	case time.Duration:
		return time.Time{}.Add(v).Format("15:04:05.999999")
	case [16]byte:
		return fmt.Sprintf("%x-%x-%x-%x-%x", v[:4], v[4:6], v[6:8], v[8:10], v[10:])
	}
	return value
}
