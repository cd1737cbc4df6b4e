package kraft

import (
	"encoding/json"
	"fmt"

	"kdir/store/internal/wire"
	"kdir/store/secret"
)

// Description is a record as people and scripts read it. It holds no secret.
type Description struct {
	Type    string          `json:"type"` // Kafka's name, such as TOPIC_RECORD
	Version int             `json:"version"`
	Data    json.RawMessage `json:"data"` // an object with Kafka's field names; null for an unknown type
}

// Describe describes any record of a metadata log or snapshot, given whether
// its batch is a control batch.
func Describe(control bool, key, value []byte) (Description, error) {
	if control {
		return describeControl(key, value)
	}
	if decoded, _ := Decode(value); decoded != nil {
		if c, ok := decoded.(*ConfigRecord); ok && c.Value != nil && *c.shown() != *c.Value {
			c.Value = c.shown()
			value = c.Encode(0)
		}
	}
	r := newReader(value)
	recordType, version, err := r.frame()
	if err != nil {
		return Description{}, err
	}
	return describe(dataSchemas[recordType], recordType, version, r)
}

func describeControl(key, value []byte) (Description, error) {
	kind, err := controlType(key)
	if err != nil {
		return Description{}, err
	}
	version := int(uint16(newReader(value).Int16()))
	return describe(controlSchemas[kind], int(kind), version, newReader(value))
}

func describe(s *wire.Schema, recordType, version int, r *reader) (Description, error) {
	if s == nil {
		return Description{Type: fmt.Sprintf("UNKNOWN_%d", recordType), Version: version, Data: []byte("null")}, nil
	}
	data, err := s.Describe(version, &r.Reader)
	if err != nil {
		return Description{}, err
	}
	return Description{Type: s.Name, Version: version, Data: data}, nil
}

// shown returns the value without its secrets.
func (c *ConfigRecord) shown() *string {
	switch {
	case c.Value == nil:
		return nil
	case secret.IsKey(c.Key), c.Resource == ResourceBroker && secret.MayBeBrokerKey(c.Key):
		return new(secret.Hidden)
	}
	return new(secret.HideInValue(*c.Value))
}
