package produce

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/payload"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
	"kdir/store/storetest/property"
)

const testNow record.Timestamp = 1_800_000_000_000

func inputOf(text string, format Format) Input {
	return Input{Name: "in", Reader: strings.NewReader(text), Format: format, Partition: AnyPartition, Now: testNow}
}

// parsed returns each record as records read would print it, after its partition.
func parsed(in Input) (lines []string, err error) {
	err = (&parser{Input: in}).each(context.Background(), 1<<16, func(e *entry) error {
		lines = append(lines, fmt.Sprintf("%d %s", e.partition, payload.AppendJSON(nil, &e.Record, payload.Text)))
		return nil
	})
	return lines, err
}

func asUTF16(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	for format, clean := range map[Format]string{
		Lines: "a:1\n한:2 \n:\n",
		JSON:  `{"key":"a","value":"1"}` + "\n" + `{"key":"한","value":"2 "}` + "\n" + `{"key":"","value":""}` + "\n",
	} {
		var want []string
		for _, pair := range []string{`"a","value":"1"`, `"한","value":"2 "`, `"","value":""`} {
			want = append(want, fmt.Sprintf(`-1 "offset":0,"timestamp":%d,"key":%s,"headers":[]`, testNow, pair))
		}
		crlf := strings.ReplaceAll(clean, "\n", "\r\n")
		for name, text := range map[string]string{
			"clean": clean, "CRLF": crlf, "CR": strings.ReplaceAll(clean, "\n", "\r"), "BOM": "\ufeff" + clean, "UTF-16": asUTF16(crlf),
			"no last newline": strings.TrimSuffix(clean, "\n"), "empty lines": "\n" + strings.ReplaceAll(clean, "\n", "\n\r\n \t\n"),
		} {
			in := inputOf(text, format)
			in.KeySeparator, in.Reader = ":", iotest.OneByteReader(in.Reader)
			if got, err := parsed(in); err != nil || !cmp.Equal(want, got) {
				t.Errorf("%s, %s: %v\n%s", format, name, err, cmp.Diff(want, got))
			}
		}
	}
}

func TestABadLineIsNamedWithItsCause(t *testing.T) {
	for line, want := range map[string]string{
		`{"key":"a"}`:                             `a tombstone is "value": null`,
		`{"vaule":"a"}`:                           `did you mean "value"?`,
		`{"customer":7}`:                          "use --input lines",
		`{"value":"a","value_base64":"YQ=="}`:     `gives "value" twice`,
		`{"value":7}`:                             "must be a string, an object, a list or null",
		`{"value_base64":"a b"}`:                  "is not base64",
		`{"value":"\ud800"}`:                      "surrogate pair",
		"{\"value\":\"caf\xe9\"}":                 "not UTF-8",
		`{"value":"a","timestamp":1.5}`:           "timestamp 1.5 is not a whole number",
		`{"value":"a","timestamp":-2}`:            "not a whole number from -1",
		`{"value":"a","partition":4294967296}`:    "partition 4294967296 is not",
		`{"value":"a","headers":{"k":"v"}}`:       "must be a list",
		`{"value":"a","headers":[{"value":"v"}]}`: `a header has no "key"`,
		`{"topic":"other","value":"a"}`:           "one topic at a time",
		`{"value":"a","encoding":"hex"}`:          "neither text nor base64",
		`{"value":"a","aborted":"no"}`:            "true or false",
		`{"value":"a","undecided":true}`:          "read_committed",
		`{"value":7,"value_decoded":true}`:        "add --encoding base64",
		`{"key":{},"key_schema_id":1,"value":""}`: "its key was decoded",
		`{"value":"a"},`:                          "column 14",
		`{"value":"a",}`:                          "a string in double quotes",
		`{"value":"a`:                             "the line ends where a closing quote",
		`[{"value":"a"}]`:                         "jq -c '.[]'",
		`{`:                                       "one object on one line",
		`{"value":"` + strings.Repeat("x", 1<<17): "longer than the limit",
	} {
		_, err := parsed(inputOf(`{"topic":"t","value":null}`+"\n\n"+line, JSON))
		if !failure.IsInvalid(err) || !strings.HasPrefix(err.Error(), "in, line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want line 3 and %s", line, err, want)
		}
	}
}

func TestTheWrongKindOfFileIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		asUTF16("hello\n")[2:]:                 "UTF-16 without a byte order mark",
		"PARTITION  OFFSET  TIME  KEY":         "the table of records read",
		"\x1f\x8b\x08\x00rest":                 "compressed",
		`{"topic":"t","offset":0,"value":"a"}`: "pass --input json",
	} {
		if _, err := parsed(inputOf(text, "")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestASignalEndsAReadThatWouldWaitForEver(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	reader, writer := io.Pipe()
	defer writer.Close()
	go func() {
		_, _ = io.WriteString(writer, "whole\nhalf a li")
		interrupt()
	}()
	err := (&parser{Input: Input{Reader: reader}}).each(ctx, 100, func(e *entry) error {
		if string(e.Value) != "whole" {
			t.Errorf("took %q", e.Value)
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// Whatever records read prints, in either encoding and however decoded, comes back as the same bytes or is refused.
func TestACopyIsExactOrRefused(t *testing.T) {
	text := rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })
	tricky := rapid.Map(
		rapid.SampledFrom(
			[]string{"test", "dGVzdA==", "1000", `{"a":1}`, `{"a": 1.0}`, "{\n}", " []", "[\"\u0085\"]", `"s"`, "7"},
		),
		func(s string) []byte { return []byte(s) },
	)
	nullable := rapid.OneOf(rapid.Just[[]byte](nil), text, tricky, tricky, rapid.SliceOf(rapid.Byte()))
	property.Check(t, func(t *rapid.T) {
		r := record.Record{
			Timestamp: record.Timestamp(rapid.Int64Min(-1).Draw(t, "time")),
			Key:       nullable.Draw(t, "key"),
			Value:     nullable.Draw(t, "value"),
		}
		for range rapid.IntRange(0, 3).Draw(t, "headers") {
			r.Headers = append(r.Headers,
				record.Header{Key: append([]byte{}, nullable.Draw(t, "name")...), Value: nullable.Draw(t, "header")})
		}
		encoding := rapid.SampledFrom([]payload.Encoding{payload.Text, payload.Base64}).Draw(t, "encoding")
		shown := &payload.Shown{Record: &r}
		if rapid.Bool().Draw(t, "decoded") {
			format := rapid.SampledFrom(payload.Formats()).Draw(t, "format")
			decode := func(part payload.Part) payload.Field {
				return storetest.OK(
					payload.NewSchemaDecoder(context.Background(), payload.Decoding{Part: part, Format: format}, nil),
				).Decode(context.Background(), "t", &r)
			}
			if !bytes.HasPrefix(r.Key, []byte{0}) && !bytes.HasPrefix(r.Value, []byte{0}) { // those would need a registry
				shown.DecodedKey, shown.DecodedValue = decode(payload.KeyPart), decode(payload.ValuePart)
			}
		}
		line := payload.ShownLiner(store.TopicPartition{Topic: "t", Partition: 3}, encoding)(nil, shown)
		got, err := parsed(inputOf(string(line), JSON))
		if mayRefuse := encoding == payload.Text &&
			(shown.DecodedKey.JSON != nil || shown.DecodedValue.JSON != nil); mayRefuse && err != nil &&
			strings.Contains(err.Error(), "was decoded") {
			return
		}
		if err != nil || got[0] != fmt.Sprintf("3 %s", payload.AppendJSON(nil, &r, payload.Text)) {
			t.Fatalf("%s became %q, %v", line, got, err)
		}
	})
}

// FuzzJSON holds that whatever kdir accepts is JSON, and means what it does to encoding/json.
func FuzzJSON(f *testing.F) {
	f.Add(
		[]byte(
			`{"topic":"t","partition":1,"offset":7,"timestamp":5,"key":null,"value":"a\n\ud83d\ude00","headers":[{"key":"k","value_base64":"/w=="}]}`,
		),
	)
	f.Add([]byte(` { "timestamp" : "2026-01-01T00:00:00Z", "value" : "", "decoded": [1.5e3, true] } `))
	f.Fuzz(func(t *testing.T, line []byte) {
		p := &parser{}
		if p.parseJSON(line) != nil {
			return
		}
		if p.marks.aborted || p.marks.encoding == payload.Base64 {
			return
		}
		var standard struct{ Key, Value *string }
		if err := json.Unmarshal(line, &standard); err != nil {
			t.Fatal(err)
		}
		if standard.Value != nil && !bytes.Equal(p.entry.Value, []byte(*standard.Value)) ||
			standard.Key != nil && string(p.entry.Key) != *standard.Key {
			t.Fatalf("read the key %q and the value %q", p.entry.Key, p.entry.Value)
		}
	})
}
