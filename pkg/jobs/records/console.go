package records

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/payload"
	"kdir/store"
	"kdir/store/record"
)

// console prints as the DefaultMessageFormatter of kafka-console-consumer does.
type console struct {
	direct
	timestamp, partition, offset, headers, key, value   bool
	keySeparator, lineSeparator, headersSeparator, null string
	escape                                              bool
}

// Console prints what kafka-console-consumer would, given its --property values.
// The bytes are raw, except on a terminal.
func Console(u *ui.UI, properties []string) (Output, error) {
	c := &console{
		direct: direct{u.Out}, escape: u.Width() > 0, value: true,
		keySeparator: "\t", lineSeparator: "\n", headersSeparator: ",", null: "null",
	}
	switches := map[string]*bool{
		"print.timestamp": &c.timestamp, "print.partition": &c.partition, "print.offset": &c.offset,
		"print.headers": &c.headers, "print.key": &c.key, "print.value": &c.value,
	}
	texts := map[string]*string{
		"key.separator": &c.keySeparator, "line.separator": &c.lineSeparator,
		"headers.separator": &c.headersSeparator, "null.literal": &c.null,
	}
	for _, property := range properties {
		name, value, hasValue := strings.Cut(property, "=")
		word := strings.ToLower(strings.TrimSpace(value))
		name = strings.TrimSpace(name)
		switch {
		case texts[name] != nil && hasValue:
			*texts[name] = value
		case switches[name] != nil && (word == "true" || word == "false"):
			*switches[name] = word == "true"
		default:
			return nil, failure.Invalid("--property %q: give true or false to one of %s, or a text to one of %s", name,
				strings.Join(slices.Sorted(maps.Keys(switches)), ", "), strings.Join(slices.Sorted(maps.Keys(texts)), ", "))
		}
	}
	return c, nil
}

func (c *console) formatter(tp store.TopicPartition) formatFunc {
	return func(out []byte, b *record.Batch, r *payload.Shown) []byte {
		start := len(out)
		out = c.appendPlace(out, tp, b, r.Record)
		if c.headers {
			out = append(c.appendHeaders(out, r.Headers), c.keySeparator...)
		}
		if c.key {
			out = append(c.appendBytes(out, r.DecodedKey.Text(r.Key)), c.keySeparator...)
		}
		switch {
		case c.value:
			out = c.appendBytes(out, r.DecodedValue.Text(r.Value))
		case len(out) == start:
			return out
		default:
			out = out[:len(out)-len(c.keySeparator)]
		}
		return append(out, c.lineSeparator...)
	}
}

func (c *console) appendPlace(out []byte, tp store.TopicPartition, b *record.Batch, r *record.Record) []byte {
	number := func(label string, n int64) {
		out = append(strconv.AppendInt(append(append(out, label...), ':'), n, 10), c.keySeparator...)
	}
	if c.timestamp && b.Magic == 0 {
		out = append(append(out, "NO_TIMESTAMP"...), c.keySeparator...)
	} else if c.timestamp {
		number(payload.TimestampType(b), int64(r.Timestamp))
	}
	if c.partition {
		number("Partition", int64(tp.Partition))
	}
	if c.offset {
		number("Offset", int64(r.Offset))
	}
	return out
}

func (c *console) appendHeaders(out []byte, headers []record.Header) []byte {
	if len(headers) == 0 {
		return append(out, "NO_HEADERS"...)
	}
	for i, header := range headers {
		if i > 0 {
			out = append(out, c.headersSeparator...)
		}
		out = c.appendBytes(append(c.appendBytes(out, header.Key), ':'), header.Value)
	}
	return out
}

func (c *console) appendBytes(out, p []byte) []byte {
	switch {
	case p == nil:
		return append(out, c.null...)
	case c.escape:
		return ui.AppendEscaped(out, p)
	}
	return append(out, p...)
}
