package produce

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"kdir/pkg/base/units"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/payload"
	"kdir/store/record"
)

// field is one member of a record or a header, as a bit of a set.
type field uint8

const (
	keyField field = 1 << iota
	valueField
	headersField
	timestampField
	partitionField
	topicField
	markField          // any of the members in marks
	ignoredField field = 0
)

var fieldNames = []string{"key", "key_base64", "value", "value_base64", "headers", "timestamp", "partition", "topic", "offset"}

func fieldNamed(name []byte) (_ field, known bool) {
	switch string(name) {
	case "key", "key_base64":
		return keyField, true
	case "value", "value_base64", "payload":
		return valueField, true
	case "headers":
		return headersField, true
	case "timestamp", "ts":
		return timestampField, true
	case "partition":
		return partitionField, true
	case "topic":
		return topicField, true
	case "aborted",
		"undecided",
		"encoding",
		"key_decoded",
		"value_decoded",
		"key_schema_id",
		"value_schema_id",
		"key_error",
		"value_error":
		return markField, true
	case "offset", "decoded", "payload_error", "tstype", "broker":
		return ignoredField, true
	}
	return 0, false
}

// parseJSON reads what payload.AppendJSON writes, and kcat -J. It is strict, because a
// misspelt or missing value must not become a tombstone.
func (p *parser) parseJSON(line []byte) error {
	if !utf8.Valid(line) {
		return errors.New("it is not UTF-8; save the file as UTF-8, and put other bytes in key_base64 or value_base64")
	}
	in := &jsonCursor{data: line, scratch: &p.scratch}
	if rest := string(bytes.TrimSpace(line[:min(len(line), 8)])); rest == "{" && len(line) < 8 || in.peek() == '[' {
		return errors.New("each record must be one object on one line; jq -c . does that, and jq -c '.[]' for an array")
	}
	p.marks, p.encodable, p.notText = marks{}, p.encodable[:0], nil
	seen, err := readObject(in, func(f field, name []byte) error { return p.readMember(in, f, name) })
	switch {
	case err != nil:
		return err
	case in.peek() != 0 || in.at < len(line):
		return in.expected("the end of the line")
	case seen&valueField == 0:
		return errors.New(`it has no "value"; a tombstone is "value": null`)
	}
	if err := cmp.Or(p.marks.check(), p.notText); err != nil && !p.marks.aborted {
		return err
	}
	p.entry.copied = seen&topicField != 0
	return p.applyEncoding()
}

// encodable is a string of a line whose encoding may be named only after it.
type encodable struct {
	field  field
	header int // the index, if field is headersField
}

// applyEncoding decodes the strings of a line that is in base64.
func (p *parser) applyEncoding() (err error) {
	named, e := p.marks.encoding, &p.entry
	switch {
	case named != "" && p.Encoding != "" && named != p.Encoding:
		return fmt.Errorf("it was read as %s, so --encoding %s would change its bytes; leave that flag out", named, p.Encoding)
	case named == "" && p.Encoding == "" && e.copied && !p.marks.fromKcat:
		p.unmarked.look(&e.Record)
	}
	if cmp.Or(named, p.Encoding) != payload.Base64 {
		return nil
	}
	for _, text := range p.encodable {
		switch text.field {
		case keyField:
			e.Key, err = p.decodeBase64("key", e.Key)
		case valueField:
			e.Value, err = p.decodeBase64("value", e.Value)
		default:
			e.Headers[text.header].Value, err = p.decodeBase64("value", e.Headers[text.header].Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readObject hands each member to read, with the cursor at its value, and returns the set of them.
func readObject(in *jsonCursor, read func(f field, name []byte) error) (seen field, err error) {
	err = in.sequence('{', '}', func() error {
		name, err := in.text()
		if err != nil {
			return err
		}
		f, known := fieldNamed(name)
		switch {
		case !in.take(':'):
			return in.expected("a colon")
		case !known:
			return unknownField(string(name))
		case seen&f&^markField != 0:
			return fmt.Errorf("it gives %q twice", bytes.TrimSuffix(name, []byte("_base64")))
		}
		seen |= f
		return read(f, name)
	})
	return seen, err
}

func unknownField(name string) error {
	if near := filter.Nearest(name, fieldNames); near != "" {
		return fmt.Errorf("a record has no field %.40q; did you mean %q?", name, near)
	}
	return fmt.Errorf("a record has no field %.40q, only %s; to append each line as a value, use --input lines", name,
		strings.Join(fieldNames, ", "))
}

func (p *parser) readMember(in *jsonCursor, f field, name []byte) (err error) {
	if in.null() {
		return nil
	}
	switch e := &p.entry; f {
	case keyField:
		e.Key, err = p.readBytes(in, name, keyField)
	case valueField:
		p.marks.fromKcat = string(name) == "payload"
		e.Value, err = p.readBytes(in, name, valueField)
	case headersField:
		if in.peek() != '[' {
			return errors.New(`"headers" must be a list such as [{"key":"a","value":"b"}]`)
		}
		err = in.sequence('[', ']', func() error { return p.readHeader(in) })
	case timestampField:
		e.Timestamp, err = readTimestamp(in)
	case partitionField:
		var number int64
		number, err = readWhole(in, "partition", 0, math.MaxInt32)
		e.partition = int32(number)
	case topicField:
		err = p.readTopic(in)
	case markField:
		err = p.readMark(in, name)
	default:
		err = in.skip()
	}
	return err
}

func (p *parser) readMark(in *jsonCursor, name []byte) error {
	m, set, of := &p.marks, in.peek() != 'f', valueField // anything but false
	if bytes.HasPrefix(name, []byte("key_")) {
		of = keyField
	}
	switch string(name) {
	case "encoding":
		text, err := in.text()
		m.encoding = payload.Encoding(text)
		if err == nil && m.encoding != payload.Text && m.encoding != payload.Base64 {
			err = fmt.Errorf("the encoding %.40q is neither text nor base64", text)
		}
		return err
	case "aborted", "undecided":
		if set && in.peek() != 't' {
			return in.expected("true or false")
		}
		m.aborted, m.undecided = m.aborted || set && name[0] == 'a', m.undecided || set && name[0] == 'u'
	case "key_decoded", "value_decoded":
		if set {
			m.decoded |= of
		}
	case "key_schema_id", "value_schema_id":
		m.framed |= of
	default:
		m.raw |= of
	}
	return in.skip()
}

func (p *parser) readHeader(in *jsonCursor) error {
	var header record.Header
	if in.peek() == '"' {
		return p.readFlatHeader(in)
	}
	_, err := readObject(in, func(f field, name []byte) (err error) {
		switch {
		case f != keyField && f != valueField:
			err = fmt.Errorf("a header has no field %q", name)
		case in.null():
		case f == keyField:
			header.Key, err = p.readBytes(in, name, ignoredField)
		default:
			header.Value, err = p.readBytes(in, name, headersField)
		}
		return err
	})
	if err == nil && header.Key == nil {
		return errors.New(`a header has no "key"`)
	}
	p.entry.Headers = append(p.entry.Headers, header)
	return err
}

// readFlatHeader reads a key and a value from kcat's list, in which they take turns.
func (p *parser) readFlatHeader(in *jsonCursor) (err error) {
	var header record.Header
	if header.Key, err = in.text(); err == nil && !in.take(',') {
		err = in.expected("a comma and the header's value")
	}
	if err == nil && !in.null() {
		header.Value, err = in.text()
	}
	p.entry.Headers = append(p.entry.Headers, header)
	return err
}

// readBytes reads a key or a value. For ignoredField it is text under any encoding.
func (p *parser) readBytes(in *jsonCursor, name []byte, f field) ([]byte, error) {
	isBase64 := bytes.HasSuffix(name, []byte("_base64"))
	if opening := in.peek(); opening != '"' {
		if opening != '{' && opening != '[' || isBase64 {
			// The rest of the line may show that it was decoded, which needs other advice.
			p.notText = fmt.Errorf("%q must be a string, an object, a list or null; jq -c '.%s |= tojson' makes it one", name,
				name)
		}
		start := in.at
		err := in.skip()
		return in.data[start:in.at], err
	}
	text, err := in.text()
	switch {
	case err == nil && isBase64:
		return p.decodeBase64(string(name), text)
	case f != ignoredField:
		p.encodable = append(p.encodable, encodable{f, len(p.entry.Headers)})
	}
	return text, err
}

func (p *parser) decodeBase64(name string, text []byte) (_ []byte, err error) {
	if len(text) == 0 {
		return []byte{}, nil
	}
	start := len(p.scratch)
	p.scratch, err = base64.StdEncoding.AppendDecode(p.scratch, text)
	if err != nil || len(p.scratch) == start {
		return nil, fmt.Errorf("the %s %.40q is not base64; is --encoding the one that it was written with?",
			strings.Clone(name), text)
	}
	return p.scratch[start:], nil
}

// readTopic keeps a dump of a whole node from being poured into one topic.
func (p *parser) readTopic(in *jsonCursor) error {
	topic, err := in.text()
	switch {
	case err != nil:
		return err
	case p.topic == nil:
		p.topic = bytes.Clone(topic)
	case !bytes.Equal(topic, p.topic):
		return fmt.Errorf(
			"it is from the topic %.60q, and earlier lines are from %.60q; append one topic at a time, or merge them with jq -c 'del(.topic)'",
			topic,
			p.topic,
		)
	}
	return nil
}

func readTimestamp(in *jsonCursor) (record.Timestamp, error) {
	if in.peek() != '"' {
		millis, err := readWhole(in, "timestamp", int64(record.NoTimestamp), math.MaxInt64)
		return record.Timestamp(millis), err
	}
	text, err := in.text()
	if err != nil {
		return 0, err
	}
	t, err := units.ParseTime(string(text))
	if err == nil && t.UnixMilli() < 0 {
		err = fmt.Errorf("%q is before 1970", text)
	}
	if err != nil {
		return 0, fmt.Errorf("timestamp: %w", err)
	}
	return record.TimestampOf(t), nil
}

func readWhole(in *jsonCursor, name string, least, most int64) (int64, error) {
	in.peek()
	start := in.at
	if err := in.skip(); err != nil {
		return 0, err
	}
	number, err := strconv.ParseInt(string(in.data[start:in.at]), 10, 64)
	if err != nil || number < least || number > most {
		return 0, fmt.Errorf("the %s %.40s is not a whole number from %d to %d", name, in.data[start:in.at], least, most)
	}
	return number, nil
}
