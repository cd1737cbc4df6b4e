package wire

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Hidden is shown in place of a secret.
const Hidden = "(hidden)"

// Describe reads a whole message as a JSON object.
func (s *Schema) Describe(version int, r *Reader) (json.RawMessage, error) {
	d := describer{Reader: r, version: version}
	d.object(s.fields)
	return d.out, s.Check(version, r)
}

// describer turns fields into JSON as it reads them.
type describer struct {
	*Reader
	version int
	out     []byte
}

func (d *describer) object(fields []Field) {
	d.out = append(d.out, '{')
	for _, f := range fields {
		if !f.isTag && d.version >= f.since && (f.until == 0 || d.version < f.until) {
			d.member(f)
		}
	}
	d.Tags(func(tag int) {
		if at := slices.IndexFunc(fields, func(f Field) bool { return f.isTag && f.tag == tag }); at >= 0 {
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

func (d *describer) member(f Field) {
	d.separate()
	d.text(f.name)
	d.out = append(d.out, ':')
	if !f.isList {
		d.value(f)
		return
	}
	n := d.Length(1)
	if n < 0 {
		d.out = append(d.out, "null"...)
		return
	}
	d.out = append(d.out, '[')
	for ; n > 0 && d.Err == nil; n-- {
		d.separate()
		d.value(f)
	}
	d.out = append(d.out, ']')
}

func (d *describer) value(f Field) {
	switch f.kind {
	case Bool:
		d.out = strconv.AppendBool(d.out, d.Bool())
	case Int8:
		d.number(int64(d.Int8()))
	case Int16:
		d.number(int64(d.Int16()))
	case Uint16:
		d.number(int64(uint16(d.Int16())))
	case Int32:
		d.number(int64(d.Int32()))
	case Int64:
		d.number(d.Int64())
	case Float64:
		d.float(math.Float64frombits(uint64(d.Int64())))
	case UUID:
		id := d.UUID()
		d.text(base64.RawURLEncoding.EncodeToString(id[:]))
	case String:
		if s := d.NullableText(); s != nil {
			d.text(*s)
		} else {
			d.out = append(d.out, "null"...)
		}
	case Secret:
		d.Text()
		d.text(Hidden)
	case Bytes:
		d.text(base64.StdEncoding.EncodeToString(d.take(max(d.Length(1), 0))))
	case Struct:
		if f.nullable && d.Int8() <= 0 {
			d.out = append(d.out, "null"...)
			return
		}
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
