package payload

import (
	"encoding/json"
	"strings"
	"testing"

	"kdir/store/record"
	"kdir/store/storetest"
)

func TestNumbersAndText(t *testing.T) {
	for _, c := range []struct {
		format      Format
		bytes, want string
	}{
		{formatShort, "\xff\xfe", "-2"},
		{formatInt, "\x00\x01\x00\x00", "65536"},
		{formatLong, "\x00\x00\x00\x00\x00\x00\x00\x07", "7"},
		{formatLong, "\x07", ""},
		{formatFloat, "\x3d\xcc\xcc\xcd", "0.1"},
		{formatDouble, "\xff\xf0\x00\x00\x00\x00\x00\x00", `"-Infinity"`},
		{formatHex, "\x00\xab", `"00ab"`},
		{formatJSON, " [1, 2]\n", "[1,2]"},
		{formatJSON, "{", ""},
		{formatAvro, "bare", ""},
	} {
		f := storetest.OK(
			NewSchemaDecoder(t.Context(), Decoding{Part: ValuePart, Format: c.format}, nil),
		).Decode(t.Context(), "t", &record.Record{Value: []byte(c.bytes)})
		if string(f.JSON) != c.want || (f.Err != nil) != (c.want == "") {
			t.Errorf("%s of %q is %s, %v", c.format, c.bytes, f.JSON, f.Err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	var decoders []*SchemaDecoder
	for _, file := range []string{"address.avsc", "order.proto", "order.proto#Order.Line"} {
		decoders = append(
			decoders,
			storetest.OK(
				NewSchemaDecoder(f.Context(), Decoding{Part: ValuePart, SchemaFile: "../../../testdata/serde/" + file}, nil),
			),
		)
	}
	for _, decoding := range []Decoding{{Part: ValuePart, Format: formatJSON}, {Part: ValuePart, Format: formatDouble}, {Part: KeyPart, Window: sessionWindow}} {
		decoders = append(decoders, storetest.OK(NewSchemaDecoder(f.Context(), decoding, nil)))
	}
	f.Add([]byte("\x00\x00\x00\x00\x01\x02a\x00"))
	f.Add([]byte("\x00\x00\x00\x00\x01\x04\x00\x00\x0a\x01a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, d := range decoders {
			if field := d.Decode(t.Context(), "t", &record.Record{Key: data, Value: data}); data != nil &&
				(field.Err == nil) != json.Valid(field.JSON) {
				t.Errorf("%q gives %q, %v", data, field.JSON, field.Err)
			}
		}
	})
}

func TestAnUnknownProtobufFieldIsReportedAtAnyDepth(t *testing.T) {
	s, err := parseProtobuf(t.Context(),
		`syntax = "proto3"; message Outer { Inner inner = 1; } message Inner { int32 id = 1; }`, nil)
	if err != nil {
		t.Fatal(err)
	}
	if f := s.decode(frame{framing: bare, payload: []byte{0x0a, 2, 0x08, 7}}); string(f.JSON) != `{"inner":{"id":7}}` {
		t.Errorf("got %s, %v", f.JSON, f.Err)
	}
	for _, payload := range [][]byte{{0x10, 7}, {0x0a, 2, 0x10, 7}} {
		if f := s.decode(frame{framing: bare, payload: payload}); f.Err == nil ||
			!strings.Contains(f.Err.Error(), "2 bytes of it fit no field") {
			t.Errorf("%x: got %s, %v", payload, f.JSON, f.Err)
		}
	}
}
