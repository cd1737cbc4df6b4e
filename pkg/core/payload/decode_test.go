package payload

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"kdir/store/record"
	"kdir/store/storetest"
)

const (
	idOne    = "\x00\x00\x00\x00\x01"
	glueID   = "0123456789abcdef"
	proto3   = `syntax = "proto3"; `
	event    = `{"type":"record","name":"E","fields":[{"name":"retries","type":"int"},{"name":"message","type":"string"}]}`
	twoWays  = "\x00\x2aa at in on order sent" // an event with the id 0x2a612061 too
	afterMap = proto3 + `message O { map<string,string> tags = 1; message I { string name = 1; } message J { string city = 1; } }`
)

func recordOf(field string) string {
	return `{"type":"record","name":"R","fields":[{"name":"` + field + `","type":"int"}]}`
}

func subject(name string, id int, text string, references ...sr.SchemaReference) sr.SubjectSchema {
	s := sr.SubjectSchema{Subject: name, Version: 1, ID: id, Schema: sr.Schema{Schema: text, References: references}}
	if strings.HasPrefix(text, "syntax") {
		s.Type = sr.TypeProtobuf
	}
	return s
}

// registryOf has read its topic already, and never does again.
func registryOf(schemas ...sr.SubjectSchema) *Registry {
	return newRegistry(&topic{name: "_schemas", schemas: schemas, readAt: time.Now().AddDate(1, 0, 0)})
}

func schemaFile(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	storetest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	storetest.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func deflate(t *testing.T, p []byte) string {
	var out bytes.Buffer
	w := zlib.NewWriter(&out)
	storetest.OK(w.Write(p))
	storetest.Must(t, w.Close())
	return out.String()
}

func TestDecode(t *testing.T) {
	type schemas = []sr.SubjectSchema
	guid := md5.Sum([]byte(recordOf("n")))
	for name, c := range map[string]struct {
		Decoding
		topic, file, message string
		registered           schemas
		header               [2]string
		bytes, want, refusal string
	}{
		"two framings fit":          {file: event, bytes: twoWays, refusal: "pass --value-framing confluent or none"},
		"the user names none":       {file: event, bytes: twoWays, Decoding: Decoding{Framing: bare}, want: `{"retries":0,"message":"a at in on order sent"}`},
		"the subject names one":     {file: event, bytes: twoWays, registered: schemas{subject("t-value", 0x2a612061, event)}, want: `{"retries":58,"message":"in on order sent"}`},
		"another framing than told": {file: event, bytes: "\x02\x00", Decoding: Decoding{Framing: glue}, refusal: "not in AWS Glue's framing"},

		"an id given out twice":  {registered: schemas{subject("t-value", 1, recordOf("own")), subject("u-value", 1, recordOf("other"))}, bytes: idOne + "\x02", want: `{"own":1}`},
		"in another context":     {registered: schemas{subject(":.eu:t-value", 1, recordOf("own")), subject("u-value", 1, recordOf("other"))}, bytes: idOne + "\x02", want: `{"own":1}`},
		"by topic and record":    {registered: schemas{subject("t-shop.R", 1, recordOf("own")), subject("t-eu-value", 1, recordOf("other"))}, bytes: idOne + "\x02", want: `{"own":1}`},
		"neither is the topic's": {registered: schemas{subject("a", 1, recordOf("a")), subject("b", 1, recordOf("b"))}, bytes: idOne + "\x02", refusal: "both fit"},
		"a reference in a context": {registered: schemas{
			subject(":.eu:r", 2, recordOf("own")), subject("r", 2, recordOf("other")),
			subject(":.eu:t-value", 1, `{"type":"array","items":"R"}`, sr.SchemaReference{Name: "R", Subject: "r", Version: 1}),
		}, bytes: idOne + "\x02\x02\x00", want: `[{"own":1}]`},

		"a framed decimal":          {file: `{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`, bytes: idOne + "\x02\x2b", want: "5.55"},
		"a bare decimal":            {file: `{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`, bytes: "\x04\x02\x2b", want: "5.55"},
		"a local timestamp":         {file: `{"type":"long","logicalType":"local-timestamp-millis"}`, bytes: "\x02", want: `"1970-01-01T00:00:00.001"`},
		"a time past the day":       {file: `{"type":"int","logicalType":"time-millis"}`, bytes: "\x80\xaa\xea\x55", want: "90000000"},
		"a duration":                {file: `{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`, bytes: "\x01\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00", want: `{"Months":1,"Days":2,"Milliseconds":3}`},
		"a logical type on a field": {file: `{"type":"record","name":"R","fields":[{"name":"d","type":"int","logicalType":"date"}]}`, bytes: "\x02", want: `{"d":"1970-01-02"}`},
		"text that is not UTF-8":    {file: `"string"`, bytes: "\x06a\xff\x7f", want: "\"a\ufffd\\u007f\""},
		"an int that is a long":     {file: `"int"`, bytes: "\x80\x80\x80\x80\x10", refusal: "too long for its type"},
		"endless nulls":             {file: `{"type":"array","items":"null"}`, bytes: "\xfe\xff\xff\xff\x0f\x00", refusal: "limit of 100000 values"},
		"endless nesting":           {file: `{"type":"record","name":"R","fields":[{"name":"r","type":["null","R"]}]}`, bytes: strings.Repeat("\x02", 2000), refusal: "limit of 1000 levels"},
		"lax Avro": {file: `/* a */ {"type":"record","name":"V","namespace":"shop-eu.1st", // b
			"fields":[{"name":"a//b","type":{"type":"enum","name":"E","symbols":["x-y"],"default":"z"},"default":null}]}`, bytes: "\x00", want: `{"a//b":"x-y"}`},

		"Java's index after a map":   {registered: schemas{subject("t-value", 1, afterMap)}, bytes: idOne + "\x04\x00\x00\x0a\x01a", want: `{"name":"a"}`},
		"the registry's count holds": {registered: schemas{subject("t-value", 1, afterMap)}, bytes: idOne + "\x04\x00\x02\x0a\x01a", want: `{"city":"a"}`},
		"Python's index after a map": {file: afterMap, bytes: idOne + "\x04\x00\x04\x0a\x01a", want: `{"city":"a"}`},
		"either index fits":          {file: afterMap, bytes: idOne + "\x04\x00\x02\x0a\x01a", refusal: "O.J and O.I"},
		"the user names the message": {file: afterMap, message: "#O.I", bytes: idOne + "\x04\x00\x02\x0a\x01a", want: `{"name":"a"}`},
		"a declared entry counts": {file: proto3 + `message M { message TEntry { option map_entry = true; string key = 1; string value = 2; }
			repeated TEntry t = 1; message I { M m = 1; } }`, bytes: idOne + "\x04\x00\x02\x0a\x08\x0a\x06\x0a\x01a\x12\x01b", want: `{"m":{"t":{"a":"b"}}}`},
		"built-in imports": {file: proto3 + `import "google/type/date.proto"; import "confluent/meta.proto";
			message M { google.type.Date d = 1 [(confluent.field_meta) = {doc: "x"}, (undefined) = 1]; }`, bytes: "\x0a\x02\x10\x03", want: `{"d":{"year":0,"month":3,"day":0}}`},

		"an id in a header":    {registered: schemas{subject("t-value", 1, recordOf("n"))}, header: [2]string{"__value_schema_id", idOne}, bytes: "\x02", want: `{"n":1}`},
		"a GUID in a header":   {registered: schemas{subject("x", 1, recordOf("n"))}, header: [2]string{"__value_schema_id", "\x01" + string(guid[:])}, bytes: "\x02", want: `{"n":1}`},
		"a path in a header":   {file: afterMap, header: [2]string{"__value_schema_id", "\x01" + glueID + "\x04\x00\x00"}, bytes: "\x0a\x01a", want: `{"name":"a"}`},
		"the key's header":     {header: [2]string{"__key_schema_id", idOne}, bytes: "\x02"},
		"JSON needs no schema": {header: [2]string{"__value_schema_id", idOne}, bytes: `{"n": 1}`, want: `{"n":1}`},

		"single object":       {file: `"int"`, bytes: "\xc3\x01\x8f\x5c\x39\x3f\x1a\xd5\x75\x72\x02", want: "1"},
		"of another schema":   {file: `"long"`, bytes: "\xc3\x01\x8f\x5c\x39\x3f\x1a\xd5\x75\x72\x02", refusal: "written with another schema"},
		"Apicurio is named":   {bytes: "\x00\x00\x00\x00" + idOne + "\x02", refusal: "Apicurio"},
		"Apicurio's Protobuf": {file: proto3 + `message A {} message B { int32 n = 1; }`, bytes: idOne + "\x03\x0a\x01B\x08\x07", want: `{"n":7}`},
		"Apicurio's header":   {file: event, header: [2]string{"apicurio.value.globalId", "12345678"}, bytes: twoWays, want: `{"retries":0,"message":"a at in on order sent"}`},
		"Glue is named":       {bytes: "\x03\x00" + glueID + "\x02", refusal: "Glue"},
		"Glue's Protobuf":     {file: proto3 + `message B { int32 n = 1; } message A {}`, bytes: "\x03\x00" + glueID + "\x01\x08\x07", want: `{"n":7}`},
		"Glue's JSON":         {Decoding: Decoding{Format: formatJSON}, bytes: "\x03\x05" + glueID + deflate(t, []byte("[1]")), want: "[1]"},
		"Glue's limit":        {file: `"int"`, bytes: "\x03\x05" + glueID + deflate(t, make([]byte, 16_000_001)), refusal: "limit of 16 MB"},

		"Kafka's own topic":   {topic: "__consumer_offsets", bytes: "\x00\x01\x00\x07billing"},
		"a window":            {Decoding: Decoding{Part: KeyPart, Window: timeWindow}, bytes: "ann\x00\x00\x00\x00\x00\x00\x00\x05", want: `{"key":"ann","window_start":5}`},
		"a store's window":    {Decoding: Decoding{Part: KeyPart, Window: storeWindow}, file: `"int"`, bytes: "\x02\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x02", want: `{"key":1,"window_start":5,"sequence":2}`},
		"a session":           {Decoding: Decoding{Part: KeyPart, Window: sessionWindow}, bytes: "a\x00\x00\x00\x00\x00\x00\x00\x09\x00\x00\x00\x00\x00\x00\x00\x05", want: `{"key":"a","window_start":5,"window_end":9}`},
		"a window is offered": {Decoding: Decoding{Part: KeyPart}, file: `"int"`, bytes: "\x02\x00\x00\x00\x00\x00\x00\x00\x05", refusal: "--key-window time"},
	} {
		c.Part, c.Format = cmp.Or(c.Part, ValuePart), cmp.Or(c.Format, Auto)
		if strings.HasPrefix(c.file, "syntax") {
			c.SchemaFile = schemaFile(t, t.TempDir(), "s.proto", c.file) + c.message
		} else if c.file != "" {
			c.SchemaFile = schemaFile(t, t.TempDir(), "s.avsc", c.file)
		}
		d, err := NewSchemaDecoder(t.Context(), c.Decoding, registryOf(c.registered...))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		f := d.Decode(t.Context(), cmp.Or(c.topic, "t"), &record.Record{
			Key:     []byte(c.bytes),
			Value:   []byte(c.bytes),
			Headers: []record.Header{{Key: []byte(c.header[0]), Value: []byte(c.header[1])}},
		})
		if string(f.JSON) != c.want || (f.Err != nil) != (c.refusal != "") ||
			f.Err != nil && !strings.Contains(f.Err.Error(), c.refusal) {
			t.Errorf("%s: got %s, %v; want %s%s", name, f.JSON, f.Err, c.want, c.refusal)
		}
	}
}

func TestAServerIsAskedInTheTopicsContext(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		answer := map[string]any{
			"/schemas/ids/1 t-value":          subject("", 1, `{"type":"array","items":"R"}`, sr.SchemaReference{Name: "R", Subject: "r", Version: 1}),
			"/schemas/ids/1/versions t-value": []sr.SubjectVersion{{Subject: ":.eu:t-value", Version: 1}},
			"/subjects/:.eu:r/versions/1 ":    subject(":.eu:r", 2, recordOf("own")),
		}[request.URL.Path+" "+request.URL.Query().Get("subject")]
		if answer == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	defer registry.Close()
	d := storetest.OK(
		NewSchemaDecoder(t.Context(), Decoding{Part: ValuePart, Format: Auto}, storetest.OK(Server(registry.URL, time.Minute))),
	)
	if f := d.Decode(t.Context(), "t", &record.Record{Value: []byte(idOne + "\x02\x02\x00")}); string(f.JSON) != `[{"own":1}]` {
		t.Errorf("got %s, %v", f.JSON, f.Err)
	}
}

func TestImportsAreFoundFromTheRootOfATree(t *testing.T) {
	root := t.TempDir()
	schemaFile(t, root, "common/money.proto", proto3+`message Money { int32 cents = 1; }`)
	imports := `import "common/money.proto"; import "confluent/type/variant.proto"; import "confluent/types/decimal.proto";`
	for _, name := range strings.Fields(`calendar_period color date datetime dayofweek decimal expr fraction interval latlng
		localized_text money month phone_number postal_address quaternion timeofday`) {
		imports += fmt.Sprintf(`import "google/type/%s.proto";`, name)
	}
	if _, err := readProtobuf(t.Context(),
		schemaFile(t, root, "shop/v1/order.proto", proto3+imports+`message Order { Money total = 1; }`), ""); err != nil {
		t.Error(err)
	}
}

func TestAvroReferencesMayStandAnywhere(t *testing.T) {
	references := []named{
		{"E", `{"type":"enum","name":"E","namespace":"shop-eu","symbols":["X"]}`},
		{"D", `{"type":"fixed","name":"D","size":1,"logicalType":"decimal","precision":2,"scale":1}`},
		{"R", `{"type":"record","name":"shop-eu.R","fields":[{"name":"e","type":"E"},{"name":"r","type":["null","R"]}]}`},
	}
	for text, want := range map[string][2]string{
		`"shop-eu.R"`:                               {"\x00\x02\x00\x00", `{"e":"X","r":{"e":"X","r":null}}`},
		`{"type":"shop-eu.E"}`:                      {"\x00", `"X"`},
		`["shop-eu.R","shop-eu.E"]`:                 {"\x02\x00", `"X"`},
		`{"type":"map","values":["D","shop-eu.R"]}`: {"\x02\x02k\x00\x0f\x00", `{"k":1.5}`},
	} {
		s, err := parseAvro(text, references)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if f := s.decode(frame{framing: bare, payload: []byte(want[0])}); string(f.JSON) != want[1] {
			t.Errorf("%s: got %s, %v; want %s", text, f.JSON, f.Err, want[1])
		}
	}
}

func TestSchemasPastALimitAreRefused(t *testing.T) {
	for name, text := range map[string]string{
		"deep.proto": proto3 + strings.Repeat("message A{", 2000),
		"wide.proto": proto3 + strings.Repeat("message A{}", maxProtobufSymbols),
		"deep.avsc":  strings.Repeat(`{"type":"array","items":`, 2000),
		"wide.avsc":  "[" + strings.Repeat(`"int",`, maxAvroSymbols),
	} {
		if _, err := readSchema(t.Context(), schemaFile(t, t.TempDir(), name, text), Auto); err == nil ||
			!strings.Contains(err.Error(), "the limit of") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
