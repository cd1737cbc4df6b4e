package payload

import (
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// protoMessage is a descriptor in the form that a protoReader follows.
type protoMessage struct {
	descriptor protoreflect.MessageDescriptor
	form       protoForm
	fields     []protoField
	byNumber   map[protowire.Number]*protoField
	// keepsUnknown is set if any other field counts as unknown bytes: not in a map's entry, or where it may be an extension.
	keepsUnknown bool
	// numbers turns the numbers that the message's JSON has as strings back into numbers.
	numbers func(value any) any
}

// protoForm is how a message is written as JSON.
type protoForm uint8

const (
	asObject protoForm = iota
	asTimestamp
	asDuration
	asWrapper
	byLibrary
)

type protoField struct {
	index  int
	number protowire.Number
	kind   protoreflect.Kind
	wire   protowire.Type // when it is not packed
	label  []byte         // its name in JSON, and the colon

	isList, isMap, hasPresence, isRequired bool

	oneof   uint64 // a bit for the oneof that it is in
	message *protoMessage
	symbols map[int32][]byte // of an enum, as JSON
}

func (m *protoMessage) field(number protowire.Number) *protoField {
	if i := int(number) - 1; i < len(m.fields) && m.fields[i].number == number {
		return &m.fields[i]
	}
	return m.byNumber[number]
}

// prepare adds a message and all that it can hold to the schema's messages. It must not run while records are decoded.
func (s *protobufSchema) prepare(descriptor protoreflect.MessageDescriptor) *protoMessage {
	if known := s.messages[descriptor.FullName()]; known != nil {
		return known
	}
	m := &protoMessage{
		descriptor:   descriptor,
		form:         formOf(descriptor),
		fields:       make([]protoField, descriptor.Fields().Len()),
		byNumber:     map[protowire.Number]*protoField{},
		keepsUnknown: !descriptor.IsMapEntry() && descriptor.ExtensionRanges().Len() == 0,
		numbers:      func(value any) any { return s.messageNumbers(descriptor, value) },
	}
	s.messages[descriptor.FullName()] = m
	for i := range m.fields {
		d := descriptor.Fields().Get(i)
		field := &m.fields[i]
		*field = protoField{
			index:       i,
			number:      d.Number(),
			kind:        d.Kind(),
			wire:        wireTypeOf(d.Kind()),
			label:       append(appendQuoted(nil, []byte(d.TextName())), ':'),
			isList:      d.IsList(),
			isMap:       d.IsMap(),
			hasPresence: d.HasPresence(),
			isRequired:  d.Cardinality() == protoreflect.Required,
		}
		m.byNumber[field.number] = field
		if oneof := d.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			field.oneof = 1 << (oneof.Index() % 64) // two that share a bit only cost time
		}
		if d.Message() != nil {
			field.message = s.prepare(d.Message())
		}
		if d.Enum() != nil {
			field.symbols = s.symbolsOf(d.Enum())
		}
	}
	return m
}

func formOf(descriptor protoreflect.MessageDescriptor) protoForm {
	fields := descriptor.Fields()
	for i := range fields.Len() {
		if isUnusual(fields.Get(i)) {
			return byLibrary
		}
	}
	name, wellKnown := strings.CutPrefix(string(descriptor.FullName()), "google.protobuf.")
	switch {
	case !wellKnown || descriptor.IsMapEntry():
		return asObject
	case name == "Timestamp" && fields.Len() == 2:
		return asTimestamp
	case name == "Duration" && fields.Len() == 2:
		return asDuration
	case wrapperNames[name] && fields.Len() == 1:
		return asWrapper
	}
	return byLibrary
}

// isUnusual finds groups, the enum that is JSON's null, and enums whose value is not zero when they are absent.
func isUnusual(field protoreflect.FieldDescriptor) bool {
	hasPresence := field.HasPresence()
	if field.IsMap() {
		field = field.MapValue()
	}
	if enum := field.Enum(); enum != nil {
		return enum.FullName() == "google.protobuf.NullValue" || !hasPresence && enum.Values().Get(0).Number() != 0
	}
	return field.Kind() == protoreflect.GroupKind
}

var wrapperNames = map[string]bool{
	"BoolValue": true, "Int32Value": true, "Int64Value": true, "UInt32Value": true, "UInt64Value": true,
	"FloatValue": true, "DoubleValue": true, "StringValue": true, "BytesValue": true,
}

func (s *protobufSchema) symbolsOf(enum protoreflect.EnumDescriptor) map[int32][]byte {
	symbols := s.symbols[enum.FullName()]
	if symbols == nil {
		symbols = map[int32][]byte{}
		for i := enum.Values().Len() - 1; i >= 0; i-- { // the first of several aliases wins
			value := enum.Values().Get(i)
			symbols[int32(value.Number())] = appendQuoted(nil, []byte(value.Name()))
		}
		s.symbols[enum.FullName()] = symbols
	}
	return symbols
}

func wireTypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}
