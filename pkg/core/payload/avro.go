package payload

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/twmb/avro"

	"kdir/pkg/base/textfile"
	"kdir/pkg/base/ui"
)

type avroSchema struct {
	root *avroType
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
	budget := symbolBudget{limit: maxAvroSymbols}
	parse := func(text string) (*avro.Schema, error) {
		code, err := budget.check(text)
		if err != nil {
			return nil, err
		}
		var parsed *avro.Schema
		if code, err = withoutReaderHints(code); err == nil {
			parsed, err = cache.Parse(code, avro.WithLaxNames(nil))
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
	root, err := newAvroType(parsed)
	if err != nil {
		return nil, fmt.Errorf("it is not an Avro schema: %w", err)
	}
	return avroSchema{root, root.kind == avroBytes, binary.BigEndian.Uint64(parsed.Fingerprint(avro.NewRabin()))}, nil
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
	buffer := scratchBuffers.Get().(*[]byte)
	r := avroReader{in: payload, out: (*buffer)[:0]}
	r.value(s.root, 0)
	defer scratchBuffers.Put(buffer)
	if *buffer = r.out; r.err != nil || len(r.in) > 0 {
		return Field{Err: avroMisfit{r.err, len(r.in)}}
	}
	field := Field{JSON: bytes.Clone(r.out)}
	if r.hasSpecials {
		// Only the schema tells the number NaN from the text.
		exact := avroReader{in: payload, bareSpecials: true}
		exact.value(s.root, 0)
		text := exact.out
		field.numbers = func(any) any { return everything.pick(text) }
	}
	return field
}

var scratchBuffers = sync.Pool{New: func() any { return new([]byte) }}

// avroMisfit is worded only when it is shown, since every framed record is also tried without its framing.
type avroMisfit struct {
	cause    error
	leftOver int
}

func (m avroMisfit) Error() string {
	const opening = "it does not fit its Avro schema: "
	if m.cause != nil {
		return opening + m.cause.Error()
	}
	return opening + ui.Count(m.leftOver, "byte") + " would be left over"
}
