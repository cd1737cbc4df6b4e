package payload

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"kdir/store/storetest"
)

var everyKindOfField = []string{
	proto3 + `import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
	import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto";
	enum E { option allow_alias = true; ZERO = 0; ONE = 1; UNO = 1; MINUS = -1; }
	message M {
		int32 a = 2; int64 b = 1; uint32 c = 3; uint64 d = 4; sint32 e = 5; sint64 f = 6; fixed32 g = 7; fixed64 h = 8;
		sfixed32 i = 9; sfixed64 j = 10; float k = 11; double l = 12; bool m = 13; string n = 14; bytes o = 15; E p = 1600;
		optional int32 q = 17; M r = 18; oneof choice { string s = 19; M t = 20; }
		repeated sint32 u = 21; repeated double v = 22; repeated string w = 23; repeated M x = 24; repeated E y = 25;
		map<string, M> z = 26; map<sint32, E> aa = 27; map<bool, string> ab = 28; map<uint64, float> ac = 29;
		google.protobuf.Timestamp ad = 30; google.protobuf.Int64Value ae = 31; google.protobuf.StringValue af = 32;
		google.protobuf.Duration ag = 33; N ah = 34;
	}
	message N { google.protobuf.NullValue a = 1; google.protobuf.Value b = 2; }`,
	`syntax = "proto2"; enum E { FIVE = 5; ONE = 1; }
	message M { required int32 a = 1; optional E b = 2 [default = ONE]; repeated E c = 3; optional M d = 4;
		optional string e = 5 [default = "x"]; optional N f = 6; extensions 7 to 9; }
	message N { optional group G = 1 { optional int32 a = 1; } }
	extend M { optional int64 more = 7; }`,
}

// drawMessage writes fields in any order and number, packed or not, and now and then one that does not fit.
func drawMessage(random *rand.Rand, m *protoMessage, depth int) (out []byte) {
	for range random.IntN(2 + 2*depth) {
		field := &m.fields[random.IntN(len(m.fields))]
		number, wire := field.number, field.wire
		if random.IntN(60) == 0 {
			number, wire = protowire.Number(1+random.IntN(40)), protowire.Type(random.IntN(3))
		}
		if field.isList && wire != protowire.BytesType && random.IntN(2) == 0 {
			packed := append(drawField(random, field, wire, depth), drawField(random, field, wire, depth)...)
			out = protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType),
				packed[:random.IntN(2)*len(packed)])
		} else {
			out = append(protowire.AppendTag(out, number, wire), drawField(random, field, wire, depth)...)
		}
	}
	return out
}

func drawField(random *rand.Rand, field *protoField, wire protowire.Type, depth int) []byte {
	float := []float64{math.NaN(), math.Inf(-1), 1e-7, 1e-6, 1e21, 1e20, 0.1, math.Copysign(0, -1)}[random.IntN(8)]
	n := []uint64{0, 1, 5, 1000, 120e6, 1 << 32, math.MaxUint64, random.Uint64(), math.Float64bits(float), uint64(math.Float32bits(float32(float)))}[random.IntN(10)]
	switch {
	case wire == protowire.VarintType:
		return protowire.AppendVarint(nil, n)
	case wire == protowire.Fixed32Type:
		return protowire.AppendFixed32(nil, uint32(n))
	case wire == protowire.Fixed64Type:
		return protowire.AppendFixed64(nil, n)
	case field.message != nil:
		return protowire.AppendBytes(nil, drawMessage(random, field.message, max(depth-1, 0)))
	}
	return protowire.AppendString(nil, []string{"", "a", "b", "서울 \"\r\x7f\u0085", "\xff"}[random.IntN(5)])
}

// checkProtoReader reports whether the reader took the payload.
func checkProtoReader(t *testing.T, s *protobufSchema, p []byte) bool {
	m, r := s.messages["M"], protoReader{schema: s}
	if !r.message(m, p, 0) {
		return false
	}
	want, err := s.decodeByLibrary(m.descriptor, p)
	if r.unknownBytes > 0 {
		if got := unknownFieldsError(m.descriptor, r.unknownBytes); err == nil || err.Error() != got.Error() {
			t.Fatalf("%x gives %v, and the library %v", p, got, err)
		}
		return true
	}
	// The two spell a carriage return differently, so only what is parsed can be equal.
	if err != nil || string(compactJSON(r.out)) != string(r.out) ||
		!reflect.DeepEqual(everything.pick(r.out), everything.pick(want)) {
		t.Fatalf("%x gives\n%s, and the library\n%s, %v", p, r.out, want, err)
	}
	return true
}

func everyKindOfSchema(t testing.TB) (schemas []*protobufSchema) {
	for _, text := range everyKindOfField {
		schemas = append(schemas, storetest.OK(parseProtobuf(t.Context(), text, nil)).(*protobufSchema))
	}
	return schemas
}

func TestProtobufIsReadAsTheLibraryReadsIt(t *testing.T) {
	const count = 5000
	random := rand.New(rand.NewPCG(9, 10))
	for i, s := range everyKindOfSchema(t) {
		taken := 0
		for range count {
			if checkProtoReader(t, s, drawMessage(random, s.messages["M"], 2)) {
				taken++
			}
		}
		if taken < count/20 || taken == count {
			t.Errorf("the reader took %d of %d messages of schema %d", taken, count, i)
		}
	}
}

func FuzzProtobuf(f *testing.F) {
	schemas, random := everyKindOfSchema(f), rand.New(rand.NewPCG(1, 2))
	for range 20 {
		f.Add(drawMessage(random, schemas[0].messages["M"], 2))
	}
	f.Fuzz(func(t *testing.T, p []byte) {
		for _, s := range schemas {
			checkProtoReader(t, s, p)
		}
	})
}
