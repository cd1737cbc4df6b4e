//go:build interop

package interop

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// schemaDrawer draws the text of one schema.
type schemaDrawer struct {
	*rand.Rand
	count int
	// defined are the full names of the types so far.
	defined []string
}

func (d *schemaDrawer) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d *schemaDrawer) newName() string {
	d.count++
	return fmt.Sprint("N", d.count)
}

// avroName returns the members that name a new type, and its namespace. Some are of the kind that Debezium makes.
func (d *schemaDrawer) avroName(enclosing string) (members, namespace string) {
	name, namespace := d.newName(), d.oneOf(enclosing, enclosing, "shop", "shop-eu.1st")
	d.defined = append(d.defined, namespace+"."+name)
	if namespace == enclosing {
		return fmt.Sprintf(`"name":%q`, name), namespace
	}
	return d.oneOf(fmt.Sprintf(`"name":%q,"namespace":%q`, name, namespace),
		fmt.Sprintf(`"name":"%s.%s"`, namespace, name)), namespace
}

func (d *schemaDrawer) avroRecord(enclosing string, depth int) string {
	name, namespace := d.avroName(enclosing)
	fields := make([]string, 1+d.IntN(7))
	for i := range fields {
		fields[i] = fmt.Sprintf(`{"name":"f%d","type":%s}`, i, d.avroType(namespace, depth))
	}
	return fmt.Sprintf(`{"type":"record",%s,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func (d *schemaDrawer) avroType(namespace string, depth int) string {
	logical := func(base string, names ...string) string {
		return fmt.Sprintf(`{"type":%s,"logicalType":%q}`, base, d.oneOf(names...))
	}
	named := func(kind, rest string) string {
		name, _ := d.avroName(namespace)
		return fmt.Sprintf(`%q,%s,%s`, kind, name, rest)
	}
	switch d.IntN(8 + 5*min(depth, 1)) {
	case 0, 1:
		return d.oneOf(`"null"`, `"boolean"`, `"int"`, `"long"`, `"float"`, `"double"`, `"string"`, `"bytes"`)
	case 2:
		return d.oneOf(logical(`"int"`, "date", "time-millis", "unknown"), logical(`"string"`, "uuid", "date"),
			logical(`"bytes"`, "big-decimal"))
	case 3:
		return logical(`"long"`, "time-micros", "timestamp-millis", "timestamp-micros", "timestamp-nanos",
			"local-timestamp-millis", "local-timestamp-micros")
	case 4:
		return logical(fmt.Sprintf(`"bytes","precision":30,"scale":%d`, d.IntN(25)), "decimal")
	case 5:
		return logical(named("fixed", fmt.Sprintf(`"size":%s,"precision":4,"scale":2`, d.oneOf("2", "8", "16", "16"))),
			"decimal", "unknown")
	case 6:
		if d.IntN(3) == 0 {
			return logical(named("fixed", `"size":16`), "uuid")
		}
		return `{"type":` + named("enum", `"symbols":["A","B","C"]`) + `}`
	case 7: // which may be a record that is still open, so null comes first
		name := d.oneOf(d.defined...)
		if short, isLocal := strings.CutPrefix(name, namespace+"."); isLocal {
			name = d.oneOf(name, short)
		} else if name[0] == '.' { // Java finds a type without a namespace only from outside any
			name = "long"
		}
		return fmt.Sprintf(`["null",%q]`, strings.TrimPrefix(name, "."))
	case 8:
		return `{"type":"array","items":` + d.avroType(namespace, depth-1) + `}`
	case 9:
		return `{"type":"map","values":` + d.avroType(namespace, depth-1) + `}`
	case 10:
		return `["string","null","double","long",` + d.avroRecord(namespace, depth-1) + `]`
	}
	return d.avroRecord(namespace, depth-1)
}

func (d *schemaDrawer) protoFile() string {
	return `syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
		import "google/protobuf/wrappers.proto"; enum Colour { NONE = 0; RED = 1; GREEN = 2; }` + d.protoMessage(".shop", d.newName(), 2)
}

func (d *schemaDrawer) protoMessage(scope, name string, depth int) string {
	d.defined = append(d.defined, scope+"."+name)
	var text strings.Builder
	keyKinds := strings.Fields("int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string")
	for i, number := range d.Perm(40)[:1+d.IntN(8)] {
		kind := d.oneOf(keyKinds...)
		switch d.IntN(6 + min(depth, 1)) {
		case 0, 1:
			kind = d.oneOf("float", "double", "bytes", "string", "Colour")
		case 2:
			kind = "google.protobuf." + d.oneOf("Timestamp", "Timestamp", "Duration", "UInt64Value", "DoubleValue",
				"StringValue", "BoolValue")
		case 3:
			kind = d.oneOf(d.defined...)
		case 6:
			kind = d.newName()
			text.WriteString(d.protoMessage(scope+"."+name, kind, depth-1))
		}
		field := fmt.Sprintf("field_%d = %d;", i, number+1)
		text.WriteString(d.oneOf(
			kind+" "+field, kind+" "+field, "optional "+kind+" "+field, "repeated "+kind+" "+field,
			fmt.Sprintf("map<%s, %s> %s", d.oneOf(keyKinds...), kind, field),
			fmt.Sprintf("oneof choice_%d { string other_%d = %d; %s %s }", i, i, 100+i, kind, field),
		))
	}
	return fmt.Sprintf("message %s { %s }", name, &text)
}
