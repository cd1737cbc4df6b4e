package payload

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"time"

	"github.com/twmb/avro"

	"kdir/pkg/base/textfile"
	"kdir/pkg/base/ui"
)

type avroSchema struct {
	*avro.Schema
	// onlyBytes is set for a schema that is bytes or a decimal. Confluent writes those without a length.
	onlyBytes   bool
	fingerprint uint64
}

func readAvro(path string) (schema, error) {
	text, err := textfile.Read(path, maxSchemaBytes)
	if err != nil {
		return nil, err
	}
	return parseAvro(text, nil)
}

// parseAvro takes the schemas that it refers to, each after those that it needs itself.
// Like Java's deserializer, it checks neither names nor defaults.
func parseAvro(text string, references []named) (schema, error) {
	var cache avro.SchemaCache
	budget, options := symbolBudget{limit: maxAvroSymbols}, append(zonelessTimes(), avro.WithLaxNames(nil))
	parse := func(text string) (*avro.Schema, error) {
		code, err := budget.check(text)
		if err != nil {
			return nil, err
		}
		var parsed *avro.Schema
		if code, err = withoutReaderHints(code); err == nil {
			parsed, err = cache.Parse(code, options...)
		}
		if err != nil {
			return nil, fmt.Errorf("it is not an Avro schema: %w", err)
		}
		return parsed, nil
	}
	for _, r := range references {
		if _, err := parse(r.text); err != nil {
			return nil, fmt.Errorf("its reference %s: %w", r.name, err)
		}
	}
	parsed, err := parse(text)
	if err != nil {
		return nil, err
	}
	return avroSchema{
		parsed,
		string(parsed.Canonical()) == `"bytes"`,
		binary.BigEndian.Uint64(parsed.Fingerprint(avro.NewRabin())),
	}, nil
}

// zonelessTimes keeps dates and local timestamps apart from instants in UTC.
func zonelessTimes() []avro.SchemaOpt {
	local := func(unit string, toTime func(int64) time.Time) avro.CustomType {
		return avro.CustomType{
			LogicalType: "local-timestamp-" + unit,
			AvroType:    "long",
			Decode: func(value any, _ *avro.SchemaNode) (any, error) {
				n, _ := value.(int64)
				return toTime(n).UTC().Format("2006-01-02T15:04:05.999999999"), nil
			},
		}
	}
	date := avro.CustomType{LogicalType: "date", AvroType: "int", Decode: func(value any, _ *avro.SchemaNode) (any, error) {
		days, _ := value.(int32)
		return time.Unix(0, 0).UTC().AddDate(0, 0, int(days)).Format(time.DateOnly), nil
	}}
	return []avro.SchemaOpt{
		date,
		local("millis", time.UnixMilli),
		local("micros", time.UnixMicro),
		local("nanos", func(n int64) time.Time { return time.Unix(0, n) }),
	}
}

// withoutReaderHints removes what matters only when data is read with another schema than it was written with.
func withoutReaderHints(text string) (string, error) {
	var raw json.RawMessage
	if err := json.Unmarshal([]byte(text), &raw); err != nil { // unlike a Decoder, it refuses text after the end
		return "", err
	}
	var root any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&root); err != nil {
		return "", err
	}
	dropReaderHints(root)
	stripped, err := json.Marshal(root)
	return string(stripped), err
}

func dropReaderHints(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropReaderHints(item)
		}
	case map[string]any:
		for _, hint := range []string{"default", "aliases", "order", "doc"} {
			delete(node, hint)
		}
		for _, nested := range []string{"type", "fields", "items", "values"} {
			dropReaderHints(node[nested])
		}
	}
}

func (avroSchema) format() Format { return formatAvro }

func (s avroSchema) decode(f frame) Field {
	payload := f.payload
	switch {
	case f.framing == singleObject && f.fingerprint != s.fingerprint:
		return Field{Err: fmt.Errorf("it was written with another schema, whose fingerprint is %016x", f.fingerprint)}
	case f.framing == confluent && s.onlyBytes:
		payload = append(binary.AppendVarint(nil, int64(len(payload))), payload...)
	}
	var value any // the schema decides its type
	rest, err := s.Decode(payload, &value)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%s would be left over", ui.Count(len(rest), "byte"))
	}
	if err != nil {
		return Field{Err: fmt.Errorf("it does not fit its Avro schema: %w", err)}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	value = readable(value)
	err = encoder.Encode(value)
	return Field{
		JSON:    bytes.TrimSpace(out.Bytes()),
		Err:     err,
		numbers: func(parsed any) any { return avroNumbers(value, parsed) },
	}
}

// avroNumbers turns NaN and the infinities back into numbers. value is what was printed, and parsed is its JSON.
func avroNumbers(value, parsed any) any {
	switch value := value.(type) {
	case map[string]any:
		object, _ := parsed.(map[string]any)
		for name, member := range object {
			object[name] = avroNumbers(value[name], member)
		}
	case []any:
		items, _ := parsed.([]any)
		for i := range min(len(items), len(value)) {
			items[i] = avroNumbers(value[i], items[i])
		}
	case json.RawMessage:
		return floatNumber(parsed)
	}
	return parsed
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
		return formatUUID(v)
	}
	return value
}

func formatUUID(id [16]byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
