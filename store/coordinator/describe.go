package coordinator

import (
	"encoding/json"
	"fmt"

	"kdir/store/internal/wire"
)

// Description is a record as people and scripts read it, with Kafka's field names.
type Description struct {
	Type    string          `json:"type"`    // Kafka's name, such as OFFSET_COMMIT
	Version int             `json:"version"` // of the value; -1 for a deletion
	Key     json.RawMessage `json:"key"`     // null for an unknown type
	Data    json.RawMessage `json:"data"`    // null for a deletion or an unknown type
}

// DescribeGroupRecord describes any data record of __consumer_offsets.
func DescribeGroupRecord(key, value []byte) (Description, error) {
	return describe(groupRecordTypes, key, value)
}

// DescribeTransactionRecord describes any data record of __transaction_state.
func DescribeTransactionRecord(key, value []byte) (Description, error) {
	return describe(transactionRecordTypes, key, value)
}

func describe(types map[int16]recordType, key, value []byte) (d Description, err error) {
	keyReader, valueReader := &wire.Reader{Rest: key, Inflexible: true}, &wire.Reader{Rest: value}
	d = Description{Version: -1, Key: []byte("null"), Data: []byte("null")}
	if value != nil {
		d.Version = int(uint16(valueReader.Int16()))
	}
	number := keyReader.Int16()
	t, known := types[number]
	if !known {
		d.Type = fmt.Sprint("UNKNOWN_", number)
		return d, nil
	}
	d.Type = t.value.Name
	if d.Key, err = wire.Layout("the key of "+d.Type, 0, t.key...).Describe(0, keyReader); err != nil {
		return Description{}, err
	}
	if value == nil {
		return d, nil
	}
	valueReader.Inflexible = d.Version < t.flexibleFrom
	if d.Data, err = t.value.Describe(d.Version, valueReader); err != nil {
		return Description{}, err
	}
	return d, nil
}
