package records

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/itchyny/gojq"

	"kdir/pkg/core/payload"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// drawText picks a form, and fills each X in it with another, or at depth 0 with a leaf.
func drawText(random *rand.Rand, forms, leaves []string, depth int) string {
	if depth == 0 || random.IntN(5) == 0 {
		return leaves[random.IntN(len(leaves))]
	}
	parts := strings.Split(forms[random.IntN(len(forms))], "X")
	for i := range len(parts) - 1 {
		parts[i] += drawText(random, forms, leaves, depth-1)
	}
	return strings.Join(parts, "")
}

var (
	expressionForms = []string{
		"X | X",
		".value | X",
		"(X) | X",
		"(X) == (X)",
		"(X) > (X)",
		"(X) and (X)",
		"(X) or (X)",
		"(X) + (X)",
		"(X) // (X)",
		"(X), (X)",
		"select(X)",
		"select(X) | X",
		"(X).a",
		"(X)?",
		"(X)[]",
		"(X)[X]",
		".value[X]",
		"(X)[X:]",
		`."\(X)"`,
		`"\(X)"`,
		"[X]",
		"-(X)",
		"{a: (X)}",
		"{a}",
		"try (X) catch (X)",
		"if X then X end",
		"(X) as $v | X",
		"def select(f): length; X",
		"(X) |= (X)",
		"has(X)",
		"first(X)",
		"(X) as [$v] ?// $v | X",
		"path(X)",
		"any(X; X)",
		"reduce (X) as $v (0; X)",
		`@json "\(X)"`,
		"(X) | length == 2",
		`(X) | tojson | length > 9`,
	}
	expressionLeaves = []string{
		".",
		".value",
		".value",
		".value.a",
		".value.a.b",
		".value.b",
		`.value."a"`,
		`.value["b"]`,
		`.["value"].a?`,
		".value.a[0]",
		".a",
		".b",
		".key",
		".key.a",
		".offset",
		".headers[0].key",
		".value_decoded",
		"keys",
		"length",
		"not",
		"type",
		"..",
		"@text",
		"1",
		"2",
		`"a"`,
		"null",
		"{}",
		"empty",
		"error",
		"halt",
	}
	valueForms  = []string{`{"a":X,"b":X}`, `{"b": X, "a": X, "c": X}`, `{"a":X,"\u0061":X}`, `{"c":X}`, `[X,X]`}
	valueLeaves = []string{"1", "2", "2.50", `"a"`, `"b}\""`, "null", "false", "{}", "[]"}
)

// holdsAlone starts gojq afresh, on the expression as it was typed.
func holdsAlone(code *gojq.Code, object map[string]any) (bool, error) {
	for results := code.Run(object); ; {
		result, more := results.Next()
		if err, failed := result.(error); failed || !more {
			return false, err
		}
		if result != nil && result != false {
			return true, nil
		}
	}
}

func TestWhereGivesWhatItWouldOnTheWholeRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	line := payload.ShownLiner(store.TopicPartition{Topic: "t"}, payload.Text)
	decode := func(part payload.Part, r *record.Record) payload.Field {
		d := storetest.OK(payload.NewSchemaDecoder(t.Context(), payload.Decoding{Part: part, Format: payload.Auto}, nil))
		return d.Decode(t.Context(), "t", r)
	}
	var records []*payload.Shown
	var wholes []map[string]any
	for i := range 20 {
		r := &record.Record{
			Offset:  record.Offset(i % 3),
			Key:     []byte(drawText(random, valueForms, valueLeaves, 1)),
			Value:   []byte(drawText(random, valueForms, valueLeaves, 3)),
			Headers: []record.Header{{Key: []byte("a")}},
		}
		shown := &payload.Shown{Record: r, DecodedKey: decode(payload.KeyPart, r), DecodedValue: decode(payload.ValuePart, r)}
		var whole map[string]any
		decoder := json.NewDecoder(bytes.NewReader(line(nil, shown)))
		decoder.UseNumber()
		storetest.Must(t, decoder.Decode(&whole))
		records, wholes = append(records, shown), append(wholes, whole)
	}
	outcomes := map[string]int{}
	for range 2000 {
		text := drawText(random, expressionForms, expressionLeaves, 1+random.IntN(3))
		where := storetest.OK(storetest.OK(ParseWhere(text)).newEvaluator())
		alone := storetest.OK(gojq.Compile(where.query))
		for i, r := range records {
			part := r.Object(where.reads, func() []byte { return line(nil, r) })
			isPartial := fmt.Sprint(part) != fmt.Sprint(wholes[i])
			got, gotErr := where.holds(t.Context(), part)
			want, wantErr := holdsAlone(alone, wholes[i])
			if got != want || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
				t.Fatalf("%s on %s gives %v, %v; want %v, %v", text, line(nil, r), got, gotErr, want, wantErr)
			}
			if isPartial {
				outcomes[fmt.Sprint(got, gotErr != nil)]++
			}
		}
	}
	if min(outcomes["true false"], outcomes["false false"], outcomes["false true"]) < 500 {
		t.Errorf("too few expressions read only a part: %v", outcomes)
	}
}

func TestASelectorNeedsOnlyThePartsThatWhereReads(t *testing.T) {
	for where, want := range map[string]Verdict{".value.n == 1": Selected, ".key.n == 1": Unexamined, "has(\"key\")": Unexamined} {
		q := Everything()
		q.Where = storetest.OK(ParseWhere(where))
		q.KeyDecoder = storetest.OK(
			payload.NewSchemaDecoder(t.Context(), payload.Decoding{Part: payload.KeyPart, Format: "json"}, nil),
		)
		q.ValueDecoder = storetest.OK(
			payload.NewSchemaDecoder(t.Context(), payload.Decoding{Part: payload.ValuePart, Format: "json"}, nil),
		)
		r := &record.Record{Key: []byte("no JSON"), Value: []byte(`{"n":1}`)}
		if got := NewSelector(t.Context(), q, record.Limits{}).Examine(store.TopicPartition{Topic: "t"}, r); got != want {
			t.Errorf("%s gives the verdict %d, want %d", where, got, want)
		}
	}
}

func TestWhereParsesOnlyWhatItReads(t *testing.T) {
	const anyMessage = `syntax = "proto3"; import "google/protobuf/any.proto"; message M { google.protobuf.Any a = 1; int64 n = 2; }`
	const union = `{"type":"record","name":"R","fields":[{"name":"a","type":["string","float"]}]}`
	for _, c := range []struct{ where, file, schema, value, want string }{
		{where: `.value.a.b > 1`, value: `{"a":{"b":2,"c":3},"d":4}`, want: `map[value:map[a:map[b:2]]]`},
		{where: `select(.offset == 0) | .value.a | length == 1`, value: `{"a":{"b":2},"d":4}`, want: `map[offset:0 value:map[a:map[b:2]]]`},
		{`.value.a.n == 5`, "s.proto", anyMessage, "\x0a\x08\x0a\x02/M\x12\x02\x10\x05", `map[value:map[a:map[@type:/M n:5]]]`},
		{`.value.a | isnan`, "s.avsc", union, "\x02\x00\x00\xc0\x7f", `map[value:map[a:NaN]]`},
		{`.value.a == "NaN"`, "s.avsc", union, "\x00\x06NaN", `map[value:map[a:NaN]]`},
	} {
		decoding := payload.Decoding{Part: payload.ValuePart, Format: payload.Auto}
		if c.file != "" {
			decoding.SchemaFile = filepath.Join(t.TempDir(), c.file)
			storetest.Must(t, os.WriteFile(decoding.SchemaFile, []byte(c.schema), 0o600))
		}
		where := storetest.OK(storetest.OK(ParseWhere(c.where)).newEvaluator())
		r := &payload.Shown{Record: &record.Record{Value: []byte(c.value)}}
		r.DecodedValue = storetest.OK(payload.NewSchemaDecoder(t.Context(), decoding, nil)).Decode(t.Context(), "t", r.Record)
		object := r.Object(where.reads, func() []byte { return payload.ShownLiner(store.TopicPartition{}, payload.Text)(nil, r) })
		if holds, err := where.holds(t.Context(), object); !holds || fmt.Sprint(object) != c.want {
			t.Errorf("%s sees %v, and gives %v, %v", c.where, object, holds, err)
		}
	}
}
