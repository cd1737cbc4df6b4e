package wire

import "fmt"

// Schema lays out one kind of message, with Kafka's names as kafka-dump-log prints them.
type Schema struct {
	Name       string
	maxVersion int
	fields     []Field
}

// Layout returns the schema of versions 0 to maxVersion.
func Layout(name string, maxVersion int, fields ...Field) *Schema {
	return &Schema{Name: name, maxVersion: maxVersion, fields: fields}
}

// Check reports why a record that r has just read is invalid.
func (s *Schema) Check(version int, r *Reader) error {
	switch {
	case version > s.maxVersion:
		return fmt.Errorf("%s version %d comes from a Kafka newer than 4.4; use a newer kdir", s.Name, version)
	case r.Err != nil:
		return fmt.Errorf("%s: %w", s.Name, r.Err)
	case len(r.Rest) > 0:
		return fmt.Errorf("%s: %d bytes follow its last field", s.Name, len(r.Rest))
	}
	return nil
}

// Kind is the type of a field, or of a list's items.
type Kind int

// The kinds.
const (
	Bool Kind = iota
	Int8
	Int16
	Uint16
	Int32
	Int64
	Float64
	UUID
	String
	Bytes  // shown in base64
	Secret // a string or bytes that is never shown
	Struct
)

// Field is one field of a message or of a struct in it.
type Field struct {
	name     string
	kind     Kind
	isList   bool
	nullable bool // a struct, after a byte that says whether it is there
	since    int  // the first version that has it
	until    int  // the first version that has lost it; 0 for none
	isTag    bool
	tag      int
	members  []Field
}

// One returns a field with a single value.
func One(name string, k Kind) Field { return Field{name: name, kind: k} }

// List returns a field with an array of values.
func List(name string, k Kind) Field { return Field{name: name, kind: k, isList: true} }

// Nested returns a field with a single struct.
func Nested(name string, members ...Field) Field {
	return Field{name: name, kind: Struct, members: members}
}

// Optional returns a field with a struct that may be null.
func Optional(name string, members ...Field) Field {
	return Field{name: name, kind: Struct, nullable: true, members: members}
}

// Structs returns a field with an array of structs.
func Structs(name string, members ...Field) Field {
	return Field{name: name, kind: Struct, isList: true, members: members}
}

// From limits the field to that version and later ones.
func (f Field) From(version int) Field {
	f.since = version
	return f
}

// Only limits the field to one version.
func (f Field) Only(version int) Field {
	f.since, f.until = version, version+1
	return f
}

// Tagged makes it a tagged field.
func (f Field) Tagged(tag int) Field {
	f.isTag, f.tag = true, tag
	return f
}
