package kraft

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// UUID is Kafka's id for a topic, a log dir or a cluster. Its text is 22
// characters of URL-safe base64.
type UUID [16]byte

// DirUnassigned stands in for a log dir in a partition's Directories. The zero
// UUID there means that the partition is older than directory ids.
var DirUnassigned = UUID{15: 1}

// MetadataTopicID is the fixed topic id of __cluster_metadata.
var MetadataTopicID = UUID{15: 1}

// NewUUID returns a random id. As in Kafka, its text never starts with a dash,
// which tools would take for a flag.
func NewUUID() UUID {
	for {
		var id UUID
		_, _ = rand.Read(id[:])   // cannot fail
		id[6] = id[6]&0x0f | 0x40 // version 4, which also rules out the reserved ids
		id[8] = id[8]&0x3f | 0x80
		if id.String()[0] != '-' {
			return id
		}
	}
}

// ParseUUID reads an id's text, with or without base64 padding.
func ParseUUID(text string) (UUID, error) {
	bare := text
	if len(text) == 24 && text[22:] == "==" {
		bare = text[:22]
	}
	raw, err := base64.RawURLEncoding.DecodeString(bare)
	if err != nil || len(raw) != len(UUID{}) {
		return UUID{}, fmt.Errorf("%.40q is not a Kafka id (22 characters of URL-safe base64)", text)
	}
	return UUID(raw), nil
}

// String returns the id as Kafka prints it.
func (u UUID) String() string { return base64.RawURLEncoding.EncodeToString(u[:]) }

// IsZero reports whether the id is absent.
func (u UUID) IsZero() bool { return u == UUID{} }

// MarshalText implements encoding.TextMarshaler.
func (u UUID) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (u *UUID) UnmarshalText(text []byte) (err error) {
	*u, err = ParseUUID(string(text))
	return err
}
