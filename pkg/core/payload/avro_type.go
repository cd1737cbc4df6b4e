package payload

import (
	"fmt"
	"strings"

	"github.com/twmb/avro"
)

// avroType is a parsed schema in the form that an avroReader follows. It has cycles if the schema is recursive.
type avroType struct {
	kind    avroKind
	logical string // "" if there is none, or it is unknown or misplaced
	size    int    // of a fixed
	scale   int    // of a decimal
	// inner are a record's fields, a union's branches, or the one type of an array's or a map's items.
	inner []*avroType
	// labels are JSON: what goes before each field of a record, or the symbols of an enum.
	labels [][]byte
}

type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroInt
	avroLong
	avroFloat
	avroDouble
	avroBytes
	avroText
	avroFixed
	avroEnum
	avroArray
	avroMap
	avroUnion
	avroRecord
)

var avroKinds = map[string]avroKind{
	"null": avroNull, "boolean": avroBoolean, "int": avroInt, "long": avroLong, "float": avroFloat, "double": avroDouble,
	"bytes": avroBytes, "string": avroText, "fixed": avroFixed, "enum": avroEnum, "array": avroArray, "map": avroMap,
	"union": avroUnion, "record": avroRecord, "error": avroRecord,
}

// avroLinker holds the named types, and the references to them. A reference may come before its definition.
type avroLinker struct {
	named      map[string]*avroType
	references []avroReference
}

type avroReference struct {
	name, namespace string
	place           **avroType
}

func newAvroType(schema *avro.Schema) (root *avroType, _ error) {
	l := avroLinker{named: map[string]*avroType{}}
	l.build(&root, schema.Root(), "")
	for _, r := range l.references {
		if *r.place = l.named[fullAvroName(r.name, r.namespace)]; *r.place == nil {
			*r.place = l.named[r.name]
		}
		if *r.place == nil {
			return nil, fmt.Errorf("it does not define the type %q", r.name)
		}
	}
	return root, nil
}

func fullAvroName(name, namespace string) string {
	if namespace != "" && !strings.Contains(name, ".") {
		return namespace + "." + name
	}
	return strings.TrimPrefix(name, ".")
}

func (l *avroLinker) build(place **avroType, node *avro.SchemaNode, namespace string) {
	kind, builtIn := avroKinds[node.Type]
	isNamed := kind == avroRecord || kind == avroEnum || kind == avroFixed
	if !builtIn || isNamed && node.Name == "" || kind == avroUnion && node.Branches == nil ||
		kind == avroArray && node.Items == nil || kind == avroMap && node.Values == nil {
		l.references = append(l.references, avroReference{node.Type, namespace, place})
		return
	}
	t := &avroType{kind: kind, size: node.Size, scale: node.Scale}
	if *place = t; node.OkLogicalType() {
		t.logical = node.LogicalType
	}
	if isNamed {
		name := fullAvroName(node.Name, node.Namespace)
		l.named[name], namespace = t, name[:max(strings.LastIndexByte(name, '.'), 0)]
	}
	var inner []*avro.SchemaNode
	switch kind {
	case avroEnum:
		for _, symbol := range node.Symbols {
			t.labels = append(t.labels, appendQuoted(nil, []byte(symbol)))
		}
	case avroArray:
		inner = append(inner, node.Items)
	case avroMap:
		inner = append(inner, node.Values)
	case avroUnion:
		for i := range node.Branches {
			inner = append(inner, &node.Branches[i])
		}
	case avroRecord:
		for i := range node.Fields {
			label := append(appendQuoted([]byte{','}, []byte(node.Fields[i].Name)), ':')
			if i == 0 {
				label = label[1:]
			}
			inner, t.labels = append(inner, &node.Fields[i].Type), append(t.labels, label)
		}
	}
	t.inner = make([]*avroType, len(inner))
	for i, node := range inner {
		l.build(&t.inner[i], node, namespace)
	}
}
