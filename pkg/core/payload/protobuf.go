package payload

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"kdir/pkg/base/textfile"
	"kdir/pkg/base/ui"
)

type protobufSchema struct {
	file protoreflect.FileDescriptor
	// bare is the message of a payload without framing.
	bare  protoreflect.MessageDescriptor
	types linker.Resolver
}

// readProtobuf looks for imports beside the file, and in the working directory.
func readProtobuf(ctx context.Context, path, message string) (schema, error) {
	s, err := compileProtobuf(ctx, filepath.Base(path), &protocompile.SourceResolver{
		ImportPaths: []string{filepath.Dir(path), "."},
		Accessor: func(path string) (io.ReadCloser, error) {
			text, err := textfile.Read(path, maxSchemaBytes)
			return io.NopCloser(strings.NewReader(text)), err
		},
	})
	if err != nil || message == "" {
		return s, err
	}
	for _, name := range []string{message, string(s.file.Package()) + "." + message} {
		if found, err := s.types.FindMessageByName(protoreflect.FullName(name)); err == nil {
			s.bare = found.Descriptor()
			return s, nil
		}
	}
	return nil, fmt.Errorf("it has no message %.80q", message)
}

// parseProtobuf takes each file as text or, as some clients register it, as a descriptor in base64.
func parseProtobuf(ctx context.Context, text string, references []named) (schema, error) {
	const own = "registered schema"
	files := append([]named{{own, text}}, references...)
	return compileProtobuf(ctx, own, protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
		at := slices.IndexFunc(files, func(f named) bool { return f.name == name })
		if at < 0 {
			return protocompile.SearchResult{}, fmt.Errorf("it imports %s, which is not among its references", name)
		}
		var descriptor descriptorpb.FileDescriptorProto
		if data, err := base64.StdEncoding.DecodeString(files[at].text); err == nil && proto.Unmarshal(data, &descriptor) == nil {
			descriptor.Name = &name
			nameFields(descriptor.GetMessageType())
			return protocompile.SearchResult{Proto: &descriptor}, nil
		}
		return protocompile.SearchResult{Source: strings.NewReader(files[at].text)}, nil
	}))
}

// nameFields gives each field the JSON name that the compiler needs, and that Python leaves out.
func nameFields(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		for _, field := range message.GetField() {
			field.JsonName = field.Name
		}
		nameFields(message.GetNestedType())
	}
}

func compileProtobuf(ctx context.Context, name string, resolver protocompile.Resolver) (*protobufSchema, error) {
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}).Compile(ctx, name)
	if err != nil {
		return nil, err
	}
	if files[0].Messages().Len() == 0 {
		return nil, errors.New("it has no message")
	}
	return &protobufSchema{files[0], files[0].Messages().Get(0), linker.ResolverFromFile(files[0])}, nil
}

func (*protobufSchema) format() Format { return formatProtobuf }

func (s *protobufSchema) decode(payload []byte, framed bool) (_ []byte, err error) {
	descriptor := s.bare
	if framed {
		if descriptor, payload, err = s.locate(payload); err != nil {
			return nil, err
		}
	}
	message := dynamicpb.NewMessage(descriptor)
	if err := (proto.UnmarshalOptions{Resolver: s.types}).Unmarshal(payload, message); err != nil {
		return nil, fmt.Errorf("it is not the Protobuf message %s: %w", descriptor.FullName(), err)
	}
	// Almost any bytes parse as some message, so what JSON would leave out is a sign of the wrong schema.
	if unknown := unknownBytes(message); unknown > 0 {
		return nil, fmt.Errorf("%s of it fit no field of the Protobuf message %s", ui.Count(unknown, "byte"), descriptor.FullName())
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, Resolver: s.types}.Marshal(message)
	if err != nil {
		return nil, err
	}
	return compactJSON(text)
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

// locate reads the path of the message from the front of a payload.
func (s *protobufSchema) locate(payload []byte) (found protoreflect.MessageDescriptor, rest []byte, err error) {
	const maxDepth = 100
	path, rest, err := new(sr.ConfluentHeader).DecodeIndex(payload, maxDepth)
	if err != nil || len(path) == 0 {
		return nil, nil, errors.New("its framing names no Protobuf message")
	}
	messages := s.file.Messages()
	for _, index := range path {
		if index < 0 || index >= messages.Len() {
			return nil, nil, fmt.Errorf("its schema has no message at the index %v", path)
		}
		found = messages.Get(index)
		messages = found.Messages()
	}
	return found, rest, nil
}
