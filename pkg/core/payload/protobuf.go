package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile/linker"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"kdir/pkg/base/ui"
)

type protobufSchema struct {
	file     protoreflect.FileDescriptor
	types    linker.Resolver
	fromFile bool
	// named is the message that the user named, or nil.
	named protoreflect.MessageDescriptor
	// byName is every message of the file, in the order in which Glue numbers them.
	byName []protoreflect.MessageDescriptor
	// declaredEntries are the map entries that are written out as messages.
	declaredEntries map[protoreflect.FullName]bool
	// messages has every message that a record can be or hold, and symbols their enums.
	messages map[protoreflect.FullName]*protoMessage
	symbols  map[protoreflect.FullName]map[int32][]byte
}

func (*protobufSchema) format() Format { return formatProtobuf }

func (s *protobufSchema) decode(f frame) Field {
	if f.framing == apicurio || f.framing == confluent && s.fromFile && !f.inHeader { // Apicurio 3 begins as Confluent does
		if message, rest := s.cutApicurioName(f.payload); message != nil {
			return s.decodeMessage(message, rest)
		}
	}
	switch {
	case f.framing == confluent:
		return s.decodeByPath(f)
	case f.framing == glue:
		index, size := protowire.ConsumeVarint(f.payload)
		if size < 0 || index >= uint64(len(s.byName)) {
			return Field{Err: errors.New("it names no Protobuf message of the schema")}
		}
		return s.decodeMessage(s.byName[index], f.payload[size:])
	case f.framing == singleObject:
		return Field{Err: errors.New("it is not Protobuf")}
	case s.named != nil:
		return s.decodeMessage(s.named, f.payload)
	case f.framing == apicurio && s.file.Messages().Len() > 1:
		return Field{Err: errors.New("it names no Protobuf message of the schema; pass FILE.proto#MESSAGE")}
	}
	return s.decodeMessage(s.file.Messages().Get(0), f.payload)
}

// cutApicurioName reads a delimited message whose first field is the name of the message that follows.
func (s *protobufSchema) cutApicurioName(payload []byte) (_ protoreflect.MessageDescriptor, rest []byte) {
	const nameTag = 0x0a
	reference, size := protowire.ConsumeBytes(payload)
	if len(reference) == 0 || reference[0] != nameTag {
		return nil, nil
	}
	name, _ := protowire.ConsumeString(reference[1:])
	return s.file.Messages().ByName(protoreflect.Name(name)), payload[size:]
}

// decodeByPath follows the indexes of Confluent's framing. The registry and Java count the messages
// in the text of the schema, and Python also counts the hidden entry of each map.
func (s *protobufSchema) decodeByPath(f frame) Field {
	path, payload, err := cutPath(f)
	if err != nil {
		return Field{Err: err}
	}
	byText, byDescriptor := s.locate(path, false), s.locate(path, true)
	switch {
	case byText == nil && byDescriptor == nil:
		return Field{Err: fmt.Errorf("its schema has no message at the index %v", path)}
	case byText == nil || byDescriptor != nil && byDescriptor == s.named:
		return s.decodeMessage(byDescriptor, payload)
	case byDescriptor == nil || byDescriptor == byText || byText == s.named:
		return s.decodeMessage(byText, payload)
	}
	first, second := s.decodeMessage(byText, payload), s.decodeMessage(byDescriptor, payload)
	switch {
	case second.Err != nil:
		return first
	case first.Err != nil:
		return second
	case !s.fromFile:
		return first // the registry's own way of counting decides for its schemas
	}
	return Field{
		Err: fmt.Errorf("it fits the messages %s and %s, which clients number differently; pass FILE.proto#MESSAGE",
			byText.FullName(), byDescriptor.FullName()),
	}
}

func cutPath(f frame) (path []int, payload []byte, err error) {
	const maxDepth = 100
	switch {
	case !f.inHeader:
		path, payload, err = new(sr.ConfluentHeader).DecodeIndex(f.payload, maxDepth)
	case len(f.path) == 0:
		path, payload = []int{0}, f.payload
	default:
		path, _, err = new(sr.ConfluentHeader).DecodeIndex(f.path, maxDepth)
		payload = f.payload
	}
	if err != nil || len(path) == 0 {
		return nil, nil, errors.New("its framing names no Protobuf message")
	}
	return path, payload, nil
}

// locate returns nil if the path leads nowhere or to a map's entry, which is never a record.
func (s *protobufSchema) locate(path []int, countHidden bool) (found protoreflect.MessageDescriptor) {
	messages := s.file.Messages()
	for _, index := range path {
		found = nil
		for i := 0; i < messages.Len() && found == nil; i++ {
			if message := messages.Get(i); countHidden || !message.IsMapEntry() || s.declaredEntries[message.FullName()] {
				if index == 0 {
					found = message
				}
				index--
			}
		}
		if found == nil || found.IsMapEntry() {
			return nil
		}
		messages = found.Messages()
	}
	return found
}

var protoReaders = sync.Pool{New: func() any { return new(protoReader) }}

func (s *protobufSchema) decodeMessage(descriptor protoreflect.MessageDescriptor, payload []byte) Field {
	m, r := s.messages[descriptor.FullName()], protoReaders.Get().(*protoReader)
	defer protoReaders.Put(r)
	switch r.schema, r.out, r.unknownBytes = s, r.out[:0], 0; {
	case len(payload) > 0 && payload[0]>>3 == 0: // as when a framed record is tried without its framing
		return Field{Err: noFirstField{m}}
	case !r.message(m, payload, 0):
		text, err := s.decodeByLibrary(descriptor, payload)
		return Field{JSON: text, Err: err, numbers: m.numbers}
	case r.unknownBytes > 0:
		return Field{Err: unknownFieldsError(descriptor, r.unknownBytes)}
	}
	return Field{JSON: bytes.Clone(r.out), numbers: m.numbers}
}

// Almost any bytes parse as some message, so what JSON would leave out is a sign of the wrong schema.
func unknownFieldsError(descriptor protoreflect.MessageDescriptor, size int) error {
	return errors.New(ui.Count(size, "byte") + " of it fit no field of the Protobuf message " + string(descriptor.FullName()))
}

type noFirstField struct{ *protoMessage }

func (e noFirstField) Error() string {
	return fmt.Sprintf("it is not the Protobuf message %s: no field has the number 0", e.descriptor.FullName())
}

func (s *protobufSchema) decodeByLibrary(descriptor protoreflect.MessageDescriptor, payload []byte) ([]byte, error) {
	message := dynamicpb.NewMessage(descriptor)
	if err := (proto.UnmarshalOptions{Resolver: s.types}).Unmarshal(payload, message); err != nil {
		return nil, fmt.Errorf("it is not the Protobuf message %s: %w", descriptor.FullName(), err)
	}
	if unknown := unknownBytes(message); unknown > 0 {
		return nil, unknownFieldsError(descriptor, unknown)
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, Resolver: s.types}.Marshal(message)
	if err != nil {
		return nil, err
	}
	if compact := compactJSON(text); compact != nil {
		return compact, nil
	}
	return nil, whyNotJSON(text)
}

func unknownBytes(message protoreflect.Message) (count int) {
	_ = protorange.Range(message, func(path protopath.Values) error { // it only passes this function's error on
		if last := path.Index(-1); last.Step.Kind() == protopath.UnknownAccessStep {
			count += len(last.Value.Bytes())
		}
		return nil
	})
	return count
}

// messageNumbers turns the numbers that Protobuf's JSON has as strings back into numbers.
func (s *protobufSchema) messageNumbers(message protoreflect.MessageDescriptor, value any) any {
	switch message.FullName() {
	case "google.protobuf.Int64Value", "google.protobuf.UInt64Value", "google.protobuf.FloatValue", "google.protobuf.DoubleValue":
		return s.fieldNumbers(message.Fields().Get(0), value)
	case "google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.ListValue":
		return value
	}
	object, _ := value.(map[string]any)
	if url, isAny := object["@type"].(string); isAny && message.FullName() == "google.protobuf.Any" {
		packed, err := s.types.FindMessageByURL(url)
		if err != nil {
			return value
		}
		if message = packed.Descriptor(); message.FullName().Parent() == "google.protobuf" && object["value"] != nil {
			object["value"] = s.messageNumbers(message, object["value"])
			return value
		}
	}
	for name, member := range object {
		if field := message.Fields().ByTextName(name); field != nil {
			object[name] = s.fieldNumbers(field, member)
		} else if extension, err := s.types.FindExtensionByName(protoreflect.FullName(strings.Trim(name, "[]"))); err == nil {
			object[name] = s.fieldNumbers(extension.TypeDescriptor(), member)
		}
	}
	return value
}

func (s *protobufSchema) fieldNumbers(field protoreflect.FieldDescriptor, value any) any {
	if entries, ok := value.(map[string]any); ok && field.IsMap() {
		for key, entry := range entries {
			entries[key] = s.fieldNumbers(field.MapValue(), entry)
		}
		return value
	}
	if items, ok := value.([]any); ok && field.IsList() {
		for i, item := range items {
			items[i] = s.fieldNumbers(field, item)
		}
		return value
	}
	text, isText := value.(string)
	switch kind := field.Kind(); {
	case field.Message() != nil:
		return s.messageNumbers(field.Message(), value)
	case !isText || kind == protoreflect.StringKind || kind == protoreflect.BytesKind || kind == protoreflect.EnumKind:
		return value
	case kind == protoreflect.FloatKind || kind == protoreflect.DoubleKind:
		return floatNumber(value)
	}
	return json.Number(text)
}
