package kraft

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"kdir/store/properties"
)

const hidden = "(hidden)"

// Description is a record as people and scripts read it. It holds no secret.
type Description struct {
	Type    string          `json:"type"` // Kafka's name, such as TOPIC_RECORD
	Version int             `json:"version"`
	Data    json.RawMessage `json:"data"` // an object with Kafka's field names; null for an unknown type
}

// String returns the description on one line.
func (d Description) String() string {
	return fmt.Sprintf("%s v%d %s", d.Type, d.Version, d.Data)
}

// Describe describes any record of a metadata log or snapshot, given whether
// its batch is a control batch.
func Describe(control bool, key, value []byte) (Description, error) {
	if control {
		return describeControl(key, value)
	}
	if decoded, _ := Decode(value); decoded != nil {
		if c, ok := decoded.(*ConfigRecord); ok && c.Value != nil && c.mayBeSecret() {
			c.Value = new(hidden)
			value = c.Encode(0)
		}
	}
	r := &reader{rest: value}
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
	version := int(uint16((&reader{rest: value}).int16()))
	return describe(controlSchemas[kind], int(kind), version, &reader{rest: value})
}

func describe(s *schema, recordType, version int, r *reader) (Description, error) {
	if s == nil {
		return Description{Type: fmt.Sprintf("UNKNOWN_%d", recordType), Version: version, Data: []byte("null")}, nil
	}
	d := describer{reader: r, version: version}
	d.object(s.fields)
	if err := s.check(version, r); err != nil {
		return Description{}, err
	}
	return Description{Type: s.name, Version: version, Data: d.out}, nil
}

// publicBrokerPrefixes start the broker keys that Kafka defines and lets change.
var publicBrokerPrefixes = []string{
	"advertised.", "background.", "compression.", "cordoned.", "follower.", "group.", "leader.", "listeners", "log.",
	"max.", "message.", "min.", "num.", "producer.", "remote.", "replica.", "share.", "ssl.", "transaction.", "unclean.",
}

// mayBeSecret errs towards hiding, since a plugin's key can have any name.
func (c *ConfigRecord) mayBeSecret() bool {
	public := slices.ContainsFunc(publicBrokerPrefixes, func(prefix string) bool { return strings.HasPrefix(c.Key, prefix) })
	return properties.LooksSecret(c.Key) || c.Resource == ResourceBroker && !public
}

// describer turns fields into JSON as it reads them.
type describer struct {
	*reader
	version int
	out     []byte
}

func (d *describer) object(fields []field) {
	d.out = append(d.out, '{')
	for _, f := range fields {
		if !f.isTag && d.version >= f.since {
			d.member(f)
		}
	}
	d.tags(func(tag int) {
		if at := slices.IndexFunc(fields, func(f field) bool { return f.isTag && f.tag == tag }); at >= 0 {
			d.member(fields[at])
		}
	})
	d.out = append(d.out, '}')
}

func (d *describer) separate() {
	if last := d.out[len(d.out)-1]; last != '{' && last != '[' {
		d.out = append(d.out, ',')
	}
}

func (d *describer) member(f field) {
	d.separate()
	d.text(f.name)
	d.out = append(d.out, ':')
	if !f.isList {
		d.value(f)
		return
	}
	n := d.length(1)
	if n < 0 {
		d.out = append(d.out, "null"...)
		return
	}
	d.out = append(d.out, '[')
	for ; n > 0 && d.err == nil; n-- {
		d.separate()
		d.value(f)
	}
	d.out = append(d.out, ']')
}

func (d *describer) value(f field) {
	switch f.kind {
	case kindBool:
		d.out = strconv.AppendBool(d.out, d.bool())
	case kindInt8:
		d.number(int64(d.int8()))
	case kindInt16:
		d.number(int64(d.int16()))
	case kindUint16:
		d.number(int64(uint16(d.int16())))
	case kindInt32:
		d.number(int64(d.int32()))
	case kindInt64:
		d.number(d.int64())
	case kindFloat64:
		d.float(math.Float64frombits(uint64(d.int64())))
	case kindUUID:
		d.text(d.uuid().String())
	case kindString:
		if s := d.nullableString(); s != nil {
			d.text(*s)
		} else {
			d.out = append(d.out, "null"...)
		}
	case kindSecret:
		d.string()
		d.text(hidden)
	case kindStruct:
		d.object(f.members)
	}
}

func (d *describer) number(n int64) { d.out = strconv.AppendInt(d.out, n, 10) }

func (d *describer) float(f float64) {
	if math.IsNaN(f) || math.IsInf(f, 0) { // JSON has no such numbers
		d.text(fmt.Sprint(f))
		return
	}
	d.out = strconv.AppendFloat(d.out, f, 'g', -1, 64)
}

func (d *describer) text(s string) {
	quoted, _ := json.Marshal(s) // a string always marshals
	d.out = append(d.out, quoted...)
}
