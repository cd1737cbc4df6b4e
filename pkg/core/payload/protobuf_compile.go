package payload

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"github.com/bufbuild/protocompile/walk"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"kdir/pkg/base/textfile"
)

// readProtobuf looks for imports beside the file, in the working directory, and then in
// each directory above the file, since imports are relative to the root of a tree.
func readProtobuf(ctx context.Context, path, message string) (schema, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	roots := []string{filepath.Dir(path), "."}
	for dir := filepath.Dir(absolute); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		roots = append(roots, filepath.Dir(dir))
	}
	s, err := compileProtobuf(ctx, absolute, func(name string) (string, error) {
		if name == absolute {
			return textfile.Read(path, maxSchemaBytes)
		}
		for _, root := range roots {
			if _, err := os.Stat(filepath.Join(root, name)); err == nil {
				return textfile.Read(filepath.Join(root, name), maxSchemaBytes)
			}
		}
		return "", missingImport{name, "beside it, above it or in the working directory"}
	})
	if err != nil {
		return nil, err
	}
	if s.fromFile = true; message == "" {
		return s, nil
	}
	for _, name := range []string{message, string(s.file.Package()) + "." + message} {
		if found, err := s.types.FindMessageByName(protoreflect.FullName(name)); err == nil {
			s.named = s.prepare(found.Descriptor()).descriptor
			return s, nil
		}
	}
	return nil, fmt.Errorf("it has no message %.80q", message)
}

func parseProtobuf(ctx context.Context, text string, references []named) (schema, error) {
	const own = "registered schema"
	files := append([]named{{own, text}}, references...)
	return compileProtobuf(ctx, own, func(name string) (string, error) {
		if at := slices.IndexFunc(files, func(f named) bool { return f.name == name }); at >= 0 {
			return files[at].text, nil
		}
		return "", missingImport{name, "among its references"}
	})
}

type missingImport struct{ name, searched string }

func (m missingImport) Error() string {
	return fmt.Sprintf("it imports %s, which is not %s", m.name, m.searched)
}

func (missingImport) Unwrap() error { return fs.ErrNotExist }

func compileProtobuf(ctx context.Context, name string, read func(name string) (string, error)) (*protobufSchema, error) {
	loader := &protoLoader{
		read:     read,
		budget:   symbolBudget{limit: maxProtobufSymbols},
		declared: map[protoreflect.FullName]bool{},
	}
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(loader)}).Compile(ctx, name)
	if err != nil {
		return nil, err
	}
	if files[0].Messages().Len() == 0 {
		return nil, errors.New("it has no message")
	}
	s := &protobufSchema{
		file: files[0], types: linker.ResolverFromFile(files[0]), declaredEntries: loader.declared,
		messages: map[protoreflect.FullName]*protoMessage{}, symbols: map[protoreflect.FullName]map[int32][]byte{},
	}
	err = walk.Descriptors(s.file, func(d protoreflect.Descriptor) error {
		if message, ok := d.(protoreflect.MessageDescriptor); ok {
			s.byName = append(s.byName, message)
			s.prepare(message)
		}
		return nil
	})
	slices.SortFunc(s.byName, func(a, b protoreflect.MessageDescriptor) int {
		return strings.Compare(string(a.FullName()), string(b.FullName()))
	})
	return s, err
}

// protoLoader parses files for the compiler, as leniently as the registry does.
type protoLoader struct {
	mutex  sync.Mutex
	read   func(name string) (string, error)
	budget symbolBudget
	// declared are the map entries that are written out as messages.
	declared map[protoreflect.FullName]bool
}

// FindFileByPath takes a file as text or, as some clients register it, as a descriptor in base64.
func (l *protoLoader) FindFileByPath(name string) (none protocompile.SearchResult, _ error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	text, err := l.read(name)
	if builtin, found := builtinProto(name); found && errors.Is(err, fs.ErrNotExist) {
		text, err = builtin, nil
	}
	if err != nil {
		return none, err
	}
	var descriptor descriptorpb.FileDescriptorProto
	if data, err := base64.StdEncoding.DecodeString(text); err == nil && len(data) > 0 &&
		proto.Unmarshal(data, &descriptor) == nil {
		descriptor.Name = &name
		return protocompile.SearchResult{Proto: &descriptor}, walk.DescriptorProtos(&descriptor, l.adaptDescriptor)
	}
	code, err := l.budget.check(text)
	if err != nil {
		return none, err
	}
	tree, err := parser.Parse(name, strings.NewReader(text), reporter.NewHandler(nil))
	if err != nil {
		return none, err
	}
	// The compiler refuses this option in source, and takes it in a descriptor.
	hasEntries := strings.Contains(code, "map_entry")
	parsed, err := parser.ResultFromAST(tree, !hasEntries, reporter.NewHandler(nil))
	if err != nil {
		return none, err
	}
	file := parsed.FileDescriptorProto()
	dropCustomOptions(file.ProtoReflect())
	if hasEntries {
		return protocompile.SearchResult{Proto: file}, walk.DescriptorProtos(file, l.interpretMapEntry)
	}
	return protocompile.SearchResult{ParseResult: parsed}, nil
}

func (l *protoLoader) adaptDescriptor(name protoreflect.FullName, element proto.Message) error {
	switch element := element.(type) {
	case *descriptorpb.FieldDescriptorProto:
		element.JsonName = element.Name // the compiler needs one, and Python leaves it out
	case *descriptorpb.DescriptorProto:
		l.declared[name] = element.GetOptions().GetMapEntry()
	}
	return nil
}

func (l *protoLoader) interpretMapEntry(name protoreflect.FullName, element proto.Message) error {
	message, ok := element.(*descriptorpb.DescriptorProto)
	if !ok || message.Options == nil {
		return nil
	}
	message.Options.UninterpretedOption = slices.DeleteFunc(
		message.Options.UninterpretedOption,
		func(option *descriptorpb.UninterpretedOption) bool {
			found := option.GetName()[0].GetNamePart() == "map_entry"
			if found && option.GetIdentifierValue() == "true" {
				message.Options.MapEntry, l.declared[name] = new(true), true
			}
			return found
		},
	)
	return nil
}

// dropCustomOptions removes each option in parentheses. None changes how a message
// is decoded, and the registry stores them without checking that they are defined.
func dropCustomOptions(element protoreflect.Message) {
	element.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case !field.IsList():
			dropCustomOptions(value.Message())
		default:
			list, kept := value.List(), 0
			for i := range list.Len() {
				item := list.Get(i)
				if option, ok := item.Message().Interface().(*descriptorpb.UninterpretedOption); !ok ||
					!option.GetName()[0].GetIsExtension() {
					dropCustomOptions(item.Message())
					list.Set(kept, item)
					kept++
				}
			}
			list.Truncate(kept)
		}
		return true
	})
}
