package payload

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store/record"
)

// Cells writes records as the cells of a table.
type Cells struct {
	Full    bool    // long keys and values are not cut short, and headers are never left out
	Decoder Decoder // nil shows the bytes
}

// cellBytes is where a cell is cut short.
const cellBytes = 200

// Columns returns the columns that Of fills.
func (c Cells) Columns() []ui.Column {
	headers := ui.Left("HEADERS")
	if !c.Full {
		headers = headers.Drop(1)
	}
	return []ui.Column{ui.Right("OFFSET"), ui.Left("TIME").Drop(2), ui.Left("KEY"), headers, ui.Left("VALUE")}
}

// The places of the key and the value among a record's cells.
const KeyCell, ValueCell = 2, 4

// Of returns a record's cells, not yet escaped.
func (c Cells) Of(r *record.Record) []string {
	headers := make([]string, len(r.Headers))
	for i, header := range r.Headers {
		headers[i] = c.text(header.Key) + "=" + c.text(header.Value)
	}
	key, value := c.text(r.Key), c.text(r.Value)
	if c.Decoder != nil {
		if decoded, err := c.Decoder(r.Key, r.Value); err == nil {
			key, value = decoded.subject(), string(decoded.Data)
		}
	}
	return []string{ui.Int(r.Offset), FormatTimestamp(r.Timestamp), key, strings.Join(headers, ","), value}
}

func (c Cells) text(p []byte) string {
	switch {
	case p == nil:
		return "(null)"
	case len(p) == 0:
		return "(empty)"
	case c.Full || len(p) <= cellBytes:
		return string(p)
	}
	cut := cellBytes
	for cut > cellBytes-utf8.UTFMax && !utf8.RuneStart(p[cut]) {
		cut--
	}
	return fmt.Sprintf("%s… (%s)", p[:cut], units.FormatSize(int64(len(p))))
}

// FormatTimestamp prints a record's time to the millisecond, or "-" for none.
func FormatTimestamp(t record.Timestamp) string {
	if t < 0 {
		return "-"
	}
	// RFC 3339 is the one layout that the time package formats quickly.
	text := t.Time().AppendFormat(make([]byte, 0, 32), time.RFC3339)
	return string(append(text[:len(text)-1], '.', byte('0'+t/100%10), byte('0'+t/10%10), byte('0'+t%10), 'Z'))
}

// TimestampType returns Kafka's name for the kind of time that a batch has.
func TimestampType(b *record.Batch) string {
	switch {
	case b.Magic == 0:
		return "NoTimestampType"
	case b.LogAppendTime:
		return "LogAppendTime"
	}
	return "CreateTime"
}
