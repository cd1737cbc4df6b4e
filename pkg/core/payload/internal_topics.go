package payload

import (
	"encoding/json"
	"fmt"

	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
)

// Decoded is a record of one of Kafka's own topics, made readable.
type Decoded struct {
	Type    string          `json:"type"`
	Version int             `json:"version"`
	Key     json.RawMessage `json:"key,omitempty"` // of a coordinator's record
	Data    json.RawMessage `json:"data"`
}

// subject says what the record is about.
func (d Decoded) subject() string {
	if d.Key == nil {
		return d.Type
	}
	return fmt.Sprintf("%s %s", d.Type, d.Key)
}

// AppendJSON appends the object.
func (d Decoded) AppendJSON(out []byte) []byte {
	out = appendMember(append(out, `{"type`...), []byte(d.Type), Text)
	if d.Key != nil {
		out = fmt.Appendf(out, `,"key":%s`, ui.EscapeJSON(d.Key))
	}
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
	case store.OffsetsTopic:
		return coordinatorDecoder(coordinator.DescribeGroupRecord)
	case store.TransactionsTopic:
		return coordinatorDecoder(coordinator.DescribeTransactionRecord)
	default:
		return nil
	}
}

func decodeMetadata(key, value []byte) (Decoded, error) {
	description, err := kraft.Describe(false, key, value)
	return Decoded{Type: description.Type, Version: description.Version, Data: description.Data}, err
}

func coordinatorDecoder(describe func(key, value []byte) (coordinator.Description, error)) Decoder {
	return func(key, value []byte) (Decoded, error) {
		description, err := describe(key, value)
		return Decoded(description), err
	}
}
