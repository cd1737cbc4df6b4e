package records

import (
	"encoding/json"
	"fmt"

	"kdir/pkg/ui"
	"kdir/store"
	"kdir/store/kraft"
)

// Decoded is a record of one of Kafka's own topics, made readable.
type Decoded struct {
	Type    string          `json:"type"`
	Version int             `json:"version"`
	Data    json.RawMessage `json:"data"`
}

func (d Decoded) String() string { return fmt.Sprintf("%s %s", d.Type, d.Data) }

// AppendJSON appends the object.
func (d Decoded) AppendJSON(out []byte) []byte {
	out = appendMember(append(out, `{"type`...), []byte(d.Type), Text)
	return fmt.Appendf(out, `,"version":%d,"data":%s}`, d.Version, ui.EscapeJSON(d.Data))
}

// Decoder makes one topic's data records readable.
type Decoder func(key, value []byte) (Decoded, error)

// DecoderOf returns the decoder of a topic whose format Kafka defines, or nil.
// Every command that shows records asks here.
func DecoderOf(topic string) Decoder {
	switch topic {
	case store.MetadataTopic:
		return decodeMetadata
	default:
		return nil
	}
}

func decodeMetadata(key, value []byte) (Decoded, error) {
	description, err := kraft.Describe(false, key, value)
	return Decoded(description), err
}
